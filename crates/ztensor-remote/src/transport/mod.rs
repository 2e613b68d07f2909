//! Sends the requests that object_store makes, signs and retries, and judges their replies.

mod body;
mod range;
mod runtime;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use http::header::{ACCEPT_ENCODING, AsHeaderName, CONTENT_LENGTH, RANGE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, StatusCode};
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector, HttpService};
use object_store::client::{HttpError, HttpRequest, HttpResponse};
use reqwest::Response;
use tokio::time::{sleep, timeout};
use url::Url;
use ztensor::Progress;

use crate::failure::Failure;
use crate::settings::{RETRY_TIME, Settings};
use crate::untagged::Copies;
pub(crate) use range::{Version, is_encoded};
pub(crate) use runtime::{ForkSafeLock, block_on, lock, run_briefly};

/// An upload gets the time that it takes at this rate, in bytes a second, on top of the timeout.
const SLOWEST_UPLOAD: u64 = 50_000;
/// A listing or an error is never this long.
const MAX_DOCUMENT: u64 = 64 << 20;
/// Twice the window in which the hub counts requests.
const MAX_RATE_LIMIT_SECONDS: u64 = 600;

/// What a [`Client`](crate::Client) has sent and received.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// HTTP requests, with redirects and retries.
    pub requests: u64,
    /// The bytes in the bodies of their replies.
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    requests: AtomicU64,
    bytes: AtomicU64,
}

impl Counters {
    pub(crate) fn traffic(&self) -> Traffic {
        Traffic {
            requests: self.requests.load(Relaxed),
            bytes: self.bytes.load(Relaxed),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Transport {
    pub(crate) settings: Settings,
    pub(crate) copies: Arc<Copies>,
    pub(crate) counters: Arc<Counters>,
    pub(crate) cancel: Progress,
}

impl Transport {
    /// Sends `request` to `url`. A status from 400 on is a failure.
    ///
    /// A rate limit is waited out here, since it lasts longer than object_store goes on retrying.
    pub(crate) async fn send(
        &self,
        url: &Url,
        request: &HttpRequest,
        extra_headers: HeaderMap,
    ) -> Result<Response, Failure> {
        let mut response = self.send_once(url, request, extra_headers.clone()).await?;
        let mut retries = 0..self.settings.retries;
        while let Some(seconds) = rate_limit(&response) {
            if seconds > MAX_RATE_LIMIT_SECONDS || retries.next().is_none() {
                return Err(Failure::Unusable(format!(
                    "the server answered 429 Too Many Requests, and takes more in {seconds} \
                     seconds; on the hub, HF_TOKEN raises the limit"
                )));
            }
            drop(response);
            // The seconds are rounded.
            sleep(Duration::from_secs(seconds + 1)).await;
            response = self.send_once(url, request, extra_headers.clone()).await?;
        }
        if response.status().as_u16() < 400 {
            return Ok(response);
        }
        let pause = header(response.headers(), RETRY_AFTER).and_then(|it| it.parse().ok());
        let failure = self.refusal(response).await;
        if let (Some(seconds), true) = (pause, failure.is_transient()) {
            sleep(Duration::from_secs(seconds).min(RETRY_TIME / 2)).await;
        }
        Err(failure)
    }

    async fn send_once(
        &self,
        url: &Url,
        request: &HttpRequest,
        extra_headers: HeaderMap,
    ) -> Result<Response, Failure> {
        let mut builder = runtime::client_for(url)?
            .request(request.method().clone(), url.clone())
            .headers(request.headers().clone())
            .headers(extra_headers)
            .header(ACCEPT_ENCODING, "identity");
        let len = request.body().content_length() as u64;
        if len > 0 {
            builder = builder.body(reqwest::Body::wrap(request.body().clone()));
        }
        self.counters.requests.fetch_add(1, Relaxed);
        let limit = self.settings.timeout + Duration::from_secs(len / SLOWEST_UPLOAD);
        within(limit, builder.send()).await
    }

    /// The final reply to `request`, for object_store.
    pub(crate) async fn accept(
        &self,
        request: &HttpRequest,
        response: Response,
    ) -> Result<HttpResponse, Failure> {
        if request.headers().contains_key(RANGE) {
            return range::checked(request, response, self).await;
        }
        // Read here, so that a cut is retried like any other failure of the request.
        let mut headers = response.headers().clone();
        let body = self.document(response).await?;
        headers.insert(CONTENT_LENGTH, HeaderValue::from(body.len()));
        let mut reply = HttpResponse::new(body.into());
        *reply.headers_mut() = headers;
        Ok(reply)
    }

    /// Takes only the error's code from the reply: S3 repeats keys and signatures in the rest.
    async fn refusal(&self, response: Response) -> Failure {
        let (status, headers) = (response.status(), response.headers().clone());
        let body = self.document(response).await.unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        let in_body = body
            .split("<Code>")
            .nth(1)
            .and_then(|it| it.split('<').next());
        let code = header(&headers, "x-error-code").or(in_body);
        let code = code.filter(|it| it.len() <= 64 && it.chars().all(char::is_alphanumeric));
        let code = code.map(str::to_owned);
        Failure::Status { status, code }
    }

    async fn document(&self, response: Response) -> Result<Vec<u8>, Failure> {
        let body = self.read_up_to(response, MAX_DOCUMENT).await?;
        body.ok_or_else(|| Failure::Unusable("the server's reply does not end".into()))
    }

    /// A whole body. `None` if it is longer than `max_len`.
    async fn read_up_to(
        &self,
        mut response: Response,
        max_len: u64,
    ) -> Result<Option<Vec<u8>>, Failure> {
        let (mut body, len) = (Vec::new(), response.content_length().unwrap_or(0));
        if len > max_len {
            return Ok(None);
        }
        if (body.try_reserve_exact(len.try_into().unwrap_or(usize::MAX))).is_err() {
            return Err(Failure::Unusable(format!(
                "the server sends no ETag and no Last-Modified, and the file's {len} bytes do not \
                 fit in memory; download it"
            )));
        }
        while let Some(chunk) = within(self.settings.timeout, response.chunk()).await? {
            self.count_bytes(chunk.len() as u64);
            body.extend_from_slice(&chunk);
            if body.len() as u64 > max_len {
                return Ok(None);
            }
        }
        Ok(Some(body))
    }

    fn count_bytes(&self, bytes: u64) {
        self.counters.bytes.fetch_add(bytes, Relaxed);
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}

/// For signed requests, which hold for one address and so follow no redirect.
#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let url = Url::parse(&request.uri().to_string());
        let url = url.map_err(|error| Failure::Unusable(format!("bad endpoint: {error}")))?;
        let response = self.send(&url, &request, HeaderMap::new()).await?;
        if !response.status().is_redirection() {
            return Ok(self.accept(&request, response).await?);
        }
        let problem = match header(response.headers(), "x-amz-bucket-region") {
            Some(region) => format!("the bucket lies in another region; set AWS_REGION={region}"),
            None => "the store redirects the request; check AWS_REGION and AWS_ENDPOINT_URL".into(),
        };
        Err(Failure::Unusable(problem).into())
    }
}

/// Makes a store send its requests through this service.
#[derive(Debug)]
pub(crate) struct Connector(HttpClient);

impl Connector {
    pub(crate) fn to(service: impl HttpService) -> Self {
        Self(HttpClient::new(service))
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

pub(crate) fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The seconds until a used-up quota is renewed, from a header such as `"api";r=0;t=55`.
fn rate_limit(response: &Response) -> Option<u64> {
    let quotas = header(response.headers(), "ratelimit")?.split(',');
    let waits = quotas.filter_map(|quota| {
        let number = |name: &str| {
            let mut fields = quota.split(';').filter_map(|field| field.split_once('='));
            fields.find(|it| it.0.trim() == name)?.1.trim().parse().ok()
        };
        number("t").filter(|_| number("r") == Some(0))
    });
    (waits.max()).filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS)
}

async fn within<T>(
    limit: Duration,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Failure> {
    let outcome = timeout(limit, step)
        .await
        .or(Err(Failure::Timeout(limit)))?;
    outcome.map_err(Failure::of_reqwest)
}
