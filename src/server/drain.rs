//! Stopping without leaving an operation in doubt that could have been settled.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::Server;

/// After a second signal, how long clients have to hear what became of their attempts.
const FINAL_ANSWERS: Duration = Duration::from_millis(250);

impl Server {
    pub async fn drain(&self) -> Result<(), String> {
        let active = self.gateway.config();
        let drain = &active.settings.drain;
        self.gateway.begin_draining();
        tracing::info!("draining; a second signal stops at once, and leaves open attempts unknown");
        sleep(*drain.delay).await;
        self.close_connections(*drain.timeout).await;
        if !self.gateway.attempts.is_empty() {
            tracing::info!(attempts = self.gateway.attempts.len(), "waiting for the backend's answers");
        }
        self.settle(*drain.timeout).await
    }

    pub(super) async fn stop_now(&self) -> Result<(), String> {
        self.gateway.stop.cancel();
        self.close_connections(FINAL_ANSWERS).await;
        self.settle(Duration::ZERO).await
    }

    async fn close_connections(&self, limit: Duration) {
        // On a shared port, a process that is leaving must not answer its successor's health checks.
        let operators = self.gateway.config().settings.reuse_port.then_some(&self.operators);
        let listeners = || operators.into_iter().chain([&self.clients]);
        listeners().for_each(|listener| listener.shutdown.graceful.cancel());
        _ = timeout(limit, join_all(listeners().map(|listener| listener.connections.wait()))).await;
        listeners().for_each(|listener| listener.shutdown.forced.cancel());
    }

    /// Attempts are bounded by `timeout` and `grace`. A store that is down is waited for only this much longer.
    async fn settle(&self, limit: Duration) -> Result<(), String> {
        let (active, unwritten) = (self.gateway.config(), &self.gateway.ledger.unwritten);
        finish(&self.gateway.attempts).await;
        if timeout(limit.max(*active.settings.store.timeout), finish(unwritten)).await.is_err() {
            let count = unwritten.len();
            return Err(format!("the store did not take every outcome; operations that may become unknown: {count}"));
        }
        _ = timeout(*active.settings.store.timeout, self.gateway.ledger.replay_counts.write()).await;
        if let Some(file) = &self.beat_file {
            file.close().await;
        }
        tracing::info!("stopped");
        Ok(())
    }
}

async fn finish(tasks: &TaskTracker) {
    tasks.close();
    tasks.wait().await;
}
