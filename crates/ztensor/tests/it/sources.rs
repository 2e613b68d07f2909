//! Models in a caller's `Source`, failed reads, and files that change.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::sync::atomic::Ordering::SeqCst;

use ztensor::{Compression, Error, FileFormat, Reader, Request, SaveOptions, Writer};

use crate::craft::{self, Sparse};
use crate::fixture::{self, Expected};
use crate::handmade::noise;
use crate::supplied::Store;

/// `count` tensors of `len` bytes, named by their numbers.
fn zt(count: usize, len: usize, compression: Compression) -> Vec<u8> {
    let (mut file, data) = (Vec::new(), noise(len + count, 1));
    let mut writer = Writer::new(&mut file).unwrap();
    for index in 0..count {
        let name = index.to_string();
        let tensor = writer.add_with(&name, &[len as u64], &data[index..][..len]);
        tensor.compress(compression).write().unwrap();
    }
    writer.finish().unwrap();
    file
}

fn safetensors(count: usize, len: usize) -> Vec<u8> {
    let entries = (0..count).map(|index| {
        let (start, end) = (index * len, (index + 1) * len);
        format!(r#""{index}":{{"dtype":"U8","shape":[{len}],"data_offsets":[{start},{end}]}}"#)
    });
    let json = format!("{{{}}}", Vec::from_iter(entries).join(","));
    let header_len = (json.len() as u64).to_le_bytes();
    [&header_len[..], json.as_bytes(), &noise(count * len, 2)].concat()
}

#[test]
fn every_fixture_reads_from_a_source_as_from_disk() {
    let mut stores = HashMap::new();
    for (path, expected) in fixture::cases() {
        let Expected::Contents { tensors, .. } = expected else {
            continue;
        };
        let mut steps = path.strip_prefix(fixture::path("")).unwrap().iter();
        let folder = fixture::path(steps.next().unwrap().to_str().unwrap());
        let name = steps.as_path().to_str().unwrap();
        let store = (stores.entry(folder.clone())).or_insert_with(|| Store::copy_of(&folder));
        for store in [store.clone(), store.clone().remote()] {
            let read = store.reader(name).and_then(|it| fixture::describe(&it));
            assert_eq!(
                read.map_err(|error| error.to_string()),
                Ok(tensors.clone()),
                "{name}"
            );
        }
    }
}

#[test]
fn a_usual_header_takes_three_requests_at_most() {
    for file in [
        zt(400, 4000, Compression::Raw),
        safetensors(400, 4000),
        safetensors(20_000, 100),
    ] {
        let store = Store::of("model", file).remote();
        assert!(store.reader("model").unwrap().tensors().len() >= 400);
        assert!(store.log.requests.load(SeqCst) <= 3);
    }
}

#[test]
fn many_small_header_reads_take_few_requests() {
    let array = craft::npy(
        "{'descr': '|u1', 'fortran_order': False, 'shape': (3000,)}",
        &Sparse::zeros(3000),
    );
    let archive = craft::zip((0..1000).map(|index| (format!("{index}.npy"), array.clone())));
    let store = Store::of("m.npz", archive.into_bytes()).remote();
    assert_eq!(store.reader("m.npz").unwrap().tensors().len(), 1000);
    assert!(store.log.requests.load(SeqCst) <= 5);
}

#[test]
fn a_url_is_refused_without_its_secrets() {
    let url = "https://me:secret@host/model.zt?secret";
    let (model, sharded) = (crate::saving::filled(2, 8, 0), SaveOptions::new());
    let sharded = sharded.format(FileFormat::SafeTensors).max_shard_size(8);
    for error in [
        Reader::open(url).err(),
        Writer::create(url).err(),
        Writer::append(url).err(),
        ztensor::replace_tensor(url, "a", &[]).err(),
        sharded.save(&model, url).err(),
        sharded.save_in_background(&model, url).err(),
    ] {
        let message = error.unwrap().to_string();
        assert!(message.starts_with("https://host/model.zt: this is a URL"));
    }
}

#[test]
fn loads_merge_and_fan_out_to_the_request_size() {
    const SIZE: u64 = 256 << 10;
    for (count, len) in [(1, 4 << 20), (1024, 4 << 10)] {
        let mut store = Store::of("model", safetensors(count, len)).remote();
        store.request_size = Some(SIZE);
        let reader = store.reader("model").unwrap();
        store.log.reads.lock().unwrap().clear();
        let loaded = reader.load_all().unwrap();
        assert!(Vec::from_iter(loaded.iter().map(|it| it.bytes())).concat() == noise(4 << 20, 2));
        let reads = store.log.reads.lock().unwrap();
        assert!((16..=17).contains(&reads.len()), "{}", reads.len());
        assert!(reads.iter().all(|len| *len <= SIZE));
    }
}

#[test]
fn a_selective_load_fetches_only_its_bytes() {
    let store = Store::of("model", safetensors(20, 100_000)).remote();
    let reader = store.reader("model").unwrap();
    store.log.reads.lock().unwrap().clear();
    let requests = ["3", "5", "17"].map(|name| Request::new(name).range(0, 1000..51_000));
    reader.request(requests).unwrap().load().unwrap();
    let reads = store.log.reads.lock().unwrap();
    assert_eq!(reads.iter().sum::<u64>(), 150_000);
}

#[test]
fn streaming_tensor_by_tensor_fetches_ahead_and_blames_only_the_damaged_one() {
    let (data, mut file) = (noise(200_000, 3), Vec::new());
    let names = Vec::from_iter((0..200).map(|index| index.to_string()));
    let mut model = ztensor::Checkpoint::new();
    for (name, values) in names.iter().zip(data.chunks(1000)) {
        model.add(name, &[1000], values);
    }
    let options = ztensor::SaveOptions::new().checksum(ztensor::Checksum::Crc32c);
    options.save_to(&model, &mut file).unwrap();
    let store = Store::of("model", file.clone()).remote();
    let (reader, mut streamed) = (store.reader("model").unwrap(), Vec::<u8>::new());
    store.log.reads.lock().unwrap().clear();
    for name in reader.tensors().keys() {
        let keep = |piece: &[u8]| {
            streamed.extend(piece);
            Ok::<_, Error>(())
        };
        reader.for_each_piece(name, "data", keep).unwrap();
    }
    assert!(streamed == data);
    assert_eq!(store.log.reads.lock().unwrap().len(), 3);

    file[reader.location("50").unwrap().1 as usize] ^= 1;
    let reader = Store::of("model", file).remote().reader("model").unwrap();
    let names = reader.tensors().keys();
    let damaged = Vec::from_iter(names.filter(|name| reader.verify(name).is_err()));
    assert_eq!(damaged, ["50"]);
}

#[test]
fn a_source_has_no_views_and_cannot_be_left() {
    let store = Store::of("a/model", safetensors(1, 8));
    let reader = store.reader("a").unwrap();
    assert!(matches!(reader.view("0"), Err(Error::NotViewable { .. })));
    assert!(matches!(
        reader.private_view("0"),
        Err(Error::NotViewable { .. })
    ));
    assert!(matches!(
        store.reader("a/../../b"),
        Err(Error::InvalidArgument(_))
    ));
    let Err(Error::Io(missing)) = store.reader("b") else {
        panic!("a missing file is an I/O error");
    };
    assert_eq!(missing.kind(), io::ErrorKind::NotFound);
    assert!(missing.to_string().starts_with("store://b: "));
}

#[test]
fn any_failed_request_is_an_io_error_and_not_damage() {
    let mut stores = HashMap::new();
    for (path, expected) in fixture::cases() {
        if !matches!(expected, Expected::Contents { .. }) || !path.is_file() {
            continue;
        }
        let folder = path.parent().unwrap();
        let store = (stores.entry(folder.to_owned())).or_insert_with(|| Store::copy_of(folder));
        let name = path.file_name().unwrap().to_str().unwrap();
        let run = |failing: usize| {
            store.log.requests.store(0, SeqCst);
            store.log.failing.store(failing, SeqCst);
            store.reader(name).and_then(|reader| reader.load_all())
        };
        run(0).unwrap();
        let count = store.log.requests.load(SeqCst);
        for failing in (1..=count).filter(|at| *at <= 6 || (count - at) % (1 + count / 4) == 0) {
            match run(failing) {
                Err(Error::Io(error)) if error.to_string().contains("the line was cut") => {}
                other => panic!(
                    "{name}, request {failing} of {count}: {:?}",
                    other.map(drop)
                ),
            }
        }
    }
}

#[test]
fn a_failure_below_a_streaming_decoder_is_an_io_error() {
    /// Fails to read the middle of its bytes.
    struct Scratched(Cursor<Vec<u8>>);
    impl Read for Scratched {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let (start, middle) = (self.0.position(), self.0.get_ref().len() as u64 / 2);
            if (start..start + buffer.len() as u64).contains(&middle) {
                return Err(io::ErrorKind::TimedOut.into());
            }
            self.0.read(buffer)
        }
    }
    impl Seek for Scratched {
        fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
            self.0.seek(to)
        }
    }
    let data = noise(2 << 20, 3);
    let view = craft::tensor(1 << 19, 0, &[1 << 19], &[1]);
    for file in [
        craft::deflated_torch(&view, &data),
        zt(1, 2 << 20, Compression::Zstd(1)),
    ] {
        let error = Reader::new(Scratched(Cursor::new(file)))
            .unwrap()
            .load_all();
        let error = error.unwrap_err();
        assert!(
            matches!(&error, Error::Io(error) if error.kind() == io::ErrorKind::TimedOut),
            "{error}"
        );
    }
}

#[test]
fn a_change_to_any_file_of_a_model_is_noticed() {
    let changes: [fn(&std::path::Path); 4] = [
        |shard| {
            let file = fs::File::options().write(true).open(shard).unwrap();
            file.set_modified(std::time::UNIX_EPOCH).unwrap();
        },
        |shard| fs::write(shard, b"other").unwrap(),
        |shard| {
            let copy = shard.with_extension("new");
            fs::copy(shard, &copy).unwrap();
            fs::rename(copy, shard).unwrap();
        },
        |shard| fs::remove_file(shard).unwrap(),
    ];
    for change in changes {
        let folder = tempfile::tempdir().unwrap();
        let (index, shard) = (folder.path().join("i.json"), folder.path().join("shard"));
        fs::write(&index, r#"{"weight_map": {"0": "shard"}}"#).unwrap();
        fs::write(&shard, safetensors(1, 8)).unwrap();
        let reader = Reader::open(&index).unwrap();
        reader.load_all().unwrap();
        reader.check_unchanged().unwrap();
        change(&shard);
        let error = reader.check_unchanged().unwrap_err();
        assert!(matches!(&error, Error::Changed { file, .. } if file.ends_with("shard")));
    }

    let store = Store::of("model", safetensors(1, 8));
    let reader = store.reader("model").unwrap();
    reader.check_unchanged().unwrap();
    store.log.changed.store(true, SeqCst);
    assert!(matches!(
        reader.check_unchanged(),
        Err(Error::Changed { .. })
    ));
}
