//! The header, the chart and the panel, while things go wrong.

use crate::{
    browser::ENTER,
    shop::*,
    support::{servers::Redis, *},
};

#[test]
#[ignore = "needs Chromium, chromedriver and redis-server"]
fn the_browser_is_not_green_while_writes_fail_a_breaker_is_open_or_the_gateway_is_frozen() {
    let redis = Redis::start();
    let rig = Rig::on(&redis.url());
    let upstream = json!({"url": rig.backend.url(), "breaker": {"failures": 2, "open_for": "10m"}});
    let routes = json!([{"path": "/charges", "upstream": "third"}]);
    let gate = rig.gateway(json!({"upstreams": {"second": upstream, "third": upstream}, "routes": routes}));
    let browser = signed_in(&gate);
    browser.wait_for_texts("#health .pill", &["Serving"]);

    redis.cli(&["config", "set", "maxmemory", "1"]);
    browser.wait_for_texts("#health .pill", &["The store refuses writes"]);
    redis.cli(&["config", "set", "maxmemory", "0"]);
    gate.pause();
    browser.wait_for("#health", "this page is out of date");
    gate.resume();

    gate.post("fine");
    rig.backend.always(answer(500));
    let mut failures = 0;
    while gate.post(&format!("k{failures}")).status() == 500 {
        failures += 1;
    }
    browser.wait_for("#health", "third: breaker open");
    browser.wait_for_texts("#upstream-list h3", &["third", "default", "second"]);
    browser.wait_for_texts("#legend :is(.forwarded, .errors) span", &["1", &failures.to_string()]);
    browser.wait_for("#legend .unseen", "before this gateway started");
    assert_eq!(browser.evaluate("document.querySelector('#chart .unseen').getAttribute('x')"), "0");
    assert!(!browser.texts("#health")[0].contains("Serving"));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_shows_a_backend_that_is_wholly_down_in_red_and_hides_no_server_that_is_down() {
    let rig = Rig::new();
    let dead = format!("http://127.0.0.1:{}", free_port());
    let partly = json!({"url": [rig.backend.url(), dead], "health": {"path": "/health"}});
    let wholly = json!({"url": dead, "breaker": {"failures": 2, "open_for": "1s"}});
    let upstreams = json!({"a": partly, "b": partly, "c": partly, "z": wholly});
    let gate = rig.gateway(json!({"upstreams": upstreams, "routes": [{"path": "/charges", "upstream": "z"}]}));
    (0..3).for_each(|n| _ = gate.post(&format!("k{n}")));
    let browser = signed_in(&gate);
    browser.wait_for_texts("#health .bad", &["z: breaker half open", "z: 1 of 1 server down"]);
    let others = ["a: 1 of 2 servers down", "b: 1 of 2 servers down", "1 more upstream in trouble"];
    browser.wait_for_texts("#health .doubt", &others);
    browser.wait_for("#upstream-list article:nth-child(2) li:first-child", &dead);
    browser.assert_fits_a_phone();
}

#[test]
#[ignore = "needs Chromium, chromedriver and redis-server"]
fn the_browser_keeps_an_open_panel_current_or_says_that_it_is_not() {
    let redis = Redis::start();
    let rig = Rig::on(&redis.url());
    let gate = shop(&rig);
    let id = lose(&rig, &gate, &post("k"));
    let browser = signed_in(&gate);
    browser.press("#rows a", ENTER);
    browser.wait_for("#detail .pill", "unknown");
    gate.pause();
    browser.wait_for("#detail-error", "may be out of date");
    gate.resume();
    browser.wait_for_texts("#detail-error", &[]);

    // A restored backup takes the operation back in time.
    let record = redis.cli(&["keys", &format!("*{id}")]);
    redis.cli(&["copy", record.trim(), "backup"]);
    resolve_elsewhere(&gate, &id, "not_run");
    browser.wait_for("#detail .pill", "failed");
    redis.cli(&["rename", "backup", record.trim()]);
    browser.wait_for("#detail .pill", "unknown");
}
