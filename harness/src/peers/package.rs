//! Our own Python package. Upstream's has the same name, so ours gets a folder of its own in the
//! environment, which the worker's `namesakes.py` knows.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::user_cache;

const FOLDER: &str = "ztbench-ztensor";
const IN_CHECKOUT: &str = "crates/ztensor-python";
/// Upstream's package has no such file.
const OUR_FILE: &str = "ztensor/_safe_open.py";

/// Where the package comes from, as pip takes it.
#[derive(Debug, PartialEq)]
pub struct Origin(OsString);

impl Origin {
    /// From a wheel, a checkout or the package's folder in one, or a git URL.
    pub fn named(name: &OsStr) -> Result<Self> {
        let path = Path::new(name);
        if path.is_dir() {
            let folders = [path.join(IN_CHECKOUT), path.to_owned()];
            let found = folders.into_iter().find(|it| is_package(it));
            return Self::local(
                &found.with_context(|| format!("{} is no checkout of ztbench", path.display()))?,
            );
        }
        if path.is_file() {
            return Self::local(path);
        }
        let url = name.to_str().and_then(git_url);
        let problem = || format!("{} is no wheel, folder or git URL", path.display());
        Ok(Self(url.with_context(problem)?.into()))
    }

    /// From the checkout that `folder` lies in, if it does.
    pub fn around(folder: &Path) -> Option<Self> {
        let mut folders = folder.ancestors().map(|it| it.join(IN_CHECKOUT));
        Self::local(&folders.find(|it| is_package(it))?).ok()
    }

    /// pip would look a bare name up on PyPI, and get upstream's package.
    fn local(path: &Path) -> Result<Self> {
        Ok(Self(std::path::absolute(path)?.into()))
    }
}

fn is_package(folder: &Path) -> bool {
    folder.join("python").join(OUR_FILE).is_file()
}

fn git_url(name: &str) -> Option<String> {
    let url = match name.split_once(':')? {
        (scheme, rest) if rest.starts_with("//") => {
            format!("git+{}:{rest}", scheme.trim_start_matches("git+"))
        }
        (host, path) if host.contains('@') => format!("git+ssh://{host}/{path}"),
        _ => return None,
    };
    Some(match url.contains('#') {
        true => url,
        false => format!("{url}#subdirectory={IN_CHECKOUT}"),
    })
}

/// Whether the environment of `python` has the package.
pub fn is_installed(python: &Path) -> bool {
    folder_of(python).join(OUR_FILE).is_file()
}

/// Builds the package into the environment of `python`. A failure leaves the earlier one in place.
pub fn install(python: &Path, origin: &Origin) -> Result<()> {
    let folder = folder_of(python);
    let environment = folder.parent().unwrap_or(&folder);
    let _lock = user_cache::lock(environment)?;
    let work = tempfile::tempdir_in(environment)
        .with_context(|| format!("cannot write to {}", environment.display()))?;
    let (new, old) = (work.path().join("new"), work.path().join("old"));

    eprintln!("Installing our own package into {}", folder.display());
    let mut pip = Command::new(python);
    pip.args(["-I", "-m", "pip", "install", "--disable-pip-version-check"]);
    pip.args(["--no-deps", "--target"]).arg(&new).arg(&origin.0);
    user_cache::run(&mut pip).context("pip could not install our own package")?;
    ensure!(
        new.join(OUR_FILE).is_file(),
        "that is not the package of ztbench; upstream's `ztensor` is installed anyway, as `py_ztensor`"
    );
    // There may be no old one. If it cannot be moved, the next step says so.
    let _ = fs::rename(&folder, old);
    fs::rename(new, &folder).with_context(|| format!("cannot replace {}", folder.display()))
}

fn folder_of(python: &Path) -> PathBuf {
    let environment = python.ancestors().nth(2).unwrap_or(python);
    environment.join(FOLDER)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(name: impl AsRef<OsStr>) -> Result<String> {
        Ok(Origin::named(name.as_ref())?.0.into_string().unwrap())
    }

    #[test]
    fn a_checkout_is_found_from_within_and_by_either_folder() {
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        let package = checkout.join(IN_CHECKOUT);
        let expected = Origin(package.clone().into());
        assert_eq!(Origin::around(&checkout.join("docs")).unwrap(), expected);
        for folder in [checkout, &package] {
            assert_eq!(Origin::named(folder.as_ref()).unwrap(), expected);
        }
        assert_eq!(Origin::around(Path::new("/")), None);
        let error = origin(checkout.join("docs")).unwrap_err().to_string();
        assert!(error.ends_with("docs is no checkout of ztbench"), "{error}");
    }

    #[test]
    fn git_urls_get_the_packages_folder_and_a_bare_name_is_refused() {
        for (given, expected) in [
            ("https://host/a.git@v1", "git+https://host/a.git@v1"),
            ("git+file:///a", "git+file:///a"),
            ("git@host:a/b.git", "git+ssh://git@host/a/b.git"),
        ] {
            let expected = format!("{expected}#subdirectory={IN_CHECKOUT}");
            assert_eq!(origin(given).unwrap(), expected);
            assert_eq!(origin(&expected).unwrap(), expected);
        }
        let error = origin("ztensor").unwrap_err().to_string();
        assert_eq!(error, "ztensor is no wheel, folder or git URL");
    }

    #[test]
    fn only_our_package_replaces_the_installed_one() {
        let environment = tempfile::tempdir().unwrap();
        let python = environment.path().join("bin/python");
        // Its pip installs one file, named as the origin. Another process writes the script, since
        // a file that this one had open for writing may be busy when it is run.
        let script = r#"#!/bin/sh
[ "$9" != broken ] && mkdir -p "$8/ztensor" && touch "$8/ztensor/$9""#;
        let write = r#"mkdir "${0%/*}" && printf '%s\n' "$1" > "$0" && chmod +x "$0""#;
        let mut shell = Command::new("sh");
        user_cache::run(shell.args(["-c", write]).arg(&python).arg(script)).unwrap();

        assert!(!is_installed(&python));
        for (file, is_taken) in [
            ("_safe_open.py", true),
            ("_safe_open.py", true),
            ("upstream.py", false),
            ("broken", false),
        ] {
            assert_eq!(install(&python, &Origin(file.into())).is_ok(), is_taken);
            assert!(is_installed(&python));
        }
    }
}
