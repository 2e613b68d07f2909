//! Signing, folders and writing.

use ztensor::{Error, SourceEntry};

use crate::server::{Reply, Server};
use crate::{client, failure, load, open, safetensors};

#[test]
fn requests_are_signed_with_keys_and_unsigned_when_asked() {
    let (server, (file, expected)) = (Server::start(), safetensors(1, 8, 0));
    server.put("a/my model+1", &file);
    let signing = client(&server).with("AWS_SESSION_TOKEN", "session\r\n");
    assert!(load(&signing, "s3://a/my model+1").unwrap() == expected);
    let headers = &server.take_log()[0].headers;
    assert!(headers["authorization"].starts_with("AWS4-HMAC-SHA256 Credential=KEYID/"));
    assert_eq!(headers["x-amz-security-token"], "session");

    let unsigned = client(&server).with("AWS_SKIP_SIGNATURE", "true");
    server.hook(|_, _| Reply::status(403));
    assert!(failure(&unsigned, "s3://a/b").contains("the request was unsigned"));
    assert!(
        !server
            .take_log()
            .last()
            .unwrap()
            .headers
            .contains_key("authorization")
    );
}

#[test]
fn another_region_is_named() {
    let server = Server::start();
    server.hook(|_, _| Reply::status(301).with("x-amz-bucket-region", "eu-west-1"));
    assert!(failure(&client(&server), "s3://a/b").ends_with("set AWS_REGION=eu-west-1"));
}

#[test]
fn a_folder_opens_as_the_files_that_were_listed() {
    let (server, (file, expected)) = (Server::start(), safetensors(1, 8, 0));
    server.put("a/m/", b"");
    server.put("a/m/model.safetensors", &file);
    let client = client(&server);
    assert!(load(&client, "s3://a/m").unwrap() == expected);
    assert!(load(&client, "s3://a/m/").unwrap() == expected);
    assert!(failure(&client, "s3://a/other/").contains("no object has this prefix"));

    let (store, other) = (server.clone(), safetensors(1, 8, 1).0);
    server.hook(move |_, reply| {
        store.put("a/m/model.safetensors", &other);
        reply
    });
    assert!(matches!(
        open(&client, "s3://a/m/"),
        Err(Error::Changed { .. })
    ));
}

#[test]
fn only_the_named_folder_is_removed() {
    let server = Server::start();
    let (bucket, prefix) = client(&server).bucket("s3://a/run").unwrap();
    for key in ["run/1", "run/2/3", "run", "runner/1"] {
        bucket.upload(key, &b"bytes"[..], 5).unwrap();
    }
    assert!(bucket.upload("short", &b"bytes"[..], 6).is_err());
    assert!(bucket.remove_folder("").is_err() && bucket.remove_folder("/").is_err());
    bucket.remove_folder(&prefix).unwrap();
    assert_eq!(server.paths(), ["a/run", "a/runner/1"]);

    server.hook(|_, _| Reply::status(403));
    let message = bucket
        .upload("b", &b"bytes"[..], 5)
        .unwrap_err()
        .to_string();
    assert!(message.starts_with("s3://a/b: the server answered 403 Forbidden; check AWS_"));
}

#[test]
fn an_encoding_that_only_names_the_upload_is_no_compression() {
    let (server, (file, expected)) = (Server::start(), safetensors(1, 100_000, 0));
    server.put("a/model", &file);
    for encoding in [" ", "aws-chunked", "Identity, aws-chunked"] {
        server.hook(move |_, reply| reply.with("content-encoding", encoding));
        assert!(load(&client(&server), "s3://a/model").unwrap() == expected);
    }
    server.hook(|_, reply| reply.with("content-encoding", "aws-chunked,gzip"));
    assert!(failure(&client(&server), "s3://a/model").contains("compresses"));
}

#[test]
fn virtual_hosts_at_an_endpoint_keep_the_bucket() {
    let (server, (file, expected)) = (Server::start(), safetensors(1, 8, 0));
    server.put("a/b/model", &file);
    server.put("b/model", &safetensors(1, 8, 1).0);
    let client = client(&server).with("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "true");
    assert!(load(&client, "s3://a/b/model").unwrap() == expected);
}

#[test]
fn a_key_that_no_url_can_name_does_not_fail_its_folder() {
    let (server, (file, expected)) = (Server::start(), safetensors(1, 8, 0));
    server.put("a/m/model.safetensors", &file);
    for key in [
        "/log.txt",
        "./log.txt",
        "..",
        "log&#13;",
        "log\t",
        "R&amp;D",
    ] {
        server.put(&format!("a/m/{key}"), b"text");
    }
    assert!(load(&client(&server), "s3://a/m").unwrap() == expected);
    let location = client(&server).locate("s3://a/m").unwrap();
    let names = [("model.safetensors", file.len() as u64), ("R&D", 4)];
    let mut listed = location.source().list("m").unwrap();
    listed.sort_by(|a, b| b.cmp(a));
    assert_eq!(listed, names.map(|it| SourceEntry::file(it.0, it.1)));
}
