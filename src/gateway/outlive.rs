//! Work that must not be cancelled. hyper drops a request's future when its client leaves, but a claim that has been
//! written must be settled, and a late answer kept.

use std::{future::poll_fn, pin::Pin, task::Poll};

use tokio::{
    runtime::Handle,
    sync::oneshot::{self, error::TryRecvError},
};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::boxed;

/// Runs `work` until it replies. It starts in the caller's task, which is cheaper, and moves to one of its own only
/// if it has more to do once the caller has its reply or has gone.
pub async fn outlive<T, F>(tracker: &TaskTracker, work: impl FnOnce(oneshot::Sender<T>) -> F) -> Option<T>
where
    F: Future<Output = ()> + Send + 'static,
{
    let (reply, mut replied) = oneshot::channel();
    let mut unfinished = Unfinished { work: Some(boxed(|| work(reply))), token: tracker.token() };
    poll_fn(|context| {
        if unfinished.work.as_mut().is_some_and(|work| work.as_mut().poll(context).is_ready()) {
            unfinished.work = None;
        }
        match replied.try_recv() {
            Err(TryRecvError::Empty) => Poll::Pending,
            reply => Poll::Ready(reply.ok()),
        }
    })
    .await
}

struct Unfinished {
    work: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    token: TaskTrackerToken,
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(work) = self.work.take()
            && let Ok(runtime) = Handle::try_current()
        {
            self.token.task_tracker().spawn_on(work, &runtime);
        }
    }
}
