//! Against nginx and SeaweedFS. Run them as `.ci/servers cargo test -- --ignored real::`.

use std::fs::{self, File};
use std::{env, process};

use ztensor::{Compression, Error, Reader};
use ztensor_remote::Client;

use crate::{contents, failure, fixtures, load, open, safetensors, zt};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this through .ci/servers"))
}

fn client() -> Client {
    assert!(variable("AWS_ENDPOINT_URL").starts_with("http://127.0.0.1:"));
    let names = [
        "AWS_ENDPOINT_URL",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
    ];
    (names.iter()).fold(Client::new(), |client, name| {
        client.with(name, &variable(name))
    })
}

#[test]
#[ignore = "needs nginx"]
fn nginx_serves_a_model_and_shows_when_it_changes() {
    let path = format!("{}/a model.zt", variable("TEST_HTTP_FOLDER"));
    let url = format!("{}/a model.zt", variable("TEST_HTTP_URL"));
    let (file, expected) = zt(5, 4 << 20, Compression::Planes);
    fs::write(&path, &file).unwrap();
    let reader = open(&client(), &url).unwrap();
    assert!(contents(&reader).unwrap() == expected);
    File::open(&path)
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    assert!(matches!(contents(&reader), Err(Error::Changed { .. })));
    fs::write(&path, "").unwrap();
    assert!(failure(&client(), &url).contains("empty"));
    fs::remove_file(path).unwrap();
    assert!(failure(&client(), &url).contains("404"));
}

#[test]
#[ignore = "needs SeaweedFS"]
fn seaweedfs_takes_our_signatures_uploads_and_listings() {
    let url = format!("{}/{}", variable("TEST_S3_URL"), process::id());
    let (bucket, prefix) = client().bucket(&url).unwrap();
    let upload = |name: &str, file: &[u8]| {
        let key = format!("{prefix}/{name}");
        bucket.upload(&key, file, file.len() as u64).unwrap();
    };
    // Long enough to be uploaded in parts.
    let (file, expected) = safetensors(9, 4 << 20, 0);
    upload("a b+c/model.safetensors", &file);
    for name in ["a b+c/model.safetensors", "a b+c", "a b+c/"] {
        assert!(load(&client(), &format!("{url}/{name}")).unwrap() == expected);
    }
    let shards = fixtures().join("shards/safetensors");
    for entry in shards.read_dir().unwrap().map(Result::unwrap) {
        let name = format!("shards/{}", entry.file_name().display());
        upload(&name, &fs::read(entry.path()).unwrap());
    }
    let url_of_shards = format!("{url}/shards");
    let expected = contents(&Reader::open(shards).unwrap()).unwrap();
    assert!(load(&client(), &url_of_shards).unwrap() == expected);
    let wrong = client().with("AWS_SECRET_ACCESS_KEY", "hunter2");
    assert!(failure(&wrong, &url_of_shards).contains("403 Forbidden (SignatureDoesNotMatch)"));

    let reader = open(&client(), &format!("{url}/a b+c")).unwrap();
    upload("a b+c/model.safetensors", &safetensors(9, 4 << 20, 1).0);
    assert!(matches!(contents(&reader), Err(Error::Changed { .. })));
    bucket.remove_folder(&prefix).unwrap();
    assert!(failure(&client(), &format!("{url}/a b+c/model.safetensors")).contains("404"));
}
