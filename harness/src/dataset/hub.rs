//! Finding a model by its Hugging Face name, in the cache that the hub's own client fills.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::remote;

/// The model that the user means by `given`, where relative paths start at `folder`.
///
/// `OWNER/REPO` is that model's copy in the cache, unless there is such a path.
pub fn find_model(given: &Path, folder: &Path) -> Result<PathBuf> {
    if ztensor::is_url(given) {
        return Ok(remote::local_path(given)?.unwrap_or_else(|| given.to_owned()));
    }
    let local = folder.join(given);
    let Some(name) = repository(given).filter(|_| local.symlink_metadata().is_err()) else {
        return Ok(local);
    };
    let cache = cache_folder().context("there is no Hugging Face cache; set HF_HOME")?;
    snapshot(&cache, name).map(weights).with_context(|| {
        format!(
            "{name} is neither a file nor a model in the Hugging Face cache ({}); \
             download it with `hf download {name}`",
            cache.display()
        )
    })
}

/// A repository that holds only an ONNX export keeps it in a folder, beside its quantized variants.
fn weights(snapshot: PathBuf) -> PathBuf {
    let export = snapshot.join("onnx/model.onnx");
    match export.is_file() && ztensor::Reader::open(&snapshot).is_err() {
        true => export,
        false => snapshot,
    }
}

fn repository(given: &Path) -> Option<&str> {
    let is_name = |part: &str| {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        part.starts_with(|c: char| c.is_ascii_alphanumeric()) && part.chars().all(plain)
    };
    let name = given.to_str()?;
    let (owner, repository) = name.split_once('/')?;
    (is_name(owner) && is_name(repository)).then_some(name)
}

fn cache_folder() -> Option<PathBuf> {
    let set = |name| {
        let value = |name: &str| env::var(name).ok().filter(|it| !it.is_empty());
        let path = value(name)?;
        let path = shellexpand::full_with_context_no_errors(&path, || value("HOME"), value);
        Some(PathBuf::from(&*path))
    };
    let user_cache = || set("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
    let home = || set("HF_HOME").or_else(|| Some(user_cache()?.join("huggingface")));
    let named = set("HF_HUB_CACHE").or_else(|| set("HUGGINGFACE_HUB_CACHE"));
    named.or_else(|| Some(home()?.join("hub")))
}

/// The snapshot of the main branch, or else the one that was fetched last.
fn snapshot(cache: &Path, name: &str) -> Option<PathBuf> {
    let model = cache.join(format!("models--{}", name.replace('/', "--")));
    let snapshots = model.join("snapshots");
    let main = fs::read_to_string(model.join("refs/main")).ok();
    let main = main.map(|commit| snapshots.join(commit.trim()));
    main.filter(|folder| folder.is_dir()).or_else(|| {
        let all = fs::read_dir(snapshots).ok()?.flatten();
        Some(
            all.max_by_key(|it| it.metadata().and_then(|it| it.modified()).ok())?
                .path(),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_owner_and_a_name_mean_a_repository() {
        let names = ["a/b-1.5", "./b", "../b", "a/b/c", "/a", "a", "a/"];
        let found = names.map(|name| repository(Path::new(name)).is_some());
        assert_eq!(found, [true, false, false, false, false, false, false]);
    }

    #[test]
    fn an_onnx_export_is_the_model_only_where_there_is_no_other() {
        let snapshot = tempfile::tempdir().unwrap();
        let (folder, export) = (snapshot.path(), snapshot.path().join("onnx/model.onnx"));
        fs::create_dir(folder.join("onnx")).unwrap();
        fs::write(&export, "").unwrap();
        assert_eq!(weights(folder.into()), export);
        let mut writer = ztensor::Writer::create(folder.join("model.zt")).unwrap();
        writer.add("w", &[1], &[1.0_f32]).unwrap();
        writer.finish().unwrap();
        assert_eq!(weights(folder.into()), folder);
    }

    #[test]
    fn the_main_branch_wins_over_other_snapshots() {
        let cache = tempfile::tempdir().unwrap();
        let model = cache.path().join("models--a--b");
        assert_eq!(snapshot(cache.path(), "a/b"), None);
        fs::create_dir_all(model.join("snapshots/one")).unwrap();
        assert_eq!(
            snapshot(cache.path(), "a/b"),
            Some(model.join("snapshots/one"))
        );
        for folder in ["snapshots/main", "snapshots/two", "refs"] {
            fs::create_dir(model.join(folder)).unwrap();
        }
        fs::write(model.join("refs/main"), "main\n").unwrap();
        assert_eq!(
            snapshot(cache.path(), "a/b"),
            Some(model.join("snapshots/main"))
        );
    }
}
