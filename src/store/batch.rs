//! Batches calls made at about the same time, so that they share one round trip, one script or one commit.
//!
//! Nothing waits for a batch to fill. A batch is whatever arrived while the last ones were under way.

use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc, oneshot};

use super::StoreError;
use crate::telemetry::or_exit;

const MAX_QUEUED: usize = 32_768;
const USUAL_LIMIT: BatchLimit = BatchLimit { calls: 128, bytes: 1 << 20 };

#[derive(Clone, Copy)]
pub struct BatchLimit {
    pub calls: usize,
    pub bytes: usize,
}

pub type BatchResult<R> = Result<Vec<Result<R, StoreError>>, StoreError>;

type ReplySender<R> = oneshot::Sender<Result<R, StoreError>>;

pub struct Batcher<Q, R> {
    queue: mpsc::Sender<(Q, ReplySender<R>)>,
}

pub trait BatchItem {
    /// The bytes that a call sends, where they can be many.
    fn size(&self) -> usize {
        0
    }
}

impl BatchItem for super::Write {
    fn size(&self) -> usize {
        self.entry.bytes.len() + self.attachments.iter().map(|it| it.bytes.len()).sum::<usize>()
    }
}

impl<Q: BatchItem> BatchItem for Box<Q> {
    fn size(&self) -> usize {
        Q::size(self)
    }
}

impl BatchItem for crate::operation::Id {}

impl<Q: BatchItem + Send + 'static, R: Send + 'static> Batcher<Q, R> {
    /// Up to `concurrency` batches run at once. `run` gives one reply for each call, in order.
    pub fn new<F>(concurrency: usize, run: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = BatchResult<R>> + Send + 'static,
    {
        Batcher::with_limit(USUAL_LIMIT, concurrency, run)
    }

    pub fn with_limit<F>(limit: BatchLimit, concurrency: usize, run: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = BatchResult<R>> + Send + 'static,
    {
        let (queue, mut waiting) = mpsc::channel(MAX_QUEUED);
        let permits = Arc::new(Semaphore::new(concurrency));
        tokio::spawn(or_exit("store batches", async move {
            while let (Ok(permit), Some(first)) = (permits.clone().acquire_owned().await, waiting.recv().await) {
                let (calls, callers) = take_batch(limit, first, &mut waiting);
                if !calls.is_empty() {
                    let replies = run(calls);
                    tokio::spawn(async move {
                        send_replies(callers, replies.await);
                        drop(permit);
                    });
                }
            }
        }));
        Batcher { queue }
    }

    pub async fn call(&self, call: Q) -> Result<R, StoreError> {
        let (caller, reply) = oneshot::channel();
        self.queue
            .try_send((call, caller))
            .map_err(|_| StoreError::not_written("too many calls are waiting for it"))?;
        reply.await.unwrap_or_else(|_| Err(StoreError::in_doubt("its reply was incomplete")))
    }
}

/// For a call that was sent as a batch of one.
pub fn only_reply<R>(replies: BatchResult<R>) -> Result<R, StoreError> {
    replies?.pop().unwrap_or_else(|| Err(StoreError::in_doubt("its reply was incomplete")))
}

/// A call whose caller has given up is never sent.
fn take_batch<Q: BatchItem, R>(
    limit: BatchLimit,
    first: (Q, ReplySender<R>),
    waiting: &mut mpsc::Receiver<(Q, ReplySender<R>)>,
) -> (Vec<Q>, Vec<ReplySender<R>>) {
    let expected = (1 + waiting.len()).min(limit.calls);
    let (mut calls, mut callers, mut bytes) = (Vec::with_capacity(expected), Vec::with_capacity(expected), 0);
    let queued = std::iter::once(first).chain(std::iter::from_fn(|| waiting.try_recv().ok()));
    for (call, caller) in queued.filter(|(_, caller)| !caller.is_closed()) {
        bytes += call.size().max(limit.bytes / limit.calls);
        calls.push(call);
        callers.push(caller);
        if bytes >= limit.bytes {
            break;
        }
    }
    (calls, callers)
}

fn send_replies<R>(callers: Vec<ReplySender<R>>, replies: BatchResult<R>) {
    match replies {
        Ok(replies) => callers.into_iter().zip(replies).for_each(|(caller, reply)| _ = caller.send(reply)),
        Err(error) => callers.into_iter().for_each(|caller| _ = caller.send(Err(error.clone()))),
    }
}
