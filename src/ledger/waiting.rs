//! Waiting for a running operation to end. However many wait for one key, they share one poll of the store, and an
//! attempt on this same gateway wakes them at once.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout_at};

use super::{Ledger, waiters::Wakeup};
use crate::operation::{Id, Phase, Record};

const FIRST_POLL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_millis(200);

impl Ledger {
    /// The record once it is no longer `running`. `None` at `deadline`, if too many wait, or if it is withdrawn.
    /// `attempts` is its count as it was seen running.
    pub async fn wait_while_running(self: &Arc<Self>, id: Id, attempts: u32, deadline: Instant) -> Option<Arc<Record>> {
        let _slot = self.waiters.admit()?;
        let ended = async {
            loop {
                let (wakeup, is_first) = self.waiters.subscribe(id);
                if is_first {
                    tokio::spawn(self.clone().poll(id, wakeup.clone()));
                }
                let ended = wakeup.wait().await.clone();
                // Anything else may be older than the attempt that is waited for.
                let current = match ended.phase() {
                    Phase::Completed if ended.attempts >= attempts => Some(ended),
                    _ => self.read_stored(id).await.ok().flatten(),
                };
                if let Some(ended) = current.filter(|current| current.phase() != Phase::Running) {
                    return ended;
                }
            }
        };
        timeout_at(deadline, ended).await.ok().filter(|record| !record.is_withdrawn())
    }

    pub fn waiters(&self) -> usize {
        self.waiters.count()
    }

    async fn poll(self: Arc<Self>, id: Id, wakeup: Wakeup) {
        let mut pause = FIRST_POLL;
        loop {
            sleep(pause).await;
            if wakeup.initialized() || self.waiters.remove_if_unused(id, &wakeup) {
                return;
            }
            if let Ok(Some(record)) = self.read_stored(id).await
                && record.phase() != Phase::Running
            {
                self.waiters.wake(id, &record);
            }
            pause = (pause * 3 / 2).min(SLOWEST_POLL);
        }
    }
}
