//! A load gives the right bytes or an error that says why, whatever the server does.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ztensor::{Compression, Error};
use ztensor_remote::Client;

use crate::server::{Fault, Reply, SECRET_KEY, Server};
use crate::{both_urls, client, contents, failure, load, open, safetensors, zt};

type Spoil = fn(Reply) -> Reply;

/// Each with the words that name it once the retries have run out.
const TRANSIENT: [(Spoil, &str); 8] = [
    (
        |_| Reply::status(429).with("retry-after", "0"),
        "429 Too Many Requests",
    ),
    (|_| Reply::status(500), "500 Internal Server Error"),
    (|_| Reply::status(503), "503 Service Unavailable"),
    (|it| it.failing(Fault::Drop), "the connection was cut"),
    (|it| it.failing(Fault::Cut), "the connection was cut"),
    (
        |it| it.with("content-length", "").failing(Fault::Cut),
        "the reply ended early",
    ),
    (|it| it.failing(Fault::Silence), "silent for 300ms"),
    (|it| it.failing(Fault::Stall), "silent for 300ms"),
];

fn impatient(server: &Server) -> Client {
    client(server).with("ZTENSOR_TIMEOUT", "0.3")
}

fn each_transient(test: impl Fn(Server, Spoil, &str) + Sync) {
    std::thread::scope(|scope| {
        for (fault, words) in TRANSIENT {
            let test = &test;
            scope.spawn(move || test(Server::start(), fault, words));
        }
    });
}

#[test]
fn a_passing_fault_is_retried_in_headers_and_in_data() {
    let (file, expected) = safetensors(2, 700_000, 0);
    each_transient(|server, fault, words| {
        server.put("a/model", &file);
        for url in both_urls(&server) {
            let count = AtomicUsize::new(0);
            server.hook(move |_, reply| match count.fetch_add(1, SeqCst) {
                0 | 2 | 3 => fault(reply),
                _ => reply,
            });
            assert!(
                load(&impatient(&server), &url).unwrap() == expected,
                "{words}"
            );
            assert!(server.take_log().len() >= 6);
        }
    });
}

#[test]
fn a_passing_fault_starts_a_reply_without_a_tag_again() {
    let (file, expected) = safetensors(2, 700_000, 0);
    each_transient(|server, fault, words| {
        server.put("a/model", &file);
        let count = AtomicUsize::new(0);
        server.hook(move |_, reply| match count.fetch_add(1, SeqCst) {
            0 | 2 => fault(reply.with("etag", "")),
            _ => reply.with("etag", ""),
        });
        let found = load(&impatient(&server), &both_urls(&server)[0]);
        assert!(found.unwrap() == expected, "{words}");
        let asked = server.take_log();
        assert!(asked.len() >= 4 && asked.iter().all(|it| it.range().unwrap().start == 0));
    });
}

#[test]
fn a_lasting_fault_ends_after_the_retries_and_is_named() {
    let (file, _) = safetensors(1, 1000, 0);
    each_transient(|server, fault, words| {
        server.put("a/model", &file);
        server.hook(move |_, reply| fault(reply));
        for url in both_urls(&server) {
            let client = impatient(&server).with("ZTENSOR_RETRIES", "2");
            let message = failure(&client, &url);
            assert!(
                message.starts_with(&url) && message.contains(words),
                "{message}"
            );
            assert_eq!(client.traffic().requests, 3);
        }
    });
}

#[test]
fn random_faults_give_the_right_bytes_or_an_error() {
    let models = [
        safetensors(6, 400_000, 0),
        zt(3, 1_200_000, Compression::Planes),
    ];
    let loaded = AtomicUsize::new(0);
    let run = |seed: usize| {
        let (server, (file, expected)) = (Server::start(), &models[seed % 2]);
        server.put("a/model", file);
        let count = AtomicUsize::new(seed * 1000);
        server.hook(move |_, reply| {
            let draw = count.fetch_add(1, SeqCst).wrapping_mul(2_654_435_761) >> 7;
            (TRANSIENT.get(draw % 24)).map_or(reply.clone(), |(fault, _)| fault(reply))
        });
        let client = impatient(&server).with("ZTENSOR_RETRIES", ["1", "6"][seed / 4 % 2]);
        match load(&client, &both_urls(&server)[seed / 2 % 2]) {
            Ok(found) => {
                assert!(found == *expected);
                loaded.fetch_add(1, SeqCst);
            }
            Err(error) => assert!(
                error.to_string().contains("retrying did not help"),
                "{error}"
            ),
        }
    };
    std::thread::scope(|scope| (0..16).for_each(|seed| drop(scope.spawn(move || run(seed)))));
    assert!(loaded.into_inner() >= 4);
}

#[test]
fn a_server_that_mishandles_ranges_is_named_as_the_cause() {
    let (server, (file, _)) = (Server::start(), safetensors(1, 500_000, 0));
    let url = format!("{}/a/model", server.url);
    server.put("a/model", &file);
    let whole = |file: &[u8]| Reply {
        body: file.to_vec(),
        ..Reply::status(200)
    };
    let part = |range| Reply::status(206).with("content-range", range);
    for (reply, words) in [
        (whole(&file), "the server ignores range requests"),
        (
            whole(&file).with("content-type", "text/html"),
            "this is a web page",
        ),
        (whole(&file).with("content-encoding", "gzip"), "compresses"),
        (part("bytes 1-65536/500000"), "another range"),
        (part("bytes 0-65535/*"), "without saying which"),
        (
            Reply {
                body: file.clone(),
                ..part("bytes 0-65535/500000")
            },
            "more than the range",
        ),
        (
            Reply::status(302).with("location", "/a/model"),
            "in a circle",
        ),
        (
            Reply::status(302).with("location", "file:///a"),
            "no web address",
        ),
    ] {
        server.hook(move |_, _| reply.clone());
        let message = failure(&client(&server).with("ZTENSOR_RETRIES", "0"), &url);
        assert!(message.contains(words), "{message}");
    }
    let (short, expected) = safetensors(2, 1000, 0);
    server.hook(move |_, _| whole(&short));
    let reader = open(&client(&server), &url).unwrap();
    assert!(contents(&reader).unwrap() == expected);
    reader.check_unchanged().unwrap();
}

#[test]
fn a_refusal_says_what_to_check_and_repeats_no_secret() {
    let server = Server::start();
    let signed = server.url.replace("//", "//me:hunter2@") + "/a/model?signature=hunter2";
    let client = client(&server)
        .with("HF_TOKEN", "hunter2")
        .with("ZTENSOR_RETRIES", "0");
    let urls = [signed.as_str(), "s3://a/model", "hf://a/b/model"];
    for (status, kind, hints) in [
        (
            401,
            ErrorKind::PermissionDenied,
            ["expired", "AWS_ACCESS_KEY_ID", "HF_TOKEN"],
        ),
        (
            403,
            ErrorKind::PermissionDenied,
            ["expired", "AWS_ACCESS_KEY_ID", "gated"],
        ),
        (
            404,
            ErrorKind::NotFound,
            ["check the URL", "the bucket and the key", "the revision"],
        ),
        (500, ErrorKind::Other, ["ZTENSOR_RETRIES"; 3]),
    ] {
        server.hook(move |request, _| Reply {
            status,
            // The reply to a `HEAD` has no body.
            headers: (request.method == "HEAD")
                .then(|| ("x-error-code", "Reason".into()))
                .into_iter()
                .collect(),
            ..Reply::text(format!(
                "<Error><Code>Reason</Code>{SECRET_KEY} {request:?}</Error>"
            ))
        });
        for (url, hint) in urls.iter().zip(hints) {
            let message = failure(&client, url);
            assert!(
                message.starts_with(&format!("{}: ", ztensor::display_name(url))),
                "{message}"
            );
            assert!(
                message.contains(hint) && message.contains("(Reason)"),
                "{message}"
            );
            assert!(matches!(open(&client, url), Err(Error::Io(it)) if it.kind() == kind));
        }
    }
    server.hook(|_, reply| reply.failing(Fault::Drop));
    failure(&client, &signed);
    server.hook(|_, _| Reply::text("no tensors"));
    failure(&client, &signed);
    assert!(!format!("{client:?} {:?}", client.locate(&signed)).contains("hunter2"));
}

#[test]
fn a_bad_url_or_setting_is_refused_before_any_request() {
    let server = Server::start();
    for (url, variable, value, words) in [
        (
            "ftp://127.0.0.1/a",
            "",
            "",
            "only http://, https://, s3:// and hf://",
        ),
        ("http://?hunter2", "", "", "bad URL"),
        ("s3:/id:hunter2@a/b?hunter2", "", "", "has lost a slash"),
        (" s3://id:hunter2@a/b?hunter2", "", "", "remove the ' '"),
        ("s3://", "", "", "expected s3://BUCKET/KEY"),
        (
            "s3://id:hunter2/x@a/b",
            "",
            "",
            "s3://a/b: expected s3://BUCKET/KEY",
        ),
        ("s3://a/b//c", "", "", "no empty part"),
        ("hf://owner", "", "", "expected hf://OWNER/REPO"),
        ("hf://buckets/a/b@main", "", "", "has no revisions"),
        ("hf://a/b@../c", "", "", "expected hf://OWNER/REPO"),
        ("hf://a/b/../c", "", "", "expected hf://OWNER/REPO"),
        (
            "hf://a/b",
            "HF_ENDPOINT",
            "127.0.0.1",
            "HF_ENDPOINT must be a URL",
        ),
        (
            "hf://a/b",
            "HF_TOKEN",
            "hunter2\nhunter2",
            "HF_TOKEN must be one line",
        ),
        (
            "s3://a/b",
            "AWS_ENDPOINT_URL_S3",
            "localhost:1",
            "_S3 must be a URL",
        ),
        ("s3://a/b", "AWS_SECRET_ACCESS_KEY", "", "set both"),
        (
            "s3://a/b",
            "AWS_SESSION_TOKEN",
            "hunter2\nhunter2",
            "AWS_SESSION_TOKEN must be",
        ),
        (
            "s3://a/b",
            "ZTENSOR_TIMEOUT",
            "NaN",
            "ZTENSOR_TIMEOUT must be from",
        ),
        (
            "s3://a/b",
            "ZTENSOR_CONNECTIONS",
            "0",
            "ZTENSOR_CONNECTIONS must be from 1",
        ),
    ] {
        let client = client(&server).with(variable, value);
        let message = failure(&client, url);
        assert!(message.contains(words), "{message}");
        assert_eq!(client.traffic().requests, 0);
    }
}
