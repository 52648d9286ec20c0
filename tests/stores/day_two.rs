//! Searching, counting replays and correcting, with two gateways on each kind of store.

use std::collections::BTreeSet;

use crate::support::{servers::*, *};

fn find(gate: &Gateway, query: &str) -> (BTreeSet<String>, u64) {
    let (mut keys, mut scanned, mut cursor) = (BTreeSet::new(), 0, json!(""));
    while let Some(from) = cursor.as_str() {
        let page = gate.admin(&format!("/v1/operations?{query}&limit=70&cursor={from}")).json();
        let operations = page["operations"].as_array().unwrap();
        assert!(operations.len() <= 70 && page["unreadable"] == 0, "{page}");
        keys.extend(operations.iter().map(|operation| operation["key"].as_str().unwrap().to_owned()));
        (scanned, cursor) = (scanned + page["scanned"].as_u64().unwrap(), page["next"].clone());
    }
    (keys, scanned)
}

fn story(url: &str, store: Value) {
    let (rig, receiver) = (Rig::on(url), Backend::start());
    let events = json!({"url": receiver.url(), "secret": "whsec_c2VjcmV0", "audit": true});
    let filler = rig.gateway(json!({"store": store, "defaults": {"labels": "json:/order"}}));
    let order = |number| post(&format!("k{number}")).body(format!(r#"{{"order":"Ord-{number}-x"}}"#));
    together(6, |thread| (thread * 50..).take(50).for_each(|it| assert_eq!(filler.send(&order(it)).status(), 201)));
    rig.backend.script([answer(400), answer(201).body("x".repeat(200_000))]);
    assert_eq!([filler.post("bad").status(), filler.post("large").status()], [400, 201]);
    drop(filler);

    let [gate, other] = [(); 2].map(|()| rig.gateway(json!({"store": store, "events": events})));
    let operation = format!("/v1/operations/{}", gate.status("large").field("id"));
    assert!([&gate, &other, &other].iter().all(|it| it.post("large").replayed()));
    eventually(|| gate.admin(&operation).json()["replays"]["count"] == 3);
    let (completed, scanned) = find(&gate, "state=completed");
    assert!(completed.len() == 301 && scanned >= 302, "{} of {scanned}", completed.len());
    assert_eq!(find(&gate, "state=failed").0, ["bad".into()].into());
    assert_eq!(find(&other, "state=any&search=ord-77-x&search=LARGE").0, ["k77".into(), "large".into()].into());

    let change = |action: &str, body: Value| gate.admin_post(&format!("{operation}/{action}"), &body).outcome();
    let response = json!({"status": 202, "body": "amended"});
    assert_eq!(change("amend", json!({"attempts": 1, "note": "wrong", "response": response})), "200");
    assert_eq!([other.post("large").text(), gate.post("large").text()], ["amended"; 2]);
    assert_eq!(change("reopen", json!({"attempts": 1, "note": "it never ran"})), "200");
    assert_eq!([other.post("large").outcome(), gate.post("large").outcome()], ["201", "201 replayed"]);
    assert_eq!(change("erase", json!({"note": "on request"})), "200");
    assert_eq!([other.post("large").outcome(), gate.post("large").outcome()], ["410 answer_unavailable"; 2]);
    assert_eq!((find(&other, "state=any&key=large").0.len(), rig.backend.count()), (0, 303));

    let expected =
        ["operation.completed", "operation.failed", "operator.amended", "operator.erased", "operator.reopened"];
    eventually(|| BTreeSet::from_iter(receiver.calls().iter().map(|it| it.field("type"))).iter().eq(expected));
}

#[test]
fn on_sqlite_with_encryption() {
    story("sqlite:test.db", json!({"encryption_keys": [format!("{}=", "A".repeat(43))], "compress": true}));
}

#[test]
#[ignore = "needs redis-server"]
fn on_redis() {
    story(&Redis::start().url(), json!({}));
}

#[test]
#[ignore = "needs redis-server"]
fn on_a_cluster() {
    story(&Cluster::start().url(), json!({}));
}

#[test]
#[ignore = "needs PostgreSQL and redis-server"]
fn on_postgres_with_a_redis_cache() {
    let (database, cache) = (Postgres::start(), Redis::start());
    story(&database.url(), json!({"cache": cache.url()}));
}

#[test]
#[ignore = "needs MariaDB and memcached"]
fn on_mysql_with_memcached() {
    let (database, cache) = (MySql::start(), Memcached::start());
    story(&database.url(), json!({"cache": format!("memcached://{}", cache.address())}));
}

#[test]
#[ignore = "needs PostgreSQL and memcached"]
fn a_correction_that_the_cache_cannot_confirm_changes_nothing_and_can_be_made_again() {
    let (database, cache) = (Postgres::start(), Memcached::start());
    let rig = Rig::on(&database.url());
    let gate = rig.gateway(json!({"store": {"cache": format!("memcached://{}", cache.address())}}));
    gate.post("k");
    let erase = format!("/v1/operations/{}/erase", gate.status("k").field("id"));
    cache.stop();
    let refusal = gate.admin_post(&erase, &json!({"note": "on request"}));
    assert!(refusal.status() == 503 && refusal.field("detail").contains("cache"), "{refusal:?}");
    assert!(gate.post("k").replayed());
    cache.restart();
    eventually(|| gate.admin_post(&erase, &json!({"note": "on request"})).status() == 200);
    assert_eq!(gate.post("k").outcome(), "410 answer_unavailable");
}
