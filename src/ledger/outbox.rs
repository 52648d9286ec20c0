//! The outbox: reading an event that is due, and then postponing or removing it.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use super::{
    Ledger, LedgerError, OutboxEvent,
    entries::{blank, fresh_token},
};
use crate::{
    operation::{Id, Timestamp, Token},
    store::{Entry, Index, IndexTimes, StoreError, Write, version_of},
};

impl Ledger {
    /// With `events.audit`, queues an event that goes with no change to a record.
    pub async fn audit(&self, event: impl FnOnce(Token) -> OutboxEvent) -> Result<(), StoreError> {
        if self.audits.load(Relaxed) {
            let entry = event(fresh_token()).entry(&self.codec.get(), self.now(), self.now());
            self.store.write(Write::insert(entry)).await?;
        }
        Ok(())
    }

    /// Reads an event that has been taken. `None` if it has expired or is damaged, and so will never be delivered.
    ///
    /// One that only this gateway cannot read is an error. It stays for its lifetime, and falls due again when the
    /// hold on it ends.
    pub async fn event(&self, id: Id) -> Result<Option<OutboxEvent>, LedgerError> {
        let Some(bytes) = self.store.get(id).await?.value else {
            self.store.upkeep(|store| store.forget(id)).await?;
            return Ok(None);
        };
        let damage = match OutboxEvent::decode(&self.codec.get(), id, &bytes) {
            Ok(event) => return Ok(Some(event)),
            Err(damage) => damage,
        };
        match OutboxEvent::time_in(&bytes).map(|at| self.now().since(at)) {
            Some(age) if age <= OutboxEvent::LIFETIME && damage.may_be_readable_elsewhere() => {
                self.event_log.report(id, &damage, "this gateway cannot read an event, which stays in the outbox");
                return Err(damage.into());
            }
            Some(_) => self.event_log.report(id, &damage, "an event cannot be read, so it is dropped"),
            // What a delivered event leaves behind is that short.
            None => {}
        }
        self.replace_event(version_of(&bytes), blank(id, Duration::ZERO)).await?;
        Ok(None)
    }

    pub async fn postpone_event(&self, event: OutboxEvent, pause: Duration) -> Result<(), StoreError> {
        let (now, expected) = (self.now(), event.version);
        let postponed = OutboxEvent { version: fresh_token(), ..event }.entry(&self.codec.get(), now + pause, now);
        self.replace_event(Some(expected), postponed).await
    }

    /// Leaves a blank that is in no index and soon expires.
    pub async fn remove_event(&self, event: OutboxEvent) -> Result<(), StoreError> {
        self.replace_event(Some(event.version), blank(event.id, self.store.timeout)).await
    }

    async fn replace_event(&self, expected: Option<Token>, entry: Entry) -> Result<(), StoreError> {
        let old_indexes = IndexTimes::default().with(Index::Events, Timestamp(0));
        self.store.write(Write { expected, old_indexes, ..Write::insert(entry) }).await.map(drop)
    }
}
