//! From a YAML file and flags to checked, ready-to-use settings. `source.rs` has the steps in order.

mod admin;
mod cache_url;
mod check;
mod check_routes;
mod condition;
mod deserializer;
mod encryption;
mod environment;
mod error;
mod mysql_url;
mod network;
mod pattern;
mod postgres_tls;
mod postgres_url;
mod reconcile;
mod route;
mod route_values;
mod router;
mod schema;
mod section;
mod settings;
mod signature;
mod size_limit;
mod source;
mod sql_query;
mod store_url;
#[cfg(test)]
mod tests;
mod tls;
mod tracing;
mod tree;
mod upstream;
mod urls;
mod values;
mod yaml;
mod yaml_compat;

pub use self::{
    admin::{OperatorSettings, Role},
    cache_url::CacheUrl,
    check::Config,
    condition::{AnswerClass, Condition, ConditionLine, Rule, ValueTest},
    error::{ConfigError, ConfigErrors},
    mysql_url::MySqlUrl,
    network::{Network, is_within},
    postgres_url::PostgresUrl,
    reconcile::{DatabaseUrl, OAuthClient, ProbeClass, ProbeReplay, Reconcile},
    route::{ErrorProtocol, Lookup, Mode, OnStoreError, OnUnknown, OnWaitFailed, Reading, Retry, Route},
    router::Router,
    schema::schema,
    settings::{
        AuthSettings, Cors, Events, Jwks, Jwt, Limits, Log, LogFormat, LogLevel, OnLoss, Settings, StoreSettings,
    },
    source::{Source, from_yaml},
    sql_query::SqlQuery,
    store_url::{RedisUrl, StoreUrl, Topology},
    tls::client_tls,
    tracing::TracingSettings,
    upstream::UpstreamSettings,
    urls::{HttpUrl, Origin, Placeholder},
    values::{ConfigDuration, File, is_listed},
};
