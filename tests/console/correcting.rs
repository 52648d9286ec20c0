//! Reading, amending, reopening and erasing a completed operation.

use crate::{browser::Browser, shop::*, support::*};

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
    assert_eq!(calls_with(&proxy, "/answer"), calls_with(&proxy, "/answer.js"));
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
    browser.wait_for("#toast", "Reopened");
    assert_eq!((gate.send(&request).outcome().as_str(), rig.backend.count()), ("201", 2));

    browser.click("#erase");
    browser.click("#understood");
    confirm(&browser, "Request 12");
    browser.wait_for_texts(".timeline blockquote", &["Request 12"]);
    browser.wait_for_focus("#close-detail");
    assert!(!browser.texts("#detail")[0].contains("private-key"));
    assert_eq!(browser.texts("#detail button"), ["Close"]);
    assert_eq!((gate.send(&request).outcome().as_str(), rig.backend.count()), ("410 answer_unavailable", 2));
    assert_eq!((calls_with(&proxy, "/answer") - calls_with(&proxy, "/answer.js"), browser.errors()), (1, vec![]));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_offers_a_viewer_no_answer_and_no_change() {
    let rig = Rig::new();
    let gate = shop(&rig);
    gate.post("paid");
    lose(&rig, &gate, &post("lost"));
    let browser = signed_in_at(&gate.admin_url(), SUPPORT);
    browser.wait_for("#operator", "support (viewer)");
    browser.paste("#search", "paid\nlost");
    browser.wait_for_keys(&["paid", "lost"]);
    assert_eq!(browser.texts("#table input, #pasted button, #selection"), [""; 0]);
    for key in ["paid", "lost"] {
        browser.click(&format!("#rows a[href='#{}']", gate.status(key).field("id")));
        browser.wait_for("#detail", key);
        assert_eq!(browser.texts("#detail button"), ["Close"]);
        browser.click("#close-detail");
    }
    assert_eq!(browser.errors(), [""; 0]);
}
