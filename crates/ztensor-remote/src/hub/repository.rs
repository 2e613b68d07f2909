//! What an `hf://` URL names.

use std::io;
use std::path::{Component, Path};

use percent_encoding::percent_decode_str;

use crate::failure::invalid;

pub(super) const MODELS: &str = "models";
/// Plain storage, which has no revisions.
pub(super) const BUCKETS: &str = "buckets";

/// `[KIND/]OWNER/REPO[@REVISION][/FILE]`
pub(super) struct Repository {
    pub(super) kind: &'static str,
    pub(super) owner: String,
    pub(super) name: String,
    pub(super) revision: Option<String>,
    pub(super) file: String,
}

impl Repository {
    pub(super) fn parse(place: &str) -> io::Result<Self> {
        let with_kind = |kind| Some((kind, place.strip_prefix(kind)?.strip_prefix('/')?));
        let kinds = [MODELS, "datasets", "spaces", "kernels", BUCKETS];
        let (kind, place) = (kinds.into_iter().find_map(with_kind)).unwrap_or((MODELS, place));
        let mut steps = place.split('/');
        let mut next = || steps.next().unwrap_or_default();
        let (owner, name) = (next(), next());
        let (name, revision) = match name.split_once('@') {
            // Only pull requests and conversions, such as `refs/pr/1`, may keep their slashes.
            Some((name, "refs")) => (name, Some(format!("refs/{}/{}", next(), next()))),
            Some((name, it)) => (
                name,
                Some(percent_decode_str(it).decode_utf8_lossy().into()),
            ),
            None => (name, None),
        };
        let file = Vec::from_iter(steps).join("/");

        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        let stays_inside = |path: &str| {
            let mut steps = Path::new(path).components();
            steps.all(|step| matches!(step, Component::Normal(_)))
        };
        let is_name = |it: &str| !it.is_empty() && stays_inside(it);
        let are_names = [owner, name]
            .iter()
            .all(|it| is_name(it) && it.bytes().all(is_plain));
        if !(are_names && revision.as_deref().is_none_or(is_name) && stays_inside(&file)) {
            return Err(invalid("expected hf://OWNER/REPO[@REVISION][/FILE]"));
        }
        if kind == BUCKETS && revision.is_some() {
            return Err(invalid("a bucket has no revisions"));
        }
        Ok(Self {
            kind,
            owner: owner.to_owned(),
            name: name.to_owned(),
            revision,
            file,
        })
    }

    pub(super) fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or("main")
    }
}
