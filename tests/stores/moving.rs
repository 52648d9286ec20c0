//! `oncegate store copy`: a move from store to store runs nothing twice, and loses nothing.

use std::{fs, process::Command};

use crate::support::{
    Backend, Finished, Gateway, Rig, Signal, Value, answer, eventually, free_port, json, oncegate, pass_ms, post, run,
    servers::{Cluster, MySql, PASSWORD, Postgres, Redis, USER},
    together, unavailable,
};

pub const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
const UUID: &str = "5f0c1d2e-7425-40de-944b-000000000001";

fn command(rig: &Rig, flags: &[&str]) -> Command {
    let mut command = oncegate();
    command.args(["store", "copy"]).args(flags).current_dir(rig.folder());
    command
}

pub fn try_copy(rig: &Rig, from: &str, to: &str) -> Finished {
    run(&mut command(rig, &["--from", from, "--to", to]), "")
}

/// The output, with one space between words.
#[track_caller]
pub fn succeeded(ended: Finished) -> String {
    assert_eq!(ended.code, 0, "{}{}", ended.stdout, ended.stderr);
    Vec::from_iter(ended.stdout.split_whitespace()).join(" ")
}

#[track_caller]
pub fn assert_refused(ended: Finished, code: i32, cause: &str) {
    assert!(ended.code == code && ended.stderr.contains(cause), "{}: {}", ended.code, ended.stderr);
    assert!(!(ended.stdout + &ended.stderr).contains(PASSWORD));
}

pub fn stop(gate: &Gateway) {
    gate.signal(Signal::TERM);
    assert!(gate.wait_for_exit().success());
}

#[test]
fn a_guard_that_people_share_is_moved_as_they_join_it() {
    let rig = Rig::new();
    let (old, copy) = (rig.plain(), || succeeded(try_copy(&rig, "sqlite:test.db", "sqlite:new.db")));
    let from = |login| post("order-7").with("Authorization", format!("Basic {login}"));
    // ann:x, whose request fails, and bob:x, whose request runs.
    rig.backend.script([answer(400)]);
    assert_eq!(old.send(&from("YW5uOng=")).status(), 400);
    copy();
    assert_eq!(old.send(&from("Ym9iOng=")).status(), 201);
    stop(&old);
    assert!(!copy().contains("kept"));

    let new = rig.gateway(json!({"store": {"url": "sqlite:new.db"}}));
    // A guest, bob:y and ann:x.
    let statuses = [post("order-7"), from("Ym9iOnk="), from("YW5uOng=")].map(|request| new.send(&request).status());
    assert_eq!((statuses, rig.backend.count()), ([422, 422, 201], 3));
}

fn moves(from: &str, to: &str) {
    let (rig, receiver) = (Rig::new(), Backend::start());
    let gateway = |url: &str, events: String| {
        let events = json!({"url": events, "secret": "whsec_c2l4dGVlbi1ieXRlcy1vci1tb3JlLWhlcmU="});
        rig.gateway(json!({"store": {"url": url}, "events": events}))
    };
    let copy = || succeeded(try_copy(&rig, from, to));

    let old = gateway(from, format!("http://127.0.0.1:{}", free_port()));
    together(20, |number| old.post(&format!("k{number}")));
    old.send(&post(UUID).bearer("old"));
    let large = "x".repeat(500_000);
    rig.backend.script([None, Some(unavailable()), Some(answer(201).body(&large))]);
    let [lost, ..] = ["lost", "second try", "large"].map(|key| old.post(key));
    let hold = rig.backend.hold();
    let mut slow = old.begin(&post("slow"));
    rig.backend.wait_for(25);
    let first = copy();
    assert!(first.contains("record 25 0 0 0 guard 25 0 0 0 event 24 0 0 0"), "{first}");

    hold.release();
    assert_eq!([slow.answer().outcome(), old.post("second try").outcome()], ["201"; 2]);
    let before = old.status("k1").json();
    stop(&old);
    let second = copy();
    assert!(second.contains("record 0 2 23 0") && second.contains("event 2 0 24 0"), "{second}");

    let new = gateway(to, receiver.url());
    for key in (0..20).map(|number| format!("k{number}")).chain(["slow", "second try"].map(String::from)) {
        assert_eq!(new.post(&key).outcome(), "201 replayed");
    }
    assert!(new.post("large").text() == large && new.status("k1").json() == before);
    assert_eq!(new.send(&post(UUID).bearer("new")).outcome(), "422 credentials_changed");
    assert_eq!(new.send(&post("k1").bearer("signed-in")).outcome(), "422 credentials_changed");
    assert_eq!(new.admin("/v1/operations").json()["operations"][0]["key"], "lost");
    assert_eq!((new.post("lost").outcome().as_str(), rig.backend.count()), ("409 outcome_unknown", 26));
    receiver.wait_for(26);

    let (id, resolution) = (lost.field("id"), json!({"as": "completed", "attempts": 1, "note": "In the ledger"}));
    assert_eq!(new.admin_post(&format!("/v1/operations/{id}/resolve"), &resolution).status(), 200);
    let third = copy();
    assert!(third.contains(&format!("kept {id} (record): the target's is newer")), "{third}");
    assert_eq!(new.state("lost"), "completed");
}

#[test]
fn from_sqlite_to_sqlite() {
    moves("sqlite:old.db", "sqlite:new.db");
}

#[test]
#[ignore = "needs redis-server"]
fn from_sqlite_to_redis() {
    moves("sqlite:old.db", &Redis::start().url());
}

#[test]
#[ignore = "needs redis-server and postgres"]
fn from_a_cluster_to_postgres() {
    moves(&Cluster::start().nodes[0].url(), &Postgres::start().url());
}

#[test]
#[ignore = "needs redis-server and postgres"]
fn from_postgres_to_a_cluster() {
    moves(&Postgres::start().url(), &Cluster::start().url());
}

#[test]
#[ignore = "needs MariaDB and postgres"]
fn from_postgres_to_mysql() {
    moves(&Postgres::start().url(), &MySql::start().url());
}

#[test]
#[ignore = "needs MariaDB and redis-server"]
fn from_mysql_to_redis() {
    moves(&MySql::start().url(), &Redis::start().url());
}

/// The key `k` has run through the first store, and was later refused through the second.
fn completed_and_failed(rig: &Rig, store: &Value) -> [Gateway; 2] {
    let gates = ["sqlite:completed.db", "sqlite:failed.db"].map(|url| {
        let mut store = store.clone();
        store["url"] = url.into();
        rig.gateway(json!({"store": store}))
    });
    rig.backend.script([answer(201).body("paid ".repeat(100)), unavailable()]);
    gates[0].post("k");
    pass_ms(50);
    assert_eq!(gates[1].post("k").outcome(), "503");
    gates
}

#[test]
fn a_newer_failure_never_replaces_a_success_and_is_replaced_by_it() {
    for (compress, keys) in [(false, vec![]), (true, vec![]), (false, vec![KEY]), (true, vec![KEY])] {
        let rig = Rig::new();
        let gates = completed_and_failed(&rig, &json!({"compress": compress, "encryption_keys": keys}));
        let copy = |from, to| {
            let mut command = command(&rig, &["--from", from, "--to", to]);
            succeeded(run(command.envs(keys.iter().map(|key| ("ONCEGATE_COPY_KEYS", key))), ""))
        };
        assert!(copy("sqlite:failed.db", "sqlite:completed.db").contains("record 0 0 0 1"));
        assert!(copy("sqlite:completed.db", "sqlite:failed.db").contains("record 0 1 0 0"));
        assert_eq!(gates.map(|gate| gate.post("k").outcome()), ["201 replayed"; 2]);
    }
}

#[test]
fn without_the_keys_encrypted_records_that_differ_stay_as_they_are_and_fail_the_copy() {
    let rig = Rig::new();
    let gates = completed_and_failed(&rig, &json!({"compress": true, "encryption_keys": [KEY]}));
    for (from, to) in [("sqlite:failed.db", "sqlite:completed.db"), ("sqlite:completed.db", "sqlite:failed.db")] {
        assert_refused(try_copy(&rig, from, to), 1, "ONCEGATE_COPY_KEYS");
    }
    assert_eq!(gates.map(|gate| gate.state("k")), ["completed", "failed"]);
}

#[test]
fn a_file_that_is_missing_or_is_the_target_is_refused() {
    let rig = Rig::new();
    assert_refused(try_copy(&rig, "sqlite:test.db", "sqlite:new.db"), 1, "test.db: No such file");
    assert_eq!(fs::read_dir(rig.folder()).unwrap().count(), 0);

    stop(&rig.plain());
    fs::hard_link(rig.folder().join("test.db"), rig.folder().join("hard.db")).unwrap();
    std::os::unix::fs::symlink("test.db", rig.folder().join("soft.db")).unwrap();
    for name in ["test.db", "./test.db", "hard.db", "soft.db"] {
        assert_refused(try_copy(&rig, "sqlite:test.db", &format!("sqlite:{name}")), 1, "the same store");
    }
    let empty = try_copy(&rig, "sqlite:test.db", "sqlite:new.db");
    assert!(empty.code == 0 && empty.stderr.contains("holds no record"), "{}", empty.stderr);
}

#[test]
fn a_bad_flag_is_named_and_its_password_is_not() {
    let rig = Rig::new();
    let url = format!("redis://{USER}:{PASSWORD}@127.0.0.1:{}", free_port());
    let refused = |flags: &[&str], code, cause| {
        let mut command = command(&rig, flags);
        assert_refused(run(command.env("ONCEGATE_COPY_FROM", &url), ""), code, cause);
    };
    refused(&[], 2, "--to");
    refused(&["--help"], 0, "");
    refused(&["--to", &format!("{url}/x")], 2, "oncegate: --to: the database");
    refused(&["--to", "sqlite:new.db", &url], 2, "no flag before it");
    refused(&["--to", &url, "--to-prefix", "{a}"], 2, "oncegate: --to-prefix: cannot hold braces");
    refused(&["--to", &url, "--from-ca-file", "ca.pem"], 2, "oncegate: --from-ca-file: is set, but");
    refused(&["--to", "sqlite:new.db"], 1, "nothing was copied: the source failed");
    assert_eq!(fs::read_dir(rig.folder()).unwrap().count(), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn one_redis_is_two_stores_only_under_two_prefixes() {
    let redis = Redis::start();
    let (rig, url) = (Rig::on(&redis.url()), redis.url());
    rig.plain().post("k");
    assert_refused(try_copy(&rig, &url, &format!("redis://localhost:{}/0", redis.port)), 1, "the same store");

    succeeded(run(&mut command(&rig, &["--from", &url, "--to", &url, "--to-prefix", ""]), ""));
    let flags = ["--from", &url, "--from-prefix", "", "--to", "sqlite:new.db"];
    assert!(succeeded(run(&mut command(&rig, &flags), "")).contains("record 1 0 0 0"));
    assert!(rig.gateway(json!({"store": {"url": "sqlite:new.db"}})).post("k").replayed());
    eventually(|| redis.cli(&["keys", "{*"]).lines().any(|name| redis.cli(&["ttl", name]).len() == "86400".len()));
}

#[test]
#[ignore = "needs redis-server"]
fn a_target_needs_only_a_gateways_rights_and_a_source_is_told_what_it_lacks() {
    let (rig, redis) = (Rig::new(), Redis::secured());
    let (url, ca_file) = (redis.url(), redis.ca_file().unwrap().to_str().unwrap());
    rig.plain().post("k");
    let mut there = command(&rig, &["--from", "sqlite:test.db", "--to-ca-file", ca_file]);
    succeeded(run(there.env("ONCEGATE_COPY_TO", &url), ""));

    let back = || run(&mut command(&rig, &["--from", &url, "--from-ca-file", ca_file, "--to", "sqlite:new.db"]), "");
    for name in ["scan", "zmscore"] {
        assert_refused(back(), 1, &format!("'{name}'"));
        redis.cli(&["acl", "setuser", USER, &format!("+{name}")]);
    }
    assert!(succeeded(back()).contains("record 1 0 0 0"));
}
