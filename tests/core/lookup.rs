//! Asking what became of an operation, without sending it again.

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use crate::support::*;

fn result(key: &str) -> Message {
    get(&format!("/_oncegate/result/charges?key={key}"))
}

#[test]
fn a_status_describes_the_operation_and_its_answer() {
    let rig = Rig::new();
    let gate = rig.route(json!({"lookup": true}));
    let first = gate.post("a key & more");
    let status = gate.status("a key & more");
    assert_eq!([status.field("key"), status.field("state")], ["a key & more", "completed"]);
    assert_eq!(status.json()["attempts"], 1);
    assert_eq!(status.json()["response"], json!({"status": 201, "sha256": hex::encode(Sha256::digest(&first.body))}));

    let time = |name| status.field(name).parse::<Timestamp>().unwrap();
    assert!(time("created_at") <= time("updated_at"));
    assert!(Timestamp::now().duration_since(time("created_at")).abs() < SignedDuration::from_mins(5));
    assert_eq!(time("expires_at").duration_since(time("updated_at")), SignedDuration::from_hours(24));
}

#[test]
fn a_result_is_what_a_retry_would_get_but_runs_nothing() {
    let rig = Rig::new();
    let gate = rig.route(json!({"lookup": true, "on_unknown": "retry"}));
    rig.backend.script([Some(answer(201).with("Cache-Control", "max-age=60")), Some(answer(400)), None]);
    let keys = ["completed", "failed", "unknown"];
    keys.iter().for_each(|key| drop(gate.post(key)));

    let results = keys.map(|key| gate.send(&result(key)));
    assert_eq!(results.each_ref().map(Message::outcome), ["201 replayed", "404 no_result", "409 outcome_unknown"]);
    assert_eq!([results[1].field("state"), results[2].field("state")], ["failed", "unknown"]);
    for reply in results.into_iter().chain([gate.status("completed"), gate.status("never")]) {
        assert_eq!(reply.all("Cache-Control"), ["no-store"], "{reply:?}");
    }
    assert_eq!(rig.backend.count(), 3);
}

#[test]
fn a_lookup_claims_nothing() {
    let rig = Rig::new();
    let gate = rig.route(json!({"lookup": true}));
    assert_eq!([gate.status("k").outcome(), gate.send(&result("k")).outcome()], ["404 no_record"; 2]);
    assert_eq!(gate.post("k").charge(), 1);
}

#[test]
fn knowing_a_key_is_not_enough_to_read_an_answer() {
    let rig = Rig::new();
    let (auto, closed) = (rig.plain(), rig.route(json!({"lookup": false})));
    auto.post("k");
    assert_eq!([auto.status("k").outcome(), auto.send(&result("k")).outcome()], ["200", "403 lookup_forbidden"]);
    let with_token = closed.send(&result("k").bearer("alice"));
    assert_eq!([closed.status("k").outcome(), with_token.outcome()], ["403 lookup_forbidden"; 2]);
}

#[test]
fn another_route_is_no_way_round_a_routes_rule() {
    let rig = Rig::new();
    let routes = json!([{"path": "/closed", "lookup": false}, {"path": "/auto"}, {"path": "/charges", "lookup": true}]);
    let gate = rig.gateway(json!({"routes": routes}));
    for route in ["closed", "auto"] {
        assert_eq!(gate.send(&post(route).to(&format!("/{route}"))).outcome(), "201");
        assert_eq!(gate.send(&result(route)).outcome(), "403 lookup_forbidden");
    }
    assert_eq!([gate.state("closed"), gate.state("auto")], ["lookup_forbidden", "completed"]);
}

#[test]
fn a_lookup_can_wait_while_the_operation_runs() {
    let rig = Rig::new();
    let (gate, hold) = (rig.route(json!({"lookup": true})), rig.backend.hold());
    let _client = gate.begin(&post("k"));
    rig.backend.wait_for(1);
    let mut status = gate.begin(&get("/_oncegate/status/charges?key=k&wait=25s"));
    let mut replay = gate.begin(&result("k&wait=25s"));
    assert_eq!(gate.send(&get("/_oncegate/status/charges?key=k&wait=300ms")).field("state"), "running");
    assert!(!status.has_news() && !replay.has_news());
    hold.release();
    assert_eq!((status.answer().field("state").as_str(), replay.answer().charge()), ("completed", 1));
}

#[test]
fn a_lookup_can_wait_past_the_routes_timeout() {
    let rig = Rig::new();
    let (gate, hold) = (rig.route(json!({"timeout": "1s"})), rig.backend.hold());
    let _client = gate.begin(&post("k"));
    rig.backend.wait_for(1);
    let mut status = gate.begin(&get("/_oncegate/status/charges?key=k&wait=7d"));
    assert_eq!(gate.send(&get("/_oncegate/status/charges?key=k&wait=2s")).field("state"), "running");
    hold.release();
    assert_eq!(status.answer().field("state"), "completed");
}

#[test]
fn a_malformed_lookup_is_refused_and_never_forwarded() {
    let rig = Rig::new();
    let gate = rig.gateway(json!({"routes": [{"path": "/charges"}]}));
    let outcome = |rest: &str| gate.send(&get(&format!("/_oncegate/{rest}"))).outcome();
    assert_eq!(outcome("status/charges"), "400 key_missing");
    for key in ["", "a&key=b", "%00"] {
        assert_eq!(outcome(&format!("status/charges?key={key}")), "400 key_invalid");
    }
    assert!(outcome("status/charges?key=k&wait=soon").starts_with("400 "));
    assert_eq!([outcome("status/elsewhere?key=k"), outcome("other/charges?key=k")], ["404 no_record", "404 no_route"]);
    assert_eq!(rig.backend.count(), 0);
}

#[test]
fn a_problems_status_url_finds_the_operation_whatever_its_key() {
    let rig = Rig::new();
    let gate = rig.gateway(json!({"upstreams": {"default": {"breaker": false}}}));
    rig.backend.behave(|_| None);
    for key in ["plain", "a b+c&d=%41#", r#""\"quoted\"""#] {
        let problem = gate.send(&post(key).to("/caf%C3%A9/a%2Fb%3C%60%3E?x=1"));
        assert_eq!(gate.send(&get(&problem.field("status_url"))).field("id"), problem.field("id"), "{key}");
    }
}
