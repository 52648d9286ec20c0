//! Poolers, lists of hosts, and statements that are given up on.

use std::{net::TcpListener, thread};

use super::{
    pass_the_suite,
    probe::{Probe, bytes, claim, id, impatient, settings},
    servers::{PgBouncer, Postgres, eventually, free_port},
};
use crate::store::Swap;

const WAITING: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

fn connections(server: &Postgres, condition: &str) -> usize {
    let count = format!("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'oncegate' AND {condition}");
    server.sql(&count).parse().unwrap()
}

fn on_insert(server: &Postgres, body: &str) {
    server.sql(&format!(
        "CREATE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; RETURN NEW; END$$;
         CREATE TRIGGER hook BEFORE INSERT ON oncegate_records FOR EACH ROW EXECUTE FUNCTION hook()"
    ));
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn the_suite_passes_through_pgbouncer() {
    let server = Postgres::start();
    let pooler = PgBouncer::before(&server, 3);
    pass_the_suite(|case| {
        server.sql(&format!("CREATE DATABASE case_{case}"));
        settings(&pooler.url().replace("/postgres", &format!("/case_{case}")))
    });
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_shared_session_is_set_up_for_each_write_and_left_as_it_was() {
    // PgBouncer itself sets the two that are left out, for each client.
    const STATE: &str = "SELECT pg_backend_pid(), (SELECT count(*) FROM pg_prepared_statements),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'), string_agg(name || '=' || setting, ',')
        FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')";
    let server = Postgres::with(&["synchronous_commit = local", "default_transaction_isolation = serializable"]);
    let pooler = PgBouncer::before(&server, 1);
    let before = pooler.sql(STATE);
    let store = Probe::open(settings(&pooler.url()));
    store.put(claim(1, 10));
    on_insert(
        &server,
        "ASSERT current_setting('synchronous_commit') = 'on' AND current_setting('statement_timeout') = '40s'
            AND current_setting('transaction_isolation') = 'read committed'",
    );
    store.another().put(claim(2, 20));
    store.put(claim(1, 10).then(11));
    assert_eq!((store.read(id(2)), store.counts()), (Some(bytes(20)), [1, 0, 0, 0]));
    assert_eq!(pooler.sql(STATE), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_session_of_our_own_keeps_its_statements_prepared() {
    let server = Postgres::start();
    let store = Probe::open(settings(&server.url()));
    store.put(claim(1, 10));
    on_insert(&server, "ASSERT (SELECT sum(generic_plans) FROM pg_prepared_statements) > 1");
    store.put(claim(2, 20));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn hosts_that_are_down_silent_or_read_only_are_passed_over() {
    let (primary, read_only) = (Postgres::start(), Postgres::with(&["default_transaction_read_only = on"]));
    let (standby, silent) = (primary.standby(), TcpListener::bind("127.0.0.1:0").unwrap());
    let useless = [free_port(), silent.local_addr().unwrap().port(), standby.port, read_only.port];

    let store = Probe::open(impatient(&Postgres::url_of(&[&useless[..], &[primary.port]].concat())));
    assert_eq!(eventually(|| store.try_swap(&claim(1, 10))), Swap::Written);
    assert_eq!(primary.sql("SELECT version FROM oncegate_records"), "10");

    let store = Probe::open(settings(&format!("{}?connect_timeout=2", Postgres::url_of(&useless))));
    let error = store.try_swap(&claim(2, 20)).unwrap_err();
    for cause in ["refused", "no answer within 2s", "a read-only standby", "it is read-only"] {
        assert!(error.cause.contains(cause) && !error.may_have_landed, "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_commit_that_waits_for_a_standby_is_cancelled_and_never_counts_as_written() {
    let server = Postgres::start();
    let pooler = PgBouncer::before(&server, 3);
    Probe::open(settings(&server.url())).put(claim(0, 1));
    for (number, url) in [(1, server.url()), (2, pooler.url())] {
        let (store, write) = (Probe::open(impatient(&url)), claim(number, 10));
        server.wait_for_standbys("away");
        eventually(|| {
            assert!(store.try_swap(&write).is_err());
            store.run(store.get(id(number))).is_ok_and(|found| found.value.is_some())
        });
        // The row is there now, but no standby has it.
        for _ in 0..3 {
            assert!(store.try_swap(&write).is_err());
        }
        eventually(|| server.sql(&format!("SELECT count(*) {WAITING}")) == "0");
        server.wait_for_standbys("");
        assert_eq!(eventually(|| store.try_swap(&write)), Swap::Written);
    }
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_commit_whose_wait_someone_else_cancels_is_in_doubt() {
    let server = Postgres::with(&["client_min_messages = error"]);
    let pooler = PgBouncer::before(&server, 3);
    Probe::open(settings(&server.url())).put(claim(0, 1));
    server.wait_for_standbys("away");
    for (number, url) in [(1, server.url()), (2, pooler.url())] {
        let store = Probe::open(settings(&url));
        let error = thread::scope(|scope| {
            scope.spawn(|| eventually(|| server.sql(&format!("SELECT pg_cancel_backend(pid) {WAITING}")) == "t"));
            store.try_swap(&claim(number, 10)).unwrap_err()
        });
        assert!(error.may_have_landed && error.cause.contains("synchronous standby"), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_whose_caller_goes_away_is_cancelled() {
    let server = Postgres::start();
    let store = Probe::open(crate::config::StoreSettings { timeout: "1h".parse().unwrap(), ..settings(&server.url()) });
    store.put(claim(0, 1));
    on_insert(&server, "PERFORM pg_sleep(600)");
    let mut write = store.write_large(claim(1, 10));
    eventually(|| {
        assert!(store.run(async { futures_util::FutureExt::now_or_never(&mut write) }).is_none());
        connections(&server, "wait_event = 'PgSleep'") == 1
    });
    drop(write);
    eventually(|| connections(&server, "wait_event = 'PgSleep'") == 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn statements_that_ignore_cancellation_count_until_they_end() {
    let server = Postgres::start();
    Probe::open(settings(&server.url())).put(claim(0, 1));
    server.sql("CREATE TABLE released ()");
    on_insert(
        &server,
        "WHILE NOT EXISTS (SELECT FROM released) LOOP
             BEGIN PERFORM pg_sleep(0.5); EXCEPTION WHEN query_canceled THEN END;
         END LOOP",
    );
    let store = Probe::open(impatient(&server.url()));
    let write_many = || store.run(futures_util::future::join_all((1..9).map(|key| store.write_large(claim(key, 10)))));
    let (limit, stuck) = (2 * store.max_large_calls(), || connections(&server, "state = 'active'"));
    eventually(|| write_many().iter().all(Result::is_err) && stuck() == limit);
    for _ in 0..8 {
        assert!(write_many().iter().all(Result::is_err) && stuck() <= limit);
    }
    server.sql("INSERT INTO released DEFAULT VALUES");
    eventually(|| write_many().iter().all(Result::is_ok));
}
