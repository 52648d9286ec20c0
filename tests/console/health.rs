//! The header and the chart, while things go wrong.

use crate::{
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
