//! The list as a file.

use crate::{browser::ENTER, shop::*, support::*};

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_downloads_the_list_and_the_selection_as_they_now_are() {
    let rig = Rig::new();
    let gate = shop(&rig);
    // More rows than the page keeps current by itself.
    lose_many(&rig, &gate, 100);
    let browser = signed_in(&gate);
    let unknown_in_download = || {
        browser.press("#download-json", ENTER);
        let operations: Vec<Value> = serde_json::from_str(&browser.downloaded("json")).unwrap();
        operations.iter().filter(|operation| operation["state"] == "unknown").count()
    };
    let resolve_the_last = || {
        let listed = gate.admin("/v1/operations").json();
        resolve_elsewhere(
            &gate,
            listed["operations"].as_array().unwrap().last().unwrap()["id"].as_str().unwrap(),
            "completed",
        );
    };
    browser.paste("#search", "ord-");
    browser.wait_for("#count", "100 operations among");
    resolve_the_last();
    assert_eq!(unknown_in_download(), 99);

    browser.click("#select-all");
    browser.click("#review");
    browser.wait_for("#count", "The selection: 99");
    resolve_the_last();
    assert_eq!(unknown_in_download(), 98);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_writes_what_a_spreadsheet_would_convert_as_text_and_reads_it_back() {
    let rig = Rig::new();
    let gate = shop(&rig);
    let converted = ["00123", "12345678901234567890", "1e5", "1.50", "-2", "3-4", "MAR1", "true"];
    let labels = [&converted[..], &["123", "ord-1"]].concat();
    labels.iter().enumerate().for_each(|(n, label)| _ = lose(&rig, &gate, &order(&format!("k{n}"), label)));
    let browser = signed_in(&gate);
    browser.click("#download-csv");
    let csv = browser.downloaded("csv");
    for label in &labels {
        let cell = if converted.contains(label) { format!(r#"=""{label}"""#) } else { label.to_string() };
        assert!(csv.contains(&format!(",\"{cell}\"\r\n")), "{cell} is not in {csv}");
    }

    browser.paste("#search", &csv);
    browser.click("#column [value='14']");
    browser.wait_for("#count", "10 operations among");
}
