//! Work that goes on when whoever awaits it has gone.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use super::boxed;

/// It is polled in place, which costs less than a task of its own, and becomes such a task only if it is dropped.
pub struct RunToEnd<F: Future<Output: Send> + Send + 'static>(Option<Pin<Box<F>>>);

pub fn run_to_end<F: Future<Output: Send> + Send>(make: impl FnOnce() -> F) -> RunToEnd<F> {
    RunToEnd(Some(boxed(make)))
}

impl<F: Future<Output: Send> + Send> Future for RunToEnd<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // Taken out meanwhile, so that work which panics is not resumed.
        let Some(mut work) = self.0.take() else { return Poll::Pending };
        let polled = work.as_mut().poll(context);
        self.0 = polled.is_pending().then_some(work);
        polled
    }
}

impl<F: Future<Output: Send> + Send> Drop for RunToEnd<F> {
    fn drop(&mut self) {
        self.0.take().map(tokio::spawn);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::{sync::oneshot, task::yield_now};

    use super::*;

    #[tokio::test]
    async fn work_that_is_dropped_halfway_is_finished() {
        let (finish, finished) = oneshot::channel();
        let work = run_to_end(|| async move {
            yield_now().await;
            finish.send(7)
        });
        assert!(work.now_or_never().is_none());
        assert_eq!(finished.await, Ok(7));
    }
}
