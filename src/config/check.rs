//! Refuses settings that are each well-formed but unsafe or meaningless, and reads the files that they name.

use std::{cell::RefCell, path::Path, sync::Arc};

use super::{
    CacheUrl, Cors, DatabaseUrl, Jwt, Replicas, Router,
    admin::check_admin,
    error::{ConfigError, ConfigErrors},
    file::{Environment, YamlNode, YamlValue},
    routes::check_routes,
    section::{Diagnostics, Section},
    settings::{Jwks, Limits, Settings, StoreSettings},
    state_dir::{DefaultStore, choose_default_store, state_dir_in},
    stores::{MySqlTls, StoreUrl, check_encryption_keys},
    tls::{load_ca_file, load_server_tls},
    tracing::check_tracing,
    upstream::check_upstream,
};

/// Settings that have passed every check.
pub struct Config {
    pub settings: Settings,
    pub router: Router,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// Where `store.url` is unset, what the state directory is to list.
    pub default_stores: Option<Vec<DefaultStore>>,
    /// What is allowed, but probably not meant.
    pub warnings: Vec<ConfigError>,
}

/// `errors` are those that were found while `settings` were read from `tree`.
pub(super) fn check(
    mut settings: Settings,
    tree: &YamlNode,
    file: Option<&Path>,
    environment: Environment,
    errors: ConfigErrors,
) -> Result<Config, ConfigErrors> {
    let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
    let diagnostics = Diagnostics { errors: RefCell::new(errors), warnings: RefCell::new(ConfigErrors::new(file)) };
    let top = Section::root(tree, &diagnostics);

    let shares_a_port = settings.listen == settings.admin.listen && settings.listen.port() != 0;
    top.depending_on(&["listen"]).require(!shares_a_port, "admin.listen", "must differ from `listen`");
    check_listeners(&settings, &top);
    top.positive("defaults.timeout", settings.defaults.timeout);
    check_admin(&settings.admin, &top.child("admin"));
    check_limits(&settings.limits, &top.child("limits"));
    load_postgres_tls(&mut settings, &top, folder, environment);
    check_store(&mut settings.store, &top.child("store"), folder);
    settings.cors.iter_mut().for_each(|cors| check_cors(cors, &top.child("cors")));
    settings.jwt.iter_mut().for_each(|jwt| check_jwt(jwt, &top.child("jwt"), folder));
    check_tracing(&mut settings.tracing, &top.child("tracing"), environment);
    let cause = "name a backend, as in `default: {url: ...}`";
    top.depending_on(&["upstreams"]).require(!settings.upstreams.is_empty(), "upstreams", cause);
    for (name, upstream) in &mut settings.upstreams {
        check_upstream(upstream, &top.child("upstreams").child(name), folder);
    }
    settings.state_dir = settings.state_dir.map(|own| folder.join(own)).or_else(|| state_dir_in(environment));
    let url = tree.get("store").and_then(|store| store.get("url"));
    let is_unset = url.is_none_or(|url| matches!(url.value, YamlValue::Null));
    let default_stores = is_unset.then(|| choose_default_store(&mut settings, &top, folder));
    let router = check_routes(&mut settings, &top);
    let tls = settings.tls.as_mut().and_then(|files| load_server_tls(files, &top.child("tls"), folder));

    let (errors, warnings) = (diagnostics.errors.into_inner(), diagnostics.warnings.into_inner().into_vec());
    if errors.is_empty() { Ok(Config { settings, router, tls, default_stores, warnings }) } else { Err(errors) }
}

fn check_listeners(settings: &Settings, top: &Section) {
    if settings.trusted_proxies.iter().flatten().any(|network| network.prefix_len() == 0) {
        top.warn("trusted_proxies", "includes every address, so any client can claim to be any other");
    }
    let is_loopback = settings.listen.ip().is_loopback();
    match &settings.trusted_proxies {
        Some(trusted) if settings.proxy_protocol && trusted.is_empty() => {
            let cause = "takes connections only from `trusted_proxies`, which is empty";
            top.depending_on(&["trusted_proxies"]).error("proxy_protocol", cause);
        }
        None if settings.proxy_protocol && !is_loopback => {
            top.warn("proxy_protocol", "lets whoever can connect claim any address; set `trusted_proxies`");
        }
        _ => {}
    }
}

fn check_limits(limits: &Limits, section: &Section) {
    section.require(limits.max_connections != Some(0), "max_connections", "must be at least 1");
    section.require(*limits.max_buffered > 0, "max_buffered", "must be more than 0");
    section.positive("idle_timeout", limits.idle_timeout);
    section.positive("header_timeout", limits.header_timeout);
    section.positive("body_timeout", limits.body_timeout);
    if let Some(per_caller) = limits.per_caller {
        let section = section.child("per_caller");
        section.require(per_caller.in_flight != Some(0), "in_flight", "must be at least 1");
        section.require(per_caller.keys_per_second != Some(0), "keys_per_second", "must be at least 1");
    }
}

fn check_store(store: &mut StoreSettings, section: &Section, folder: &Path) {
    section.positive("timeout", store.timeout);
    section.positive("lease", store.lease);
    section.require(!store.prefix.contains(['{', '}']), "prefix", "cannot hold braces, which choose a cluster slot");
    store.cache.iter().for_each(|cache| cache.check_prefix(&store.prefix, section));
    check_encryption_keys(&store.encryption_keys, section);

    let section = &section.depending_on(&["url", "cache"]);
    let is_redis = matches!(store.url, StoreUrl::Redis(_));
    section.require(
        is_redis || matches!(store.replicas, Replicas::Auto | Replicas::Count(0)),
        "replicas",
        "applies only to a Redis store",
    );
    let has_sentinels = matches!(&store.url, StoreUrl::Redis(url) if url.has_sentinels())
        || matches!(&store.cache, Some(CacheUrl::Redis(url)) if url.has_sentinels());
    section.require(store.sentinel.is_none() || has_sentinels, "sentinel", "applies only to a redis+sentinel:// URL");
    let takes_cache = matches!(store.url, StoreUrl::Postgres(_) | StoreUrl::MySql(_));
    section.require(store.cache.is_none() || takes_cache, "cache", "applies only to a PostgreSQL or MySQL store");
    if section.has("prefix") && !is_redis && store.cache.is_none() {
        section.warn("prefix", "is ignored by a SQL store");
    }
    let cache_uses_tls = store.cache.as_ref().is_some_and(|cache| cache.uses_tls());
    match &mut store.url {
        StoreUrl::Sqlite(path) => *path = folder.join(&path),
        StoreUrl::Postgres(url) if store.ca_file.is_some() && !cache_uses_tls && url.tls.has_root() => {
            return section.error("ca_file", "is set, but sslrootcert or PGSSLROOTCERT stands in its place");
        }
        StoreUrl::Postgres(url) if store.ca_file.is_some() && !cache_uses_tls && !url.tls.is_requested() => {
            return section.error("ca_file", "is set, so add ?sslmode=require to the URL");
        }
        StoreUrl::MySql(url) if store.ca_file.is_some() && !cache_uses_tls && !url.tls.is_required() => {
            return section.error("ca_file", "is set, so add ?ssl-mode=VERIFY_IDENTITY to the URL");
        }
        StoreUrl::MySql(url) if store.ca_file.is_none() && url.tls == MySqlTls::Required => {
            section.warn("url", "has ssl-mode=REQUIRED and no `ca_file`, so the server's certificate is not verified");
        }
        _ => {}
    }
    load_ca_file(&mut store.ca_file, store.url.uses_tls() || cache_uses_tls, section, folder);
}

fn load_postgres_tls(settings: &mut Settings, top: &Section, folder: &Path, environment: Environment) {
    if let StoreUrl::Postgres(url) = &mut settings.store.url {
        top.ok("store.url", url.tls.load(folder, environment));
    }
    for (position, route) in settings.routes.iter_mut().enumerate() {
        let sql = route.reconcile.0.as_mut().and_then(|reconcile| reconcile.sql.as_mut());
        if let Some(DatabaseUrl::Postgres(url)) = sql.map(|sql| &mut sql.url) {
            top.child("routes").item(position).ok("reconcile.sql.url", url.tls.load(folder, environment));
        }
    }
}

fn check_cors(cors: &mut Cors, section: &Section) {
    for origin in &mut cors.origins {
        *origin = origin.trim().trim_end_matches('/').to_ascii_lowercase();
        let is_origin =
            origin.split_once("://").is_some_and(|(_, host)| !host.is_empty() && !host.contains(['/', '*']));
        let cause = format!("{origin:?} is not an origin such as https://shop.example, or *");
        section.require(is_origin || origin == "*", "origins", &cause);
        section.require(origin != "*" || !cors.credentials, "credentials", "would let any site act as your users");
    }
}

fn check_jwt(Jwt { jwks, audience, .. }: &mut Jwt, section: &Section, folder: &Path) {
    section.require(
        audience.is_some(),
        "audience",
        "is required, or a token for any other service of this issuer would get replays; add `audience: NAME`, or \
         `audience: false` if the tokens have none",
    );
    audience.take_if(|audience| audience.eq_ignore_ascii_case("false"));
    if let Jwks::File(file) = jwks
        && let Some(file) = section.ok("jwks", file.load(folder))
    {
        let set = serde_json::from_slice::<serde_json::Value>(&file.bytes).unwrap_or_default();
        section.require(set["keys"][0].is_object(), "jwks", "expected a JSON file with a list of \"keys\"");
    }
}
