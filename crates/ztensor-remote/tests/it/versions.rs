//! A load gives one version of a model or an error, whatever the server says of versions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ztensor::{Compression, Error};

use crate::server::{Fault, Server};
use crate::{both_urls, client, contents, load, open, safetensors, zt};

#[test]
fn a_file_that_changes_is_an_error_and_never_a_mix() {
    let versions =
        [(2, 1), (3, 0), (1, 0)].map(|(count, seed)| safetensors(count, 1 << 20, seed).0);
    let (server, (first, _)) = (Server::start(), safetensors(2, 1 << 20, 0));
    for url in both_urls(&server) {
        for replacement in versions.iter().map(Some).chain([None]) {
            server.put("a/model", &first);
            let reader = open(&client(&server), &url).unwrap();
            reader.check_unchanged().unwrap();
            match replacement {
                Some(file) => server.put("a/model", file),
                None => server.remove("a/model"),
            }
            for outcome in [contents(&reader).map(drop), reader.check_unchanged()] {
                assert!(matches!(outcome, Err(Error::Changed { file, .. }) if file == url));
            }
        }
    }
}

#[test]
fn a_change_shows_between_a_cut_and_its_retry_and_by_the_date_alone() {
    let (server, (first, _)) = (Server::start(), safetensors(1, 500_000, 0));
    for url in both_urls(&server) {
        server.hook(|_, reply| reply.with("etag", "").with("last-modified", "then"));
        server.put("a/model", &first);
        let reader = open(&client(&server), &url).unwrap();
        let count = AtomicUsize::new(0);
        server.hook(
            move |_, reply| match (count.fetch_add(1, SeqCst), reply.with("etag", "")) {
                (0, reply) => reply.with("last-modified", "then").failing(Fault::Cut),
                (_, reply) => reply.with("last-modified", "now"),
            },
        );
        assert!(matches!(contents(&reader), Err(Error::Changed { .. })));
    }
}

/// `file` with other values in its second half, and so with the same header.
fn retrained(file: &[u8]) -> Vec<u8> {
    let (kept, changed) = file.split_at(file.len() / 2);
    (kept.iter().copied())
        .chain(changed.iter().map(|it| !it))
        .collect()
}

/// Two shards with the tensor of `first`, named 0 and 1, and their index `a/m.index.json`.
fn put_shards(server: &Server, first: &[u8]) {
    let mut second = first.to_vec();
    let name = second.windows(3).position(|it| it == b"\"0\"").unwrap();
    second[name + 1] = b'1';
    server.put("a/0.safetensors", first);
    server.put("a/1.safetensors", &second);
    let index = br#"{"weight_map": {"0": "0.safetensors", "1": "1.safetensors"}}"#;
    server.put("a/m.index.json", index);
}

#[test]
fn shards_that_are_saved_again_at_any_moment_give_one_version_or_an_error() {
    let server = Server::start();
    for (len, has_tags) in [(1000, true), (1000, false), (200_000, true)] {
        for moment in 0..6 {
            let first = safetensors(1, len, 0).0;
            put_shards(&server, &first);
            let (count, store) = (AtomicUsize::new(0), server.clone());
            server.hook(move |_, reply| {
                if count.fetch_add(1, SeqCst) == moment {
                    put_shards(&store, &retrained(&first));
                }
                if has_tags {
                    reply
                } else {
                    reply.with("etag", "")
                }
            });
            let client = client(&server).with("ZTENSOR_CONNECTIONS", "1");
            match load(&client, &format!("{}/a/m.index.json", server.url)) {
                Ok(found) => assert!(found["0"] == found["1"], "{len} at {moment}"),
                Err(error) => assert!(matches!(error, Error::Changed { .. })),
            }
        }
    }
}

#[test]
fn without_tags_a_file_that_is_replaced_at_any_moment_gives_one_version_or_an_error() {
    let (first, old) = safetensors(4, 1 << 20, 0);
    let (other, new) = safetensors(4, 1 << 20, 1);
    let server = Server::start();
    for url in both_urls(&server) {
        for moment in 0..4 {
            server.put("a/model", &first);
            let (count, store, other) = (AtomicUsize::new(0), server.clone(), other.clone());
            server.hook(move |_, reply| {
                if count.fetch_add(1, SeqCst) == moment {
                    store.put("a/model", &other);
                }
                reply.with("etag", "")
            });
            match load(&client(&server).with("ZTENSOR_CONNECTIONS", "2"), &url) {
                Ok(found) => assert!(found == old || found == new),
                Err(error) => assert!(moment == 0 && matches!(error, Error::Changed { .. })),
            }
        }
    }
}

#[test]
fn without_tags_opening_reads_only_headers_and_all_shards_are_copied_at_once() {
    let server = Server::start();
    server.hook(|_, reply| reply.with("etag", ""));
    server.put("a/model", &zt(4, 1 << 20, Compression::Raw).0);
    let counting = client(&server);
    let reader = open(&counting, &both_urls(&server)[0]).unwrap();
    assert!(counting.traffic().bytes < 1 << 20);
    reader.check_unchanged().unwrap();
    server.put(
        "a/model",
        &zt(4, 1 << 20, Compression::Raw).0.repeat(2)[1..]
            [..reader.file_sizes().sum::<u64>() as usize],
    );
    assert!(matches!(
        reader.check_unchanged(),
        Err(Error::Changed { .. })
    ));

    let (first, expected) = safetensors(1, 1 << 20, 0);
    put_shards(&server, &first);
    let reader = open(&counting, &format!("{}/a/m.index.json", server.url)).unwrap();
    assert!(reader.read_data("0").unwrap() == expected["0"][0]);
    put_shards(&server, &retrained(&first));
    assert!(reader.read_data("1").unwrap() == expected["0"][0]);
}

#[test]
fn a_tag_is_trusted_only_once_the_second_of_the_last_change_has_passed() {
    let (server, (file, _)) = (Server::start(), safetensors(2, 1 << 20, 0));
    let date = |second: usize| format!("Mon, 01 Jan 2024 00:00:0{second} GMT");
    let (asked, store, second) = (
        Arc::new(AtomicUsize::new(0)),
        server.clone(),
        retrained(&file),
    );
    server.put("a/model", &safetensors(2, 1 << 20, 1).0);
    let (count, replacement) = (asked.clone(), second.clone());
    // As nginx tags two versions that were written within one second.
    server.hook(move |_, reply| {
        store.put("a/model", &replacement);
        let now = date(1 + count.fetch_add(1, SeqCst).min(1));
        (reply.with("etag", "\"65920080-200090\"").with("date", &now))
            .with("last-modified", &date(0))
    });
    let location = client(&server).locate(&both_urls(&server)[0]).unwrap();
    let opened = location.source().open(location.name()).unwrap();
    assert_eq!(asked.load(SeqCst), 2);
    let mut found = vec![0; second.len()];
    opened.read_at(0, &mut found).unwrap();
    assert!(found == second);
}
