use super::{
    indexes,
    probe::{BRIEF, Probe, bytes, claim, id, impatient, insert, settings},
    queues,
    servers::{MySql, PASSWORD, USER, eventually},
};
use crate::{
    operation::Token,
    store::{Index, Swap},
};

const SESSIONS: &str = "FROM information_schema.processlist WHERE user = 'gate'";

fn lock(number: u64) -> String {
    format!("SELECT version FROM oncegate_records WHERE id = X'{}' FOR UPDATE", id(number))
}

#[test]
#[ignore = "needs MariaDB"]
fn gateways_that_start_together_make_one_schema() {
    let server = MySql::start();
    for _ in 0..3 {
        let first = Probe::open(settings(&server.url()));
        let gateways: Vec<_> = (0..12).map(|_| first.another()).collect();
        let replies =
            first.together(gateways.iter().zip(1..).map(|(gateway, version)| gateway.write(claim(1, version))));
        assert_eq!(replies.iter().filter(|reply| reply.value == Swap::Written).count(), 1);
        assert_eq!(server.sql("SELECT version FROM oncegate_schema"), "1");
        server.sql("DROP TABLE oncegate_schema, oncegate_records");
    }
    server.sql("CREATE TABLE oncegate_schema AS SELECT 2 AS version");
    let error = Probe::open(settings(&server.url())).try_swap(&claim(1, 10)).unwrap_err();
    assert!(error.cause.contains("schema version 2") && !error.may_have_landed, "{error}");
}

/// Databases in use have these columns, so this test changes only together with a migration.
#[test]
#[ignore = "needs MariaDB"]
fn rows_are_laid_out_as_in_every_release() {
    let server = MySql::start();
    let write = claim(1, 10).then(11).listed(Index::Leases, 1).listed(Index::Unknown, 2).listed(Index::Due, 3);
    Probe::open(settings(&server.url())).put(write.listed(Index::Events, 4));
    let row = server.sql(
        "SELECT lower(hex(id)), version, replaces, abs(expires_at / 1000 - unix_timestamp() - 3600) < 600,
                lease_until, unknown_since, due_at, deliver_at, lower(hex(bytes)), size FROM oncegate_records",
    );
    assert_eq!(row, format!("{}|11|10|1|1|2|3|4|{}|15", id(1), hex::encode(bytes(11))));
}

#[test]
#[ignore = "needs MariaDB"]
fn a_user_that_may_create_nothing_uses_the_tables_that_are_there() {
    let server = MySql::start();
    Probe::open(settings(&server.url())).put_all([claim(1, 10), claim(2, 20).lasting(BRIEF)]);
    server.sql(
        "CREATE USER modest@localhost; GRANT SELECT ON oncegate_schema TO modest@localhost;
         GRANT SELECT, INSERT, UPDATE, DELETE ON oncegate_records TO modest@localhost",
    );
    let store = Probe::open(settings(&format!("mysql://modest@localhost/gate?socket={}", server.socket().display())));
    store.put(claim(1, 10).then(11).announced(11));
    assert_eq!(store.run(store.take(Index::Events, BRIEF)).unwrap().len(), 1);
    eventually(|| !store.run(store.purge()).unwrap() && server.sql("SELECT count(*) FROM oncegate_records") == "2");
}

#[test]
#[ignore = "needs MariaDB"]
fn purging_goes_in_batches_and_spares_the_living() {
    let server = MySql::start();
    let rows = || server.sql("SELECT count(*) FROM oncegate_records").parse().unwrap();
    indexes::purging_goes_in_batches_and_spares_the_living(&Probe::open(settings(&server.url())), rows);
}

#[test]
#[ignore = "needs MariaDB"]
fn writes_made_together_share_commits_and_outlast_a_crash() {
    let server = MySql::start();
    let store = Probe::open(settings(&server.url()));
    store.put_all((0..500).map(|number| claim(number, 10)));
    let commits = server.sql("SHOW GLOBAL STATUS LIKE 'Com_commit'");
    assert!((4..100).contains(&commits.trim_start_matches("Com_commit|").parse().unwrap()), "{commits}");
    store.put(claim(1, 10).then(11));
    server.stop();
    assert!(store.try_swap(&claim(500, 30)).is_err());
    server.restart();
    assert_eq!([store.read(id(1)), store.read(id(499))], [Some(bytes(11)), Some(bytes(10))]);
}

#[test]
#[ignore = "needs MariaDB"]
fn a_write_made_again_does_not_bring_back_its_delivered_event() {
    let server = MySql::start();
    let store = Probe::open(settings(&server.url()));
    let (write, event) = (store.put(insert(1, 10).announced(11)), id(1).of_event(Token(11)));
    assert_eq!(server.sql(&format!("DELETE FROM oncegate_records WHERE id = X'{event}'; SELECT row_count()")), "1");
    store.put(write);
    assert_eq!(store.read(event), None);
}

#[test]
#[ignore = "needs MariaDB"]
fn a_batch_that_loses_a_deadlock_is_sent_again() {
    let server = MySql::start();
    let store = Probe::open(settings(&server.url()));
    store.put_all([claim(1, 10), claim(2, 20)]);
    // The write locks its record and then its event's row. InnoDB undoes the transaction that has changed less.
    let event = id(1).of_event(Token(11));
    let rival = server.hold(&format!(
        "CREATE TABLE ballast (n INT); BEGIN; INSERT INTO ballast SELECT 1 FROM information_schema.collations;
         INSERT INTO oncegate_records (id, version, expires_at, bytes) VALUES (X'{event}', 0, 0, '')"
    ));
    std::thread::scope(|scope| {
        scope.spawn(|| store.put(claim(1, 10).then(11).announced(11)));
        eventually(|| server.sql(&format!("SELECT count(*) {SESSIONS} AND info LIKE '%WHERE @stored%'")) == "1");
        assert!(rival.finish(&format!("{}; ROLLBACK", lock(1))));
    });
    assert!(server.sql("SHOW ENGINE INNODB STATUS").contains("LATEST DETECTED DEADLOCK"));
    assert_eq!([store.read(id(1)), store.read(event)], [Some(bytes(11)), Some(bytes(11))]);
}

#[test]
#[ignore = "needs MariaDB"]
fn a_write_that_timed_out_is_in_doubt_and_the_next_goes_through() {
    let server = MySql::start();
    Probe::open(settings(&server.url())).put(claim(1, 10));
    let (store, rival) = (Probe::open(impatient(&server.url())), server.hold(&format!("BEGIN; {}", lock(1))));
    eventually(|| store.try_swap(&claim(1, 10).then(11)).unwrap_err().may_have_landed);
    assert_eq!(eventually(|| store.try_swap(&claim(2, 20))), Swap::Written);
    assert_eq!(eventually(|| store.run(store.get(id(1)))).value, Some(bytes(10)));
    drop(rival);
    assert_eq!(eventually(|| store.try_swap(&claim(1, 10).then(11))), Swap::Written);
}

#[test]
#[ignore = "needs MariaDB"]
fn statements_that_were_given_up_on_count_against_the_connections() {
    let server = MySql::start();
    Probe::open(settings(&server.url())).put(claim(0, 10));
    // No timeout ends this wait, as none ends a commit's wait for a replica.
    server.sql(
        "CREATE DEFINER = gate@'127.0.0.1' TRIGGER stall BEFORE INSERT ON oncegate_records FOR EACH ROW
         DO get_lock('stall', 600), release_lock('stall')",
    );
    let (store, stall) = (Probe::open(impatient(&server.url())), server.hold("DO get_lock('stall', 0)"));
    let stalled = || server.sql("SELECT count(*) FROM information_schema.processlist WHERE state = 'User lock'");
    eventually(|| store.try_swap(&claim(1, 10)).is_err() && stalled() == "8");
    for _ in 0..6 {
        assert!(!store.try_swap(&claim(2, 20)).unwrap_err().may_have_landed);
        assert_eq!(stalled(), "8");
    }
    drop(stall);
    assert_eq!(eventually(|| store.try_swap(&claim(2, 21))), Swap::Written);
}

#[test]
#[ignore = "needs MariaDB"]
fn a_record_above_the_packet_limit_fails_alone_and_names_the_limit() {
    let server = MySql::with(&["--max-allowed-packet=4M"]);
    let store = Probe::open(settings(&server.url()));
    let error = store.run(store.write_large(insert(1, 10).holding(vec![1; 4 << 20].into()))).unwrap_err();
    assert!(error.cause.contains("max_allowed_packet"), "{error}");
    assert_eq!(
        store.run(store.write_large(insert(1, 11).holding(vec![1; 2 << 20].into()))).unwrap().value,
        Swap::Written
    );
}

#[test]
#[ignore = "needs MariaDB"]
fn settings_that_can_lose_a_write_are_warned_of() {
    let options =
        ["--innodb-flush-log-at-trx-commit=2", "--log-bin=binary", "--sync-binlog=0", "--max-allowed-packet=1M"];
    let server = MySql::with(&options);
    let store = Probe::open(settings(&server.url()));
    store.put(claim(1, 10).announced(11));
    let warnings = store.run(store.warnings()).unwrap();
    let names = ["innodb_flush_log_at_trx_commit", "sync_binlog", "max_allowed_packet"];
    assert!(warnings.len() == 3 && warnings.iter().zip(names).all(|(text, name)| text.contains(name)), "{warnings:?}");
}

#[test]
#[ignore = "needs MariaDB"]
fn a_way_to_log_in_that_is_not_supported_is_an_error() {
    let server = MySql::start();
    let method = match server.is_mariadb() {
        true => format!(
            "INSTALL SONAME 'auth_ed25519'; ALTER USER {USER}@'127.0.0.1' IDENTIFIED VIA ed25519 USING password('{PASSWORD}')"
        ),
        false => format!("ALTER USER {USER}@'127.0.0.1' IDENTIFIED WITH sha256_password BY '{PASSWORD}'"),
    };
    server.sql(&method);
    let error = Probe::open(settings(&server.url())).try_swap(&claim(1, 10)).unwrap_err();
    assert!(error.cause.contains("_password") && !error.may_have_landed, "{error}");
}

#[test]
#[ignore = "needs MariaDB"]
fn the_tables_come_with_the_first_queue_and_have_their_own_version() {
    let server = MySql::start();
    queues::the_tables_come_with_the_first_queue_and_have_their_own_version(
        &Probe::open(settings(&server.url())),
        || !server.sql("SHOW TABLES LIKE 'oncegate_queue%'").is_empty(),
        || _ = server.sql("UPDATE oncegate_queue_schema SET version = 2"),
    );
}
