//! S3 takes any key, but object_store fails a whole listing over one such as `m//log.txt`.

use async_trait::async_trait;
use http::Method;
use http::header::CONTENT_LENGTH;
use object_store::client::{HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::path::Path;

use crate::transport::Transport;

/// Leaves the keys that no URL of ours can name out of each listing.
#[derive(Debug)]
pub(super) struct NameableKeys(pub(super) Transport);

#[async_trait]
impl HttpService for NameableKeys {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let query = request.uri().query().unwrap_or_default();
        let is_listing = request.method() == Method::GET && query.contains("list-type=2");
        let reply = self.0.call(request).await?;
        if !is_listing {
            return Ok(reply);
        }
        let (mut head, body) = reply.into_parts();
        let body = body.bytes().await?;
        let listing = nameable(&String::from_utf8_lossy(&body), "Contents", "Key");
        let listing = nameable(&listing, "CommonPrefixes", "Prefix");
        head.headers.remove(CONTENT_LENGTH);
        Ok(HttpResponse::from_parts(head, listing.into()))
    }
}

/// Drops each `element` whose `field` is no such key. Within a key, a `<` is always escaped.
fn nameable(listing: &str, element: &str, field: &str) -> String {
    let [start, end] = [format!("<{element}>"), format!("</{element}>")];
    let field = format!("<{field}>");
    let is_nameable = |entry: &str| {
        let key = entry
            .split_once(&field)
            .and_then(|it| it.1.split('<').next());
        let key = key.and_then(|key| quick_xml::escape::unescape(key).ok());
        key.is_some_and(|key| !key.starts_with('/') && Path::parse(key).is_ok())
    };
    let kept = |part| match str::split_once(part, &start) {
        Some((before, entry)) if !is_nameable(entry) => before,
        _ => part,
    };
    listing.split_inclusive(&end).map(kept).collect()
}
