//! What is read of a model that is not in the page cache, and what is left there.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::io::IoSliceMut;
use std::path::PathBuf;

use rustix::fs::{Advice, fadvise};
use rustix::io::{Errno, ReadWriteFlags, preadv2};
use ztensor::{Checkpoint, Error, IoMode, Progress, ReadOptions};

const COUNT: usize = 96;
const LEN: usize = 512 << 10;

struct ColdModel {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl ColdModel {
    /// `None` on a file system that keeps its files in memory, or does not say what is cached.
    fn new() -> Option<Self> {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let tensors = Vec::from_iter((0..COUNT).map(|it| (name(it), vec![it as u8; LEN])));
        let mut checkpoint = Checkpoint::new();
        for (name, values) in &tensors {
            checkpoint.add(name, &[LEN as u64], values);
        }
        let model = Self {
            path: folder.path().join("model.safetensors"),
            _folder: folder,
        };
        checkpoint.save(&model.path).unwrap();
        model.evict();
        let is_cold = model.cached_tensors() < COUNT / 2;
        model.evict();
        is_cold.then_some(model)
    }

    fn evict(&self) {
        fadvise(File::open(&self.path).unwrap(), 0, None, Advice::DontNeed).unwrap();
    }

    fn cached_tensors(&self) -> usize {
        let file = File::open(&self.path).unwrap();
        fadvise(&file, 0, None, Advice::Random).unwrap();
        let is_cached = |index: &usize| {
            let (mut byte, middle) = ([0], (index * LEN + LEN / 2) as u64);
            preadv2(
                &file,
                &mut [IoSliceMut::new(&mut byte)],
                middle,
                ReadWriteFlags::NOWAIT,
            ) != Err(Errno::AGAIN)
        };
        (0..COUNT).rev().filter(is_cached).count()
    }

    /// The tensors' worth of bytes that taking these has read, after each of them.
    fn take(&self, options: ReadOptions, order: impl Iterator<Item = usize>) -> Vec<usize> {
        self.evict();
        let progress = Progress::new();
        let reader = options.progress(progress.clone()).open(&self.path).unwrap();
        let read = Vec::from_iter(order.map(|index| {
            assert!(reader.read_data(&name(index)).unwrap() == vec![index as u8; LEN]);
            progress.counters().bytes as usize / LEN
        }));
        assert_eq!(
            [progress.done(), progress.total()],
            [(read.len() * LEN) as u64; 2]
        );
        read
    }
}

fn name(index: usize) -> String {
    format!("w{index:02}")
}

#[test]
fn tensors_taken_one_by_one_are_read_ahead_once_they_are_earned() {
    let Some(model) = ColdModel::new() else {
        return;
    };
    for step in [1, 37] {
        let read = model.take(ReadOptions::new(), (0..COUNT).map(|it| it * step % COUNT));
        assert!(read[3] <= 8 && read[COUNT - 1] == COUNT, "{read:?}");
        let calls_that_read = read.chunk_by(usize::eq).count();
        assert!(calls_that_read < COUNT / 2, "{read:?}");
    }
    let read = model.take(ReadOptions::new().read_ahead(false), 0..COUNT);
    assert_eq!(read, Vec::from_iter(1..=COUNT));
}

#[test]
fn an_owned_load_maps_nothing_and_fills_the_cache_as_it_is_told() {
    let Some(model) = ColdModel::new() else {
        return;
    };
    for mode in [IoMode::Auto, IoMode::Buffered, IoMode::Direct] {
        model.evict();
        let reader = ReadOptions::new().io_mode(mode).open(&model.path).unwrap();
        for (index, tensor) in reader.load_all().unwrap().iter().enumerate() {
            assert!(tensor.bytes() == vec![index as u8; LEN]);
        }
        let mappings = fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!mappings.contains(model.path.to_str().unwrap()));
        match mode {
            IoMode::Buffered => assert_eq!(model.cached_tensors(), COUNT),
            IoMode::Direct => assert!(model.cached_tensors() < COUNT / 2),
            _ => {}
        }
    }
}

#[test]
fn a_prefetch_of_a_folder_reads_what_is_not_cached() {
    let Some(model) = ColdModel::new() else {
        return;
    };
    let fetched = || {
        let prefetch = ztensor::prefetch(model.path.parent().unwrap());
        let progress = prefetch.progress().clone();
        prefetch.wait().unwrap();
        assert_eq!(progress.done(), progress.total());
        progress.done() as usize / LEN
    };
    assert!(fetched() > COUNT / 2);
    assert_eq!(model.cached_tensors(), COUNT);
    assert_eq!(fetched(), 0);
    let error = ztensor::prefetch("no-such-model").wait().unwrap_err();
    assert!(
        matches!(&error, Error::Io(it) if it.to_string().contains("no-such-model")),
        "{error}"
    );
}
