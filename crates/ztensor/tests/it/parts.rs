//! Checkpoints with a file for each rank, and the archives and folders that models come in.

use std::fs;
use std::io::Cursor;

use tempfile::TempDir;
use ztensor::{Error, Reader, Request, State};

use crate::fixture;
use crate::limits::{limit_of, options};
use crate::supplied::Store;

const JOINED: [&str; 6] = [
    "fsdp/meshes",
    "fsdp/with_tensor_parallel",
    "safetensors_ranks/three",
    "zero/stage1_bf16",
    "zero/stage2_bf16",
    "zero/stage3_bf16",
];

fn copy_of(fixture: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in Store::copy_of(&fixture::path(fixture)).files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

fn refusal(folder: &TempDir) -> String {
    Reader::open(folder).expect_err("it opened").to_string()
}

#[test]
fn any_slice_of_a_joined_tensor_can_be_read() {
    for model in JOINED {
        let reader = Reader::open(fixture::path(model)).unwrap();
        for (name, object) in reader.tensors() {
            let whole = reader.read_data(name).unwrap();
            for (axis, &len) in object.shape.iter().enumerate() {
                if whole.is_empty() {
                    continue;
                }
                let outer: u64 = object.shape[..axis].iter().product();
                let step = whole.len() / (outer * len) as usize;
                for range in (0..len).flat_map(|start| [start..start + 1, start..len]) {
                    let bytes = range.start as usize * step..range.end as usize * step;
                    let blocks = whole.chunks(len as usize * step);
                    let expected = Vec::from_iter(blocks.map(|it| &it[bytes.clone()])).concat();
                    let request = Request::new(name).range(axis, range.clone());
                    let found = reader.request([request]).unwrap().load().unwrap();
                    assert_eq!(
                        found[0].bytes(),
                        expected,
                        "{model} {name} {axis} {range:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn limits_hold_for_joined_models_and_tar_archives() {
    for model in JOINED.into_iter().chain(["tar/plain.nemo"]) {
        let refused_by = |change| limit_of(options(change).open(fixture::path(model)));
        let found = [
            refused_by(|it| it.tensor_count = 2),
            refused_by(|it| it.rank = 1),
            refused_by(|it| it.header_bytes = 400),
        ];
        assert_eq!(found, ["tensor_count", "rank", "header_bytes"], "{model}");
    }
}

#[test]
fn tensors_keep_the_order_of_the_state_dict() {
    let names = |model: &str| {
        let reader = Reader::open(fixture::path(model)).unwrap();
        Vec::from_iter(reader.tensors().keys()).join(" ")
    };
    assert_eq!(
        names("fsdp/with_tensor_parallel"),
        "steps 0.weight 0.bias 1.weight"
    );
    assert_eq!(
        names("zero/stage3"),
        "scale count 0.weight 1.weight 1.bias 2.weight 2.bias"
    );
}

#[test]
fn files_by_rank_keep_their_state() {
    let reader = Reader::open(fixture::path("fsdp/meshes")).unwrap();
    let state = reader.state();
    let joined = state.get("model").and_then(|it| it.get("hybrid"));
    assert!(matches!(joined, Some(State::Tensor(it)) if it.name == "model.hybrid"));
    assert!(Reader::open(fixture::path("fsdp/two")).unwrap().is_flat());

    for (second, notes) in [("training.pt", 0), ("flat.pt", 0), ("other", 1)] {
        let folder = tempfile::tempdir().unwrap();
        let rank = |rank: u32| (folder.path()).join(format!("model_world_size_2_rank_{rank}.pt"));
        fs::copy(fixture::path("state/training.pt"), rank(0)).unwrap();
        let bytes = fs::read(fixture::path("state").join(second)).unwrap_or_else(|_| {
            // The legacy layout has no CRC that a change of its step would break.
            let mut bytes = fs::read(fixture::path("state/training_legacy.pt")).unwrap();
            let key = bytes.windows(4).position(|it| it == b"step").unwrap();
            let step = bytes[key..].windows(2).position(|it| it == b"K\x64");
            bytes[key + step.unwrap() + 1] += 1;
            bytes
        });
        fs::write(rank(1), bytes).unwrap();
        let reader = Reader::open(&folder).unwrap();
        assert_eq!(reader.state().get("step"), Some(&State::Int(100)));
        let skipped = reader.skipped().iter();
        let found = skipped.filter(|it| it.name == "(other ranks)");
        assert_eq!(found.count(), notes, "{second}");
    }
}

#[test]
fn the_positions_of_parts_are_not_metadata_of_the_model() {
    let reader = Reader::open(fixture::path("safetensors_ranks/three")).unwrap();
    assert_eq!(Vec::from_iter(reader.attributes().keys()), ["format"]);
}

#[test]
fn files_of_different_saves_are_not_joined() {
    let step = copy_of("zero/stage3/global_step1");
    let name = "zero_pp_rank_1_mp_rank_00_optim_states.pt";
    fs::copy(
        step.path().join(name),
        step.path().join(name.replace("rank_1", "rank_2")),
    )
    .unwrap();
    assert!(refusal(&step).contains("not all from the same save"));

    // The same rank twice covers half of each tensor.
    let ranks = copy_of("fsdp/two");
    let name = |rank: u32| (ranks.path()).join(format!("model_world_size_2_rank_{rank}.pt"));
    fs::copy(name(0), name(1)).unwrap();
    assert!(refusal(&ranks).contains("incomplete"));

    let ranks = copy_of("fsdp/other_names");
    fs::remove_file(ranks.path().join("step9-rank01.pth")).unwrap();
    assert!(refusal(&ranks).contains("incomplete"));
}

#[test]
fn damage_in_the_last_rank_fails_its_checksum() {
    let folder = copy_of("zero/stage3/global_step1");
    let weight = Reader::open(&folder).unwrap().read_data("1.bias").unwrap();
    let path = (folder.path()).join("zero_pp_rank_1_mp_rank_00_optim_states.pt");
    let mut bytes = fs::read(&path).unwrap();
    let last = &weight[weight.len() - 8..];
    let at = bytes.windows(8).position(|window| window == last).unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
    let verified = Reader::open(&folder).unwrap().verify("1.bias");
    assert!(matches!(verified, Err(Error::ChecksumMismatch { .. })));
}

#[test]
fn weights_beside_latest_come_first_or_stand_in_for_a_deleted_step() {
    let folder = copy_of("zero/stage3");
    let other = fixture::path("same_tensors/model.safetensors");
    let reader = Reader::open(&other).unwrap();
    let has_other = || Reader::open(&folder).unwrap().keys() == reader.keys();
    fs::copy(&other, folder.path().join("model.safetensors")).unwrap();
    assert!(has_other());
    fs::rename(
        folder.path().join("model.safetensors"),
        folder.path().join("ema.safetensors"),
    )
    .unwrap();
    assert!(!has_other());
    fs::remove_dir_all(folder.path().join("global_step1")).unwrap();
    assert!(has_other());
}

#[test]
fn a_tar_archive_that_is_cut_anywhere_is_refused() {
    let bytes = fs::read(fixture::path("tar/plain.nemo")).unwrap();
    // Its second block of zeros is not needed.
    for len in (300..bytes.len() - 512).step_by(53) {
        let message = Reader::new(Cursor::new(&bytes[..len])).unwrap_err();
        assert!(
            message.to_string().contains("truncated"),
            "{len}: {message}"
        );
    }
}

#[test]
fn a_tensor_in_a_plain_tar_archive_can_be_viewed() {
    let reader = Reader::open(fixture::path("tar/plain.nemo")).unwrap();
    assert_eq!(reader.view("b").unwrap(), reader.read_data("b").unwrap());
}

#[test]
fn safetensors_parts_say_how_many_ranks_they_were_joined_from() {
    let ranks = copy_of("safetensors_ranks/three");
    let last = "shard-00003-model-00001-of-00002.safetensors";
    fs::remove_file(ranks.path().join(last)).unwrap();
    let reader = Reader::open(&ranks).unwrap();
    assert!(reader.skipped()[0].reason.contains("more than 2,"));
}
