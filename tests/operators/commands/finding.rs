//! `oncegate ops find`.

use super::*;

on_sqlite_and_redis!(operations_are_found_in_any_state_by_key_label_path_or_id);

#[track_caller]
fn keys(gate: &Gateway, words: &[&str]) -> Vec<Value> {
    column(&json_of(&ops(gate, &[&["find", "--json"], words].concat())), "key")
}

fn operations_are_found_in_any_state_by_key_label_path_or_id(rig: &Rig) {
    let gate = rig.gateway(json!({"routes": [{"path": "/charges", "name": "pay", "labels": "json:/order"}]}));
    let order = |key, order| post(key).body(json!({"order": order}).to_string());
    let lost = lose(rig, &gate, &order("lost", "Ord-7"));
    gate.send(&order("a&b +c", "Ord-77"));

    assert_eq!(keys(&gate, &["ord-7"]), ["lost", "a&b +c"]);
    assert_eq!(keys(&gate, &["/charges", "a&b +c", "--state", "completed", "--route", "pay"]), ["a&b +c"]);
    for words in [&["Ord-7", "--exact"][..], &[&lost], &[&format!("{lost}@1")], &["ord", "--state", "unknown"]] {
        assert_eq!(keys(&gate, words), ["lost"], "{words:?}");
    }
    let table = ops(&gate, &["find", "ORD-77"]);
    assert!(table.stdout.contains("completed") && table.stdout.contains("json:/order=Ord-77"), "{}", table.stdout);
    assert_eq!(table.stderr, "Found 1 operation among 2 records.\n");

    let ids = ops(&gate, &["find", "Ord-7", "--ids"]);
    assert!(ids.stdout.starts_with(&format!("{lost}@1\n")) && ids.stderr.contains("1 of them matched only in part"));
    let cut = ops(&gate, &["find", "ord", "nowhere", "--limit", "1", "--ids"]);
    assert_eq!(cut.stdout.lines().count(), 1);
    assert!(cut.stderr.contains("there may be more") && !cut.stderr.contains("matched nothing"), "{}", cut.stderr);
    assert_eq!(rig.backend.count(), 2);
}

#[test]
fn the_terms_that_matched_nothing_are_named() {
    let rig = Rig::new();
    let gate = rig.plain();
    let id = completed(&gate, "Order 1");
    let as_saved_on_windows = format!("\u{feff}order 1 \r\n\r\norder 2\r\norder 2\r\n{}\r\n", id.to_uppercase());
    let found = piped(&gate, &["find", "-", "\u{1b}[2J"], &as_saved_on_windows);
    assert_eq!((found.code, found.stdout.lines().count()), (0, 2));
    assert!(found.stderr.contains("2 of 4 terms matched nothing:\n  \\u001b[2J\n  order 2\n"), "{}", found.stderr);
    assert!(found.stderr.contains("no proof"));

    let elsewhere = ops(&gate, &["find", "Order 1", "--route", "other", "--json"]);
    assert_eq!(json_of(&elsewhere), json!([]));
    assert!(elsewhere.stderr.contains("no route named `other`"), "{}", elsewhere.stderr);
}

#[test]
fn more_terms_than_fit_in_a_request_find_each_operation_once() {
    let rig = Rig::new();
    let gate = rig.plain();
    together(12, |client| (0..100).for_each(|number| _ = gate.post(&format!("key-{client}-{number}"))));
    let absent: String = (0..4000).map(|number| format!("طلب-{number}\n")).collect();
    let found = piped(&gate, &["find", "-", "--ids"], &format!("key-\n{absent}key-11-99\n"));
    assert_eq!((found.code, found.stdout.lines().count()), (0, 1200), "{:.400}", found.stderr);
    assert!(found.stderr.contains("among 1200 records") && found.stderr.contains("4000 of 4002 terms"));
}

#[test]
fn terms_are_split_only_when_a_request_is_too_long_for_the_listener_or_a_proxy() {
    let rig = Rig::new();
    let (gate, proxy) = (rig.plain(), Backend::start());
    let terms: String = (0..2000).map(|number| format!("order-{number:08}\n")).collect();
    let empty = || answer(200).body(r#"{"operations":[],"next":null}"#);
    proxy.script([empty(), answer(414), empty(), empty()]);
    for calls in [1, 4] {
        assert_eq!((piped(&gate, &["find", "-", "--admin", &proxy.url()], &terms).code, proxy.count()), (0, calls));
    }
    let sizes = Vec::from_iter(proxy.calls().iter().map(|call| call.target().matches("search=").count()));
    assert_eq!(sizes, [2000, 2000, 1000, 1000]);
}

#[test]
fn records_that_cannot_be_read_are_warned_of() {
    let rig = Rig::new();
    rig.gateway(json!({"store": {"encryption_keys": [format!("{}=", "A".repeat(43))]}})).post("k");
    let found = ops(&rig.plain(), &["find", "k"]);
    assert!(found.stderr.contains("Warning: 1 record could not be read"), "{}", found.stderr);
}

#[test]
fn an_empty_list_says_where_else_to_look() {
    let rig = Rig::new();
    let gate = rig.plain();
    gate.post("-it's");
    let listed = ops(&gate, &["list", "--key=-it's"]);
    assert_eq!((listed.code, listed.stdout.as_str()), (0, ""));
    assert!(listed.stderr.contains(r"oncegate ops find --exact -- '-it'\''s'"), "{}", listed.stderr);
    assert_eq!(keys(&gate, &["--exact", "--", "-it's"]), ["-it's"]);
}
