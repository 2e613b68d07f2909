//! What requests read, as their counters show it, and what they give.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use ztensor::{
    Checksum, Compression, Counters, DType, Error, IoMode, Progress, ReadOptions, Reader, Request,
    WriteOptions,
};

use crate::craft::{self, Sparse};
use crate::fixture;
use crate::handmade::noise;
use crate::slices::reference;

const MIB: u64 = 1 << 20;
/// Of f32, so a row has 16 KiB.
const SHAPE: [u64; 2] = [256, 4096];
static VALUES: LazyLock<Vec<u8>> = LazyLock::new(|| noise(4 << 20, 5));

struct Saved {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Saved {
    fn new(bytes: &[u8]) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let path = folder.path().join("model");
        fs::write(&path, bytes).unwrap();
        Self {
            path,
            _folder: folder,
        }
    }

    /// The matrix `m`, and then 1000 small tensors that are named by their numbers.
    fn zt(compression: Compression, checksum: Checksum) -> Self {
        let saved = Self::new(b"");
        let mut writer = WriteOptions::new().sync(false).create(&saved.path).unwrap();
        let matrix = writer.add_bytes("m", &SHAPE, DType::F32, &VALUES);
        matrix
            .compress(compression)
            .checksum(checksum)
            .write()
            .unwrap();
        for index in 0..1000 {
            writer
                .add(&index.to_string(), &[100], &VALUES[index..][..100])
                .unwrap();
        }
        writer.finish().unwrap();
        saved
    }

    fn open(&self, mode: IoMode) -> Reader {
        ReadOptions::new().io_mode(mode).open(&self.path).unwrap()
    }
}

fn count(
    reader: &Reader,
    requests: impl IntoIterator<Item: Into<Request>>,
    verify: bool,
) -> Counters {
    let progress = Progress::new();
    let requests = reader.request(requests).unwrap().verify_slices(verify);
    requests.progress(progress.clone()).load().unwrap();
    assert_eq!(progress.done(), progress.total());
    progress.counters()
}

fn rows(range: std::ops::Range<u64>) -> [Request; 1] {
    [Request::new("m").range(0, range)]
}

/// The instructions for a dict of views of one storage, named by their numbers.
fn views(views: impl Iterator<Item = (u64, Vec<u64>, Vec<u64>)>) -> Vec<u8> {
    let mut pickle = b"}".to_vec();
    for (index, (offset, shape, strides)) in views.enumerate() {
        pickle.extend(craft::text(&index.to_string()));
        pickle.extend(craft::tensor(1 << 20, offset, &shape, &strides));
        pickle.push(b's');
    }
    pickle
}

#[test]
fn neighbours_are_read_together_in_any_order() {
    let saved = Saved::zt(Compression::Raw, Checksum::None);
    let reader = saved.open(IoMode::Buffered);
    let names = Vec::from_iter((0..1000).rev().map(|index| index.to_string()));
    assert_eq!(count(&reader, &names, true).requests, 1);
    let loaded = reader.request(&names).unwrap().load().unwrap();
    for (tensor, index) in loaded.iter().zip((0..1000).rev()) {
        assert_eq!(
            (tensor.name(), tensor.bytes()),
            (&*index.to_string(), &VALUES[index..][..100])
        );
    }
}

#[test]
fn plain_slices_read_only_their_bytes_unless_the_gaps_are_short() {
    let saved = Saved::zt(Compression::Raw, Checksum::None);
    let reader = saved.open(IoMode::Buffered);
    assert_eq!(count(&reader, rows(64..128), true).bytes, MIB);
    let half = count(&reader, [Request::new("m").range(1, 2048..4096)], true);
    assert_eq!(half.bytes, 2 * MIB);
    let most = count(&reader, [Request::new("m").range(1, 0..4000)], true);
    assert!(
        most.requests <= SHAPE[0] / 16 && most.bytes <= 4 * MIB,
        "{most:?}"
    );
}

#[test]
fn columns_are_right_whatever_the_lengths_of_their_runs_and_gaps() {
    let saved = Saved::zt(Compression::Raw, Checksum::None);
    let reader = saved.open(IoMode::Auto);
    for columns in [7..9, 1..2048, 1000..3049, 100..3900, 1..4096] {
        let request = Request::new("m").range(1, columns.clone());
        let loaded = reader.request([request]).unwrap().load().unwrap();
        let expected = reference(&VALUES, 4, &[SHAPE[1], 1], &[0..SHAPE[0], columns]);
        assert!(loaded[0].bytes() == expected);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn direct_reads_bypass_the_cache_wherever_the_file_system_allows() {
    use std::os::unix::fs::{FileExt, OpenOptionsExt};

    let saved = Saved::zt(Compression::Raw, Checksum::None);
    let mut direct = fs::File::options();
    let direct = direct
        .read(true)
        .custom_flags(libc::O_DIRECT)
        .open(&saved.path);
    let mut block = memmap2::MmapMut::map_anon(4096).unwrap();
    let allowed = direct.is_ok_and(|file| file.read_at(&mut block, 0).is_ok());
    for request in [Request::new("m"), Request::new("m").range(1, 5..999)] {
        let did = count(&saved.open(IoMode::Direct), [&request], true);
        assert_eq!(did.direct_bytes, if allowed { did.bytes } else { 0 });
        assert_eq!(
            count(&saved.open(IoMode::Buffered), [request], true).direct_bytes,
            0
        );
    }
}

/// A model of `count` matrices, and its file, which is not cached.
#[cfg(target_os = "linux")]
fn cold_model(count: usize) -> (Saved, fs::File) {
    let saved = Saved::new(b"");
    let mut writer = WriteOptions::new().create(&saved.path).unwrap();
    for index in 0..count {
        writer
            .add_bytes(&index.to_string(), &SHAPE, DType::F32, &VALUES)
            .write()
            .unwrap();
    }
    writer.finish().unwrap();
    let file = fs::File::open(&saved.path).unwrap();
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    (saved, file)
}

#[cfg(target_os = "linux")]
#[test]
fn a_cold_load_ends_whole_or_cancelled_on_any_number_of_threads() {
    for threads in [1, 2, 3, 16] {
        let load = |progress| {
            let (saved, _) = cold_model(6);
            let options = ReadOptions::new().threads(threads).progress(progress);
            options.open(&saved.path).unwrap().load_all()
        };
        let loaded = load(Progress::new()).unwrap();
        assert_eq!(loaded.len(), 6);
        assert!(loaded.iter().all(|it| it.bytes() == *VALUES));
        let cancels = Progress::with_observer(|progress| {
            if progress.done() > 0 {
                progress.cancel();
            }
        });
        assert!(matches!(load(cancels), Err(Error::Cancelled)));
    }
}

#[test]
fn only_the_needed_frames_are_decoded_and_each_once() {
    for compression in [Compression::Zstd(1), Compression::Planes] {
        let saved = Saved::zt(compression, Checksum::None);
        let reader = saved.open(IoMode::Auto);
        let one_row = count(&reader, rows(70..71), true);
        assert!((1..=MIB).contains(&one_row.decoded_bytes) && one_row.bytes < 2 * MIB);
        let columns = (0..8).map(|index| Request::new("m").range(1, index..index + 1));
        assert_eq!(count(&reader, columns, true).decoded_bytes, 4 * MIB);
    }
}

#[test]
fn shared_storage_is_read_and_inflated_once() {
    let columns = views((0..200).map(|index| (index, vec![1024], vec![1024])));
    let tied = views((0..3).map(|_| (0, vec![1 << 20], vec![1])));
    for pickle in [columns, tied] {
        let stored = craft::torch(&pickle, Sparse::of(&*VALUES)).into_bytes();
        for (file, decoded) in [
            (stored, 0),
            (craft::deflated_torch(&pickle, &VALUES), 4 * MIB),
        ] {
            let saved = Saved::new(&file);
            let reader = saved.open(IoMode::Buffered);
            let did = count(&reader, reader.keys(), true);
            assert!(did.bytes <= file.len() as u64, "{did:?}");
            assert_eq!(did.decoded_bytes, decoded);
        }
    }
}

#[test]
fn views_of_a_deflated_storage_are_not_inflated_call_after_call() {
    let pickle = views((0..50).map(|index| (index, vec![1024], vec![1024])));
    let saved = Saved::new(&craft::deflated_torch(&pickle, &VALUES));
    let progress = Progress::new();
    let reader = ReadOptions::new()
        .progress(progress.clone())
        .open(&saved.path)
        .unwrap();
    for index in 0..50 {
        let expected = reference(
            &VALUES[4 * index..],
            4,
            &[1024],
            std::slice::from_ref(&(0..1024)),
        );
        assert!(reader.read_data(&index.to_string()).unwrap() == expected);
    }
    assert_eq!(progress.counters().decoded_bytes, 8 * MIB);
}

#[test]
fn the_caller_chooses_whether_slices_are_checked() {
    let saved = Saved::zt(Compression::Raw, Checksum::Crc32c);
    let reader = saved.open(IoMode::Buffered);
    assert_eq!(count(&reader, rows(0..64), false).bytes, MIB);
    assert_eq!(count(&reader, rows(0..64), true).bytes, 4 * MIB);
    assert_eq!(count(&reader, rows(0..64), true).bytes, MIB);
    assert_eq!(count(&reader, ["m", "m"], true).bytes, 4 * MIB);

    let matrix = [
        b"}",
        &craft::text("m")[..],
        &craft::tensor(1 << 20, 0, &SHAPE, &[4096, 1]),
        b"s",
    ];
    let deflated = craft::deflated_torch(&matrix.concat(), &VALUES);
    for mut file in [fs::read(&saved.path).unwrap(), deflated] {
        file[3 << 20] ^= 1;
        let damaged = Saved::new(&file);
        let load = |requests, verify| {
            let reader = damaged.open(IoMode::Auto);
            reader
                .request(requests)
                .unwrap()
                .verify_slices(verify)
                .load()
        };
        assert!(load(rows(0..64), false).unwrap()[0].bytes() == &VALUES[..1 << 20]);
        for error in [load(rows(0..64), true), load(rows(0..256), false)] {
            assert!(error.unwrap_err().to_string().contains("checksum mismatch"));
        }
    }
}

#[test]
fn a_load_reports_its_progress_and_stops_when_cancelled() {
    let saved = Saved::zt(Compression::Zstd(1), Checksum::None);
    let progress = Progress::with_observer(|progress| {
        if progress.done() > 0 {
            progress.cancel();
        }
    });
    let options = ReadOptions::new().threads(1).progress(progress.clone());
    let reader = options.open(&saved.path).unwrap();
    assert!(matches!(reader.load(["m"]), Err(Error::Cancelled)));
    assert_eq!(progress.total(), 4 * MIB);
    assert!(progress.done() < progress.total());
    assert!(matches!(options.open(&saved.path), Err(Error::Cancelled)));
    let again = reader.request(["m"]).unwrap().progress(Progress::new());
    assert!(again.load().unwrap()[0].bytes() == *VALUES);
}

#[test]
fn owned_tensors_are_changed_and_dropped_one_by_one() {
    let saved = Saved::zt(Compression::Raw, Checksum::None);
    let reader = saved.open(IoMode::Auto);
    let mut loaded = reader
        .request(reader.tensors().keys())
        .unwrap()
        .load()
        .unwrap();
    drop(reader);
    loaded[500].bytes_mut().fill(9);
    let kept = Vec::from_iter(loaded.into_iter().skip(100).step_by(200));
    for (tensor, index) in kept.iter().zip((99..).step_by(200)) {
        let expected = if index == 499 {
            &[9; 100]
        } else {
            &VALUES[index..][..100]
        };
        assert_eq!(tensor.as_slice::<u8>().unwrap(), expected);
    }
}

#[test]
fn whole_requests_hold_every_component() {
    let mut seen = 0;
    for reader in fixture::cases()
        .iter()
        .filter_map(|(path, _)| Reader::open(path).ok())
    {
        for (name, object) in reader
            .tensors()
            .iter()
            .filter(|(_, it)| it.components.len() > 1)
        {
            let Ok(loaded) = reader.request([name]).unwrap().load() else {
                assert!(reader.load([name]).is_err());
                continue;
            };
            for (role, _) in object.components.iter() {
                let expected = reader.read_component_data(name, role).unwrap();
                assert_eq!(loaded[0].component(role).unwrap(), expected);
                seen += 1;
            }
        }
    }
    assert!(seen > 0);
}

#[test]
fn private_views_keep_their_writes_to_themselves_and_outlive_the_reader() {
    let saved = Saved::zt(Compression::Raw, Checksum::None);
    let reader = saved.open(IoMode::Auto);
    let [row] = rows(1..2);
    let mut whole = reader.private_view("m").unwrap();
    whole.bytes_mut().fill(7);
    let (row, mut small) = (
        reader.private_view(row).unwrap(),
        reader.private_view("0").unwrap(),
    );
    small.bytes_mut()[0] ^= 1;
    let columns = reader.private_view(Request::new("m").range(1, 0..1));
    assert!(matches!(columns, Err(Error::NotViewable { .. })));
    assert!(reader.view("m").unwrap() == *VALUES);
    let (path, offset) = reader.location("m").unwrap();
    assert!(fs::read(path).unwrap()[offset as usize..].starts_with(&VALUES));
    drop(reader);
    assert!(whole.bytes().iter().all(|&byte| byte == 7));
    assert_eq!(row.shape(), [1, 4096]);
    assert!(row.bytes() == &VALUES[16 << 10..32 << 10]);
}

#[test]
fn requests_that_do_not_fit_say_why() {
    let saved = Saved::zt(Compression::Raw, Checksum::None);
    let reader = saved.open(IoMode::Auto);
    let refusal = |request: Request| reader.request([request]).unwrap_err().to_string();
    assert!(refusal(Request::new("m").range(1, 0..4097)).ends_with("no indices 0..4097 on axis 1"));
    assert!(refusal(Request::new("m").range(2, 0..1)).ends_with("no indices 0..1 on axis 2"));
    assert_eq!(refusal("n".into()), "no tensor is named \"n\"");
    let empty = reader.request([Request::new("m").range(1, 3..3)]).unwrap();
    assert_eq!(empty.load().unwrap()[0].shape(), [256, 0]);
    assert!(empty.load_into(&mut []).is_err() && empty.load_into(&mut [&mut [0]]).is_err());
}
