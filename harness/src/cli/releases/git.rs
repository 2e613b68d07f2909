//! Reading the user's repository. Nothing here writes to it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::model::MIB;
use crate::user_cache::output;

/// A file that git does not track and that is larger, such as a model, is linked and not copied.
const LARGEST_COPY: u64 = 16 * MIB;
/// How a tree lists a submodule.
const SUBMODULE_MODE: &[u8] = b"160000 commit ";

#[derive(Clone, Debug)]
pub struct Revision {
    pub repository: PathBuf,
    pub commit: String,
    /// As the user typed it.
    pub name: String,
}

/// The root of the repository that `folder` lies in.
pub fn repository_around(folder: &Path) -> Result<PathBuf> {
    let root = output(git(folder).args(["rev-parse", "--show-toplevel"]))?;
    Ok(Path::new(&root).canonicalize()?)
}

impl Revision {
    pub fn resolve(inside: &Path, name: &str) -> Result<Self> {
        let repository = repository_around(inside)?;
        let mut parse = git(inside);
        parse.args(["rev-parse", "--verify", "--end-of-options"]);
        let commit = output(parse.arg(format!("{name}^{{commit}}"))).ok();
        let commit = commit.with_context(|| {
            format!("this repository has no revision {name:?}; a shallow clone has to fetch it")
        })?;
        let name = name.to_owned();
        Ok(Self {
            repository,
            commit,
            name,
        })
    }

    /// Its name, with a whole commit hash cut short.
    pub fn short_name(&self) -> &str {
        match self.name == self.commit {
            true => &self.commit[..12],
            false => &self.name,
        }
    }

    /// Its name and its commit.
    pub fn label(&self) -> String {
        let short = &self.commit[..12];
        match self.commit.starts_with(&self.name) {
            true => short.to_owned(),
            false => format!("{} ({short})", self.name),
        }
    }

    /// The number of commits that lead to it, which is more than for any of its ancestors.
    pub fn depth(&self) -> Option<u64> {
        let count = output(git(&self.repository).args(["rev-list", "--count", &self.commit]));
        count.ok()?.parse().ok()
    }

    /// Puts its files into the new folder `copy`, with those of the submodules that are at hand.
    pub fn check_out(&self, copy: &Path) -> Result<()> {
        check_out(&self.repository, &self.commit, copy)
    }
}

fn check_out(repository: &Path, commit: &str, copy: &Path) -> Result<()> {
    clone(repository, commit, copy)?;
    output(git(copy).args(["checkout", "--detach", commit]))?;
    for entry in list(git(copy).args(["ls-tree", "-rz", commit]))? {
        let Some(entry) = entry.strip_prefix(SUBMODULE_MODE) else {
            continue;
        };
        let tab = entry.iter().position(|&byte| byte == b'\t').unwrap_or(0);
        let (commit, path) = (str::from_utf8(&entry[..tab])?, as_path(&entry[tab + 1..]));
        if repository.join(path).join(".git").exists() {
            check_out(&repository.join(path), commit, &copy.join(path))
                .with_context(|| format!("the submodule {}", path.display()))?;
        }
    }
    Ok(())
}

/// Copies all that git tracks or would add, as it is now, into the new folder `copy`.
pub fn copy_working_tree(repository: &Path, copy: &Path) -> Result<()> {
    // Some builds take their version from git.
    if let Ok(head) = output(git(repository).args(["rev-parse", "--verify", "HEAD"])) {
        clone(repository, &head, copy)?;
        output(git(copy).args(["reset", "--quiet", &head]))?;
    }
    let listed = |flags: &[&str]| list(git(repository).args(["ls-files", "-z"]).args(flags));
    let (tracked, others) = (listed(&[])?, listed(&["--others", "--exclude-standard"])?);
    let others = Vec::from_iter(others.iter().map(|path| as_path(path)));
    let markers = others.iter().filter(|path| path.ends_with("pyvenv.cfg"));
    let environments = Vec::from_iter(markers.filter_map(|path| path.parent()));
    let others = others
        .iter()
        .filter(|path| !environments.iter().any(|it| path.starts_with(it)));

    let tracked = tracked.iter().map(|path| (as_path(path), u64::MAX));
    for (path, largest) in tracked.chain(others.map(|path| (*path, LARGEST_COPY))) {
        let (from, to) = (repository.join(path), copy.join(path));
        let put = || {
            // A file may have been deleted, and one with a conflict is listed several times.
            let (Ok(found), Err(_)) = (from.symlink_metadata(), to.symlink_metadata()) else {
                return Ok(());
            };
            fs::create_dir_all(to.parent().unwrap_or(copy))?;
            if found.is_symlink() {
                symlink(from.read_link()?, &to)?;
            } else if from.join(".git").exists() && largest == u64::MAX {
                copy_working_tree(&from, &to)?;
            } else if found.is_file() && found.len() <= largest {
                fs::copy(&from, &to)?;
            } else {
                symlink(&from, to.components().as_path())?;
            }
            anyhow::Ok(())
        };
        put().with_context(|| format!("cannot copy {}", from.display()))?;
    }
    Ok(())
}

/// The version and the commit of the working tree around `folder`, as far as git knows them.
pub fn describe(folder: &Path) -> (Option<String>, Option<String>) {
    let ask = |args: &[&str]| output(git(folder).args(args)).ok();
    let changes = ask(&["status", "--porcelain", "--untracked-files=no"]);
    let dirty = changes.filter(|it| !it.is_empty()).map_or("", |_| "-dirty");
    let commit = ask(&["rev-parse", "--verify", "HEAD"]);
    (ask(&["describe", "--tags"]), commit.map(|it| it + dirty))
}

/// A clone of its own that has `commit`: a worktree would be recorded in the user's repository.
fn clone(repository: &Path, commit: &str, copy: &Path) -> Result<()> {
    let mut clone = git(repository);
    clone.args(["clone", "--quiet", "--shared", "--no-checkout"]);
    output(clone.arg(repository).arg(copy))?;
    // A shallow repository is not shared, and only what its references name is copied.
    let fetch = ["fetch", "--quiet", "--update-shallow", "origin", commit];
    output(git(copy).args(["cat-file", "-e", commit]))
        .or_else(|_| output(git(copy).args(fetch)))?;
    Ok(())
}

/// What `command` prints, cut at each zero byte.
fn list(command: &mut Command) -> Result<Vec<Vec<u8>>> {
    let listed = command.output().context("cannot run git")?;
    let complaint = String::from_utf8_lossy(&listed.stderr);
    ensure!(listed.status.success(), "git: {}", complaint.trim());
    let entries = listed.stdout.split(|&byte| byte == 0);
    Ok(entries.filter(|it| !it.is_empty()).map(Vec::from).collect())
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Git without hooks, and without the variables that, inside one, would point it at the user's checkout.
pub fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder);
    git.args(["--no-optional-locks", "-c", "core.hooksPath=/dev/null"]);
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        git.env_remove(variable);
    }
    git
}
