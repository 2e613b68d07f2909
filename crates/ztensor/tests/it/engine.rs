//! Loads that are large enough for threads, direct reads and several frames.

use std::fs::{self, File};
use std::path::Path;
use std::sync::LazyLock;

use ztensor::{
    Checksum, Compression, DType, Error, IoMode, ReadOptions, Reader, WriteOptions, Writer,
};

use crate::handmade::{noise, open};

const MIB: usize = 1 << 20;
const ROW: usize = 1028;

/// Rows of `ROW` bytes, with a skewed byte in every four.
static MATRIX: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = noise(3100 * ROW, 1);
    bytes
        .iter_mut()
        .skip(3)
        .step_by(4)
        .for_each(|byte| *byte &= 7);
    bytes
});

fn write_matrix(path: &Path, compression: Compression, checksum: Checksum) {
    let mut writer = WriteOptions::new().sync(false).create(path).unwrap();
    writer
        .add_bytes("m", &[3100, ROW as u64 / 4], DType::F32, &MATRIX)
        .compress(compression)
        .checksum(checksum)
        .write()
        .unwrap();
    writer.finish().unwrap();
}

fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 0x55;
    fs::write(path, bytes).unwrap();
}

#[test]
fn every_fallback_gives_the_same_file_and_the_same_values() {
    let mut tensors: Vec<_> = (0..1200)
        .map(|index| {
            (
                &MATRIX[index..][..index * 4 % 3001 / 4 * 4],
                Compression::Raw,
            )
        })
        .collect();
    tensors.extend(
        [
            Compression::Raw,
            Compression::Zstd(1),
            Compression::Planes,
            Compression::Raw,
        ]
        .map(|how| (&MATRIX[..], how)),
    );
    tensors.extend((0..40).map(|index| (&MATRIX[4 * index..][..40_000], Compression::Zstd(1))));
    let write = |options: WriteOptions, path: &Path| {
        let mut writer = options.sync(false).create(path).unwrap();
        for (index, (bytes, compression)) in tensors.iter().enumerate() {
            let checksum = [Checksum::Crc32c, Checksum::None][index % 3 / 2];
            let name = index.to_string();
            writer
                .add_bytes(&name, &[bytes.len() as u64 / 4], DType::F32, bytes)
                .compress(*compression)
                .checksum(checksum)
                .write()
                .unwrap();
        }
        assert_eq!(writer.finish().unwrap(), fs::metadata(path).unwrap().len());
    };
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (fast, plain) = (
        folder.path().join("fast.zt"),
        folder.path().join("plain.zt"),
    );
    write(WriteOptions::new().threads(3), &fast);
    write(
        WriteOptions::new()
            .threads(1)
            .io_mode(IoMode::Buffered)
            .simd(false),
        &plain,
    );

    let check = |loaded: ztensor::Tensors| {
        assert!(
            loaded
                .iter()
                .map(|tensor| tensor.bytes())
                .eq(tensors.iter().map(|tensor| tensor.0))
        )
    };
    for options in [
        ReadOptions::new(),
        ReadOptions::new().io_mode(IoMode::Direct).threads(5),
        ReadOptions::new()
            .io_mode(IoMode::Buffered)
            .threads(1)
            .huge_pages(false)
            .simd(false),
        ReadOptions::new().threads(3),
    ] {
        check(options.open(&fast).unwrap().load_all().unwrap());
    }
    check(
        Reader::new(File::open(&fast).unwrap())
            .unwrap()
            .load_all()
            .unwrap(),
    );
    assert!(fs::read(&fast).unwrap() == fs::read(&plain).unwrap());
}

#[cfg(target_os = "linux")]
#[test]
fn prefetching_caches_the_views_and_survives_a_cut_file() {
    use rustix::fs::{Advice, fadvise};
    use rustix::io::{ReadWriteFlags, preadv2};

    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("m.zt");
    write_matrix(&path, Compression::Raw, Checksum::None);
    let file = File::options().read(true).write(true).open(&path).unwrap();
    file.sync_all().unwrap();
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();

    let reader = Reader::open(&path).unwrap();
    reader.prefetch_views().unwrap();
    let mut byte = [0];
    let mut buffers = [std::io::IoSliceMut::new(&mut byte)];
    let from_cache = preadv2(&file, &mut buffers, 2 * MIB as u64, ReadWriteFlags::NOWAIT);
    assert_ne!(from_cache, Err(rustix::io::Errno::AGAIN));
    assert!(reader.view("m").unwrap() == *MATRIX);

    file.set_len(100).unwrap();
    let error = reader.prefetch_views().unwrap_err().to_string();
    assert!(error.contains("m.zt: the file has changed"), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn prefetching_requests_caches_their_bytes_and_no_others() {
    use rustix::fs::{Advice, fadvise};
    use rustix::io::{ReadWriteFlags, preadv2};

    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("m.zt");
    let mut writer = ztensor::Writer::create(&path).unwrap();
    writer
        .add("m", &[64, MIB as u64], &vec![1u8; 64 * MIB])
        .unwrap();
    writer.finish().unwrap();
    let file = File::open(&path).unwrap();
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();

    let (reader, progress) = (Reader::open(&path).unwrap(), ztensor::Progress::new());
    let rows = reader.request([ztensor::Request::new("m").range(0, 20..30)]);
    rows.unwrap().progress(progress.clone()).prefetch().unwrap();
    assert!(progress.done() <= 10 * MIB as u64);
    let (mut byte, middle) = ([0], reader.get("m").unwrap().components.get("data"));
    let middle = middle.unwrap().offset() + 25 * MIB as u64;
    let mut buffers = [std::io::IoSliceMut::new(&mut byte)];
    let from_cache = preadv2(&file, &mut buffers, middle, ReadWriteFlags::NOWAIT);
    assert_ne!(from_cache, Err(rustix::io::Errno::AGAIN));
}

#[test]
fn row_ranges_match_in_every_encoding() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.zt");
    for compression in [Compression::Raw, Compression::Zstd(1), Compression::Planes] {
        write_matrix(&path, compression, Checksum::Crc32c);
        let reader = Reader::open(&path).unwrap();
        for rows in [0..0, 0..1, 1019..1022, 1000..2100, 3099..3100, 3100..3100] {
            let mut buffer = vec![0xAA; rows.len() * ROW];
            reader
                .read_rows_into("m", rows.start as u64..rows.end as u64, &mut buffer)
                .unwrap();
            assert!(
                buffer == MATRIX[rows.start * ROW..rows.end * ROW],
                "{compression:?} {rows:?}"
            );
        }
        assert!(matches!(
            reader.read_rows::<f32>("m", 5..3101),
            Err(Error::InvalidArgument(_))
        ));
        assert!(matches!(
            reader.read_into("m", &mut [0; 4]),
            Err(Error::InvalidArgument(_))
        ));
        match reader.view_rows("m", 2..3) {
            Ok(row) => assert_eq!(
                (compression, row),
                (Compression::Raw, &MATRIX[2 * ROW..3 * ROW])
            ),
            Err(error) => assert!(
                compression != Compression::Raw && matches!(error, Error::NotViewable { .. })
            ),
        }
    }
}

#[test]
fn row_ranges_decode_only_their_frames() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.zt");
    for compression in [Compression::Zstd(1), Compression::Planes] {
        write_matrix(&path, compression, Checksum::None);
        flip(&path, 64);
        let reader = Reader::open(&path).unwrap();
        assert!(reader.read_rows::<f32>("m", 0..1).is_err());
        let mut last = vec![0; ROW];
        reader.read_rows_into("m", 3099..3100, &mut last).unwrap();
        assert_eq!(last, MATRIX[3099 * ROW..]);
    }
}

#[test]
fn every_owned_read_notices_a_flipped_byte() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flipped.zt");
    for (compression, checksum) in [
        (Compression::Raw, Checksum::Crc32c),
        (Compression::Raw, Checksum::Sha256),
        (Compression::Zstd(1), Checksum::Crc32c),
        (Compression::Zstd(1), Checksum::Sha256),
        (Compression::Planes, Checksum::Crc32c),
    ] {
        write_matrix(&path, compression, checksum);
        flip(&path, 2 * MIB);
        let reader = Reader::open(&path).unwrap();
        let results = [
            reader.load_all().map(drop),
            reader.read_rows::<f32>("m", 0..1).map(drop),
            reader.verify("m"),
        ];
        for error in results.map(Result::unwrap_err) {
            assert!(
                matches!(error, Error::ChecksumMismatch { .. }),
                "{compression:?} {checksum:?}: {error}"
            );
            assert!(error.to_string().contains("flipped.zt"));
        }
        assert!(
            ReadOptions::new()
                .verify_checksums(false)
                .open(&path)
                .unwrap()
                .read_rows::<f32>("m", 0..1)
                .is_ok()
        );
    }
}

#[test]
fn a_file_cut_short_while_open_is_an_error() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("shrinks.zt");
    for (compression, mode) in [
        (Compression::Raw, IoMode::Auto),
        (Compression::Raw, IoMode::Direct),
        (Compression::Zstd(1), IoMode::Auto),
    ] {
        write_matrix(&path, compression, Checksum::None);
        let reader = ReadOptions::new().io_mode(mode).open(&path).unwrap();
        File::options()
            .write(true)
            .open(&path)
            .unwrap()
            .set_len(5000)
            .unwrap();
        for error in [
            reader.load_all().unwrap_err(),
            reader.read_data("m").unwrap_err(),
        ] {
            assert!(
                (error.to_string()).contains("shrinks.zt: the file has changed"),
                "{error}"
            );
        }
    }
}

#[test]
fn a_large_tensor_streams_in_pieces() {
    let data = MATRIX[..4100].repeat(8500);
    for compression in [Compression::Raw, Compression::Zstd(1)] {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        writer
            .add_with("big", &[data.len() as u64], &data)
            .compress(compression)
            .checksum(Checksum::Crc32c)
            .write()
            .unwrap();
        writer.finish().unwrap();
        let (mut seen, mut pieces) = (0, 0);
        let visit = |piece: &[u8]| {
            assert!(data[seen..].starts_with(piece));
            (seen, pieces) = (seen + piece.len(), pieces + 1);
            Ok::<(), Error>(())
        };
        open(bytes.clone())
            .unwrap()
            .for_each_piece("big", "data", visit)
            .unwrap();
        assert_eq!((seen, pieces), (data.len(), 2));
        bytes[100] ^= 1;
        assert!(matches!(
            open(bytes).unwrap().verify("big"),
            Err(Error::ChecksumMismatch { .. })
        ));
    }
}
