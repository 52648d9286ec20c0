//! A store that has lost records. The last loss is one entry in the store, so that every gateway shares it and a restart
//! keeps it. `heartbeat.rs` notices a loss.

mod beat;
mod entry;
mod heartbeat;

use std::{future::ready, sync::Arc};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use tokio::{sync::Notify, time::Instant};

use self::heartbeat::Heartbeat;
#[cfg(test)]
pub use self::heartbeat::MAX_REFRESH_AGE;
pub use self::{
    beat::{BEAT_INTERVAL, Beat, is_beat},
    entry::{LOSS_ID, decode},
};
use super::{
    LedgerError,
    entries::{Entries, Seen, fresh_token},
    outbox::Outbox,
};
use crate::{
    config::OnLoss,
    operation::{Hold, Loss, LossReport, LossView, Timestamp, Token},
    store::Write,
    telemetry::metric,
};

pub struct Losses {
    entries: Arc<Entries>,
    outbox: Arc<Outbox>,
    /// Names this process in a loss that it records.
    process: Token,
    wanted_hold: Hold,
    /// When the store was last asked for its last loss, and answered.
    refreshed_at: Mutex<Option<Instant>>,
    last: RwLock<Option<Arc<Loss>>>,
    /// One for each part that a store can have.
    heartbeats: Vec<Heartbeat>,
    /// An earlier process's beats, until they have been looked for.
    inherited: Mutex<Vec<Beat>>,
    has_beaten: Notify,
}

impl Losses {
    pub(super) fn new(entries: &Arc<Entries>, outbox: &Arc<Outbox>, on_loss: Option<OnLoss>) -> Losses {
        Losses {
            entries: entries.clone(),
            outbox: outbox.clone(),
            process: fresh_token(),
            wanted_hold: match on_loss {
                Some(OnLoss::Continue) => Hold::None,
                None => Hold::UnlessExempt,
                Some(OnLoss::Hold) => Hold::All,
            },
            refreshed_at: Mutex::default(),
            last: RwLock::default(),
            heartbeats: (0..u8::MAX).map(|_| Heartbeat::default()).collect(),
            inherited: Mutex::default(),
            has_beaten: Notify::new(),
        }
    }

    /// From memory, which is about a second old at most while the store answers.
    pub fn last(&self) -> Option<Arc<Loss>> {
        self.last.read().clone()
    }

    /// `on_loss: continue`.
    pub(super) fn are_tolerated(&self) -> bool {
        self.wanted_hold == Hold::None
    }

    pub fn hold_in_force(&self) -> Hold {
        self.last().map_or(Hold::None, |loss| loss.hold_in_force())
    }

    /// Learns what other gateways have recorded, and writes back what the store has forgotten.
    pub async fn refresh(&self) -> Result<(), LedgerError> {
        self.update(None, |last| last.cloned()).await.map(drop)
    }

    /// Ends a hold. `None` if no loss is recorded.
    pub async fn accept(&self, by: &str, note: &str) -> Result<Option<Loss>, LedgerError> {
        let sealed = self.entries.codec.get().keys.seal(LOSS_ID, &[], &[note.as_bytes()]);
        self.update(Some((by, note)), |last| Some(last?.accepted(&sealed, self.entries.now()))).await
    }

    /// Without its note, if this gateway lacks the key.
    pub fn view(&self, loss: &Loss) -> LossView {
        let codec = self.entries.codec.get();
        let note = loss.acceptance.as_ref().and_then(|it| codec.keys.open(LOSS_ID, &it.sealed_note, 0).ok());
        loss.view(note.map(|note| String::from_utf8_lossy(&note).into()))
    }

    async fn report(&self, last_whole_at: Timestamp, noticed_at: Timestamp) -> Result<(), LedgerError> {
        self.update(None, |last| Some(self.loss_between(last_whole_at, noticed_at, last))).await.map(drop)
    }

    fn loss_between(&self, last_whole_at: Timestamp, noticed_at: Timestamp, last: Option<&Loss>) -> Loss {
        Loss::reported(
            last,
            LossReport { last_whole_at, noticed_at, reporter: self.process, wanted_hold: self.wanted_hold },
        )
    }

    /// `decide` is shown the later of what is stored and what this gateway remembers. `accepted_by` is an operator and
    /// their note.
    async fn update(
        &self,
        accepted_by: Option<(&str, &str)>,
        decide: impl Fn(Option<&Loss>) -> Option<Loss>,
    ) -> Result<Option<Loss>, LedgerError> {
        let mut seen = self.entries.get::<Bytes>(LOSS_ID).await?;
        let supersede = |seen: &Seen<Bytes>| {
            let decoded = seen.value().map(|bytes| entry::decode(bytes)).transpose();
            let is_damaged =
                decoded.as_ref().inspect_err(|damage| self.entries.report_damage(LOSS_ID, damage)).is_err();
            let stored = decoded.unwrap_or_default();
            stored.iter().for_each(|stored| self.learn(stored));

            // An entry that cannot be read stands for a loss at an unknown time, so it is replaced by one at this time.
            let (last, now, version) = (self.last(), self.entries.now(), fresh_token());
            let assumed = is_damaged.then(|| self.loss_between(now, now, last.as_deref()));
            let next = decide(assumed.as_ref().or(last.as_deref()));
            let Some(next) = next.filter(|next| next.supersedes(stored.as_ref())) else {
                return ready(Ok((None, stored)));
            };

            let is_new = last.is_none_or(|last| last.noticed_at != next.noticed_at);
            let accepted = accepted_by.and_then(|(by, note)| entry::acceptance_event(&next, version, by, note));
            let events =
                self.outbox.audit_events(|| is_new.then(|| entry::event(&next, version)).into_iter().chain(accepted));
            let entry = entry::encode(&next, version);
            ready(Ok((Some((entry.bytes.clone(), Write { attachments: events, ..Write::insert(entry) })), Some(next))))
        };
        let asked_at = seen.asked_at;
        let loss = self.entries.update(&mut seen, supersede).await?.inspect(|loss| self.learn(loss));
        let mut refreshed_at = self.refreshed_at.lock();
        *refreshed_at = asked_at.max(*refreshed_at);
        Ok(loss)
    }

    /// Takes in a loss that the store has been seen to hold. Every gateway logs it, and only its recorder counts it.
    fn learn(&self, loss: &Loss) {
        let mut last = self.last.write();
        if !loss.supersedes(last.as_deref()) {
            return;
        }
        let before = last.replace(Arc::new(loss.clone()));
        drop(last);

        let is_new = before.as_ref().is_none_or(|before| before.noticed_at != loss.noticed_at);
        metrics::counter!(metric::STORE_LOSSES).increment((is_new && loss.recorder == self.process).into());
        let noticed_at = tracing::field::display(loss.noticed_at);
        if loss.is_holding() {
            tracing::error!(
                noticed_at,
                store = self.entries.store.name,
                not_held =
                    loss.hold.eq(&Hold::UnlessExempt).then_some("routes with first_sent or on_store_error: forward"),
                "the store has lost records, so new operations are held, since a retry of a lost one would run again; to \
                 go on, run: oncegate ops accept-loss --note 'why that is safe'"
            );
        } else if loss.acceptance.is_none() {
            tracing::error!(noticed_at, "the store has lost records, so a retry of an earlier operation may run again");
        } else if before.is_some_and(|before| before.acceptance.is_none()) {
            tracing::warn!(noticed_at, "the loss of records has been accepted");
        }
    }
}
