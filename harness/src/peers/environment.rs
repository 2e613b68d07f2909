//! The pinned virtual environment.
//!
//! One cannot be moved, so it is built in place and counts only once it is marked complete.
//! The mark lists the packages that it has, since one that will not install is left out.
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
/// Every contender needs it.
const ESSENTIAL: &str = "numpy==";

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
        self.folder.join("bin/python")
    }

    fn wanted(&self) -> impl Iterator<Item = &str> {
        (self.pins.lines()).filter(|line| !line.is_empty() && !line.starts_with('#'))
    }

    /// The pins that it has, if it is complete.
    fn packages(&self) -> Option<Vec<String>> {
        let mark = fs::read_to_string(self.folder.join(COMPLETE)).ok()?;
        // The interpreter is a link, which dangles once the system's Python is upgraded.
        (self.python().exists()).then(|| mark.lines().map(str::to_owned).collect())
    }

    fn create(&self, base: &Path) -> Result<()> {
        let mut venv = Command::new(base);
        user_cache::run(venv.args(["-I", "-m", "venv", "--clear"]).arg(&self.folder)).context(
            "cannot make a virtual environment (Debian and Ubuntu need the python3-venv package)",
        )
    }

    /// Installs what it can of the packages that are not `present`, and marks it complete.
    fn fill(&self, mut present: Vec<String>) -> Result<()> {
        let lacking = Vec::from_iter(
            self.wanted()
                .filter(|pin| !present.iter().any(|it| it == pin)),
        );
        if lacking.is_empty() {
            return Ok(());
        }
        eprintln!("Installing into {}", self.folder.display());
        let constraints = self.folder.join("requirements.txt");
        write(&constraints, &self.pins)?;
        let pip = |pins: &[&str]| {
            let mut pip = Command::new(self.python());
            pip.args(["-I", "-m", "pip", "install", "--disable-pip-version-check"]);
            user_cache::run(pip.arg("-c").arg(&constraints).args(pins))
        };

        // pip installs all of a list or none of it.
        let all_at_once = lacking.len() > 1 && pip(&lacking).is_ok();
        let (essential, others): (Vec<_>, Vec<_>) = lacking
            .into_iter()
            .partition(|pin| pin.starts_with(ESSENTIAL));
        if !all_at_once && !essential.is_empty() {
            pip(&essential).context(
                "pip could not install numpy. To use packages of your own instead, \
                 give `--python PATH` to `run` or `sweep`",
            )?;
        }
        let (added, failed): (Vec<_>, Vec<_>) = others
            .into_iter()
            .partition(|pin| all_at_once || pip(&[pin]).is_ok());
        present.extend(essential.into_iter().chain(added).map(str::to_owned));
        write(&self.folder.join(COMPLETE), &present.join("\n"))?;

        if !failed.is_empty() {
            eprintln!(
                "warning: pip could not install {}. The contenders that need them will be skipped, \
                 and the same command tries again.",
                failed.join(", ")
            );
        }
        Ok(())
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// The Python of the fullest complete environment under `cache`.
pub fn installed(cache: &Path) -> Option<PathBuf> {
    let environments = [false, true].map(|torch| Environment::new(cache, torch));
    let complete = (environments.iter()).filter_map(|it| Some((it.packages()?.len(), it.python())));
    Some(complete.max_by_key(|(packages, _)| *packages)?.1)
}

/// Installs those of the peers that are not yet under `cache`, and gives the Python that has them.
///
/// The environment is made from `base`, or from a Python on `PATH` that is new enough.
pub fn install(cache: &Path, base: Option<&Path>, torch: bool) -> Result<PathBuf> {
    let _lock = user_cache::lock(&cache.join("peers"))?;
    let environment = Environment::new(cache, torch);
    if let Some(present) = environment.packages() {
        environment.fill(present)?;
    } else {
        let base = match base {
            Some(base) => check_version(base).map(|()| base)?,
            None => find_python()?,
        };
        let built = (environment.create(base)).and_then(|()| environment.fill(Vec::new()));
        built.inspect_err(|_| {
            // It only takes up space: without its mark nothing would use it.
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Stands in for Python, with a pip that pipes the pins that it is given into `pip`.
    fn fake_python(folder: &Path, version: &str, pip: &str) -> PathBuf {
        let script = format!(
            r#"#!/bin/sh
case "$1$3" in
--version) echo Python {version} ;;
-Ivenv) mkdir -p "$5/bin" && cp "$0" "$5/bin/python" ;;
-Ipip) shift 7; printf '%s\n' "$@" | {{ {pip}; }} ;;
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

    fn lacking(environment: &Environment) -> Vec<&str> {
        let present = environment.packages().unwrap();
        let lacking = environment
            .wanted()
            .filter(|pin| !present.iter().any(|it| it == pin));
        lacking.map(|pin| pin.split("==").next().unwrap()).collect()
    }

    #[test]
    fn a_package_that_will_not_install_is_left_out_and_tried_again() {
        let cache = tempfile::tempdir().unwrap();
        let environment = Environment::new(cache.path(), false);
        let mended = cache.path().join("mended");
        let pip = format!("! grep -q ^ztensor || [ -e '{}' ]", mended.display());
        let base = fake_python(cache.path(), "3.14.0", &pip);

        let python = install(cache.path(), Some(&base), false).unwrap();
        assert_eq!(python, environment.python());
        assert_eq!(lacking(&environment), ["ztensor"]);

        fs::write(mended, "").unwrap();
        install(cache.path(), None, false).unwrap();
        assert!(lacking(&environment).is_empty());
    }

    #[test]
    fn a_failure_to_add_torch_keeps_the_rest() {
        let cache = tempfile::tempdir().unwrap();
        let cache = cache.path();
        assert_eq!(installed(cache), None);

        let base = fake_python(cache, "3.11.0", "true");
        let plain = install(cache, Some(&base), false).unwrap();
        let base = fake_python(cache, "3.11.0", "false");
        let error = install(cache, Some(&base), true).unwrap_err();
        assert!(error.to_string().starts_with("pip could not"), "{error}");
        assert_eq!(installed(cache), Some(plain.clone()));

        let base = fake_python(cache, "3.11.0", "! grep -qv ^numpy");
        assert_eq!(install(cache, Some(&base), true).unwrap(), plain);

        fs::remove_dir_all(Environment::new(cache, true).folder).unwrap();
        let base = fake_python(cache, "3.13.1", "true");
        let with_torch = install(cache, Some(&base), true).unwrap();
        assert_ne!(with_torch, plain);
        assert_eq!(installed(cache), Some(with_torch));
    }

    #[test]
    fn an_interrupted_install_does_not_count() {
        let cache = tempfile::tempdir().unwrap();
        let base = fake_python(cache.path(), "3.12.0", "true");
        let environment = Environment::new(cache.path(), false);
        environment.create(&base).unwrap();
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
