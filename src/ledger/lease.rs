//! A claim in its holder's hands: renewed while work goes on, checked before each send, and settled at the end.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Ledger, LedgerError,
    completed_guard::CompletedGuard,
    entries::fresh_token,
    guard::Guard,
    records::{Decision, Snapshot, VersionedRecord},
};
use crate::{
    operation::{Claimant, Damaged, Id, Outcome, Phase, Reason, Record, Settlement, State, Timestamp, Token},
    resilience::{Backoff, boxed},
};

/// Past this many unwritten outcomes, more are let go. Their operations lapse into `unknown`, which is safe.
const MAX_UNWRITTEN: usize = 100_000;
/// Claims that the store never acknowledged come with every request while it hangs, so they get less of that room.
const MAX_UNWRITTEN_IN_DOUBT: usize = 10_000;
const REWRITE: Backoff = Backoff { base: Duration::from_millis(100), cap: Duration::from_secs(2) };

pub struct Claim {
    ledger: Arc<Ledger>,
    pub id: Id,
    attempt: Claimant,
    /// What the claim was written over.
    before: Option<VersionedRecord>,
    /// The claim as this gateway last wrote it.
    mine: VersionedRecord,
    lease: Lease,
    guard: Option<Guard>,
    is_withdrawn: bool,
}

#[derive(Clone, Copy)]
enum Lease {
    /// Counted from when the last acknowledged write was sent, since a pause may have come at any moment after.
    Held {
        until: Instant,
        renew_at: Instant,
    },
    Lost,
    NeverAcknowledged,
}

impl Lease {
    fn starting(sent: Instant, length: Duration) -> Lease {
        Lease::Held { until: sent + length, renew_at: sent + length / 3 }
    }

    fn is_current(self) -> bool {
        matches!(self, Lease::Held { until, .. } if Instant::now() < until)
    }
}

impl Claim {
    /// It protects nothing until it is [`Claim::acknowledged`].
    pub(super) fn new(
        ledger: &Arc<Ledger>,
        id: Id,
        attempt: Claimant,
        before: Option<VersionedRecord>,
        mine: VersionedRecord,
        guard: Option<Guard>,
    ) -> Claim {
        Claim {
            ledger: ledger.clone(),
            id,
            attempt,
            before,
            mine,
            lease: Lease::NeverAcknowledged,
            guard,
            is_withdrawn: false,
        }
    }

    /// The store has taken the claim, which was `sent` at this moment.
    pub(super) fn acknowledged(self, sent: Instant) -> Claim {
        Claim { lease: Lease::starting(sent, self.ledger.lease), ..self }
    }

    /// The request goes on although its guard could not be written.
    pub(super) fn unprotected(self) -> Claim {
        Claim { lease: Lease::NeverAcknowledged, ..self }
    }

    pub(super) fn lacks_guard(&self) -> bool {
        self.guard.is_some_and(|guard| guard.version.is_none())
    }

    /// False if another operation holds the caller guard.
    pub(super) async fn take_guard(&mut self) -> Result<bool, LedgerError> {
        let Some(guard) = &mut self.guard else { return Ok(true) };
        let lifetime = self.mine.record.guard_lifetime(self.attempt.policy, self.ledger.now());
        guard.version = self.ledger.take_guard(*guard, self.id, &self.attempt.intent, lifetime).await?;
        Ok(guard.version.is_some())
    }

    /// Gives the claim up before anything is sent. The request may have run before, so it is not left to say `rejected`.
    pub(super) async fn withdraw(self) {
        Claim { is_withdrawn: true, ..self }.settle(Outcome::Refused(Reason::StoreUnavailable)).await;
    }

    pub(super) fn replaced(&self) -> Option<&Record> {
        self.before.as_ref().map(|before| &*before.record)
    }

    pub fn record(&self) -> &Arc<Record> {
        &self.mine.record
    }

    /// Whether the client is sending again what met a 408, 429, 5xx or silence at the backend before.
    pub fn is_retry(&self) -> bool {
        self.before.as_ref().is_some_and(|before| before.record.is_retried_by(&self.attempt.intent))
    }

    /// False where the request goes on although the store failed, as `on_store_error: forward` asks.
    pub fn is_protected(&self) -> bool {
        !matches!(self.lease, Lease::NeverAcknowledged)
    }

    /// Runs `work`, and renews the lease meanwhile.
    pub async fn renewing<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        while let Lease::Held { renew_at, .. } = self.lease {
            tokio::select! {
                biased;
                done = &mut work => return done,
                () = async { sleep_until(renew_at).await; boxed(|| self.renew()).await } => {}
            }
        }
        work.await
    }

    /// Ask just before sending. A gateway that was paused past its lease may have been written off by an operator.
    pub async fn may_send(&mut self) -> bool {
        if !self.lease.is_current() && matches!(self.lease, Lease::Held { .. }) {
            boxed(|| self.renew()).await;
        }
        self.lease.is_current() || !self.is_protected()
    }

    pub fn count_sent(&mut self) {
        self.attempt.sent += 1;
    }

    /// Records how the last try ended, before another is sent. False if that cannot be done.
    pub async fn prepare_retry(&mut self, last: &Outcome) -> bool {
        let attempt = self.attempt.clone();
        !self.is_protected() || self.rewrite(|record, now| record.retried(&attempt, last, now)).await
    }

    async fn renew(&mut self) {
        let (holder, length, sent) = (self.attempt.holder, self.ledger.lease, Instant::now());
        if self.rewrite(|record, now| record.renewed(holder, now + length)).await && self.is_unbroken().await {
            self.lease = Lease::starting(sent, length);
        } else if let Lease::Held { renew_at, .. } = &mut self.lease {
            *renew_at = Instant::now() + length / 10;
        }
    }

    /// A renewal that succeeds after the lease's end shows that nobody acted on the lapse, unless the store has lost
    /// what they wrote.
    async fn is_unbroken(&mut self) -> bool {
        let (Lease::Held { until, .. }, State::Running { claim, .. }) = (self.lease, &self.mine.record.state) else {
            return false;
        };
        if Instant::now() < until {
            return true;
        }
        let has_lost = self.ledger.has_lost_since(self.id, claim.claimed_at).await;
        if matches!(has_lost, Ok(true)) {
            self.lease = Lease::Lost;
        }
        matches!(has_lost, Ok(false))
    }

    /// Applies a transition that gives `None` once the claim is no longer ours.
    async fn rewrite(&mut self, transition: impl Fn(&Record, Timestamp) -> Option<Record>) -> bool {
        let mut seen = self.as_last_written();
        let still_ours = self.ledger.change(self.id, fresh_token(), &mut seen, |stored, now| {
            let next = transition(self.as_if_landed(stored), now);
            let still_ours = next.is_some();
            (next, still_ours)
        });
        match (still_ours.await, seen.stored) {
            (Ok(true), Some(mine)) => {
                self.mine = mine;
                return true;
            }
            (Ok(_), _) => self.lease = Lease::Lost,
            (Err(_), _) => {}
        }
        false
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
            Some(version) if record.phase() == Phase::Completed && self.lease.is_current() => {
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

    fn as_last_written(&self) -> Snapshot {
        Snapshot { stored: Some(self.mine.clone()), ..Snapshot::default() }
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

    /// A store that lacks the claim may have lost it, or may not have got it yet. Writing over what is there as if it
    /// were the claim repairs the first case, and in the second keeps the claim from ever landing.
    fn as_if_landed<'a>(&'a self, stored: Option<&'a VersionedRecord>) -> &'a Record {
        let is_newer =
            |stored: &&VersionedRecord| self.before.as_ref().is_none_or(|before| before.version != stored.version);
        &stored.filter(is_newer).unwrap_or(&self.mine).record
    }
}
