use super::{
    indexes,
    probe::{Probe, bytes, claim, id, impatient, settings},
    queues,
    servers::{Postgres, eventually},
};
use crate::store::{Index, Swap};

#[test]
#[ignore = "needs PostgreSQL"]
fn gateways_that_start_together_make_one_schema() {
    let server = Postgres::start();
    for _ in 0..3 {
        let first = Probe::open(settings(&server.url()));
        let gateways: Vec<_> = (0..12).map(|_| first.another()).collect();
        let replies =
            first.together(gateways.iter().zip(1..).map(|(gateway, version)| gateway.write(claim(1, version))));
        assert_eq!(replies.iter().filter(|reply| reply.value == Swap::Written).count(), 1);
        assert_eq!(server.sql("SELECT version FROM oncegate_schema"), "1");
        server.sql("DROP TABLE oncegate_schema, oncegate_records");
    }
}

/// Databases in use have these columns, so this test changes only together with a migration.
#[test]
#[ignore = "needs PostgreSQL"]
fn rows_are_laid_out_as_in_every_release() {
    let server = Postgres::start();
    let write = claim(1, 10).then(11).listed(Index::Leases, 1).listed(Index::Unknown, 2).listed(Index::Due, 3);
    Probe::open(settings(&server.url())).put(write.listed(Index::Events, 4));
    let row = server.sql(
        "SELECT id, version, replaces, round(expires_at / 3.6e6 - extract(epoch FROM now()) / 3600),
                lease_until, unknown_since, due_at, deliver_at, bytes FROM oncegate_records",
    );
    assert_eq!(row, format!(r"\x{}|11|10|1|1|2|3|4|\x{}", id(1), hex::encode(bytes(11))));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_newer_schema_is_refused() {
    let server = Postgres::start();
    server.sql("CREATE TABLE oncegate_schema AS SELECT 2 AS version");
    let error = Probe::open(settings(&server.url())).try_swap(&claim(1, 10)).unwrap_err();
    assert!(error.cause.contains("schema version 2") && !error.may_have_landed, "{error}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_role_that_may_create_nothing_uses_the_tables_that_are_there() {
    let server = Postgres::start();
    Probe::open(settings(&server.url())).put(claim(1, 10));
    server.sql(
        "CREATE ROLE modest LOGIN; GRANT SELECT ON oncegate_schema TO modest;
         GRANT SELECT, INSERT, UPDATE, DELETE ON oncegate_records TO modest",
    );
    let store = Probe::open(settings(&server.url().replace("//gate@", "//modest@")));
    store.put(claim(1, 10).then(11).announced(11));
    assert!(!store.run(store.purge()).unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn purging_goes_in_batches_and_spares_the_living() {
    let server = Postgres::start();
    let rows = || server.sql("SELECT count(*) FROM oncegate_records").parse().unwrap();
    indexes::purging_goes_in_batches_and_spares_the_living(&Probe::open(settings(&server.url())), rows);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_outlasts_a_crash_even_where_commits_are_asynchronous() {
    let server = Postgres::with(&["synchronous_commit = off", "wal_writer_delay = 10s"]);
    let store = Probe::open(settings(&server.url()));
    store.put_all([claim(1, 10), claim(2, 20)]);
    store.put(claim(1, 10).then(11));
    server.stop();
    assert!(store.try_swap(&claim(3, 30)).is_err());
    server.restart();
    assert_eq!([store.read(id(1)), store.read(id(2))], [Some(bytes(11)), Some(bytes(20))]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_that_timed_out_is_in_doubt_and_the_next_goes_through() {
    let server = Postgres::start();
    Probe::open(settings(&server.url())).put(claim(1, 10));
    server.sql(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(60); RETURN NEW; END';
         CREATE TRIGGER stall BEFORE INSERT ON oncegate_records FOR EACH ROW WHEN (NEW.version = 20) EXECUTE FUNCTION stall()",
    );
    let store = Probe::open(impatient(&server.url()));
    eventually(|| store.try_swap(&claim(2, 20)).unwrap_err().may_have_landed);
    assert_eq!(eventually(|| store.try_swap(&claim(2, 21))), Swap::Written);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn running_without_fsync_is_warned_of() {
    let server = Postgres::with(&["fsync = off"]);
    let store = Probe::open(settings(&server.url()));
    assert!(store.run(store.warnings()).unwrap()[0].contains("fsync off"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_tables_come_with_the_first_queue_and_have_their_own_version() {
    let server = Postgres::start();
    queues::the_tables_come_with_the_first_queue_and_have_their_own_version(
        &Probe::open(settings(&server.url())),
        || server.sql("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'oncegate_queue%'") != "0",
        || _ = server.sql("UPDATE oncegate_queue_schema SET version = 2"),
    );
}
