//! How an operation begins, and how its lease is kept or lost.

use std::{sync::Arc, time::Duration};

use super::{
    CLOCK_ALLOWANCE, Credentials, Event, Intent, Loss, OpenClaim, Phase, Reason, Record, RecordPolicy, State,
    Timestamp, Token,
};

/// A refusal costs the client nothing, so its record need not last.
const REFUSAL_RETENTION: Duration = Duration::from_secs(3600);

/// What a record means for another request with its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyStatus {
    /// There is evidence that nothing took effect, so the request may run.
    Free,
    CredentialsChanged,
    KeyReused,
    /// The same request, which has run, may have, or is in the queue's hands.
    Duplicate,
}

/// What a request asks of its key.
#[derive(Clone)]
pub struct ClaimTerms {
    pub purpose: Purpose,
    pub intent: Arc<Intent>,
    pub policy: RecordPolicy,
    /// When the operation was first sent, if its route has `first_sent`.
    pub first_sent: Option<Timestamp>,
    /// `on_unknown: retry`.
    pub reruns_unknown: bool,
    /// Its route has `first_sent` or `on_store_error: forward`, so only `on_loss: hold` holds it.
    pub is_exempt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// To send a client's request now.
    Send,
    /// To queue a client's request.
    Accept,
    /// To queue an undelivered request again, if it still has the count of attempts that an operator saw.
    Redeliver { attempts: u32 },
    /// To send the stored request that has this ticket.
    Deliver(Token),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Availability {
    Free,
    /// By this same request, or by another.
    Taken,
    /// It looks free, but an operator has yet to accept a loss.
    Held,
    /// It looks free, but may have run, and its record may have been lost or have expired.
    TooOld,
}

impl ClaimTerms {
    /// The rule: a request runs only if its key has no record, or one with evidence that nothing took effect, and only
    /// if the store can vouch for that. Both cut-offs lean towards refusing.
    pub fn judge(&self, stored: Option<&Record>, loss: Option<&Loss>, now: Timestamp) -> Availability {
        let stored = stored.filter(|record| !record.is_withdrawn());
        let may_run = match stored {
            Some(record) => self.may_replace(record, now),
            None => matches!(self.purpose, Purpose::Send | Purpose::Accept),
        };
        let is_doubted = stored.zip(loss).is_some_and(|(record, loss)| record.doubted_by(loss, now).is_some());
        let may_be_gone = |first_sent: Timestamp| {
            let may_be_lost = loss.is_some_and(|loss| {
                first_sent <= loss.noticed_at + CLOCK_ALLOWANCE
                    && stored.is_none_or(|record| record.is_free() && !loss.has_later_evidence(record))
            });
            may_be_lost || stored.is_none() && first_sent + self.policy.retention < now + CLOCK_ALLOWANCE
        };
        match () {
            _ if is_doubted => Availability::Held,
            _ if !may_run => Availability::Taken,
            _ if loss.is_some_and(|loss| loss.hold_in_force().covers(self.is_exempt)) => Availability::Held,
            _ if self.first_sent.is_some_and(may_be_gone) => Availability::TooOld,
            _ => Availability::Free,
        }
    }

    /// Whether a loss stops it whatever `on_loss` is. A restored store shows as queued what it has delivered.
    pub fn heeds_any_loss(&self) -> bool {
        self.first_sent.is_some() || matches!(self.purpose, Purpose::Deliver(_))
    }

    fn may_replace(&self, record: &Record, now: Timestamp) -> bool {
        let may_rerun = self.reruns_unknown && record.phase() == Phase::Unknown;
        match (self.purpose, record.key_status(&self.intent)) {
            (Purpose::Send | Purpose::Accept, KeyStatus::Free) => true,
            (Purpose::Send, KeyStatus::Duplicate) => may_rerun && record.ticket.is_none(),
            (Purpose::Send | Purpose::Accept, _) => false,
            (Purpose::Redeliver { attempts }, _) => {
                record.is_undelivered() && record.attempts == attempts && record.intent == self.intent
            }
            (Purpose::Deliver(number), _) => {
                record.ticket.as_ref().is_some_and(|ticket| ticket.number == number)
                    && record.due_at().is_some_and(|due_at| due_at <= now)
                    && (record.state == State::Queued || may_rerun)
            }
        }
    }

    /// The record that claims a key which is free.
    pub fn claim(&self, stored: Option<&Record>, holder: Token, lease: Duration, now: Timestamp) -> Record {
        let before = match self.purpose {
            Purpose::Accept | Purpose::Redeliver { .. } => {
                return Record::accepting(stored, &self.intent, holder, now + lease, now);
            }
            Purpose::Deliver(_) => stored.map(|record| record.for_delivery(self, now)),
            // The client's own request takes the place of one that was undelivered.
            Purpose::Send => stored.map(|record| Record { ticket: None, ..record.clone() }),
        };
        Record::claim(before.as_ref(), self.intent.clone(), holder, self.policy, lease, now)
    }
}

impl Record {
    pub fn key_status(&self, intent: &Intent) -> KeyStatus {
        match () {
            _ if self.is_free() => KeyStatus::Free,
            // Whose request it is to be is not known yet.
            _ if self.is_being_accepted() => KeyStatus::Duplicate,
            _ if !self.is_visible_to(&intent.credentials) => KeyStatus::CredentialsChanged,
            _ if self.intent.fingerprint != intent.fingerprint => KeyStatus::KeyReused,
            _ => KeyStatus::Duplicate,
        }
    }

    /// Whether there is evidence that nothing took effect.
    pub fn is_free(&self) -> bool {
        matches!(self.state, State::Failed | State::Rejected { .. } | State::Withdrawn)
    }

    pub fn is_visible_to(&self, credentials: &Credentials) -> bool {
        self.intent.credentials.admit(credentials)
    }

    /// Whether it stands for this very request, from this very caller.
    pub fn is_for(&self, intent: &Intent) -> bool {
        self.is_visible_to(&intent.credentials) && self.intent.fingerprint == intent.fingerprint
    }

    /// Whether running `intent` over this record counts against the retry budget.
    pub fn is_retried_by(&self, intent: &Intent) -> bool {
        self.counts_as_retry && self.intent.fingerprint == intent.fingerprint
    }

    /// A running operation. The attempts, history and doubt of the record `before` it carry over.
    pub fn claim(
        before: Option<&Record>,
        intent: Arc<Intent>,
        holder: Token,
        policy: RecordPolicy,
        lease: Duration,
        now: Timestamp,
    ) -> Record {
        let mut record = match before {
            Some(before) => Record { counts_as_retry: before.is_retried_by(&intent), intent, ..before.clone() },
            None => Record::blank(intent, now),
        };
        let doubt = match record.state {
            State::Unknown { reason, .. } => Some(reason),
            _ => None,
        };
        let claim = OpenClaim { holder, policy, claimed_at: now, doubt };
        record.attempts = record.attempts.saturating_add(1);
        record.log(now, Event::Claimed, None, None);
        record.enter(State::Running { claim, lease_until: now + lease }, policy, now);
        record
    }

    /// A new key that was turned away before it could be claimed.
    pub fn refused(intent: Arc<Intent>, reason: Reason, policy: RecordPolicy, now: Timestamp) -> Record {
        let mut record = Record::blank(intent, now);
        record.log(now, Event::Refused, None, None);
        record.reject(reason, policy, now);
        record
    }

    /// `None` once the claim is no longer `holder`'s. A lapsed claim never revives: someone may have acted on it.
    pub fn renewed(&self, holder: Token, lease_until: Timestamp) -> Option<Record> {
        match self.state {
            State::Running { claim, .. } if claim.holder == holder => {
                let mut record = self.clone();
                record.enter(State::Running { claim, lease_until }, claim.policy, self.updated_at);
                Some(record)
            }
            _ => None,
        }
    }

    /// What the passing of time and the last loss have made of this operation, if anything.
    pub fn aged(&self, loss: Option<&Loss>, now: Timestamp) -> Option<Record> {
        let step = |it: &Record| it.lapsed(now).or_else(|| it.expired(now)).or_else(|| it.aged_in_queue(loss, now));
        std::iter::successors(step(self), step).last()
    }

    /// The unknown operation that this one has become, if its lease has run out.
    pub fn lapsed(&self, now: Timestamp) -> Option<Record> {
        match self.state {
            State::Running { claim, lease_until } if lease_until <= now => {
                let mut record = Record { counts_as_retry: true, ..self.clone() };
                record.log(lease_until, Event::LeaseLapsed, None, None);
                record.enter_unknown(claim, Reason::LeaseLapsed, lease_until);
                Some(record)
            }
            _ => None,
        }
    }

    /// What is left of an unknown operation that nobody resolved in time: a record that counts as none.
    fn expired(&self, now: Timestamp) -> Option<Record> {
        let State::Unknown { claim, .. } = self.state else { return None };
        let nothing = || Record::refused(self.intent.clone(), Reason::StoreUnavailable, claim.policy, now).withdrawn();
        (self.expires_at <= now).then(nothing)
    }

    pub(super) fn reject(&mut self, reason: Reason, mut policy: RecordPolicy, now: Timestamp) {
        if self.attempts == 0 && reason != Reason::UpstreamUnreachable {
            policy.retention = policy.retention.min(REFUSAL_RETENTION);
        }
        self.enter(State::Rejected { reason }, policy, now);
    }

    pub(super) fn blank(intent: Arc<Intent>, now: Timestamp) -> Record {
        Record {
            intent,
            state: State::Failed,
            attempts: 0,
            counts_as_retry: false,
            created_at: now,
            updated_at: now,
            expires_at: now,
            history: Vec::new(),
            cutoff: None,
            ticket: None,
        }
    }
}
