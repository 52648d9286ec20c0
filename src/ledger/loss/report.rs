//! The last loss is one entry in the store, so that every gateway shares it and a restart keeps it.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::entry::{self, LOSS_ID};
use crate::{
    ledger::{Ledger, LedgerError, entries::fresh_token},
    operation::{Loss, LossReport, LossView, Timestamp},
    store::{StoreError, Swap, Write, version_of},
};

const MAX_ROUNDS: usize = 8;

impl Ledger {
    /// From memory, which is about a second old at most while the store answers.
    pub fn last_loss(&self) -> Option<Arc<Loss>> {
        self.losses.last()
    }

    pub fn is_held(&self) -> bool {
        self.last_loss().is_some_and(|loss| loss.is_holding())
    }

    /// Learns what other gateways have recorded, and writes back what the store has forgotten.
    pub async fn refresh_loss(&self) -> Result<(), LedgerError> {
        self.update_loss(None, |last| last.cloned()).await.map(drop)
    }

    /// Ends a hold. `None` if no loss is recorded.
    pub async fn accept_loss(&self, by: &str, note: &str) -> Result<Option<Loss>, LedgerError> {
        let sealed = self.codec.get().keys.seal(LOSS_ID, &[], &[note.as_bytes()]);
        self.update_loss(Some((by, note)), |last| Some(last?.accepted(&sealed, self.now()))).await
    }

    /// Without its note, if this gateway lacks the key.
    pub fn view_loss(&self, loss: &Loss) -> LossView {
        let note = loss.acceptance.as_ref().and_then(|it| self.codec.get().keys.open(LOSS_ID, &it.sealed_note, 0).ok());
        loss.view(note.map(|note| String::from_utf8_lossy(&note).into()))
    }

    pub(in crate::ledger) async fn report_loss(
        &self,
        last_whole_at: Timestamp,
        noticed_at: Timestamp,
    ) -> Result<(), LedgerError> {
        self.update_loss(None, |last| Some(self.loss_between(last_whole_at, noticed_at, last))).await.map(drop)
    }

    fn loss_between(&self, last_whole_at: Timestamp, noticed_at: Timestamp, last: Option<&Loss>) -> Loss {
        let (reporter, wants_hold) = (self.losses.process, self.losses.wants_hold);
        Loss::reported(last, LossReport { last_whole_at, noticed_at, reporter, wants_hold })
    }

    /// `decide` is shown the later of what is stored and what this gateway remembers. `accepted_by` is an operator and
    /// their note.
    async fn update_loss(
        &self,
        accepted_by: Option<(&str, &str)>,
        decide: impl Fn(Option<&Loss>) -> Option<Loss>,
    ) -> Result<Option<Loss>, LedgerError> {
        let mut found = self.store.get(LOSS_ID).await?.value;
        for _ in 0..MAX_ROUNDS {
            let decoded = found.as_deref().map(entry::decode).transpose();
            let is_damaged = decoded.as_ref().inspect_err(|damage| self.report_damage(LOSS_ID, damage)).is_err();
            let stored = decoded.unwrap_or_default();
            stored.iter().for_each(|stored| self.losses.learn(stored));
            self.losses.has_read.store(true, Relaxed);

            // An entry that cannot be read stands for a loss at an unknown time, so it is replaced by one at this time.
            let (last, now) = (self.last_loss(), self.now());
            let assumed = is_damaged.then(|| self.loss_between(now, now, last.as_deref()));
            let next = decide(assumed.as_ref().or(last.as_deref()));
            let Some(next) = next.filter(|next| next.supersedes(stored.as_ref())) else { return Ok(stored) };
            let (expected, version) = (found.as_deref().and_then(version_of), fresh_token());
            let is_new = last.is_none_or(|last| last.noticed_at != next.noticed_at);
            let accepted = accepted_by.and_then(|(by, note)| entry::acceptance_event(&next, version, by, note));
            let events = is_new.then(|| entry::event(&next, version)).into_iter().chain(accepted);
            let events = events.filter(|_| self.audits.load(Relaxed));
            let events = events.map(|event| event.entry(&self.codec.get(), now, now)).collect();
            let write = Write { expected, events, ..Write::insert(entry::encode(&next, version)) };
            match self.store.write(write).await?.value {
                Swap::Written => {
                    self.losses.learn(&next);
                    return Ok(Some(next));
                }
                Swap::Found(other) => found = Some(other),
            }
        }
        Err(StoreError::not_written("the recorded loss keeps changing").into())
    }
}
