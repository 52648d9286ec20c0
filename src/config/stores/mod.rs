//! The URLs of stores and caches, and the keys that encrypt what they hold.

mod cache_url;
mod encryption;
mod mysql_url;
mod postgres_tls;
mod postgres_url;
mod store_url;

pub use self::{
    cache_url::CacheUrl,
    encryption::{EncryptionKey, check_encryption_keys},
    mysql_url::{MySqlTls, MySqlUrl},
    postgres_url::PostgresUrl,
    store_url::{RedisUrl, StoreUrl, Topology},
};
