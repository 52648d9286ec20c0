//! Redis under Sentinel, and Redis Cluster.

use std::path::Path;

use super::{
    Certificates, PASSWORD, Redis, USER, eventually, free_port,
    redis::{ADMIN_PASSWORD, Flavor},
};

/// How long a node may be silent before it is replaced, in ms. Any shorter, and a busy machine causes failovers.
const SILENCE: u32 = 3000;
/// The least that a gateway's user needs on a sentinel, as `docs/stores.md` gives it.
pub const SENTINEL_PERMISSIONS: &str = "+sentinel|masters +sentinel|get-master-addr-by-name";

/// A primary, two replicas and one sentinel.
pub struct Sentinel {
    pub watcher: Redis,
    /// The first begins as the primary.
    pub nodes: Vec<Redis>,
}

impl Sentinel {
    pub fn start() -> Sentinel {
        Sentinel::create(&Flavor::PLAIN)
    }

    pub fn secured() -> Sentinel {
        Sentinel::create(&Flavor::secured())
    }

    pub fn self_signed() -> Sentinel {
        Sentinel::create(&Flavor::with_tls(Certificates::self_signed()))
    }

    fn create(flavor: &Flavor) -> Sentinel {
        let mut nodes = vec![Redis::node(flavor, &[])];
        let port = nodes[0].port;
        nodes.extend([(); 2].map(|()| Redis::node(flavor, &[&format!("replicaof 127.0.0.1 {port}")])));
        // A new replica is sent writes only once it has acknowledged its first copy.
        nodes[0].cli(&["set", "warm", "1"]);
        eventually(|| nodes.iter().all(|node| node.cli(&["get", "warm"]) == "1"));
        nodes[0].cli(&["del", "warm"]);
        eventually(|| nodes.iter().all(|node| node.cli(&["dbsize"]) == "0"));

        let mut lines = format!(
            "sentinel monitor main 127.0.0.1 {port} 1
             sentinel down-after-milliseconds main {SILENCE}
             sentinel failover-timeout main 5000\n"
        );
        if flavor.certificates.is_some() {
            lines += &format!(
                "sentinel auth-pass main {ADMIN_PASSWORD}
                 user {USER} on >{PASSWORD} {SENTINEL_PERMISSIONS}"
            );
        }
        let watcher = Redis::create(flavor, true, &lines);
        eventually(|| watcher.cli(&["sentinel", "replicas", "main"]).matches("master-link-status\nok").count() == 2);
        Sentinel { watcher, nodes }
    }

    /// A sentinel on its own, which names `node` whatever happens.
    pub fn watching(node: &Redis) -> Redis {
        Redis::create(&Flavor::PLAIN, true, &format!("sentinel monitor main 127.0.0.1 {} 9", node.port))
    }

    /// A sentinel that takes `node` for dead if it wants a password, and whose peers never answer its call for votes.
    pub fn cut_off(node: &Redis) -> Redis {
        let peer = |name: &str| format!("sentinel known-sentinel main 127.0.0.1 {} {}\n", free_port(), name.repeat(40));
        let lines = format!(
            "sentinel monitor main 127.0.0.1 {} 1\nsentinel down-after-milliseconds main 100\n{}{}",
            node.port,
            peer("a"),
            peer("b")
        );
        Redis::create(&Flavor::PLAIN, true, &lines)
    }

    pub fn url(&self) -> String {
        self.watcher.group_url("+sentinel", std::slice::from_ref(&self.watcher)) + "/main"
    }

    pub fn ca_file(&self) -> Option<&Path> {
        self.watcher.ca_file()
    }

    /// The node that the sentinel names just now.
    pub fn primary(&self) -> &Redis {
        let address = self.watcher.cli(&["sentinel", "get-master-addr-by-name", "main"]).replace('\n', ":");
        self.nodes.iter().find(|node| node.address() == address).expect("the sentinel names no node of ours")
    }
}

pub struct Cluster {
    /// Three primaries, then their replicas in the same order.
    pub nodes: Vec<Redis>,
}

impl Cluster {
    pub fn start() -> Cluster {
        Cluster::create(&Flavor::PLAIN, 3)
    }

    /// Each primary has one replica.
    pub fn replicated() -> Cluster {
        Cluster::create(&Flavor::PLAIN, 6)
    }

    /// It has replicas too.
    pub fn secured() -> Cluster {
        Cluster::create(&Flavor::secured(), 6)
    }

    pub fn self_signed() -> Cluster {
        Cluster::create(&Flavor::with_tls(Certificates::self_signed()), 3)
    }

    fn create(flavor: &Flavor, size: usize) -> Cluster {
        let buses: Vec<_> = (0..size).map(|_| free_port().to_string()).collect();
        let node = |bus| {
            let lines = format!("cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout {SILENCE}");
            Redis::node(flavor, &[&lines, "cluster-allow-replica-migration no", "repl-ping-replica-period 1"])
        };
        let nodes: Vec<_> = buses.iter().map(node).collect();
        let (primaries, replicas) = nodes.split_at(3);
        for (primary, (epoch, first, last)) in
            primaries.iter().zip([("1", "0", "5460"), ("2", "5461", "10922"), ("3", "10923", "16383")])
        {
            primary.cli(&["cluster", "addslotsrange", first, last]);
            primary.cli(&["cluster", "set-config-epoch", epoch]);
        }
        for (position, node) in nodes.iter().enumerate() {
            for (other, bus) in nodes[..position].iter().zip(&buses) {
                node.cli(&["cluster", "meet", "127.0.0.1", &other.port.to_string(), bus]);
            }
        }
        for (replica, primary) in replicas.iter().zip(primaries) {
            eventually(|| replica.cli(&["cluster", "replicate", &primary.cli(&["cluster", "myid"])]) == "OK");
        }
        // A replica is elected only once it has been sent something, and the voters know that it is one.
        eventually(|| {
            replicas.iter().all(|replica| replica.info("slave_repl_offset").parse().is_ok_and(|at: u64| at > 1))
        });
        eventually(|| {
            nodes.iter().all(|node| {
                node.cli(&["cluster", "info"]).contains("cluster_state:ok")
                    && node.cli(&["cluster", "nodes"]).matches("slave").count() == replicas.len()
            })
        });
        Cluster { nodes }
    }

    pub fn url(&self) -> String {
        self.nodes[0].group_url("+cluster", &self.nodes)
    }

    pub fn ca_file(&self) -> Option<&Path> {
        self.nodes[0].ca_file()
    }

    /// Begins to move each slot that holds a shard to the second node, as the iterator comes to it.
    pub fn moves_from_first_node(&self) -> impl Iterator<Item = SlotMove<'_>> {
        let (source, target) = (&self.nodes[0], &self.nodes[1]);
        let [from, to] = [source, target].map(|node| node.cli(&["cluster", "myid"]));
        let slots = (0..64).map(|shard| source.cli(&["cluster", "keyslot", &format!("{{{shard:02o}}}")]));
        slots.filter(|slot| slot.parse::<u32>().unwrap() <= 5460).map(move |slot| {
            assert_eq!(target.cli(&["cluster", "setslot", &slot, "importing", &from]), "OK");
            assert_eq!(source.cli(&["cluster", "setslot", &slot, "migrating", &to]), "OK");
            SlotMove { slot, source, target, target_id: to.clone() }
        })
    }
}

/// As `redis-cli --cluster reshard` does it, but a key at a time, so that requests meet the slot half moved.
pub struct SlotMove<'a> {
    slot: String,
    source: &'a Redis,
    target: &'a Redis,
    target_id: String,
}

impl SlotMove<'_> {
    /// False if none was left.
    pub fn move_one_key(&self) -> bool {
        let key = self.source.cli(&["cluster", "getkeysinslot", &self.slot, "1"]);
        if !key.is_empty() {
            self.source.cli(&["migrate", "127.0.0.1", &self.target.port.to_string(), &key, "0", "20000"]);
        }
        !key.is_empty()
    }

    pub fn finish(self) {
        while self.move_one_key() {}
        for node in [self.target, self.source] {
            assert_eq!(node.cli(&["cluster", "setslot", &self.slot, "node", &self.target_id]), "OK");
        }
    }
}
