//! Every Rust contender: its name, its library, and what it can do.

use anyhow::{Result, anyhow};
use upstream_v1::Compression as UpstreamCompression;
use ztensor::{Checksum, Compression};

use super::Library;
use super::entry::{Entry, Origin};
use super::gguf::Gguf;
use super::numpy::{Npy, Npz};
use super::onnx::Onnx;
use super::pickle::Pickle;
use super::raw::Raw;
use super::safetensors::Safetensors;
use super::upstream_v1::UpstreamV1;
use super::upstream_v2::UpstreamV2;
use super::ztensor::Ztensor;
use crate::model::Scenario::{self, Blocks, Fastest, FullLoad, Selective, ZeroCopy};
use crate::model::unknown;
use crate::protocol::Contender;

const ALL: &[Scenario] = &[FullLoad, ZeroCopy, Fastest, Selective, Blocks];
const NO_VIEWS: &[Scenario] = &[FullLoad, Fastest, Selective, Blocks];
const WHOLE_TENSORS: &[Scenario] = &[FullLoad, Fastest, Selective];
const VIEWS_ONLY: &[Scenario] = &[FullLoad, ZeroCopy, Fastest];

const OURS: Origin = Origin::Workspace("ztensor");
const ZSTD_LEVEL: i32 = 3;

/// The library, or its stand-in where the cargo feature is off.
macro_rules! if_built {
    ($feature:literal, $library:expr) => {{
        #[cfg(feature = $feature)]
        let library = $library;
        #[cfg(not(feature = $feature))]
        let library = super::entry::NotBuilt($feature);
        library
    }};
}

#[rustfmt::skip]
fn table() -> Vec<Entry> {
    use Origin::{Crate, Upstream, Workspace};
    let plain = Ztensor::PLAIN;
    let zerocopy = Ztensor { always_views: true, ..plain };
    let crc32c = Ztensor { checksum: Checksum::Crc32c, ..plain };
    let planes = Ztensor { compression: Compression::Planes, ..plain };
    let v1 = UpstreamV1(UpstreamCompression::Raw);
    let v1_zstd = UpstreamV1(UpstreamCompression::Zstd(ZSTD_LEVEL));
    let hdf5 = if_built!("hdf5", super::hdf5::Hdf5);
    let torch = if_built!("torch", super::torch::Torch);
    let zarr = if_built!("zarr", super::zarr::Zarr { zstd_level: None });
    let zarr_zstd = if_built!("zarr", super::zarr::Zarr { zstd_level: Some(ZSTD_LEVEL) });
    vec![
        entry("raw",              "bin",         Workspace("ztbench"),    ALL,           Raw),
        entry("ztensor",          "zt",          OURS,                    ALL,           plain),
        entry("ztensor_zerocopy", "zt",          OURS,                    VIEWS_ONLY,    zerocopy),
        // A view or some rows cannot be checked against the checksum of a whole tensor.
        entry("ztensor_crc32c",   "zt",          OURS,                    WHOLE_TENSORS, crc32c),
        zstd("ztensor_zstd", ZSTD_LEVEL),
        entry("ztensor_planes",   "zt",          OURS,                    NO_VIEWS,      planes),
        entry("safetensors",      "safetensors", Crate("safetensors"),    ALL,           Safetensors),
        entry("pickle",           "pkl",         Crate("serde-pickle"),   WHOLE_TENSORS, Pickle),
        entry("hdf5",             "h5",          Crate("rust-hdf5"),      ALL,           hdf5),
        entry("gguf",             "gguf",        Crate("ggus"),           ALL,           Gguf),
        entry("npz",              "npz",         Crate("ndarray-npy"),    WHOLE_TENSORS, Npz),
        entry("npy",              "npys",        Crate("ndarray-npy"),    ALL,           Npy),
        entry("onnx",             "onnx",        Crate("prost"),          ALL,           Onnx),
        entry("torch",            "pt",          Crate("pytorch-reader"), WHOLE_TENSORS, torch),
        entry("zarr",             "zarr",        Crate("zarrs"),          NO_VIEWS,      zarr),
        entry("zarr_zstd",        "zarr",        Crate("zarrs"),          NO_VIEWS,      zarr_zstd),
        entry("upstream_v1",      "zt",          Upstream("1."),          ALL,           v1),
        entry("upstream_v1_zstd", "zt",          Upstream("1."),          WHOLE_TENSORS, v1_zstd),
        entry("upstream_v2",      "zt",          Upstream("2."),          ALL,           UpstreamV2),
        cross_read("zt_read_st",   "safetensors", "safetensors"),
        cross_read("zt_read_pt",   "pt",          "torch"),
        cross_read("zt_read_gguf", "gguf",        "gguf"),
        cross_read("zt_read_npz",  "npz",         "npz"),
        cross_read("zt_read_onnx", "onnx",        "onnx"),
        cross_read("zt_read_h5",   "h5",          "hdf5"),
    ]
}

fn entry(
    name: &str,
    extension: &'static str,
    origin: Origin,
    scenarios: &'static [Scenario],
    library: impl Library + 'static,
) -> Entry {
    Entry {
        name: name.to_owned(),
        scenarios,
        library: Box::new(library),
        extension,
        origin,
        file_of: None,
    }
}

fn cross_read(name: &str, extension: &'static str, writer: &'static str) -> Entry {
    Entry {
        file_of: Some(writer),
        ..entry(name, extension, OURS, ALL, Ztensor::PLAIN)
    }
}

fn zstd(name: &str, level: i32) -> Entry {
    let library = Ztensor {
        compression: Compression::Zstd(level),
        ..Ztensor::PLAIN
    };
    entry(name, "zt", OURS, NO_VIEWS, library)
}

/// `ztensor_zstdN`, for each level that zstd has, in its one plain spelling.
fn zstd_at_level(name: &str) -> Option<Entry> {
    let digits = name.strip_prefix("ztensor_zstd")?;
    let level: i32 = digits.parse().ok()?;
    let exists = level != 0 && (-(1 << 17)..=22).contains(&level);
    (exists && level.to_string() == digits).then(|| zstd(name, level))
}

/// The whole table, and the members of open-ended families that `names` asks for.
pub(crate) fn describe(names: &[String]) -> Vec<Contender> {
    let names: std::collections::BTreeSet<_> = names.iter().collect();
    let extra = names.into_iter().filter_map(|name| zstd_at_level(name));
    let entries = table().into_iter().chain(extra);
    entries.map(|entry| entry.describe()).collect()
}

pub(crate) fn find(name: &str) -> Result<Entry> {
    let listed = table().into_iter().find(|entry| entry.name == name);
    listed.or_else(|| zstd_at_level(name)).ok_or_else(|| {
        let table = table();
        let names = table.iter().map(|entry| entry.name.as_str());
        anyhow!(unknown("contender", name, names))
    })
}
