//! The embedded store.

use std::process::Command;

use rusqlite::Connection;

use crate::{
    churn::churn,
    support::{Gateway, Rig, answer, eventually, json, post, together},
};

#[test]
fn two_processes_share_a_file_and_run_nothing_twice() {
    let rig = Rig::new();
    let gates = together(2, |_| rig.plain());
    churn(&rig, &gates, || drop(rig.plain()));
}

#[test]
fn a_crash_loses_no_answer_that_was_given() {
    let rig = Rig::new();
    let mut gate = rig.plain();
    for (charge, key) in (1..).zip(["a", "b", "c"]) {
        assert_eq!(gate.post(key).outcome(), "201");
        gate = gate.start();
        let replay = gate.post(key);
        assert_eq!((replay.outcome(), replay.charge()), ("201 replayed".into(), charge));
    }
}

#[test]
fn expired_rows_leave_the_file() {
    let rig = Rig::new();
    let gate = rig.gateway(json!({"routes": [{"path": "/charges"}, {"path": "/brief", "retention": "1ms"}]}));
    gate.post("kept");
    (0..5).for_each(|number| _ = gate.send(&post(&format!("k{number}")).to("/brief")));
    let file = Connection::open(rig.folder().join("test.db")).unwrap();
    const RECORDS: &str = "SELECT count(*) FROM records WHERE substr(bytes, 1, 1) = x'02'";
    eventually(|| file.query_row(RECORDS, [], |row| row.get(0)) == Ok(1));
    assert_eq!(gate.post("kept").outcome(), "201 replayed");
}

/// A limit on the size of each file stands in for the disk, and stops both the database and its log from growing.
#[test]
fn a_full_disk_admits_nothing_and_recovers_once_records_expire() {
    let rig = Rig::new();
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 2048; exec "$0" "$@""#, env!("CARGO_BIN_EXE_oncegate")]);
    let routes = json!([{"path": "/charges"}, {"path": "/brief", "retention": "15s"}]);
    let settings =
        rig.settings(json!({"routes": routes, "log": {"level": "warn"}, "defaults": {"max_response": "32KiB"}}));
    let gate = Gateway::wrapped(rig.folder(), limited).with_settings(&settings).start();
    gate.post("kept");

    rig.backend.always(answer(201).body([b'x'; 30_000]));
    let send = |number: usize| gate.send(&post(&format!("k{number}")).to("/brief")).outcome();
    let refused = (0..5000).find(|number| send(*number) == "503 store_unavailable").expect("the disk never filled");
    assert_eq!((rig.backend.count(), gate.post("kept").outcome()), (1 + refused, "201 replayed".into()));
    assert!((0..refused).all(|number| send(number) == "201 replayed"), "a claim had no room for its response");
    assert_eq!(gate.admin("/readyz/store").status(), 503);
    gate.wait_for_log("free some space on the store's disk");

    rig.backend.succeed();
    eventually(|| gate.post("later").replayed());
    let file = Connection::open(rig.folder().join("test.db")).unwrap();
    assert_eq!(file.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
}

/// The first release wrote the file, with retentions of a hundred years. It is never made again: if this test fails,
/// an upgrade would run users' operations twice.
#[test]
fn a_file_from_the_first_release_is_still_understood() {
    let rig = Rig::new();
    rig.write("test.db", include_bytes!("../fixtures/sqlite-schema-1.db"));
    let gate = rig.plain();

    let replay = gate.send(&post("completed").bearer("alice"));
    assert_eq!((replay.outcome(), replay.charge()), ("201 replayed".into(), 7));
    assert_eq!(gate.send(&post("completed").bearer("alice").body("{}")).outcome(), "422 key_reused");
    assert_eq!(["failed", "unknown", "crashed"].map(|key| gate.state(key)), ["failed", "unknown", "unknown"]);
    assert_eq!(gate.admin("/v1/operations?state=unknown").json()["operations"].as_array().unwrap().len(), 2);
    assert_eq!(rig.backend.count(), 0);
}
