//! Unknown operations, grouped by what made them so.

use crate::{browser::ENTER, shop::*, support::*};

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_groups_the_whole_list_by_cause_and_shows_or_selects_one_group() {
    let rig = Rig::new();
    let gate = shop(&rig);
    // More than the list shows at first.
    lose_many(&rig, &gate, 510);
    rig.backend.script([500, 500, 500, 504, 504, 500].map(answer));
    ["a", "b", "c", "slow", "slower"].iter().for_each(|key| _ = gate.post(key));
    gate.send(&post("refund").to("/refunds"));
    let browser = signed_in(&gate);
    browser.press("#groups summary", ENTER);
    browser.wait_for_texts("#group-list strong", &["510", "3", "2", "1"]);
    browser.wait_for("#group-list li:nth-child(3)", "a 504 may follow an effect");
    browser.assert_fits_a_phone();

    browser.press("#group-list li:nth-child(2) [name=Select]", ENTER);
    browser.wait_for_keys(&["a", "b", "c"]);
    browser.press("#resolve-selected", ENTER);
    give_verdict(&browser, "#as-completed", "The deployment failed after charging");
    browser.wait_for_texts("#group-list strong", &["510", "2", "1"]);
    assert_eq!(["a", "slow"].map(|key| gate.state(key)), ["completed", "unknown"]);

    browser.press("#group-list li:nth-child(2) [name=Show]", ENTER);
    browser.wait_for_keys(&["slow", "slower"]);
    let link = browser.evaluate("location.href");
    assert_eq!(browser.errors(), [""; 0]);
    drop(browser);

    let browser = signed_in_at(link.as_str().unwrap(), SUPPORT);
    browser.wait_for_keys(&["slow", "slower"]);
    browser.click("#groups summary");
    browser.wait_for_texts("#group-list button", &["Show"]);
    browser.go(&format!("{}/?cause={}", gate.admin_url(), escape(MARKUP)));
    browser.wait_for("#cause", MARKUP);
}
