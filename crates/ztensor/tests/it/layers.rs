//! The top-level modules import each other in one direction only.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Each may import only those before it.
const LAYERS: &[&str] = &[
    "error", "fault", "limits", "platform", "progress", "model", "codec", "source", "catalog",
    "framing", "formats", "engine", "reader", "writer",
];

fn source_files(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries
            .flat_map(|entry| source_files(entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

fn code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    Vec::from_iter(
        text.lines()
            .filter(|line| !line.trim_start().starts_with("//")),
    )
    .join("\n")
}

/// The name that a path starts with, or those of each path in its braces.
fn first_names(path: &str) -> Vec<&str> {
    fn first(path: &str) -> &str {
        let mut words = path
            .trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        words.next().unwrap()
    }
    let (mut names, mut depth) = (vec![first(path)], 0);
    for (at, c) in path.char_indices() {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match (depth, c) {
            (0, _) => break,
            (1, '{' | ',') => names.push(first(&path[at + 1..])),
            _ => {}
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn no_module_imports_one_above_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = code(&src.join("lib.rs"));
    let mut homes = HashMap::new();
    for line in root
        .lines()
        .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'))
    {
        let module = first_names(line)[0];
        assert!(
            LAYERS.contains(&module),
            "give `{module}` a place in LAYERS"
        );
        homes.insert(module, module);
    }
    for export in root.split("pub use ").skip(1) {
        let module = first_names(export)[0];
        let names = first_names(export[module.len()..].trim_start_matches("::"));
        homes.extend(names.into_iter().map(|name| (name, module)));
    }
    for (height, layer) in LAYERS.iter().enumerate() {
        for file in source_files(src.join(layer)) {
            for name in code(&file).split("crate::").skip(1).flat_map(first_names) {
                // The root takes over the reader's names without listing them.
                let home = homes.get(name).unwrap_or(&"reader");
                assert!(
                    LAYERS[..=height].contains(home),
                    "{file:?} imports `{name}` from `{home}`"
                );
            }
        }
    }
}
