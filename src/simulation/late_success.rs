//! A story that chance seldom tells: a success is stored while a probe that missed it is on its way back.
//!
//! The first attempt's gateway is cut off before it can store its success, and probes read a replica that lacks it. So
//! the key is freed and runs again, with no response. The first gateway returns during the next probe.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{
    backend::Answer,
    journal::{Fact, Order, TOKENS},
    people::send,
    process::{Node, Process},
    scenario::{Scenario, up_to},
    world::{Fleet, World},
};
use crate::{
    operation::{Annotation, ResolvedBy, Verdict},
    store::Index,
};

/// No client has it.
pub const KEY: usize = 100 * TOKENS;
const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct LateSuccess {
    first_gateway: Option<Arc<Process>>,
    has_run_again: bool,
}

pub fn suits(scenario: &Scenario) -> bool {
    scenario.reconciles && scenario.waiver.is_none() && scenario.queue.is_none()
}

pub async fn tell(fleet: &Fleet) {
    let world = &fleet.world;
    world.note(Fact::Guessed { key: KEY });
    for request in (usize::MAX / 2..).take(50) {
        let node = fleet.any();
        if node.process.reaches_store() && !world.late_success.lock().has_run_again {
            node.process.run(send(&node, Order { key: KEY, amount: 1, request })).await;
        }
        sleep(SECOND).await;
    }
    world.late_success.lock().first_gateway.iter().for_each(|process| process.cut_off_for(Duration::ZERO));
    sleep(SECOND * 3).await;
    let Node { gateway, .. } = fleet.any();
    for (id, record) in gateway.ledger.records.list(Index::Unknown, None, 1, |_, _| true).await.unwrap().operations {
        let verdict = Verdict::Completed { status: None, answer: None };
        _ = gateway
            .ledger
            .records
            .resolve(id, record.attempts, &verdict, &ResolvedBy::Operator(Annotation::NONE))
            .await;
    }
}

pub fn pay(process: &Arc<Process>, order: Order) -> Answer {
    let (world, mut story) = (&process.world, process.world.late_success.lock());
    world.note(Fact::Arrived { order, process: process.serial });
    if story.first_gateway.is_some() {
        story.has_run_again = true;
        return Answer::HangUp;
    }
    world.note(Fact::TookEffect { order, receipt: "late receipt".into() });
    story.first_gateway.insert(process.clone()).cut_off_for(SECOND * 60);
    Answer::Whole(201, "late receipt".into())
}

pub async fn answer_probe(world: &World) -> Answer {
    sleep(SECOND * 2 + up_to(SECOND * 2)).await;
    if let LateSuccess { first_gateway: Some(process), has_run_again: true } = &*world.late_success.lock()
        && fastrand::bool()
    {
        process.cut_off_for(Duration::ZERO);
    }
    sleep(SECOND * 3).await;
    Answer::Whole(404, String::new())
}
