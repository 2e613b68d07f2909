//! Small text files that say which sub-folder holds the model.

use super::folder::Folder;
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::framing::json::without_mark;

/// DeepSpeed names its last step in this file.
pub(super) const LATEST: &str = "latest";
/// Longer than the name of any folder.
pub(super) const MAX_LEN: u64 = 1024;

/// The step that `latest` names.
pub(super) fn latest_step(top: &Folder, builder: &mut Builder) -> Outcome<Folder> {
    follow(top, LATEST, top, builder)
}

/// For a repository's folder in the Hugging Face cache, the snapshot that it stands for.
pub(super) fn snapshot(top: &Folder, builder: &mut Builder) -> Outcome<Option<Folder>> {
    let has = |name: &str| top.folders().any(|it| it == name);
    if !has("snapshots") || !has("refs") && !has("blobs") || !top.named_candidates().is_empty() {
        return Ok(None);
    }
    let snapshots = Folder::list(top.path.join("snapshots"), builder)?;
    if has("refs") && Folder::list(top.path.join("refs"), builder)?.has_file("main") {
        return follow(top, "refs/main", &snapshots, builder).map(Some);
    }
    // A download of a commit, a tag or another branch leaves no `refs/main`.
    match Vec::from_iter(snapshots.folders())[..] {
        [only] => Folder::list(snapshots.path.join(only), builder).map(Some),
        ref all => Err(Fault::malformed(format_args!(
            "this cached repository has no \"refs/main\" to choose among its {} snapshots; open \
             one of the folders in \"snapshots\"",
            all.len()
        ))),
    }
}

/// The folder in `parent` that a file of `top` names.
fn follow(top: &Folder, file: &str, parent: &Folder, builder: &mut Builder) -> Outcome<Folder> {
    let input = top.open(file, builder)?;
    let text = input.read(0, input.len().min(MAX_LEN), "its text")?;
    let name = String::from_utf8_lossy(without_mark(&text).trim_ascii());
    if !parent.folders().any(|it| it == name) {
        return Err(Fault::malformed(format_args!(
            "the model is incomplete: {file:?} names the folder {name:?}, which is missing"
        )));
    }
    Folder::list(parent.path.join(&*name), builder)
}
