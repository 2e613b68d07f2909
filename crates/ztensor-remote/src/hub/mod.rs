//! `hf://`: one commit of a repository, or a bucket, on the Hugging Face hub.

mod cache;
mod repository;

use std::io;
use std::sync::OnceLock;

use http::header::{CONTENT_LENGTH, ETAG, LINK};
use http::{HeaderValue, Method};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;
use ztensor::{SourceEntry, SourceFile};

use crate::failure::{Hints, invalid};
use crate::files::Files;
use crate::object::Object;
use crate::settings::Variables;
use crate::transport::{Transport, header, is_encoded};
use crate::web::{LINKED_SIZE, Site};
use cache::Cache;
pub(crate) use cache::offline_copy;
use repository::{BUCKETS, MODELS, Repository};

const ENDPOINT: &str = "https://huggingface.co";
/// A page of a listing has up to a thousand entries.
const MAX_PAGES: usize = 1000;
const WITH_TOKEN: Hints = Hints {
    denied: "check the repository's name, that HF_TOKEN is valid and may read it, and that you \
             have accepted its terms if it is gated",
    missing: "check the names of the repository, the revision and the file",
};
const WITHOUT_TOKEN: Hints = Hints {
    denied: "check the repository's name, and set HF_TOKEN if it is private or gated",
    ..WITH_TOKEN
};

pub(crate) struct Hub {
    site: Site,
    endpoint: Url,
    repository: Repository,
    cache: Option<Cache>,
    /// What the revision stood for when the hub was first asked.
    commit: OnceLock<String>,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct Entry {
    r#type: String,
    path: String,
    #[serde(default)]
    size: u64,
}

impl Hub {
    /// Takes what follows `hf://`, and also gives the file's name in the repository.
    pub(crate) fn at(
        place: &str,
        variables: &Variables,
        transport: Transport,
    ) -> io::Result<(Self, String)> {
        let repository = Repository::parse(place)?;
        if cache::is_offline(variables) {
            return Err(invalid("HF_HUB_OFFLINE is set, so the hub cannot be asked"));
        }
        let endpoint = Url::parse(variables.get("HF_ENDPOINT").unwrap_or(ENDPOINT)).ok();
        let endpoint = endpoint
            .filter(|it| ["http", "https"].contains(&it.scheme()))
            .ok_or_else(|| invalid(format!("HF_ENDPOINT must be a URL such as {ENDPOINT}")))?;
        let bearer = |token| {
            let mut value = HeaderValue::try_from(format!("Bearer {token}"))
                .map_err(|_| invalid("HF_TOKEN must be one line of text"))?;
            value.set_sensitive(true);
            io::Result::Ok((endpoint.origin(), value))
        };
        let token = cache::token(variables).map(bearer).transpose()?;
        let site = Site {
            transport,
            hints: token.as_ref().map_or(WITHOUT_TOKEN, |_| WITH_TOKEN),
            token,
        };
        let revision = Some(repository.revision().to_owned()).filter(|it| is_hash(it));
        let file = repository.file.clone();
        let hub = Self {
            site,
            endpoint,
            commit: revision.map_or_else(OnceLock::new, OnceLock::from),
            cache: Cache::of(&repository, variables)
                .filter(|_| !variables.is_on("ZTENSOR_IGNORE_HF_CACHE")),
            repository,
        };
        Ok((hub, file))
    }

    /// `PREFIX/OWNER/REPO/ACTION/REVISION/PATH` at the endpoint, at the commit once that is known.
    fn endpoint_url(&self, prefix: &[&str], action: &str, path: &str) -> Url {
        let Repository { owner, name, .. } = &self.repository;
        let revision = (self.commit.get()).map_or(self.repository.revision(), String::as_str);
        let mut url = self.endpoint.clone();
        let path = path.split('/').filter(|step| !step.is_empty());
        (url.path_segments_mut().expect("a web address has a path"))
            .pop_if_empty()
            .extend(prefix)
            .extend([owner, name, action])
            .extend((!self.is_bucket()).then_some(revision))
            .extend(path);
        url
    }

    fn file_url(&self, name: &str) -> Url {
        self.endpoint_url(self.kind_prefix().as_slice(), "resolve", name)
    }

    fn api_url(&self, action: &str, path: &str) -> Url {
        self.endpoint_url(&["api", self.repository.kind], action, path)
    }

    fn url_at(&self, revision: Option<&String>, file: &str) -> String {
        let Repository { owner, name, .. } = &self.repository;
        let revision = revision.map_or(String::new(), |it| format!("@{}", it.replace('/', "%2F")));
        let repository = format!("{owner}/{name}{revision}");
        let steps = [self.kind_prefix().unwrap_or_default(), &repository, file];
        let steps = Vec::from_iter(steps.into_iter().filter(|step| !step.is_empty()));
        format!("hf://{}", steps.join("/"))
    }

    fn is_bucket(&self) -> bool {
        self.repository.kind == BUCKETS
    }

    fn kind_prefix(&self) -> Option<&str> {
        Some(self.repository.kind).filter(|kind| *kind != MODELS)
    }

    /// One page of an answer, and the URL of the next.
    fn ask<T: DeserializeOwned>(&self, url: Url) -> io::Result<(T, Option<Url>)> {
        let (trail, body) = self.site.fetch(Method::GET, url)?;
        let mut links = header(&trail.headers, LINK).unwrap_or_default().split(',');
        let next = links.find(|link| link.contains("rel=\"next\""));
        let next = next.and_then(|link| trail.url.join(link.split(['<', '>']).nth(1)?).ok());
        Ok((serde_json::from_slice(&body).or(Err(no_hub()))?, next))
    }

    fn pin(&self, commit: Option<&str>) -> io::Result<&str> {
        if let Some(pinned) = self.commit.get() {
            return Ok(pinned);
        }
        let commit = commit.filter(|it| is_hash(it)).ok_or_else(no_hub)?;
        Ok(self.commit.get_or_init(|| commit.to_owned()))
    }
}

impl Files for Hub {
    /// The hub limits these calls, so each file takes one, and its reads go where that leads.
    fn open(&self, name: &str) -> io::Result<Box<dyn SourceFile>> {
        if self.is_bucket() {
            return Object::open(self.site.address(self.file_url(name), None)?);
        }
        let (trail, _) = self.site.fetch(Method::HEAD, self.file_url(name))?;
        let headers = &trail.headers;
        let commit = self.pin(header(headers, "x-repo-commit"))?;
        let linked_size = header(headers, LINKED_SIZE);
        // Some proxies answer a `HEAD` with no length, or with that of its empty body.
        let length =
            header(headers, CONTENT_LENGTH).filter(|it| *it != "0" && !is_encoded(headers));
        let size = linked_size.or(length).and_then(|it| it.parse().ok());
        // Any other address may stand for a branch, and so for another commit by the next read.
        let is_fixed = linked_size.is_some() || trail.url.path().contains(commit);
        let resolved = is_fixed.then(|| trail.url.clone());
        let object = Object::immutable(self.site.address(self.file_url(name), resolved)?, size)?;

        let hash = header(headers, "x-linked-etag").or(header(headers, ETAG));
        let hash = hash.map(|it| it.trim_start_matches("W/").trim_matches('"'));
        let hash = hash.filter(|it| is_hash(it));
        let cached =
            (self.cache.as_ref()).and_then(|it| it.file(commit, name, hash, object.size()));
        Ok(match cached {
            Some(file) => Box::new(file),
            None => Box::new(object),
        })
    }

    fn list(&self, folder: &str) -> io::Result<Vec<SourceEntry>> {
        if self.commit.get().is_none() && !self.is_bucket() {
            let (Revision { sha }, _) = self.ask(self.api_url("revision", ""))?;
            self.pin(Some(&sha))?;
        }
        let folder = folder.trim_end_matches('/');
        let (mut entries, mut url) = (Vec::new(), self.api_url("tree", folder));
        if self.is_bucket() {
            // As the hub's own client asks: with the folder as one step of the path.
            url = self.api_url("tree", "");
            (url.path_segments_mut().expect("a web address has a path"))
                .extend(Some(folder).filter(|it| !it.is_empty()));
            url.set_query(Some("recursive=false"));
        }
        for _ in 0..MAX_PAGES {
            let (page, next): (Vec<Entry>, _) = self.ask(url)?;
            entries.extend(page.iter().filter_map(|entry| {
                let path = entry.path.trim_end_matches('/');
                let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
                // A bucket also lists `logs2/a` for `logs`.
                (parent == folder).then(|| match entry.r#type.as_str() {
                    "directory" => SourceEntry::folder(name),
                    _ => SourceEntry::file(name, entry.size),
                })
            }));
            match next {
                Some(next) => url = next,
                None => return Ok(entries),
            }
        }
        Err(io::Error::other("the folder's listing does not end"))
    }

    fn url(&self, name: &str) -> String {
        self.url_at(
            self.commit.get().or(self.repository.revision.as_ref()),
            name,
        )
    }

    fn describe(&self, name: &str) -> String {
        ztensor::display_name(self.url_at(self.repository.revision.as_ref(), name))
    }
}

/// A SHA-1 or a SHA-256, as the hub names commits and contents.
fn is_hash(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn no_hub() -> io::Error {
    io::Error::other("the server does not answer as the hub does; check HF_ENDPOINT")
}
