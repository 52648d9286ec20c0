//! Keeping a body while its client reads it. The client reads from what has been kept, so it never slows the recording.

use std::{io, mem::take, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, timeout_at},
};

use super::Body;
use crate::resilience::{BodyKind, Buffers, Reservation, SMALL_BODY};

pub struct Recorder {
    /// What has not been recorded.
    source: Body,
    recording: watch::Sender<Recording>,
    remainder: oneshot::Sender<Remainder>,
    reservation: Reservation,
    limit: usize,
    wait_for_space: Duration,
}

enum Recording {
    Growing(Vec<u8>),
    Ended(Bytes),
}

/// What follows the recording: nothing, an error, or more of the body. If the client leaves, it is read on until
/// `listen_until`, because a backend that loses its connection may abandon its work.
struct Remainder {
    body: Body,
    listen_until: Instant,
}

impl Recorder {
    /// Also gives the client's copy of `source`, which does not end before [`Recorder::finish`].
    pub fn new(source: Body, limit: usize, buffers: &Arc<Buffers>, wait_for_space: Duration) -> (Recorder, Body) {
        let (recording, recorded) = watch::channel(Recording::Growing(Vec::new()));
        let (remainder, handed_over) = oneshot::channel::<Remainder>();
        let remaining = handed_over.into_stream().map_err(io::Error::other).map_ok(Remainder::chunks).try_flatten();
        let playback = Body::from_chunks(play(recorded).map(Ok).chain(remaining));
        let reservation = buffers.reservation_for(BodyKind::Answer);
        (Recorder { source, recording, remainder, reservation, limit, wait_for_space }, playback)
    }

    /// Gives the body if it came whole, within its limit, and before `time_is_up`.
    pub async fn record_until(&mut self, time_is_up: impl Future) -> Option<Bytes> {
        let is_whole = tokio::select! {
            biased;
            is_whole = self.record() => is_whole,
            _ = time_is_up => false,
        };
        let mut recorded = Bytes::new();
        self.recording.send_modify(|recording| {
            if let Recording::Growing(bytes) = recording {
                recorded = self.reservation.take().attach(take(bytes));
                *recording = Recording::Ended(recorded.clone());
            }
        });
        is_whole.then_some(recorded)
    }

    /// A chunk stays in `source` until there is space for it, so none is lost when this stops.
    async fn record(&mut self) -> bool {
        let (mut size, mut capacity) = (0, 0);
        loop {
            match self.source.frame().await {
                None => return true,
                Some(Ok(frame)) => self.source.buffered = frame.into_data().unwrap_or_default(),
                Some(Err(error)) => {
                    self.source = Body::broken(error);
                    return false;
                }
            }
            size += self.source.buffered.len();
            if size > capacity {
                capacity = size.max(capacity + capacity / 2).min(self.limit);
                if size > self.limit || !self.reservation.wait_to_grow_to(capacity, &mut self.wait_for_space).await {
                    return false;
                }
            }
            self.recording.send_modify(|recording| {
                if let Recording::Growing(bytes) = recording {
                    bytes.reserve_exact(capacity - bytes.len());
                    bytes.extend_from_slice(&take(&mut self.source.buffered));
                }
            });
        }
    }

    /// Lets the client go on to whatever follows the recording.
    pub fn finish(self, listen_until: Instant) {
        _ = self.remainder.send(Remainder { body: self.source, listen_until });
    }
}

fn play(recorded: watch::Receiver<Recording>) -> impl Stream<Item = Bytes> {
    stream::unfold((recorded, 0), async |(mut recorded, played)| {
        let has_news = |recording: &Recording| !matches!(recording, Recording::Growing(bytes) if bytes.len() == played);
        let chunk = match &*recorded.wait_for(has_news).await.ok()? {
            Recording::Growing(bytes) => Bytes::copy_from_slice(&bytes[played..bytes.len().min(played + SMALL_BODY)]),
            Recording::Ended(bytes) => bytes.slice(played..),
        };
        let played = played + chunk.len();
        (!chunk.is_empty()).then_some((chunk, (recorded, played)))
    })
}

impl Remainder {
    fn chunks(self) -> impl Stream<Item = io::Result<Bytes>> {
        stream::unfold(self, async |mut remainder| {
            let frame = remainder.body.frame().await?;
            Some((frame.map(|frame| frame.into_data().unwrap_or_default()), remainder))
        })
    }
}

impl Drop for Remainder {
    fn drop(&mut self) {
        let mut body = take(&mut self.body);
        if !body.is_end_stream() {
            tokio::spawn(timeout_at(self.listen_until, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
    }
}
