//! Converting and verifying a model's whole folder.

use std::fs;
use std::path::{Path, PathBuf};

use crate::convert::{convert, small_model};
use crate::{fixture, hashed_info, zt};

/// A trainer's checkpoint, with its model in two formats.
pub fn checkpoint(parent: &Path) -> PathBuf {
    let folder = parent.join("in");
    for below in ["tokenizer", ".git"] {
        fs::create_dir_all(folder.join(below)).unwrap();
    }
    small_model(&folder, "model.safetensors");
    for name in ["pytorch_model.bin", "optimizer.pt", "scheduler.pt"] {
        fs::copy(fixture("torch/views.pt"), folder.join(name)).unwrap();
    }
    for name in ["config.json", "tokenizer/vocab.bin", ".git/HEAD"] {
        fs::write(folder.join(name), format!("the text of {name}")).unwrap();
    }
    folder
}

pub fn files_in(folder: &Path) -> Vec<String> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name();
    let paths = entries.into_iter().map(|entry| entry.unwrap().into_path());
    let name = |path: PathBuf| path.strip_prefix(folder).unwrap().display().to_string();
    paths.filter(|path| path.is_file()).map(name).collect()
}

pub const CONVERTED: [&str; 5] = [
    "config.json",
    "model.zt",
    "optimizer.pt",
    "scheduler.pt",
    "tokenizer/vocab.bin",
];

#[test]
fn a_folder_gets_new_weights_and_its_other_files() {
    let parent = tempfile::tempdir().unwrap();
    let input = checkpoint(parent.path());
    let (output, back) = (input.join("planes/"), parent.path().join("back/"));
    for _ in 0..2 {
        let run = convert(&input, &output, &["--planes"]);
        assert!(
            run.stderr.contains("pytorch_model.bin is not copied"),
            "{}",
            run.stderr
        );
        assert_eq!(files_in(&output), CONVERTED);
    }
    assert_eq!(
        fs::read(output.join("config.json")).unwrap(),
        b"the text of config.json"
    );

    assert_eq!(
        convert(&output, &back, &["--max-shard-size", "1.5kB"]).status,
        Some(0)
    );
    assert_eq!(hashed_info(&back)["attributes"]["format"], "pt");
    assert_eq!(
        zt(&["diff", input.to_str().unwrap()], &back).status,
        Some(0)
    );
    // The folder would go on loading the weights that are there.
    for (to, cause) in [
        (&back, "a loader could take this"),
        (&input, "this is the input"),
    ] {
        let before = files_in(to);
        let run = convert(&input, to, &[]);
        assert!(
            run.status == Some(1) && run.stderr.contains(cause),
            "{}",
            run.stderr
        );
        assert_eq!(files_in(to), before);
    }
}

#[test]
fn each_model_of_a_pipeline_stays_in_its_folder() {
    let parent = tempfile::tempdir().unwrap();
    let (input, output) = (parent.path().join("in"), parent.path().join("out/"));
    for (part, name) in [("unet", "diffusion_pytorch_model"), ("encoder", "model")] {
        fs::create_dir_all(input.join(part)).unwrap();
        let mut model = ztensor::Checkpoint::new();
        model.add("w", &[1], &[1f32]);
        model.set_attribute("part", part);
        model
            .save(input.join(format!("{part}/{name}.safetensors")))
            .unwrap();
    }
    let index = r#"{"unet": ["a", "B"], "encoder": ["a", "C"]}"#;
    fs::write(input.join("model_index.json"), index).unwrap();
    let run = convert(&input, &output, &["--select", "unet"]);
    assert!(run.stderr.contains("several models") && !output.exists());
    assert_eq!(convert(&input, &output, &[]).status, Some(0));
    for part in ["unet", "encoder"] {
        assert_eq!(hashed_info(&output.join(part))["attributes"]["part"], part);
    }
    assert_eq!(
        files_in(&output),
        [
            "encoder/model.zt",
            "model_index.json",
            "unet/diffusion_pytorch_model.zt"
        ]
    );
    assert_eq!(
        zt(&["diff", input.to_str().unwrap()], &output).status,
        Some(0)
    );
}

#[test]
fn a_folder_is_sound_only_if_all_its_tensor_files_are() {
    let parent = tempfile::tempdir().unwrap();
    let folder = checkpoint(parent.path());
    let run = zt(&["verify"], &folder);
    assert!(
        run.stdout
            .contains("3 other tensor files ok; 1 file not checked"),
        "{}",
        run.stderr
    );
    let whole = fs::read(folder.join("optimizer.pt")).unwrap();
    for name in ["optimizer.pt", "scheduler.pt", "pytorch_model.bin"] {
        for damaged in [&whole[..whole.len() / 2], &[], &[0; 100]] {
            fs::write(folder.join(name), damaged).unwrap();
            let run = zt(&["verify"], &folder);
            assert!(
                run.status == Some(1) && run.stderr.contains(name),
                "{}",
                run.stderr
            );
        }
        fs::write(folder.join(name), &whole).unwrap();
    }
    fs::rename(
        small_model(&folder, "m.zt"),
        folder.join("model.safetensors"),
    )
    .unwrap();
    assert!(
        zt(&["verify"], &folder)
            .stderr
            .contains("but this one holds zt")
    );
}

#[test]
fn one_ranks_file_beside_the_model_has_its_crcs_checked() {
    for name in [
        "fsdp/two/optim_world_size_2_rank_1.pt",
        "zero/stage3/global_step1/zero_pp_rank_1_mp_rank_00_optim_states.pt",
    ] {
        let folder = tempfile::tempdir().unwrap();
        small_model(folder.path(), "model.safetensors");
        let (path, mut bytes) = (
            folder.path().join("rank.pt"),
            fs::read(fixture(name)).unwrap(),
        );
        fs::write(&path, &bytes).unwrap();
        let run = zt(&["verify"], folder.path());
        assert!(
            run.stdout.contains("1 other tensor file ok"),
            "{}",
            run.stderr
        );

        // A member's data follows its name and its extra field.
        let end = bytes.windows(7).position(|it| it == b"/data/0").unwrap() + 7;
        let extra = u16::from_le_bytes([bytes[end + 2], bytes[end + 3]]);
        bytes[end + 4 + usize::from(extra)] ^= 1;
        fs::write(&path, &bytes).unwrap();
        let run = zt(&["verify"], folder.path());
        assert_eq!(run.status, Some(1), "{name}");
        assert!(run.stderr.contains("checksum mismatch"), "{}", run.stderr);
    }
}

#[test]
fn files_that_were_opened_only_to_find_the_model_are_copied() {
    let parent = tempfile::tempdir().unwrap();
    let input = parent.path().join("in");
    fs::create_dir(&input).unwrap();
    small_model(&input, "net.zt");
    fs::write(input.join("labels.pkl"), b"\x80\x02]q\x00K\x01a.").unwrap();
    fs::write(input.join("vocab.bin"), "the words of a model").unwrap();
    let projectors = ["a-eyes.gguf", "mmproj-early.gguf", "model.zt"];
    for (at, (from, files)) in [
        (input, &["labels.pkl", "model.zt", "vocab.bin"][..]),
        (fixture("repositories/vision"), &projectors),
        (fixture("ocdbt/zarr2"), &["_strings.json", "model.zt"]),
        (
            fixture("tensorflow/saved_model"),
            &["fingerprint.pb", "model.zt", "saved_model.pb"],
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let output = parent.path().join(format!("{at}/"));
        let run = convert(&from, &output, &[]);
        assert_eq!(files_in(&output), files, "{}", run.stderr);
    }
}

#[test]
#[cfg(unix)]
fn a_private_file_stays_private() {
    use std::os::unix::fs::PermissionsExt;
    let parent = tempfile::tempdir().unwrap();
    let (input, output) = (checkpoint(parent.path()), parent.path().join("out/"));
    fs::set_permissions(input.join("config.json"), fs::Permissions::from_mode(0o400)).unwrap();
    convert(&input, &output, &[]);
    let copy = fs::metadata(output.join("config.json")).unwrap();
    assert_eq!(copy.permissions().mode() & 0o777, 0o600);
}
