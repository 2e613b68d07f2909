//! A row of the table, and what the runner is told about it.

use anyhow::{Result, bail};

use super::{Library, Read, Write, version};
use crate::model::Scenario;
use crate::protocol::{Contender, Strategy};
use crate::worker::Task;

/// Under `fastest`, a contender that has both views and owned reads is tried with each.
pub(crate) const OWNED_STRATEGY: &str = "owned";
const VIEW_STRATEGY: &str = "view";

pub(crate) struct Entry {
    pub name: String,
    pub scenarios: &'static [Scenario],
    pub library: Box<dyn Library>,
    pub(super) extension: &'static str,
    pub(super) origin: Origin,
    pub(super) file_of: Option<&'static str>,
}

/// Where a library comes from, which gives its name and version.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Workspace(&'static str),
    Crate(&'static str),
    /// The `ztensor` crate on crates.io, in the series that starts like this.
    Upstream(&'static str),
}

impl Entry {
    pub(super) fn describe(&self) -> Contender {
        let (library, version) = match self.origin {
            Origin::Workspace(name) => (name, Some(env!("CARGO_PKG_VERSION"))),
            Origin::Crate(name) => (name, version::locked(name, "")),
            Origin::Upstream(series) => ("upstream ztensor", version::locked("ztensor", series)),
        };
        let mut contender = Contender {
            name: self.name.clone(),
            library: library.to_owned(),
            version: version.unwrap_or_default().to_owned(),
            scenarios: self.scenarios.iter().map(ToString::to_string).collect(),
            extension: self.extension.to_owned(),
            file_of: self.file_of.map(str::to_owned),
            ..Contender::default()
        };
        if contender.supports(Scenario::ZeroCopy) && contender.supports(Scenario::Selective) {
            contender
                .strategies
                .extend([VIEW_STRATEGY, OWNED_STRATEGY].map(|name| Strategy {
                    name: name.to_owned(),
                    tasks: vec![Scenario::Fastest.to_string()],
                    cache: None,
                }));
        }
        self.library.describe(&mut contender);
        contender
    }
}

/// Stands in for a library whose cargo feature is off.
#[cfg_attr(
    all(feature = "hdf5", feature = "torch", feature = "zarr"),
    expect(dead_code)
)]
pub(super) struct NotBuilt(pub &'static str);

impl std::fmt::Display for NotBuilt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ztbench was built without the feature `{}`", self.0)
    }
}

impl Library for NotBuilt {
    fn describe(&self, contender: &mut Contender) {
        contender.unavailable = Some(self.to_string());
    }

    fn prepare_write<'a>(&'a self, _: &'a Task) -> Result<Write<'a>> {
        bail!("{self}")
    }

    fn prepare_read<'a>(&'a self, _: &'a Task) -> Result<Read<'a>> {
        bail!("{self}")
    }
}
