//! Chooses the store that the settings name.

use std::sync::Arc;

use super::{
    Cache, Store, StoreCache, memcached::MemcachedCache, mysql::MySqlPool, postgres::PostgresPool, redis::RedisStore,
    sql::SqlStore, sqlite::SqliteStore,
};
use crate::config::{self, CacheUrl, Replicas, StoreUrl};

/// Connects when first used, so that a gateway starts while its store is down.
pub fn open(settings: &config::StoreSettings) -> Arc<dyn Store> {
    match &settings.url {
        StoreUrl::Sqlite(path) => Arc::new(SqliteStore::new(path, *settings.timeout)),
        StoreUrl::Redis(url) => Arc::new(RedisStore::new(url, settings)),
        StoreUrl::Postgres(url) => Arc::new(SqlStore::new(|size| PostgresPool::new(url, settings, size))),
        StoreUrl::MySql(url) => Arc::new(SqlStore::new(|size| MySqlPool::new(url, settings, size))),
    }
}

/// Under a prefix of its own, so that a copy is never taken for a record if that Redis later becomes the store.
pub fn open_cache(settings: &config::StoreSettings) -> Option<Arc<dyn Cache>> {
    let prefix = format!("{}cache:", settings.prefix);
    Some(match settings.cache.as_ref()? {
        CacheUrl::Redis(url) => {
            let own = config::StoreSettings { prefix, replicas: Replicas::Count(0), ..settings.clone() };
            Arc::new(StoreCache(Arc::new(RedisStore::new(url, &own))))
        }
        CacheUrl::Memcached(servers) => Arc::new(MemcachedCache::new(servers, prefix)),
    })
}
