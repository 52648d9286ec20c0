//! The large answers that are being replayed. Each is held, counted in `max_buffered` and verified once, however many
//! clients are reading it, and is forgotten when the last of them has finished.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    sync::{OnceCell, Semaphore},
    task::yield_now,
    time::Instant,
};

use crate::{
    operation::{Answer, Digest, Id, Record, Timestamp},
    resilience::{Holding, attach},
};

type ReplaysById = Arc<Mutex<HashMap<Id, Weak<SharedReplay>>>>;

/// A crowd that all began to write at once would keep every other task waiting for longer than `store.timeout`.
const STARTS_PER_ROUND: usize = 16;

pub struct SharedBodies {
    by_id: ReplaysById,
    starts: Semaphore,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplayError {
    NoRoom,
    Damaged,
}

struct SharedReplay {
    id: Id,
    record: Arc<Record>,
    /// Until then its record stands in for a read of the store.
    trusted_until: Mutex<Option<Instant>>,
    body: OnceCell<Result<Bytes, ReplayError>>,
    by_id: ReplaysById,
}

impl SharedBodies {
    pub fn new() -> SharedBodies {
        SharedBodies { by_id: ReplaysById::default(), starts: Semaphore::new(STARTS_PER_ROUND) }
    }

    /// For a request that `arrived` at this moment.
    pub fn record(&self, id: Id, arrived: Instant) -> Option<Arc<Record>> {
        let shared = self.by_id.lock().get(&id)?.upgrade()?;
        let is_trusted = shared.trusted_until.lock().is_some_and(|until| arrived < until);
        (is_trusted && !shared.has_failed()).then(|| shared.record.clone())
    }

    /// The store has been seen to hold `found`.
    pub fn confirm(&self, id: Id, found: &Record, until: Instant) {
        let shared = self.by_id.lock().get(&id).and_then(Weak::upgrade);
        if let Some(shared) = shared.filter(|shared| identity(&shared.record) == identity(found)) {
            *shared.trusted_until.lock() = Some(until);
        }
    }

    /// The verified body of `answer`, which is the one in `record`.
    pub async fn body(
        &self,
        id: Id,
        record: &Record,
        answer: &Answer,
        space: Holding,
        deadline: Instant,
    ) -> Result<Bytes, ReplayError> {
        let shared = self.share(id, record);
        let admit = || async {
            // The shared copy, if this caller has read one of its own.
            let answer = shared.record.answer().unwrap_or(answer);
            // A compressed body is held beside what it expands to. That never makes an answer too large to replay.
            let both = answer.size() + answer.compressed_size().unwrap_or(0);
            let size = if space.could_ever_be(both) { both } else { answer.size() };
            if !space.grow_to(size, deadline).await {
                return Err(ReplayError::NoRoom);
            }
            Ok(attach(answer.verified_body().ok_or(ReplayError::Damaged)?, space))
        };
        let body = shared.body.get_or_init(admit).await.clone()?;
        let _permit = self.starts.acquire().await;
        yield_now().await;
        Ok(attach(body, shared))
    }

    fn share(&self, id: Id, record: &Record) -> Arc<SharedReplay> {
        // Declared before the lock, since dropping the last reference takes the lock.
        let known;
        let mut by_id = self.by_id.lock();
        known = by_id.get(&id).and_then(Weak::upgrade);
        if let Some(known) = &known
            && !known.has_failed()
            && identity(&known.record) == identity(record)
        {
            return known.clone();
        }
        let record = Arc::new(record.clone());
        let shared = Arc::new(SharedReplay {
            id,
            record,
            trusted_until: Mutex::default(),
            body: OnceCell::new(),
            by_id: self.by_id.clone(),
        });
        by_id.insert(id, Arc::downgrade(&shared));
        shared
    }
}

/// An operation can be corrected, or expire and run again, while a slow client still reads its old answer.
fn identity(record: &Record) -> (Timestamp, Option<Digest>) {
    (record.updated_at, record.answer().map(|answer| answer.sha256))
}

impl SharedReplay {
    fn has_failed(&self) -> bool {
        self.body.get().is_some_and(Result::is_err)
    }
}

impl Drop for SharedReplay {
    fn drop(&mut self) {
        let mut by_id = self.by_id.lock();
        if by_id.get(&self.id).is_some_and(|listed| listed.strong_count() == 0) {
            by_id.remove(&self.id);
        }
    }
}
