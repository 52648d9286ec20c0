//! What the log and the metrics tell, and what they must not.

use std::io;

use crate::support::*;

fn lines_about(gate: &Gateway, key: &str) -> Vec<Value> {
    let log = gate.log();
    let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|line| line["key"] == key).collect()
}

#[test]
fn each_protected_request_is_logged_and_counted_once_with_no_secret() {
    let rig = Rig::new();
    let gate = rig.gateway(json!({"routes": [{"path": "/orders/{id}", "name": "orders"}], "log": {"format": "json"}}));
    let order = post("key-one").to("/orders/98765").bearer("alice-secret").body(r#"{"card":"4242424242"}"#);
    for request in [&order, &order, &order.clone().body("{}")] {
        gate.send(request);
    }

    let lines = eventually(|| Some(lines_about(&gate, "key-one")).filter(|lines| lines.len() >= 3));
    let results: Vec<_> = lines.iter().map(|line| line["result"].as_str().unwrap()).collect();
    assert_eq!(results, ["forwarded", "replayed", "key_reused"]);
    assert!(lines.iter().all(|line| line["route"] == "orders" && line["level"] == "INFO" && line["id"].is_string()));
    for secret in ["4242424242", "alice-secret", TOKEN] {
        assert!(!gate.log().contains(secret), "{secret}");
    }

    eventually(|| gate.metric("oncegate_requests_total", &["route=\"orders\""]) == 3.0);
    assert!(results.iter().all(|result| gate.counted(result) == 1));
    let page = gate.admin("/metrics").text();
    assert!(page.contains("_bucket{") && !page.contains("key-one") && !page.contains("/98765"));
}

#[test]
fn trace_headers_pass_through_and_are_logged() {
    let rig = Rig::new();
    let (gate, trace) = (rig.plain(), "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    gate.send(&post("k").with("traceparent", trace).with("X-Request-Id", "request-77"));
    let seen = &rig.backend.calls()[0];
    assert_eq!((seen.header("traceparent"), seen.header("X-Request-Id")), (Some(trace), Some("request-77")));
    gate.wait_for_log("0af7651916cd43dd8448eb211c80319c");
    gate.wait_for_log("request-77");
}

#[test]
fn a_key_cannot_pass_for_another_field_of_the_log() {
    let rig = Rig::new();
    let gate = rig.plain();
    gate.post(r#"k" result="replayed"#);
    gate.wait_for_log(r#"k\" result=\"replayed"#);
}

#[test]
fn a_blocked_log_stalls_neither_requests_nor_the_exit() {
    let rig = Rig::new();
    let (_never_read, log) = io::pipe().unwrap();
    let mut gate = rig.prepare(json!({"routes": [{"path": "/charges", "name": "n".repeat(20_000)}]}));
    gate.command.stderr(log);
    let gate = gate.start();
    let mut client = gate.connect();
    // Each line holds the route's long name, so these are more than the pipe and the gateway's queue can take.
    assert!((0..600).all(|_| client.send(&post("k")).charge() == 1));
    assert!(gate.metric("oncegate_log_lines_dropped_total", &[]) > 0.0);
    gate.signal(Signal::TERM);
    assert_eq!(gate.wait_for_exit().code(), Some(0));
}

#[test]
fn a_log_whose_reader_has_gone_ends_nothing() {
    let rig = Rig::new();
    let mut gate = rig.prepare(json!({}));
    gate.command.stderr(io::pipe().unwrap().1);
    let gate = gate.start();
    assert_eq!(["a", "b"].map(|key| gate.post(key).charge()), [1, 2]);
    gate.signal(Signal::TERM);
    assert_eq!(gate.wait_for_exit().code(), Some(0));
}

#[test]
fn an_idle_route_has_no_series() {
    let rig = Rig::new();
    let routes: Vec<_> =
        (0..200).map(|number| json!({"path": format!("/r{number}"), "name": format!("r{number}")})).collect();
    let gate = rig.gateway(json!({"routes": routes}));
    gate.send(&post("k").to("/r7"));
    eventually(|| gate.metric("oncegate_request_duration_seconds_count", &["route=\"r7\""]) == 1.0);
    let page = gate.admin("/metrics").text();
    assert_eq!(page.matches("route=\"").count(), page.matches("route=\"r7\"").count());
}
