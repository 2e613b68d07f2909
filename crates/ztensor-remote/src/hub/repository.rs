//! What an `hf://` URL names, and where the hub's own client keeps it.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use percent_encoding::percent_decode_str;

use crate::failure::invalid;
use crate::settings::Variables;

pub(super) const MODELS: &str = "models";

/// `[datasets/|spaces/]OWNER/REPO[@REVISION][/FILE]`
pub(crate) struct Repository {
    pub(super) kind: &'static str,
    pub(super) owner: String,
    pub(super) name: String,
    pub(super) revision: Option<String>,
    pub(super) file: String,
}

impl Repository {
    pub(crate) fn parse(place: &str) -> io::Result<Self> {
        let with_kind = |kind| Some((kind, place.strip_prefix(kind)?.strip_prefix('/')?));
        let kinds = [MODELS, "datasets", "spaces"];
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

    /// Its copy in the cache, if the hub must not be asked.
    pub(crate) fn offline(&self, variables: &Variables) -> io::Result<Option<PathBuf>> {
        if !is_offline(variables) {
            return Ok(None);
        }
        let (kind, owner, name) = (self.kind, &self.owner, &self.name);
        let named = variables
            .get("HF_HUB_CACHE")
            .or(variables.get("HUGGINGFACE_HUB_CACHE"));
        let cache = named
            .map(PathBuf::from)
            .or_else(|| Some(home(variables)?.join("hub")));
        let copy = cache.map(|cache| {
            let folder = cache.join(format!("{kind}--{owner}--{name}"));
            let commit = fs::read_to_string(folder.join("refs").join(self.revision()));
            let commit = commit.as_deref().map_or(self.revision(), str::trim);
            let mut path = folder.join("snapshots").join(commit);
            path.extend(Path::new(&self.file));
            path
        });
        let message = format!(
            "HF_HUB_OFFLINE is set, and this is not in the Hugging Face cache; unset it, or first \
             run `hf download {owner}/{name}`"
        );
        let copy = copy.filter(|path| path.exists());
        (copy.map(Some)).ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, message))
    }
}

pub(super) fn is_offline(variables: &Variables) -> bool {
    variables.is_on("HF_HUB_OFFLINE") || variables.is_on("TRANSFORMERS_OFFLINE")
}

/// The token in the variables, or else the one that `hf auth login` has saved.
pub(super) fn token(variables: &Variables) -> Option<String> {
    let saved = || {
        let named = variables.get("HF_TOKEN_PATH").map(PathBuf::from);
        let path = named.or_else(|| Some(home(variables)?.join("token")))?;
        Some(fs::read_to_string(path).ok()?.trim().to_owned())
    };
    let given = variables
        .get("HF_TOKEN")
        .or(variables.get("HUGGING_FACE_HUB_TOKEN"));
    let token = given.map(str::to_owned).or_else(saved);
    token.filter(|it| !it.is_empty() && !variables.is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}

fn home(variables: &Variables) -> Option<PathBuf> {
    let path = |name| variables.get(name).map(PathBuf::from);
    let cache = || path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
    path("HF_HOME").or_else(|| Some(cache()?.join("huggingface")))
}
