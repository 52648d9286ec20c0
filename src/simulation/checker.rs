//! The promise, as rules about a journal. Nothing here knows how the gateway keeps it.
//!
//! A request that the settings let go unprotected may run again, but the protected ones are still held to one effect
//! among themselves, and nothing untrue may be stored or replayed. `on_unknown: retry` excuses only a request that
//! follows a stored `unknown`.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    callers::Callers,
    journal::{Fact, Journal, Order, Reply},
    scenario::Waiver,
};
use crate::operation::{Event, Phase};

pub type Checked = Result<(), &'static str>;

/// The codes that tell a client that its request went no further.
const NOT_FORWARDED: &str = "in_progress attempt_failed outcome_unknown answer_unavailable key_reused circuit_open \
    overloaded retry_budget_exhausted store_unavailable upstream_unreachable credentials_changed queue_full";

/// The codes that also say that the operation has not taken effect.
const NOT_RUN: [&str; 3] = ["attempt_failed", "circuit_open", "retry_budget_exhausted"];

/// All that is known of one key.
#[derive(Default)]
struct Operation<'a> {
    /// What its requests have asked for.
    amounts: BTreeSet<usize>,
    arrivals: Vec<Order>,
    /// Arrivals of which there is no evidence that they did nothing.
    unexplained: Vec<Order>,
    /// With `on_unknown: retry`, the arrivals that its record has since called unknown.
    retriable: Vec<Order>,
    effects: Vec<(Order, &'a str)>,
    /// These are in neither `arrivals` nor `effects`.
    unprotected_arrivals: Vec<Order>,
    unprotected_effects: Vec<(Order, &'a str)>,
    /// The place in the journal of its last effect.
    ran_at: usize,
    /// A careless operator has given up the promise of one effect, but none of the others.
    was_guessed_at: bool,
    /// Its record has noted that an earlier attempt succeeded.
    has_late_success: bool,
    /// A gateway is about to queue a request under it.
    is_locked: bool,
    was_queued: bool,
    phase: Option<Phase>,
    event: Option<Event>,
    attempts: u32,
    answer: Option<&'a str>,
    /// Each answer that has been stored, with the place in the journal from which it must not be served.
    answers: BTreeMap<&'a str, usize>,
    /// Those that were stored as the outcome of an attempt.
    outcomes: BTreeSet<&'a str>,
    /// The place in the journal up to which its record was running, unknown or completed.
    held_until: usize,
    /// Requests whose clients were told that they went no further.
    turned_away: Vec<Order>,
    /// The states that events have yet to tell of.
    unannounced: Vec<String>,
}

pub fn check(journal: &Journal) -> Result<(), String> {
    if let Some((_, Fact::Unfinished(what))) =
        journal.facts.iter().find(|(_, fact)| matches!(fact, Fact::Unfinished(_)))
    {
        return Err(format!("long after the last fault, {what}"));
    }
    let mut operations = BTreeMap::<usize, Operation>::new();
    let (mut asked_at, unprotected, waiver) = (BTreeMap::new(), journal.unprotected(), journal.scenario.waiver);
    for (place, (at, fact)) in journal.facts.iter().enumerate() {
        let key = match fact {
            Fact::Arrived { order, .. } | Fact::Declined(order) => order.key,
            Fact::TookEffect { order, .. } | Fact::Told { order, .. } | Fact::Marked { order, .. } => order.key,
            Fact::Stored { key, .. }
            | Fact::Locked { key }
            | Fact::Unlocked { key }
            | Fact::Guessed { key }
            | Fact::Announced { key, .. }
            | Fact::FoundNoResult { key, .. }
            | Fact::Retracted { key, .. } => *key,
            Fact::Asked { order, .. } => {
                asked_at.insert(order.request, place);
                operations.entry(order.key).or_default().amounts.insert(order.amount);
                continue;
            }
            Fact::LookingUp { request } => {
                asked_at.insert(*request, place);
                continue;
            }
            // From here on, only the rules in `loss_checker` hold.
            Fact::Lost { .. } => return Ok(()),
            _ => continue,
        };
        match fact {
            Fact::Arrived { order, .. } if unprotected.contains(&order.request) => {
                operations.entry(key).or_default().unprotected_arrivals.push(*order);
                continue;
            }
            Fact::TookEffect { order, receipt } if unprotected.contains(&order.request) => {
                operations.entry(key).or_default().unprotected_effects.push((*order, receipt));
                continue;
            }
            _ => {}
        }
        let checked = check_waiver(waiver, &unprotected, fact).and(check_rivals(
            &journal.scenario.callers,
            &operations,
            &asked_at,
            fact,
        ));
        let operation = operations.entry(key).or_default();
        if let (Some(Waiver::RetryUnknown), Fact::Stored { phase: Phase::Unknown, .. }) = (waiver, fact) {
            operation.retriable = operation.arrivals.clone();
        }
        if operation.is_held() {
            operation.held_until = place;
        }
        checked
            .and(operation.learn(fact, place, &asked_at))
            .map_err(|breach| format!("{breach}: {fact:?} at {at:?}"))?;
    }
    match operations.iter().find(|(_, operation)| !operation.unannounced.is_empty()) {
        Some((key, operation)) => Err(format!("key {key} was never announced as {:?}", operation.unannounced)),
        None => Ok(()),
    }
}

fn check_waiver(waiver: Option<Waiver>, unprotected: &BTreeSet<usize>, fact: &Fact) -> Checked {
    match fact {
        Fact::Marked { order, is_protected: false } => {
            require(unprotected.contains(&order.request), "unprotected, although the store had not failed")
        }
        Fact::Told { reply, .. } if waiver == Some(Waiver::Observe) => match reply {
            Reply::Success { is_replayed, .. } => require(!is_replayed, "replayed, although only observed"),
            // A gateway that is being stopped by force says `overloaded`.
            Reply::Problem { code } if code != "upstream_unreachable" && code != "overloaded" => {
                require(NOT_FORWARDED.split(' ').all(|listed| listed != code), "refused, although only observed")
            }
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}

/// One request with several tokens is still one operation: it runs once, and is refused only while another holds it.
fn check_rivals(
    callers: &Callers,
    operations: &BTreeMap<usize, Operation>,
    asked_at: &BTreeMap<usize, usize>,
    fact: &Fact,
) -> Checked {
    let rivals = |order: &Order| callers.rivals(order.key).filter_map(|key| operations.get(&key));
    let check_has_not_run = |order: &Order, is_same: &dyn Fn(usize) -> bool| {
        let had_run = |rival: &Operation| {
            rival.ran_at < asked_at[&order.request] && rival.effects.iter().any(|(ran, _)| is_same(ran.amount))
        };
        let is_true = rivals(order).all(|rival| rival.was_guessed_at || !had_run(rival));
        require(is_true, "told that it did not run, although it had with another token")
    };
    match fact {
        Fact::Arrived { order, .. } => require(
            rivals(order).flat_map(|rival| &rival.unexplained).all(|other| other.amount != order.amount),
            "sent again with another token, without evidence",
        ),
        Fact::Told { order, reply: Reply::Problem { code } } if code == "credentials_changed" => require(
            rivals(order).any(|rival| rival.is_held() || rival.held_until > asked_at[&order.request]),
            "stuck behind a guard that no operation holds",
        ),
        Fact::Told { order, reply: Reply::Problem { code } } if NOT_RUN.contains(&code.as_str()) => {
            check_has_not_run(order, &|amount| amount == order.amount)
        }
        // A lookup is about whichever request its record holds.
        &Fact::FoundNoResult { key, request } => {
            let is_same = |amount| operations[&key].amounts == BTreeSet::from([amount]);
            check_has_not_run(&Order { key, amount: 0, request }, &is_same)
        }
        _ => Ok(()),
    }
}

impl<'a> Operation<'a> {
    fn learn(&mut self, fact: &'a Fact, place: usize, asked_at: &BTreeMap<usize, usize>) -> Checked {
        match fact {
            Fact::Arrived { order, .. } => self.arrived(*order)?,
            Fact::TookEffect { order, receipt } => {
                let is_excused =
                    |(earlier, _): &(Order, _)| self.retriable.contains(earlier) || self.retriable.contains(order);
                require(self.effects.iter().all(is_excused) || self.was_guessed_at, "a second effect")?;
                require(!self.says_not_run() || self.was_guessed_at, "an effect after the key was freed")?;
                self.effects.push((*order, receipt));
                self.ran_at = place;
            }
            Fact::Declined(order) => self.unexplained.retain(|other| other != order),
            Fact::Stored { phase, attempts, event, answer, announcements, .. } => {
                self.unannounced.extend(announcements.iter().cloned());
                self.stored(*phase, *attempts, *event, answer.as_deref())?;
            }
            Fact::Locked { .. } => self.is_locked = true,
            Fact::Unlocked { .. } => self.is_locked = false,
            Fact::Guessed { .. } => self.was_guessed_at = true,
            Fact::Told { order, reply } => self.told(*order, reply, asked_at[&order.request])?,
            // A probe may since have found the same answer anew.
            Fact::Retracted { answer, .. } if self.answer != Some(answer) => _ = self.answers.insert(answer, place),
            Fact::Announced { state, .. } => {
                let written = self.unannounced.iter().position(|written| written == state);
                self.unannounced.remove(written.ok_or("an event tells of a change that was not stored")?);
            }
            _ => {}
        }
        Ok(())
    }

    fn arrived(&mut self, order: Order) -> Checked {
        require(self.unexplained.iter().all(|it| self.retriable.contains(it)), "sent again without evidence")?;
        require(self.phase != Some(Phase::Completed), "sent although completed")?;
        // A forced stop may be stored while the request is still on its way.
        let is_claimed = self.phase == Some(Phase::Running) || self.event == Some(Event::StoppedWaiting);
        require(is_claimed, "sent without a claim in the store")?;
        require(self.attempts as usize > self.arrivals.len(), "sent without being counted")?;
        require(!self.turned_away.contains(&order), "sent after its client was told that it would not be")?;
        self.arrivals.push(order);
        self.unexplained.push(order);
        Ok(())
    }

    fn stored(&mut self, phase: Phase, attempts: u32, event: Event, answer: Option<&'a str>) -> Checked {
        let was_completed = self.phase == Some(Phase::Completed);
        let is_correction = matches!(event, Event::Amended | Event::Reopened | Event::Erased);
        let is_same = (phase, answer) == (Phase::Completed, self.answer);
        require(!was_completed || is_same || is_correction, "completed was replaced")?;
        require(was_completed || !is_correction || self.phase == Some(phase), "corrected, although not completed")?;
        if let Some(answer) = answer.filter(|_| !is_same) {
            require(event != Event::Completed || self.outcomes.insert(answer), "an old answer came back")?;
            self.answers.insert(answer, usize::MAX);
        }
        if event == Event::Reopened {
            self.was_guessed_at = true;
            self.unexplained.clear();
        }
        self.has_late_success |= event == Event::LateAnswerConflict;
        require(!self.has_late_success || event != Event::ReconciledNotRun, "a probe overruled a late success")?;
        let is_verdict = matches!(event, Event::ResolvedNotRun | Event::ReconciledNotRun);
        if is_verdict && self.phase == Some(Phase::Unknown) {
            self.unexplained.clear();
        }
        (self.phase, self.event, self.attempts, self.answer) = (Some(phase), Some(event), attempts, answer);
        (self.is_locked, self.was_queued) = (false, self.was_queued || phase == Phase::Queued);
        require(!self.says_not_run() || self.unexplained.is_empty(), "freed, although it may have run")?;
        require(!self.says_not_run() || self.effects.is_empty() || self.was_guessed_at, "freed, although it ran")?;
        require(
            phase != Phase::Completed || self.every_effect().next().is_some(),
            "completed, although it did not run",
        )?;
        require(attempts as usize >= self.arrivals.len(), "an attempt was forgotten")
    }

    fn told(&mut self, order: Order, reply: &Reply, asked_at: usize) -> Checked {
        match reply {
            Reply::Success { receipt, is_replayed } => {
                let may_be_served = self.answers.get(receipt.as_str()).is_some_and(|until| asked_at < *until);
                require(!is_replayed || may_be_served, "a replay of what the store does not hold")?;
                if receipt.starts_with("amended") {
                    return Ok(());
                }
                let (ran, _) = self.every_effect().find(|(_, given)| given == receipt).ok_or("a made-up success")?;
                // A probe goes by the key alone, so it may find what another request did unprotected.
                let may_be_mixed = self.was_guessed_at || !self.unprotected_effects.is_empty();
                require(ran.amount == order.amount || may_be_mixed, "another request's answer")?;
                require(*is_replayed || *ran == order, "a replay that is not marked as one")
            }
            Reply::BackendError => {
                let is_shared = self.was_queued && self.arrivals.iter().any(|sent| sent.amount == order.amount);
                require(self.has_arrived(order) || is_shared, "an error that the backend did not give")
            }
            Reply::Problem { code } if NOT_FORWARDED.split(' ').any(|listed| listed == code) => {
                self.turned_away.push(order);
                require(!self.has_arrived(order), "told that it was not sent, although it was")
            }
            Reply::Accepted | Reply::Problem { .. } => Ok(()),
        }
    }

    fn has_arrived(&self, order: Order) -> bool {
        self.arrivals.contains(&order) || self.unprotected_arrivals.contains(&order)
    }

    fn every_effect(&self) -> impl Iterator<Item = &(Order, &'a str)> {
        self.effects.iter().chain(&self.unprotected_effects)
    }

    fn is_held(&self) -> bool {
        self.is_locked || self.phase.is_some() && !self.is_free()
    }

    fn says_not_run(&self) -> bool {
        self.is_free() || matches!(self.phase, Some(Phase::Queued | Phase::Cancelled))
    }

    fn is_free(&self) -> bool {
        matches!(self.phase, Some(Phase::Failed | Phase::Rejected))
    }
}

pub fn require(holds: bool, breach: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(breach) }
}
