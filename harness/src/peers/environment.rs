//! The pinned virtual environment.
//!
//! One cannot be moved, so it is built in place and counts only once it is marked complete.
//! The one with torch is separate, so that failing to add torch breaks nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::user_cache;

const PINS: &str = include_str!("../../python/requirements.txt");
const TORCH_PINS: &str = include_str!("../../python/requirements-torch.txt");
const OLDEST_PYTHON: (u32, u32) = (3, 11);
const INTERPRETERS: [&str; 6] = [
    "python3",
    "python3.14",
    "python3.13",
    "python3.12",
    "python3.11",
    "python",
];
const COMPLETE: &str = "complete";

struct Environment {
    pins: String,
    folder: PathBuf,
}

impl Environment {
    fn new(cache: &Path, torch: bool) -> Self {
        let pins = [PINS, if torch { TORCH_PINS } else { "" }].concat();
        let folder = cache.join("peers").join(user_cache::fingerprint([&*pins]));
        Self { pins, folder }
    }

    fn python(&self) -> PathBuf {
        let inside = if cfg!(windows) {
            "Scripts/python.exe"
        } else {
            "bin/python"
        };
        self.folder.join(inside)
    }

    /// The interpreter is a link, which dangles once the system's Python is upgraded.
    fn is_complete(&self) -> bool {
        self.folder.join(COMPLETE).exists() && self.python().exists()
    }

    fn build(&self, base: &Path) -> Result<()> {
        let mut venv = Command::new(base);
        user_cache::run(venv.args(["-I", "-m", "venv", "--clear"]).arg(&self.folder)).context(
            "cannot make a virtual environment (Debian and Ubuntu need the python3-venv package)",
        )?;

        let pins = self.folder.join("requirements.txt");
        fs::write(&pins, &self.pins).with_context(|| format!("cannot write {}", pins.display()))?;
        let mut pip = Command::new(self.python());
        pip.args([
            "-I",
            "-m",
            "pip",
            "install",
            "--disable-pip-version-check",
            "-r",
        ]);
        user_cache::run(pip.arg(pins)).context(
            "pip could not install the pinned packages. To use packages of your own instead, \
             give `--python PATH` to `run` or `sweep`",
        )?;

        let marker = self.folder.join(COMPLETE);
        fs::write(&marker, "").with_context(|| format!("cannot write {}", marker.display()))
    }
}

/// The Python of the fullest complete environment under `cache`.
pub fn installed(cache: &Path) -> Option<PathBuf> {
    let fullest_first = [true, false].map(|torch| Environment::new(cache, torch));
    let complete = fullest_first.iter().find(|found| found.is_complete())?;
    Some(complete.python())
}

/// Installs the peers under `cache` unless they are there, and gives the Python that has them.
///
/// The environment is made from `base`, or from a Python on `PATH` that is new enough.
pub fn install(cache: &Path, base: Option<&Path>, torch: bool) -> Result<PathBuf> {
    let _lock = user_cache::lock(&cache.join("peers"))?;
    let environment = Environment::new(cache, torch);
    if !environment.is_complete() {
        let base = match base {
            Some(base) => check_version(base).map(|()| base)?,
            None => find_python()?,
        };
        eprintln!("Installing into {}", environment.folder.display());
        environment.build(base).inspect_err(|_| {
            // It only takes up space: without its marker nothing would use it.
            let _ = fs::remove_dir_all(&environment.folder);
        })?;
    }
    installed(cache).context("the new environment has no Python in it")
}

fn find_python() -> Result<&'static Path> {
    let (major, minor) = OLDEST_PYTHON;
    let mut candidates = INTERPRETERS.into_iter().map(Path::new);
    (candidates.find(|python| check_version(python).is_ok())).with_context(|| {
        format!("found no Python {major}.{minor} or later on PATH; name one with `--python PATH`")
    })
}

fn check_version(python: &Path) -> Result<()> {
    let reply = user_cache::output(Command::new(python).arg("--version"))?;
    let mut numbers = reply
        .strip_prefix("Python ")
        .unwrap_or("")
        .split('.')
        .map(str::parse);
    let version = numbers
        .next()
        .and_then(Result::ok)
        .zip(numbers.next().and_then(Result::ok));
    let (major, minor) = OLDEST_PYTHON;
    ensure!(
        version >= Some(OLDEST_PYTHON),
        "{} is {reply:?}, and the peers need Python {major}.{minor} or later",
        python.display()
    );
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// Stands in for Python, with a pip that runs `pip` on the file of pins.
    fn fake_python(folder: &Path, version: &str, pip: &str) -> PathBuf {
        let script = format!(
            r#"#!/bin/sh
case "$1$3" in
--version) echo Python {version} ;;
-Ivenv) mkdir -p "$5/bin" && cp "$0" "$5/bin/python" ;;
-Ipip) {pip} "$7" ;;
esac"#
        );
        // A file that this process had open for writing may be busy when it is run.
        let path = folder.join("python");
        let write = r#"printf '%s\n' "$1" > "$0" && chmod +x "$0""#;
        user_cache::run(
            Command::new("sh")
                .args(["-c", write])
                .arg(&path)
                .arg(script),
        )
        .unwrap();
        path
    }

    #[test]
    fn a_failure_to_add_torch_keeps_the_rest() {
        let cache = tempfile::tempdir().unwrap();
        let cache = cache.path();
        assert_eq!(installed(cache), None);

        let base = fake_python(cache, "3.11.0", "! grep -q ^torch");
        let plain = install(cache, Some(&base), false).unwrap();
        let error = install(cache, Some(&base), true).unwrap_err();
        assert!(error.to_string().starts_with("pip could not"), "{error}");
        assert_eq!(installed(cache), Some(plain.clone()));

        let base = fake_python(cache, "3.13.1", "true");
        let with_torch = install(cache, Some(&base), true).unwrap();
        assert_ne!(with_torch, plain);
        assert_eq!(installed(cache), Some(with_torch));
    }

    #[test]
    fn an_interrupted_install_does_not_count() {
        let cache = tempfile::tempdir().unwrap();
        let base = fake_python(cache.path(), "3.12.0", "false");
        let environment = Environment::new(cache.path(), false);
        environment.build(&base).unwrap_err();
        assert!(environment.python().exists());
        assert_eq!(installed(cache.path()), None);
    }

    #[test]
    fn an_old_python_is_named() {
        let cache = tempfile::tempdir().unwrap();
        let base = fake_python(cache.path(), "3.9.18", "true");
        let error = install(cache.path(), Some(&base), false).unwrap_err();
        let expected = "is \"Python 3.9.18\", and the peers need Python 3.11 or later";
        assert!(error.to_string().ends_with(expected), "{error}");
    }
}
