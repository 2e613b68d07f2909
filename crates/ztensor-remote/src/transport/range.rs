//! Checks the reply to a ranged request: its range, and the version of its file.

use std::time::{Duration, SystemTime};

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE};
use http::header::{DATE, ETAG, LAST_MODIFIED, RANGE};
use http::{HeaderMap, StatusCode};
use object_store::client::{HttpRequest, HttpResponse, HttpResponseBody};
use reqwest::Response;

use super::body::{Watched, too_long, too_short};
use super::{Transport, header};
use crate::failure::Failure;

/// A date counts whole seconds, and the clocks of a server and of its disk may be a little apart.
const SETTLING_SECONDS: i64 = 2;

/// What tells one state of a file from another. As an extension of a request it is what the reply
/// must have, and as one of a reply it is what the server has.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    pub(crate) size: u64,
    /// The ETag, or else the time of the last change. Without one, only sizes are compared.
    pub(crate) tag: Option<String>,
    /// How long the file can still change and keep its tag.
    pub(crate) settles_in: Option<Duration>,
}

impl Version {
    pub(crate) fn new(size: u64, tag: Option<&str>) -> Self {
        // Some stores quote a tag in a reply and not in a listing.
        let tag = tag.map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned());
        Self {
            size,
            tag: tag.filter(|tag| !tag.is_empty()),
            settles_in: None,
        }
    }

    fn of(size: u64, headers: &HeaderMap) -> Self {
        let tag = header(headers, ETAG).filter(|tag| !tag.is_empty());
        Self {
            settles_in: settles_in(headers),
            ..Self::new(size, tag.or(header(headers, LAST_MODIFIED)))
        }
    }

    pub(crate) fn matches(&self, found: &Self) -> bool {
        self.size == found.size && (self.tag.is_none() || self.tag == found.tag)
    }
}

/// A tag that is no hash of the content may be made of the second of the last change, as in nginx.
fn settles_in(headers: &HeaderMap) -> Option<Duration> {
    let tag = header(headers, ETAG).unwrap_or_default();
    if (tag.split(|it: char| !it.is_ascii_hexdigit())).any(|digits| digits.len() >= 32) {
        return None;
    }
    let seconds = |name| {
        let date = chrono::DateTime::parse_from_rfc2822(header(headers, name)?);
        Some(date.ok()?.timestamp())
    };
    let own_clock = || Some(SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs() as i64);
    let age = seconds(DATE).or_else(own_clock)? - seconds(LAST_MODIFIED)?;
    (age.abs() < SETTLING_SECONDS).then(|| Duration::from_secs((SETTLING_SECONDS - age) as u64))
}

/// S3 keeps the header of an upload, which may be empty or name how that upload was sent.
pub(crate) fn is_encoded(headers: &HeaderMap) -> bool {
    let codings = header(headers, CONTENT_ENCODING).unwrap_or_default();
    let is_plain = |coding: &str| ["", "identity", "aws-chunked"].contains(&coding.trim());
    !codings.to_ascii_lowercase().split(',').all(is_plain)
}

/// Gives object_store the reply in one form, however the server has put it.
pub(super) async fn checked(
    request: &HttpRequest,
    response: Response,
    transport: &Transport,
) -> Result<HttpResponse, Failure> {
    let headers = &response.headers().clone();
    let unusable = |problem: &str| Err(Failure::Unusable(problem.into()));
    if is_encoded(headers) {
        return unusable("the server compresses the file, so it cannot be read by ranges");
    }
    let asked = header(request.headers(), RANGE).and_then(|it| pair(it.strip_prefix("bytes=")?));
    let (first, last) = asked.expect("only bounded ranges are asked for");
    let compare = |size| {
        let (version, expected) = (Version::of(size, headers), request.extensions().get());
        match expected.is_some_and(|expected: &Version| !expected.matches(&version)) {
            true => Err(Failure::Changed),
            false => Ok(version),
        }
    };
    // All of a short file is as good as a range.
    if response.status() != StatusCode::PARTIAL_CONTENT {
        let max_len = if first == 0 { last + 1 } else { 0 };
        return match transport.read_up_to(response, max_len).await? {
            Some(body) => reply(
                0,
                body.len() as u64,
                compare(body.len() as u64)?,
                body.into(),
            ),
            _ if header(headers, CONTENT_TYPE).is_some_and(|it| it.starts_with("text/html")) => {
                unusable("this is a web page; give the URL of the file itself")
            }
            _ => unusable(
                "the server ignores range requests; download the file, or serve it with one that \
                 takes them, such as nginx",
            ),
        };
    }
    let Some((start, end, size)) = content_range(headers) else {
        return unusable("the server sent a part of the file without saying which");
    };
    let version = compare(size)?;
    if size > 0 && ((start, end) != (first, size.min(last + 1)) || start >= end) {
        return unusable("the server sent another range than the one that was asked for");
    }
    let len = end.saturating_sub(start);
    if version.tag.is_some() || size == 0 {
        let body = HttpResponseBody::new(Watched::new(response, len, transport.clone()));
        return reply(start, end, version, body);
    }
    // Its rest could be of another version, so it is read here, where a cut starts it again.
    match transport.read_up_to(response, len).await? {
        Some(body) if body.len() as u64 == len => reply(start, end, version, body.into()),
        Some(_) => Err(too_short()),
        None => Err(too_long()),
    }
}

fn reply(
    start: u64,
    end: u64,
    version: Version,
    body: HttpResponseBody,
) -> Result<HttpResponse, Failure> {
    let (size, tag) = (version.size, version.tag.as_deref().unwrap_or_default());
    if size == 0 {
        let (status, code) = (StatusCode::RANGE_NOT_SATISFIABLE, None);
        return Err(Failure::Status { status, code });
    }
    let reply = http::Response::builder()
        .status(StatusCode::PARTIAL_CONTENT)
        .header(CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1))
        .header(CONTENT_LENGTH, end - start)
        // object_store resumes a body only if it has a tag.
        .header(ETAG, format!("{size} {tag}"))
        .extension(version)
        .body(body);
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
