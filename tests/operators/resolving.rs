//! An operator's verdict, and what clients get after it.

use crate::{incident::*, support::*};

on_sqlite_and_redis!(
    completed_with_a_response_is_replayed_on_every_gateway,
    completed_with_no_response_is_never_sent_again,
    not_run_lets_exactly_one_retry_through,
    a_stale_verdict_cannot_free_a_newer_attempt,
    of_opposite_verdicts_at_once_only_one_holds,
    a_late_success_corrects_a_wrong_not_run,
);

fn completed(response: Value) -> Value {
    json!({"as": "completed", "attempts": 1, "response": response})
}

fn completed_with_a_response_is_replayed_on_every_gateway(rig: &Rig) {
    let (gate, other) = (rig.plain(), rig.plain());
    let id = lose(rig, &gate, &post("k"));
    let pasted = json!({"Location": "/charges/9", "Content-Length": "1", "Transfer-Encoding": "chunked"});
    let resolved =
        resolve(&other, &id, completed(json!({"status": 201, "headers": pasted, "body": r#"{"charge":9}"#})));
    assert_eq!(resolved.field("state"), "completed");

    let replay = gate.post("k");
    assert_eq!((replay.outcome().as_str(), replay.charge()), ("201 replayed", 9));
    assert_eq!((replay.header("Location"), rig.backend.count()), (Some("/charges/9"), 1));
}

fn completed_with_no_response_is_never_sent_again(rig: &Rig) {
    let gate = rig.plain();
    let id = lose(rig, &gate, &post("k"));
    assert_eq!(resolve(&gate, &id, json!({"as": "completed", "attempts": 1})).status(), 200);
    assert_eq!(resolve(&gate, &id, not_run(1)).outcome(), "409 not_unknown");
    assert_eq!((gate.post("k").outcome().as_str(), rig.backend.count()), ("410 answer_unavailable", 1));
}

fn not_run_lets_exactly_one_retry_through(rig: &Rig) {
    let gate = rig.route(json!({"wait": "30s"}));
    let id = lose(rig, &gate, &post("k"));
    let resolved = resolve(&gate, &id, not_run(1)).json();
    assert_eq!(json!([resolved["state"], resolved["history"][2]["note"]]), json!(["failed", "None is in the ledger"]));
    gate.wait_for_log("None is in the ledger");
    assert_eq!((together(5, |_| gate.post("k").charge()), rig.backend.count()), (vec![2; 5], 2));
}

fn a_stale_verdict_cannot_free_a_newer_attempt(rig: &Rig) {
    let gate = rig.plain();
    let id = lose(rig, &gate, &post("k"));
    resolve(&gate, &id, not_run(1));
    lose(rig, &gate, &post("k"));
    assert_eq!(resolve(&gate, &id, not_run(1)).outcome(), "409 attempts_changed");
    assert_eq!((gate.post("k").outcome().as_str(), rig.backend.count()), ("409 outcome_unknown", 2));
}

fn of_opposite_verdicts_at_once_only_one_holds(rig: &Rig) {
    let gates = [rig.plain(), rig.plain()];
    let (id, verdicts) = (lose(rig, &gates[0], &post("k")), [not_run(1), completed(Value::Null)]);
    let answers = together(8, |number| resolve(&gates[number % 2], &id, verdicts[number / 4].clone()));
    let (held, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status() == 200);
    assert!(held.len() == 1 && refused.iter().all(|answer| answer.outcome() == "409 not_unknown"), "{answers:?}");
    assert_eq!(gates[1].state("k"), held[0].field("state"));
}

fn a_late_success_corrects_a_wrong_not_run(rig: &Rig) {
    let (holder, other, hold) = (rig.gateway(json!({"store": {"lease": "3s"}})), rig.plain(), rig.backend.hold());
    let _client = holder.begin(&post("k"));
    rig.backend.wait_for(1);
    holder.pause();
    other.wait_for_state("k", "unknown");
    assert_eq!(resolve(&other, &other.status("k").field("id"), not_run(1)).status(), 200);

    hold.release();
    holder.resume();
    other.wait_for_state("k", "completed");
    assert_eq!((other.post("k").outcome().as_str(), rig.backend.count()), ("201 replayed", 1));
}

#[test]
fn a_running_operation_cannot_be_resolved() {
    let rig = Rig::new();
    let (gate, hold) = (rig.plain(), rig.backend.hold());
    let mut client = gate.begin(&post("k"));
    rig.backend.wait_for(1);
    assert_eq!(resolve(&gate, &gate.status("k").field("id"), not_run(1)).outcome(), "409 not_unknown");
    hold.release();
    assert_eq!(client.answer().charge(), 1);
}

#[test]
fn a_faulty_verdict_names_its_fault_and_changes_nothing() {
    let rig = Rig::new();
    let gate = rig.plain();
    let id = lose(&rig, &gate, &post("k"));
    for (verdict, named) in [
        (json!("not_run"), "an object"),
        (json!({"as": "not_run"}), "`attempts`"),
        (json!({"as": "failed", "attempts": 1}), "`not_run`"),
        (json!({"as": "completed", "attempts": 1, "respons": {}}), "`respons`"),
        (json!({"as": "not_run", "attempts": 1, "note": "é".repeat(1001)}), "`note`"),
        (json!({"as": "not_run", "attempts": 1, "response": {"status": 200}}), "`response`"),
        (completed(json!({"status": 101})), "`response.status`"),
        (completed(json!({"status": 204, "body": "text"})), "no body"),
        (completed(json!({"status": 200, "headers": {"Two words": ""}})), "Two words"),
        (completed(json!({"status": 200, "headers": {"X-Note": "two\r\nlines"}})), "X-Note"),
        (completed(json!({"status": 200, "headers": {"Content-Encoding": "gzip"}})), "Content-Encoding"),
    ] {
        let refusal = resolve(&gate, &id, verdict);
        assert!(refusal.outcome() == "400 invalid_request" && refusal.field("detail").contains(named), "{refusal:?}");
    }
    assert_eq!(resolve(&gate, &id[1..], not_run(1)).outcome(), "400 invalid_request");
    assert_eq!(history(&gate, &id), ["claimed", "no_answer"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_verdict_whose_store_does_not_answer_is_not_reported_as_stored() {
    let redis = servers::Redis::start();
    let rig = Rig::on(&redis.url());
    let gate = rig.gateway(json!({"store": {"timeout": "3s"}}));
    let id = lose(&rig, &gate, &post("k"));
    redis.cli(&["client", "pause", "60000", "write"]);
    assert_eq!(resolve(&gate, &id, not_run(1)).outcome(), "503 store_unavailable");

    redis.cli(&["client", "unpause"]);
    eventually(|| [200, 409].contains(&resolve(&gate, &id, not_run(1)).status()));
    assert_eq!(history(&gate, &id), ["claimed", "no_answer", "resolved_not_run"]);
}
