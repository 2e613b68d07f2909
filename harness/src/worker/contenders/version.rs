//! Library versions, taken from the lock file that this binary was built with.

const LOCK_FILE: &str = include_str!("../../../../Cargo.lock");

/// The version of the registry's `package` that starts with `series`, if there is exactly one.
pub(super) fn locked(package: &str, series: &str) -> Option<&'static str> {
    let mut versions = LOCK_FILE.split("[[package]]").filter_map(|entry| {
        let field = |key: &str| {
            let value = entry.lines().find_map(|line| line.strip_prefix(key));
            value.map(|value| value.trim_matches('"'))
        };
        let matches = field("name = ")? == package && field("source = ").is_some();
        field("version = ").filter(|version| matches && version.starts_with(series))
    });
    versions.next().filter(|_| versions.next().is_none())
}
