//! Several servers for one upstream.

use crate::support::*;

pub fn servers<const N: usize>() -> [Backend; N] {
    [(); N].map(|()| Backend::start())
}

/// Settings for an upstream with these servers, and `more`.
pub fn upstream<'a>(servers: impl IntoIterator<Item = &'a Backend>, mut more: Value) -> Value {
    more["url"] = servers.into_iter().map(Backend::url).collect();
    json!({"upstreams": {"default": more}, "defaults": {"retry": {"attempts": 1}}})
}

pub fn status(gate: &Gateway) -> Value {
    gate.admin("/v1/overview").json()["upstreams"][0].take()
}

pub fn states(gate: &Gateway) -> Vec<String> {
    status(gate)["servers"].as_array().unwrap().iter().map(|server| server["state"].as_str().unwrap().into()).collect()
}

#[track_caller]
pub fn all_succeed(gate: &Gateway, label: &str, count: usize) {
    (0..count).for_each(|number| assert_eq!(gate.post(&format!("{label}{number}")).outcome(), "201"));
}

fn counts<const N: usize>(servers: &[Backend; N]) -> [usize; N] {
    servers.each_ref().map(Backend::count)
}

#[test]
fn idle_servers_take_turns_and_a_busy_one_is_spared() {
    let (rig, servers) = (Rig::new(), servers::<3>());
    let gate = rig.gateway(upstream(&servers, json!({})));
    all_succeed(&gate, "even", 9);
    assert_eq!(counts(&servers), [3, 3, 3]);

    let hold = servers[0].hold();
    let mut slow = gate.begin(&post("slow"));
    servers[0].wait_for(4);
    all_succeed(&gate, "others", 4);
    (0..4).for_each(|_| assert_eq!(gate.send(&get("/")).status(), 201));
    assert_eq!(counts(&servers), [4, 7, 7]);
    let label = format!("server=\"{}\"", servers[0].url());
    let metrics =
        ["up", "in_flight", "requests_total"].map(|it| gate.metric(&format!("oncegate_server_{it}"), &[&label]));
    assert_eq!(metrics, [1.0, 1.0, 4.0]);
    hold.release();
    assert_eq!(slow.answer().outcome(), "201");
}

#[test]
fn a_server_that_refuses_costs_no_attempt_budget_or_breaker_and_is_taken_back() {
    let (rig, servers) = (Rig::new(), servers::<3>());
    let strict =
        json!({"breaker": {"failures": 1, "open_for": "1h"}, "retry_budget": {"ratio": 0, "min_per_second": 0}});
    let gate = rig.gateway(upstream(&servers, strict));
    servers[..2].iter().for_each(|server| server.listener.stop());
    all_succeed(&gate, "k", 6);
    assert_eq!((gate.send(&get("/")).status(), counts(&servers)), (201, [0, 0, 7]));
    assert_eq!(gate.status("k0").json()["attempts"], 1);
    assert_eq!(gate.metric("oncegate_retries_total", &[]), 0.0);
    assert_eq!(states(&gate), ["unreachable", "unreachable", "healthy"]);
    assert_eq!(gate.metric("oncegate_server_up", &[]), 1.0);
    gate.wait_for_log("a server is unhealthy");

    servers[0].listener.start();
    eventually(|| gate.send(&get("/")).status() == 201 && servers[0].count() > 0);
    assert_eq!(states(&gate), ["healthy", "unreachable", "healthy"]);
}

#[test]
fn servers_that_are_all_ejected_are_still_tried() {
    let (rig, servers) = (Rig::new(), servers::<2>());
    let gate = rig.gateway(upstream(&servers, json!({})));
    servers.iter().for_each(|server| server.listener.stop());
    assert_eq!([gate.post("k").outcome(), gate.state("k")], ["502 upstream_unreachable", "rejected"]);
    servers[1].listener.start();
    assert_eq!((gate.post("k").status(), counts(&servers)), (201, [0, 1]));
}

#[test]
fn what_may_have_been_sent_goes_to_no_other_server() {
    let (rig, servers) = (Rig::new(), servers::<2>());
    let gate = rig.gateway(json!({"upstreams": upstream(&servers, json!({}))["upstreams"]}));
    servers.iter().for_each(Backend::lose_next_reply);
    assert_eq!([(); 2].map(|()| gate.post("k").outcome()), ["502 upstream_no_answer", "409 outcome_unknown"]);
    assert_eq!(counts(&servers), [1, 0]);
    assert_eq!(gate.send(&post("").keyless()).outcome(), "502 upstream_no_answer");
    assert_eq!(counts(&servers), [1, 1]);
}

#[test]
fn a_server_that_keeps_failing_is_ejected_until_it_succeeds() {
    let (rig, servers) = (Rig::new(), servers::<2>());
    let gate = rig.gateway(upstream(&servers, json!({})));
    servers[0].always(answer(500));
    assert_eq!([(); 6].map(|()| gate.send(&get("/")).status()), [500, 201, 500, 201, 500, 201]);
    assert_eq!(states(&gate), ["failing", "healthy"]);
    servers[0].succeed();
    eventually(|| gate.send(&get("/")).status() == 201 && states(&gate) == ["healthy"; 2]);
}

#[test]
fn a_reload_changes_the_servers_and_drops_no_attempt() {
    let (rig, servers) = (Rig::new(), servers::<3>());
    let gate = rig.gateway(upstream(&servers[..2], json!({})));
    let holds = [servers[0].hold(), servers[1].hold()];
    let clients = ["a", "b"].map(|key| gate.begin(&post(key)));
    eventually(|| counts(&servers) == [1, 1, 0]);

    gate.reload(&rig.settings(upstream(&servers[1..], json!({}))));
    eventually(|| states(&gate) == ["healthy", "healthy", "draining"]);
    assert_eq!(status(&gate)["in_flight"], 2);
    all_succeed(&gate, "new", 3);
    assert_eq!(counts(&servers), [1, 1, 3]);

    drop(holds);
    assert_eq!(clients.map(|mut client| client.answer().outcome()), ["201", "201"]);
    assert_eq!(states(&gate), ["healthy", "healthy"]);
    assert!(!gate.admin("/metrics").text().contains(&servers[0].url()));
}

#[test]
fn adding_a_server_does_not_close_an_open_breaker() {
    let (rig, servers) = (Rig::new(), servers::<2>());
    let strict = json!({"breaker": {"failures": 1, "open_for": "1h"}});
    let gate = rig.gateway(upstream(&servers[..1], strict.clone()));
    servers[0].script([answer(500)]);
    gate.post("trip");
    gate.reload(&rig.settings(upstream(&servers, strict)));
    eventually(|| states(&gate).len() == 2);
    assert_eq!(gate.post("k").outcome(), "503 circuit_open");
}

#[test]
fn a_name_is_shown_with_its_addresses() {
    let rig = Rig::new();
    let port = rig.backend.listener.port;
    let gate = rig.gateway(json!({"upstreams": {"default": {"url": format!("http://localhost:{port}")}}}));
    let labels = [format!("server=\"http://localhost:{port}\""), format!("address=\"127.0.0.1:{port}\"")];
    eventually(|| gate.metric("oncegate_server_up", &[&labels[0], &labels[1]]) == 1.0);
    all_succeed(&gate, "k", 4);
    assert_eq!(rig.backend.count(), 4);
}
