//! Passing a body on as it comes, while learning whether it comes whole, and keeping it if it fits.
//!
//! The client reads from the recording, so it never slows that. What is not recorded goes at the client's own pace.

use std::{
    io,
    mem::take,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use super::Body;
use crate::resilience::{Holder, Holding, SMALL_BODY, Usage, attach};

pub struct Recorder {
    /// What has been neither recorded nor passed on.
    source: Body,
    /// Until the recording ends. After that only the client's copy keeps it in memory.
    recording: Option<watch::Sender<Recording>>,
    /// What follows the recording. `None` is the proper end, without which the client sees its body break off.
    remainder: mpsc::Sender<Option<Bytes>>,
    space: Holding,
    limit: usize,
    wait_for_space: Duration,
}

enum Recording {
    Growing(Vec<u8>),
    Ended(Arc<EndedRecording>),
}

/// `None` once it has been taken from a client that was slow to read it.
struct EndedRecording(Mutex<Option<Bytes>>);

impl Holder for Weak<EndedRecording> {
    fn usage(&self) -> Usage {
        if self.strong_count() > 0 { Usage::Active } else { Usage::Essential }
    }

    /// A client that keeps up needs only the moment before it is told again.
    fn evict(&self, is_repeat: bool) {
        drop(self.upgrade().filter(|_| is_repeat).and_then(|ended| ended.0.lock().take()));
    }
}

impl Recorder {
    /// Also gives the client's copy of `source`, which does not end before [`Recorder::finish`].
    pub fn new(source: Body, limit: usize, space: Holding, wait_for_space: Duration) -> (Recorder, Body) {
        let (recording, recorded) = watch::channel(Recording::Growing(Vec::new()));
        let (remainder, passed_on) = mpsc::channel(2);
        let playback = Body::from_chunks(play(recorded).chain(receive(passed_on)));
        (Recorder { source, recording: Some(recording), remainder, space, limit, wait_for_space }, playback)
    }

    /// Gives the body if it came whole, within its limit, before `time_is_up`, and without having to give way.
    pub async fn record_until(&mut self, time_is_up: impl Future) -> Option<Bytes> {
        let (recording, eviction) = (self.recording.take()?, self.space.eviction());
        let is_whole = tokio::select! {
            biased;
            () = eviction.cancelled() => false,
            is_whole = self.record(&recording) => is_whole,
            _ = time_is_up => false,
        };
        let mut recorded = Bytes::new();
        recording.send_modify(|recording| {
            if let Recording::Growing(bytes) = recording {
                let ended = Arc::new(EndedRecording(Mutex::default()));
                self.space.set_holder(Arc::new(Arc::downgrade(&ended)));
                recorded = attach(take(bytes), self.space.take());
                *ended.0.lock() = Some(recorded.clone());
                *recording = Recording::Ended(ended);
            }
        });
        is_whole.then_some(recorded)
    }

    /// A chunk stays in `source` until there is space for it, so none is lost when this stops.
    async fn record(&mut self, recording: &watch::Sender<Recording>) -> bool {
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
                let deadline = Instant::now() + self.wait_for_space;
                if size > self.limit || !self.space.wait_to_grow_to(capacity, deadline).await {
                    return false;
                }
                self.wait_for_space = deadline.saturating_duration_since(Instant::now());
            }
            recording.send_modify(|recording| {
                if let Recording::Growing(bytes) = recording {
                    bytes.reserve_exact(capacity - bytes.len());
                    bytes.extend_from_slice(&take(&mut self.source.buffered));
                }
            });
        }
    }

    /// Passes on what was not recorded, and tells whether it came whole. Once the client has left, it is read on until
    /// `listen_until`, because a backend that loses its connection may abandon its work.
    pub async fn pass_on_the_rest(&mut self, listen_until: Instant) -> bool {
        loop {
            let nobody_listens = async {
                self.remainder.closed().await;
                sleep_until(listen_until).await;
            };
            let frame = tokio::select! {
                biased;
                () = nobody_listens => return false,
                frame = self.source.frame() => frame,
            };
            let chunk = match frame {
                Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
                Some(Err(_)) => return false,
                None => return true,
            };
            // With a declared length, the last chunk is the end, and so it waits for `finish`.
            if self.source.is_end_stream() {
                self.source.buffered = chunk;
                return true;
            }
            _ = self.remainder.send(Some(chunk)).await;
        }
    }

    /// Lets the client see the end of a body that came whole.
    pub async fn finish(mut self) {
        let last = Some(take(&mut self.source.buffered)).filter(|last| !last.is_empty());
        for piece in last.map(Some).into_iter().chain([None]) {
            _ = self.remainder.send(piece).await;
        }
    }
}

/// In small copies, so that a client that stops reading has no hold on the recording.
fn play(recorded: watch::Receiver<Recording>) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold((recorded, 0), async |(mut recorded, played)| {
        let has_news = |recording: &Recording| !matches!(recording, Recording::Growing(bytes) if bytes.len() == played);
        let next = |bytes: &[u8]| Bytes::copy_from_slice(&bytes[played..bytes.len().min(played + SMALL_BODY)]);
        let chunk = match recorded.wait_for(has_news).await.as_deref() {
            Ok(Recording::Growing(bytes)) => Some(next(bytes)),
            Ok(Recording::Ended(ended)) => ended.0.lock().as_deref().map(next),
            Err(_) => None,
        };
        let chunk = chunk.ok_or_else(|| io::Error::other("the rest of the response was dropped"))?;
        let played = played + chunk.len();
        Ok((!chunk.is_empty()).then_some((chunk, (recorded, played))))
    })
}

fn receive(passed_on: mpsc::Receiver<Option<Bytes>>) -> impl Stream<Item = io::Result<Bytes>> {
    stream::unfold(passed_on, async |mut passed_on| {
        let piece = passed_on.recv().await.ok_or_else(|| io::Error::other("the backend's response broke off"));
        Some((piece.transpose()?, passed_on))
    })
}
