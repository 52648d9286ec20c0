//! A queued route: its settings, and what clients and operators do to the requests that wait there.

use std::{sync::Arc, time::Duration};

use http::{Request, StatusCode};
use tokio::time::sleep;

use super::{
    journal::{Fact, TOKENS, key_of},
    people::{as_caller, ask, find_out},
    process::Node,
    scenario::{one_of, up_to},
    world::{Fleet, World},
};
use crate::{
    delivery::redeliver,
    ledger::LOSS_ID,
    operation::{Annotation, Canceller, Phase, QueueId, ResolvedBy},
    store::{IndexPosition, QueueList},
    transport::Body,
};

const SECOND: Duration = Duration::from_secs(1);
/// A line whose waker crashed is looked at within a minute, and that can befall several in a row.
const SECONDS_TO_DRAIN: u32 = 200;

#[derive(Clone, Debug)]
pub struct QueuedRoute {
    /// How many lines each caller has.
    lines: usize,
    concurrency: usize,
    pub give_up_after: Option<Duration>,
    /// Its `max` is within the clients' reach.
    pub is_small: bool,
    /// Clients and an operator cancel requests.
    pub cancels: bool,
    /// The first gateway's route has no `queue`, as in the middle of a change of settings.
    pub is_mixed: bool,
}

impl QueuedRoute {
    pub fn draw() -> QueuedRoute {
        QueuedRoute {
            lines: one_of([0, 1, 1, 2]),
            concurrency: one_of([1, 16, 16]),
            give_up_after: one_of([None, None, Some(SECOND), Some(SECOND * 4)]),
            is_small: fastrand::u8(..6) == 0,
            cancels: fastrand::bool(),
            is_mixed: fastrand::u8(..6) == 0,
        }
    }

    pub fn settings(&self, gateway: usize) -> String {
        let order = ["null", "[]", "[header:X-Line]"][self.lines];
        let give_up_after = self.give_up_after.map_or("null".into(), |after| format!("{after:?}"));
        let (concurrency, max) = (self.concurrency, if self.is_small { 1 } else { 100 });
        let queue =
            format!("{{order: {order}, concurrency: {concurrency}, give_up_after: {give_up_after}, max: {max}}}");
        let queue = if self.is_mixed && gateway == 0 { "false" } else { &queue };
        format!("routes: [{{name: pay, path: /pay, queue: {queue}}}]")
    }

    /// Which of its caller's lines a key is in. Where there are two, some keys are in neither.
    pub fn line_of(&self, key: usize) -> Option<usize> {
        (key / TOKENS).checked_rem([0, 1, 3][self.lines]).filter(|line| *line < 2)
    }

    pub fn share_a_line(&self, one: usize, other: usize) -> bool {
        one % TOKENS == other % TOKENS && self.line_of(one).is_some_and(|line| self.line_of(other) == Some(line))
    }
}

fn listed(world: &World, list: QueueList) -> Vec<IndexPosition> {
    world.store.listed_in(QueueId::of("pay"), list)
}

/// As its client.
pub async fn cancel(node: &Node, key: usize) {
    let world = &node.process.world;
    let target = format!("/_oncegate/status/pay?key={}", world.scenario.callers.key_text(key));
    let request = as_caller(world, Request::delete(target), key).body(Body::default()).unwrap();
    world.note(Fact::Cancelling { key });
    let had_lost = world.has_lost();
    if ask(node, request).await.status() == StatusCode::OK {
        world.note(Fact::Cancelled { key, process: node.process.serial, is_after_loss: had_lost });
    }
}

/// At the very end, to hear what is said of every kind of settled operation.
pub async fn cancel_all(fleet: &Fleet) {
    let keys = Vec::from_iter(fleet.world.keys.lock().values().copied());
    for key in keys {
        let node = fleet.any();
        node.process.run(cancel(&node, key)).await;
    }
}

/// An operator who reads the queue's lists, and redelivers or cancels some time later, when much may have changed.
pub async fn dispatcher(fleet: Arc<Fleet>, cancels: bool) {
    let world = &fleet.world;
    while !world.is_calm() {
        sleep(up_to(SECOND)).await;
        let list = if cancels && fastrand::u8(..3) == 0 { QueueList::Open } else { QueueList::Undelivered };
        if listed(world, list).is_empty() {
            continue;
        }
        let Node { process, gateway } = fleet.any();
        let page = process.run(gateway.ledger.queue.list(None, list, None, 10, |_, _| true)).await;
        let Some((id, seen)) = page.and_then(|page| fastrand::choice(page.ok()?.operations)) else { continue };
        sleep(up_to(one_of([Duration::ZERO, SECOND * 2]))).await;
        let (Node { process, gateway }, key) = (fleet.any(), key_of(&seen));
        if list == QueueList::Undelivered && (!cancels || fastrand::bool()) {
            process.run(redeliver(&gateway, id, seen.attempts, &Annotation::NONE)).await;
            continue;
        }
        world.note(Fact::Cancelling { key });
        let (by, had_lost) = (Canceller::Operator(seen.attempts, &Annotation::NONE), world.has_lost());
        if let Some(Ok(Some((_, Ok(()))))) = process.run(gateway.ledger.queue.cancel(id, &by)).await {
            world.note(Fact::Cancelled { key, process: process.serial, is_after_loss: had_lost });
        }
    }
}

/// Once all is calm, an operator resolves whatever is unknown. With no more help than that, the queue must empty,
/// unless it has suffered a loss that no gateway noticed.
pub async fn drain(fleet: &Fleet) {
    let world = &fleet.world;
    if world.has_lost() && world.store.bytes(LOSS_ID).is_none() {
        return;
    }
    let is_empty = || listed(world, QueueList::Open).is_empty();
    for _ in (0..SECONDS_TO_DRAIN).take_while(|_| !is_empty()) {
        let Node { process, gateway } = fleet.any();
        let resolve_all = async {
            // Reading the queue's list applies a loss to a record that a late outcome has put back.
            let open = gateway.ledger.queue.list(None, QueueList::Open, None, 100, |_, _| true).await.ok()?;
            for (id, seen) in open.operations.into_iter().filter(|(_, seen)| seen.phase() == Phase::Unknown) {
                let (verdict, by) = (find_out(world, key_of(&seen))?, ResolvedBy::Operator(Annotation::NONE));
                _ = gateway.ledger.records.resolve(id, seen.attempts, &verdict, &by).await;
            }
            Some(())
        };
        process.run(resolve_all).await;
        sleep(SECOND).await;
    }
    if !is_empty() {
        world.note(Fact::Unfinished("an accepted request still waits".into()));
    }
}
