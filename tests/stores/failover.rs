//! Sentinel, Cluster and `store.replicas`.

use crate::{
    churn::churn,
    support::{
        Gateway, Rig, eventually, json,
        servers::{Cluster, Sentinel},
        together,
    },
};

/// With a timeout short enough to give up on a node that hangs.
fn waiting_for_a_replica(rig: &Rig) -> Gateway {
    rig.gateway(json!({"store": {"replicas": 1, "timeout": "2s"}}))
}

fn pair(rig: &Rig) -> [Gateway; 2] {
    [(); 2].map(|()| waiting_for_a_replica(rig))
}

#[test]
#[ignore = "needs redis-server"]
fn a_primary_that_dies_under_sentinel_runs_nothing_twice() {
    let group = Sentinel::start();
    let rig = Rig::on(&group.url());
    churn(&rig, &pair(&rig), || group.nodes[0].stop());
}

#[test]
#[ignore = "needs redis-server"]
fn a_primary_that_hangs_and_wakes_after_it_was_replaced_runs_nothing_twice() {
    let group = Sentinel::start();
    let (rig, old) = (Rig::on(&group.url()), &group.nodes[0]);
    churn(&rig, &pair(&rig), || {
        old.signal("STOP");
        eventually(|| group.primary().port != old.port && group.primary().info("connected_slaves") == "1");
        old.signal("CONT");
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_planned_switch_in_a_cluster_runs_nothing_twice_even_without_replicas_to_wait_for() {
    let cluster = Cluster::replicated();
    let rig = Rig::on(&cluster.url());
    churn(&rig, &[(); 2].map(|()| rig.gateway(json!({"store": {"replicas": 0}}))), || {
        assert_eq!(cluster.nodes[3].cli(&["cluster", "failover"]), "OK");
        eventually(|| cluster.nodes[3].info("role") == "master");
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_claim_is_not_forwarded_before_a_replica_has_it() {
    let group = Sentinel::start();
    let rig = Rig::on(&group.url());
    let gate = waiting_for_a_replica(&rig);
    eventually(|| gate.post("done").replayed());
    group.nodes[1..].iter().for_each(|replica| replica.signal("STOP"));
    assert_eq!([gate.post("k").outcome(), gate.post("done").outcome()], ["503 store_unavailable", "201 replayed"]);
    assert!([409, 503].contains(&gate.post("k").status()));
    assert_eq!((gate.admin("/readyz/store").status(), rig.backend.count()), (503, 1));

    group.nodes[1].signal("CONT");
    eventually(|| gate.post("k").replayed());
    assert_eq!(rig.backend.count(), 2);
}

#[test]
#[ignore = "needs redis-server"]
fn a_cluster_spreads_records_and_runs_nothing_twice_when_a_primary_dies() {
    let cluster = Cluster::replicated();
    let rig = Rig::on(&cluster.url());
    let gates = pair(&rig);
    together(4, |client| (0..50).for_each(|key| eventually(|| gates[0].post(&format!("{client}-{key}")).replayed())));
    assert!(cluster.nodes.iter().all(|node| node.cli(&["dbsize"]).parse::<u32>().unwrap() > 40));

    churn(&rig, &gates, || {
        cluster.nodes[0].stop();
        eventually(|| cluster.nodes[3].info("role") == "master");
        cluster.nodes[0].restart();
    });
}

#[test]
#[ignore = "needs redis-server"]
fn by_default_claims_wait_for_a_replica_and_go_on_without_only_while_the_sentinels_agree() {
    let group = Sentinel::start();
    let (rig, replicas) = (Rig::on(&group.url()), &group.nodes[1..]);
    let gate = rig.gateway(json!({"store": {"timeout": "2s"}}));
    let refuses = |key| assert_eq!(gate.post(key).outcome(), "503 store_unavailable");
    replicas.iter().for_each(|replica| replica.signal("STOP"));
    refuses("at first");
    gate.wait_for_log("claims go on without one");
    eventually(|| gate.post("alone").replayed());

    group.watcher.stop();
    gate.wait_for_log("a sentinel cannot be asked");
    refuses("cut off");
    assert_eq!(rig.backend.count(), 1);

    replicas[0].signal("CONT");
    gate.wait_for_log("a Redis replica answers again");
    eventually(|| gate.post("again").replayed());
}
