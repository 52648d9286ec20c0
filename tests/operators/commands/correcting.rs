//! `oncegate ops answer`, `amend`, `reopen` and `erase`.

use super::*;
use crate::correcting::staff;

#[test]
fn an_answer_is_safe_to_show_and_its_bytes_can_be_saved() {
    let (rig, text) = (Rig::new(), "one\u{1b}[2J\r\n\ttwo\u{202e}");
    rig.backend.script([answer(201).with("Location", "/7").body(text), answer(200).body([0xff, 0x1b])]);
    let gate = rig.plain();
    let [id, binary] = ["text", "binary"].map(|key| completed(&gate, key));

    let shown = ops(&gate, &["answer", &id]).stdout;
    assert!(shown.starts_with("201 Created\n") && shown.contains("location: /7\n"), "{shown}");
    assert!(shown.ends_with("\n\none\\u001b[2J\n    two\\u202e\n"), "{shown}");
    assert_eq!(ops(&gate, &["answer", &id, "--raw"]).stdout, text);
    assert_eq!(json_of(&ops(&gate, &["answer", &id, "--json"]))["body"], text);

    assert!(ops(&gate, &["answer", &binary]).stderr.contains("2 bytes, add --raw"));
    let raw = ["ops", "answer", &binary, "--raw", "--admin", &gate.admin_url(), "--token", TOKEN];
    rig.write("saved", oncegate().args(raw).output().unwrap().stdout);
    let amend = ["amend", &id, "--note", "Swapped", "--status", "200", "--body-file", "saved"];
    assert_fails(&ops(&gate, &amend), "add --binary");
    assert_eq!(ops(&gate, &[&amend[..], &["--binary"]].concat()).stdout, "Amended 1 operation.\n");
    assert_eq!((gate.post("text").body, rig.backend.count()), (vec![0xff, 0x1b], 2));
}

#[test]
fn an_amendment_is_shown_with_its_author_and_the_replays() {
    let rig = Rig::new();
    let gate = rig.gateway(json!({"admin": {"operators": staff()}}));
    let id = completed(&gate, "k");
    let amend = |id: &str| {
        let response = ["--status", "201", "--header", "Content-Type: application/json", "--body", "{'charge':9}"];
        ops(&gate, &[&["amend", id, "--note", "Wrong charge", "--token", "on-call-token"], &response[..]].concat())
    };
    assert_fails(&amend(&format!("{id}@2")), "its count of attempts is 1");
    let amended = amend(&format!("{id}@1"));
    assert!(amended.code == 0 && amended.stderr.contains("not valid JSON"), "{}", amended.stderr);
    assert_eq!(gate.post("k").text(), "{'charge':9}");

    eventually(|| ops(&gate, &["show", &id]).stdout.contains("1, the last at"));
    let shown = ops(&gate, &["show", &id]).stdout;
    assert!(shown.ends_with("on-call  Wrong charge\n"), "{shown}");
}

#[test]
fn an_amendment_is_replaced_only_by_someone_who_has_seen_it() {
    let rig = Rig::new();
    let gate = rig.plain();
    let id = completed(&gate, "k");
    let amend = |more: &[&str]| ops(&gate, &[&["amend", &id, "--note", "n", "--status", "201"], more].concat());
    let before = gate.status("k").field("updated_at");
    assert_eq!(amend(&["--header", "Link: <a>", "--header", "Link: <ä>"]).code, 0);
    let after = gate.status("k").field("updated_at");

    assert_fails(
        &amend(&[]),
        &format!("admin has amended it. Read its answer, and to replace that add --updated-at {after}"),
    );
    assert_fails(&amend(&["--updated-at", &before]), "the answer has changed");
    assert!(ops(&gate, &["answer", &id]).stdout.contains("link: <a>\nlink: <ä>\n"));
    assert_eq!(json_of(&ops(&gate, &["answer", &id, "--json"]))["headers"]["link"], "<a>, <ä>");
    assert_eq!(json_of(&ops(&gate, &["answer", &id, "--json", "--header-list"]))["headers"][1]["value"], "<ä>");
    assert_eq!((amend(&["--updated-at", &after]).code, gate.post("k").header("Link")), (0, None));
}

#[test]
fn a_reopened_operation_runs_again_but_only_once_for_a_saved_list() {
    let rig = Rig::new();
    let gate = rig.plain();
    gate.post("k");
    let (saved, reopen) = (ops(&gate, &["find", "k", "--ids"]).stdout, ["reopen", "-", "--note", "Undone", "--force"]);
    assert_fails(&piped(&gate, &reopen[..4], &saved), "add --force");
    assert!(gate.post("k").replayed());

    assert_eq!(piped(&gate, &reopen, &saved).stdout, "Reopened 1 operation.\n");
    assert_eq!(gate.post("k").charge(), 2);
    assert_fails(&piped(&gate, &reopen, &saved), "1 of 1 could not be reopened");
    assert_eq!((gate.post("k").charge(), rig.backend.count()), (2, 2));
}

#[test]
fn a_list_is_erased_past_an_operation_that_cannot_be() {
    let rig = Rig::new();
    let gate = rig.plain();
    let lost = lose(&rig, &gate, &post("someone-lost"));
    let ids = Vec::from_iter((0..40).map(|number| completed(&gate, &format!("someone-{number}"))));

    let found = ops(&gate, &["find", "someone", "--ids"]).stdout;
    let erased = piped(&gate, &["erase", "-", "--note", "Request 4411", "--json"], &found);
    assert!(erased.code == 1 && erased.stderr.contains("1 of 41 could not be erased"), "{}", erased.stderr);
    let report = json_of(&erased);
    assert_eq!((column(&report["erased"], "id").len(), column(&report["not_erased"], "id")), (40, vec![json!(lost)]));
    assert_eq!(ops(&gate, &["find", "someone", "--ids"]).stdout, format!("{lost}@1\n"));
    assert!(ops(&gate, &["show", &ids[0]]).stdout.contains("(erased)"));
    assert_fails(&ops(&gate, &["answer", &ids[0]]), "has been erased");
    assert_eq!((gate.post("someone-0").outcome().as_str(), rig.backend.count()), ("410 answer_unavailable", 41));
}

#[test]
fn a_viewer_finds_and_is_told_what_else_takes_an_operator() {
    let rig = Rig::new();
    let gate = rig.gateway(json!({"admin": {"operators": staff()}}));
    let id = completed(&gate, "k");
    let as_viewer = |words: &[&str]| ops(&gate, &[words, &["--token", "support-token"]].concat());
    assert_eq!(as_viewer(&["find", "k", "--ids"]).stdout, format!("{id}@1\n"));
    assert_fails(&as_viewer(&["answer", &id]), "use an operator's token");
    let refused = as_viewer(&["erase", &id, "--note", "n"]);
    assert_fails(&refused, "nothing was erased: this token is a viewer's");
    assert_eq!((refused.code, gate.post("k").replayed()), (1, true));
}
