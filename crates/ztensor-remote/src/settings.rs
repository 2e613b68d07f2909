//! The variables that say where to ask, as whom, and how patiently.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use object_store::{BackoffConfig, RetryConfig};

use crate::failure::invalid;

/// A connection to an object store carries under 100 MB/s, so a fast link takes dozens.
const CONNECTIONS: u32 = 64;
const RETRIES: u32 = 8;
const TIMEOUT_SECONDS: f64 = 30.0;
/// No retry starts once a request is this old.
pub(crate) const RETRY_TIME: Duration = Duration::from_secs(120);

/// Named as in the environment. It has no `Debug`, since it holds secrets.
#[derive(Clone, Default)]
pub(crate) struct Variables(BTreeMap<String, String>);

impl Variables {
    /// An empty value counts as none. A file that was saved on Windows leaves line ends in values.
    pub(crate) fn set(&mut self, name: &str, value: &str) {
        match value.trim() {
            "" => self.0.remove(name),
            value => self.0.insert(name.to_owned(), value.to_owned()),
        };
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// With `~` and `$NAME` expanded, which a Dockerfile or a `.env` file leaves as they are.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        let (home, value) = (|| self.get("HOME"), |name: &str| self.get(name));
        let path = shellexpand::full_with_context_no_errors(self.get(name)?, home, value);
        Some(path.into_owned().into())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        let value = self.get(name).unwrap_or_default().to_ascii_lowercase();
        ["1", "on", "true", "y", "yes"].contains(&value.as_str())
    }

    fn number<T>(&self, name: &str, default: T, [low, high]: [T; 2]) -> io::Result<T>
    where
        T: std::str::FromStr + PartialOrd + std::fmt::Display,
    {
        let Some(text) = self.get(name) else {
            return Ok(default);
        };
        let number = text.parse().ok().filter(|it| low <= *it && *it <= high);
        number.ok_or_else(|| invalid(format!("{name} must be from {low} to {high}, not {text:?}")))
    }
}

/// What holds for every kind of URL.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) connections: usize,
    pub(crate) retries: usize,
    /// How long a server may stay silent.
    pub(crate) timeout: Duration,
}

impl Settings {
    pub(crate) fn of(variables: &Variables) -> io::Result<Self> {
        let seconds = variables.number("ZTENSOR_TIMEOUT", TIMEOUT_SECONDS, [0.01, 86_400.0])?;
        Ok(Self {
            connections: variables.number("ZTENSOR_CONNECTIONS", CONNECTIONS, [1, 1024])? as usize,
            retries: variables.number("ZTENSOR_RETRIES", RETRIES, [0, 1000])? as usize,
            timeout: Duration::from_secs_f64(seconds),
        })
    }

    pub(crate) fn retry(self) -> RetryConfig {
        RetryConfig {
            backoff: BackoffConfig {
                init_backoff: Duration::from_millis(50),
                max_backoff: Duration::from_secs(10),
                base: 3.0,
            },
            max_retries: self.retries,
            retry_timeout: RETRY_TIME,
        }
    }
}
