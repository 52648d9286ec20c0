//! One suite that every store must pass, and then what only one kind of store has to get right.

mod indexes;
mod mysql;
mod postgres;
mod postgres_connections;
mod postgres_tls;
mod probe;
mod queues;
mod records;
mod redis;
mod scan_faults;
mod scans;
#[path = "../../../tests/support/servers/mod.rs"]
mod servers;
mod sqlite;

use self::{
    probe::{Probe, settings},
    servers::{Cluster, MySql, Postgres, Redis, Sentinel},
};
use crate::config;

const SUITE: &[fn(&Probe)] = &[
    records::the_first_insert_wins,
    records::a_claim_and_its_companion_are_written_together_or_not_at_all,
    records::a_swap_needs_the_version_that_is_stored,
    records::a_write_lands_either_way_and_is_vouched_for_only_by_its_own_witness,
    records::a_swap_writes_where_the_record_is_gone,
    records::a_write_repeated_is_written_once,
    records::an_expired_record_is_absent,
    records::each_write_sets_the_ttl_anew,
    records::a_ttl_is_set_only_where_the_bytes_are_the_same,
    records::bytes_come_back_as_they_went_in,
    records::a_batch_reports_a_large_record_and_serves_the_rest,
    records::replies_carry_the_time,
    records::one_of_many_racing_writers_wins,
    records::calls_made_together_each_get_their_own_reply,
    indexes::a_write_moves_its_entry_between_indexes,
    indexes::pages_give_every_entry_once_and_in_order,
    indexes::due_work_goes_to_one_taker,
    indexes::work_that_was_taken_falls_due_again,
    indexes::only_an_expired_record_is_forgotten,
    indexes::an_event_is_stored_only_with_its_write,
    queues::an_attachment_is_stored_replaced_and_deleted_only_with_its_write,
    queues::a_large_attachment_goes_with_a_small_entry,
    queues::a_write_moves_its_entry_between_a_queues_lists,
    queues::a_queues_pages_give_every_entry_once_and_in_order,
    queues::a_queue_is_counted_with_its_large_requests,
    queues::only_the_winner_of_a_race_is_listed_and_has_its_attachment,
    scans::a_scan_gives_what_is_live_with_its_time_left_and_its_places,
    scans::a_scan_misses_nothing_while_the_store_changes,
    scans::another_gateway_can_go_on_with_a_scan,
    scans::large_records_make_short_pages,
    scans::a_search_reads_every_record_whole_whatever_its_size,
    scans::a_bad_cursor_is_an_error,
];

/// `empty` gives the settings of a store with nothing in it, for the case with that number.
fn pass_the_suite(empty: impl Fn(usize) -> config::StoreSettings) {
    for (number, case) in SUITE.iter().enumerate() {
        let store = Probe::open(empty(number));
        // The tests' Redis keeps nothing on disk.
        let warnings = store.run(store.warnings()).unwrap();
        assert!(warnings.iter().all(|warning| warning.ends_with("set appendonly yes")), "{warnings:?}");
        case(&store);
    }
}

fn redis_passes_the_suite(url: &str, replicas: u32) {
    let replicas = config::Replicas::Count(replicas);
    pass_the_suite(|case| config::StoreSettings { prefix: format!("case-{case}:"), replicas, ..settings(url) });
}

#[test]
fn the_suite_passes_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    pass_the_suite(|case| settings(&format!("sqlite:{}/{case}.db", folder.path().display())));
}

#[test]
#[ignore = "needs redis-server"]
fn the_suite_passes_on_redis() {
    redis_passes_the_suite(&Redis::start().url(), 0);
}

#[test]
#[ignore = "needs valkey-server"]
fn the_suite_passes_on_valkey() {
    redis_passes_the_suite(&Redis::valkey().url(), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn the_suite_passes_on_sentinel() {
    redis_passes_the_suite(&Sentinel::start().url(), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn the_suite_passes_on_sentinel_with_replicas() {
    redis_passes_the_suite(&Sentinel::start().url(), 2);
}

#[test]
#[ignore = "needs redis-server"]
fn the_suite_passes_on_a_cluster() {
    redis_passes_the_suite(&Cluster::start().url(), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn the_suite_passes_on_a_cluster_with_replicas() {
    redis_passes_the_suite(&Cluster::replicated().url(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_suite_passes_on_postgres() {
    let server = Postgres::start();
    pass_the_suite(|case| {
        server.sql(&format!("CREATE SCHEMA case_{case}"));
        settings(&format!("{}?options=-csearch_path%3Dcase_{case}", server.url()))
    });
}

#[test]
#[ignore = "needs MariaDB"]
fn the_suite_passes_on_mysql() {
    let server = MySql::start();
    // Defaults that a server may have, and that the store must not depend on.
    server.sql(
        "SET GLOBAL autocommit = 0, time_zone = '+05:30', sql_select_limit = 1, sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES';
         SET GLOBAL TRANSACTION ISOLATION LEVEL SERIALIZABLE",
    );
    pass_the_suite(|case| {
        server.sql(&format!("CREATE DATABASE case_{case}; GRANT ALL ON case_{case}.* TO gate@'127.0.0.1'"));
        settings(&format!("{}case_{case}", server.url().trim_end_matches("gate")))
    });
}
