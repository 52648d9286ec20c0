//! What only one kind of store has to get right in a scan.

use rusqlite::Connection;

use super::{
    probe::{HOUR, Probe, id, insert, settings},
    scans::MANY,
    servers::{Cluster, Postgres, Redis, Sentinel, eventually},
};
use crate::{
    config,
    store::{MAX_SCANNED, ScanCursor, ScanPage, ScanPurpose},
};

#[track_caller]
fn assert_fails(store: &Probe, from: Option<ScanCursor>, cause: &str) {
    let error = store.try_scan(from, |_| ()).map(|all| all.len()).unwrap_err();
    assert!(error.cause.contains(cause), "{error}");
}

#[test]
fn sqlite_is_scanned_beside_a_writer_but_not_across_a_vacuum() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    let store = Probe::open(settings(&format!("sqlite:{}", path.display())));
    let (from, other) = (store.begin_scan(), Connection::open(path).unwrap());
    other.execute_batch("BEGIN IMMEDIATE; DELETE FROM records").unwrap();
    assert_eq!(store.scan_all().len(), MANY as usize);
    other.execute_batch("ROLLBACK; VACUUM").unwrap();
    assert_fails(&store, from, "rebuilt");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_is_scanned_across_a_restart_and_past_expired_rows() {
    let server = Postgres::start();
    let store = Probe::open(settings(&server.url()));
    store.put_all((0..MANY).map(|number| insert(number, 1)));
    // They come first, and fill more than a page.
    server.sql(&format!(
        r"INSERT INTO oncegate_records (id, version, expires_at, bytes)
          SELECT '\x0000000000000000'::bytea || int8send(n), 1, 1, ''::bytea FROM generate_series(-{MANY}, -1::bigint) n"
    ));
    let ScanPage { entries, next } = store.run(store.scan(None, ScanPurpose::Copy)).unwrap();
    assert!(entries.len() < MAX_SCANNED && next.is_some());

    server.restart();
    let rest = store.another().try_scan(next, |_| ()).unwrap();
    assert_eq!(entries.len() + rest.len(), MANY as usize);
}

#[test]
#[ignore = "needs redis-server"]
fn a_prefix_is_no_pattern_and_other_keys_are_left_out() {
    let server = Redis::start();
    let prefixes = ["a*", "a?", "a[bc]", "ab", "a\\b", "a\\", "abcache:", "é", ""];
    let stores =
        prefixes.map(|prefix| Probe::open(config::StoreSettings { prefix: prefix.into(), ..settings(&server.url()) }));
    stores.iter().zip(0..).for_each(|(store, number)| _ = store.put(insert(number, 1)));
    for name in ["ab{00}:note".into(), format!("ab{{99}}:{}", id(20)), format!("ab{{00}}:x{}", id(21))] {
        server.cli(&["set", &name, "other"]);
    }
    for (store, number) in stores.iter().zip(0..) {
        assert_eq!(Vec::from_iter(store.scan_all().into_keys()), [id(number)]);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_key_of_the_wrong_type_with_no_expiry_is_given_as_lasting_damage() {
    let server = Redis::start();
    server.cli(&["rpush", &format!("idempotency:{{{:02o}}}:{}", id(1).0[0] % 64, id(1)), "other"]);
    let scanned = Probe::open(settings(&server.url())).scan_all();
    assert!(scanned[&id(1)].bytes.is_empty() && scanned[&id(1)].ttl > HOUR * 24 * 365);
}

#[test]
#[ignore = "needs redis-server"]
fn a_scan_outlives_its_connection_but_not_its_redis() {
    let server = Redis::start();
    let store = Probe::open(settings(&server.url()));
    let from = store.begin_scan();
    server.cli(&["client", "kill", "type", "normal"]);
    assert!(!store.try_scan(from.clone(), |_| ()).unwrap().is_empty());

    server.cli(&["save"]);
    server.restart();
    assert_fails(&store, from, "restarted");
    assert_eq!(store.scan_all().len(), MANY as usize);
}

#[test]
#[ignore = "needs redis-server"]
fn a_scan_fails_across_a_failover_and_on_a_replica() {
    let group = Sentinel::start();
    let (store, old) = (Probe::open(settings(&group.url())), &group.nodes[0]);
    let from = store.begin_scan();
    eventually(|| group.nodes.iter().all(|node| node.cli(&["dbsize"]) == old.cli(&["dbsize"])));
    assert_fails(&Probe::open(settings(&group.nodes[1].url())), None, "replica");

    eventually(|| group.watcher.cli(&["sentinel", "failover", "main"]) == "OK");
    // Until most sentinels name its successor, the old primary is scanned, and it has every entry.
    let go_on = || store.another().try_scan(from.clone(), |_| ());
    eventually(|| go_on().is_err_and(|error| error.cause.contains("failed over")));
    assert_eq!(store.another().scan_all().len(), MANY as usize);
}

#[test]
#[ignore = "needs redis-server"]
fn a_scan_fails_rather_than_miss_a_slot_that_moves() {
    let cluster = Cluster::start();
    let store = Probe::open(settings(&cluster.url()));
    let from = store.begin_scan();
    // A scan begins with the node that has the first shard.
    let keys_at = |node: &Redis| node.cli(&["keys", "idempotency:{00}:*"]);
    let position = cluster.nodes.iter().position(|node| !keys_at(node).is_empty()).unwrap();
    let (source, target) = (&cluster.nodes[position], &cluster.nodes[(position + 1) % 3]);
    let (keys, slot) = (keys_at(source), source.cli(&["cluster", "keyslot", "00"]));
    let [old, new] = [source, target].map(|node| node.cli(&["cluster", "myid"]));
    assert_eq!(target.cli(&["cluster", "setslot", &slot, "importing", &old]), "OK");
    assert_eq!(source.cli(&["cluster", "setslot", &slot, "migrating", &new]), "OK");
    let port = target.port.to_string();
    let migrate = ["migrate", "127.0.0.1", &port, "", "0", "20000", "keys"];
    assert_eq!(source.cli(&Vec::from_iter(migrate.into_iter().chain(keys.lines()))), "OK");
    assert_fails(&store, from.clone(), "resharded");
    assert_fails(&store, None, "resharded");

    for node in [target, source] {
        assert_eq!(node.cli(&["cluster", "setslot", &slot, "node", &new]), "OK");
    }
    assert_fails(&store, from, "could miss");
    assert_eq!(store.scan_all().len(), MANY as usize);
}
