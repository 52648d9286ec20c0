//! Who may use the admin listener, and what it tells those who have no token.

use std::fs;

use crate::{incident::*, support::*};

fn ask(gate: &Gateway, request: &Message) -> Message {
    exchange(gate.admin_port, request).unwrap()
}

fn accepts(gate: &Gateway, token: &str) -> bool {
    ask(gate, &get("/v1/operations").bearer(token)).status() == 200
}

#[test]
fn every_call_of_the_api_needs_the_whole_token() {
    let rig = Rig::new();
    let gate = rig.plain();
    let id = lose(&rig, &gate, &post("k"));
    let verdict = post("").to(&format!("/v1/operations/{id}/resolve")).body(not_run(1).to_string());
    let reads = ["/v1/operations", "//v1//operations/", "/v1/overview", "/v1/nothing", &format!("/v1/operations/{id}")];
    let wrong = ["", "Bearer", TOKEN, &format!("Bearer {TOKEN}x"), &format!("Bearer {}", &TOKEN[1..])];

    for call in reads.map(get).into_iter().chain([verdict]) {
        for request in wrong.map(|value| call.clone().with("Authorization", value)).into_iter().chain([call]) {
            let refusal = ask(&gate, &request);
            assert_eq!(refusal.outcome(), "401 unauthorized", "{request:?}");
            assert_eq!(refusal.header("WWW-Authenticate"), Some("Bearer"));
        }
    }
    assert_eq!(gate.state("k"), "unknown");
    assert_eq!(ask(&gate, &get("/v1/operations").with("Authorization", format!("bearer {TOKEN}"))).status(), 200);
}

#[test]
fn the_public_listener_has_no_admin_api() {
    let rig = Rig::new();
    let gate = rig.plain();
    let charges = ["/v1/operations", "/metrics", "/healthz"].map(|path| gate.send(&get(path).bearer(TOKEN)).charge());
    assert_eq!(charges, [1, 2, 3]);
}

#[test]
fn health_metrics_and_the_consoles_files_need_no_token_and_hold_no_key() {
    let rig = Rig::new();
    let gate = rig.plain();
    lose(&rig, &gate, &post("a-private-key"));
    for path in ["/healthz", "/readyz", "/readyz/store", "/metrics", "/", "/console/main.js"] {
        let answer = ask(&gate, &get(path));
        assert_eq!((answer.status(), answer.text().contains("a-private-key")), (200, false), "{path}");
        assert!(answer.header("Content-Security-Policy").unwrap().starts_with("default-src 'none';"));
    }
    assert_eq!(ask(&gate, &get("/console/../Cargo.toml")).outcome(), "404 not_found");
}

#[test]
fn a_wrong_method_is_told_the_right_one() {
    let rig = Rig::new();
    let gate = rig.plain();
    let read = gate.admin(&format!("/v1/operations/{NO_SUCH_ID}/resolve"));
    assert_eq!((read.outcome().as_str(), read.header("Allow")), ("405 method_not_allowed", Some("POST")));
    assert_eq!(gate.admin_post("/v1/operations", &json!({})).header("Allow"), Some("GET, HEAD"));
}

#[test]
fn a_token_that_is_not_set_is_kept_in_the_state_directory_and_out_of_the_log() {
    let (rig, elsewhere) = (Rig::new(), Rig::new());
    let settings = json!({"admin": {"token": null}});
    let token_of = |gate: &Gateway| fs::read_to_string(gate.state_dir().join("admin-token")).unwrap().trim().to_owned();
    let [gate, neighbour, other] = [&rig, &rig, &elsewhere].map(|rig| rig.gateway(settings.clone()));
    let token = token_of(&gate);
    assert!(token.len() >= 20 && accepts(&gate, &token) && accepts(&neighbour, &token));
    assert!(!accepts(&gate, "") && !accepts(&gate, &token_of(&other)));
    gate.wait_for_log("admin-token");
    assert!(!gate.log().contains(&token));

    let list = |admin: &str| {
        run(oncegate().env("STATE_DIRECTORY", gate.state_dir()).args(["ops", "list", "--admin", admin]), "")
    };
    assert_eq!(list(&gate.admin_url()).code, 0);
    // This address leads to the same listener, but is not known to be this machine's.
    assert!(list(&format!("[::ffff:127.0.0.1]:{}", gate.admin_port)).stderr.contains("give the admin token"));

    gate.reload(&rig.settings(settings));
    eventually(|| gate.metric("oncegate_reloads_total", &["result=\"applied\""]) == 1.0);
    assert!(accepts(&gate, &token));
}

#[test]
fn a_reload_replaces_the_token() {
    let rig = Rig::new();
    let gate = rig.plain();
    gate.reload(&rig.settings(json!({"admin": {"token": "a-token-read-from-a-file\n"}})));
    eventually(|| accepts(&gate, "a-token-read-from-a-file"));
    assert!(!accepts(&gate, TOKEN));
    assert!(!gate.log().contains("a-token-read-from-a-file"));
}
