//! The build to race against: a given binary, or a revision built in the user's cache.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::cli::output::say;
use crate::user_cache::{self, output, run};

pub struct Base {
    pub binary: PathBuf,
    /// For the report. It holds the user's text, and no absolute path.
    pub label: String,
}

impl Base {
    /// `given` is a file, or else a revision of the repository around the working folder.
    pub fn find(given: &OsStr) -> Result<Self> {
        let path = Path::new(given);
        if path.is_file() {
            let name = path.file_name().unwrap_or(given);
            return Ok(Self {
                binary: path.to_owned(),
                label: format!("the binary {}", name.display()),
            });
        }
        let given = given.to_string_lossy();
        let revision = Revision::resolve(Path::new("."), &given)
            .with_context(|| format!("the base {given:?} is neither a file nor a git revision"))?;
        let binary = (revision.binary(&user_cache::required()?.join("base")))
            .with_context(|| format!("cannot build ztbench at {given:?}"))?;
        let short = &revision.commit[..12];
        let label = if revision.commit.starts_with(&*given) {
            short.to_owned()
        } else {
            format!("{given} ({short})")
        };
        Ok(Self { binary, label })
    }
}

struct Revision {
    repository: PathBuf,
    commit: String,
}

impl Revision {
    fn resolve(inside: &Path, name: &str) -> Result<Self> {
        let parse = |args: &[&str]| output(git().current_dir(inside).arg("rev-parse").args(args));
        Ok(Self {
            repository: parse(&["--show-toplevel"])?.into(),
            commit: parse(&[
                "--verify",
                "--end-of-options",
                &format!("{name}^{{commit}}"),
            ])?,
        })
    }

    /// Builds it with this build's profile, unless `cache` has it from the same compiler and flags.
    fn binary(&self, cache: &Path) -> Result<PathBuf> {
        let (profile, built_in) = if cfg!(debug_assertions) {
            ("dev", "debug")
        } else {
            ("release", "release")
        };
        let compiler = output(
            Command::new("rustc")
                .arg("-V")
                .current_dir(&self.repository),
        )?;
        let flags = env::var("RUSTFLAGS").unwrap_or_default();
        let settings = user_cache::fingerprint([profile, &compiler, &flags]);
        let kept = cache.join(format!("ztbench-{}-{settings}", self.commit));

        let _lock = user_cache::lock(cache)?;
        if kept.is_file() {
            return Ok(kept);
        }
        say(&format!("Building {} in {}", self.commit, cache.display()));
        // One place for every revision, so that the dependencies are built only once.
        let (source, target) = (cache.join("source"), cache.join("target"));
        self.check_out(&source)?;
        // Cargo takes its settings from where it starts, so both builds get the same ones.
        run(Command::new("cargo")
            .current_dir(&self.repository)
            .args([
                "build",
                "--locked",
                "--bin",
                "ztbench",
                "--profile",
                profile,
            ])
            .arg("--manifest-path")
            .arg(source.join("Cargo.toml"))
            .arg("--target-dir")
            .arg(&target))?;
        let built = target.join(built_in).join("ztbench");
        fs::rename(&built, &kept).with_context(|| format!("cannot take {}", built.display()))?;
        Ok(kept)
    }

    /// A clone of its own: a worktree would be recorded in the user's repository.
    fn check_out(&self, source: &Path) -> Result<()> {
        if source.exists() {
            fs::remove_dir_all(source)
                .with_context(|| format!("cannot remove {}", source.display()))?;
        }
        output(git().arg("init").arg(source))?;
        let inside = || {
            let mut git = git();
            git.current_dir(source);
            git
        };
        output(
            inside()
                .args(["fetch", "--depth=1"])
                .arg(&self.repository)
                .arg(&self.commit),
        )?;
        output(inside().args(["checkout", "--detach", &self.commit]))?;
        ensure!(source.join("Cargo.toml").is_file(), "it has no Cargo.toml");
        Ok(())
    }
}

/// Git without the variables that, inside a hook, would point it at the user's checkout.
fn git() -> Command {
    let mut git = Command::new("git");
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        git.env_remove(variable);
    }
    git
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_is_built_once_and_the_checkout_is_left_alone() {
        if output(git().arg("--version")).is_err() {
            return eprintln!("skipped: git is not installed");
        }
        let folder = tempfile::tempdir().unwrap();
        let (checkout, cache) = (folder.path().join("checkout"), folder.path().join("cache"));
        fs::create_dir_all(checkout.join("src")).unwrap();
        let put = |file: &str, text: &str| fs::write(checkout.join(file), text).unwrap();
        let print = |word: &str| put("src/main.rs", &format!("fn main() {{ print!({word:?}) }}"));
        let user = |args: &str| {
            let settings = "-c user.name=test -c user.email=test@example.invalid \
                            -c commit.gpgsign=false -c core.hooksPath=none";
            let args = settings.split_whitespace().chain(args.split(' '));
            output(git().current_dir(&checkout).args(args)).unwrap()
        };
        let package = "name = \"ztbench\"\nversion = \"0.1.0\"\n";
        put(
            "Cargo.toml",
            &format!("[workspace]\n[package]\n{package}edition = \"2024\""),
        );
        put(
            "Cargo.lock",
            &format!("version = 4\n\n[[package]]\n{package}"),
        );
        user("init");
        for word in ["first", "second"] {
            print(word);
            user("add .");
            user("commit -m change");
        }
        print("uncommitted");
        let state = || ["status --porcelain --ignored", "reflog", "worktree list"].map(user);
        let before = state();

        let says = |name| {
            let revision = Revision::resolve(&checkout.join("src"), name).unwrap();
            output(&mut Command::new(revision.binary(&cache).unwrap())).unwrap()
        };
        assert_eq!(says("HEAD"), "second");
        assert_eq!(says("HEAD~"), "first");
        fs::remove_dir_all(cache.join("source")).unwrap();
        assert_eq!(says("HEAD"), "second");

        assert!(!cache.join("source").exists());
        assert_eq!(state(), before);
        assert!(Revision::resolve(&checkout, "--all").is_err());
    }
}
