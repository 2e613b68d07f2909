//! Why a request failed, in words that hold no secret.
//!
//! The messages of object_store and reqwest quote URLs and the bodies of replies, which can hold
//! signatures and keys. So every failure is named here, and theirs are never shown.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use http::StatusCode;
use object_store::client::{HttpError, HttpErrorKind};

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// With the service's own name for the cause, such as `NoSuchBucket`.
    #[error("the server answered {status}{}", code.as_ref().map_or(String::new(), |it| format!(" ({it})")))]
    Status {
        status: StatusCode,
        code: Option<String>,
    },
    #[error("cannot connect to {host}: {cause}")]
    Connect { host: String, cause: String },
    #[error("the server was silent for {0:?}")]
    Timeout(Duration),
    #[error("the connection was cut: {0}")]
    Cut(String),
    #[error("the file has changed since it was opened")]
    Changed,
    /// Asking again would not help.
    #[error("{0}")]
    Unusable(String),
}

/// What to check when one kind of service refuses a request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hints {
    pub(crate) denied: &'static str,
    pub(crate) missing: &'static str,
}

impl Failure {
    /// Gives the innermost cause, which is the system's or the protocol's and names no URL.
    pub(crate) fn of_reqwest(error: reqwest::Error) -> Self {
        let host = error.url().map(|url| url.origin().ascii_serialization());
        let (is_connect, error) = (error.is_connect(), error.without_url());
        let cause = innermost(&error);
        match host.filter(|_| is_connect) {
            Some(host) if cause.contains("certificate") => Self::Unusable(format!(
                "cannot trust {host}: {cause}; SSL_CERT_FILE names the authorities to trust"
            )),
            Some(host) => Self::Connect { host, cause },
            None => Self::Cut(cause),
        }
    }

    pub(crate) fn within(error: &object_store::Error) -> Self {
        let found = causes(error).find_map(|cause| cause.downcast_ref::<Self>());
        found.map_or_else(|| Self::Unusable(innermost(error)), Self::clone)
    }

    pub(crate) fn status(&self) -> Option<u16> {
        match self {
            Self::Status { status, .. } => Some(status.as_u16()),
            _ => None,
        }
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.status(), Some(408 | 429 | 500..))
            || matches!(self, Self::Connect { .. } | Self::Timeout(_) | Self::Cut(_))
    }

    pub(crate) fn explain(self, hints: Hints) -> io::Error {
        const RETRIED: &str = "retrying did not help (see ZTENSOR_RETRIES and ZTENSOR_TIMEOUT)";
        let (kind, advice) = match (&self, self.status()) {
            (_, Some(401 | 403)) => (ErrorKind::PermissionDenied, hints.denied),
            (_, Some(404 | 410)) => (ErrorKind::NotFound, hints.missing),
            (Self::Connect { .. }, _) => (ErrorKind::ConnectionRefused, RETRIED),
            (Self::Timeout(_), _) => (ErrorKind::TimedOut, RETRIED),
            (Self::Cut(_), _) => (ErrorKind::ConnectionAborted, RETRIED),
            (Self::Changed, _) => return io::Error::new(ErrorKind::StaleNetworkFileHandle, self),
            _ if self.is_transient() => (ErrorKind::Other, RETRIED),
            _ => return io::Error::other(self),
        };
        io::Error::new(kind, format!("{self}; {advice}"))
    }
}

/// object_store retries an error of the kind `Request`, and no `Unknown` one.
impl From<Failure> for HttpError {
    fn from(failure: Failure) -> Self {
        match failure.is_transient() {
            true => Self::new(HttpErrorKind::Request, failure),
            false => Self::new(HttpErrorKind::Unknown, failure),
        }
    }
}

impl Hints {
    pub(crate) fn explain(self, error: object_store::Error) -> io::Error {
        Failure::within(&error).explain(self)
    }
}

/// A mistake in a URL or a setting.
pub(crate) fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, problem.into())
}

/// Puts the URL before an error that did not pass through the reader.
pub(crate) fn named(url: &str, error: io::Error) -> ztensor::Error {
    let message = format!("{}: {error}", ztensor::display_name(url));
    match error.kind() {
        ErrorKind::InvalidInput => ztensor::Error::InvalidArgument(message),
        kind => io::Error::new(kind, message).into(),
    }
}

fn causes<'e>(error: &'e (dyn Error + 'static)) -> impl Iterator<Item = &'e (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn innermost(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
