//! The outbox: every change of state is announced, signed, at least once.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::UNIX_EPOCH,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::{incident::*, support::*};

on_sqlite_and_redis!(
    each_outcome_is_announced_with_the_lookups_fields,
    a_refused_event_comes_again_with_the_same_id,
    gateways_share_the_events_and_none_is_sent_twice,
    a_dead_gateways_events_and_probes_are_taken_over,
);

const KEY: &[u8] = b"a secret for the tests, 32 bytes";

fn announcing(receiver: &Backend) -> Value {
    json!({"events": {"url": receiver.url() + "/hook?from=gate", "secret": format!("whsec_{}", STANDARD.encode(KEY))}})
}

/// Verifies a delivery as the Standard Webhooks specification says, and gives its id and its event.
fn verified(delivery: &Message) -> (String, Value) {
    let [id, time, signatures] =
        ["id", "timestamp", "signature"].map(|name| delivery.header(&format!("webhook-{name}")).unwrap());
    let mac = Hmac::<Sha256>::new_from_slice(KEY).unwrap().chain_update(format!("{id}.{time}.{}", delivery.text()));
    let expected = format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()));
    assert!(signatures.split(' ').any(|signature| signature == expected), "{delivery:?}");
    assert!(UNIX_EPOCH.elapsed().unwrap().as_secs().abs_diff(time.parse().unwrap()) < 300 && !id.contains('.'));
    assert_eq!(delivery.line, "POST /hook?from=gate HTTP/1.1");
    assert_eq!(delivery.header("Content-Type"), Some("application/json"));
    (id.to_owned(), delivery.json())
}

fn received(receiver: &Backend) -> BTreeMap<String, Value> {
    receiver.calls().iter().map(verified).collect()
}

fn deliveries(gate: &Gateway, result: &str) -> f64 {
    gate.metric("oncegate_events_total", &[&format!("result=\"{result}\"")])
}

fn each_outcome_is_announced_with_the_lookups_fields(rig: &Rig) {
    let receiver = Backend::start();
    let mut settings = announcing(&receiver);
    settings["routes"] = json!([{"path": "/charges", "name": "pay", "lookup": true}]);
    let gate = rig.gateway(settings);
    let mut expected = Vec::new();
    let mut expect = |state: &str| {
        let mut data = gate.status("k").json();
        data["route"] = json!("pay");
        expected.push(json!({"type": format!("operation.{state}"), "timestamp": data["updated_at"], "data": data}));
    };

    rig.backend.script([answer(400)]);
    gate.post("k");
    expect("failed");
    let id = lose(rig, &gate, &post("k"));
    expect("unknown");
    assert_eq!(gate.post("k").outcome(), "409 outcome_unknown");
    resolve(&gate, &id, not_run(2));
    expect("failed");
    assert_eq!([gate.post("k").outcome(), gate.post("k").outcome()], ["201", "201 replayed"]);
    expect("completed");

    eventually(|| deliveries(&gate, "delivered") >= 4.0 && gate.metric("oncegate_event_backlog", &[]) == 0.0);
    let events: Vec<_> = received(&receiver).into_values().collect();
    assert!(events.len() == 4 && expected.iter().all(|event| events.contains(event)), "{events:#?}");
}

fn a_refused_event_comes_again_with_the_same_id(rig: &Rig) {
    let receiver = Backend::start();
    receiver.script([Some(answer(302).with("Location", "/elsewhere")), None, Some(answer(204))]);
    let gate = rig.gateway(announcing(&receiver));
    gate.post("k");
    eventually(|| deliveries(&gate, "delivered") == 1.0);
    assert_eq!((receiver.count(), received(&receiver).len(), deliveries(&gate, "refused")), (3, 1, 2.0));
    let calls = receiver.calls();
    assert!(calls.windows(2).all(|pair| pair[0].body == pair[1].body && (pair[1].at - pair[0].at).as_millis() >= 500));
}

fn gateways_share_the_events_and_none_is_sent_twice(rig: &Rig) {
    let receiver = Backend::start();
    let gates = [(); 3].map(|()| rig.gateway(announcing(&receiver)));
    together(15, |client| (0..20).for_each(|number| _ = gates[client % 3].post(&format!("k{client}-{number}"))));
    eventually(|| gates.iter().map(|gate| deliveries(gate, "delivered")).sum::<f64>() >= 300.0);
    let keys: BTreeSet<_> = received(&receiver).values().map(|event| event["data"]["key"].to_string()).collect();
    assert_eq!((receiver.count(), keys.len()), (300, 300));
}

/// Events and probes share a test because each must wait out the dead gateway's hold on its work.
fn a_dead_gateways_events_and_probes_are_taken_over(rig: &Rig) {
    let (receiver, books) = (Backend::start(), Backend::start());
    let _silence = [receiver.hold_then(|_| None), books.hold_then(|_| None)];
    let mut settings = announcing(&receiver);
    settings["defaults"] = json!({"reconcile": {"url": books.url() + "/{key}", "after": "100ms", "applied": 200}});
    let dying = rig.gateway(settings.clone());
    lose(rig, &dying, &post("lost"));
    receiver.wait_for(1);
    books.wait_for(1);
    together(20, |number| dying.post(&format!("k{number}")));
    dying.kill();

    receiver.always(answer(204));
    books.always(answer(200));
    let heir = rig.gateway(settings);
    eventually(|| deliveries(&heir, "delivered") >= 22.0);
    assert_eq!((heir.state("lost").as_str(), received(&receiver).len()), ("completed", 22));
}

#[test]
fn a_receiver_that_is_down_delays_no_request_and_shows_as_a_backlog() {
    let (rig, receiver) = (Rig::new(), Backend::start());
    receiver.listener.stop();
    let gate = rig.gateway(announcing(&receiver));
    assert_eq!(["a", "b", "c"].map(|key| gate.post(key).charge()), [1, 2, 3]);
    eventually(|| gate.metric("oncegate_event_backlog", &[]) == 3.0);
    gate.wait_for_log("refused");

    receiver.listener.start();
    eventually(|| gate.metric("oncegate_event_backlog", &[]) == 0.0);
    assert_eq!(received(&receiver).len(), 3);
}

#[test]
fn a_receiver_that_is_down_gets_probes_and_then_the_whole_backlog() {
    let (rig, receiver) = (Rig::new(), Backend::start());
    receiver.always(answer(503));
    let gate = rig.gateway(announcing(&receiver));
    together(10, |client| (0..20).for_each(|number| _ = gate.post(&format!("k{client}-{number}"))));
    let is_paced = |pair: &[Message]| (pair[1].at - pair[0].at).as_millis() >= 900;
    eventually(|| receiver.calls().windows(2).filter(|pair| is_paced(pair)).count() >= 2);
    assert!(receiver.count() < 60, "{} tries", receiver.count());

    receiver.always(answer(204));
    eventually(|| deliveries(&gate, "delivered") == 200.0);
}

#[test]
fn a_reload_turns_events_on_for_what_follows() {
    let (rig, receiver) = (Rig::new(), Backend::start());
    let gate = rig.plain();
    gate.post("before");
    gate.reload(&rig.settings(announcing(&receiver)));
    eventually(|| gate.metric("oncegate_reloads_total", &["result=\"applied\""]) == 1.0);
    gate.post("after");
    eventually(|| deliveries(&gate, "delivered") >= 1.0);
    assert_eq!(Vec::from_iter(receiver.calls().iter().map(|call| call.json()["data"]["key"].take())), ["after"]);
}

#[test]
fn an_event_that_is_a_week_old_is_dropped_and_counted() {
    let (rig, receiver) = (Rig::new(), Backend::start());
    receiver.always(answer(500));
    let gate = rig.gateway(announcing(&receiver));
    gate.post("k");
    receiver.wait_for(1);
    gate.kill();
    // An event's time follows its format and version.
    let backdate = "UPDATE records SET deliver_at = 1, bytes = unhex(hex(substr(bytes, 1, 9)) || '0000000000000001' \
        || hex(substr(bytes, 18))) WHERE deliver_at IS NOT NULL";
    assert_eq!(rusqlite::Connection::open(rig.folder().join("test.db")).unwrap().execute(backdate, []), Ok(1));

    let gate = gate.start();
    eventually(|| gate.metric("oncegate_events_total", &["result=\"dropped\""]) == 1.0);
    eventually(|| gate.metric("oncegate_event_backlog", &[]) == 0.0);
    assert_eq!(gate.metric("oncegate_events_total", &["result=\"refused\""]), 0.0);
}
