//! The queue on real stores: a request is delivered once and in order, across a restart, a full store and a move.

use crate::{
    moving::{KEY, assert_refused, stop, succeeded, try_copy},
    support::{
        Gateway, Message, Rig, Value, answer, eventually, free_port, get, json, post,
        servers::{Cluster, MySql, Postgres, Redis},
    },
};

const DURABLE: &[&str] = &["appendonly yes"];

fn settings(store: &str, backend: String) -> Value {
    json!({
        "store": {"url": store, "encryption_keys": KEY, "on_loss": "continue"},
        "upstreams": {"default": {"url": backend, "breaker": false}},
        "defaults": {"queue": {"order": "json:/customer"}, "retry": {"base": "20ms", "cap": "200ms"}},
    })
}

fn delivering(rig: &Rig, store: &str) -> Gateway {
    rig.gateway(settings(store, rig.backend.url()))
}

/// Nothing listens where its backend should be.
fn cut_off(rig: &Rig, store: &str) -> Gateway {
    rig.gateway(settings(store, format!("http://127.0.0.1:{}", free_port())))
}

/// The first letter of the key is its customer, and so its line. Every fifth is too large for a batch.
fn order(customer: char, number: usize) -> Message {
    let padding = "x".repeat(if number % 5 == 4 { 200_000 } else { 0 });
    post(&format!("{customer}{number}")).bearer("ann").body(json!({"customer": customer, "pad": padding}).to_string())
}

/// Gives its id.
#[track_caller]
fn accept(gate: &Gateway, request: &Message) -> String {
    let acceptance = gate.send(request);
    assert_eq!(acceptance.status(), 202, "{}", acceptance.text());
    acceptance.field("id")
}

fn accept_lines(gate: &Gateway, numbers: std::ops::Range<usize>) {
    numbers.for_each(|number| _ = ['a', 'b'].map(|customer| accept(gate, &order(customer, number))));
}

fn status_of(key: &str) -> Message {
    get(&format!("/_oncegate/status/charges?key={key}")).bearer("ann")
}

fn wait_until_settled(gate: &Gateway, keys: &[&str]) {
    eventually(|| keys.iter().all(|key| gate.send(&status_of(key)).field("state") == "completed"));
    eventually(|| gate.metric("oncegate_queue_depth", &[]) == 0.0);
}

/// The backend has had these of the customer's orders, whole, in this order, and no others.
#[track_caller]
fn assert_delivered(rig: &Rig, customer: char, numbers: impl IntoIterator<Item = usize>) {
    let summary = |it: &Message| (it.header("idempotency-key").unwrap().to_owned(), it.text().len());
    let calls = Vec::from_iter(rig.backend.calls().iter().map(summary).filter(|(key, _)| key.starts_with(customer)));
    assert_eq!(calls, Vec::from_iter(numbers.into_iter().map(|number| summary(&order(customer, number)))));
}

fn keeps_its_promise(store: &str) {
    let rig = Rig::new();
    let first = cut_off(&rig, store);
    accept_lines(&first, 0..10);
    let cancelled = first.send(&status_of("a3").method("DELETE"));
    assert_eq!((cancelled.status(), cancelled.field("state").as_str()), (200, "cancelled"));
    stop(&first);

    let gates = [delivering(&rig, store), delivering(&rig, store)];
    accept_lines(&gates[1], 10..12);
    wait_until_settled(&gates[0], &["a11", "b11"]);
    assert_delivered(&rig, 'a', (0..12).filter(|number| *number != 3));
    assert_delivered(&rig, 'b', 0..12);
    assert_eq!([4, 3].map(|it| gates[0].send(&order('a', it)).outcome()), ["201 replayed", "409 cancelled"]);

    rig.backend.script([answer(422)]);
    let [refused, _] = [0, 1].map(|number| accept(&gates[0], &order('c', number)));
    wait_until_settled(&gates[0], &["c1"]);
    assert_eq!(gates[1].admin("/v1/operations?state=undelivered").json()["operations"][0]["id"], refused);
    let word = json!({"attempts": 1, "note": "The card was added"});
    assert_eq!(gates[1].admin_post(&format!("/v1/operations/{refused}/erase"), &word).status(), 409);
    assert_eq!(gates[1].admin_post(&format!("/v1/operations/{refused}/redeliver"), &word).status(), 200);
    wait_until_settled(&gates[0], &["c0"]);
    assert_delivered(&rig, 'c', [0, 1, 0]);
}

#[test]
fn on_sqlite() {
    keeps_its_promise("sqlite:queue.db");
}

#[test]
#[ignore = "needs redis-server"]
fn on_a_cluster() {
    keeps_its_promise(&Cluster::start().url());
}

#[test]
#[ignore = "needs postgres"]
fn on_postgres() {
    keeps_its_promise(&Postgres::start().url());
}

#[test]
#[ignore = "needs mariadbd"]
fn on_mysql() {
    keeps_its_promise(&MySql::start().url());
}

#[test]
#[ignore = "needs redis-server"]
fn a_queue_needs_no_more_of_redis_than_a_gateways_rights() {
    let (rig, redis) = (Rig::new(), Redis::secured());
    let mut settings = settings(&redis.url(), rig.backend.url());
    settings["store"]["ca_file"] = json!(redis.ca_file());
    let gate = rig.gateway(settings);
    accept_lines(&gate, 0..5);
    wait_until_settled(&gate, &["a4", "b4"]);
    assert_delivered(&rig, 'a', 0..5);
    assert_eq!(redis.cli(&["keys", "*queue:*"]), "");
}

#[test]
#[ignore = "needs redis-server"]
fn a_redis_that_a_queue_has_filled_refuses_more_and_still_drains() {
    let (rig, redis) = (Rig::new(), Redis::with(DURABLE));
    let gate = delivering(&rig, &redis.url());
    let hold = rig.backend.hold();
    accept_lines(&gate, 0..10);
    redis.cli(&["config", "set", "maxmemory", "1"]);
    assert_eq!(gate.send(&order('a', 10)).outcome(), "503 store_unavailable");

    hold.release();
    wait_until_settled(&gate, &["a9", "b9"]);
    assert_delivered(&rig, 'a', 0..10);
    assert_delivered(&rig, 'b', 0..10);
}

/// The copy is given no key.
fn moves_there_and_back(from: &str, to: &str) {
    let rig = Rig::new();
    let old = cut_off(&rig, from);
    accept_lines(&old, 0..5);
    accept(&old, &post("k").bearer("ann"));
    assert_refused(try_copy(&rig, from, to), 1, "a gateway runs on the source");
    accept_lines(&old, 5..7);
    stop(&old);
    succeeded(try_copy(&rig, from, to));
    assert_refused(try_copy(&rig, from, "sqlite:third.db"), 1, "already moved");

    let [old, new] = [from, to].map(|store| delivering(&rig, store));
    assert_eq!(old.send(&order('a', 7)).outcome(), "503 store_unavailable");
    old.wait_for_log("`store copy` has moved them");
    stop(&old);
    accept_lines(&new, 7..8);
    wait_until_settled(&new, &["a7", "b7", "k"]);
    succeeded(try_copy(&rig, from, to));
    stop(&new);

    // The first store still has all that it handed over as queued.
    let new = cut_off(&rig, to);
    accept_lines(&new, 8..10);
    stop(&new);
    succeeded(try_copy(&rig, to, from));
    wait_until_settled(&delivering(&rig, from), &["a9", "b9"]);
    assert_delivered(&rig, 'a', 0..10);
    assert_delivered(&rig, 'b', 0..10);
    assert_eq!(rig.backend.count(), 21);
}

#[test]
#[ignore = "needs redis-server"]
fn it_moves_between_sqlite_and_redis() {
    moves_there_and_back("sqlite:old.db", &Redis::with(DURABLE).url());
}

#[test]
#[ignore = "needs postgres and mariadbd"]
fn it_moves_between_postgres_and_mysql() {
    moves_there_and_back(&Postgres::start().url(), &MySql::start().url());
}

#[test]
fn it_is_not_moved_into_a_store_that_has_a_queue_of_its_own() {
    let rig = Rig::new();
    for (store, customer) in [("sqlite:old.db", 'a'), ("sqlite:new.db", 'b')] {
        let gate = cut_off(&rig, store);
        accept(&gate, &order(customer, 0));
        stop(&gate);
    }
    assert_refused(try_copy(&rig, "sqlite:old.db", "sqlite:new.db"), 1, "requests of its own");
    wait_until_settled(&delivering(&rig, "sqlite:old.db"), &["a0"]);
    assert_eq!(rig.backend.count(), 1);
}
