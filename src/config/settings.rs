//! The settings file, section by section. The doc comments here are the descriptions in `oncegate schema`.

use std::{collections::BTreeMap, path::PathBuf, str::FromStr};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    CacheUrl, HttpUrl, Replicas, Route, StoreUrl,
    admin::AdminSettings,
    network::Network,
    stores::EncryptionKey,
    tls::Tls,
    tracing::TracingSettings,
    upstream::UpstreamSettings,
    values::{Address, ConfigDuration, File, Secret, Size, deserialize_from_str, impl_deref},
};

/// oncegate's settings.
#[derive(Deserialize, JsonSchema, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where clients connect, with HTTP/1.0, 1.1 or 2.
    #[default(Address(([127, 0, 0, 1], 8080).into()))]
    pub listen: Address,
    /// Serves clients over TLS.
    pub tls: Option<Tls>,
    /// The addresses or networks of proxies whose `X-Forwarded-For` is believed. Set, anyone else's is replaced.
    pub trusted_proxies: Option<Vec<Network>>,
    /// Whether each connection to `listen` starts with a PROXY protocol header, of version 1 or 2.
    pub proxy_protocol: bool,
    /// Lets a new process listen on both addresses while the old one drains.
    pub reuse_port: bool,
    /// The listener for health checks, metrics, the admin API and the console.
    pub admin: AdminSettings,
    /// The log, which goes to stderr.
    pub log: Log,
    /// Sends OpenTelemetry traces of protected requests.
    pub tracing: Option<TracingSettings>,
    /// What happens on SIGTERM.
    pub drain: Drain,
    /// Lets pages on other origins use protected routes and lookups.
    pub cors: Option<Cors>,
    /// Bounds on what clients can make the gateway hold.
    pub limits: Limits,
    /// Where the gateway keeps its own files. Unset, it is `$STATE_DIRECTORY`, or else `oncegate` in `$XDG_STATE_HOME`.
    pub state_dir: Option<PathBuf>,
    /// Where records are kept.
    pub store: StoreSettings,
    /// Sends a signed webhook when an operation becomes completed, failed or unknown.
    pub events: Option<Events>,
    /// How bearer tokens are verified for `jwt:` selectors.
    pub jwt: Option<Jwt>,
    /// The endpoint that says who a caller is, for `auth:` selectors.
    pub auth: Option<AuthSettings>,
    /// Backends by name. `default` also takes the requests that match no route.
    pub upstreams: BTreeMap<String, UpstreamSettings>,
    /// Route settings that every route inherits. Maps merge field by field.
    pub defaults: Route,
    /// What is protected, and how. Left out, one route covers every path.
    pub routes: Vec<Route>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    /// The least severe lines that are written. `info` has one for each protected request.
    pub level: LogLevel,
    /// Plain text, or one JSON object a line.
    pub format: LogFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Error,
    #[serde(alias = "warning")]
    Warn,
    #[default]
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Deserialize, JsonSchema, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Drain {
    /// How long connections are still accepted after `/readyz` starts to fail.
    #[default(ConfigDuration::secs(0))]
    pub delay: ConfigDuration,
    /// How long open connections then have to finish.
    #[default(ConfigDuration::secs(30))]
    pub timeout: ConfigDuration,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cors {
    /// Origins such as `https://shop.example`, or `*` for any.
    pub origins: Vec<String>,
    /// Whether pages may send cookies.
    #[serde(default)]
    pub credentials: bool,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Open client connections. Unset, it is derived from the descriptor limit.
    pub max_connections: Option<u32>,
    /// How long a connection may be silent between requests, or refuse to take its answer.
    #[default(ConfigDuration::secs(75))]
    pub idle_timeout: ConfigDuration,
    /// How long a request's head may take, from its first byte.
    #[default(ConfigDuration::secs(10))]
    pub header_timeout: ConfigDuration,
    /// The longest pause while a body that is buffered is read.
    #[default(ConfigDuration::secs(30))]
    pub body_timeout: ConfigDuration,
    /// All bodies held together: requests, answers and unwritten records.
    #[default(Size(256 << 20))]
    pub max_buffered: Size,
    /// Status and result lookups for each caller.
    #[default(100)]
    pub lookups_per_second: u32,
    /// What one caller may start, in each gateway process.
    pub per_caller: Option<PerCaller>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PerCaller {
    /// Requests at a backend at once, with a key or without.
    pub in_flight: Option<u32>,
    /// Attempts of operations that are started in a second.
    pub keys_per_second: Option<u32>,
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSettings {
    /// `sqlite:PATH`, `redis://`, `redis+sentinel://`, `redis+cluster://`, `postgres://` or `mysql://`. Unset, it is
    /// `oncegate.db` in the state directory, for one backend on one machine.
    #[default(StoreUrl::Sqlite("oncegate.db".into()))]
    pub url: StoreUrl,
    /// What every Redis or Memcached key starts with.
    #[default("idempotency:")]
    pub prefix: String,
    /// How long one call to the store may take.
    #[default(ConfigDuration::secs(1))]
    pub timeout: ConfigDuration,
    /// A claim is renewed while its gateway lives, and lapses into `unknown` this long after it stops.
    #[default(ConfigDuration::secs(10))]
    pub lease: ConfigDuration,
    /// Redis replicas that must hold a claim before it is forwarded. `auto` is one, where one answers.
    pub replicas: Replicas,
    /// Redis, or `memcached://`, beside PostgreSQL or MySQL. It serves replays, and never decides a claim.
    pub cache: Option<CacheUrl>,
    /// Keys of 32 bytes, in base64. The first encrypts what is stored, and any of them decrypts it.
    pub encryption_keys: Vec<EncryptionKey>,
    /// Whether answers' bodies are stored compressed, with zstd.
    pub compress: bool,
    /// `hold` refuses new operations after the store has lost records, until an operator accepts the loss. Unset,
    /// it holds every route but those with `first_sent` or `on_store_error: forward`.
    pub on_loss: Option<OnLoss>,
    /// A PEM file with the authority that signed the store's certificate, or with its self-signed certificate.
    pub ca_file: Option<File>,
    /// The sentinels' login, where it differs from the one in the URL.
    pub sentinel: Option<SentinelLogin>,
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SentinelLogin {
    /// Leave it out for `requirepass`.
    pub username: Option<String>,
    /// That user's password.
    pub password: Secret,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnLoss {
    Continue,
    Hold,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Events {
    /// Where events are POSTed.
    pub url: HttpUrl,
    /// The Standard Webhooks signing secret: `whsec_` and then base64.
    pub secret: SigningKey,
    /// Whether `store.lost` and the `operator.` events are sent too.
    #[serde(default)]
    pub audit: bool,
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Jwt {
    /// The signing keys, as a URL or a file.
    pub jwks: Jwks,
    /// The `iss` that a token must have.
    pub issuer: Option<String>,
    /// The `aud` that a token must have, or `false` if the tokens have none. It is required.
    pub audience: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthSettings {
    /// What to GET with the request's credentials: the backend's "who am I" endpoint, or a forward-auth service.
    pub url: HttpUrl,
    /// How long a 2xx answer is reused for the very same headers. A revoked credential works for that long.
    #[serde(default = "no_time")]
    pub cache: ConfigDuration,
}

fn no_time() -> ConfigDuration {
    ConfigDuration::secs(0)
}

deserialize_from_str!(Jwks, SigningKey);
impl_deref!(SigningKey => [u8]);

#[derive(Clone, PartialEq)]
pub enum Jwks {
    Url(HttpUrl),
    File(File),
}

impl FromStr for Jwks {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Jwks, Self::Err> {
        if text.contains("://") { text.parse().map(Jwks::Url) } else { text.parse().map(Jwks::File) }
    }
}

pub struct SigningKey(Vec<u8>);

impl FromStr for SigningKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<SigningKey, Self::Err> {
        let key = BASE64_STANDARD_NO_PAD.decode(text.trim_start_matches("whsec_").trim_end_matches('=')).ok();
        let key = key.filter(|key| !key.is_empty());
        key.map(SigningKey)
            .ok_or("expected whsec_ and then base64; make one with: echo whsec_$(openssl rand -base64 32)")
    }
}
