//! What is read from a server that works, and with which requests.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use ztensor::{
    Compression, Error, FileFormat, Progress, ReadOptions, Reader, Request, SaveOptions,
};

use crate::server::{Fault, Reply, Server};
use crate::{
    both_urls, client, contents, failure, fixtures, load, model_as, open, safetensors, zt,
};

#[test]
fn every_fixture_reads_over_http_and_from_s3_as_from_disk() {
    let server = Server::start();
    server.put_folder("bucket", &fixtures());
    let (client, mut count) = (client(&server), 0);
    for listing in server.paths() {
        let Some(folder) = listing.strip_suffix("/expected.json") else {
            continue;
        };
        let local = fixtures().join(&folder["bucket/".len()..]);
        let cases = std::fs::read(local.join("expected.json")).unwrap();
        let cases: BTreeMap<String, serde_json::Value> = serde_json::from_slice(&cases).unwrap();
        for (name, _) in cases.iter().filter(|it| it.1.get("tensors").is_some()) {
            let expected = contents(&Reader::open(local.join(name)).unwrap()).unwrap();
            let mut urls = vec![format!("s3://{folder}/{name}")];
            if local.join(name).is_file() {
                urls.push(format!("{}/{folder}/{name}", server.url));
            }
            for url in urls {
                let found = load(&client, &url).unwrap_or_else(|error| panic!("{error}"));
                assert!(found == expected, "{url}");
                count += 1;
            }
        }
    }
    assert!(count > 100, "{count}");
}

#[test]
fn opening_reads_only_the_headers_in_a_few_requests() {
    let gguf = model_as(SaveOptions::new().format(FileFormat::Gguf), 100, 40_000, 0);
    let models = [
        (safetensors(100, 40_000, 0), 1),
        (zt(100, 40_000, Compression::Raw), 2),
        (gguf, 1),
    ];
    let server = Server::start();
    for ((file, _), requests) in models {
        server.put("a/model", &file);
        for url in both_urls(&server) {
            let client = client(&server);
            assert_eq!(open(&client, &url).unwrap().tensors().len(), 100);
            assert_eq!(server.take_log().len() as u64, requests);
            assert_eq!(client.traffic().requests, requests);
            assert!(client.traffic().bytes <= requests * (96 << 10));
        }
    }
}

#[test]
fn a_load_has_many_requests_open_at_once_and_merges_small_tensors() {
    let (server, (file, expected)) = (Server::start(), safetensors(2048, 4096, 0));
    server.put("a/model", &file);
    let reader = open(&client(&server), "s3://a/model").unwrap();
    server.take_log();
    // Nothing is answered until eight requests wait.
    let waiting = Arc::new((Mutex::new(0), Condvar::new()));
    server.hook(move |_, reply| {
        let mut count = waiting.0.lock().unwrap();
        *count += 1;
        waiting.1.notify_all();
        let limit = Duration::from_secs(20);
        let waited = waiting
            .1
            .wait_timeout_while(count, limit, |count| *count < 8);
        match waited.unwrap().1.timed_out() {
            true => Reply::status(400),
            false => reply,
        }
    });
    assert!(contents(&reader).unwrap() == expected);
    assert!((8..=9).contains(&server.take_log().len()));
}

#[test]
fn a_selective_load_fetches_little_more_than_it_asks_for() {
    let server = Server::start();
    for (count, len) in [(40, 200_000), (2000, 5_000)] {
        let (file, expected) = safetensors(count, len, 0);
        server.put("a/model", &file);
        let client = client(&server).with("ZTENSOR_CONNECTIONS", "4");
        let reader = open(&client, "s3://a/model").unwrap();
        let (before, names) = (client.traffic().bytes, expected.keys());
        let names = names.filter(|name| name.parse::<usize>().unwrap().pow(3) % 97 < 10);
        let tensors = reader.load(names).unwrap();
        assert!(
            tensors
                .iter()
                .all(|it| it.bytes() == expected[it.name()][0])
        );
        let wanted = (tensors.len() * len) as u64;
        assert!(wanted > 0 && client.traffic().bytes - before <= wanted + wanted / 8);

        let before = client.traffic().bytes;
        let slice = reader.request([Request::new("7").range(0, 1000..3000)]);
        assert_eq!(
            slice.unwrap().load().unwrap()[0].bytes(),
            &expected["7"][0][1000..3000]
        );
        assert_eq!(client.traffic().bytes - before, 2000);
    }
}

#[test]
fn tensors_are_decoded_before_their_reply_has_ended_and_a_waiting_load_can_be_cancelled() {
    let server = Server::start();
    server.put("a/model", &zt(20, 500_000, Compression::Zstd(1)).0);
    let progress = Progress::with_observer(Progress::cancel);
    let options = ReadOptions::new().threads(1).progress(progress.clone());
    let reader = client(&server).open("s3://a/model", &options).unwrap();
    server.take_log();
    server.hook(|_, reply| reply.failing(Fault::Stall));
    assert!(matches!(reader.load_all(), Err(Error::Cancelled)));
    assert!(progress.counters().decoded_bytes > 0);
    assert_eq!(server.take_log().len(), 1);

    server.hook(|_, reply| reply);
    let progress = Progress::new();
    let options = ReadOptions::new().threads(1).progress(progress.clone());
    let reader = client(&server).open("s3://a/model", &options).unwrap();
    server.take_log();
    server.hook(move |_, reply| {
        progress.cancel();
        reply.failing(Fault::Silence)
    });
    assert!(matches!(reader.load_all(), Err(Error::Cancelled)));
    assert_eq!(server.take_log().len(), 1);
}

#[test]
fn an_opening_that_waits_can_be_cancelled() {
    let server = Server::start();
    for url in [
        &both_urls(&server)[0],
        "s3://a/model",
        "s3://a/",
        "hf://a/b",
    ] {
        let progress = Progress::new();
        let client = client(&server).cancelled_by(progress.clone());
        server.hook(move |_, reply| {
            progress.cancel();
            reply.failing(Fault::Silence)
        });
        assert!(matches!(open(&client, url), Err(Error::Cancelled)));
        assert_eq!(server.take_log().len(), 1);
    }
}

#[test]
fn a_view_is_refused_with_what_to_do_instead() {
    let server = Server::start();
    server.put("a/model", &safetensors(1, 8, 0).0);
    let reader = open(&client(&server), "s3://a/model").unwrap();
    assert!(!reader.is_local());
    assert_eq!(
        reader.view("0").unwrap_err().to_string(),
        "s3://a/model: tensor \"0\" cannot be viewed, because it is not in a local file; read it instead"
    );
}

#[test]
fn shards_are_found_beside_an_index_with_its_query_but_http_lists_no_folders() {
    let (server, folder) = (Server::start(), fixtures().join("shards/safetensors"));
    server.put_folder("my models", &folder);
    let (client, expected) = (client(&server), contents(&Reader::open(folder).unwrap()));
    let url = format!("{}/my%20models/", server.url);
    let index = format!("{url}model.safetensors.index.json?sig=a%2Fb");
    assert!(load(&client, &index).unwrap() == expected.unwrap());
    assert!(server.take_log().iter().all(|it| it.query == "sig=a%2Fb"));
    assert!(failure(&client, &url).ends_with("name a file or a shard index"));
}

#[test]
fn a_redirect_is_followed_once_and_again_when_it_has_expired() {
    let (server, storage) = (Server::start(), Server::start());
    let (file, expected) = safetensors(4, 1 << 20, 0);
    storage.put("blob", &file);
    let redirect_with = |signature: &'static str| {
        let target = format!("{}/blob?{signature}", storage.url);
        server.hook(move |_, _| Reply::status(302).with("location", &target));
        storage.hook(move |request, reply| match request.query == signature {
            true => reply,
            false => Reply::status(403),
        });
    };
    redirect_with("first");
    let url = server.url.replace("//", "//me:password@") + "/model";
    let reader = open(&client(&server), &url).unwrap();
    assert!(contents(&reader).unwrap() == expected);
    let asked = server.take_log();
    assert_eq!(asked.len(), 1);
    assert!(asked[0].headers["authorization"].starts_with("Basic "));
    redirect_with("second");
    assert!(contents(&reader).unwrap() == expected);
    assert_eq!(server.take_log().len(), 1);
    assert!(
        storage
            .take_log()
            .iter()
            .all(|it| !it.headers.contains_key("authorization"))
    );
}

#[test]
fn a_redirect_that_holds_for_one_method_and_range_is_followed_for_each() {
    let (server, storage) = (Server::start(), Server::start());
    let (file, expected) = safetensors(4, 1 << 20, 0);
    storage.put("blob", &file);
    let sign =
        |it: &crate::server::Request| format!("{}{}", it.method, it.range().map_or(0, |it| it.end));
    let target = format!("{}/blob", storage.url);
    server
        .hook(move |it, _| Reply::status(302).with("location", &format!("{target}?{}", sign(it))));
    storage.hook(move |request, reply| match request.query == sign(request) {
        true => reply,
        false => Reply::status(403),
    });
    assert!(load(&client(&server), &format!("{}/model", server.url)).unwrap() == expected);
}

#[test]
fn a_call_from_within_a_runtime_works() {
    let (server, (file, expected)) = (Server::start(), safetensors(2, 1 << 20, 0));
    server.put("a/model", &file);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    assert!(
        runtime
            .block_on(async { load(&client(&server), "s3://a/model") })
            .unwrap()
            == expected
    );
}
