//! Noticing a loss: each part of the store is given a beat, and must still hold the one before.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use futures_util::future::try_join_all;
use tokio::time::timeout;

use super::{beat::Beat, entry::LOSS_ID};
use crate::{
    ledger::{Ledger, LedgerError},
    operation::{Id, Timestamp},
    store::{StoreError, Swap, Timed, Write, version_of},
};

impl Ledger {
    pub fn parts(&self) -> u8 {
        self.store.parts()
    }

    pub async fn beat(&self, part: u8) -> Result<(), LedgerError> {
        self.beat_in_turn(part, &mut *self.losses.part(part).turn.lock().await).await
    }

    /// Afterwards [`Ledger::last_loss`] has every loss that this gateway is able to notice.
    pub async fn check_for_loss(&self) -> Result<(), LedgerError> {
        let parts = try_join_all((0..self.parts()).map(|part| self.check_part(part)));
        tokio::try_join!(parts, self.refresh_loss()).map(drop)
    }

    /// The same for one operation. In a cluster it leaves the recorded loss to the background, so that the claims of
    /// every shard do not depend on the one that holds it.
    pub(in crate::ledger) async fn check_for_loss_of(&self, id: Id) -> Result<(), LedgerError> {
        let part = self.part_of(id);
        if part != self.part_of(LOSS_ID) && self.losses.has_read.load(Relaxed) {
            return self.check_part(part).await;
        }
        tokio::try_join!(self.check_part(part), self.refresh_loss()).map(drop)
    }

    /// An entry that is there for as long as the part of the store that holds `id` has not been emptied.
    pub(in crate::ledger) fn marker_beside(&self, id: Id) -> Option<Id> {
        self.last_beat(self.part_of(id)).map(Beat::id)
    }

    fn part_of(&self, id: Id) -> u8 {
        id.0[0] % self.parts()
    }

    fn last_beat(&self, part: u8) -> Option<Beat> {
        *self.losses.part(part).last.lock()
    }

    /// One read while the part is whole. Otherwise the first caller beats, and the rest read again.
    async fn check_part(&self, part: u8) -> Result<(), LedgerError> {
        let check = async {
            loop {
                let last = self.last_beat(part);
                if let Some(last) = last
                    && last.is_in(self.store.get(last.id()).await?.value.as_deref())
                {
                    return Ok(());
                }
                let mut turn = self.losses.part(part).turn.lock().await;
                if self.last_beat(part) == last {
                    return self.beat_in_turn(part, &mut turn).await;
                }
            }
        };
        timeout(self.store.timeout * 2, check).await.unwrap_or_else(|_| Err(StoreError::timed_out().into()))
    }

    /// It judges only a store that has just taken a write, so a replica that lags raises no alarm. A missing beat is not
    /// replaced until the loss is recorded, so after any failure the next try finds it missing again.
    async fn beat_in_turn(&self, part: u8, first: &mut Option<Beat>) -> Result<(), LedgerError> {
        // Whatever the store is seen to hold from here on has outlived the last loss, even if its clock has gone back.
        let not_before = || self.last_loss().map_or(Timestamp(0), |loss| loss.noticed_at + Duration::from_millis(1));
        let remembered = &self.losses.part(part).last;

        if let Some(last) = self.last_beat(part) {
            let earliest = not_before();
            self.write_beat(last.next()).await?;
            let Timed { now, value } = self.store.get(last.id()).await?;
            if last.is_in(value.as_deref()) {
                *remembered.lock() = Some(last.next().seen(now.max(earliest)));
                return Ok(());
            }
            if !last.may_have_expired(now) {
                self.report_loss(last.seen_at, now).await?;
            }
            *remembered.lock() = None;
        }

        // Both ids are written, so that a failover which drops the next beat finds an older one in its place.
        let (earliest, start) = (not_before(), *first.get_or_insert_with(|| Beat::first(part)));
        let second = start.seen(self.write_beat(start).await?).next();
        let now = self.write_beat(second).await?;
        (*first, *remembered.lock()) = (None, Some(second.seen(now.max(earliest))));
        Ok(())
    }

    /// Gives the store's time.
    async fn write_beat(&self, beat: Beat) -> Result<Timestamp, StoreError> {
        let mut reply = self.store.write(beat.write()).await?;
        // A rollback leaves an older beat than the one expected.
        if let Swap::Found(older) = &reply.value {
            reply = self.store.write(Write { expected: version_of(older), ..beat.write() }).await?;
        }
        Ok(reply.now)
    }
}
