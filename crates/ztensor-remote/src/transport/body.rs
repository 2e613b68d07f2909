//! The body of a reply, which is counted, and fails if it stalls or has the wrong length.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame};
use object_store::client::HttpError;
use tokio::time::{Sleep, sleep};

use super::Transport;
use crate::failure::Failure;

pub(super) struct Watched {
    body: reqwest::Body,
    /// The bytes that are still to come.
    left: u64,
    transport: Transport,
    /// Runs while the reader waits, and not while it is busy with what it has.
    silence: Option<Pin<Box<Sleep>>>,
}

impl Watched {
    pub(super) fn new(response: reqwest::Response, len: u64, transport: Transport) -> Self {
        Self {
            body: response.into(),
            left: len,
            transport,
            silence: None,
        }
    }

    fn poll(&mut self, context: &mut Context) -> Poll<Result<Option<Frame<Bytes>>, Failure>> {
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) else {
            let timeout = self.transport.settings.timeout;
            let silence = self.silence.get_or_insert_with(|| Box::pin(sleep(timeout)));
            ready!(silence.as_mut().poll(context));
            return Poll::Ready(Err(Failure::Timeout(timeout)));
        };
        self.silence = None;
        let frame = frame.transpose().map_err(Failure::of_reqwest)?;
        let len = (frame.as_ref().and_then(Frame::data_ref)).map_or(0, |data| data.len() as u64);
        self.transport.count_bytes(len);
        self.left = self.left.checked_sub(len).ok_or_else(too_long)?;
        Poll::Ready(match frame {
            None if self.left > 0 => Err(too_short()),
            frame => Ok(frame),
        })
    }
}

pub(super) fn too_long() -> Failure {
    Failure::Unusable("the server sent more than the range that it named".into())
}

pub(super) fn too_short() -> Failure {
    Failure::Cut("the reply ended early".into())
}

impl Body for Watched {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        let polled = self.get_mut().poll(context);
        polled.map(|frame| frame.map_err(HttpError::from).transpose())
    }
}
