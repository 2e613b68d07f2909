//! One URL on a web server, whose redirects are followed once and then remembered.

use std::sync::{Arc, Mutex};
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, LAST_MODIFIED, LOCATION};
use http::{HeaderMap, HeaderValue, Method};
use object_store::client::{HttpError, HttpRequest, HttpRequestBody, HttpResponse, HttpService};
use object_store::http::HttpBuilder;
use object_store::{GetOptions, ObjectStore, path::Path};
use reqwest::Response;
use url::{Origin, Url};

use crate::failure::{Failure, Hints};
use crate::object::Address;
use crate::transport::{Connector, ForkSafeLock, Transport, block_on, header, lock};

const MAX_REDIRECTS: usize = 10;
/// In a redirect of the hub, the size of the file that it leads to.
pub(crate) const LINKED_SIZE: &str = "x-linked-size";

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
    route: Mutex<Route>,
    /// Only one request at a time finds out where `url` leads.
    resolving: ForkSafeLock,
}

#[derive(Clone, PartialEq)]
enum Route {
    Unknown,
    /// The hub signs its redirect for the range that was asked for, so it has to be asked for none.
    ForOneRange,
    Known(Url),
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
                route: Mutex::new(resolved.map_or(Route::Unknown, Route::Known)),
                resolving: ForkSafeLock::default(),
            }))
            .build();
        Ok(Address {
            store: Arc::new(store.map_err(|error| self.hints.explain(error))?),
            path: Path::default(),
            hints: self.hints,
            transport: self.transport.clone(),
        })
    }

    /// A `GET` of a short document, or a `HEAD`.
    pub(crate) fn fetch(&self, method: Method, url: Url) -> io::Result<(Trail, Bytes)> {
        let Address {
            store,
            path,
            hints,
            transport,
        } = self.address(url, None)?;
        let options = GetOptions::new().with_head(method == Method::HEAD);
        let fetch = async {
            let mut result = store.get_opts(&path, options).await?;
            let trail = result.extensions.remove().expect("every reply has a trail");
            Ok((trail, result.bytes().await?))
        };
        block_on(&transport.cancel, async {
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
            headers.remove(CONTENT_LENGTH);
            let next = header(response.headers(), LOCATION).and_then(|it| url.join(it).ok());
            url = next
                .filter(|next| ["http", "https"].contains(&next.scheme()))
                .ok_or_else(|| {
                    Failure::Unusable("the server redirects to no web address".into())
                })?;
            // The hub's redirect says all that the file's own reply would.
            if request.method() == Method::HEAD && headers.contains_key(LINKED_SIZE) {
                return Ok((response, Trail { url, headers }));
            }
        }
        Err(Failure::Unusable("the server redirects in a circle".into()))
    }
}

impl Resource {
    async fn send(&self, request: &HttpRequest) -> Result<(Response, Trail), Failure> {
        let tried = lock(&self.route).clone();
        if let Route::Known(url) = &tried {
            match self.site.follow(url, request).await {
                // The signature in a redirect expires.
                Err(failure) if *url != self.url && is_refusal(&failure) => {}
                outcome => return outcome,
            }
        }
        let guard = self.resolving.lock().await;
        let route = lock(&self.route).clone();
        let url = match route {
            Route::Unknown => {
                let (response, trail) = self.site.follow(&self.url, request).await?;
                *lock(&self.route) = match trail.headers.contains_key(LINKED_SIZE) {
                    true if trail.url != self.url => Route::ForOneRange,
                    _ => Route::Known(trail.url.clone()),
                };
                return Ok((response, trail));
            }
            Route::Known(url) if tried != Route::Known(url.clone()) => url,
            _ => self.resolve().await?,
        };
        drop(guard);
        match self.site.follow(&url, request).await {
            // This server signs for a single request, so each has to follow a redirect of its own.
            Err(failure) if url != self.url && is_refusal(&failure) => {
                *lock(&self.route) = Route::Known(self.url.clone());
                self.site.follow(&self.url, request).await
            }
            outcome => outcome,
        }
    }

    /// Finds where the URL leads for any range.
    async fn resolve(&self) -> Result<Url, Failure> {
        let mut head = HttpRequest::new(HttpRequestBody::empty());
        *head.method_mut() = Method::HEAD;
        let url = match self.site.follow(&self.url, &head).await {
            Ok((_, trail)) => trail.url,
            Err(failure) if failure.status().is_some_and(|it| it < 500 || it == 501) => {
                self.url.clone()
            }
            Err(failure) => return Err(failure),
        };
        *lock(&self.route) = Route::Known(url.clone());
        Ok(url)
    }
}

fn is_refusal(failure: &Failure) -> bool {
    matches!(failure.status(), Some(400..=404 | 410))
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
