//! The URLs of stores and caches, and the keys that encrypt what they hold.

mod cache_url;
mod encryption;
mod mysql_url;
mod postgres_tls;
mod postgres_url;
mod replicas;
mod store_url;

pub use self::{
    cache_url::CacheUrl,
    encryption::{EncryptionKey, check_encryption_keys},
    mysql_url::{MySqlOptions, MySqlTls, MySqlUrl},
    postgres_url::PostgresUrl,
    replicas::Replicas,
    store_url::{RedisUrl, StoreUrl, Topology},
};
