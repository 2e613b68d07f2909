//! Every Rust contender: its name, its library, and what it can do.

use anyhow::{Result, anyhow};
use upstream_v1::Compression as UpstreamCompression;
use ztensor::{Checksum, Compression, FileFormat, IoMode};

use super::entry::{Entry, FileKind, Loader, Origin, entry, file, loader};
use super::gguf::Gguf;
use super::numpy::{Npy, Npz};
use super::onnx::Onnx;
use super::pickle::Pickle;
use super::raw::Raw;
use super::safetensors::Safetensors;
use super::saved::SavedAs;
use super::upstream_v1::UpstreamV1;
use super::upstream_v2::UpstreamV2;
use super::ztensor::Ztensor;
use crate::model::Scenario::{
    self, Blocks, Fastest, FullLoad, Selective, TensorParallel, ZeroCopy,
};
use crate::model::{Role, unknown};
use crate::protocol::Contender;

const ALL: &[Scenario] = &[
    FullLoad,
    ZeroCopy,
    Fastest,
    Selective,
    Blocks,
    TensorParallel,
];
const NO_VIEWS: &[Scenario] = &[FullLoad, Fastest, Selective, Blocks, TensorParallel];
const OWNED: &[Scenario] = &[FullLoad, Fastest, Selective, TensorParallel];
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
    let ours = loader("ztensor", OURS, Role::Ours, ALL);
    let rival = |name, scenarios| loader(name, Origin::Crate(name), Role::Rival, scenarios);
    let upstream = |words, series| loader(words, Origin::Upstream(series), Role::Rival, ALL);
    let (v1, v2) = (upstream("upstream ztensor 1", "1."), upstream("upstream ztensor 2", "2."));
    let (safetensors, ggus) = (rival("safetensors", ALL), rival("ggus", ALL));
    let (rust_hdf5, zarrs) = (rival("rust-hdf5", ALL), rival("zarrs", NO_VIEWS));
    let no_library = loader("no library", Origin::Workspace("ztbench"), Role::Ceiling, ALL);

    let (zt, st) = (file("zt", "zt"), file("safetensors", "safetensors"));
    let (gguf, h5, npz) = (file("gguf", "gguf"), file("hdf5", "h5"), file("npz", "npz"));
    let (onnx, pt, zarr) = (file("onnx", "onnx"), file("torch", "pt"), file("zarr", "zarr"));
    let at_level = format!("zstd {ZSTD_LEVEL}");

    let plain = Ztensor::PLAIN;
    let zerocopy = Ztensor { always_views: true, ..plain };
    let crc32c = Ztensor { checksum: Checksum::Crc32c, ..plain };
    let planes = Ztensor { compression: Compression::Planes, ..crc32c };
    let buffered = Ztensor { io_mode: IoMode::Buffered, ..plain };
    let direct = Ztensor { io_mode: IoMode::Direct, ..plain };
    let v1_zstd = UpstreamV1(UpstreamCompression::Zstd(ZSTD_LEVEL));
    let hdf5 = || if_built!("hdf5", super::hdf5::Hdf5);
    let torch = if_built!("torch", super::torch::Torch);
    let plain_zarr = if_built!("zarr", super::zarr::Zarr { zstd_level: None });
    let zstd_zarr = if_built!("zarr", super::zarr::Zarr { zstd_level: Some(ZSTD_LEVEL) });
    let cross_read = |name, file, writer| entry(name, file, ours, plain).on_file_of(writer).usual();
    let tuned = |loader: Loader, words| Loader { role: Role::Tuned, ..loader.called(words) };
    // Their times are our writer's, so they carry our version, and the words of their reader.
    let saved = |file: &FileKind| file.encoded("written by ztensor");
    let read_by = |theirs: Loader| ours.called(theirs.words).only(theirs.scenarios);
    let ndarray_npz = rival("ndarray-npy", WHOLE_TENSORS);
    let zt2 = zt.encoded("version 2");
    let mut table = vec![
        entry("raw", &file("raw", "bin"), no_library, Raw).reading(&["*"]),
        entry("ztensor", &zt, ours, plain).usual().reading(&["*"]),
        entry("ztensor_zerocopy", &zt, ours.called("ztensor, views").only(VIEWS_ONLY), zerocopy),
        // A view or some rows cannot be checked against the checksum of a whole tensor.
        entry("ztensor_crc32c", &zt.encoded("CRC-32C"), ours.only(WHOLE_TENSORS), crc32c),
        zstd("ztensor_zstd", ZSTD_LEVEL),
        entry("ztensor_planes", &zt.encoded("byte planes"), ours.only(NO_VIEWS), planes),
        entry("safetensors", &st, safetensors, Safetensors).usual(),
        entry("pickle", &file("pickle", "pkl"), rival("serde-pickle", WHOLE_TENSORS), Pickle),
        entry("hdf5", &h5, rust_hdf5, hdf5()).usual(),
        entry("gguf", &gguf, ggus, Gguf).usual(),
        entry("npz", &npz, ndarray_npz, Npz).usual(),
        entry("npy", &file("npy", "npys"), rival("ndarray-npy", ALL), Npy).usual(),
        entry("onnx", &onnx, rival("prost", ALL), Onnx).usual(),
        entry("torch", &pt, rival("pytorch-reader", WHOLE_TENSORS), torch).usual(),
        entry("zarr", &zarr, zarrs, plain_zarr).usual(),
        entry("zarr_zstd", &zarr.encoded(&at_level), zarrs, zstd_zarr),
        entry("upstream_v1", &zt, v1, UpstreamV1(UpstreamCompression::Raw)).reading(&["zt"]),
        entry("upstream_v1_zstd", &zt.encoded(&at_level), v1.only(WHOLE_TENSORS), v1_zstd),
        entry("upstream_v2", &zt2, v2, UpstreamV2).reading(&["zt"]),
        cross_read("zt_read_st", &st, "safetensors"),
        cross_read("zt_read_pt", &pt, "torch"),
        cross_read("zt_read_gguf", &gguf, "gguf"),
        cross_read("zt_read_npz", &npz, "npz"),
        cross_read("zt_read_onnx", &onnx, "onnx"),
        cross_read("zt_read_h5", &h5, "hdf5"),
        entry("zt_read_zarr", &zarr, ours.only(NO_VIEWS), plain).on_file_of("zarr").usual(),
        entry("zt_write_st", &saved(&st), read_by(safetensors), SavedAs(FileFormat::SafeTensors, Safetensors)),
        entry("zt_write_gguf", &saved(&gguf), read_by(ggus), SavedAs(FileFormat::Gguf, Gguf)),
        entry("zt_write_npz", &saved(&npz), read_by(ndarray_npz), SavedAs(FileFormat::Npz, Npz)),
        entry("ztensor_buffered", &zt, ours.called("ztensor, buffered").only(OWNED), buffered)
            .on_file_of("ztensor")
            .reading(&["zt", "safetensors", "torch", "gguf", "npz", "onnx", "hdf5", "zarr", "*"]),
        entry("ztensor_direct", &zt, ours.called("ztensor, direct").only(WHOLE_TENSORS), direct)
            .on_file_of("ztensor"),
        entry("safetensors_tuned", &st, tuned(safetensors, "safetensors, tuned"), Safetensors)
            .on_file_of("safetensors").reading(&["safetensors"]),
        entry("gguf_tuned", &gguf, tuned(ggus, "ggus, tuned"), Gguf)
            .on_file_of("gguf").reading(&["gguf"]),
        entry("hdf5_tuned", &h5, tuned(rust_hdf5, "rust-hdf5, tuned"), hdf5())
            .on_file_of("hdf5").reading(&["hdf5"]),
        entry("upstream_v2_tuned", &zt2, tuned(v2, "upstream ztensor 2, tuned"), UpstreamV2)
            .on_file_of("upstream_v2").reading(&["zt"]),
    ];
    // A reader finds in the file what its writer has put there.
    for index in 0..table.len() {
        if let Some(writer) = table.iter().find(|it| Some(&*it.name) == table[index].file_of) {
            table[index].real_types = writer.real_types.clone();
        }
    }
    table
}

fn zstd(name: &str, level: i32) -> Entry {
    let library = Ztensor {
        compression: Compression::Zstd(level),
        // As a compressed file has by default.
        checksum: Checksum::Crc32c,
        ..Ztensor::PLAIN
    };
    let file = file("zt", "zt").encoded(&format!("zstd {level}"));
    let ours = loader("ztensor", OURS, Role::Ours, NO_VIEWS);
    entry(name, &file, ours, library)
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
