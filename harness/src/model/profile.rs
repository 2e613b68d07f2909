//! What a contender is, as its worker declared it.

use serde::{Deserialize, Serialize};

use super::{ContenderKey, Mode, Role};

/// The default baseline, because it is what most people use.
const USUAL_BASELINE: &str = "safetensors";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Profile {
    /// Name and version.
    pub library: String,
    /// The contender whose file it read, if not its own. Such a row has no write figures.
    pub file_of: String,
    /// The format with its encoding, such as `zt (byte planes)`.
    pub file: String,
    /// The library, and the way in which it was called.
    pub loader: String,
    pub role: Role,
}

/// The contenders of release 0.1.0, whose results and workers do not say what they are:
/// name, file, loader and role.
#[rustfmt::skip]
const RELEASED: &[(&str, &str, &str, Role)] = &[
    ("raw",              "raw",           "raw bytes",               Role::Ceiling),
    ("ztensor",          "zt",            "ztensor",                 Role::Ours),
    ("ztensor_zerocopy", "zt",            "ztensor, views",          Role::Ours),
    ("ztensor_crc32c",   "zt (CRC-32C)",  "ztensor",                 Role::Ours),
    ("ztensor_zstd",     "zt (zstd 3)",   "ztensor",                 Role::Ours),
    ("ztensor_planes",   "zt (byte planes)", "ztensor",              Role::Ours),
    ("safetensors",      "safetensors",   "safetensors",             Role::Rival),
    ("pickle",           "pickle",        "serde-pickle",            Role::Rival),
    ("hdf5",             "hdf5",          "rust-hdf5",               Role::Rival),
    ("gguf",             "gguf",          "ggus",                    Role::Rival),
    ("npz",              "npz",           "ndarray-npy",             Role::Rival),
    ("npy",              "npy",           "ndarray-npy",             Role::Rival),
    ("onnx",             "onnx",          "prost",                   Role::Rival),
    ("torch",            "torch",         "pytorch-reader",          Role::Rival),
    ("zarr",             "zarr",          "zarrs",                   Role::Rival),
    ("zarr_zstd",        "zarr (zstd 3)", "zarrs",                   Role::Rival),
    ("upstream_v1",      "zt",            "upstream ztensor 1",      Role::Rival),
    ("upstream_v1_zstd", "zt (zstd 3)",   "upstream ztensor 1",      Role::Rival),
    ("upstream_v2",      "zt",            "upstream ztensor 2",      Role::Rival),
    ("zt_read_st",       "safetensors",   "ztensor",                 Role::Ours),
    ("zt_read_pt",       "torch",         "ztensor",                 Role::Ours),
    ("zt_read_gguf",     "gguf",          "ztensor",                 Role::Ours),
    ("zt_read_npz",      "npz",           "ztensor",                 Role::Ours),
    ("zt_read_onnx",     "onnx",          "ztensor",                 Role::Ours),
    ("zt_read_h5",       "hdf5",          "ztensor",                 Role::Ours),
    ("py_safetensors",   "safetensors",   "Python safetensors",      Role::Rival),
    ("py_torch",         "torch",         "Python torch",            Role::Rival),
    ("py_pickle",        "pickle",        "Python pickle",           Role::Rival),
    ("py_gguf",          "gguf",          "Python gguf",             Role::Rival),
    ("py_h5py",          "hdf5",          "Python h5py",             Role::Rival),
    ("py_npy",           "npy",           "Python numpy",            Role::Rival),
    ("py_npz",           "npz",           "Python numpy",            Role::Rival),
    ("py_onnx",          "onnx",          "Python onnx",             Role::Rival),
    ("py_zarr",          "zarr",          "Python zarr",             Role::Rival),
    ("py_tensorstore",   "zarr",          "Python tensorstore",      Role::Rival),
    ("py_ztensor",       "zt",            "Python upstream ztensor", Role::Rival),
];

impl Profile {
    /// Such as `zt (byte planes)`.
    pub fn file_label(format: &str, encoding: &str) -> String {
        match encoding {
            "" => format.to_owned(),
            _ => format!("{format} ({encoding})"),
        }
    }

    /// The format without its encoding.
    pub fn format(&self) -> &str {
        (self.file.split_once(" (")).map_or(&self.file, |(format, _)| format)
    }

    /// Fills in what a record or a worker of 0.1.0 left out about the contender `name`.
    pub fn complete(&mut self, name: &str) {
        if !self.loader.is_empty() {
            return;
        }
        if let Some((_, file, loader, role)) = released(name) {
            (self.file, self.loader, self.role) = (file, loader.to_owned(), role);
            return;
        }
        name.clone_into(&mut self.loader);
        if self.file.is_empty() {
            let writer = [self.file_of.as_str(), name];
            let writer = writer[usize::from(self.file_of.is_empty())];
            self.file = released(writer).map_or_else(|| writer.to_owned(), |found| found.1);
        }
    }

    /// What the released contender `name` delivers in every scenario, if that is fixed.
    pub fn released_mode(name: &str) -> Option<Mode> {
        (name == "ztensor_zerocopy").then_some(Mode::View)
    }

    /// The ceiling and the control are measured, but nobody can choose them.
    pub fn is_ranked(&self) -> bool {
        !matches!(self.role, Role::Ceiling | Role::Control)
    }
}

/// The place in the table, file, loader and role. `ztensor_zstdN` is a family.
fn released(name: &str) -> Option<(usize, String, &'static str, Role)> {
    let level = name.strip_prefix("ztensor_zstd");
    let level = level.and_then(|level| level.parse::<i32>().ok());
    let name = level.map_or(name, |_| "ztensor_zstd");
    let place = RELEASED.iter().position(|entry| entry.0 == name)?;
    let (_, file, loader, role) = RELEASED[place];
    let file = level.map_or_else(|| file.to_owned(), |level| format!("zt (zstd {level})"));
    Some((place, file, loader, role))
}

/// The index of the baseline among cells that can be compared: the one called `wanted`, or else
/// `safetensors`, or else the first after the ceiling.
pub fn choose_baseline(cells: &[(&ContenderKey, &Profile)], wanted: &str) -> Option<usize> {
    let order = |&index: &usize| {
        let (contender, profile) = cells[index];
        (
            contender.label() != wanted,
            !contender.answers_to(wanted),
            profile.role == Role::Ceiling,
            !contender.as_is,
            contender.name != USUAL_BASELINE,
        )
    };
    let eligible = (0..cells.len()).filter(|&index| cells[index].1.role != Role::Control);
    eligible.min_by_key(order)
}

impl ContenderKey {
    /// Sorts the released contenders as `ztbench list` does, and the others after them.
    pub fn listing_order(&self) -> (usize, &Self) {
        (released(&self.name).map_or(usize::MAX, |it| it.0), self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(name: &str, file_of: &str) -> Profile {
        let mut profile = Profile {
            file_of: file_of.into(),
            ..Profile::default()
        };
        profile.complete(name);
        profile
    }

    #[test]
    fn released_names_say_what_they_are_and_other_names_say_nothing() {
        let facts = |name, file_of| {
            let it = profile(name, file_of);
            (it.file, it.loader, it.role)
        };
        let expected = |file: &str, loader: &str, role| (file.to_owned(), loader.to_owned(), role);
        assert_eq!(
            facts("ztensor_zstd13", ""),
            expected("zt (zstd 13)", "ztensor", Role::Ours)
        );
        assert_eq!(
            facts("ztensor_mine", "hdf5"),
            expected("hdf5", "ztensor_mine", Role::Rival)
        );
        assert_eq!(
            facts("control", ""),
            expected("control", "control", Role::Rival)
        );
    }

    #[test]
    fn the_baseline_is_the_wanted_one_or_safetensors_or_the_first_after_raw() {
        let choose = |names: &[&str], wanted| {
            let cells = names
                .iter()
                .map(|&it| (ContenderKey::named(it), profile(it, "")));
            let cells = Vec::from_iter(cells);
            choose_baseline(&Vec::from_iter(cells.iter().map(|(a, b)| (a, b))), wanted)
        };
        assert_eq!(choose(&["raw", "npz", "safetensors"], ""), Some(2));
        assert_eq!(choose(&["raw", "npz", "safetensors"], "raw"), Some(0));
        assert_eq!(choose(&["raw", "npz", "gguf"], "onnx"), Some(1));
        assert_eq!([choose(&["raw"], ""), choose(&[], "")], [Some(0), None]);
    }
}
