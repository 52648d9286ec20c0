//! Exports that are not clean, and the mistakes that would make "the rest" take effect twice.

use crate::{
    browser::{Browser, CONTROL, ENTER, TAB},
    shop::*,
    support::*,
};

/// Leaves `k1` unknown for the first order, and so on.
fn lose_orders(rig: &Rig, gate: &Gateway, orders: &[&str]) {
    orders.iter().zip(1..).for_each(|(label, n)| _ = lose(rig, gate, &order(&format!("k{n}"), label)));
}

fn paste_and_choose(browser: &Browser, text: &str, column: &str) {
    browser.paste("#search", text);
    if !column.is_empty() {
        browser.click(&format!("#column [value='{column}']"));
    }
    browser.wait_for("#count", "among");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_shows_what_it_read_of_an_export_and_each_line_that_it_did_not() {
    let rig = Rig::new();
    let gate = shop(&rig);
    lose_orders(&rig, &gate, &["o1", "o2", "o3"]);
    let browser = signed_in_at(&gate.admin_url(), SUPPORT);
    let all = &["k1", "k2", "k3"][..];
    for (text, column, keys, read, odd) in [
        ("note,order\na;b,o1\nc,o2\nd,o3", "2", all, "4 rows of 2 columns, split at commas. Every line", ""),
        ("note;order\n1,5;o1\n2,5;o2\n3,5;o3", "2", all, "split at semicolons. Every line", ""),
        ("o1\na;b\no2\nc,d\no3", "", all, "5 rows of 1 column. Every line", ""),
        ("note,order\n5\" nail,o1\nc,o2\n7\" nail,o3", "2", all, "Every line", ""),
        ("Sales; March\n\nnote,order\na,o1\nb,o2\nc,o3", "2", all, "1 line could not", "Line 1 was not read"),
        ("Sales,,\nn,order,x\na,o1,\nb,o2,\nc,o3,", "2", all, "4 rows of 3 columns", "is above the table"),
        (
            "n,order\n\"a,o1\nb,o2\n\"c\",o3",
            "2",
            &all[1..],
            "1 line could not",
            "Line 2 was not read, as it has a stray",
        ),
        ("\"n\",\"order\"\n\"a\",\"o1\"\n\"5\" x\",\"o2\"\n\"c\",\"o3\"", "2", &["k1", "k3"], "3 rows", "Line 3"),
        ("order,n\no1,\"a\no2,b\"\no3,c", "1", &["k1", "k3"], "3 rows", "makes one row of 2 lines"),
        ("n,order\na,o1\nDoe, J.,o2\nc,o3", "2", &["k1", "k3"], "3 rows", "has 3 cells, and not 2"),
        ("n,order\na,o1\nb,\nc,o3", "2", &["k1", "k3"], "4 rows", "Line 3 has nothing in this column"),
    ] {
        paste_and_choose(&browser, text, column);
        browser.wait_for("#read", read);
        browser.wait_for_keys(keys);
        let lines = browser.texts("#odd-lines li");
        assert!(lines.len() == usize::from(!odd.is_empty()) && lines.concat().contains(odd), "{text}: {lines:?}");
    }

    browser.paste("#search", &format!("{MARKUP}\n{MARKUP};o1,x\n1,5;o2"));
    browser.wait_for("#read", "It could also be split at commas");
    browser.click("#separator [value=commas]");
    browser.wait_for("#preview", &format!("{MARKUP};o1"));
    browser.wait_for("#odd-lines", MARKUP);
    browser.assert_fits_a_phone();
    assert_eq!((browser.texts("b, #pasted button"), browser.errors()), (vec![], vec![]));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_warns_before_selecting_the_rest_of_a_column_that_matches_by_chance() {
    let rig = Rig::new();
    let gate = shop(&rig);
    lose_orders(&rig, &gate, &["101", "102", "103", "104", "105", "106"]);
    let browser = signed_in(&gate);
    for (text, column, doubt) in [
        ("order,amount\n101,5\n102,106\n103,7", "2", "only 1 of its 4 values"),
        ("101,106\n102,105\n103,7", "2", "“Column 1: 101” names unknown operations with 3 values"),
        ("106,a\n106,b\n105,c", "1", "repeats a value in 1 row"),
        ("106\n105", "", "only by numbers"),
        ("101,a\n102,b\n1.23457E+19,c", "1", "rounded values such as 1.23457E+19"),
    ] {
        paste_and_choose(&browser, text, column);
        browser.press("#select-rest", ENTER);
        browser.wait_for("#rest-warning", doubt);
        assert_eq!(browser.texts("#selection"), [""; 0]);
    }

    paste_and_choose(&browser, "order,amount\n101,5\n102,106\n103,7", "1");
    browser.press("#select-rest", ENTER);
    browser.wait_for_keys(&["k4", "k5", "k6"]);
    assert_eq!(browser.texts("#rest-warning"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_leaves_out_of_the_rest_what_a_misread_or_respelled_row_names() {
    let rig = Rig::new();
    let gate = shop(&rig);
    lose_orders(&rig, &gate, &["ord-1", "ord-2", "00123", "ORD-4", "ord-5", "ord-22"]);
    let browser = signed_in(&gate);
    paste_and_choose(&browser, "n,order\na,ord-1\n\"b,ord-2\nc,123\nd,ord-4", "2");
    browser.assert_fits_a_phone();
    browser.press("#select-rest", ENTER);
    browser.wait_for_focus("#rest-warning");
    browser.wait_for("#rest-warning", "This leaves out 3 operations");
    browser.assert_fits_a_phone();
    browser.press("#rest-warning", &format!("{TAB}{ENTER}"));
    browser.wait_for_keys(&["k5", "k6"]);
    browser.wait_for_focus("#select-rest");

    browser.wait_for("#toast", "Selected 2 unknown operations");
    let edge = |id: &str, side: &str| {
        browser.evaluate(&format!("document.getElementById('{id}').getBoundingClientRect().{side}")).as_f64().unwrap()
    };
    assert!(edge("toast", "bottom") <= edge("selection", "top"), "a notice covers the selection's buttons");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_points_out_an_earlier_filter_and_drops_an_earlier_search() {
    let rig = Rig::new();
    let gate = shop(&rig);
    lose_orders(&rig, &gate, &["o1", "o2"]);
    let browser = signed_in(&gate);
    browser.click("#route [value=refund]");
    browser.paste("#search", "o1\no2");
    browser.press("#search", &format!("{CONTROL}ax"));
    browser.enter("#search", "earlier");
    browser.press("#search", &format!("{CONTROL}v"));
    browser.wait_for("#pasted-summary", "2 values");
    browser.wait_for("#narrowed", "only operations with the route “refund”");
    browser.assert_fits_a_phone();
    browser.press("#widen", ENTER);
    browser.wait_for_keys(&["k1", "k2"]);
    browser.wait_for_texts("#narrowed", &[]);
}
