//! The `signature` setting, which the recipe for webhooks relies on.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use crate::{senders::*, support::*};

const NEXT_SECRET: &str = "whsec_dGhlIG5leHQgb25l";
const REFUSED: &str = "401 signature_invalid";

fn verifying(scheme: &str) -> Value {
    json!({"scope": [], "credentials": [], "signature": {"scheme": scheme, "secrets": [NEXT_SECRET, SECRET]}})
}

fn delivery(key: &str) -> Message {
    post(key).with("webhook-id", "msg_1")
}

#[test]
fn a_forgery_takes_no_key_and_gets_no_replay() {
    for scheme in SCHEMES {
        let rig = Rig::new();
        let gate = rig.route(verifying(scheme));
        let mut forged = vec![
            delivery("k"),
            signed_with(scheme, "whsec_b3RoZXIu", 0, delivery("k")),
            signed(scheme, delivery("k")).body(format!("{BODY} ")),
        ];
        if matches!(scheme, "stripe" | "slack" | "standard") {
            forged.extend([3600, -3600].map(|age| signed_with(scheme, SECRET, age, delivery("k"))));
        }
        let refuses_all = || forged.iter().for_each(|it| assert_eq!(gate.send(it).outcome(), REFUSED, "{it:?}"));
        refuses_all();
        assert_eq!(rig.backend.count(), 0);

        let real = [SECRET, NEXT_SECRET].map(|secret| signed_with(scheme, secret, 60, delivery("k")));
        assert_eq!(real.each_ref().map(|it| gate.send(it).outcome()), ["201", "201 replayed"], "{scheme}");
        refuses_all();
        assert_eq!(rig.backend.count(), 1);

        gate.wait_for_log("replayed");
        let (log, signature) = (gate.log(), &real[0].headers.last().unwrap().1);
        assert!(!log.contains(&SECRET[6..]) && !log.contains(signature), "{log}");
    }
}

#[test]
fn a_request_with_no_key_is_verified_too() {
    let rig = Rig::new();
    let gate = rig.route(verifying("github"));
    let requests = [post("").keyless(), signed("github", post("").keyless())];
    assert_eq!(requests.map(|request| gate.send(&request).outcome()), [REFUSED, "201"]);
    assert_eq!(Vec::from_iter(rig.backend.calls().iter().map(Message::text)), [BODY]);
}

#[test]
fn the_bytes_are_verified_as_they_were_sent() {
    let rig = Rig::new();
    let gate = rig.route(verifying("shopify"));
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(BODY.as_bytes()).unwrap();
    let (gzip, request) = (encoder.finish().unwrap(), post("k").with("Content-Encoding", "gzip"));
    let requests = [signed("shopify", request.clone()).body(&gzip), signed("shopify", request.body(&gzip))];
    assert_eq!(requests.map(|request| gate.send(&request).outcome()), [REFUSED, "201"]);
    assert_eq!(Vec::from_iter(rig.backend.calls().into_iter().map(|call| call.body)), [gzip]);
}

#[test]
fn a_lookup_never_shows_a_result_and_shows_the_status_only_if_allowed() {
    for (lookup, status) in [("auto", "403 lookup_forbidden"), ("true", "200")] {
        let rig = Rig::new();
        let gate = rig.route(json!({"lookup": lookup, "signature": {"scheme": "github", "secrets": SECRET}}));
        assert_eq!(gate.send(&signed("github", post("k").bearer("a"))).charge(), 1);
        let ask = |kind| gate.send(&get(&format!("/_oncegate/{kind}/charges?key=k")).bearer("a")).outcome();
        assert_eq!(["status", "result"].map(ask), [status, "403 lookup_forbidden"]);
    }
}

#[test]
fn the_tolerance_can_be_set() {
    let rig = Rig::new();
    let gate = rig.route(json!({"signature": {"scheme": "stripe", "secrets": SECRET, "tolerance": "1h"}}));
    let outcomes = [7200, 1800].map(|age| gate.send(&signed_with("stripe", SECRET, age, post("k"))).outcome());
    assert_eq!((outcomes, rig.backend.count()), ([REFUSED, "201"].map(String::from), 1));
}

#[test]
fn an_observed_route_counts_a_forgery_and_forwards_it_with_no_record() {
    let rig = Rig::new();
    let mut settings = verifying("github");
    settings["mode"] = json!("observe");
    let gate = rig.route(settings);
    let requests = [signed_with("github", "other", 0, post("k")), signed("github", post("k"))];
    assert_eq!(requests.map(|request| gate.send(&request).charge()), [1, 2]);
    assert_eq!(rig.backend.calls()[0].text(), BODY);
    assert_eq!(gate.metric("oncegate_observed_total", &["result=\"signature_invalid\""]), 1.0);
    eventually(|| gate.counted("forwarded") == 1);
}
