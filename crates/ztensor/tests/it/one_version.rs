//! A reader gives the version of a file that it opened, or an error.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use ztensor::{Checkpoint, Error, IoMode, ReadOptions, Reader, Request};

fn save(path: &Path, step: i32) {
    let (values, mut model) = (vec![step; 4096], Checkpoint::new());
    model.add("a", &[4, 1024], &values);
    model.save(path).unwrap();
    // As in a container's image, so that no test depends on the clock's resolution.
    let file = File::options().write(true).open(path).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

fn every_read(reader: &Reader) -> [ztensor::Result<()>; 4] {
    let columns = reader.request([Request::new("a").range(1, 0..256)]);
    [
        reader.load_all().map(drop),
        reader.read_rows::<i32>("a", 1..2).map(drop),
        columns.unwrap().load().map(drop),
        reader.for_each_piece("a", "data", |_| Ok(())),
    ]
}

#[test]
fn a_rewrite_in_place_fails_every_read() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [path, other] = ["m.zt", "other.zt"].map(|it| folder.path().join(it));
    save(&other, 2);
    for (mode, keeps_time) in [
        (IoMode::Auto, false),
        (IoMode::Direct, false),
        (IoMode::Auto, true),
    ] {
        save(&path, 1);
        let reader = ReadOptions::new().io_mode(mode).open(&path).unwrap();
        // With the old time put back, only a clock that has moved on tells.
        while reader.check_unchanged().is_ok() {
            fs::write(&path, fs::read(&other).unwrap()).unwrap();
            if keeps_time && cfg!(unix) {
                let file = File::options().write(true).open(&path).unwrap();
                file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
            }
        }
        for error in every_read(&reader).map(Result::unwrap_err) {
            assert!(
                matches!(&error, Error::Changed { file, .. } if file.ends_with("m.zt")),
                "{error}"
            );
        }
    }
}

#[cfg(unix)]
#[test]
fn a_file_that_is_replaced_renamed_or_linked_is_still_read() {
    let folder = tempfile::tempdir().unwrap();
    let [path, other] = ["m.zt", "other.zt"].map(|it| folder.path().join(it));
    let habits: [&dyn Fn(); 4] = [
        &|| save(&path, 2),
        &|| fs::rename(&path, &other).unwrap(),
        &|| fs::remove_file(&path).unwrap(),
        &|| fs::hard_link(&path, folder.path().join("link.zt")).unwrap(),
    ];
    for habit in habits {
        save(&path, 1);
        let reader = Reader::open(&path).unwrap();
        habit();
        every_read(&reader).into_iter().for_each(Result::unwrap);
        assert_eq!(reader.read_as::<i32>("a").unwrap(), [1; 4096]);
    }
}
