//! Clients, who retry whatever they are told, and operators, who settle what is unknown.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    Request, Response, StatusCode,
    header::{CONTENT_TYPE, HOST},
    request::Builder,
};
use http_body_util::BodyExt;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    callers::KeyKind,
    journal::{Fact, Order, Reply, TOKENS, answer_of, key_of},
    process::Node,
    queue,
    scenario::{Waiver, one_of, up_to},
    world::{Fleet, World},
};
use crate::{
    gateway::{self, Peer},
    operation::{Annotation, Answer, Correction, ResolvedBy, Verdict},
    store::Index,
    transport::Body,
};

const REQUESTS_EACH: usize = 3;
const SECOND: Duration = Duration::from_secs(1);

pub async fn client(fleet: Arc<Fleet>, number: usize) {
    let world = &fleet.world;
    for request in (number * REQUESTS_EACH..).take(REQUESTS_EACH) {
        sleep(up_to(one_of([SECOND / 100, SECOND, SECOND * 4]))).await;
        // A line needs several keys from one caller.
        let own = if world.scenario.queue.is_some() { fastrand::usize(..) } else { number };
        let key = own % world.scenario.keys * TOKENS + fastrand::usize(..world.scenario.tokens);
        let order = Order { key, amount: 1 + usize::from(world.strikes(0.1)), request };
        let patience = if world.strikes(0.15) { up_to(one_of([SECOND / 100, SECOND])) } else { SECOND * 60 };
        let node = fleet.any();
        if let Ok(Some(reply)) = timeout(patience, node.process.run(send(&node, order))).await {
            world.note(Fact::Told { order, reply });
        }
        if world.scenario.queue.as_ref().is_some_and(|route| route.cancels) && fastrand::u8(..3) == 0 {
            sleep(up_to(one_of([SECOND / 100, SECOND]))).await;
            let node = fleet.any();
            node.process.run(queue::cancel(&node, key)).await;
        }
    }
    if world.scenario.tokens > 1 {
        sleep(up_to(SECOND * 4)).await;
        let key = number % world.scenario.keys * TOKENS + fastrand::usize(..world.scenario.tokens);
        let node = fleet.any();
        node.process.run(look_up(&node, key, usize::MAX - 1 - number)).await;
    }
}

async fn look_up(node: &Node, key: usize, request: usize) {
    let world = &node.process.world;
    let target = format!("/_oncegate/result/pay?key={}", world.scenario.callers.key_text(key));
    let lookup = as_caller(world, Request::get(target), key);
    world.note(Fact::LookingUp { request });
    if matches!(read(ask(node, lookup.body(Body::default()).unwrap()).await).await, Reply::Problem { code } if code == "no_result")
    {
        world.note(Fact::FoundNoResult { key, request });
    }
}

/// With all that a request and its lookup must have in common.
pub fn as_caller(world: &World, request: Builder, key: usize) -> Builder {
    let first_sent = *world.first_sent.lock().entry(key / TOKENS).or_insert(world.store.now());
    let (name, credentials) = world.scenario.callers.credentials(key);
    let request = request.header(HOST, "shop").header("x-first-sent", first_sent.to_string());
    request.header("x-key", key).header(name, credentials)
}

/// Once all is calm, each key is sent with a token that it has never had. It must run, unless it already may have.
pub async fn latecomer(fleet: &Fleet) {
    for number in 0..fleet.world.scenario.keys {
        let (order, node) =
            (Order { key: (number + 1) * TOKENS - 1, amount: 1, request: usize::MAX / 4 + number }, fleet.any());
        if let Some(reply) = node.process.run(send(&node, order)).await {
            fleet.world.note(Fact::Told { order, reply });
        }
    }
}

pub async fn send(node: &Node, order: Order) -> Reply {
    let world = &node.process.world;
    let callers = &world.scenario.callers;
    let request = match (callers.key_kind, callers.key_text(order.key)) {
        (KeyKind::Natural, key) => Request::post(format!("/pay?order={key}")),
        (_, key) => Request::post("/pay").header("idempotency-key", key),
    };
    let mut request = as_caller(world, request, order.key).header("x-request-id", order.request);
    if let Some(line) = world.scenario.queue.as_ref().and_then(|route| route.line_of(order.key)) {
        request = request.header("x-line", line);
    }
    let request = request.body(Body::from(Bytes::from(order.amount.to_string()))).unwrap();
    world.note(Fact::Asked { order, process: node.process.serial });
    let answer = ask(node, request).await;
    if world.scenario.waiver == Some(Waiver::Forward) {
        world.note(Fact::Marked { order, is_protected: !answer.headers().contains_key("idempotency-protection") });
    }
    read(answer).await
}

pub async fn ask(node: &Node, request: Request<Body>) -> Response<Body> {
    let peer = Peer::new(Ipv4Addr::LOCALHOST.into(), false);
    gateway::handle(node.gateway.clone(), request, peer, || Arc::new(CancellationToken::new())).await
}

async fn read(answer: Response<Body>) -> Reply {
    let (head, body) = answer.into_parts();
    let Ok(body) = body.collect().await.map(|body| body.to_bytes()) else {
        return Reply::Problem { code: "stream_cut_off".into() };
    };
    let is_replayed = head.headers.contains_key("idempotent-replayed");
    // The backend's own success is a 201. A 200 from it hides an error, and must never be replayed.
    if head.status == StatusCode::CREATED || is_replayed && head.status.is_success() {
        Reply::Success { receipt: body.escape_ascii().to_string(), is_replayed }
    } else if head.status == StatusCode::ACCEPTED {
        Reply::Accepted
    } else if head.headers.contains_key(CONTENT_TYPE) {
        let problem: serde_json::Value = serde_json::from_slice(&body).unwrap();
        let is_in_doubt = problem["detail"].as_str().is_some_and(|it| it.contains("may not have been accepted"));
        Reply::Problem {
            code: if is_in_doubt { "acceptance_in_doubt" } else { problem["code"].as_str().unwrap() }.into(),
        }
    } else {
        Reply::BackendError
    }
}

/// Reads the list, looks at the backend, and acts some time later, when the operation may have moved on.
pub async fn operator(fleet: Arc<Fleet>) {
    while !fleet.world.is_calm() {
        sleep(SECOND / 4 + up_to(SECOND)).await;
        if fleet.world.store.listed(Index::Unknown).is_empty() {
            continue;
        }
        let Node { process, gateway } = fleet.any();
        let Some(Ok(page)) = process.run(gateway.ledger.records.list(Index::Unknown, None, 10, |_, _| true)).await
        else {
            continue;
        };
        for (id, seen) in page.operations {
            let Some(verdict) = look(&fleet.world, key_of(&seen)) else { continue };
            sleep(up_to(one_of([Duration::ZERO, SECOND * 5]))).await;
            let Node { process, gateway } = fleet.any();
            process
                .run(gateway.ledger.records.resolve(
                    id,
                    seen.attempts,
                    &verdict,
                    &ResolvedBy::Operator(Annotation::NONE),
                ))
                .await;
        }
    }
}

/// Changes completed operations on a whim, while their outcomes may still be on their way to the store or the cache.
pub async fn corrector(fleet: Arc<Fleet>) {
    let world = &fleet.world;
    while !world.is_calm() {
        _ = timeout(up_to(SECOND * 4), world.completed.notified()).await;
        let Some((id, key)) = fastrand::choice(world.keys.lock().clone()) else { continue };
        let (id, Node { process, gateway }) = (id.parse().unwrap(), fleet.any());
        let Some(Ok(Some(seen))) = process.run(gateway.ledger.replays.read(id)).await else { continue };
        let answer = Answer::new(Vec::new(), format!("amended {}", fastrand::u32(..)).into());
        let amend = Correction::Amend { status: 201, answer, replaces: Some(seen.updated_at) };
        let correction = one_of([amend.clone(), amend, Correction::Reopen, Correction::Reopen, Correction::Erase]);
        let annotation = Annotation { by: Some("ada".into()), note: None };
        let corrected =
            process.run(gateway.ledger.records.correct(id, Some(seen.attempts), &correction, &annotation)).await;
        if let (Some(Ok(Some(Ok(_)))), Some(answer)) = (corrected, answer_of(&seen)) {
            world.note(Fact::Retracted { key, answer });
        }
    }
}

fn look(world: &World, key: usize) -> Option<Verdict> {
    if world.scenario.is_careless {
        world.note(Fact::Guessed { key });
        return Some(Verdict::NotRun);
    }
    find_out(world, key)
}

/// `None` while the backend is still at work on it.
pub fn find_out(world: &World, key: usize) -> Option<Verdict> {
    let books = world.books.lock();
    if books.receipts.contains_key(&key) {
        return Some(Verdict::Completed { status: None, answer: None });
    }
    (!books.undecided.contains(&key)).then_some(Verdict::NotRun)
}
