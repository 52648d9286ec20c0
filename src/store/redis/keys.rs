//! The names of keys: `PREFIX{SHARD}:ID` for a record, and `PREFIX{SHARD}:INDEX` for a sorted set of records' names.
//! A queue's sorted sets are `PREFIX{SHARD}:queue:QUEUE:LIST`.
//!
//! The braces put a shard's records and indexes in one cluster slot, so that one script can change both. SHARD is
//! in octal, since those 64 names spread over the slots more evenly than decimal or hex ones do. Stored records
//! depend on this layout and on the number of shards, so neither ever changes.

use crate::{
    operation::{Id, QueueId},
    store::{Index, QueueList},
};

pub const SHARDS: u8 = 64;

pub struct KeyNames(Vec<ShardKeys>);

struct ShardKeys {
    start: String,
    indexes: [String; 4],
}

pub fn shard_of(id: Id) -> u8 {
    id.0[0] % SHARDS
}

pub fn id_in(name: &[u8]) -> Option<Id> {
    str::from_utf8(name.last_chunk::<32>()?).ok()?.parse().ok()
}

impl KeyNames {
    pub fn new(prefix: &str) -> KeyNames {
        let shard = |number| {
            let start = format!("{prefix}{{{number:02o}}}:");
            ShardKeys { indexes: ["leases", "unknown", "due", "events"].map(|name| format!("{start}{name}")), start }
        };
        KeyNames((0..SHARDS).map(shard).collect())
    }

    pub fn record(&self, id: Id) -> Vec<u8> {
        [self.0[usize::from(shard_of(id))].start.as_bytes(), &id.hex()].concat()
    }

    /// How every key of the shard starts. It holds the braces, so it hashes to the shard's cluster slot.
    pub fn prefix(&self, shard: u8) -> &str {
        &self.0[usize::from(shard)].start
    }

    pub fn index(&self, shard: u8, index: Index) -> &str {
        &self.0[usize::from(shard)].indexes[index as usize]
    }

    pub fn queue_list(&self, shard: u8, queue: QueueId, list: QueueList) -> String {
        self.of_queue(shard, queue, ["ready", "open", "undelivered"][list as usize])
    }

    pub fn queue_units(&self, shard: u8, queue: QueueId) -> String {
        self.of_queue(shard, queue, "units")
    }

    fn of_queue(&self, shard: u8, queue: QueueId, name: &str) -> String {
        format!("{}queue:{:016x}:{name}", self.prefix(shard), u64::from_be_bytes(queue.0))
    }
}
