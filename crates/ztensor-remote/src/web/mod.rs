//! `http://` and `https://`

mod resource;

use std::io;

use percent_encoding::percent_decode_str;
use url::Url;
use ztensor::SourceFile;

use crate::failure::{Hints, invalid};
use crate::files::Files;
use crate::object::Object;
use crate::transport::Transport;
pub(crate) use resource::{LINKED_SIZE, Site};

const HINTS: Hints = Hints {
    denied: "check that the file is public, or that the URL's password or signature is right \
             and has not expired",
    missing: "check the URL, which must name a file or a shard index",
};

/// The folder of the file that a URL names.
pub(crate) struct Web {
    site: Site,
    /// As it was given, since a signature holds for one spelling only.
    url: Url,
    name: String,
}

impl Web {
    /// Also gives the file's name in the folder.
    pub(crate) fn at(url: &str, transport: Transport) -> io::Result<(Self, String)> {
        let url = Url::parse(url).map_err(|error| invalid(format!("bad URL: {error}")))?;
        let last = url.path().rsplit('/').next().unwrap_or_default();
        let name = percent_decode_str(last).decode_utf8_lossy().into_owned();
        let site = Site {
            transport,
            token: None,
            hints: HINTS,
        };
        let web = Self {
            site,
            url,
            name: name.clone(),
        };
        Ok((web, name))
    }

    /// Side files keep the query, which may be a signature for the whole folder.
    fn url_of(&self, name: &str) -> Url {
        let mut url = self.url.clone();
        if let (false, Ok(mut path)) = (name == self.name, url.path_segments_mut()) {
            path.pop().extend(name.split('/'));
        }
        url
    }
}

impl Files for Web {
    fn open(&self, name: &str) -> io::Result<Box<dyn SourceFile>> {
        let address = self.site.address(self.url_of(name), None)?;
        Object::open(address)
    }

    fn list(&self, _: &str) -> io::Result<Vec<ztensor::SourceEntry>> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "folders cannot be listed over HTTP, so name a file or a shard index",
        ))
    }

    fn url(&self, name: &str) -> String {
        self.url_of(name).into()
    }
}
