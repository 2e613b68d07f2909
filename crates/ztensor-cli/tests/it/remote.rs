//! Every command takes a URL.

use std::fs;
use std::path::Path;

use crate::server::Server;
use crate::{command, fixture, zt};

const MODEL: &str = "same_tensors/model.safetensors";

#[test]
fn every_command_reads_a_url_and_prints_no_secret() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    server.put_folder("m", &fixture("same_tensors"));
    let plain = format!("{}/m/model.pt", server.url);
    let signed = plain.replace("//", "//me:SECRET@") + "?signature=SECRET";
    let (local, other) = (fixture(MODEL), fixture("torch/views.pt"));
    let output = folder.path().join("out.zt");
    for (arguments, status, names_it) in [
        (&["info"][..], 0, true),
        (&["info", "--json", "--sha256"], 0, false),
        (&["verify"], 0, true),
        (&["diff", local.to_str().unwrap()], 0, false),
        (&["diff", other.to_str().unwrap()], 1, true),
        (&["convert", "-o", output.to_str().unwrap()], 0, false),
        (&["convert", local.to_str().unwrap(), "-o"], 1, true),
    ] {
        let run = zt(arguments, Path::new(&signed));
        let said = run.stdout + &run.stderr;
        assert_eq!(run.status, Some(status), "{said}");
        assert!(!said.contains("SECRET"), "{said}");
        assert!(!names_it || said.contains(&plain), "{said}");
    }
    assert_eq!(
        zt(&["diff", local.to_str().unwrap()], &output).status,
        Some(0)
    );
}

#[test]
fn a_local_file_with_the_name_of_the_remote_one_is_no_input() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    server.put(
        "bucket/model.zt",
        &fs::read(fixture("same_tensors/model.pt")).unwrap(),
    );
    fs::write(folder.path().join("model.zt"), "old").unwrap();
    let mut convert = command(
        &["convert", "-o", "model.zt"],
        Path::new("s3://bucket/model.zt"),
    );
    let run = (convert.envs(server.s3_variables()).current_dir(&folder)).output();
    assert!(run.unwrap().status.success());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_url_that_is_mistyped_or_misplaced_shows_no_secret() {
    let server = Server::start();
    let url = server.url.replace("//", "//me:SECRET@") + "/m.zt?signature=SECRET";
    let local = fixture(MODEL);
    for (arguments, url) in [
        (&["info"][..], format!(" {url}")),
        (&["info"], url.replace("//", "/")),
        (&["info"], url.replace("http://", "")),
        (&["info"], format!("/tmp/{url}")),
        (&["info", "m.zt"], url.clone()),
        (&["info", "m.zt"], format!("--limit={url}")),
        (
            &["convert", local.to_str().unwrap(), "-o"],
            format!(" {url}"),
        ),
        (&[], url.clone()),
    ] {
        let run = zt(arguments, Path::new(&url));
        let said = run.stdout + &run.stderr;
        assert!(
            said.contains("127.0.0.1") && !said.contains("SECRET"),
            "{said}"
        );
    }
    assert!(server.take_log().is_empty());
}

#[test]
fn a_folder_in_a_bucket_is_converted_with_its_other_files() {
    use crate::folders::{CONVERTED, checkpoint, files_in};
    let (server, parent) = (Server::start(), tempfile::tempdir().unwrap());
    let input = checkpoint(parent.path());
    for name in files_in(&input) {
        server.put(
            &format!("bucket/m/{name}"),
            &fs::read(input.join(&name)).unwrap(),
        );
    }
    let mut convert = command(&["convert", "-o", "out/"], Path::new("s3://bucket/m/"));
    let run = (convert.envs(server.s3_variables()).current_dir(&parent)).output();
    assert_eq!(files_in(&parent.path().join("out")), CONVERTED, "{run:?}");
    let optimizer = |folder| fs::read(parent.path().join(folder).join("optimizer.pt")).unwrap();
    assert_eq!(optimizer("out"), optimizer("in"));
}
