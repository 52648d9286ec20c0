//! What a queue adds to the promise, as rules about a journal: nothing accepted is lost, each line keeps its order, and
//! nothing reported cancelled runs. That nothing runs twice is for `checker`, and after a loss for `loss_checker`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    callers::Callers,
    checker::{Checked, require},
    journal::{Fact, Journal, Order, Reply},
    queue::QueuedRoute,
};
use crate::operation::{Event, Phase};

/// The store and the gateways agree on the time only to within a slow call.
const CLOCK_SLACK: Duration = Duration::from_millis(600);

/// All that is known of one key. Numbers are places in the journal.
#[derive(Default)]
struct Operation {
    phase: Option<Phase>,
    locked_at: (usize, Duration),
    /// While it is in the queue and not settled.
    stay: Option<Stay>,
    is_undelivered: bool,
    /// When it last became undelivered or cancelled, with good cause.
    excused_at: usize,
    /// The amounts that have been asked for, and those that have taken effect.
    amounts: BTreeSet<usize>,
    effects: BTreeSet<usize>,
    is_cancel_asked: bool,
    is_reported_cancelled: bool,
    /// That report answered a request to cancel, so it speaks for the same request under other credentials too.
    is_called_off: bool,
    /// An operator has said that it did not run, without looking.
    was_guessed_at: bool,
}

struct Stay {
    /// Its acceptance lies between these two, so two stays that overlap here may be delivered in either order.
    locked_at: usize,
    stored_at: usize,
    began: Duration,
    is_refused: bool,
}

struct QueueStory<'a> {
    route: &'a QueuedRoute,
    callers: &'a Callers,
    operations: BTreeMap<usize, Operation>,
    /// By the request's number.
    asked_at: BTreeMap<usize, usize>,
    accepted: Vec<Order>,
}

pub fn check(journal: &Journal) -> Result<(), String> {
    let Some(route) = &journal.scenario.queue else { return Ok(()) };
    let (operations, asked_at, accepted) = Default::default();
    let mut story = QueueStory { route, callers: &journal.scenario.callers, operations, asked_at, accepted };
    for (place, (at, fact)) in journal.facts.iter().enumerate() {
        if matches!(fact, Fact::Lost { .. }) {
            return Ok(());
        }
        story.learn(fact, place, *at).map_err(|breach| format!("{breach}: {fact:?} at {at:?}"))?;
    }
    match story.accepted.iter().find(|order| !story.is_accounted_for(order)) {
        Some(order) => Err(format!("accepted and never delivered: {order:?}")),
        None => Ok(()),
    }
}

impl QueueStory<'_> {
    fn of(&mut self, key: usize) -> &mut Operation {
        self.operations.entry(key).or_default()
    }

    fn learn(&mut self, fact: &Fact, place: usize, at: Duration) -> Checked {
        match *fact {
            Fact::Asked { order, .. } => {
                self.asked_at.insert(order.request, place);
                self.of(order.key).amounts.insert(order.amount);
            }
            Fact::Told { order, reply: Reply::Accepted } => self.accepted.push(order),
            Fact::Locked { key } => self.of(key).locked_at = (place, at),
            Fact::Stored { key, phase, event, has_request, .. } => {
                let has_rival = self.callers.rivals(key).any(|rival| self.operations.contains_key(&rival));
                let (route, operation) = (self.route, self.of(key));
                let may_cancel = operation.is_cancel_asked || event == Event::Superseded && has_rival;
                require(
                    phase != Phase::Cancelled || event == Event::Erased || may_cancel,
                    "cancelled, although nobody asked",
                )?;
                operation.stored(route, (phase, event, has_request), place, at)?;
            }
            Fact::Arrived { order, .. } => {
                require(!self.of(order.key).is_reported_cancelled, "sent after it was reported cancelled")?;
                self.check_turn(order.key)?;
            }
            Fact::TookEffect { order, .. } => {
                self.of(order.key).effects.insert(order.amount);
                self.check_cancellations()?;
            }
            Fact::RefusedForGood(order) => self.of(order.key).stay.iter_mut().for_each(|stay| stay.is_refused = true),
            Fact::Guessed { key } => self.of(key).was_guessed_at = true,
            Fact::Cancelling { key } => self.of(key).is_cancel_asked = true,
            Fact::Cancelled { key, .. } => {
                self.of(key).is_called_off = true;
                self.reported_cancelled(key)?;
            }
            Fact::Told { order, reply: Reply::Problem { ref code } } if code == "cancelled" => {
                self.reported_cancelled(order.key)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn reported_cancelled(&mut self, key: usize) -> Checked {
        self.of(key).is_reported_cancelled = true;
        self.check_cancellations()
    }

    fn check_cancellations(&self) -> Checked {
        for (key, own) in self.operations.iter().filter(|(_, it)| it.is_reported_cancelled && !it.was_guessed_at) {
            require(own.effects.is_empty(), "reported cancelled, but ran")?;
            let mut rivals = self.callers.rivals(*key).filter_map(|rival| self.operations.get(&rival));
            let has_run = rivals.any(|rival| !rival.was_guessed_at && own.amounts.is_subset(&rival.effects));
            require(!own.is_called_off || !has_run, "reported cancelled, but ran with another token")?;
        }
        Ok(())
    }

    /// A request that a gateway with no `queue` sends has no stay, and so no line.
    fn check_turn(&self, key: usize) -> Checked {
        let Some(own) = &self.operations[&key].stay else { return Ok(()) };
        for (_, other) in self.operations.iter().filter(|(it, _)| **it != key && self.route.share_a_line(key, **it)) {
            let Some(stay) = &other.stay else { continue };
            require(other.phase == Some(Phase::Queued), "sent beside another of its line")?;
            require(stay.stored_at > own.locked_at, "sent ahead of an earlier one in its line")?;
        }
        Ok(())
    }

    fn is_accounted_for(&self, order: &Order) -> bool {
        self.operations.get(&order.key).is_some_and(|operation| {
            // An operator goes by the key alone, so may call it completed for what an earlier request did.
            let has_run =
                operation.effects.contains(&order.amount) || operation.was_guessed_at && !operation.effects.is_empty();
            has_run || operation.excused_at > self.asked_at[&order.request]
        })
    }
}

impl Operation {
    fn stored(&mut self, route: &QueuedRoute, written: (Phase, Event, bool), place: usize, at: Duration) -> Checked {
        let (phase, event, has_request) = written;
        self.was_guessed_at |= event == Event::Reopened;
        match (phase, &self.stay) {
            (Phase::Queued, None) => {
                require(matches!(event, Event::Queued | Event::Redelivered), "queued, although nobody asked")?;
                let (locked_at, began) = self.locked_at;
                self.stay = Some(Stay { locked_at, stored_at: place, began, is_refused: false });
            }
            (Phase::Failed | Phase::Rejected, Some(stay)) => {
                let is_overdue = route.give_up_after.is_some_and(|after| stay.began + after <= at + CLOCK_SLACK);
                require(stay.is_refused || is_overdue, "given up, although neither refused nor overdue")?;
                require(has_request, "undelivered, but not kept")?;
                (self.stay, self.excused_at) = (None, place);
            }
            (Phase::Failed, None) if self.is_undelivered => {
                // A client's request to a route with no `queue` takes its place, even if it is then turned away.
                let is_replaced = route.is_mixed && event == Event::Refused;
                require(has_request || route.is_small || is_replaced, "an undelivered request was dropped")?;
            }
            (Phase::Completed | Phase::Cancelled, _) => {
                require(!has_request, "a request outlived its operation")?;
                self.excused_at = if phase == Phase::Cancelled { place } else { self.excused_at };
                self.stay = None;
            }
            _ => {}
        }
        (self.phase, self.is_undelivered) = (Some(phase), phase == Phase::Failed && has_request);
        require(self.stay.is_none() || has_request, "an accepted request is no longer stored")
    }
}
