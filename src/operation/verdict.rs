//! How an unknown operation is settled from outside: by an operator, or by asking the backend.

use std::time::Duration;

use super::{Annotation, Answer, Event, Phase, Record, State, Timestamp};

#[derive(Clone, Debug)]
pub enum Verdict {
    Completed { status: Option<u16>, answer: Option<Answer> },
    NotRun,
}

#[derive(Clone, Debug)]
pub enum ResolvedBy {
    Operator(Annotation),
    /// The backend answered a probe with `status`.
    Reconciliation {
        status: u16,
    },
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ChangeRefused {
    #[error("only an unknown operation can be resolved, and this one is {0}")]
    NotUnknown(Phase),
    #[error("the operation has changed since it was looked at: its count of attempts is {0}")]
    Stale(u32),
    #[error("this needs a completed operation, and this one is {0}")]
    NotCompleted(Phase),
    #[error("only a settled operation can be erased, and this one is {0}")]
    NotSettled(Phase),
    #[error("the answer has changed since it was looked at: the operation was last updated at {0}")]
    Updated(Timestamp),
    #[error("the operation has been erased, and stays as it is until it expires")]
    Erased,
    #[error("only a queued or undelivered request can be cancelled, and this operation is {0}")]
    TooLate(Phase),
    #[error("only an undelivered request can be redelivered, and this operation is {0}")]
    NotUndelivered(Phase),
    #[error("its undelivered request is still stored, so cancel it before you erase it")]
    Undelivered,
    #[error("the same request has been sent again under other credentials, and may have run")]
    SentAgain,
    #[error("the store has lost records, and nothing is queued until that loss is accepted")]
    Held,
    #[error("`store copy` has moved the queue to another store, or has yet to finish")]
    Moved,
}

impl Record {
    /// `attempts` is the count that the resolver saw, so that a verdict never applies to an attempt made since.
    pub fn resolved(
        &self,
        attempts: u32,
        verdict: &Verdict,
        resolver: &ResolvedBy,
        now: Timestamp,
    ) -> Result<Record, ChangeRefused> {
        let State::Unknown { claim, .. } = self.state else { return Err(ChangeRefused::NotUnknown(self.phase())) };
        if attempts != self.attempts {
            return Err(ChangeRefused::Stale(self.attempts));
        }
        let (state, by_operator, by_probe) = match verdict.clone() {
            Verdict::Completed { status, answer } => {
                (State::Completed { status, answer }, Event::ResolvedCompleted, Event::ReconciledCompleted)
            }
            Verdict::NotRun => (State::Failed, Event::ResolvedNotRun, Event::ReconciledNotRun),
        };
        let mut record = self.clone();
        match resolver {
            ResolvedBy::Operator(annotation) => record.log_action(now, by_operator, annotation),
            ResolvedBy::Reconciliation { status } => record.log(now, by_probe, Some(*status), None),
        }
        record.enter(state, claim.policy, now);
        record.requeue(now, now);
        Ok(record)
    }

    /// Until this moment the request may still take effect, so finding no trace of it proves nothing. That holds
    /// however the attempt ended, since neither a 504 nor a dropped connection stops a handler.
    pub fn quiet_at(&self) -> Timestamp {
        match self.state {
            State::Unknown { claim, .. } | State::Running { claim, .. } => claim.claimed_at + claim.policy.max_duration,
            _ => self.updated_at,
        }
    }

    /// Whether an earlier attempt, perhaps of another request, is known to have succeeded.
    pub fn has_conflict(&self) -> bool {
        self.history.iter().any(|entry| entry.event == Event::LateAnswerConflict)
    }

    pub fn is_due_for_probe(&self, now: Timestamp) -> bool {
        matches!(self.state, State::Unknown { ask_at: Some(at), .. } if at <= now)
    }

    pub fn was_probed(&self) -> bool {
        self.last_event() == Some(Event::ReconcileInconclusive)
    }

    /// Whether it is unknown with no probe to come. One that probes gave up on for a conflict is left to an operator.
    pub fn lacks_probe(&self) -> bool {
        matches!(self.state, State::Unknown { ask_at: None, .. }) && !(self.has_conflict() && self.was_probed())
    }

    /// Schedules a probe, if it lacks one, for `after` from when it became unknown.
    pub fn with_first_probe(&self, after: Duration, now: Timestamp) -> Option<Record> {
        let mut record = self.lacks_probe().then(|| self.clone())?;
        let State::Unknown { claim, ask_at, .. } = &mut record.state else { return None };
        let first = now.max(self.updated_at + after);
        // The pauses between probes grow from the first one, however old the operation is.
        (*ask_at, claim.policy.reconcile_after) = (Some(first), Some(first.since(self.updated_at)));
        Some(record)
    }

    /// Moves the probe that is scheduled, if there is one.
    pub fn postponed(&self, until: Timestamp) -> Option<Record> {
        let mut record = self.clone();
        let State::Unknown { ask_at: Some(ask_at), .. } = &mut record.state else { return None };
        *ask_at = until;
        Some(record)
    }

    /// How long reconciliation has been trying.
    pub fn asked_for(&self, now: Timestamp) -> Duration {
        match self.state {
            State::Unknown { claim, .. } => {
                now.since(self.updated_at + claim.policy.reconcile_after.unwrap_or_default())
            }
            _ => Duration::ZERO,
        }
    }
}
