//! `hf://`, against a server that answers as the hub does.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;
use ztensor::{Error, Reader};

use crate::server::{Reply, Request, Server};
use crate::{client, contents, failure, fixtures, load, open, safetensors, zt};

const COMMIT: &str = "0123456789012345678901234567890123456789012345678901234567890123";
const BLOB: &str = "abcdefabcdefabcdefabcdefabcdefabcdefabcd";

/// The hub for `me/model`, whose files lie in `storage`. It redirects to there, but serves JSON
/// itself, and lists two entries a page. A redirect holds only for the range that was asked for.
fn hub_of(storage: &Server) -> Server {
    let (hub, answer) = (Server::start(), answers_for(storage));
    hub.hook(move |request, _| answer(request));
    storage.hook(check_range);
    hub
}

fn check_range(request: &Request, reply: Reply) -> Reply {
    match request.parameter("range") {
        Some(range) if request.headers.get("range") != Some(&range) => Reply::status(403),
        _ => reply,
    }
}

fn answers_for(storage: &Server) -> impl Fn(&Request) -> Reply + use<> {
    let storage = storage.clone();
    move |request| {
        let in_storage = |name: &str| {
            let mut request = request.clone();
            request.path = format!("files/{name}");
            storage.answer(&request)
        };
        let path = request
            .path
            .replace("refs/pr/1", "main")
            .replace(COMMIT, "main");
        if let Some(name) = path.strip_prefix("me/model/resolve/main/") {
            let file = in_storage(name).with("x-repo-commit", COMMIT);
            if name.ends_with(".json") || file.status == 404 {
                return file;
            }
            let mut target = format!("{}/files/{name}?signature=hunter2", storage.url);
            target.extend(
                request
                    .headers
                    .get("range")
                    .map(|it| format!("&range={it}")),
            );
            let redirect = Reply::status(302).with("location", &target);
            let size = file.body.len().to_string();
            return redirect
                .with("x-repo-commit", COMMIT)
                .with("x-linked-etag", &format!("\"{BLOB}\""))
                .with("x-linked-size", &size);
        }
        match path.as_str() {
            "api/models/me/model/revision/main" => Reply::text(json!({"sha": COMMIT}).to_string()),
            "api/models/me/model/tree/main" => {
                let entries = Vec::from_iter(storage.paths().iter().map(|path| {
                    let name = &path["files/".len()..];
                    json!({"type": "file", "path": name, "size": in_storage(name).body.len()})
                }));
                let page = request
                    .parameter("page")
                    .map_or(0, |it| it.parse().unwrap());
                let reply = Reply::text(json!(entries.chunks(2).nth(page)).to_string());
                match entries.len() > 2 * page + 2 {
                    true => reply.with("link", &format!("<?page={}>; rel=\"next\"", page + 1)),
                    false => reply,
                }
            }
            _ => Reply::status(404).with("x-error-code", "RevisionNotFound"),
        }
    }
}

fn token(request: &Request) -> Option<&str> {
    request.headers.get("authorization").map(String::as_str)
}

#[test]
fn a_file_takes_one_call_to_the_hub_and_its_token_stays_there() {
    let (storage, (file, expected)) = (Server::start(), zt(4, 1 << 20, ztensor::Compression::Raw));
    storage.put("files/model.zt", &file);
    let hub = hub_of(&storage);
    let client = client(&hub).with("HF_TOKEN", "hf_token");
    let reader = open(&client, "hf://me/model/model.zt").unwrap();
    assert_eq!(client.traffic().requests, 3);
    assert!(contents(&reader).unwrap() == expected);
    reader.check_unchanged().unwrap();
    let asked = hub.take_log();
    assert_eq!(
        Vec::from_iter(asked.iter().map(token)),
        [Some("Bearer hf_token")]
    );
    let fetched = storage.take_log();
    assert!(fetched.len() > 4 && fetched.iter().all(|it| token(it).is_none()));

    storage.hook(|_, _| Reply::status(403));
    let message = contents(&reader).map(drop).unwrap_err().to_string();
    assert!(message.starts_with("hf://me/model/model.zt: ") && !message.contains("hunter2"));
    assert!(hub.take_log().iter().all(|it| it.path.contains(COMMIT)));
}

#[test]
fn only_the_first_call_names_the_revision_and_all_others_the_commit() {
    let (storage, folder) = (Server::start(), fixtures().join("shards/safetensors"));
    storage.put_folder("files", &folder);
    let (hub, expected) = (
        hub_of(&storage),
        contents(&Reader::open(folder).unwrap()).unwrap(),
    );
    let index = "model.safetensors.index.json";
    for (url, revision) in [
        ("hf://me/model".to_owned(), "main"),
        ("hf://me/model@refs/pr/1".to_owned(), "refs/pr/1"),
        (format!("hf://me/model@refs%2Fpr%2F1/{index}"), "refs/pr/1"),
        (format!("hf://me/model@{COMMIT}/"), COMMIT),
    ] {
        let location = client(&hub).locate(&url).unwrap();
        assert!(contents(&location.open(&Default::default()).unwrap()).unwrap() == expected);
        assert_eq!(location.url_of("a"), format!("hf://me/model@{COMMIT}/a"));
        let asked = hub.take_log();
        assert!(asked[0].path.contains(revision));
        assert!(
            asked[1..].iter().all(|it| it.path.contains(COMMIT)),
            "{url}"
        );
    }
    let message = failure(&client(&hub), "hf://me/model@typo");
    assert!(message.starts_with("hf://me/model@typo: ") && message.contains("RevisionNotFound"));
    hub.hook(|_, _| Reply::text("<html>"));
    assert!(failure(&client(&hub), "hf://me/model").ends_with("check HF_ENDPOINT"));
}

#[test]
fn the_saved_token_and_the_cache_are_those_of_the_hubs_own_client() {
    let (hub, home) = (hub_of(&Server::start()), tempfile::tempdir().unwrap());
    let client = client(&hub).with("HF_HOME", home.path().to_str().unwrap());
    fs::write(home.path().join("token"), "saved\n").unwrap();
    for (variable, value, sent) in [
        ("", "", Some("Bearer saved")),
        ("HF_TOKEN", "given", Some("Bearer given")),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", None),
    ] {
        failure(&client.clone().with(variable, value), "hf://me/model/none");
        assert_eq!(token(&hub.take_log()[0]), sent);
    }

    let offline = client.with("HF_HUB_OFFLINE", "True");
    assert!(failure(&offline, "hf://me/model").contains("hf download me/model"));
    let (cache, (file, expected)) = (
        home.path().join("hub/models--me--model"),
        safetensors(1, 8, 0),
    );
    let snapshot = cache.join("snapshots").join(COMMIT);
    fs::create_dir_all(&snapshot).unwrap();
    fs::create_dir(cache.join("refs")).unwrap();
    fs::write(cache.join("refs/main"), COMMIT).unwrap();
    fs::write(snapshot.join("model.safetensors"), file).unwrap();
    for url in [
        "hf://me/model",
        &format!("hf://me/model@{COMMIT}/model.safetensors"),
    ] {
        assert!(load(&offline, url).unwrap() == expected);
    }
    assert!(failure(&offline, "hf://me/model@other").contains("HF_HUB_OFFLINE"));
    assert!(hub.take_log().is_empty());
}

#[test]
fn a_redirect_is_signed_for_no_range_also_by_its_web_address_and_after_it_has_expired() {
    let (storage, (file, expected)) = (Server::start(), safetensors(4, 1 << 20, 0));
    storage.put("files/model", &file);
    let hub = Server::start();
    let sign_with = |key: &'static str| {
        let answer = answers_for(&storage);
        hub.hook(move |request, _| {
            let reply = answer(request);
            let signed = format!("{}&key={key}", reply.headers["location"]);
            reply.with("location", &signed)
        });
        storage.hook(
            move |request, reply| match request.parameter("key").unwrap() == key {
                true => check_range(request, reply),
                false => Reply::status(403),
            },
        );
    };
    let web = format!("{}/me/model/resolve/main/model", hub.url);
    for (url, calls) in [("hf://me/model/model", 1), (&web, 2)] {
        sign_with("first");
        let reader = open(&client(&hub), url).unwrap();
        assert!(contents(&reader).unwrap() == expected);
        assert_eq!(hub.take_log().len(), calls);
        sign_with("second");
        assert!(contents(&reader).unwrap() == expected);
        assert_eq!(hub.take_log().len(), 1);
    }
}

#[test]
fn a_rate_limit_is_waited_out_unless_that_takes_too_long() {
    let (storage, (file, expected)) = (Server::start(), safetensors(1, 8, 0));
    storage.put("files/model", &file);
    let (hub, answer, count) = (Server::start(), answers_for(&storage), AtomicUsize::new(0));
    let limited = |header| Reply::status(429).with("ratelimit", header);
    // The failure after the wait shows that the wait has not used up the retry.
    hub.hook(move |request, _| match count.fetch_add(1, SeqCst) {
        0 => limited("\"api\";r=9;t=999, \"resolvers\"; r=0; t=0"),
        1 => Reply::status(503),
        _ => answer(request),
    });
    let client = client(&hub).with("ZTENSOR_RETRIES", "1");
    assert!(load(&client, "hf://me/model/model").unwrap() == expected);
    hub.take_log();
    hub.hook(move |_, _| limited("\"api\";r=0;t=3600"));
    assert!(failure(&client, "hf://me/model").contains("takes more in 3600 seconds"));
    assert_eq!(hub.take_log().len(), 1);
}

#[test]
fn a_file_whose_length_a_head_does_not_give_is_asked_for_it() {
    let (storage, folder) = (Server::start(), fixtures().join("shards/safetensors"));
    storage.put_folder("files", &folder);
    let expected = contents(&Reader::open(folder).unwrap()).unwrap();
    for length in ["", "0"] {
        let (hub, answer) = (Server::start(), answers_for(&storage));
        hub.hook(
            move |request, _| match (&*request.method, &*request.query) {
                (_, "") if request.path.ends_with(".json") => Reply {
                    status: 307,
                    ..Reply::text("Redirecting").with("location", "?cache")
                },
                ("HEAD", "cache") => answer(request).with("content-length", length),
                _ => answer(request),
            },
        );
        let url = "hf://me/model/model.safetensors.index.json";
        assert!(load(&client(&hub), url).unwrap() == expected);
    }
}

#[test]
fn a_file_in_the_cache_is_not_fetched_again_if_it_is_the_one_on_the_hub() {
    let (storage, (file, expected)) = (Server::start(), safetensors(2, 1 << 20, 0));
    storage.put("files/model.safetensors", &file);
    let (hub, home) = (hub_of(&storage), tempfile::tempdir().unwrap());
    let client = client(&hub).with("HOME", home.path().to_str().unwrap());
    let client = client.with("NAME", "hf").with("HF_HOME", "~/${NAME}");
    let (other, snapshot) = (safetensors(2, 1 << 20, 1).0, format!("snapshots/{COMMIT}"));
    for (folder, name, bytes, is_used) in [
        (&*snapshot, "model.safetensors", &file[..], true),
        ("blobs", BLOB, &file, true),
        (&snapshot, "model.safetensors", &file[1..], false),
        ("snapshots/older", "model.safetensors", &other, false),
    ] {
        let folder = home.path().join("hf/hub/models--me--model").join(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(name), bytes).unwrap();
        let reader = open(&client, "hf://me/model").unwrap();
        assert!(contents(&reader).unwrap() == expected);
        assert_eq!(storage.take_log().is_empty(), is_used);
        let ignoring = client.clone().with("ZTENSOR_IGNORE_HF_CACHE", "1");
        assert!(load(&ignoring, "hf://me/model").unwrap() == expected);

        fs::write(folder.join(name), [&other[..], b" "].concat()).unwrap();
        let is_changed = matches!(contents(&reader), Err(Error::Changed { .. }));
        assert_eq!(is_changed, is_used);
        assert!(!storage.take_log().is_empty());
    }
}

#[test]
fn a_bucket_has_folders_and_files_that_can_change_but_no_commits() {
    let (storage, (file, expected)) = (Server::start(), safetensors(2, 1 << 20, 0));
    storage.put("blob", &file);
    let (hub, size, blob) = (Server::start(), file.len(), format!("{}/blob", storage.url));
    hub.hook(move |request, _| match (&*request.path, &*request.query) {
        ("api/buckets/me/runs/tree/a/b", "recursive=false") => {
            let entry = |path| json!({"type": "file", "path": path, "size": size});
            Reply::text(json!([entry("a/b/m.safetensors"), entry("a/b2/n.zt")]).to_string())
        }
        ("buckets/me/runs/resolve/a/b/m.safetensors", _) => {
            (Reply::status(302).with("location", &blob)).with("x-linked-size", &size.to_string())
        }
        _ => Reply::status(404),
    });
    let reader = open(&client(&hub), "hf://buckets/me/runs/a/b").unwrap();
    assert!(contents(&reader).unwrap() == expected && reader.skipped().is_empty());
    storage.put("blob", &safetensors(2, 1 << 20, 1).0);
    assert!(matches!(contents(&reader), Err(Error::Changed { .. })));
}
