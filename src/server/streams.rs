//! How a client that is slow to take its response is made to give way.

use std::sync::Arc;

use futures_util::future::{AbortHandle, Abortable};
use hyper::rt::Executor;

use super::activity::Activity;
use crate::resilience::{Holder, Usage};

tokio::task_local! {
    static STREAM: AbortHandle;
}

/// Runs each HTTP/2 stream in a task that can be ended, which resets that stream alone.
#[derive(Clone)]
pub struct StreamExecutor;

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        let (handle, registration) = AbortHandle::new_pair();
        tokio::spawn(STREAM.scope(handle, Abortable::new(stream, registration)));
    }
}

pub struct Reader {
    connection: Arc<Activity>,
    stream: Option<AbortHandle>,
}

impl Reader {
    /// The client of the request that this task serves.
    pub fn current(connection: &Arc<Activity>) -> Arc<dyn Holder> {
        Arc::new(Reader { connection: connection.clone(), stream: STREAM.try_get().ok() })
    }
}

impl Holder for Reader {
    fn usage(&self) -> Usage {
        match self.connection.aborted().is_cancelled() {
            true => Usage::Essential,
            false => self.connection.stalls_at().map_or(Usage::Active, Usage::IdleFrom),
        }
    }

    /// A proxy's connection carries other callers' streams too, so it is closed only if a reset has freed nothing.
    fn evict(&self, is_repeat: bool) {
        match &self.stream {
            Some(stream) if !is_repeat => stream.abort(),
            _ => self.connection.aborted().cancel(),
        }
    }
}
