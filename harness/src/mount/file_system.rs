//! The FUSE file system: a folder's files, with each read and write answered when the link says.
//!
//! One thread takes the requests, so that they are seen in the kernel's order. Links are followed,
//! as a model in the Hugging Face cache needs. Nothing is synced, since the disk behind the mount
//! is to have no part in the time.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fuser::{
    Config, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo,
    InitFlags, KernelConfig, LockOwner, Mode, MountOption, OpenAccMode, OpenFlags, Owner,
    RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry,
    ReplyOpen, ReplyStatfs, ReplyWrite, Request, SecurityContext, Session, SetAttr, WriteFlags,
};
use memmap2::Mmap;

use super::link::{Answers, Link};
use super::{Access, Traffic, is_mount_point};
use crate::model::{Emulator, Storage};
use crate::platform::memory::map_open_file;

/// Enough requests in flight for each of the named kinds of storage to reach its full rate.
const QUEUE_DEPTH: u16 = 64;
const REQUEST_BYTES: u32 = 1 << 20;
/// The runner replaces files behind the mount, so each name is looked up whenever it is used. That
/// also renews the attributes.
const NAME_TTL: Duration = Duration::ZERO;
const ATTRIBUTE_TTL: Duration = Duration::from_secs(60);
const GENERATION: Generation = Generation(0);
/// Without it, each open would empty the file's page cache.
const KEEP_CACHE: FopenFlags = FopenFlags::FOPEN_KEEP_CACHE;

/// Mounts `folder` until this process ends. Gives the settings, and a way to take the counts.
pub(super) fn mount(
    storage: Storage,
    access: Access,
    folder: &Path,
    point: &Path,
) -> io::Result<(Emulator, impl Fn() -> Traffic + use<>)> {
    let state = Arc::new(Mutex::new(State {
        is_bucket: storage == Storage::Bucket,
        link: Link::new(storage.throttle().unwrap_or_default()),
        answers: Answers::start()?,
        hasher: RandomState::new(),
        nodes: HashMap::from([(INodeNo::ROOT, (folder.to_owned(), 1))]),
        files: HashMap::new(),
        folders: HashMap::new(),
        handles: 0,
        traffic: Traffic::default(),
        settings: Emulator::default(),
    }));
    let mut config = Config::default();
    config.mount_options = vec![
        MountOption::FSName("ztbench".into()),
        MountOption::NoAtime,
        match access {
            Access::ReadOnly => MountOption::RO,
            Access::ReadWrite => MountOption::RW,
        },
    ];
    let session = Session::new(Served(state.clone()), point, &config)?;
    std::mem::forget(session.spawn()?);
    let served = Served(state);
    let settings = served.state().settings;
    Ok((settings, move || {
        std::mem::take(&mut served.state().traffic)
    }))
}

struct Served(Arc<Mutex<State>>);

struct State {
    is_bucket: bool,
    link: Link,
    answers: Answers,
    hasher: RandomState,
    /// The path by which each node was last found, and how many look-ups the kernel holds of it.
    nodes: HashMap<INodeNo, (PathBuf, u64)>,
    files: HashMap<FileHandle, OpenFile>,
    folders: HashMap<FileHandle, Vec<(INodeNo, FileType, OsString)>>,
    /// How many have been given out.
    handles: u64,
    traffic: Traffic,
    settings: Emulator,
}

struct OpenFile {
    node: INodeNo,
    file: File,
    /// Answering from a mapping saves the server one copy of two.
    map: Option<Arc<Mmap>>,
    /// On a bucket: where earlier requests ended, and when they are done.
    streams: HashMap<u64, Instant>,
}

impl Served {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does `work` on the entry `name` of the folder `parent`.
    fn at<T>(
        &self,
        parent: INodeNo,
        name: &OsStr,
        work: impl FnOnce(&mut State, PathBuf) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        let mut state = self.state();
        let path = state.child(parent, name)?;
        work(&mut state, path)
    }
}

impl State {
    fn path(&self, node: INodeNo) -> Result<&Path, Errno> {
        Ok(&self.nodes.get(&node).ok_or(Errno::ESTALE)?.0)
    }

    /// A look at our own mount point would wait for this very thread.
    fn child(&self, parent: INodeNo, name: &OsStr) -> Result<PathBuf, Errno> {
        match is_mount_point(name) {
            true => Err(Errno::ENOENT),
            false => Ok(self.path(parent)?.join(name)),
        }
    }

    /// A new file may get a deleted one's inode number, but must not get its cached pages.
    fn node_of(&self, file: &Metadata) -> INodeNo {
        INodeNo(
            self.hasher
                .hash_one((file.dev(), file.ino(), file.created().ok()))
                .max(2),
        )
    }

    /// Counts a look-up of `path`.
    fn find(&mut self, path: PathBuf) -> Result<FileAttr, Errno> {
        let metadata = fs::metadata(&path)?;
        let (ino, attributes) = (self.node_of(&metadata), FileAttr::try_from(&metadata)?);
        let node = self.nodes.entry(ino).or_default();
        *node = (path, node.1 + 1);
        Ok(FileAttr { ino, ..attributes })
    }

    /// An open file outlives its name.
    fn attributes(&self, ino: INodeNo) -> Result<FileAttr, Errno> {
        let metadata = match self.files.values().find(|it| it.node == ino) {
            Some(open) => open.file.metadata(),
            None => fs::metadata(self.path(ino)?),
        };
        Ok(FileAttr {
            ino,
            ..FileAttr::try_from(&metadata?)?
        })
    }

    fn unless_bucket(&mut self, what: &str, error: Errno) -> Result<(), Errno> {
        if !self.is_bucket {
            return Ok(());
        }
        self.traffic.refused = Some(what.to_owned());
        Err(error)
    }

    fn new_handle(&mut self) -> FileHandle {
        self.handles += 1;
        FileHandle(self.handles)
    }

    fn add_file(&mut self, node: INodeNo, file: File) -> FileHandle {
        let (handle, map, streams) = (self.new_handle(), None, HashMap::new());
        self.files.insert(
            handle,
            OpenFile {
                node,
                file,
                map,
                streams,
            },
        );
        handle
    }

    fn file(&mut self, handle: FileHandle) -> Result<&mut OpenFile, Errno> {
        self.files.get_mut(&handle).ok_or(Errno::EBADF)
    }

    /// Counts a request, and gives the time at which it is done.
    fn admit(&mut self, handle: FileHandle, offset: u64, bytes: u64) -> Instant {
        self.traffic.requests += 1;
        let open = self.files.get_mut(&handle).filter(|_| self.is_bucket);
        let Some(OpenFile { streams, .. }) = open else {
            return self.link.admit(Instant::now(), bytes, None);
        };
        let due = (self.link).admit(Instant::now(), bytes, streams.remove(&offset));
        streams.insert(offset + bytes, due);
        due
    }
}

/// Whether a transfer is direct is settled on the kernel's side of the mount.
fn open_file(path: &Path, flags: OpenFlags, mode: Mode) -> io::Result<File> {
    File::options()
        .read(true)
        .write(flags.acc_mode() != OpenAccMode::O_RDONLY)
        .custom_flags(flags.0 & (libc::O_CREAT | libc::O_EXCL | libc::O_TRUNC))
        .mode(mode.bits().into())
        .open(path)
}

fn answer_entry(reply: ReplyEntry, found: Result<FileAttr, Errno>) {
    match found {
        Ok(it) => reply.entry_with_ttls(&ATTRIBUTE_TTL, &NAME_TTL, &it, GENERATION),
        Err(error) => reply.error(error),
    }
}

fn answer_attributes(reply: ReplyAttr, found: Result<FileAttr, Errno>) {
    match found {
        Ok(it) => reply.attr(&ATTRIBUTE_TTL, &it),
        Err(error) => reply.error(error),
    }
}

fn answer_open(reply: ReplyOpen, flags: FopenFlags, opened: Result<FileHandle, Errno>) {
    match opened {
        Ok(handle) => reply.opened(handle, flags),
        Err(error) => reply.error(error),
    }
}

fn answer(reply: ReplyEmpty, outcome: Result<(), Errno>) {
    match outcome {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(error),
    }
}

/// The library's signatures are long, and say nothing of ours.
#[rustfmt::skip]
impl Filesystem for Served {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let refused = || io::Error::other("the kernel refuses our settings");
        let wanted = InitFlags::FUSE_ATOMIC_O_TRUNC | InitFlags::FUSE_PARALLEL_DIROPS;
        config.add_capabilities(wanted).map_err(|_| refused())?;
        config.set_max_background(QUEUE_DEPTH).map_err(|_| refused())?;
        config.set_max_write(REQUEST_BYTES).map_err(|_| refused())?;
        // Only root could raise it, and all users are to get the same storage.
        let read_ahead = config.set_max_readahead(u32::MAX).unwrap_or_else(|most| most);
        self.state().settings = Emulator {
            read_ahead_bytes: read_ahead.into(),
            queue_depth: QUEUE_DEPTH.into(),
            request_bytes: REQUEST_BYTES.into(),
            bytes_per_second: 0,
        };
        Ok(())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        answer_entry(reply, self.at(parent, name, State::find));
    }

    fn forget(&self, _: &Request, ino: INodeNo, count: u64) {
        let nodes = &mut self.state().nodes;
        if let Some((path, held)) = nodes.remove(&ino).filter(|it| it.1 > count) {
            nodes.insert(ino, (path, held - count));
        }
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        answer_attributes(reply, self.state().attributes(ino));
    }

    fn setattr(&self, _: &Request, ino: INodeNo, changes: SetAttr, handle: Option<FileHandle>, _: bool, reply: ReplyAttr) {
        let change = |state: &mut State| {
            if let Some(size) = changes.size {
                state.unless_bucket("truncation", Errno::EPERM)?;
                match handle {
                    Some(handle) => state.file(handle)?.file.set_len(size)?,
                    None => File::options().write(true).open(state.path(ino)?)?.set_len(size)?,
                }
            }
            if let Some(mode) = changes.mode {
                state.unless_bucket("change of permissions", Errno::EPERM)?;
                fs::set_permissions(state.path(ino)?, Permissions::from_mode(mode.bits().into()))?;
            }
            state.attributes(ino)
        };
        answer_attributes(reply, change(&mut self.state()));
    }

    fn mkdir(&self, _: &Request, parent: INodeNo, name: &OsStr, _: Mode, _: Mode, _: Owner, _: &[SecurityContext<'_>], reply: ReplyEntry) {
        answer_entry(reply, self.at(parent, name, |state, path| {
            fs::create_dir(&path)?;
            state.find(path)
        }));
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        answer(reply, self.at(parent, name, |_, path| Ok(fs::remove_file(path)?)));
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        answer(reply, self.at(parent, name, |_, path| Ok(fs::remove_dir(path)?)));
    }

    fn rename(&self, _: &Request, parent: INodeNo, name: &OsStr, new_parent: INodeNo, new_name: &OsStr, flags: RenameFlags, _: Option<Owner>, reply: ReplyEmpty) {
        answer(reply, self.at(parent, name, |state, old| {
            use rustix::fs::{CWD, renameat_with};
            state.unless_bucket("rename", Errno::ENOSYS)?;
            let new = state.child(new_parent, new_name)?;
            let flags = rustix::fs::RenameFlags::from_bits_retain(flags.bits());
            renameat_with(CWD, old, CWD, &new, flags).map_err(io::Error::from)?;
            let node = state.node_of(&fs::metadata(&new)?);
            state.nodes.entry(node).and_modify(|it| it.0 = new);
            Ok(())
        }));
    }

    fn link(&self, _: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        answer_entry(reply, self.at(parent, name, |state, path| {
            state.unless_bucket("link", Errno::EPERM)?;
            fs::hard_link(state.path(ino)?, &path)?;
            state.find(path)
        }));
    }

    fn create(&self, _: &Request, parent: INodeNo, name: &OsStr, mode: Mode, _: Mode, flags: OpenFlags, _: bool, _: Owner, _: &[SecurityContext<'_>], reply: ReplyCreate) {
        let created = self.at(parent, name, |state, path| {
            let file = open_file(&path, OpenFlags(flags.0 | libc::O_CREAT), mode)?;
            let attributes = state.find(path)?;
            Ok((state.add_file(attributes.ino, file), attributes))
        });
        match created {
            Ok((handle, it)) => reply.created_with_ttls(&ATTRIBUTE_TTL, &NAME_TTL, &it, GENERATION, handle, KEEP_CACHE),
            Err(error) => reply.error(error),
        }
    }

    fn open(&self, _: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let open = |state: &mut State| {
            if flags.acc_mode() != OpenAccMode::O_RDONLY && flags.0 & libc::O_TRUNC == 0 {
                state.unless_bucket("change to a file that exists", Errno::EPERM)?;
            }
            let file = open_file(state.path(ino)?, flags, Mode::empty())?;
            Ok(state.add_file(ino, file))
        };
        answer_open(reply, KEEP_CACHE, open(&mut self.state()));
    }

    fn read(&self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, size: u32, _: OpenFlags, _: Option<LockOwner>, reply: ReplyData) {
        let mut state = self.state();
        let mapped = state.file(handle).and_then(|open| {
            let length = open.file.metadata()?.len();
            let map = match open.map.take().filter(|map| map.len() as u64 == length) {
                Some(map) => map,
                None => Arc::new(map_open_file(&open.file)?),
            };
            Ok(open.map.insert(map).clone())
        });
        match mapped {
            Ok(map) => {
                let [start, end] = [offset, offset + u64::from(size)].map(|it| it.min(map.len() as u64));
                state.traffic.read_bytes += end - start;
                let due = state.admit(handle, offset, end - start);
                state.answers.give_at(due, move || reply.data(&map[start as usize..end as usize]));
            }
            Err(error) => reply.error(error),
        }
    }

    fn write(&self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, data: &[u8], _: WriteFlags, _: OpenFlags, _: Option<LockOwner>, reply: ReplyWrite) {
        let (mut state, length) = (self.state(), data.len() as u32);
        let due = state.admit(handle, offset, length.into());
        let write = |state: &mut State| {
            if offset != state.file(handle)?.file.metadata()?.len() {
                state.unless_bucket("write out of order", Errno::EINVAL)?;
            }
            Ok(state.file(handle)?.file.write_all_at(data, offset)?)
        };
        match write(&mut state) {
            Ok(()) => state.answers.give_at(due, move || reply.written(length)),
            Err(error) => reply.error(error),
        }
    }

    fn release(&self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, _: Option<LockOwner>, _: bool, reply: ReplyEmpty) {
        self.state().files.remove(&handle);
        reply.ok();
    }

    fn opendir(&self, _: &Request, ino: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let open = |state: &mut State| {
            let mut entries = Vec::from([".", ".."].map(|name| (ino, FileType::Directory, name.into())));
            for entry in fs::read_dir(state.path(ino)?)? {
                let name = entry?.file_name();
                let found = state.child(ino, &name).ok().and_then(|path| fs::metadata(path).ok());
                entries.extend(found.and_then(|it| Some((state.node_of(&it), FileType::from_std(it.file_type())?, name))));
            }
            let handle = state.new_handle();
            state.folders.insert(handle, entries);
            Ok(handle)
        };
        answer_open(reply, FopenFlags::empty(), open(&mut self.state()));
    }

    fn readdir(&self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        let state = self.state();
        let rest = state.folders.get(&handle).and_then(|it| it.get(offset as usize..));
        for ((node, kind, name), next) in rest.unwrap_or_default().iter().zip(offset + 1..) {
            if reply.add(*node, next, *kind, name) {
                break;
            }
        }
        reply.ok();
    }

    fn releasedir(&self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.state().folders.remove(&handle);
        reply.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let found = self.state().path(INodeNo::ROOT).and_then(|root| Ok(rustix::fs::statvfs(root).map_err(io::Error::from)?));
        match found {
            Ok(it) => reply.statfs(it.f_blocks, it.f_bfree, it.f_bavail, it.f_files, it.f_ffree, it.f_bsize as u32, it.f_namemax as u32, it.f_frsize as u32),
            Err(error) => reply.error(error),
        }
    }
}
