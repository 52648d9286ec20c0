//! Ending a claim: its outcome is written, again and again if the store fails, and its guard is fitted to that outcome.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    Claim, LedgerError,
    entries::fresh_token,
    guard::{CompletedGuard, Guard},
    records::{Decision, Snapshot, VersionedRecord},
};
use crate::{
    operation::{Claimant, Damaged, Outcome, Phase, Reason, Record, Settlement, State, Timestamp, Token},
    resilience::{Backoff, boxed},
};

/// Past this many unwritten outcomes, more are let go. Their operations lapse into `unknown`, which is safe.
const MAX_UNWRITTEN: usize = 100_000;
/// Claims that the store never acknowledged come with every request while it hangs, so they get less of that room.
const MAX_UNWRITTEN_IN_DOUBT: usize = 10_000;
const REWRITE: Backoff = Backoff { base: Duration::from_millis(100), cap: Duration::from_secs(2) };

impl Claim {
    /// Gives the claim up before anything is sent. The request may have run before, so it is not left to say `rejected`.
    pub(super) async fn withdraw(mut self) {
        self.is_withdrawn = true;
        self.settle(Outcome::Refused(Reason::StoreUnavailable)).await;
    }

    /// Stores the outcome, and gives the record as it then stands. If the store fails just now, the writing goes on
    /// in the background, and the record is as it will be.
    pub async fn settle(self, outcome: Outcome) -> Arc<Record> {
        let version = fresh_token();
        if self.is_protected()
            && let Ok(Snapshot { stored: Some(settled), .. }) =
                self.write_outcome(&outcome, version, self.as_last_written()).await
        {
            self.update_guard_later(&settled.record);
            return settled.record;
        }
        let (expected, _) = self.decide(None, &outcome, self.ledger.now());
        let expected = expected.map_or_else(|| self.mine.record.clone(), Arc::new);
        self.keep_writing(outcome, version);
        expected
    }

    /// Every try has the same version, so one that landed unheard is not applied again.
    fn keep_writing(self, outcome: Outcome, version: Token) {
        let ledger = self.ledger.clone();
        if ledger.unwritten.len() >= if self.is_protected() { MAX_UNWRITTEN } else { MAX_UNWRITTEN_IN_DOUBT } {
            if ledger.backlog_log.is_due() {
                tracing::error!(id = %self.id, "too many outcomes await the store; those that do not fit are not recorded");
            }
            return;
        }
        let give_up_at = Instant::now() + self.attempt.policy.unknown_retention + ledger.lease;
        ledger.unwritten.spawn(async move {
            for retry in 0.. {
                sleep(REWRITE.pause(retry, fastrand::f64())).await;
                let is_over = match self.write_again(&outcome, version).await {
                    Ok(is_written) => is_written,
                    // A reload may yet bring the key.
                    Err(LedgerError::Damaged(damage)) => !matches!(damage, Damaged::MissingKey(_)),
                    Err(_) => false,
                };
                if is_over || Instant::now() > give_up_at {
                    break;
                }
            }
        });
    }

    /// It starts from a read: what landed unheard may differ from a guess, which must not reach the cache or a waiter.
    /// It ends only with a write, since a read may come from a primary whose replicas lack what it shows.
    async fn write_again(&self, outcome: &Outcome, version: Token) -> Result<bool, LedgerError> {
        let Snapshot { stored, read_at, .. } =
            self.write_outcome(outcome, version, self.ledger.get(self.id).await?).await?;
        let Some(stored) = stored else { return Ok(true) };
        let is_written = read_at.is_none() || self.ledger.write_unchanged(self.id, &stored).await?;
        if is_written {
            self.update_guard(&stored.record).await;
        }
        Ok(is_written)
    }

    fn update_guard_later(self, record: &Arc<Record>) {
        let Some(Guard { id, version }) = self.guard else { return };
        let (ledger, record) = (self.ledger.clone(), record.clone());
        match version {
            // Nobody can have freed an operation whose lease has not run out.
            Some(version) if record.phase() == Phase::Completed && self.has_lease() => {
                let lifetime = record.guard_lifetime(self.attempt.policy, ledger.now());
                let (operation, intent) = (self.id, self.attempt.intent);
                ledger.shorten_guard_soon(CompletedGuard { id, version, operation, intent, lifetime });
            }
            _ => _ = ledger.unwritten.spawn(boxed(|| async move { self.update_guard(&record).await })),
        }
    }

    /// Fits the guard's lifetime to the settled record. It was written to outlast any outcome, so a failure here costs
    /// only space. An operation that was freed and then completed late takes its guard back, unless a rival has run.
    async fn update_guard(&self, record: &Record) {
        let (ledger, Claimant { intent, policy, .. }) = (&self.ledger, &self.attempt);
        let was_sent = self.attempt.sent > self.before.as_ref().map_or(0, |before| before.record.attempts);
        let Some(guard) = self.guard.filter(|guard| guard.version.is_some() || was_sent) else { return };
        if record.is_free() {
            _ = ledger.release_guard(guard, self.id).await;
        } else if record.phase() != Phase::Running && record.holds_guard_against(intent) {
            let taken = ledger.take_guard(guard, self.id, intent, record.guard_lifetime(*policy, ledger.now())).await;
            if matches!(taken, Ok(None)) && record.phase() == Phase::Completed {
                ledger.report_conflict(self.id);
            }
        }
    }

    async fn write_outcome(
        &self,
        outcome: &Outcome,
        version: Token,
        mut seen: Snapshot,
    ) -> Result<Snapshot, LedgerError> {
        let decide = |stored: Option<&VersionedRecord>, now| self.decide(stored, outcome, now);
        if self.ledger.change(self.id, version, &mut seen, decide).await? {
            self.ledger.report_conflict(self.id);
        }
        Ok(seen)
    }

    /// Tells whether the outcome is in conflict with a later attempt.
    fn decide(&self, stored: Option<&VersionedRecord>, outcome: &Outcome, now: Timestamp) -> Decision<bool> {
        let record = self.as_if_landed(stored);
        // The claim never landed, or a failover lost it. So whoever freed the key knew nothing of this attempt.
        let is_uncounted = !self.is_protected() || record.attempts < self.attempt.sent;
        let (next, is_conflict) = match (outcome, &self.before, &record.state) {
            (Outcome::Refused(_), Some(before), _) if record.is_untouched_claim_of(self.attempt.holder) => {
                (Some(before.record.restored(now)), false)
            }
            (Outcome::Uncertain { .. }, _, State::Failed | State::Rejected { .. }) if is_uncounted => {
                (Some(record.overruled(&self.attempt, outcome, now)), false)
            }
            _ => match record.settle(&self.attempt, outcome, now) {
                Settlement::Settled(settled) => (Some(settled), false),
                Settlement::Unchanged => (None, false),
                Settlement::Conflict(noted) => (noted, true),
            },
        };
        (if self.lacks_guard() || self.is_withdrawn { next.map(Record::withdrawn) } else { next }, is_conflict)
    }
}
