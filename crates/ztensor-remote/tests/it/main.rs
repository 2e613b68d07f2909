//! Reads models from a server within the test. Only `real` needs any other.

mod faults;
mod hub;
mod reading;
mod real;
mod s3;
mod server;
mod versions;
mod zarr;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ztensor::{
    Checkpoint, Compression, DType, FileFormat, NewTensor, ReadOptions, Reader, SaveOptions,
};
use ztensor_remote::Client;

use server::Server;

type Contents = BTreeMap<String, Vec<Vec<u8>>>;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../ztensor/tests/fixtures")
}

/// A client that knows no store and no hub but `server`.
fn client(server: &Server) -> Client {
    let variables = server.s3_variables().into_iter();
    let client = variables.fold(Client::new(), |client, it| client.with(it.0, it.1));
    client.with("HF_ENDPOINT", &server.url)
}

/// `a/model` over HTTP and as S3.
fn both_urls(server: &Server) -> [String; 2] {
    [format!("{}/a/model", server.url), "s3://a/model".into()]
}

fn open(client: &Client, url: &str) -> ztensor::Result<Reader> {
    client.open(url, &ReadOptions::new())
}

fn contents(reader: &Reader) -> ztensor::Result<Contents> {
    let tensors = reader.load_all()?;
    let entries = tensors.iter().map(|tensor| {
        let roles = tensor.object().components.iter();
        let parts = roles.map(|(role, _)| tensor.component(role).unwrap().to_vec());
        (tensor.name().to_owned(), parts.collect())
    });
    Ok(entries.collect())
}

fn load(client: &Client, url: &str) -> ztensor::Result<Contents> {
    contents(&open(client, url)?)
}

fn failure(client: &Client, url: &str) -> String {
    let error = load(client, url).map(drop).unwrap_err();
    assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    error.to_string()
}

/// A file of `count` tensors of `len` bytes, named by their numbers, and what it holds.
fn model_as(options: SaveOptions, count: usize, len: usize, seed: usize) -> (Vec<u8>, Contents) {
    let pattern = Vec::from_iter((seed..seed + 65_521).map(|at| (at * at % 65_521 % 61) as u8));
    let bytes = pattern.repeat(count * len / pattern.len() + 1);
    let tensors = bytes.chunks(len).take(count).enumerate();
    let tensors = Contents::from_iter(tensors.map(|it| (it.0.to_string(), vec![it.1.to_vec()])));
    let (mut model, mut file) = (Checkpoint::new(), Vec::new());
    for (name, parts) in &tensors {
        model.push(NewTensor::from_bytes(
            name,
            &[len as u64],
            DType::I8,
            &parts[0][..],
        ));
    }
    options.save_to(&model, &mut file).unwrap();
    drop(model);
    (file, tensors)
}

fn safetensors(count: usize, len: usize, seed: usize) -> (Vec<u8>, Contents) {
    let options = SaveOptions::new().format(FileFormat::SafeTensors);
    model_as(options, count, len, seed)
}

fn zt(count: usize, len: usize, compression: Compression) -> (Vec<u8>, Contents) {
    let options = SaveOptions::new().format(FileFormat::Zt);
    let options = options
        .compress(compression)
        .checksum(ztensor::Checksum::Crc32c);
    model_as(options, count, len, 0)
}
