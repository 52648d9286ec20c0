//! Claiming a key: one atomic write that either makes the operation ours or shows what is already there.

use std::{ops::ControlFlow, sync::Arc};

use tokio::time::Instant;

use super::{
    Claim, Ledger, LedgerError,
    entries::fresh_token,
    guard::Guard,
    records::{Snapshot, VersionedRecord},
};
use crate::{
    operation::{
        ClaimBar, Claimant, Id, Intent, KeyStatus, Loss, Outcome, Phase, Reason, Record, RecordPolicy, Timestamp,
    },
    resilience::{Capacity, Refusal, boxed},
    store::{StoreError, StoreErrorKind},
};

pub struct ClaimRequest {
    pub id: Id,
    pub intent: Arc<Intent>,
    pub policy: RecordPolicy,
    /// The caller guard that it must also take, if one covers it.
    pub guard: Option<Id>,
    /// When the operation was first sent, if its route has `first_sent`.
    pub first_sent: Option<Timestamp>,
    /// `on_unknown: retry`.
    pub reruns_unknown: bool,
    /// `on_store_error: forward`: if the store fails, the claim is granted all the same, unprotected.
    pub runs_without_store: bool,
    /// The lease counts from here.
    pub made_at: Instant,
    pub capacity: Capacity,
    /// Its caller may start no attempt just now.
    pub is_limited: bool,
}

pub enum ClaimResult {
    Won(Claim),
    /// The key is taken: by this same request, or by another.
    Taken(Arc<Record>),
    /// The key is free, but the upstream has no capacity. The record is `rejected` if the key is new, else as it was.
    Refused(Refusal, Arc<Record>),
    /// The same request was sent with other credentials, and may have run. This one leaves no record.
    Guarded,
    /// The key is free, but the request `is_limited`. Nothing is written.
    Limited,
    /// The key looks free, but the store cannot vouch for that. This request leaves no record.
    Barred(ClaimBar),
}

enum ClaimStep {
    Run,
    Yield,
    Refuse(Refusal),
    Limit,
    Bar(ClaimBar),
}

impl Ledger {
    pub async fn claim(self: &Arc<Self>, request: ClaimRequest) -> Result<ClaimResult, LedgerError> {
        let leader = match self.share_read(request.id).await {
            ControlFlow::Break(completed) => return Ok(ClaimResult::Taken(completed)),
            ControlFlow::Continue(leader) => leader,
        };
        let result = self.claim_alone(&request).await?;
        if let (Some(leader), ClaimResult::Taken(found)) = (leader, &result) {
            self.share_result(leader, found);
        }
        let result = match result {
            ClaimResult::Won(claim) if claim.is_protected() && self.must_check(&request) => {
                boxed(|| self.check_claim(&request, claim)).await?
            }
            result => result,
        };
        match result {
            ClaimResult::Won(claim) if claim.lacks_guard() && claim.is_protected() => {
                boxed(|| request.add_guard(claim)).await
            }
            result => Ok(result),
        }
    }

    async fn claim_alone(self: &Arc<Self>, request: &ClaimRequest) -> Result<ClaimResult, LedgerError> {
        if let Some(completed) = self.cached(request.id).await {
            return Ok(ClaimResult::Taken(completed));
        }
        // A refusal says that nothing ran, so the guard must be asked first.
        let is_guarded = match request.guard.filter(|_| request.capacity.retry.is_err()) {
            Some(guard) => boxed(|| self.is_guard_held(guard, request.id, &request.intent)).await,
            None => Ok(false),
        };
        if matches!(is_guarded, Ok(true)) {
            return Ok(ClaimResult::Guarded);
        }
        let result = match self.claim_record(request, request.is_limited).await {
            Err(LedgerError::Store(error)) if error.kind == StoreErrorKind::MarkerMissing => {
                boxed(|| self.claim_after_loss(request)).await
            }
            result => result,
        };
        // A guard that could not be read stops no replay, but then the gateway cannot say that nothing ran.
        match (result, is_guarded) {
            (Ok(ClaimResult::Refused(..)), Err(error)) => Err(error),
            (result, _) => result,
        }
    }

    /// The first try met a store that may have been emptied, and wrote nothing.
    async fn claim_after_loss(self: &Arc<Self>, request: &ClaimRequest) -> Result<ClaimResult, LedgerError> {
        match self.check_for_loss_of(request.id).await {
            Err(error) if self.stops_at_loss(request) => Err(error),
            _ => self.claim_record(request, true).await,
        }
    }

    async fn claim_record(
        self: &Arc<Self>,
        request: &ClaimRequest,
        reads_first: bool,
    ) -> Result<ClaimResult, LedgerError> {
        let ClaimRequest { id, ref intent, policy, made_at, guard, .. } = *request;
        let holder = fresh_token();
        let running =
            |before: Option<&Record>, now| Record::claim(before, intent.clone(), holder, policy, self.lease, now);

        // Most keys are new, so the first write assumes it. But a lease cannot be dated before the clock is set, and a
        // request that may not run can only be a duplicate.
        let (loss, mut judged_at) = (self.last_loss(), self.now());
        let may_run_if_new = request.bar(None, loss.as_deref(), judged_at).is_none();
        let mut seen = Snapshot::default();
        let (mut was_sent, mut before, mut guard_version) = (false, None, None);
        let step = async {
            if reads_first || !may_run_if_new || !self.store.clock.is_set() {
                seen = self.get(id).await?;
                judged_at = self.now();
            } else if self.was_just_replayed(id) {
                // A read answers a repeated retry for less than a write. If the record has gone, the write looks for a loss.
                seen = Some(self.get(id).await?).filter(|read| read.stored.is_some()).unwrap_or_default();
                judged_at = self.now();
            } else if let Some(guard) = guard.filter(|_| request.capacity.first_attempt.is_ok())
                && self.store.takes_companions()
            {
                was_sent = true;
                if self.insert_with_guard(id, guard, holder, running(None, judged_at), policy, &mut seen).await? {
                    guard_version = Some(holder);
                    return Ok(ClaimStep::Run);
                }
            }
            let decide = |stored: Option<&VersionedRecord>, now| {
                let record = stored.map(|stored| &*stored.record);
                let step = request.step(record, loss.as_deref(), judged_at);
                was_sent = matches!(step, ClaimStep::Run);
                before = stored.filter(|_| was_sent).cloned();
                match (&step, record) {
                    (ClaimStep::Run, _) => (Some(running(record, now)), step),
                    (&ClaimStep::Refuse(why), None) => {
                        (Some(Record::refused(intent.clone(), why.into(), policy, now)), step)
                    }
                    _ => (None, step),
                }
            };
            self.change(id, holder, &mut seen, decide).await
        };
        let step = step.await;

        let sent = before.as_ref().map_or(0, |before| before.record.attempts);
        let guard = guard.map(|id| Guard { id, version: guard_version });
        let claimant = || Claimant { holder, intent: intent.clone(), policy, claimed_at: judged_at, sent };
        let error = match (step, seen.stored) {
            (Ok(ClaimStep::Run), Some(mine)) => {
                return Ok(ClaimResult::Won(
                    Claim::new(self, id, claimant(), before, mine, guard).acknowledged(made_at),
                ));
            }
            (Ok(ClaimStep::Yield), Some(found)) => return Ok(ClaimResult::Taken(found.record)),
            (Ok(ClaimStep::Refuse(why)), Some(found)) => return Ok(ClaimResult::Refused(why, found.record)),
            (Ok(ClaimStep::Limit), _) => return Ok(ClaimResult::Limited),
            (Ok(ClaimStep::Bar(bar)), _) => return Ok(ClaimResult::Barred(bar)),
            (Ok(_), None) => StoreError::not_written("it lost the record"),
            (Err(LedgerError::Store(error)), _) => error,
            (Err(damaged), _) => return Err(damaged),
        };

        let record = Arc::new(running(before.as_ref().map(|before| &*before.record), self.now()));
        let unconfirmed = Claim::new(self, id, claimant(), before, VersionedRecord { version: holder, record }, guard);
        // A store that is busy or lacks the marker has answered, so it is not down.
        let forwards = request.runs_without_store && !request.is_limited && error.kind == StoreErrorKind::Unavailable;
        let is_held = self.is_held();
        if forwards && may_run_if_new && !is_held {
            return Ok(ClaimResult::Won(unconfirmed));
        }
        // A claim that has landed, or may yet, would lapse into `unknown` if it were not given up.
        if was_sent && error.may_have_landed {
            boxed(|| unconfirmed.settle(Outcome::Refused(Reason::StoreUnavailable))).await;
        }
        if forwards && is_held { Ok(ClaimResult::Barred(ClaimBar::Held)) } else { Err(error.into()) }
    }
}

impl ClaimRequest {
    /// Takes the caller guard, or else gives the claim up.
    async fn add_guard(&self, mut claim: Claim) -> Result<ClaimResult, LedgerError> {
        let result = match claim.take_guard().await {
            Ok(true) => return Ok(ClaimResult::Won(claim)),
            Ok(false) => Ok(ClaimResult::Guarded),
            Err(LedgerError::Store(_)) if self.runs_without_store => return Ok(ClaimResult::Won(claim.unprotected())),
            Err(error) => Err(error),
        };
        claim.settle(Outcome::Refused(Reason::StoreUnavailable)).await;
        result
    }

    pub(super) fn bar(&self, before: Option<&Record>, loss: Option<&Loss>, now: Timestamp) -> Option<ClaimBar> {
        ClaimBar::of(before, loss, self.first_sent, self.policy.retention, now)
    }

    fn step(&self, before: Option<&Record>, loss: Option<&Loss>, now: Timestamp) -> ClaimStep {
        let may_run = before.is_none_or(|before| match before.key_status(&self.intent) {
            KeyStatus::Free => true,
            KeyStatus::Duplicate => self.reruns_unknown && before.phase() == Phase::Unknown,
            KeyStatus::CredentialsChanged | KeyStatus::KeyReused => false,
        });
        if !may_run {
            return ClaimStep::Yield;
        }
        if let Some(bar) = self.bar(before, loss, now) {
            return ClaimStep::Bar(bar);
        }
        if self.is_limited {
            return ClaimStep::Limit;
        }
        let is_retry = before.is_some_and(|before| before.is_retried_by(&self.intent));
        let capacity = if is_retry { self.capacity.retry } else { self.capacity.first_attempt };
        capacity.map_or_else(ClaimStep::Refuse, |()| ClaimStep::Run)
    }
}
