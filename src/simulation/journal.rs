//! What was seen at the edges of the gateways, in order.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use super::{
    callers::KeyKind,
    scenario::{LossKind, Scenario, Waiver},
};
use crate::operation::{Event, Phase, Record, State, Timestamp};

pub struct Journal {
    pub scenario: Scenario,
    pub facts: Vec<(Duration, Fact)>,
}

/// How many tokens may send one idempotency key. Each makes a record of its own, so each has a number as a `key` here.
pub const TOKENS: usize = 4;

/// What a client asks for. A key is one operation, so another amount is a misuse of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Order {
    pub key: usize,
    pub amount: usize,
    /// Names one request of one client.
    pub request: usize,
}

pub fn key_of(record: &Record) -> usize {
    record.intent.summary.labels[0].1.parse().unwrap()
}

pub fn answer_of(record: &Record) -> Option<String> {
    let State::Completed { answer: Some(answer), .. } = &record.state else { return None };
    Some(answer.verified_body().unwrap().escape_ascii().to_string())
}

#[derive(Debug)]
pub enum Fact {
    Asked {
        order: Order,
        /// The serial number of the gateway's process.
        process: usize,
    },
    /// A process has started with beats that were saved before any loss.
    Inherited {
        process: usize,
    },
    /// At the backend. The gateway's own retries and deliveries are the same order again.
    Arrived {
        order: Order,
        process: usize,
    },
    /// The backend acted, and will call it `receipt` if it answers.
    TookEffect {
        order: Order,
        receipt: String,
    },
    /// The backend answered with an error, and did nothing.
    Declined(Order),
    /// That error does not ask for another try.
    RefusedForGood(Order),
    /// A write landed that locks the key, so that its request can be queued.
    Locked {
        key: usize,
    },
    /// A write landed that gives up the lock on a key which has no history.
    Unlocked {
        key: usize,
    },
    /// Any other write of a record landed.
    Stored {
        key: usize,
        phase: Phase,
        attempts: u32,
        event: Event,
        answer: Option<String>,
        /// Whether the store then held the request itself.
        has_request: bool,
        /// The events that are owed for it.
        announcements: Vec<String>,
    },
    /// An operator who has not looked is about to say that it did not run.
    Guessed {
        key: usize,
    },
    /// An operator has been told that their correction of this answer succeeded.
    Retracted {
        key: usize,
        answer: String,
    },
    /// Its client or an operator is about to ask for that.
    Cancelling {
        key: usize,
    },
    /// They have been told that it is done.
    Cancelled {
        key: usize,
        process: usize,
        /// They asked after the store had lost records.
        is_after_loss: bool,
    },
    Told {
        order: Order,
        reply: Reply,
    },
    /// With `on_store_error: forward`, what a response's `Idempotency-Protection` said.
    Marked {
        order: Order,
        is_protected: bool,
    },
    /// With `on_store_error: forward`, a call to the store failed or timed out.
    StoreFailed {
        process: usize,
    },
    /// The next record that is stored has a compressed body.
    Compressed,
    LookingUp {
        request: usize,
    },
    /// That lookup was told that the operation did not take effect.
    FoundNoResult {
        key: usize,
        request: usize,
    },
    /// The events' receiver took one that it had not seen before.
    Announced {
        key: usize,
        state: String,
    },
    /// The store forgot. The `witnesses` are the processes that must notice.
    Lost {
        kind: LossKind,
        witnesses: Vec<usize>,
    },
    /// A write of the loss entry landed.
    LossRecorded {
        noticed_at: Timestamp,
        is_accepted: bool,
    },
    LossAnnounced,
    /// Only for whoever reads the journal.
    Fault {
        gateway: usize,
        what: &'static str,
    },
    /// What was still not done long after the faults had stopped.
    Unfinished(String),
}

#[derive(Debug)]
pub enum Reply {
    Success { receipt: String, is_replayed: bool },
    Accepted,
    BackendError,
    Problem { code: String },
}

impl Journal {
    /// The requests that the settings may have let go on with no claim. With `on_store_error: forward`, the store must
    /// have failed their gateway before they were sent, and their clients must not have been told otherwise.
    pub fn unprotected(&self) -> BTreeSet<usize> {
        let (mut unsent, mut unprotected) = (BTreeMap::new(), BTreeSet::new());
        for (_, fact) in &self.facts {
            match *fact {
                Fact::Asked { order, .. } if self.scenario.waiver == Some(Waiver::Observe) => {
                    unprotected.insert(order.request);
                }
                Fact::Asked { order, process } => _ = unsent.insert(order.request, process),
                Fact::StoreFailed { process } => {
                    unprotected.extend(unsent.iter().filter(|(_, own)| **own == process).map(|(request, _)| request));
                }
                Fact::Arrived { order, .. } => _ = unsent.remove(&order.request),
                Fact::Marked { order, is_protected } => {
                    unsent.remove(&order.request);
                    unprotected.retain(|request| !is_protected || *request != order.request);
                }
                _ => {}
            }
        }
        unprotected
    }

    /// Whether another person, whom the guard must let through, has run the same request.
    fn is_shared(&self, order: Order) -> bool {
        let callers = &self.scenario.callers;
        let is_other_person = |key| key != order.key && callers.rivals(order.key).all(|rival| rival != key);
        let is_same_request = |other: &Order| (other.key / TOKENS, other.amount) == (order.key / TOKENS, order.amount);
        let shares = |other: &Order| is_same_request(other) && is_other_person(other.key);
        callers.key_kind != KeyKind::Natural
            && self.facts.iter().any(|(_, fact)| matches!(fact, Fact::TookEffect { order, .. } if shares(order)))
    }

    /// The notable things that happened, to show that the runs reach them.
    pub fn sights(&self) -> BTreeSet<String> {
        let sight = |(_, fact): &(_, Fact)| match fact {
            Fact::Stored { event, .. } => Some(format!("{event:?}")),
            Fact::Told { reply: Reply::Problem { code }, .. } => Some(code.clone()),
            Fact::Told { reply: Reply::Success { is_replayed: true, .. }, .. } => Some("replayed".into()),
            Fact::Told { reply: Reply::Accepted, .. } => Some("accepted".into()),
            Fact::Marked { is_protected: false, .. } => Some("unprotected".into()),
            Fact::FoundNoResult { .. } => Some("no_result".into()),
            Fact::TookEffect { order, .. } if self.is_shared(*order) => Some("shared_key".into()),
            Fact::Compressed => Some("compressed".into()),
            Fact::Announced { .. } => Some("announced".into()),
            Fact::Lost { kind, .. } => Some(<&str>::from(kind).into()),
            Fact::LossRecorded { .. } => Some("loss_recorded".into()),
            Fact::LossAnnounced => Some("loss_announced".into()),
            Fact::Fault { what, .. } => Some(what.to_string()),
            _ => None,
        };
        let waiver = self.scenario.waiver.map(|waiver| format!("{waiver:?}"));
        self.facts.iter().filter_map(sight).chain(waiver).collect()
    }
}

impl fmt::Display for Journal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{:#?}", self.scenario)?;
        self.facts.iter().try_for_each(|(at, fact)| match fact {
            Fact::Fault { gateway, what } => writeln!(out, "{:7.3} gateway {gateway}: {what}", at.as_secs_f64()),
            _ => writeln!(out, "{:7.3} {fact:?}", at.as_secs_f64()),
        })
    }
}
