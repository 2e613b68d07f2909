//! `ztbench` itself at another revision, built in the user's cache.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::git::Revision;
use crate::cli::output::say;
use crate::user_cache::{self, output, run};

impl Revision {
    /// Builds it with this build's profile, unless `cache` has it from the same compiler and flags.
    pub(super) fn binary(&self, cache: &Path) -> Result<PathBuf> {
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
        if source.exists() {
            fs::remove_dir_all(&source)
                .with_context(|| format!("cannot remove {}", source.display()))?;
        }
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
}

#[cfg(test)]
mod tests {
    use super::super::git::git;
    use super::*;

    #[test]
    fn a_revision_is_built_once_and_the_checkout_is_left_alone() {
        if output(git(Path::new(".")).arg("--version")).is_err() {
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
            output(git(&checkout).args(args)).unwrap()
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
