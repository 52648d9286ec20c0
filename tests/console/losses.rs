//! The page after the store has lost records.

use crate::{
    browser::{ENTER, TAB},
    shop::*,
    support::{servers::Redis, *},
};

fn holding(rig: &Rig) -> Gateway {
    let operators = json!([{"name": "support", "token": SUPPORT, "role": "viewer"}]);
    rig.gateway(json!({"store": {"on_loss": "hold"}, "admin": {"operators": operators}}))
}

fn loss(gate: &Gateway) -> Value {
    gate.admin("/v1/overview").json()["loss"].take()
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_lets_an_operator_accept_a_loss_and_never_calls_the_list_complete() {
    let rig = Rig::new();
    let gate = holding(&rig);
    lose(&rig, &gate, &post("lost"));
    std::fs::remove_file(rig.folder().join("test.db")).unwrap();
    let browser = signed_in_at(&gate.admin_url(), SUPPORT);
    browser.wait_for("#loss", "New operations are refused until an operator accepts the loss");
    assert_eq!(browser.texts("#loss button"), [""; 0]);
    drop(browser);

    let browser = signed_in(&gate);
    browser.wait_for("#health", "held");
    browser.wait_for("#figures", "Lost records are not counted");
    browser.assert_fits_a_phone();
    browser.press("#accept-loss", ENTER);
    browser.press("#note", &format!("{MARKUP}{TAB}{TAB}{TAB}{ENTER}"));
    browser.wait_for_focus("#understood");
    browser.assert_fits_a_phone();
    assert_eq!(gate.post("new").outcome(), "503 store_lost");
    browser.press("#understood", &format!(" {TAB}{TAB}{ENTER}"));

    browser.wait_for("#toast", "Accepted the loss");
    browser.wait_for("#health", "Serving");
    browser.wait_for_texts("#loss", &[]);
    browser.wait_for("#lost", "an operation that is not listed may have run");
    assert_eq!((&loss(&gate)["note"], gate.post("new").status()), (&json!(MARKUP), 201));
}

#[test]
#[ignore = "needs Chromium, chromedriver and redis-server"]
fn the_browser_does_not_accept_a_later_loss_than_the_one_that_was_seen() {
    let redis = Redis::start();
    let rig = Rig::on(&redis.url());
    let gate = holding(&rig);
    let browser = signed_in(&gate);
    redis.cli(&["flushall"]);
    browser.click("#accept-loss");
    browser.click("#understood");
    browser.enter("#note", "Checked");
    let first = loss(&gate);
    eventually(|| loss(&gate)["noticed_at"] != first["noticed_at"] || redis.cli(&["flushall"]).is_empty());

    browser.click("#confirm");
    browser.wait_for("#refusals", "lost records again");
    assert_eq!(loss(&gate)["held"], true);
}
