//! Faults on the way to a backend, for `demo` and `verify`. Each connection must carry only one request.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, duplex, sink, split},
    time::sleep,
};

use crate::transport::Stream;

/// Enough for any request's first line.
const BUFFER: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Fault {
    /// The connection closes after the request has left, and the backend gets none of it.
    LoseRequest,
    /// The connection closes when the backend begins to answer.
    LoseResponse,
    DelayResponse(Duration),
}

pub struct FaultInjector {
    /// How the requests that it acts on begin. Health checks and probes do not.
    watched: Vec<String>,
    next: Mutex<Option<Fault>>,
    delivered: AtomicUsize,
    answered: AtomicUsize,
}

impl FaultInjector {
    pub fn watching(watched: Vec<String>) -> Arc<FaultInjector> {
        Arc::new(FaultInjector { watched, next: Mutex::default(), delivered: 0.into(), answered: 0.into() })
    }

    /// For the next request only.
    pub fn inject(&self, fault: Fault) {
        *self.next.lock() = Some(fault);
    }

    /// How many requests it has passed on to the backend.
    pub fn delivered(&self) -> usize {
        self.delivered.load(SeqCst)
    }

    /// How many of those the backend has begun to answer.
    pub fn answered(&self) -> usize {
        self.answered.load(SeqCst)
    }

    /// Gives the client's end of a connection that leads to `backend` through the injector.
    pub fn before(self: &Arc<Self>, backend: impl Stream + 'static) -> impl Stream + 'static {
        let (client, near) = duplex(BUFFER);
        tokio::spawn(self.clone().relay(near, backend));
        client
    }

    async fn relay(self: Arc<Self>, mut client: impl Stream, backend: impl Stream) -> io::Result<()> {
        let mut start = Vec::with_capacity(BUFFER);
        client.read_buf(&mut start).await?;
        let is_watched = self.watched.iter().any(|line| start.starts_with(line.as_bytes()));
        let fault = self.next.lock().take_if(|_| is_watched);
        if let Some(Fault::LoseRequest) = fault {
            return Ok(());
        }
        self.delivered.fetch_add(is_watched.into(), SeqCst);

        let ((from_client, mut to_client), (mut from_backend, mut to_backend)) = (split(client), split(backend));
        let request = async {
            // A backend that refuses an upload stops reading it, and its response must still get through.
            let is_cut_off = copy(&mut start.chain(from_client), &mut to_backend).await.is_err();
            // A backend may abandon its work when its client leaves, and the fault is to come after the effect.
            if is_cut_off || matches!(fault, Some(Fault::LoseResponse)) {
                std::future::pending().await
            }
        };
        let response = async {
            let mut first = Vec::with_capacity(BUFFER);
            from_backend.read_buf(&mut first).await?;
            self.answered.fetch_add(is_watched.into(), SeqCst);
            match fault {
                Some(Fault::LoseResponse) => {
                    to_client.shutdown().await?;
                    return copy(&mut from_backend, &mut sink()).await;
                }
                Some(Fault::DelayResponse(delay)) => sleep(delay).await,
                _ => {}
            }
            copy(&mut first.chain(from_backend), &mut to_client).await
        };
        tokio::select! {
            () = request => Ok(()),
            copied = response => copied.map(drop),
        }
    }
}
