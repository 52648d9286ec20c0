//! The one body type that crosses the gateway in either direction: buffered bytes, then perhaps more to stream.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use tokio::time::timeout;

use super::progress::UploadProgress;

/// How long the rest of a refused upload is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Body {
    pub(super) buffered: Bytes,
    rest: Rest,
    /// Whether `buffered` already counts towards `max_buffered`.
    pub(super) is_accounted: bool,
    on_chunk: Option<Box<dyn Fn(Bytes) -> Bytes + Send + Sync>>,
}

#[derive(Default)]
enum Rest {
    #[default]
    Nothing,
    Upload(Upload),
    Download(Download),
    /// What the gateway makes of another body.
    Chunks(Pin<Box<dyn Stream<Item = io::Result<Bytes>> + Send + Sync>>),
    /// An error that was met while looking ahead, kept for whoever reads on.
    Broken(io::Error),
}

struct Upload {
    incoming: Incoming,
    /// The client sends nothing until it is asked to, so there is nothing to linger for.
    awaits_continue: bool,
    progress: Option<Arc<UploadProgress>>,
}

struct Download {
    incoming: Incoming,
    /// Called at the end of the body, when its connection can be reused.
    release: Box<dyn FnOnce() + Send + Sync>,
}

type Polled = Poll<Option<io::Result<Frame<Bytes>>>>;

impl Body {
    pub fn upload(incoming: Incoming, awaits_continue: bool) -> Body {
        if incoming.is_end_stream() {
            return Body::default();
        }
        Body::streaming(Rest::Upload(Upload { incoming, awaits_continue, progress: None }))
    }

    pub fn download(incoming: Incoming, release: impl FnOnce() + Send + Sync + 'static) -> Body {
        let mut body = Body::streaming(Rest::Download(Download { incoming, release: Box::new(release) }));
        body.finish_if_ended();
        body
    }

    pub(super) fn from_chunks(chunks: impl Stream<Item = io::Result<Bytes>> + Send + Sync + 'static) -> Body {
        Body::streaming(Rest::Chunks(Box::pin(chunks)))
    }

    pub(super) fn broken(error: io::Error) -> Body {
        Body::streaming(Rest::Broken(error))
    }

    fn streaming(rest: Rest) -> Body {
        Body { buffered: Bytes::new(), rest, is_accounted: false, on_chunk: None }
    }

    /// `None` if the whole upload has already arrived, as most have.
    pub async fn watch_upload(&mut self) -> Option<Arc<UploadProgress>> {
        if self.buffered.is_empty() && self.size_hint().exact().is_some() {
            match poll_fn(|context| Poll::Ready(self.poll_rest(context))).await {
                Poll::Ready(Some(Ok(frame))) => self.buffered = frame.into_data().unwrap_or_default(),
                Poll::Ready(Some(Err(error))) => self.rest = Rest::Broken(error),
                Poll::Ready(None) | Poll::Pending => {}
            }
        }
        self.track_upload()
    }

    /// `None` unless it is an upload with more to come.
    pub fn track_upload(&mut self) -> Option<Arc<UploadProgress>> {
        let Rest::Upload(upload) = &mut self.rest else { return None };
        Some(upload.progress.get_or_insert_with(|| Arc::new(UploadProgress::new())).clone())
    }

    /// Passes each chunk through `map` as it is handed to hyper.
    pub fn map_chunks(&mut self, map: impl Fn(Bytes) -> Bytes + Send + Sync + 'static) {
        self.on_chunk = Some(Box::new(map));
    }

    /// The same bytes again, for a body that is all buffered.
    pub fn copy(&self) -> Body {
        self.buffered.clone().into()
    }

    /// For a body that is all buffered.
    pub fn into_buffered(mut self) -> Bytes {
        std::mem::take(&mut self.buffered)
    }

    pub(super) fn has_more(&self) -> bool {
        !matches!(self.rest, Rest::Nothing)
    }

    pub(super) fn poll_rest(&mut self, context: &mut Context<'_>) -> Polled {
        let frame = match &mut self.rest {
            Rest::Upload(upload) => ready!(upload.poll_frame(context)),
            Rest::Download(download) => {
                ready!(Pin::new(&mut download.incoming).poll_frame(context).map_err(io::Error::other))
            }
            Rest::Chunks(chunks) => ready!(chunks.poll_next_unpin(context).map_ok(Frame::data)),
            Rest::Nothing | Rest::Broken(_) => None,
        };
        match frame {
            Some(Ok(_)) => self.finish_if_ended(),
            Some(Err(_)) => self.rest = Rest::Nothing,
            None => return Poll::Ready(self.finish().map(Err)),
        }
        Poll::Ready(frame)
    }

    fn finish_if_ended(&mut self) {
        if self.incoming().is_some_and(Incoming::is_end_stream) {
            self.finish();
        }
    }

    fn finish(&mut self) -> Option<io::Error> {
        match std::mem::take(&mut self.rest) {
            Rest::Download(download) => (download.release)(),
            Rest::Broken(error) => return Some(error),
            Rest::Upload(_) | Rest::Chunks(_) | Rest::Nothing => {}
        }
        None
    }

    fn incoming(&self) -> Option<&Incoming> {
        match &self.rest {
            Rest::Upload(Upload { incoming, .. }) | Rest::Download(Download { incoming, .. }) => Some(incoming),
            Rest::Nothing | Rest::Chunks(_) | Rest::Broken(_) => None,
        }
    }
}

impl Upload {
    fn poll_frame(&mut self, context: &mut Context<'_>) -> Polled {
        self.awaits_continue = false;
        let frame = Pin::new(&mut self.incoming).poll_frame(context);
        if let Some(progress) = &self.progress {
            progress.note(match &frame {
                Poll::Pending => None,
                Poll::Ready(Some(Ok(frame))) => Some(frame.data_ref().map_or(0, Bytes::len)),
                Poll::Ready(_) => Some(0),
            });
            // Its client is about to be told that it did not arrive, so the rest must not.
            if progress.eviction().is_cancelled() {
                return Poll::Pending;
            }
        }
        frame.map_err(io::Error::other)
    }
}

impl From<Bytes> for Body {
    fn from(buffered: Bytes) -> Body {
        Body { buffered, rest: Rest::Nothing, is_accounted: false, on_chunk: None }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let frame = match self.buffered.is_empty() {
            true => self.poll_rest(context),
            false => Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.buffered))))),
        };
        match &self.on_chunk {
            Some(map) => frame.map_ok(|frame| frame.map_data(map)),
            None => frame,
        }
    }

    fn is_end_stream(&self) -> bool {
        self.buffered.is_empty() && !self.has_more()
    }

    fn size_hint(&self) -> SizeHint {
        let more = if self.has_more() { self.incoming().and_then(|rest| rest.size_hint().exact()) } else { Some(0) };
        more.map(|more| SizeHint::with_exact(more.saturating_add(self.buffered.len() as u64))).unwrap_or_default()
    }
}

/// Closing on an upload that is still arriving resets the connection, which can cost the client its answer.
impl Drop for Body {
    fn drop(&mut self) {
        if let Rest::Upload(Upload { mut incoming, awaits_continue: false, progress }) = std::mem::take(&mut self.rest)
            && progress.is_none_or(|progress| !progress.eviction().is_cancelled())
        {
            tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = incoming.frame().await {} }));
        }
    }
}
