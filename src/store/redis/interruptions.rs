//! Calls that meet a Sentinel failover, or a cluster slot that is half moved.
//!
//! A write waits for either to end, and is then sent again. A replay does not wait: a claim whose key is taken
//! changes nothing, so a read can answer it.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    sentinel::SentinelGroup,
    store::{ReadResult, RedisStore, Transfer},
};
use crate::{
    operation::Id,
    resilience::boxed,
    store::{Store, StoreError, StoreErrorKind, StoreFuture, Swap, Timed, Write, version_of},
};

const RESHARDING_PAUSE: Duration = Duration::from_millis(50);

type WriteResult = Result<Timed<Swap>, StoreError>;

impl RedisStore {
    pub(super) fn write_patiently(&self, transfer: Transfer, write: Write) -> StoreFuture<'_, Timed<Swap>> {
        match &self.shared.sentinels {
            Some(sentinels) => Box::pin(self.write_across_failover(sentinels, transfer, write)),
            None if self.shared.options.is_known_whole() => self.write_by(transfer, write),
            None => Box::pin(self.write_across_resharding(transfer, write)),
        }
    }

    pub(super) async fn read_patiently(&self, id: Id) -> Result<ReadResult, StoreError> {
        self.shared.discover().await?;
        match self.parts.of(id).reads.call(id).await {
            Err(error) if error.kind == StoreErrorKind::Resharding => boxed(|| self.read_unbatched(id)).await,
            reply => reply,
        }
    }

    async fn write_across_failover(&self, sentinels: &SentinelGroup, transfer: Transfer, write: Write) -> WriteResult {
        let (hold_until, deadline) = (self.wait_limit(), Instant::now() + self.shared.options.timeout);
        let mut was_sent = false;
        let rounds = async {
            while !was_sent || Instant::now() < deadline {
                let term = tokio::select! {
                    biased;
                    term = sentinels.admit(hold_until) => term?,
                    Some(reply) = boxed(|| self.answer_by_reading(transfer, &write)) => return reply,
                };
                let reply = self.write_by(transfer, write.clone()).await?;
                let is_replay = write.expected.is_none() && !reply.value.is_written();
                if is_replay || sentinels.confirm(term, deadline).await? {
                    return Ok(reply);
                }
                was_sent = true;
            }
            Err(StoreError::timed_out())
        };
        rounds.await.map_err(|error| if was_sent { error.into_in_doubt() } else { error })
    }

    /// While a slot moves, Redis refuses a script with several keys unless all of them exist on one node.
    async fn write_across_resharding(&self, transfer: Transfer, write: Write) -> WriteResult {
        let (give_up_at, mut was_sent) = (self.wait_limit(), false);
        self.shared.discover().await?;
        loop {
            match self.write_by(transfer, write.clone()).await {
                Err(error) if error.kind == StoreErrorKind::Resharding => was_sent = true,
                reply => return reply.map_err(|error| if was_sent { error.into_in_doubt() } else { error }),
            }
            if let Some(reply) = boxed(|| self.answer_by_reading(transfer, &write)).await {
                return reply.map_err(StoreError::into_in_doubt);
            }
            if Instant::now() + RESHARDING_PAUSE >= give_up_at {
                return Err(StoreError::in_doubt("the record's slot is being moved"));
            }
            sleep(RESHARDING_PAUSE).await;
        }
    }

    /// The reply to an insert whose key another writer has. Finding its own version proves nothing here.
    pub(super) async fn answer_by_reading(&self, transfer: Transfer, write: &Write) -> Option<WriteResult> {
        let read = match (write.expected, transfer) {
            (Some(_), _) => return None,
            (None, Transfer::Batched) => self.read_patiently(write.entry.id).await,
            (None, Transfer::Alone) => self.get_large(write.entry.id).await,
        };
        match read {
            Ok(Timed { now, value: Some(found) }) if version_of(&found) != version_of(&write.entry.bytes) => {
                Some(Ok(Timed { now, value: Swap::Found(found) }))
            }
            Err(met) if met.kind == StoreErrorKind::LargeRecord => Some(Err(met)),
            _ => None,
        }
    }

    /// Short of `store.timeout`, so that the caller learns why it waited, and whether anything was written.
    fn wait_limit(&self) -> Instant {
        Instant::now() + self.shared.options.timeout * 3 / 4
    }
}
