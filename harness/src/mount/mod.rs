//! Emulated storage: a FUSE mount that serves a folder with a delay and capped rates.
//!
//! Its server is a process of its own, because one that is killed while it waits for its own mount
//! can never end. That process serves until the runner's end of its socket closes, and a shell
//! around it then removes the mount, however either of the two has ended.

#[cfg(target_os = "linux")]
mod file_system;
#[cfg(target_os = "linux")]
mod link;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::client::WorkerCommand;
use crate::model::{Emulator, MIB, SampleError, Storage, Throttle};
use crate::platform::direct_io;
use crate::platform::memory::Arena;
use crate::platform::threads::share_out;
use crate::protocol::send;

/// Mount points lie among the temporary files, and never in a folder that is deleted as a whole.
const PREFIX: &str = "ztbench-mount-";
const RANDOM_CHARACTERS: usize = 8;
/// The arguments travel in variables, so that a kill by our name does not match the shell.
const SERVE: &str =
    r#"trap '' HUP INT QUIT TERM; "$program" emulate "$storage" "$access" "$folder" "$point""#;
const REMOVE: &str = r#"fusermount3 -uz "$point" || umount -l "$point"; rmdir "$point""#;
const REMEDY: &str = "install fuse3, and let this user open /dev/fuse \
    (in a container: --device /dev/fuse --cap-add SYS_ADMIN)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Access {
    ReadOnly,
    ReadWrite,
}

/// What a mount was asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// Reads and writes.
    pub requests: u64,
    pub read_bytes: u64,
    /// The last thing that a bucket does not allow, such as `rename`.
    pub refused: Option<String>,
}

/// Removed when it is dropped.
#[derive(Debug)]
pub struct Mount {
    folder: PathBuf,
    point: PathBuf,
    shell: Child,
    socket: UnixStream,
    /// Its speed is left at 0.
    settings: Emulator,
}

impl Mount {
    /// Serves `folder` as `storage` would. Where the user may not mount, the error is `Skipped`.
    pub fn start(storage: Storage, folder: &Path, access: Access) -> Result<Self, SampleError> {
        let start = || {
            let (socket, theirs) = UnixStream::pair()?;
            let mut builder = tempfile::Builder::new();
            let point = (builder.prefix(PREFIX).rand_bytes(RANDOM_CHARACTERS)).tempdir()?;
            let shell = shell(&format!("{SERVE}; {REMOVE}"), point.path())
                .env("program", WorkerCommand::built_in()?.program)
                .env("storage", storage.to_string())
                .env("access", <&str>::from(access))
                .env("folder", folder)
                .stdin(OwnedFd::from(theirs.try_clone()?))
                .stdout(OwnedFd::from(theirs))
                .spawn()?;
            let mut mount = Self {
                folder: folder.to_owned(),
                point: point.keep(),
                shell,
                socket,
                settings: Emulator::default(),
            };
            mount.settings = (mount.receive::<Result<_, String>>()?).map_err(io::Error::other)?;
            io::Result::Ok(mount)
        };
        start().map_err(|error| {
            SampleError::Skipped(format!("cannot mount emulated storage: {error}; {REMEDY}"))
        })
    }

    /// Tells it from every other mount.
    pub fn name(&self) -> &OsStr {
        self.point.file_name().unwrap_or_default()
    }

    /// Where `path`, which lies in the served folder, is seen through the mount.
    pub fn path_of(&self, path: &Path) -> PathBuf {
        let inside = path.strip_prefix(&self.folder);
        self.point
            .join(inside.expect("it lies in the served folder"))
    }

    /// What it was asked for since the last call.
    pub fn take_traffic(&self) -> Result<Traffic, SampleError> {
        let traffic = (&self.socket)
            .write_all(b"\n")
            .and_then(|()| self.receive());
        traffic
            .map_err(|error| SampleError::Failed(format!("the emulated storage is gone: {error}")))
    }

    fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        let line = BufReader::new(&self.socket).lines().next();
        Ok(serde_json::from_str(
            &line.ok_or(io::Error::other("its server has ended"))??,
        )?)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        self.socket.shutdown(Shutdown::Both).ok();
        self.shell.wait().ok();
    }
}

/// In a process group of its own, which Ctrl-C and a kill of the runner's group leave alone.
fn shell(script: &str, point: &Path) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).env("point", point);
    shell.process_group(0).stderr(Stdio::null());
    shell
}

/// The server's side of [`Mount`], on standard input and output.
pub fn serve(storage: Storage, access: Access, folder: &Path, point: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    let mounted = file_system::mount(storage, access, folder, point);
    #[cfg(not(target_os = "linux"))]
    let mounted: io::Result<(Emulator, fn() -> Traffic)> = {
        let _ = (storage, access, folder, point);
        Err(io::Error::other("that needs Linux"))
    };
    let greeting = mounted
        .as_ref()
        .map(|it| it.0)
        .map_err(io::Error::to_string);
    send(io::stdout(), &greeting)?;
    let (_, take_traffic) = mounted?;
    (io::stdin().lines())
        .try_for_each(|line| line.and_then(|_| send(io::stdout(), &take_traffic())))
}

/// Mounts `folder` with no delay and no cap, and measures how fast it reads then.
pub fn calibrate(folder: &Path) -> Result<Emulator, SampleError> {
    const PIECE: usize = 2 << 20;
    const PIECES: usize = 32;
    const THREADS: usize = 4;
    const PASSES: usize = 6;

    remove_dead_mounts();
    let mount = Mount::start(
        Storage::Custom(Throttle::default()),
        folder,
        Access::ReadOnly,
    )?;
    let probe = tempfile::NamedTempFile::new_in(folder)?;
    probe.as_file().set_len((PIECE * PIECES) as u64)?;
    let path = mount.path_of(probe.path());
    let mut arena = Arena::new(PIECE * PIECES)?;
    let mut pass = || {
        let file = direct_io::open(File::options().read(true), &path)?;
        let (file, start) = (
            file.ok_or(io::Error::other("no direct reads"))?,
            Instant::now(),
        );
        share_out(THREADS, arena.chunks_mut(PIECE).enumerate(), |pieces| {
            for (index, piece) in pieces {
                file.read_exact_at(piece, (index * PIECE) as u64)?;
            }
            Ok(())
        })?;
        anyhow::Ok(start.elapsed())
    };
    let times = (0..PASSES).map(|_| pass()).collect::<Result<Vec<_>, _>>();
    let times = times.map_err(|error| {
        SampleError::Skipped(format!("cannot read emulated storage: {error:#}"))
    })?;
    let best = times.into_iter().min().unwrap_or_default();
    let rate = (PIECE * PIECES) as f64 / best.as_secs_f64();
    Ok(Emulator {
        bytes_per_second: rate as u64 / MIB * MIB,
        ..mount.settings
    })
}

/// A kill of every process at once, the shell too, leaves a mount without a server.
fn remove_dead_mounts() {
    for entry in fs::read_dir(std::env::temp_dir())
        .into_iter()
        .flatten()
        .flatten()
    {
        if is_mount_point(&entry.file_name())
            && rustix::fs::statvfs(entry.path()).is_err_and(|it| it == rustix::io::Errno::NOTCONN)
        {
            shell(REMOVE, &entry.path()).status().ok();
        }
    }
}

fn is_mount_point(name: &OsStr) -> bool {
    let random = name.as_encoded_bytes().strip_prefix(PREFIX.as_bytes());
    random.is_some_and(|it| it.len() == RANDOM_CHARACTERS)
}

/// `text` with each path through a mount made relative to it.
pub fn without_mount_points(text: &str) -> String {
    let start = std::env::temp_dir().join(PREFIX);
    let start = start.to_string_lossy();
    let mut parts = text.split(&*start);
    let first = parts.next();
    let inside = parts.map(|it| {
        it.get(RANDOM_CHARACTERS..)
            .unwrap_or(it)
            .trim_start_matches('/')
    });
    first.into_iter().chain(inside).collect()
}
