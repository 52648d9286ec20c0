//! The gateway and the steps that the tests share.

use crate::{
    browser::{Browser, ENTER},
    support::*,
};

pub const ON_CALL: &str = "the-token-of-on-call";
pub const SUPPORT: &str = "the-token-of-support";

pub fn shop(rig: &Rig) -> Gateway {
    let routes = json!([{"path": "/charges", "name": "pay"}, {"path": "/refunds", "name": "refund"}]);
    let operators = json!([
        {"name": "on-call", "token": ON_CALL, "role": "operator"},
        {"name": "support", "token": SUPPORT, "role": "viewer"},
    ]);
    rig.gateway(json!({
        "routes": routes,
        "defaults": {"labels": ["json:/order", "json:/customer"]},
        "upstreams": {"default": {"breaker": false}},
        "admin": {"operators": operators},
    }))
}

/// Text that shows whether it was taken for markup.
pub const MARKUP: &str = "<b>bold</b>";

pub fn order(key: &str, order: &str) -> Message {
    post(key).body(json!({"order": order}).to_string())
}

pub fn lose(rig: &Rig, gate: &Gateway, request: &Message) -> String {
    rig.backend.lose_next_reply();
    gate.send(request).field("id")
}

/// Leaves `k0` for `ord-0`, and so on, unknown. `count` is a multiple of ten.
pub fn lose_many(rig: &Rig, gate: &Gateway, count: usize) {
    rig.backend.behave(|_| None);
    together(10, |client| {
        (client..count).step_by(10).for_each(|n| _ = gate.send(&order(&format!("k{n}"), &format!("ord-{n}"))));
    });
    rig.backend.succeed();
}

pub fn resolve_elsewhere(gate: &Gateway, id: &str, verdict: &str) {
    let resolution = json!({"as": verdict, "attempts": 1, "note": "By a colleague"});
    assert_eq!(gate.admin_post(&format!("/v1/operations/{id}/resolve"), &resolution).status(), 200);
}

pub fn signed_in(gate: &Gateway) -> Browser {
    signed_in_at(&gate.admin_url(), TOKEN)
}

pub fn signed_in_at(url: &str, token: &str) -> Browser {
    let browser = Browser::open(url);
    browser.enter("#token", &format!("{token}{ENTER}"));
    browser.wait_for("#count", "operation");
    browser
}

pub fn give_verdict(browser: &Browser, verdict: &str, note: &str) {
    browser.click(verdict);
    browser.enter("#note", note);
    browser.click("#confirm");
}

/// For requests that may still take effect, where the operator must say that none can.
pub fn force_not_run(browser: &Browser, note: &str) {
    browser.click("#as-not-run");
    browser.click("#stopped");
    browser.enter("#note", note);
    browser.click("#confirm");
}

/// A proxy in front of the admin listener. `intercept` may answer a call itself, or delay it.
pub fn proxy_to(gate: &Gateway, intercept: impl Fn(&Message) -> Option<Message> + Send + Sync + 'static) -> Backend {
    let (proxy, port) = (Backend::start(), gate.admin_port);
    proxy.behave(move |call| intercept(call.request).or_else(|| exchange(port, call.request).ok()));
    proxy
}

pub fn calls_with(proxy: &Backend, text: &str) -> usize {
    proxy.calls().iter().filter(|call| call.target().contains(text)).count()
}
