//! MySQL, on its own and with a cache beside it.

use crate::{
    churn::churn,
    support::{
        Rig, eventually, json,
        servers::{MySql, Redis},
    },
};

#[test]
#[ignore = "needs MariaDB"]
fn a_crash_runs_nothing_twice() {
    let database = MySql::start();
    let rig = Rig::on(&database.url());
    churn(&rig, &[rig.plain(), rig.plain()], || database.restart());
}

#[test]
#[ignore = "needs MariaDB"]
fn a_database_that_can_only_be_read_admits_nothing_until_it_is_promoted() {
    let database = MySql::start();
    // The server would let this user write.
    database.sql("GRANT ALL ON *.* TO gate@'127.0.0.1'");
    let rig = Rig::on(&database.url());
    let gate = rig.plain();
    database.sql("SET GLOBAL read_only = ON");
    eventually(|| gate.admin("/readyz/store").status() == 503);
    assert_eq!((gate.post("k").outcome(), rig.backend.count()), ("503 store_unavailable".into(), 0));
    gate.wait_for_log("read-only");
    database.sql("SET GLOBAL read_only = OFF");
    eventually(|| gate.post("k").replayed());
    assert_eq!(rig.backend.count(), 1);
}

#[test]
#[ignore = "needs MariaDB"]
fn a_damaged_record_is_neither_served_nor_run_again() {
    let database = MySql::start();
    let rig = Rig::on(&database.url());
    let gate = rig.plain();
    gate.post("k");
    let id = gate.status("k").field("id");
    for length in [40, 0] {
        database.sql(&format!("UPDATE oncegate_records SET bytes = left(bytes, {length}) WHERE id = X'{id}'"));
        assert_eq!((gate.post("k").outcome(), rig.backend.count()), ("503 store_unavailable".into(), 1));
    }
    assert_eq!(gate.post("other").outcome(), "201");
}

#[test]
#[ignore = "needs MariaDB and redis-server"]
fn a_cache_serves_replays_while_the_database_is_down_and_decides_nothing() {
    let (database, cache) = (MySql::start(), Redis::start());
    let rig = Rig::on(&database.url());
    let gate = rig.gateway(json!({"store": {"cache": cache.url()}}));
    gate.post("k");
    let copy = format!("*{}", gate.status("k").field("id"));
    eventually(|| gate.post("k").replayed() && !cache.cli(&["keys", &copy]).is_empty());
    database.stop();
    eventually(|| gate.post("k").replayed());
    assert_eq!(gate.post("new").outcome(), "503 store_unavailable");
    cache.stop();
    database.restart();
    eventually(|| gate.post("k").replayed());
    assert_eq!(rig.backend.count(), 1);
}

#[test]
#[ignore = "needs MariaDB"]
fn tls_with_no_authority_works_only_where_the_url_asks_for_no_more() {
    let database = MySql::secured();
    let gate_with = |mode| {
        let rig = Rig::on(&database.url().replace("VERIFY_IDENTITY", mode));
        (rig.prepare(json!({})).start_until("/readyz"), rig)
    };
    let unset = Rig::on(database.url().split('?').next().unwrap());
    assert_eq!(unset.plain().post("by default").status(), 201);
    let (gate, _rig) = gate_with("REQUIRED");
    eventually(|| gate.post("k").replayed());
    gate.wait_for_log("is not verified");
    for (mode, cause) in [("VERIFY_CA", "certificate"), ("VERIFY_IDENTITY", "certificate"), ("DISABLED", "ERROR")] {
        let (gate, _rig) = gate_with(mode);
        assert_eq!(gate.post("k").outcome(), "503 store_unavailable");
        gate.wait_for_log(cause);
    }
}
