//! What the person on call does.

use crate::{
    browser::{Browser, ENTER, ESCAPE},
    shop::*,
    support::*,
};

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_shows_nothing_without_the_token_and_forgets_it_on_signing_out() {
    let rig = Rig::new();
    let gate = shop(&rig);
    let id = lose(&rig, &gate, &post("private-key"));
    let browser = Browser::open(&format!("{}/#{id}", gate.admin_url()));
    let leaks = || browser.evaluate("document.body.textContent.includes('private-key')");

    browser.enter("#token", &format!("another{ENTER}"));
    browser.wait_for("#sign-in-error", "does not accept this token");
    assert_eq!(leaks(), false);

    browser.enter("#token", &format!("{TOKEN}{ENTER}"));
    browser.wait_for("#detail", "private-key");
    browser.press("#close-detail", ESCAPE);
    browser.reload();
    browser.wait_for_keys(&["private-key"]);

    browser.click("#sign-out");
    eventually(|| leaks() == false);
    browser.wait_for("#sign-in", "Admin token");
    assert_eq!(browser.evaluate("Object.values({...sessionStorage, ...localStorage}).join('') + document.cookie"), "");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_follows_traffic_and_filters_the_list() {
    let rig = Rig::new();
    let gate = shop(&rig);
    let browser = signed_in(&gate);
    browser.wait_for("#count", "No unknown operations");

    lose(&rig, &gate, &post("one").body(r#"{"order":"ORD_1042"}"#));
    lose(&rig, &gate, &post("two").to("/refunds"));
    rig.backend.script([answer(504)]);
    for key in ["three", "fine", "fine", "three"] {
        gate.post(key);
    }
    browser.wait_for_keys(&["one", "two", "three"]);
    browser.wait_for_texts("#figures .figure", &["3", "2", "6", "0"]);
    browser.wait_for("#legend .prevented", "2");
    browser.wait_for("#upstreams", "Retry budget");
    browser.wait_for("#upstreams .servers", &rig.backend.url());

    browser.click("#route [value=pay]");
    browser.wait_for_keys(&["one", "three"]);
    browser.click("#reason [value=uncertain_status]");
    browser.wait_for_keys(&["three"]);
    browser.enter("#search", "ord_10");
    browser.wait_for("#count", "No operations match");
    browser.click("#reason [value='']");
    browser.wait_for_keys(&["one"]);
    browser.enter("#search", &gate.status("fine").field("id"));
    browser.wait_for_keys(&["fine"]);

    let origins = browser
        .evaluate("[...new Set(performance.getEntries().map((entry) => URL.parse(entry.name)?.origin ?? origin))]");
    assert_eq!((origins, browser.errors()), (json!([gate.admin_url()]), vec![]));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_opens_one_operation_and_resolves_it_with_a_response() {
    let rig = Rig::new();
    let gate = shop(&rig);
    lose(&rig, &gate, &post("k"));
    let browser = signed_in(&gate);
    browser.click("#rows a");
    browser.wait_for(".timeline", "The connection ended with no answer");

    browser.click("#resolve-one");
    browser.click("#as-completed");
    browser.click("#give-response");
    browser.enter("#status", "201");
    browser.enter("#body", r#"{"charge":912}"#);
    browser.enter("#headers", "Content-Encoding: gzip");
    give_verdict(&browser, "#as-completed", "Charge 912");
    browser.wait_for("#refusals", "Content-Encoding");
    browser.enter("#headers", "Location: /charges/912");
    browser.click("#confirm");

    browser.wait_for(".timeline", "An operator found that it ran");
    browser.wait_for_texts(".timeline blockquote", &["Charge 912"]);
    let replay = gate.post("k");
    assert_eq!((replay.status(), replay.charge(), replay.header("Location")), (201, 912, Some("/charges/912")));
    assert_eq!((browser.texts("#resolve-one").len(), rig.backend.count()), (0, 1));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_resolves_four_hundred_but_none_that_was_filtered_out_or_has_run_again() {
    let rig = Rig::new();
    let gate = shop(&rig);
    let rerun = lose(&rig, &gate, &post("rerun"));
    lose(&rig, &gate, &post("refund").to("/refunds"));
    rig.backend.behave(|_| None);
    together(21, |client| (0..19).for_each(|number| _ = gate.post(&format!("k{client}-{number}"))));
    let browser = signed_in(&gate);
    browser.click("#route [value=pay]");
    browser.wait_for("#count", "400 operations");
    browser.click("#rows tr:nth-child(4) input");
    browser.shift_click("#rows tr:nth-child(2) input");
    browser.wait_for("#resolve-selected", "Resolve 3…");
    browser.click("#select-all");
    browser.click("#resolve-selected");

    gate.admin_post(&format!("/v1/operations/{rerun}/resolve"), &json!({"as": "not_run", "attempts": 1}));
    gate.post("rerun");
    force_not_run(&browser, "None is in the ledger");
    browser.wait_for("#change-status", "Resolved 399 of 400");
    browser.wait_for("#refusals", "rerun: Nothing was changed");
    browser.wait_for("#cancel", "Close");
    browser.click("#cancel");
    browser.click("#route [value='']");
    browser.wait_for_keys(&["refund", "rerun"]);
    assert_eq!(gate.state("k7-7"), "failed");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_asks_again_before_freeing_a_request_that_may_be_on_its_way() {
    let rig = Rig::new();
    let (dying, gate, _hold) = (rig.gateway(json!({"store": {"lease": "3s"}})), shop(&rig), rig.backend.hold());
    let _client = dying.begin(&post("k"));
    rig.backend.wait_for(1);
    dying.kill();
    let browser = signed_in(&gate);
    browser.click("#rows input");
    browser.click("#resolve-selected");

    give_verdict(&browser, "#as-not-run", "The backend is stopped");
    browser.wait_for("#in-transit", "1 request may still take effect");
    assert_eq!(
        (browser.evaluate("document.activeElement.id"), gate.state("k").as_str()),
        (json!("stopped"), "unknown")
    );
    browser.click("#stopped");
    browser.click("#confirm");
    browser.wait_for("#toast", "Resolved 1 operation as not run");
    assert_eq!(gate.state("k"), "failed");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn markup_in_a_key_label_or_note_stays_text_in_the_browser() {
    const MARKUP: &str = r#"'"><img src=x onerror="document.title='ran'"><b>&amp;"#;
    let rig = Rig::new();
    let gate = shop(&rig);
    lose(&rig, &gate, &post(MARKUP).body(json!({"order": format!("{MARKUP}\u{202e}")}).to_string()));
    let browser = signed_in(&gate);
    let assert_no_markup = || assert_eq!(browser.evaluate("document.querySelectorAll('b, img[src=x]').length"), 0);
    browser.wait_for_keys(&[MARKUP]);
    browser.wait_for_texts("#rows bdi", &[&format!(r"{MARKUP}\u202e")]);

    browser.click("#rows a");
    browser.click("#resolve-one");
    browser.wait_for("#change-title", MARKUP);
    assert_no_markup();
    force_not_run(&browser, MARKUP);
    browser.wait_for_texts(".timeline blockquote", &[MARKUP]);
    assert_no_markup();
    assert_eq!(browser.errors(), [""; 0]);

    let policy = "(() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } })()";
    assert_eq!(browser.evaluate(policy), "TypeError");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_never_shows_an_outage_as_nothing_to_do() {
    let rig = Rig::on(&format!("redis://127.0.0.1:{}", free_port()));
    let gate = rig.prepare(json!({"store": {"timeout": "500ms"}})).start_until("/readyz");
    let browser = Browser::open(&gate.admin_url());
    browser.enter("#token", &format!("{TOKEN}{ENTER}"));
    browser.wait_for("#health", "The store does not answer");
    browser.wait_for("#list-error", "The store is unavailable");
    browser.wait_for_texts("#figures .figure", &["–", "0", "0", "–"]);
    assert!(!browser.texts("#count")[0].contains("No unknown"));

    gate.kill();
    browser.wait_for("#health", "this page is out of date");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_can_reach_the_console_under_a_proxys_prefix() {
    let (rig, proxy) = (Rig::new(), Backend::start());
    let gate = shop(&rig);
    lose(&rig, &gate, &post("k"));
    let port = gate.admin_port;
    proxy.behave(move |call| {
        exchange(port, &call.request.clone().to(call.request.target().strip_prefix("/gate")?)).ok()
    });

    let browser = Browser::open(&format!("{}/gate/", proxy.url()));
    browser.enter("#token", &format!("{TOKEN}{ENTER}"));
    browser.wait_for_keys(&["k"]);
    assert_eq!(browser.errors(), [""; 0]);
}
