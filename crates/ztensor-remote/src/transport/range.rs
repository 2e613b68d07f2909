//! Checks the reply to a ranged request: its range, and the version of its file.

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE};
use http::header::{ETAG, LAST_MODIFIED, RANGE};
use http::{HeaderMap, StatusCode};
use object_store::client::{HttpRequest, HttpResponse, HttpResponseBody};
use reqwest::Response;

use super::body::Watched;
use super::{Transport, header};
use crate::failure::Failure;

/// What tells one state of a file from another. As an extension of a request it is what the reply
/// must have, and as one of a reply it is what the server has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    pub(crate) size: u64,
    /// The ETag, or else the time of the last change. Without one, only sizes are compared.
    tag: Option<String>,
}

impl Version {
    pub(crate) fn new(size: u64, tag: Option<&str>) -> Self {
        // Some stores quote a tag in a reply and not in a listing.
        let tag = tag.map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned());
        Self { size, tag }
    }

    pub(crate) fn matches(&self, found: &Self) -> bool {
        self.size == found.size && (self.tag.is_none() || self.tag == found.tag)
    }
}

/// Gives object_store the reply in one form, however the server has put it.
pub(super) fn checked(
    request: &HttpRequest,
    response: Response,
    transport: &Transport,
) -> Result<HttpResponse, Failure> {
    let headers = response.headers();
    let unusable = |problem: &str| Err(Failure::Unusable(problem.into()));
    if header(headers, CONTENT_ENCODING).is_some_and(|it| it != "identity") {
        return unusable("the server compresses the file, so it cannot be read by ranges");
    }
    let asked = header(request.headers(), RANGE).and_then(|it| pair(it.strip_prefix("bytes=")?));
    let (first, last) = asked.expect("only bounded ranges are asked for");
    let sent = match response.status() {
        StatusCode::PARTIAL_CONTENT => content_range(headers),
        // All of a short file is as good as a range.
        _ => match response.content_length() {
            Some(size) if first == 0 && size <= last + 1 => Some((0, size, size)),
            _ if header(headers, CONTENT_TYPE).is_some_and(|it| it.starts_with("text/html")) => {
                return unusable("this is a web page; give the URL of the file itself");
            }
            _ => {
                return unusable(
                    "the server ignores range requests; download the file, or serve it with \
                     one that takes them, such as nginx",
                );
            }
        },
    };
    let Some((start, end, size)) = sent else {
        return unusable("the server sent a part of the file without saying which");
    };
    let tag = header(headers, ETAG).or(header(headers, LAST_MODIFIED));
    let version = Version::new(size, tag);
    let expected = request.extensions().get::<Version>();
    if expected.is_some_and(|expected| !expected.matches(&version)) {
        return Err(Failure::Changed);
    }
    if size == 0 {
        let (status, code) = (StatusCode::RANGE_NOT_SATISFIABLE, None);
        return Err(Failure::Status { status, code });
    }
    if (start, end) != (first, size.min(last + 1)) || start >= end {
        return unusable("the server sent another range than the one that was asked for");
    }
    let body = Watched::new(response, end - start, transport.clone());
    let reply = http::Response::builder()
        .status(StatusCode::PARTIAL_CONTENT)
        .header(CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1))
        .header(CONTENT_LENGTH, end - start)
        // object_store resumes a body only if it has a tag.
        .header(
            ETAG,
            format!("{size} {}", version.tag.as_deref().unwrap_or("")),
        )
        .extension(version)
        .body(HttpResponseBody::new(body));
    reply.map_err(|error| Failure::Unusable(error.to_string()))
}

/// The start, the end and the file's size.
fn content_range(headers: &HeaderMap) -> Option<(u64, u64, u64)> {
    let text = header(headers, CONTENT_RANGE)?.strip_prefix("bytes ")?;
    let (range, size) = text.split_once('/')?;
    let (first, last) = pair(range)?;
    Some((first, last.checked_add(1)?, size.parse().ok()?))
}

fn pair(range: &str) -> Option<(u64, u64)> {
    let (first, last) = range.split_once('-')?;
    Some((first.parse().ok()?, last.parse().ok()?))
}
