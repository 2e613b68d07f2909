//! From a URL and the settings to a source.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt, io};

use ztensor::{Error, Progress, ReadOptions, Reader, Result, Source, is_url};

use crate::failure::{invalid, named};
use crate::files::{Files, Remote};
use crate::hub::{self, Hub};
use crate::s3::Bucket;
use crate::settings::{Settings, Variables};
use crate::transport::{Counters, Traffic, Transport};
use crate::untagged::Copies;
use crate::web::Web;

/// Opens URLs with one set of variables, and counts the traffic. Clones share their counts.
#[derive(Clone, Default)]
pub struct Client {
    variables: Variables,
    counters: Arc<Counters>,
    cancel: Progress,
}

/// A model's place in a folder, a bucket or a repository.
pub struct Location {
    remote: Arc<Remote>,
    copies: Arc<Copies>,
    name: String,
}

impl Client {
    /// One that takes nothing from the environment but proxies and certificates.
    pub fn new() -> Self {
        Self::default()
    }

    /// One with this process's `AWS_*`, `HF_*` and `ZTENSOR_*` variables, and its home folder.
    pub fn from_env() -> Self {
        Self::new().with_env()
    }

    /// Sets every variable that the environment holds now.
    #[must_use]
    pub fn with_env(mut self) -> Self {
        let home = env::home_dir().map(|home| ("HOME".into(), home.into()));
        for (name, value) in env::vars_os().chain(home) {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str()) {
                self.variables.set(name, value);
            }
        }
        self
    }

    /// Sets a variable as the environment would. An empty value removes it.
    #[must_use]
    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.variables.set(variable, value);
        self
    }

    /// Stops every wait once `progress` is cancelled. A load watches its own `Progress` anyway, but
    /// without this, the opening of a model waits out a silent server.
    #[must_use]
    pub fn cancelled_by(self, progress: Progress) -> Self {
        Self {
            cancel: progress,
            ..self
        }
    }

    /// Opens a file, a shard index or a model's folder, by its URL or its local path.
    pub fn open(&self, model: impl AsRef<Path>, options: &ReadOptions) -> Result<Reader> {
        let model = model.as_ref();
        let reader = match self.local_path(model)? {
            Some(path) => options.open(path),
            None => self.locate(&model.to_string_lossy())?.open(options),
        };
        match self.cancel.is_cancelled() {
            true => Err(Error::Cancelled),
            false => reader,
        }
    }

    /// Where `model` lies on this machine: at its own path, or under `HF_HUB_OFFLINE` in the hub's
    /// cache. `None` if it has to be fetched.
    pub fn local_path(&self, model: &Path) -> Result<Option<PathBuf>> {
        if !is_url(model) {
            return Ok(Some(model.to_owned()));
        }
        let url = model.to_string_lossy();
        let cached = || match split(&url) {
            (scheme, rest) if scheme == "hf" => hub::offline_copy(rest, &self.variables),
            _ => Ok(None),
        };
        cached().map_err(|error| named(&url, error))
    }

    /// A path that exists, or else the copy in the hub's cache of an `hf://` URL or of a name such
    /// as `OWNER/REPO`. Nothing is sent.
    pub fn on_disk(&self, model: &Path) -> Result<PathBuf> {
        // Shards and TensorFlow's checkpoints open by a path that has only an index beside it.
        let has_index = |ending| model.with_added_extension(ending).exists();
        if model.exists() || ["index.json", "index"].into_iter().any(has_index) {
            return Ok(model.to_owned());
        }
        let url = match is_url(model) {
            true => model.to_owned(),
            false => format!("hf://{}", model.display()).into(),
        };
        let copy = self.clone().with("HF_HUB_OFFLINE", "1").local_path(&url);
        copy.ok().flatten().ok_or_else(|| {
            let problem = "this is neither on the disk nor in the Hugging Face cache";
            named(
                &model.to_string_lossy(),
                io::Error::new(io::ErrorKind::NotFound, problem),
            )
        })
    }

    /// Checks a URL and the settings for it, and sends nothing yet.
    pub fn locate(&self, url: &str) -> Result<Location> {
        let locate = || {
            let transport = self.transport()?;
            let (connections, copies) = (transport.settings.connections, transport.copies.clone());
            let (scheme, rest) = split(url);
            let (files, name) = match scheme.as_str() {
                "http" | "https" => boxed(Web::at(url, transport)?),
                "s3" => boxed(Bucket::at(rest, &self.variables, transport)?),
                "hf" => boxed(Hub::at(rest, &self.variables, transport)?),
                _ => return Err(unknown_scheme(url)),
            };
            let remote = Arc::new(Remote { files, connections });
            Ok(Location {
                remote,
                copies,
                name,
            })
        };
        locate().map_err(|error| named(url, error))
    }

    /// The bucket of an `s3://` URL, to write to, and the key or prefix that the URL names in it.
    pub fn bucket(&self, url: &str) -> Result<(Bucket, String)> {
        let bucket = || match split(url) {
            (scheme, rest) if scheme == "s3" => {
                Bucket::at(rest, &self.variables, self.transport()?)
            }
            _ => Err(invalid("only s3://BUCKET/PREFIX can be written to")),
        };
        bucket().map_err(|error| named(url, error))
    }

    /// All that it, and the readers that it opened, have sent and received so far.
    pub fn traffic(&self) -> Traffic {
        self.counters.traffic()
    }

    fn transport(&self) -> io::Result<Transport> {
        let settings = Settings::of(&self.variables)?;
        Ok(Transport {
            settings,
            copies: Arc::new(Copies::new(settings.connections)),
            counters: self.counters.clone(),
            cancel: self.cancel.clone(),
        })
    }
}

impl Location {
    /// Reads the model's headers.
    pub fn open(&self, options: &ReadOptions) -> Result<Reader> {
        (self.copies).while_opening(|| options.open_source(self.source(), &self.name))
    }

    /// The files around the model, as bytes.
    pub fn source(&self) -> Arc<dyn Source> {
        self.remote.clone()
    }

    /// The model's name in [`source`](Self::source).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The URL of a file in the source, such as one of [`Reader::paths`]. It keeps any password and
    /// signature, and on the hub it names the commit that has been read.
    pub fn url_of(&self, name: &str) -> String {
        self.remote.files.url(name)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Client").field("traffic", &self.traffic())).finish_non_exhaustive()
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.remote.describe(&self.name))
    }
}

fn split(url: &str) -> (String, &str) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    (scheme.to_ascii_lowercase(), rest)
}

fn unknown_scheme(url: &str) -> io::Error {
    let lacks_slash = (url.split_once(':')).is_some_and(|it| !it.1.starts_with("//"));
    invalid(match url.chars().next() {
        Some(first) if !first.is_ascii_alphanumeric() => {
            format!("remove the {first:?} before this URL")
        }
        _ if lacks_slash && is_url(url) => "this URL has lost a slash after its colon, as it does \
            in a path such as pathlib's; pass it as a string"
            .into(),
        _ => "only http://, https://, s3:// and hf:// are read".into(),
    })
}

fn boxed((files, name): (impl Files + 'static, String)) -> (Box<dyn Files>, String) {
    (Box::new(files), name)
}
