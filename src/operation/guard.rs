//! The caller guard's rules: one request, sent with two sets of credentials, has two records, and only one may run.

use std::time::Duration;

use super::{FOREVER, Id, Intent, Phase, Record, RecordPolicy, State, Tag, Timestamp};

/// A guard that is full forgets its oldest holder, whose record is likely to expire before the others'.
const MAX_HOLDERS: usize = 8;

/// A guard that a request must take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GuardName {
    pub id: Id,
    /// Whether the request is visibly one person's, and so may share this guard with other such requests.
    pub is_person: bool,
}

/// The operations that a guard points at. It is held for as long as any of them may have run.
#[derive(Clone, Debug, PartialEq)]
pub enum Holders {
    One(Id),
    /// The oldest first.
    People(Vec<Id>),
}

impl Intent {
    /// For the requests of two people. A user name and a token's subject may be one person's, however they differ.
    pub fn is_told_apart_from(&self, other: &Intent) -> bool {
        self.summary.has(Tag::BasicAuth) == other.summary.has(Tag::BasicAuth)
    }
}

impl Holders {
    pub fn ids(&self) -> &[Id] {
        match self {
            Holders::One(id) => std::slice::from_ref(id),
            Holders::People(ids) => ids,
        }
    }

    /// Whether a request may run beside those of them that it [`Intent::is_told_apart_from`].
    pub fn may_share_with(&self, is_person: bool) -> bool {
        is_person && matches!(self, Holders::People(_))
    }

    /// Whether a person who joins must first learn which of these still count.
    pub fn is_full(&self) -> bool {
        self.ids().len() >= MAX_HOLDERS
    }

    /// Once `operation` has taken a guard that no rival holds. `people` are those who share it and may have run.
    pub fn after(operation: Id, is_person: bool, mut people: Vec<Id>) -> Holders {
        if !is_person {
            return Holders::One(operation);
        }
        people.retain(|id| *id != operation);
        people.drain(..people.len().saturating_sub(MAX_HOLDERS - 1));
        people.push(operation);
        Holders::People(people)
    }
}

impl Record {
    /// Whether this record, which a guard points at, keeps the same request from running under another id.
    pub fn holds_guard_against(&self, rival: &Intent) -> bool {
        let has_made_way = self.is_free() || self.is_superseded();
        self.is_being_accepted() || !has_made_way && self.intent.fingerprint == rival.fingerprint
    }

    /// Whether it must be cancelled before `rival` takes its guard, since an operator could still redeliver it.
    pub fn is_superseded_by(&self, rival: &Intent) -> bool {
        self.is_undelivered() && self.intent.fingerprint == rival.fingerprint
    }

    /// How long its guard must still live. An open operation may be resolved at its last moment, and kept anew.
    pub fn guard_lifetime(&self, policy: RecordPolicy, now: Timestamp) -> Duration {
        let renewal = match self.phase() {
            _ if self.ticket.is_some() || self.is_being_accepted() => return FOREVER,
            Phase::Running => policy.max_duration + policy.retention,
            Phase::Unknown => policy.retention,
            Phase::Completed | Phase::Cancelled | Phase::Queued => Duration::ZERO,
            Phase::Failed | Phase::Rejected => return Duration::ZERO,
        };
        self.expires_at.since(now) + renewal
    }

    /// For a claim that is given up where its request may have run under another id. A key that has never been sent
    /// must then not be left to say `rejected`.
    pub fn withdrawn(self) -> Record {
        let is_unsent = self.phase() == Phase::Rejected && self.attempts == 0;
        if is_unsent { Record { state: State::Withdrawn, expires_at: self.updated_at, ..self } } else { self }
    }

    pub fn is_withdrawn(&self) -> bool {
        self.state == State::Withdrawn
    }
}
