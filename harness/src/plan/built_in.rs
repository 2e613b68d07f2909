//! The sweeps and the sets of contenders that every binary knows by name.

/// Each sweep's name and scenario file. The first is the default.
pub const SWEEPS: &[(&str, &str)] = &[
    ("quick", include_str!("../../../scenarios/quick.toml")),
    ("full", include_str!("../../../scenarios/full.toml")),
    ("targets", include_str!("../../../scenarios/targets.toml")),
    (
        "dataloader",
        include_str!("../../../scenarios/dataloader.toml"),
    ),
    (
        "single-tensor",
        include_str!("../../../scenarios/single-tensor.toml"),
    ),
    ("serving", include_str!("../../../scenarios/serving.toml")),
    (
        "conditions",
        include_str!("../../../scenarios/conditions.toml"),
    ),
    (
        "checkpoint",
        include_str!("../../../scenarios/checkpoint.toml"),
    ),
    ("python", include_str!("../../../scenarios/python.toml")),
    ("remote", include_str!("../../../scenarios/remote.toml")),
    ("release", include_str!("../../../scenarios/release.toml")),
    ("regress", include_str!("../../../scenarios/regress.toml")),
    (
        "regress-cold",
        include_str!("../../../scenarios/regress-cold.toml"),
    ),
];

/// Names that stand for several contenders. `python` is one more, which the peers define.
#[rustfmt::skip]
pub const SETS: &[(&str, &[&str])] = &[
    ("native", &["ztensor", "ztensor_zstd", "safetensors", "pickle", "hdf5", "gguf", "npz", "onnx"]),
    ("cross_read", &["zt_read_st", "zt_read_pt", "zt_read_gguf", "zt_read_npz", "zt_read_onnx", "zt_read_h5"]),
    ("upstream", &["upstream_v1", "upstream_v1_zstd", "upstream_v2"]),
];

/// Who saves and resumes a training state. The first is the baseline.
#[rustfmt::skip]
pub(super) const CHECKPOINT: &[&str] =
    &["py_torch", "py_dcp", "py_dcp_async", "py_safetensors", "py_zt", "py_zt_async"];

/// The baseline's twin, which a group names like any contender.
pub const CONTROL: &str = "control";

pub(super) const PYTHON_SET: &str = "python";

/// `names` in lower case, with each set replaced by its members.
pub(super) fn expand_sets<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut members = Vec::new();
    for name in names.into_iter().map(|name| name.to_lowercase()) {
        match SETS.iter().find(|(set, _)| *set == name) {
            Some((_, set)) => members.extend(set.iter().map(|&member| member.to_owned())),
            None if name == PYTHON_SET => {
                // Those that save in the background have only the scenario `checkpoint`.
                let loaders = crate::peers::names().filter(|it| !it.ends_with("_async"));
                members.extend(loaders.map(str::to_owned));
            }
            None => members.push(name),
        }
    }
    members
}

pub(super) fn set_names<'a>() -> impl Iterator<Item = &'a str> {
    SETS.iter().map(|(name, _)| *name).chain([PYTHON_SET])
}
