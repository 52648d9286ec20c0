//! What a request takes, in its caller's name, of the things that all requests share.

use std::sync::Arc;

use http::{Version, request::Parts};
use hyper::body::Body as _;
use tokio::time::Instant;

use super::{context::RequestContext, errors::Code, inbound::ClientRequest};
use crate::{
    operation::{Id, Record},
    resilience::{Holder, Holding, HoldingKind, SMALL_BODY, attach},
    transport::Body,
};

/// About what a request's tasks take in memory, and what each header takes besides its text.
const REQUEST_OVERHEAD: usize = 8 << 10;
const HEADER_OVERHEAD: usize = 128;

impl RequestContext {
    /// The end of the route's `timeout`. An observed route stops nothing, so there no wait uses it up.
    pub fn deadline(&self) -> Instant {
        let start = if self.route.observes() { Instant::now() } else { self.began + self.upload_time };
        start + *self.route.settings.timeout
    }

    /// For a body that its client can send or ask for again.
    pub fn space(&self) -> Holding {
        self.gateway.buffers.holding(self.caller, HoldingKind::Repeatable)
    }

    pub async fn offload<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Code> {
        self.gateway.offload(self.caller, self.deadline(), work).await
    }

    /// An ordinary HTTP/1 request is bounded by `max_connections`, so only the others need room for their heads.
    pub async fn hold_head(&mut self, request: &mut ClientRequest) -> Result<(), Code> {
        let size = size_of_head(&request.head);
        if request.head.version != Version::HTTP_2 && size <= SMALL_BODY {
            return Ok(());
        }
        let head = self.gateway.heads.holding(self.caller, HoldingKind::Repeatable);
        if !head.grow_to(REQUEST_OVERHEAD + size, self.deadline()).await {
            return Err(Code::Overloaded);
        }
        if let Some(upload) = request.body.track_upload() {
            head.set_holder(upload);
        }
        self.head = Some(head);
        Ok(())
    }

    /// The record once it is no longer `running`. `None` at `until`, or if this waiter must give way.
    pub async fn wait_while_running(&self, id: Id, attempts: u32, until: Instant) -> Option<Arc<Record>> {
        let place = self.gateway.waiters.place(self.caller, until).await?;
        let eviction = place.eviction();
        let _ended = eviction.drop_guard_ref();
        self.head.iter().for_each(|head| head.set_holder(Arc::new(eviction.clone())));
        eviction.run_until_cancelled(self.gateway.ledger.records.wait_while_running(id, attempts, until)).await?
    }

    /// Makes what a response keeps in memory, until its client has taken it, something that can be evicted.
    /// `is_buffered` if it may take up buffer space.
    pub fn hand_over(&mut self, body: &mut Body, is_buffered: bool, reader: impl FnOnce() -> Arc<dyn Holder>) {
        let small_size = body.size_hint().exact().map(|size| size as usize).filter(|size| *size <= SMALL_BODY);
        let buffers = (is_buffered && small_size.is_none()).then(|| self.gateway.buffers.clone());
        if buffers.is_none() && self.head.is_none() {
            return;
        }
        let (reader, caller, head) = (reader(), self.caller, self.head.take().map(Arc::new));
        if let Some(head) = &head {
            head.resize(REQUEST_OVERHEAD + small_size.unwrap_or(0));
            head.set_holder(reader.clone());
        }
        body.map_chunks(move |chunk| {
            let unread = buffers.as_ref().filter(|_| chunk.len() > SMALL_BODY).map(|buffers| {
                let unread = buffers.holding(caller, HoldingKind::Unread);
                unread.resize(chunk.len());
                unread.set_holder(reader.clone());
                unread
            });
            // In this order, so that whoever waits for the reader finds the chunk's space free.
            attach(chunk, (unread, head.clone()))
        });
    }
}

fn size_of_head(head: &Parts) -> usize {
    let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
    let headers = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + HEADER_OVERHEAD);
    // The path is kept twice: as it came, and normalized.
    2 * target + head.method.as_str().len() + headers.sum::<usize>()
}
