//! `s3://`, at any endpoint that speaks its protocol.

mod config;
mod listing;
mod write;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use object_store::ObjectStore;
use object_store::path::Path;
use ztensor::{SourceEntry, SourceFile};

use crate::failure::{Hints, invalid};
use crate::files::Files;
use crate::object::{Address, Object};
use crate::settings::Variables;
use crate::transport::{Connector, Transport, Version, block_on, lock};

const SIGNED: Hints = Hints {
    denied: "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, what those keys may \
             do, and that the object exists",
    missing: "check the bucket and the key, and AWS_ENDPOINT_URL",
};
const UNSIGNED: Hints = Hints {
    denied: "the request was unsigned, so unless the object is public, set AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY, or ZTENSOR_INSTANCE_CREDENTIALS=1 for this machine's role",
    ..SIGNED
};

/// A bucket, from [`Client::bucket`](crate::Client::bucket).
pub struct Bucket {
    name: String,
    /// The key or the prefix in the user's URL.
    given: Path,
    store: Arc<dyn ObjectStore>,
    hints: Hints,
    transport: Transport,
    /// A file that was listed opens as that version, so the files of a folder are of one moment.
    listed: Mutex<HashMap<Path, Version>>,
}

impl Bucket {
    /// Takes `BUCKET/KEY`, and also gives the key.
    pub(crate) fn at(
        place: &str,
        variables: &Variables,
        transport: Transport,
    ) -> io::Result<(Self, String)> {
        let (name, key) = place.split_once('/').unwrap_or((place, ""));
        let builder = config::builder(name, variables)?;
        let hints = match config::is_signed(&builder) {
            true => SIGNED,
            false => UNSIGNED,
        };
        let store = builder
            .with_retry(transport.settings.retry())
            .with_http_connector(Connector::to(listing::NameableKeys(transport.clone())))
            .build();
        let bucket = Self {
            name: name.to_owned(),
            given: path_of(key)?,
            store: Arc::new(store.map_err(|error| hints.explain(error))?),
            hints,
            transport,
            listed: Mutex::default(),
        };
        Ok((bucket, key.to_owned()))
    }
}

impl Files for Bucket {
    fn open(&self, name: &str) -> io::Result<Box<dyn SourceFile>> {
        let address = Address {
            store: self.store.clone(),
            path: path_of(name)?,
            hints: self.hints,
            transport: self.transport.clone(),
        };
        let listed = lock(&self.listed).remove(&address.path);
        match listed.filter(|version| version.tag.is_some()) {
            Some(version) => Ok(Box::new(Object::known(address, version))),
            None => Object::open(address),
        }
    }

    fn list(&self, folder: &str) -> io::Result<Vec<SourceEntry>> {
        let prefix = path_of(folder)?;
        let listing = block_on(&self.transport.cancel, async {
            let listing = self.store.list_with_delimiter(Some(&prefix)).await;
            listing.map_err(|error| self.hints.explain(error))
        })?;
        // Consoles mark a folder with an empty object of the folder's own name.
        let name_of = |path: &Path| Some(path.filename().filter(|_| *path != prefix)?.to_owned());
        let folders = listing.common_prefixes.iter().filter_map(name_of);
        let mut entries = Vec::from_iter(folders.map(SourceEntry::folder));
        let mut listed = lock(&self.listed);
        for object in listing.objects {
            entries.extend(name_of(&object.location).map(|it| SourceEntry::file(it, object.size)));
            let version = Version::new(object.size, object.e_tag.as_deref());
            listed.insert(object.location, version);
        }
        if entries.is_empty() && prefix == self.given {
            let message = format!("no object has this prefix; {}", self.hints.missing);
            return Err(io::Error::new(io::ErrorKind::NotFound, message));
        }
        Ok(entries)
    }

    fn url(&self, name: &str) -> String {
        format!("s3://{}/{name}", self.name)
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url(""))
    }
}

fn path_of(key: &str) -> io::Result<Path> {
    let problem = "a key must have no empty part, no `.` or `..`, and no control character";
    Path::parse(key).map_err(|_| invalid(problem))
}
