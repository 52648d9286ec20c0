//! Reading, amending, reopening and erasing a completed operation.

use crate::{
    browser::{Browser, ENTER},
    shop::*,
    support::*,
};

fn confirm(browser: &Browser, note: &str) {
    browser.enter("#note", note);
    browser.click("#confirm");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_shows_an_answer_when_asked_and_amends_reopens_and_erases() {
    let rig = Rig::new();
    let gate = shop(&rig);
    let request = order("private-key", "ord-1");
    (0..3).for_each(|_| _ = gate.send(&request));
    let proxy = proxy_to(&gate, |_| None);
    let browser = signed_in_at(&format!("{}/#{}", proxy.url(), gate.status("private-key").field("id")), ON_CALL);
    browser.wait_for("#detail", "2, the last at");
    assert_eq!(calls_with(&proxy, "/answer?"), 0);
    browser.click("#show-answer");
    browser.wait_for("#stored-answer", r#"{"charge":1}"#);

    browser.click("#amend");
    browser.wait_for("#change-warning", "lost for good");
    assert_eq!(browser.evaluate("document.getElementById('body').value"), r#"{"charge":1}"#);
    browser.enter("#body", r#"{"charge":912}"#);
    confirm(&browser, "The wrong number");
    browser.wait_for(".timeline", "by on-call");
    browser.wait_for_focus("#amend");
    browser.wait_for_texts("#stored-answer pre", &[]);
    assert_eq!((gate.send(&request).charge(), rig.backend.count()), (912, 1));

    browser.click("#reopen");
    browser.wait_for("#change-warning", "takes effect twice");
    confirm(&browser, "It was rolled back");
    browser.wait_for_focus("#understood");
    browser.click("#understood");
    browser.click("#confirm");
    browser.wait_for("#detail .toast", "Reopened");
    assert_eq!((gate.send(&request).outcome().as_str(), rig.backend.count()), ("201", 2));

    browser.wait_for("#detail .pill", "completed");
    browser.click("#erase");
    browser.click("#understood");
    confirm(&browser, "Request 12");
    browser.wait_for_texts(".timeline blockquote", &["Request 12"]);
    browser.wait_for_focus("#close-detail");
    assert!(!browser.texts("#detail")[0].contains("private-key"));
    assert_eq!(browser.texts("#detail button"), ["Close"]);
    assert_eq!((gate.send(&request).outcome().as_str(), rig.backend.count()), ("410 answer_unavailable", 2));
    assert_eq!((calls_with(&proxy, "/answer?"), browser.errors()), (1, vec![]));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_offers_a_viewer_no_answer_and_no_change() {
    let rig = Rig::new();
    let gate = shop(&rig);
    gate.post("paid");
    lose(&rig, &gate, &post("lost"));
    resolve_elsewhere(&gate, &lose(&rig, &gate, &post("freed")), "not_run");
    let browser = signed_in_at(&gate.admin_url(), SUPPORT);
    browser.wait_for("#operator", "support (viewer)");
    browser.paste("#search", "paid\nlost\nfreed");
    browser.wait_for_keys(&["paid", "lost", "freed"]);
    assert_eq!(browser.texts("#table input, #pasted button, #selection"), [""; 0]);
    for key in ["paid", "lost", "freed"] {
        browser.click(&format!("#rows a[href='#{}']", gate.status(key).field("id")));
        browser.wait_for("#detail", key);
        assert_eq!(browser.texts("#detail button"), ["Close"]);
        browser.click("#close-detail");
    }
    assert_eq!(browser.errors(), [""; 0]);
}

fn amend_elsewhere(gate: &Gateway, id: &str, response: &Value) {
    let amendment = json!({"attempts": 1, "note": "By a colleague", "response": response});
    assert_eq!(gate.admin_post(&format!("/v1/operations/{id}/amend"), &amendment).status(), 200);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_amends_only_what_was_edited() {
    let rig = Rig::new();
    let gate = rig.route(json!({"replay_cookies": true}));
    let original = answer(201)
        .with("Content-Type", "text/plain")
        .with("Date", "Fri, 01 Jan 2021 00:00:00 GMT")
        .with("X-Name", format!("Zoë {MARKUP}"));
    rig.backend.script([original.and("Set-Cookie", "a=1").and("Set-Cookie", "b=2").body("a\r\nb\nc\r")]);
    gate.post("k");
    let id = gate.status("k").field("id");
    let stored = || gate.admin(&format!("/v1/operations/{id}/answer?headers=list")).json();
    let (mut expected, updated_at) = (stored(), gate.status("k").field("updated_at"));
    let browser = signed_in_at(&format!("{}/#{id}", gate.admin_url()), TOKEN);
    let amend = |field: &str, text: &str| {
        browser.press("#amend", ENTER);
        browser.wait_for("#change-title", "Amend k");
        browser.assert_fits_a_phone();
        browser.paste(field, text);
        confirm(&browser, "n");
    };
    amend("#status", "201");
    browser.wait_for("#detail .toast", "nothing was changed");
    browser.wait_for("#stored-answer", MARKUP);
    assert_eq!(gate.status("k").field("updated_at"), updated_at);

    amend("#body", "a\nB\nc\n");
    browser.wait_for("#detail .toast", "Amended");
    expected["body"] = json!("a\r\nB\nc\r");
    assert_eq!((stored(), gate.post("k").all("Set-Cookie")), (expected, vec!["a=1", "b=2"]));

    let mut bytes =
        json!({"status": 201, "headers": [{"name": "x", "value_base64": "Y2Fm6Q=="}], "body_base64": "/wA="});
    amend_elsewhere(&gate, &id, &bytes);
    browser.wait_for(".timeline", "By a colleague");
    amend("#status", "200");
    browser.wait_for("#detail .toast", "Amended");
    bytes["status"] = json!(200);
    assert_eq!((stored(), browser.errors()), (bytes, vec![]));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_does_not_overwrite_an_amendment_that_was_made_meanwhile() {
    let rig = Rig::new();
    let gate = shop(&rig);
    gate.post("k");
    let id = gate.status("k").field("id");
    let browser = signed_in_at(&format!("{}/#{id}", gate.admin_url()), ON_CALL);
    browser.click("#amend");
    browser.enter("#body", r#"{"charge":2}"#);
    amend_elsewhere(&gate, &id, &json!({"status": 201, "body": r#"{"charge":3}"#}));
    browser.wait_for(".timeline", "By a colleague");
    confirm(&browser, "Mine");
    browser.wait_for("#refusals", "Someone has changed it since you began");
    assert_eq!((browser.value("#body").as_str(), gate.post("k").charge()), (r#"{"charge":2}"#, 3));

    browser.click("#cancel");
    browser.wait_for_focus("#amend");
    browser.click("#amend");
    eventually(|| browser.value("#body") == r#"{"charge":3}"#);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_explains_the_410_and_erases_an_operation_that_was_reopened() {
    let rig = Rig::new();
    let gate = shop(&rig);
    let id = lose(&rig, &gate, &post("private-key"));
    let browser = signed_in_at(&format!("{}/#{id}", gate.admin_url()), ON_CALL);
    browser.press("#resolve-one", ENTER);
    browser.press("#as-completed", " ");
    browser.wait_for("#without-response", "retries get the error 410");
    browser.assert_fits_a_phone();
    confirm(&browser, "In the ledger");
    browser.wait_for("#detail-body .notice", "retries get the error 410");
    browser.wait_for("#detail .toast", "Resolved 1 operation");

    for (button, warning, done) in [("#reopen", "takes effect twice", "Reopened"), ("#erase", "stays free", "Erased")] {
        browser.press(button, ENTER);
        browser.wait_for("#change-warning", warning);
        browser.press("#understood", " ");
        confirm(&browser, "Asked for");
        browser.wait_for("#detail .toast", done);
    }
    assert!(!browser.texts("#detail")[0].contains("private-key"));
    assert_eq!(browser.texts("#detail button"), ["Close"]);
    assert_eq!(gate.state("private-key"), "failed");
    assert_eq!((gate.post("private-key").status(), rig.backend.count()), (201, 2));
    browser.wait_for("#detail", "private-key");
}
