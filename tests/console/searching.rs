//! Finding operations, matching them against a ledger, and downloading them.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use crate::{
    browser::ENTER,
    shop::*,
    support::{servers::Redis, *},
};

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_finds_any_state_and_refreshes_the_rows_without_searching_again() {
    let rig = Rig::new();
    let gate = shop(&rig);
    gate.send(&order("paid", "ord-7777"));
    gate.send(&order("other", "ord-1"));
    rig.backend.script([answer(504)]);
    gate.send(&order("doubtful", "ord-77770"));
    let proxy = proxy_to(&gate, |_| None);
    let browser = signed_in_at(&proxy.url(), TOKEN);
    browser.wait_for("#explanation", "409 outcome_unknown");
    browser.wait_for("#rows", "The answer proves nothing (504)");

    browser.paste("#search", "7777");
    browser.wait_for("#count", "2 operations among 3 records read");
    browser.wait_for("#rows", "completed The backend answered that it succeeded (201)");
    let searches = calls_with(&proxy, "state=any");
    resolve_elsewhere(&gate, &gate.status("doubtful").field("id"), "not_run");
    browser.wait_for_texts("#rows .pill", &["failed", "completed"]);
    assert_eq!(calls_with(&proxy, "state=any"), searches);

    browser.click("#state [value=unknown]");
    browser.wait_for("#count", "Other states were not searched");
    browser.click("#widen");
    browser.wait_for_keys(&["paid", "doubtful"]);
    browser.enter("#search", "");
    browser.wait_for("#count", "No unknown operations.");
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_puts_a_whole_match_first_however_many_others_hold_the_text() {
    let rig = Rig::new();
    let gate = shop(&rig);
    // More than the list shows at first.
    lose_many(&rig, &gate, 520);
    lose(&rig, &gate, &order("labelled", "k"));
    gate.post("k");
    let browser = signed_in(&gate);
    browser.enter("#search", &format!("k{ENTER}"));
    browser.wait_for_texts("#rows tr:nth-child(-n + 2) a", &["k", "labelled"]);
    browser.click("#state [value=unknown]");
    browser.wait_for_texts("#rows tr:first-child a", &["labelled"]);
}

#[test]
#[ignore = "needs Chromium, chromedriver and redis-server"]
fn the_browser_never_shows_a_stopped_search_or_an_unreadable_record_as_not_found() {
    let redis = Redis::start();
    let rig = Rig::on(&redis.url());
    let gate = shop(&rig);
    gate.post("wanted");
    gate.post("damaged");
    let record = redis.cli(&["keys", &format!("*{}", gate.status("damaged").field("id"))]);
    redis.cli(&["setrange", record.trim(), "40", "damage"]);
    let is_held = Arc::new(AtomicBool::new(true));
    let hold = is_held.clone();
    let proxy = proxy_to(&gate, move |call| {
        eventually(|| !(call.target().contains("state=any") && hold.load(SeqCst)));
        None
    });
    let browser = signed_in_at(&proxy.url(), TOKEN);

    browser.enter("#search", &format!("wanted{ENTER}"));
    eventually(|| calls_with(&proxy, "state=any") > 0);
    browser.wait_for("#count", "Searching: 0 records read");
    browser.click("#stop-search");
    browser.wait_for("#count", "The search is unfinished");
    is_held.store(false, SeqCst);
    browser.click("#more");
    browser.wait_for_keys(&["wanted"]);
    browser.wait_for("#unreadable", "1 record could not be read");
}

#[test]
#[ignore = "needs Chromium, chromedriver and redis-server"]
fn the_browser_settles_a_ledger_export_for_two_gateways_on_redis() {
    let redis = Redis::start();
    let rig = Rig::on(&redis.url());
    let (gate, other) = (shop(&rig), shop(&rig));
    // More than the list shows at first.
    lose_many(&rig, &other, 520);
    other.send(&order("paid", "ord-paid"));
    let proxy = proxy_to(&gate, |call| (call.head().len() > 8192).then(|| answer(414).body("<h1>Too long</h1>")));
    let browser = signed_in_at(&proxy.url(), ON_CALL);
    browser.wait_for("#count", "The first 500 operations");
    browser.click("#download-json");
    assert_eq!(serde_json::from_str::<Vec<Value>>(&browser.downloaded("json")).unwrap().len(), 520);

    let strangers = (0..300).map(|n| format!("an-order-from-another-shop-{n}"));
    let orders = ["ord-1", "ord-2", "ord-519", "ord-paid"].map(String::from).into_iter().chain(strangers);
    let ledger: String = orders.map(|order| format!("\"Doe, J.\",\"{order}\",k3\r\n")).collect();
    browser.paste("#search", &format!("\u{feff}customer,order,till\r\n{ledger}"));
    browser.wait_for("#pasted-summary", "Choose the column");
    browser.click("#column [value='1']");
    browser.click("#select-rest");
    browser.wait_for("#toast", "The list names no unknown operation");
    browser.click("#column [value='2']");
    browser.wait_for_keys(&["k1", "k2", "k519", "paid"]);
    browser.wait_for("#unmatched", "301 values matched no operation");
    browser.click("#unmatched-title");
    browser.wait_for("#unmatched-values", "another-shop-299");

    browser.click("#select-rest");
    browser.click("#select-anyway");
    browser.wait_for("#resolve-selected", "Resolve 517…");
    browser.click("#select-matches");
    browser.wait_for_keys(&["k1", "k2", "k519"]);
    browser.reload();
    browser.wait_for("#unmatched", "301 values");
    browser.wait_for("#resolve-selected", "Resolve 3…");
    browser.click("#resolve-selected");
    give_verdict(&browser, "#as-completed", "In the ledger");
    browser.wait_for("#toast", "Resolved 3 operations as completed.");
    browser.wait_for_texts("#rows .pill", &["completed"; 4]);
    browser.click("#select-rest");
    browser.click("#select-anyway");
    browser.wait_for("#resolve-selected", "Resolve 517…");

    assert_eq!(other.send(&order("k1", "ord-1")).outcome(), "410 answer_unavailable");
    assert_eq!((other.state("k10").as_str(), other.state("k3").as_str()), ("unknown", "unknown"));
    assert_eq!(rig.backend.count(), 521);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_browser_reads_what_people_paste_and_writes_formulas_as_text() {
    let rig = Rig::new();
    let gate = shop(&rig);
    let id = lose(&rig, &gate, &order("=1+1", "@SUM(A1)"));
    lose(&rig, &gate, &order("a,b", "say \"hi\""));
    lose(&rig, &gate, &order("k1", "007"));
    lose(&rig, &gate, &order("k10", "-2"));
    let browser = signed_in(&gate);
    browser.click("#download-csv");
    let csv = browser.downloaded("csv");
    for cell in [r#","'=1+1","#, r#","'@SUM(A1)""#, r#","a,b","#, r#","say ""hi""""#, r#","json:/order""#] {
        assert!(csv.contains(cell), "{cell} is not in {csv}");
    }

    let pasted: [(&str, &str, &[&str]); 8] = [
        (&csv, "2", &["=1+1", "a,b", "k1", "k10"]),
        ("k1\n", "", &["k1"]),
        (&format!("{id}@1\n\n k10 ,\n"), "", &["=1+1", "k10"]),
        ("a,b", "text", &["a,b"]),
        ("k1, k10", "", &["k1", "k10"]),
        ("1,50\t=\"007\"\n2,50\tnone", "2", &["k1"]),
        ("1,50;k10\n2,50;none", "2", &["k10"]),
        ("a,b\nc,d", "lines", &["a,b"]),
    ];
    for (text, column, keys) in pasted {
        browser.paste("#search", text);
        if !column.is_empty() {
            browser.click(&format!("#column [value='{column}']"));
        }
        browser.wait_for("#count", "among");
        browser.wait_for_keys(keys);
    }
    assert_eq!(browser.errors(), [""; 0]);
}
