//! The Python worker's files, carried in the binary so that it needs no checkout.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::user_cache;

macro_rules! embed {
    ($($path:literal,)+) => { &[$(($path, include_str!(concat!("../../python/", $path))),)+] };
}

/// Each file's path and text.
const FILES: &[(&str, &str)] = embed![
    "__main__.py",
    "ztbench_worker/__init__.py",
    "ztbench_worker/adapter.py",
    "ztbench_worker/arrays.py",
    "ztbench_worker/backends.py",
    "ztbench_worker/blocks.py",
    "ztbench_worker/contenders/__init__.py",
    "ztbench_worker/contenders/py_gguf.py",
    "ztbench_worker/contenders/py_h5py.py",
    "ztbench_worker/contenders/py_npy.py",
    "ztbench_worker/contenders/py_npz.py",
    "ztbench_worker/contenders/py_onnx.py",
    "ztbench_worker/contenders/py_pickle.py",
    "ztbench_worker/contenders/py_safetensors.py",
    "ztbench_worker/contenders/py_tensorstore.py",
    "ztbench_worker/contenders/py_torch.py",
    "ztbench_worker/contenders/py_zarr.py",
    "ztbench_worker/contenders/py_ztensor.py",
    "ztbench_worker/counters.py",
    "ztbench_worker/folders.py",
    "ztbench_worker/protocol.py",
    "ztbench_worker/sample.py",
    "ztbench_worker/server.py",
];

/// The names of the Python contenders, which are known without Python.
pub fn names() -> impl Iterator<Item = &'static str> {
    FILES.iter().filter_map(|(path, _)| {
        let file = path.strip_prefix("ztbench_worker/contenders/")?;
        file.strip_suffix(".py")
            .filter(|name| name.starts_with("py_"))
    })
}

/// Puts the worker under `cache`, and gives the folder that Python is to run.
///
/// Each version has a folder of its own, so that other builds of `ztbench` can run meanwhile.
pub fn unpack(cache: &Path) -> Result<PathBuf> {
    let version = user_cache::fingerprint(FILES.iter().flat_map(|&(path, text)| [path, text]));
    let folder = cache.join("worker").join(version);
    for (path, text) in FILES {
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

    fn python_files(folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).unwrap().map(|e| e.unwrap().path());
        entries
            .flat_map(|path| {
                if path.is_dir() {
                    python_files(&path)
                } else {
                    vec![path]
                }
            })
            .filter(|path| path.extension().is_some_and(|end| end == "py"))
            .collect()
    }

    #[test]
    fn every_file_of_the_package_is_embedded() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("python");
        for file in python_files(&root.join("ztbench_worker")) {
            let embedded = FILES.iter().any(|(path, _)| root.join(path) == file);
            assert!(embedded, "add {} to FILES", file.display());
        }
        assert!(names().any(|name| name == "py_safetensors"));
    }

    #[test]
    fn unpacking_repairs_a_damaged_copy() {
        let cache = tempfile::tempdir().unwrap();
        let folder = unpack(cache.path()).unwrap();
        fs::write(folder.join(FILES[0].0), "damaged").unwrap();
        fs::remove_dir_all(folder.join("ztbench_worker/contenders")).unwrap();

        assert_eq!(unpack(cache.path()).unwrap(), folder);
        for (path, text) in FILES {
            assert_eq!(fs::read_to_string(folder.join(path)).unwrap(), *text);
        }
    }
}
