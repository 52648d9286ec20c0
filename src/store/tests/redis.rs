use std::thread;

use super::{
    probe::{LATER, Probe, bytes, claim, id, impatient, insert, settings},
    servers::{Cluster, Redis, Sentinel, eventually},
};
use crate::{
    config,
    store::{Index, Swap, Write},
};

fn replicated(settings: config::StoreSettings) -> config::StoreSettings {
    config::StoreSettings { replicas: config::Replicas::Count(1), ..settings }
}

#[test]
#[ignore = "needs redis-server"]
fn the_first_call_after_a_restart_goes_through() {
    let server = Redis::with(&["appendonly yes", "appendfsync always"]);
    let store = Probe::open(settings(&server.url()));
    store.put(claim(1, 10));
    server.restart();
    assert_eq!(store.swap(&claim(1, 11)), Swap::Found(bytes(10)));
}

#[test]
#[ignore = "needs redis-server"]
fn a_write_that_found_no_server_is_known_not_to_have_landed() {
    let server = Redis::start();
    server.stop();
    let store = Probe::open(settings(&server.url()));
    let error = store.try_swap(&claim(1, 10)).unwrap_err();
    assert!(error.cause.contains("refused") && !error.may_have_landed, "{error}");
    server.restart();
    assert_eq!(eventually(|| store.try_swap(&claim(1, 11))), Swap::Written);
}

#[test]
#[ignore = "needs redis-server"]
fn the_first_call_after_an_idle_close_goes_through() {
    let group = Sentinel::start();
    let store = Probe::open(replicated(settings(&group.url())));
    store.put_all((0..300).map(|number| claim(number, 1)));
    group.primary().cli(&["config", "set", "timeout", "1"]);
    eventually(|| !group.primary().cli(&["client", "list"]).contains("cmd=wait"));
    store.put_all((300..600).map(|number| claim(number, 1)));
}

#[test]
#[ignore = "needs redis-server"]
fn a_write_that_timed_out_is_in_doubt_and_its_connection_is_replaced() {
    let server = Redis::start();
    let store = Probe::open(impatient(&server.url()));
    eventually(|| store.try_swap(&claim(1, 10)));
    let clients = server.cli(&["client", "list"]);
    let first = clients.lines().find(|line| line.contains("cmd=eval")).unwrap().split(" laddr").next().unwrap();

    server.signal("STOP");
    assert!(store.try_swap(&claim(2, 20)).unwrap_err().may_have_landed);
    server.signal("CONT");
    assert_eq!(eventually(|| store.try_swap(&claim(2, 20))), Swap::Written);
    eventually(|| !server.cli(&["client", "list"]).contains(first));
}

#[test]
#[ignore = "needs redis-server"]
fn a_connection_that_leads_to_a_replica_is_replaced() {
    let (server, successor) = (Redis::start(), Redis::start());
    let store = Probe::open(settings(&server.url()));
    for write in [claim(1, 10), claim(2, 20).then(21)] {
        store.read(id(0));
        server.cli(&["replicaof", "127.0.0.1", &successor.port.to_string()]);
        assert!(store.try_swap(&write).unwrap_err().cause.contains("READONLY"));
        eventually(|| !server.cli(&["client", "list"]).contains("cmd=eval"));
        server.cli(&["replicaof", "no", "one"]);
        store.put(write);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn scripts_that_were_flushed_are_loaded_again() {
    let cluster = Cluster::start();
    let store = Probe::open(settings(&cluster.url()));
    store.put_all((0..100).map(|number| claim(number, 1)));
    cluster.nodes.iter().for_each(|node| assert_eq!(node.cli(&["script", "flush"]), "OK"));
    store.put_all((100..200).map(|number| claim(number, 1)));
    assert_eq!(store.counts(), [200, 0, 0, 0]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_full_redis_replays_and_stores_outcomes_but_admits_nothing() {
    let server = Redis::start();
    let store = Probe::open(settings(&server.url()));
    let running = store.put(claim(1, 10));
    server.cli(&["config", "set", "maxmemory", "1"]);
    let error = store.try_swap(&claim(2, 20)).unwrap_err();
    assert!(error.cause.contains("OOM") && !error.may_have_landed, "{error}");
    store.put(running.then(11).announced(11));
    assert_eq!(store.swap(&claim(1, 12)), Swap::Found(bytes(11)));
    assert_eq!(store.counts(), [0, 0, 0, 1]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_value_of_the_wrong_type_is_found_and_not_replaced() {
    let server = Redis::start();
    let store = Probe::open(settings(&server.url()));
    let name = format!("idempotency:{{{:02o}}}:{}", id(1).0[0] % 64, id(1));
    server.cli(&["rpush", &name, "other"]);
    let replies = store.together([claim(1, 10), claim(2, 20), claim(1, 10).then(11)].map(|write| store.write(write)));
    let damaged = Swap::Found("".into());
    assert!(replies.iter().map(|reply| &reply.value).eq([&damaged, &Swap::Written, &damaged]), "{replies:?}");
    assert_eq!((store.read(id(1)), server.cli(&["lpop", &name])), (Some("".into()), "other".into()));
}

#[test]
#[ignore = "needs redis-server"]
fn a_write_counts_only_once_a_replica_has_it_however_often_it_is_sent() {
    let group = Sentinel::start();
    let store = Probe::open(replicated(impatient(&group.url())));
    eventually(|| store.try_swap(&claim(1, 10)));
    group.nodes[1..].iter().for_each(|replica| replica.signal("STOP"));
    for _ in 0..2 {
        assert!(store.try_swap(&claim(2, 20)).unwrap_err().may_have_landed);
    }
    assert_eq!(eventually(|| store.try_swap(&claim(1, 11))), Swap::Found(bytes(10)));
    assert!(store.try_swap(&claim(2, 21).then(22)).is_err(), "a swap gave way to a record that no replica has");
    group.nodes[1].signal("CONT");
    assert_eq!(eventually(|| store.try_swap(&claim(2, 20))), Swap::Written);
}

#[test]
#[ignore = "needs redis-server"]
fn a_slow_replica_is_waited_for_beyond_the_redis_clients_default_timeout() {
    let group = Sentinel::start();
    let store = Probe::open(replicated(settings(&group.url())));
    store.put(claim(1, 10));
    group.nodes[1..].iter().for_each(|replica| replica.signal("STOP"));
    thread::scope(|scope| {
        let write = scope.spawn(|| store.try_swap(&claim(2, 20)));
        let is_long_wait =
            |client: &str| client.contains("flags=b") && client.contains("cmd=wait") && client.contains(" idle=2 ");
        eventually(|| write.is_finished() || group.nodes[0].cli(&["client", "list"]).lines().any(is_long_wait));
        group.nodes[1].signal("CONT");
        assert_eq!(write.join().unwrap().unwrap(), Swap::Written);
    });
}

#[test]
#[ignore = "needs redis-server"]
fn the_shards_of_one_primary_share_its_pool() {
    let cluster = Cluster::replicated();
    let store = Probe::open(replicated(settings(&cluster.url())));
    (0..100).for_each(|number| _ = store.put(claim(number, 1)));
    let pooled = cluster.nodes.iter().map(|node| node.cli(&["client", "list"]).matches("cmd=wait").count());
    assert_eq!(pooled.collect::<Vec<_>>(), [1, 1, 1, 0, 0, 0]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_write_is_confirmed_by_the_node_that_its_slot_moves_to() {
    let cluster = Cluster::replicated();
    let store = Probe::open(replicated(settings(&cluster.url())));
    let first = store.put(insert(1, 10));
    let position = cluster.nodes.iter().position(|node| node.cli(&["dbsize"]) == "1").unwrap();
    let (source, target) = (&cluster.nodes[position], &cluster.nodes[(position + 1) % 3]);
    let key = source.cli(&["keys", "*"]);
    let slot = source.cli(&["cluster", "keyslot", &key]);
    let [from, to] = [source, target].map(|node| node.cli(&["cluster", "myid"]));
    assert_eq!(target.cli(&["cluster", "setslot", &slot, "importing", &from]), "OK");
    assert_eq!(source.cli(&["cluster", "setslot", &slot, "migrating", &to]), "OK");
    assert_eq!(source.cli(&["migrate", "127.0.0.1", &target.port.to_string(), &key, "0", "20000"]), "OK");

    // The source answers ASK while the slot is moving, and MOVED afterwards.
    let second = store.put(first.then(11));
    assert!(target.info("cmdstat_wait").starts_with("calls=1,"));
    for node in [target, source] {
        assert_eq!(node.cli(&["cluster", "setslot", &slot, "node", &to]), "OK");
    }
    store.put(second.then(12));
    assert!(target.info("cmdstat_wait").starts_with("calls=2,"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_primary_is_left_once_sentinel_names_another_even_if_it_still_takes_writes() {
    let group = Sentinel::start();
    let (store, old) = (Probe::open(settings(&group.url())), &group.nodes[0]);
    store.put(claim(0, 1));
    // The sentinel can then never demote it, nor close its connections.
    old.cli(&["acl", "setuser", "default", "-slaveof", "-replicaof", "-client|kill"]);
    eventually(|| group.watcher.cli(&["sentinel", "failover", "main"]) == "OK");
    let new = eventually(|| Some(group.primary()).filter(|primary| primary.port != old.port));

    let mut numbers = 1..;
    eventually(|| {
        let number = numbers.next().unwrap();
        store.try_swap(&claim(number, 1)).is_ok() && !new.cli(&["keys", &format!("*{}", id(number))]).is_empty()
    });
    assert_eq!(old.info("role"), "master");
}

#[test]
#[ignore = "needs redis-server"]
fn a_sentinel_that_disagrees_is_outvoted_and_one_that_hangs_is_not_waited_for() {
    let (stale, primary) = (Redis::start(), Redis::start());
    let sentinels = [&stale, &primary, &primary, &primary, &primary].map(Sentinel::watching);
    sentinels[1].signal("STOP");
    let url = format!("redis+sentinel://{}/main", sentinels.each_ref().map(Redis::address).join(","));
    for number in 0..5 {
        Probe::open(settings(&url)).put(insert(number, 1));
    }
    assert_eq!([stale.cli(&["dbsize"]), primary.cli(&["dbsize"])], ["0", "5"]);
}

/// Stored records depend on these names, so this test never changes.
#[test]
#[ignore = "needs redis-server"]
fn keys_are_named_as_in_every_release() {
    let server = Redis::start();
    let mut write = claim(0, 10).listed(Index::Unknown, 1).listed(Index::Due, 2);
    write.entry.id = "fd0102030405060708090a0b0c0d0e0f".parse().unwrap();
    Probe::open(settings(&server.url())).put(write.announced(3));

    let record = "idempotency:{75}:fd0102030405060708090a0b0c0d0e0f";
    let event = "idempotency:{75}:fd010203040506070000000000000003";
    assert_eq!([record, event].map(|name| server.cli(&["getrange", name, "9", "-1"])), ["record"; 2]);
    for (index, name, score) in
        [("leases", record, LATER), ("unknown", record, 1), ("due", record, 2), ("events", event, 3)]
    {
        let entries = server.cli(&["zrange", &format!("idempotency:{{75}}:{index}"), "0", "-1", "withscores"]);
        assert_eq!(entries, format!("{name}\n{score}"));
    }
    assert_eq!(server.cli(&["dbsize"]), "6");
}

#[test]
#[ignore = "needs redis-server"]
fn the_shards_that_are_up_work_on_while_one_hangs() {
    let cluster = Cluster::start();
    cluster.nodes.iter().for_each(|node| _ = node.cli(&["config", "set", "cluster-require-full-coverage", "no"]));
    let store = Probe::open(impatient(&cluster.url()));
    (0..30).for_each(|number| _ = eventually(|| store.try_swap(&claim(number, 1))));
    let lost = cluster.nodes[0].cli(&["keys", "*"]);
    let (lost, kept): (Vec<_>, Vec<_>) = (0..30).partition(|number| lost.contains(&id(*number).to_string()));

    cluster.nodes[0].signal("STOP");
    assert!(store.try_swap(&claim(lost[0], 2)).is_err());
    for number in kept {
        assert_eq!(eventually(|| store.try_swap(&claim(number, 1).then(2))), Swap::Written);
    }
    cluster.nodes[0].signal("CONT");
    assert_eq!(eventually(|| store.try_swap(&claim(lost[0], 3))), Swap::Found(bytes(1)));
}

#[test]
#[ignore = "needs redis-server"]
fn one_evicting_node_in_a_cluster_is_warned_of() {
    let cluster = Cluster::start();
    cluster.nodes.iter().for_each(|node| assert_eq!(node.cli(&["config", "set", "appendonly", "yes"]), "OK"));
    cluster.nodes[2].cli(&["config", "set", "maxmemory-policy", "allkeys-lru"]);
    let store = Probe::open(settings(&cluster.url()));
    let warnings = store.run(store.warnings()).unwrap();
    assert!(warnings.len() == 1 && warnings[0].contains("allkeys-lru"), "{warnings:?}");
}

#[test]
#[ignore = "needs redis-server"]
fn only_the_shards_of_an_evicting_node_refuse_claims() {
    let cluster = Cluster::start();
    cluster.nodes[2].cli(&["config", "set", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru"]);
    let store = Probe::open(settings(&cluster.url()));
    let refused = (0..60).filter_map(|number| store.try_swap(&Write { room: Some(1), ..claim(number, 1) }).err());
    let refused = Vec::from_iter(refused.map(|error| error.cause.contains("allkeys-lru") && !error.may_have_landed));
    assert!((1..60).contains(&refused.len()) && !refused.contains(&false), "{refused:?}");
    assert_eq!(cluster.nodes[2].cli(&["dbsize"]), "0");
}

#[test]
#[ignore = "needs redis-server"]
fn a_write_survives_a_restart_while_there_is_an_append_only_file_or_a_replica_that_answers() {
    let server = Redis::start();
    let store = Probe::open(settings(&server.url()));
    // Writes are what keeps the answer fresh.
    let becomes =
        |survives| eventually(|| store.try_swap(&insert(1, 1)).is_ok() && store.survives_restart() == survives);
    becomes(false);
    let replica = Redis::with(&[&format!("replicaof 127.0.0.1 {}", server.port)]);
    becomes(true);
    replica.signal("STOP");
    becomes(false);
    server.cli(&["config", "set", "appendonly", "yes"]);
    becomes(true);
}

#[test]
#[ignore = "needs redis-server"]
fn a_server_that_refuses_wait_has_no_replica() {
    let server = Redis::with(&[r#"rename-command WAIT """#]);
    let _replica = Redis::with(&[&format!("replicaof 127.0.0.1 {}", server.port)]);
    eventually(|| server.info("slave0").contains("online"));
    let store = Probe::open(settings(&server.url()));
    store.put(claim(1, 10));
    assert!(!store.survives_restart());
}

/// Stored queues depend on these names, so this test never changes.
#[test]
#[ignore = "needs redis-server"]
fn a_queues_keys_keep_their_names() {
    let server = Redis::start();
    let mut write = insert(0, 10).queued(5);
    write.entry.id = "fd0102030405060708090a0b0c0d0e0f".parse().unwrap();
    Probe::open(settings(&server.url())).put(write);

    for list in ["ready", "open"] {
        let name = format!("idempotency:{{75}}:queue:f0f0f0f0f0f0f0f0:{list}");
        let entries = server.cli(&["zrange", &name, "0", "-1", "withscores"]);
        assert_eq!(entries, "idempotency:{75}:fd0102030405060708090a0b0c0d0e0f\n5");
    }
    assert_eq!(server.cli(&["dbsize"]), "3");
}
