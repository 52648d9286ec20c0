//! Waiting for a running operation to end. However many wait for one key, they share one poll of the store, and an
//! attempt on this same gateway wakes them at once.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::SetOnce,
    time::{Instant, timeout, timeout_at},
};

use super::records::Records;
use crate::operation::{Id, Phase, Record};

const FIRST_POLL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_millis(200);

/// Held by the map, by the poll, and by each waiter. It wakes them in order, which keeps the simulation repeatable.
type Wakeup = Arc<SetOnce<Option<Arc<Record>>>>;

#[derive(Default)]
pub struct Waiters {
    by_id: Mutex<HashMap<Id, Wakeup>>,
}

impl Waiters {
    pub(super) fn wake(&self, id: Id, record: Option<Arc<Record>>) {
        if let Some(wakeup) = self.by_id.lock().remove(&id) {
            _ = wakeup.set(record);
        }
    }

    /// Forgets `wakeup` if only the map and the poll still hold it.
    fn remove_if_unused(&self, id: Id, wakeup: &Wakeup) -> bool {
        let mut by_id = self.by_id.lock();
        let is_unused = by_id.get(&id).is_some_and(|own| Arc::ptr_eq(own, wakeup) && Arc::strong_count(own) == 2);
        is_unused && by_id.remove(&id).is_some()
    }
}

impl Records {
    /// The record once it is neither queued nor running. `None` at `deadline`, or if it is withdrawn.
    /// `attempts` is its count as it was seen running.
    pub async fn wait_while_running(self: &Arc<Self>, id: Id, attempts: u32, deadline: Instant) -> Option<Arc<Record>> {
        let ended = async {
            loop {
                let start_polling = || {
                    let wakeup = Wakeup::default();
                    tokio::spawn(self.clone().poll(id, wakeup.clone()));
                    wakeup
                };
                let wakeup = self.waiters.by_id.lock().entry(id).or_insert_with(start_polling).clone();
                // Anything but this may be older than the attempt that is waited for.
                let is_final = |ended: &Arc<Record>| ended.phase() == Phase::Completed && ended.attempts >= attempts;
                if let Some(completed) = wakeup.wait().await.clone().filter(is_final) {
                    return Some(completed);
                }
                match self.read_stored(id).await {
                    Ok(current) if current.as_ref().is_none_or(|it| !it.is_pending()) => return current,
                    _ => {}
                }
            }
        };
        timeout_at(deadline, ended).await.ok()?
    }

    /// Reading a record that has ended wakes its waiters.
    async fn poll(self: Arc<Self>, id: Id, wakeup: Wakeup) {
        let mut pause = FIRST_POLL;
        while timeout(pause, wakeup.wait()).await.is_err() && !self.waiters.remove_if_unused(id, &wakeup) {
            if let Ok(None) = self.read_stored(id).await {
                self.waiters.wake(id, None);
            }
            pause = (pause * 3 / 2).min(SLOWEST_POLL);
        }
    }
}
