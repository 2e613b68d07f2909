//! `hf://`, against a server that answers as the hub does.

use std::fs;

use serde_json::json;
use ztensor::Reader;

use crate::server::{Reply, Request, Server};
use crate::{client, contents, failure, fixtures, load, open, safetensors, zt};

const COMMIT: &str = "0123456789012345678901234567890123456789";

/// The hub for `me/model`, whose files lie in `storage`. It redirects to there, but serves JSON
/// itself, and lists two entries a page.
fn hub_of(storage: &Server) -> Server {
    let (hub, storage) = (Server::start(), storage.clone());
    hub.hook(move |request, _| {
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
            let target = format!("{}/files/{name}?signature=hunter2", storage.url);
            let redirect = Reply::status(302).with("location", &target);
            let size = file.body.len().to_string();
            return redirect
                .with("x-repo-commit", COMMIT)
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
    });
    hub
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
