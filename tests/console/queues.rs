//! Queues, the lines that are held up, and redelivering or cancelling many requests at once.

use crate::{browser::*, shop::*, support::*};

/// Each customer's orders are a line.
fn settings(name: &str) -> Value {
    json!({
        "routes": [{"path": "/charges", "name": name, "queue": {"order": "json:/customer"}, "labels": "json:/customer"}],
        "upstreams": {"default": {"breaker": false}},
        "admin": {"operators": [{"name": "support", "token": SUPPORT, "role": "viewer"}]},
    })
}

fn accept(gate: &Gateway, key: &str, customer: &str) {
    assert_eq!(gate.send(&post(key).body(json!({"customer": customer}).to_string())).status(), 202);
    // Requests of the same millisecond are listed in no set order.
    pass_ms(2);
}

/// Leaves `refused` undelivered, and `second` and `third` behind an unknown one. That and its route are named as markup.
fn troubled(rig: &Rig) -> Gateway {
    let gate = rig.gateway(settings(MARKUP));
    rig.backend.script([answer(400), answer(500)]);
    ["refused", MARKUP, "second", "third"].iter().for_each(|key| accept(&gate, key, "ann"));
    gate.wait_for_state(MARKUP, "unknown");
    gate
}

fn keys_delivered(rig: &Rig) -> Vec<String> {
    Vec::from_iter(rig.backend.calls().iter().map(|call| call.header("Idempotency-Key").unwrap().into()))
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_shows_what_holds_up_a_line_and_frees_it() {
    let rig = Rig::new();
    let gate = troubled(&rig);
    let browser = signed_in(&gate);
    browser.wait_for_texts("#queue-list :is(h3, button)", &[MARKUP, "3 in the queue", "1 undelivered"]);
    browser.wait_for("#queue-list", "The oldest for");
    browser.wait_for("#legend .queued", "4");
    browser.wait_for("#line-list", &format!("2 behind {MARKUP} · {MARKUP}"));
    browser.wait_for("#rows", "It holds up 2");
    browser.assert_fits_a_phone();

    browser.press("#line-list a", ENTER);
    browser.wait_for("#detail-body", "2 requests in its line");
    browser.wait_for("#detail-body", "It leaves the queue");
    browser.press("#resolve-one", ENTER);
    browser.click("#as-not-run");
    browser.wait_for("#in-queue", "deliver 1 request again at once");
    force_not_run(&browser, "Not in the ledger");
    browser.wait_for("#detail .pill", "completed");
    browser.press("#close-detail", ESCAPE);
    browser.wait_for_texts("#queue-list button, #lines", &["0 in the queue", "1 undelivered"]);
    assert_eq!(keys_delivered(&rig), ["refused", MARKUP, MARKUP, "second", "third"]);
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_redelivers_a_whole_list_in_its_order() {
    let rig = Rig::new();
    let gate = rig.gateway(settings("pay"));
    rig.backend.always(answer(400));
    // More than the list shows at first.
    let keys = Vec::from_iter((0..502).map(|number| format!("k{number}")));
    keys.iter().for_each(|key| accept(&gate, key, "ann"));
    gate.wait_for_state("k501", "failed");
    rig.backend.succeed();

    let browser = signed_in(&gate);
    browser.press("#queue-list [name=undelivered]", ENTER);
    browser.wait_for("#about-undelivered", "dropped after 30 days");
    browser.press("#select-whole", ENTER);
    browser.wait_for_texts("#selection [id$=-selected]", &["Redeliver 502…", "Cancel 502…"]);
    browser.reload();
    browser.press("#redeliver-selected", ENTER);
    browser.press("#note", &format!("The handler is back{TAB}{TAB}{ENTER}"));
    (keys.len()..=2 * keys.len()).for_each(|count| rig.backend.wait_for(count));
    assert_eq!(keys_delivered(&rig)[keys.len()..], keys);
    browser.wait_for("#count", "No undelivered operations");
    browser.wait_for_focus("#count");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_cancels_only_stored_requests_that_have_not_run() {
    let rig = Rig::new();
    let gate = troubled(&rig);
    let browser = signed_in_at(&format!("{}/?state=any", gate.admin_url()), TOKEN);
    browser.wait_for_keys(&["refused", MARKUP, "second", "third"]);
    browser.press("#select-all", " ");
    browser.wait_for_texts("#selection [id$=-selected]", &["Resolve 1…", "Redeliver 1…", "Cancel 3…"]);
    browser.assert_fits_a_phone();
    browser.press("#cancel-selected", ENTER);
    browser.press("#note", &format!("{MARKUP}{TAB}{TAB}{TAB}{ENTER}"));
    browser.wait_for_focus("#understood");
    browser.assert_fits_a_phone();

    let hold = rig.backend.hold();
    resolve_elsewhere(&gate, &gate.status(MARKUP).field("id"), "completed");
    gate.wait_for_state("second", "running");
    browser.press("#understood", &format!(" {TAB}{TAB}{ENTER}"));
    browser.wait_for("#change-status", "Cancelled 2 of 3 requests.");
    browser.wait_for("#refusals", "second: Nothing was changed");
    hold.release();
    gate.wait_for_state("second", "completed");
    assert_eq!(["refused", "third"].map(|key| gate.state(key)), ["cancelled"; 2]);

    browser.press("#cancel", ENTER);
    browser.wait_for_texts("dialog", &[]);
    browser.go(&format!("{}/#{}", gate.admin_url(), gate.status("third").field("id")));
    browser.wait_for_texts(".timeline blockquote", &[MARKUP]);
    browser.wait_for_texts("#detail button", &["Close", "Erase…"]);
    assert_eq!(keys_delivered(&rig), ["refused", MARKUP, "second"]);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_offers_a_requests_buttons_to_an_operator_and_not_to_a_viewer() {
    let rig = Rig::new();
    let gate = troubled(&rig);
    let browser = signed_in_at(&gate.admin_url(), SUPPORT);
    browser.click("#queue-list [name=queued]");
    browser.wait_for_keys(&["second", "third"]);
    assert_eq!(browser.texts("#table input"), [""; 0]);
    browser.click("#queue-list [name=undelivered]");
    browser.wait_for_keys(&["refused"]);
    browser.click("#rows a");
    browser.wait_for_texts("#detail :is(button, .pill)", &["Close", "undelivered"]);
    let link = browser.evaluate("location.href");
    drop(browser);

    let browser = signed_in_at(link.as_str().unwrap(), TOKEN);
    browser.wait_for_texts("#detail button", &["Redeliver…", "Close", "Cancel the request…"]);
    browser.assert_fits_a_phone();
    browser.press("#redeliver-one", ENTER);
    browser.press("#note", &format!("Fixed{TAB}{TAB}{ENTER}"));
    browser.wait_for_texts("#detail :is(button, .pill)", &["Close", "queued", "Cancel the request…"]);
    browser.wait_for_focus("#close-detail");
    assert_eq!((gate.state("refused").as_str(), rig.backend.count()), ("queued", 2));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_is_not_green_while_a_queue_is_stranded() {
    let rig = Rig::new();
    let gate = troubled(&rig);
    let browser = signed_in(&gate);
    browser.wait_for_texts("#health .good", &["Serving"]);
    browser.press("#queue-list [name=undelivered]", "");
    gate.reload(&rig.settings(settings("renamed")));
    browser.wait_for_texts("#health .bad", &["1 queue in trouble"]);
    browser.wait_for_texts("#queue-list .pill", &["Stopped: no route has this name"]);
    browser.wait_for_focus("#queue-list [name=undelivered]");
    browser.assert_fits_a_phone();
}
