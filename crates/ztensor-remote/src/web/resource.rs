//! One URL on a web server, whose redirects are followed once and then remembered.

use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{AUTHORIZATION, LAST_MODIFIED, LOCATION};
use http::{HeaderMap, HeaderValue, Method};
use object_store::client::{HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::http::HttpBuilder;
use object_store::{GetOptions, ObjectStore, path::Path};
use reqwest::Response;
use tokio::sync::Mutex;
use url::{Origin, Url};

use crate::failure::{Failure, Hints};
use crate::object::Address;
use crate::transport::{Connector, Transport, block_on, header};

const MAX_REDIRECTS: usize = 10;

/// How to talk to one web server.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) transport: Transport,
    /// An `Authorization`, and the only scheme, host and port that get it.
    pub(crate) token: Option<(Origin, HeaderValue)>,
    pub(crate) hints: Hints,
}

/// Where a request ended, and what it found on its way.
#[derive(Clone)]
pub(crate) struct Trail {
    /// The last URL that was asked, or that a `HEAD` was told.
    pub(crate) url: Url,
    /// Those of all replies. A later one replaces an earlier one.
    pub(crate) headers: HeaderMap,
}

struct Resource {
    site: Site,
    url: Url,
    /// Where `url` has led. Only one request at a time finds that out.
    resolved: Mutex<Option<Url>>,
}

impl Site {
    /// `resolved` is where `url` leads, if that is known.
    pub(crate) fn address(&self, url: Url, resolved: Option<Url>) -> io::Result<Address> {
        let store = HttpBuilder::new()
            // The store logs its URL, so it is not told the real one.
            .with_url(url.origin().ascii_serialization())
            .with_retry(self.transport.settings.retry())
            .with_http_connector(Connector::to(Resource {
                site: self.clone(),
                url,
                resolved: Mutex::new(resolved),
            }))
            .build();
        Ok(Address {
            store: Arc::new(store.map_err(|error| self.hints.explain(error))?),
            path: Path::default(),
            hints: self.hints,
            cancel: self.transport.cancel.clone(),
        })
    }

    /// A `GET` of a short document, or a `HEAD`.
    pub(crate) fn fetch(&self, method: Method, url: Url) -> io::Result<(Trail, Bytes)> {
        let Address {
            store,
            path,
            hints,
            cancel,
        } = self.address(url, None)?;
        let options = GetOptions::new().with_head(method == Method::HEAD);
        let fetch = async {
            let mut result = store.get_opts(&path, options).await?;
            let trail = result.extensions.remove().expect("every reply has a trail");
            Ok((trail, result.bytes().await?))
        };
        block_on(&cancel, async {
            fetch.await.map_err(|error| hints.explain(error))
        })
    }

    async fn follow(&self, url: &Url, request: &HttpRequest) -> Result<(Response, Trail), Failure> {
        let (mut url, mut headers) = (url.clone(), HeaderMap::new());
        for _ in 0..=MAX_REDIRECTS {
            let token = self.token.iter().filter(|it| it.0 == url.origin());
            let token = token.map(|it| (AUTHORIZATION, it.1.clone())).collect();
            let response = self.transport.send(&url, request, token).await?;
            headers.extend(response.headers().clone());
            if !response.status().is_redirection() {
                return Ok((response, Trail { url, headers }));
            }
            let next = header(response.headers(), LOCATION).and_then(|it| url.join(it).ok());
            url = next
                .filter(|next| ["http", "https"].contains(&next.scheme()))
                .ok_or_else(|| {
                    Failure::Unusable("the server redirects to no web address".into())
                })?;
            // The hub's redirect says all that the file's own reply would.
            if request.method() == Method::HEAD && headers.contains_key("x-linked-size") {
                return Ok((response, Trail { url, headers }));
            }
        }
        Err(Failure::Unusable("the server redirects in a circle".into()))
    }
}

impl Resource {
    async fn send(&self, request: &HttpRequest) -> Result<(Response, Trail), Failure> {
        let known = self.resolved.lock().await.clone();
        if let Some(url) = &known {
            match self.site.follow(url, request).await {
                // The signature in a redirect expires.
                Err(it) if *url != self.url && matches!(it.status(), Some(400..=404 | 410)) => {}
                outcome => return outcome,
            }
        }
        let mut resolved = self.resolved.lock().await;
        if let Some(url) = resolved.clone().filter(|_| *resolved != known) {
            drop(resolved);
            return self.site.follow(&url, request).await;
        }
        let (response, trail) = self.site.follow(&self.url, request).await?;
        *resolved = Some(trail.url.clone());
        Ok((response, trail))
    }
}

#[async_trait]
impl HttpService for Resource {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (response, trail) = self.send(&request).await?;
        let mut reply = self.site.transport.accept(&request, response).await?;
        // object_store refuses a reply whose date it cannot read.
        reply.headers_mut().remove(LAST_MODIFIED);
        reply.extensions_mut().insert(trail);
        Ok(reply)
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&ztensor::display_name(self.url.as_str()))
    }
}
