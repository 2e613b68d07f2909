//! The top-level modules import each other in one direction, as `docs/architecture.md` says.

use std::fs;
use std::path::Path;

use walkdir::WalkDir;

/// Plumbing that knows nothing of benchmarks, and that anyone may use.
const PLUMBING: [&str; 4] = ["platform", "remote", "text", "user_cache"];

/// Each module with what it may import besides the plumbing. `cli` may import all.
#[rustfmt::skip]
const LAYERS: [(&str, &str); 18] = [
    ("platform", ""), ("remote", ""), ("text", ""), ("user_cache", ""), ("model", ""), ("stats", ""), ("peers", ""),
    ("dataset",  "model"),
    ("protocol", "model"),
    ("client",   "model protocol"),
    ("mount",    "model protocol client"),
    ("worker",   "model protocol"),
    ("plan",     "model protocol client dataset peers"),
    ("measure",  "model protocol client mount dataset plan stats"),
    ("store",    "model"),
    ("analysis", "model stats"),
    ("render",   "model stats analysis store"),
    ("publish",  "model analysis store render"),
];

#[test]
fn each_module_imports_only_those_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (module, allowed) in LAYERS {
        let root = Some(source.join(module)).filter(|folder| folder.is_dir());
        let files = WalkDir::new(root.unwrap_or(source.join(format!("{module}.rs"))));
        for file in files.into_iter().map(Result::unwrap) {
            let path = file
                .path()
                .strip_prefix(&source)
                .unwrap()
                .display()
                .to_string();
            if !path.ends_with(".rs") || path.contains("tests") || path.contains("fixture") {
                continue;
            }
            let text = fs::read_to_string(file.path()).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines = code
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"));
            for rest in lines.flat_map(|line| line.split("crate::").skip(1)) {
                let names = match rest.strip_prefix('{') {
                    Some(list) => list.split([',', '}']).collect(),
                    None => vec![rest],
                };
                for name in names {
                    let mut words = name
                        .trim()
                        .split(|c: char| !c.is_alphanumeric() && c != '_');
                    let name = words.next().unwrap_or_default();
                    let mut known = allowed.split(' ').chain(PLUMBING).chain([module, ""]);
                    assert!(known.any(|it| it == name), "{path} imports {name}");
                }
            }
        }
    }
}
