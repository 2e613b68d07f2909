//! Zarr on a web server, where each chunk takes a request to find.

use serde_json::{Value, json};
use ztensor::{Error, Reader, Request};

use crate::server::Server;
use crate::{client, failure, open};

fn array(len: u64, chunk_len: u64) -> Value {
    json!({
        "zarr_format": 2, "shape": [len], "chunks": [chunk_len], "dtype": "|u1",
        "compressor": null, "filters": null, "fill_value": 9, "order": "C",
    })
}

/// The arrays `a` and `b` of 100 chunks, each of two bytes that count from `first`.
fn store(first: u8) -> (Server, String) {
    let (server, document) = (Server::start(), array(200, 2));
    let copies = json!({".zgroup": {}, "a/.zarray": document, "b/.zarray": document});
    server.put(
        "s/.zmetadata",
        json!({"metadata": copies}).to_string().as_bytes(),
    );
    for name in ["a", "b"] {
        server.put(
            &format!("s/{name}/.zarray"),
            document.to_string().as_bytes(),
        );
    }
    put_chunks(&server, first);
    let url = format!("{}/s/.zmetadata", server.url);
    (server, url)
}

fn put_chunks(server: &Server, first: u8) {
    for (name, chunk) in ["a", "b"]
        .into_iter()
        .flat_map(|it| (0..100).map(move |at| (it, at)))
    {
        server.put(&format!("s/{name}/{chunk}"), &[first + chunk; 2]);
    }
}

fn slice(reader: &Reader, name: &str, range: std::ops::Range<u64>) -> ztensor::Result<Vec<u8>> {
    let loaded = reader
        .request([Request::new(name).range(0, range)])?
        .load()?;
    Ok(loaded[0].bytes().to_vec())
}

#[test]
fn opening_asks_for_no_chunk_and_a_slice_only_for_its_own() {
    let (server, url) = store(0);
    server.remove("s/a/51");
    let reader = open(&client(&server), &url).unwrap();
    let asked = || {
        let paths = server.take_log().into_iter().map(|it| it.path);
        Vec::from_iter(paths.filter(|it| it.ends_with(|it: char| it.is_ascii_digit())))
    };
    assert!(reader.tensors().len() == 2 && asked().is_empty());
    assert_eq!(slice(&reader, "a", 101..105).unwrap(), [50, 9, 9, 52]);
    let mut paths = asked();
    paths.sort();
    assert_eq!(paths, ["s/a/50", "s/a/50", "s/a/51", "s/a/52", "s/a/52"]);
    let all = reader.load_all().unwrap();
    assert_eq!(
        all.get("b").unwrap().bytes(),
        Vec::from_iter((0..200).map(|it| it / 2))
    );
}

#[test]
fn a_store_that_declares_millions_of_chunks_is_refused() {
    let server = Server::start();
    server.put("s/.zarray", array(2_000_000, 1).to_string().as_bytes());
    let message = failure(&client(&server), &format!("{}/s/.zarray", server.url));
    assert!(message.contains("2000000 chunks") && message.contains("`header_bytes`"));
    assert!(server.take_log().len() < 10);
}

#[test]
fn a_store_that_is_rewritten_between_reads_or_during_one_is_an_error() {
    let (server, url) = store(0);
    let reader = open(&client(&server), &url).unwrap();
    slice(&reader, "a", 0..2).unwrap();
    put_chunks(&server, 1);
    assert!(matches!(
        slice(&reader, "b", 8..10),
        Err(Error::Changed { .. })
    ));
    assert!(matches!(
        reader.check_unchanged(),
        Err(Error::Changed { .. })
    ));

    let (reader, rewriting) = (open(&client(&server), &url).unwrap(), server.clone());
    server.hook(move |request, reply| {
        if request.path == "s/b/0" {
            put_chunks(&rewriting, 2);
        }
        reply
    });
    assert!(matches!(reader.load_all(), Err(Error::Changed { .. })));
}

#[test]
fn stale_consolidated_metadata_gives_no_wrong_value() {
    let (server, url) = store(0);
    let mut refilled = array(200, 2);
    refilled["fill_value"] = 7.into();
    server.put("s/a/.zarray", refilled.to_string().as_bytes());
    server.put("s/b/.zarray", array(200, 1).to_string().as_bytes());
    server.remove("s/a/0");
    let read = |name| slice(&open(&client(&server), &url).unwrap(), name, 0..2);
    assert_eq!(read("a").unwrap(), [7, 7]);
    assert!(
        read("b")
            .unwrap_err()
            .to_string()
            .contains("consolidate_metadata")
    );
    server.remove("s/a/.zarray");
    assert!(read("a").unwrap_err().to_string().contains("missing file"));
}
