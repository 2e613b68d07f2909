//! The user's cache folder, and the outside programs that fill it. All of it can be rebuilt.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Such as `~/.cache/ztbench`. It may not exist yet.
pub fn folder() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("ztbench"))
}

/// [`folder`], for work that cannot go on without one.
pub fn required() -> Result<PathBuf> {
    folder().context("this user has no cache folder; set HOME or XDG_CACHE_HOME")
}

/// A short name that changes whenever one of `parts` does.
pub fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = crc32fast::Hasher::new();
    for part in parts {
        hasher.update(part.as_bytes());
        hasher.update(&[0]);
    }
    format!("{:08x}", hasher.finalize())
}

/// Creates `folder`, and keeps other processes out of it until the result is dropped.
pub fn lock(folder: &Path) -> Result<File> {
    let acquire = || {
        fs::create_dir_all(folder)?;
        let file = File::create(folder.join("lock"))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                eprintln!("Waiting for another ztbench that uses {}", folder.display());
                file.lock()?;
            }
            other => other?,
        }
        io::Result::Ok(file)
    };
    acquire().with_context(|| format!("cannot lock {}", folder.display()))
}

/// Runs `command` with all its output on stderr, where the user can follow it.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = (command.stdin(Stdio::null()).stdout(io::stderr()).status())
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

/// What `command` prints, trimmed. If it fails, the error holds its complaint.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = (command.output()).with_context(|| format!("cannot run {program}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    let complaint = text(&output.stderr);
    ensure!(output.status.success(), "{program}: {complaint}");
    Ok(text(&output.stdout))
}
