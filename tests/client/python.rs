//! The example client, run as a program against the real gateway.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use crate::support::*;

const CALLER: &str = "a-customers-token";

fn client(rig: &Rig, port: u16, action: &str, body: &str) -> Command {
    let mut command = Command::new(servers::program("python3"));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/client.py"));
    command.args([&format!("http://127.0.0.1:{port}/charges"), action, body]);
    command.current_dir(rig.folder()).env("API_TOKEN", CALLER);
    command
}

/// Runs the client for one and the same checkout, and gives the outcome that it tells its user.
#[track_caller]
fn pay(rig: &Rig, port: u16, options: &[&str]) -> String {
    let finished = run(client(rig, port, "checkout-1", BODY).args(options), "");
    let (outcome, _) = finished.stdout.split_once(':').unwrap_or_else(|| panic!("no outcome: {}", finished.stderr));
    assert_eq!(finished.code == 0, outcome == "paid");
    outcome.to_owned()
}

fn keys(rig: &Rig) -> Vec<String> {
    rig.backend.calls().iter().map(|call| call.header("Idempotency-Key").unwrap().to_owned()).collect()
}

/// Kills the client once its request has taken effect, and before it hears so.
fn crash_while_paying(rig: &Rig, gate: &Gateway) -> Hold {
    let hold = rig.backend.hold();
    let mut process = client(rig, gate.port, "checkout-1", BODY).spawn().unwrap();
    rig.backend.wait_for(1);
    process.kill().unwrap();
    process.wait().unwrap();
    hold
}

fn resolve_the_unknown_operation(gate: &Gateway, verdict: &str) {
    let listed = || gate.admin("/v1/operations?state=unknown").json();
    let id = eventually(|| listed()["operations"][0]["id"].as_str().map(str::to_owned));
    let resolution = json!({"as": verdict, "attempts": 1, "note": "seen in the ledger"});
    assert_eq!(gate.admin_post(&format!("/v1/operations/{id}/resolve"), &resolution).status(), 200);
}

#[test]
#[ignore = "needs python3"]
fn each_action_has_one_key_and_is_paid_once() {
    let rig = Rig::new();
    let gate = rig.plain();
    assert_eq!(pay(&rig, gate.port, &[]), "paid");
    assert_eq!(pay(&rig, gate.port, &[]), "paid");
    assert_eq!(run(&mut client(&rig, gate.port, "checkout-2", BODY), "").code, 0);

    let [first, second] = keys(&rig).try_into().unwrap();
    assert_ne!(first, second);
    assert_eq!((rig.backend.calls()[0].target(), rig.backend.calls()[0].text().as_str()), ("/charges", BODY));
}

#[test]
#[ignore = "needs python3"]
fn an_action_cannot_change_its_request() {
    let rig = Rig::new();
    let gate = rig.plain();
    assert_eq!(pay(&rig, gate.port, &[]), "paid");
    let changed = run(&mut client(&rig, gate.port, "checkout-1", r#"{"amount":9}"#), "");
    assert!(changed.code != 0 && changed.stderr.contains("began with another request"), "{}", changed.stderr);
    assert_eq!(rig.backend.count(), 1);
}

#[test]
#[ignore = "needs python3"]
fn a_lost_reply_is_looked_up_not_sent_again() {
    let rig = Rig::new();
    let gate = rig.plain();
    let (network, hold) = (Relay::to(gate.port), rig.backend.hold());
    let process = client(&rig, network.listener.port, "checkout-1", BODY).stdout(Stdio::piped()).spawn().unwrap();
    rig.backend.wait_for(1);
    network.listener.cut();
    hold.release();

    assert!(process.wait_with_output().unwrap().stdout.starts_with(b"paid:"));
    assert_eq!((rig.backend.count(), gate.counted("lookup"), gate.counted("replayed")), (1, 1, 0));
}

#[test]
#[ignore = "needs python3"]
fn the_key_outlives_a_crash_of_the_client() {
    let rig = Rig::new();
    let gate = rig.plain();
    let hold = crash_while_paying(&rig, &gate);
    assert_eq!(pay(&rig, gate.port, &["--deadline", "1"]), "pending");
    hold.release();
    assert_eq!(pay(&rig, gate.port, &[]), "paid");
    assert_eq!(rig.backend.count(), 1);
}

#[test]
#[ignore = "needs python3"]
fn errors_are_retried_with_the_same_key_and_no_sooner_than_asked() {
    let rig = Rig::new();
    let gate = rig.plain();
    rig.backend.script([answer(503).with("Retry-After", 2), answer(429)]);
    assert_eq!(pay(&rig, gate.port, &[]), "paid");

    let (keys, calls) = (keys(&rig), rig.backend.calls());
    assert_eq!(keys, [keys[0].as_str(); 3]);
    assert!(calls[1].at - calls[0].at >= Duration::from_secs(2));
}

#[test]
#[ignore = "needs python3"]
fn a_pause_that_would_pass_the_deadline_ends_the_run() {
    let rig = Rig::new();
    let gate = rig.plain();
    rig.backend.script([answer(503).with("Retry-After", 3600)]);
    assert_eq!(pay(&rig, gate.port, &[]), "pending");
    assert_eq!(rig.backend.count(), 1);
}

#[test]
#[ignore = "needs python3"]
fn a_payment_that_never_arrived_is_sent_when_the_gateway_is_back() {
    let rig = Rig::new();
    let gate = rig.prepare(json!({}));
    assert_eq!(pay(&rig, gate.port, &["--deadline", "1"]), "pending");
    let gate = gate.start();
    assert_eq!(pay(&rig, gate.port, &[]), "paid");
    assert_eq!((rig.backend.count(), gate.counted("no_record")), (1, 1));
}

#[test]
#[ignore = "needs python3"]
fn a_redirect_is_a_payment_only_if_the_gateway_has_recorded_one() {
    let rig = Rig::new();
    let gate = rig.plain();
    rig.backend.script(["/login?next=/charges", "/receipt"].map(|to| answer(303).with("Location", to)));
    assert_eq!((pay(&rig, gate.port, &[]).as_str(), rig.backend.count()), ("paid", 2));
}

#[test]
#[ignore = "needs python3"]
fn a_refusal_is_final() {
    let rig = Rig::new();
    let gate = rig.plain();
    rig.backend.script([answer(402)]);
    assert_eq!(pay(&rig, gate.port, &[]), "refused");
    assert_eq!(pay(&rig, gate.port, &[]), "refused");
    assert_eq!(rig.backend.count(), 1);
}

#[test]
#[ignore = "needs python3"]
fn an_unknown_outcome_is_told_as_such_until_it_is_resolved() {
    let sign_in = answer(302).with("Location", "/login");
    let doubts = [answer(500), answer(504), answer(499), answer(301), sign_in].map(|it| (Some(it), "not_run", 2));
    for (silence, verdict, effects) in doubts.into_iter().chain([(None, "completed", 1)]) {
        let rig = Rig::new();
        let gate = rig.plain();
        rig.backend.script([silence]);
        assert_eq!(pay(&rig, gate.port, &[]), "unknown");
        assert_eq!(pay(&rig, gate.port, &[]), "unknown");
        assert_eq!(rig.backend.count(), 1);

        resolve_the_unknown_operation(&gate, verdict);
        assert_eq!(pay(&rig, gate.port, &[]), "paid");
        assert_eq!(rig.backend.count(), effects);
    }
}

#[test]
#[ignore = "needs python3"]
fn a_refused_lookup_is_not_taken_for_a_refused_payment() {
    let rig = Rig::new();
    let gate = rig.route(json!({"lookup": false}));
    crash_while_paying(&rig, &gate).release();
    assert_eq!(pay(&rig, gate.port, &[]), "unknown");
    assert_eq!(rig.backend.count(), 1);
}

#[test]
#[ignore = "needs python3"]
fn nothing_is_sent_once_retention_has_ended() {
    let rig = Rig::new();
    let gate = rig.route(json!({"retention": "1s"}));
    crash_while_paying(&rig, &gate).release();
    let lookup = get(&format!("/_oncegate/status/charges?key={}", keys(&rig)[0])).bearer(CALLER);
    eventually(|| gate.send(&lookup).outcome() == "404 no_record");

    assert_eq!(pay(&rig, gate.port, &["--retention", "1"]), "expired");
    assert_eq!(rig.backend.count(), 1);
}

#[test]
#[ignore = "needs python3"]
fn a_stored_decline_is_no_payment() {
    let rig = Rig::new();
    let gate = rig.route(json!({"outcomes": [{"when": {"status": 402}, "as": "completed"}]}));
    let hold = rig.backend.hold_then(|_| Some(answer(402)));
    assert_eq!(pay(&rig, gate.port, &["--deadline", "1"]), "pending");
    hold.release();
    assert_eq!((pay(&rig, gate.port, &[]).as_str(), rig.backend.count()), ("refused", 1));
}

#[test]
#[ignore = "needs python3"]
fn a_queued_payment_is_followed_to_its_end() {
    for (reply, outcome) in [(Some(answer(201)), "paid"), (Some(answer(422)), "refused"), (None, "unknown")] {
        let rig = Rig::new();
        let gate = rig.route(json!({"queue": {"status": 200}}));
        rig.backend.script([reply]);
        assert_eq!((pay(&rig, gate.port, &[]).as_str(), rig.backend.count()), (outcome, 1));
    }
}

#[test]
#[ignore = "needs python3"]
fn a_payment_can_be_cancelled_only_while_it_is_queued() {
    for (reply, outcome) in [(unavailable().with("Retry-After", 3600), "cancelled"), (answer(201), "paid")] {
        let rig = Rig::new();
        let gate = rig.route(json!({"queue": true}));
        let hold = rig.backend.hold_then(move |_| Some(reply.clone()));
        assert_eq!(pay(&rig, gate.port, &["--deadline", "2"]), "queued");
        rig.backend.wait_for(1);
        hold.release();
        let lookup = get(&format!("/_oncegate/status/charges?key={}", keys(&rig)[0])).bearer(CALLER);
        eventually(|| gate.send(&lookup).field("state") != "running");

        assert_eq!(pay(&rig, gate.port, &["--cancel"]), outcome);
        assert_eq!((pay(&rig, gate.port, &[]).as_str(), rig.backend.count()), (outcome, 1));
    }
}
