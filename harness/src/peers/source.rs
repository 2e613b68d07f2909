//! The Python worker's files, carried in the binary so that it needs no checkout.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};

use crate::user_cache;

const MAIN: &str = include_str!("../../python/__main__.py");
static PACKAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/python/ztbench_worker");

/// The path and text of each source file, without the bytecode that a checkout may hold.
fn files() -> Vec<(PathBuf, &'static str)> {
    let mut files = vec![(PathBuf::from("__main__.py"), MAIN)];
    let mut folders = vec![&PACKAGE];
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        files.extend(folder.files().filter_map(|file| {
            let path = Path::new("ztbench_worker").join(file.path());
            (path.extension()? == "py").then_some((path, file.contents_utf8()?))
        }));
    }
    files
}

/// The names of the Python contenders, which are known without Python.
pub fn names() -> impl Iterator<Item = &'static str> {
    let files = PACKAGE
        .get_dir("contenders")
        .into_iter()
        .flat_map(Dir::files);
    files
        .filter_map(|file| file.path().file_name()?.to_str()?.strip_suffix(".py"))
        .filter(|name| name.starts_with("py_"))
}

/// Puts the worker under `cache`, and gives the folder that Python is to run.
///
/// Each version has a folder of its own, so that other builds of `ztbench` can run meanwhile.
pub fn unpack(cache: &Path) -> Result<PathBuf> {
    let files = files();
    let parts = files
        .iter()
        .flat_map(|(path, text)| [path.to_str(), Some(text)]);
    let version = user_cache::fingerprint(parts.flatten());
    let folder = cache.join("worker").join(version);
    for (path, text) in files {
        let path = folder.join(path);
        restore(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(folder)
}

fn restore(path: &Path, text: &str) -> io::Result<()> {
    if fs::read(path).is_ok_and(|found| found == text.as_bytes()) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_contenders_are_named_and_their_helpers_are_not() {
        assert!(names().any(|name| name == "py_safetensors"));
        assert!(!names().any(|name| name == "table"));
    }

    #[test]
    fn unpacking_repairs_a_damaged_copy() {
        let cache = tempfile::tempdir().unwrap();
        let folder = unpack(cache.path()).unwrap();
        fs::write(folder.join("__main__.py"), "damaged").unwrap();
        fs::remove_dir_all(folder.join("ztbench_worker/contenders")).unwrap();

        assert_eq!(unpack(cache.path()).unwrap(), folder);
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("python");
        for path in ["__main__.py", "ztbench_worker/contenders/py_npy.py"] {
            let [found, expected] = [&folder, &checkout].map(|it| fs::read(it.join(path)).unwrap());
            assert_eq!(found, expected);
        }
    }
}
