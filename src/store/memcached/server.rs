//! One server's connections, which are opened as they are needed.
//!
//! A call takes its connection out of the pool, and puts it back only after a whole reply. So a call that fails or
//! is cancelled closes it, and no later call can read its reply.

use std::{io, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

use super::connection::MemcachedConnection;
use crate::store::StoreError;

pub const MAX_CONNECTIONS: usize = 16;
/// So that a server which is down does not cost every request a look-up and a connection attempt.
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

pub struct MemcachedServer {
    pub address: String,
    turns: Semaphore,
    idle: Mutex<Vec<MemcachedConnection>>,
    last_refusal: Mutex<Option<(Instant, StoreError)>>,
}

impl MemcachedServer {
    pub fn new(address: String) -> MemcachedServer {
        let (idle, last_refusal) = Default::default();
        MemcachedServer { address, turns: Semaphore::new(MAX_CONNECTIONS), idle, last_refusal }
    }

    pub async fn get(&self, key: &str) -> Result<Option<Bytes>, StoreError> {
        let (_turn, mut connection) = self.take().await?;
        let reply = connection.get(key).await;
        self.finish(connection, reply)
    }

    pub async fn set(&self, key: &str, value: &[u8], seconds: u32) -> Result<(), StoreError> {
        let (_turn, mut connection) = self.take().await?;
        let reply = connection.set(key, value, seconds).await;
        self.finish(connection, reply)
    }

    pub async fn offer(&self, key: &str, value: &[u8], seconds: u32) -> Result<(), StoreError> {
        let (_turn, mut connection) = self.take().await?;
        let reply = connection.offer(key, value, seconds).await;
        self.finish(connection, reply)
    }

    async fn take(&self) -> Result<(SemaphorePermit<'_>, MemcachedConnection), StoreError> {
        let turn = self.turns.acquire().await.map_err(|_| StoreError::busy())?;
        let idle = self.idle.lock().pop();
        match idle {
            Some(connection) => Ok((turn, connection)),
            None => Ok((turn, self.connect().await?)),
        }
    }

    async fn connect(&self) -> Result<MemcachedConnection, StoreError> {
        let last_refusal = self.last_refusal.lock().clone();
        if let Some((_, refusal)) = last_refusal.filter(|(at, _)| at.elapsed() < RECONNECT_PAUSE) {
            return Err(refusal);
        }
        let opened = MemcachedConnection::open(&self.address).await;
        opened
            .map_err(|error| StoreError::not_written(self.describe(&error)))
            .inspect_err(|refusal| *self.last_refusal.lock() = Some((Instant::now(), refusal.clone())))
    }

    fn finish<T>(&self, connection: MemcachedConnection, reply: io::Result<T>) -> Result<T, StoreError> {
        match &reply {
            Ok(_) => self.idle.lock().push(connection),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {}
            // After a restart the idle ones are all closed too, and each would cost a miss.
            Err(_) => self.idle.lock().clear(),
        }
        reply.map_err(|error| StoreError::in_doubt(self.describe(&error)))
    }

    fn describe(&self, error: &io::Error) -> String {
        format!("Memcached at {}: {error}", self.address)
    }
}
