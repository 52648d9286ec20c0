//! Spreads copies over the servers, under the key `PREFIXcache:ID`.

use std::{collections::BTreeSet, time::Duration};

use bytes::Bytes;

use super::{connection::MAX_VALUE, server::MemcachedServer};
use crate::{
    operation::{Id, sha256},
    store::{Cache, Entry, StoreFuture},
};

/// Memcached reads a longer expiry as a date. A copy that expires early is made again by the next replay.
const MAX_EXPIRY: Duration = Duration::from_hours(30 * 24);
/// Well under a server's connections, which small copies share.
const MAX_LARGE_CALLS: usize = 4;

pub struct MemcachedCache {
    prefix: String,
    servers: Vec<MemcachedServer>,
}

impl MemcachedCache {
    pub fn new(addresses: &BTreeSet<String>, prefix: String) -> MemcachedCache {
        MemcachedCache { prefix, servers: addresses.iter().cloned().map(MemcachedServer::new).collect() }
    }

    fn locate(&self, id: Id) -> (&MemcachedServer, String) {
        (&self.servers[self.server_of(id)], format!("{}{id}", self.prefix))
    }
}

/// An expiry of 0 would mean never.
fn seconds(ttl: Duration) -> u32 {
    ttl.min(MAX_EXPIRY).as_millis().div_ceil(1000).max(1) as u32
}

impl Cache for MemcachedCache {
    fn get(&self, id: Id) -> StoreFuture<'_, Option<Bytes>> {
        Box::pin(async move {
            let (server, key) = self.locate(id);
            server.get(&key).await
        })
    }

    fn put(&self, copy: Entry) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            if copy.bytes.len() > MAX_VALUE {
                return Ok(());
            }
            let (server, key) = self.locate(copy.id);
            server.offer(&key, &copy.bytes, seconds(copy.ttl)).await
        })
    }

    fn replace(&self, entry: Entry) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            let (server, key) = self.locate(entry.id);
            server.set(&key, &entry.bytes, seconds(entry.ttl)).await
        })
    }

    fn max_large_calls(&self) -> usize {
        MAX_LARGE_CALLS
    }

    /// Rendezvous hashing: every gateway chooses alike, and a server that comes or goes moves only its own share.
    /// A server that is down keeps its share, so no copy is ever in two places.
    fn server_of(&self, id: Id) -> usize {
        let score = |server: &MemcachedServer| sha256(&[server.address.as_bytes(), &id.0].concat());
        self.servers.iter().enumerate().max_by_key(|(_, server)| score(server)).map_or(0, |(position, _)| position)
    }
}
