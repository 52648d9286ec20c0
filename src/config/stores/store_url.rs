//! `store.url`. No message here repeats the URL, which may hold a password.

use std::{collections::BTreeSet, fmt, path::PathBuf, str::FromStr};

use percent_encoding::percent_decode_str;
use tokio_postgres::config::Host;

use super::{mysql_url::MySqlUrl, postgres_url::PostgresUrl};
use crate::config::values::deserialize_from_str;

deserialize_from_str!(StoreUrl, RedisUrl);

#[derive(Clone, PartialEq)]
pub enum StoreUrl {
    Sqlite(PathBuf),
    Redis(RedisUrl),
    Postgres(Box<PostgresUrl>),
    MySql(MySqlUrl),
}

#[derive(Clone, PartialEq)]
pub struct RedisUrl {
    pub topology: Topology,
    pub tls: bool,
    pub user: Option<String>,
    pub password: Option<String>,
    /// Never empty.
    pub nodes: Vec<(String, u16)>,
    pub database: u16,
}

#[derive(Clone, PartialEq)]
pub enum Topology {
    Single,
    Sentinel { master: String },
    Cluster,
}

impl StoreUrl {
    pub(in crate::config) fn uses_tls(&self) -> bool {
        match self {
            StoreUrl::Sqlite(_) => false,
            StoreUrl::Redis(url) => url.tls,
            StoreUrl::Postgres(url) => url.tls.is_requested(),
            StoreUrl::MySql(url) => url.tls.is_required(),
        }
    }

    /// The same for two URLs that lead to the same records, whatever their logins, their TLS and the order of their hosts.
    pub fn identity(&self, prefix: &str) -> String {
        match self {
            StoreUrl::Sqlite(path) => {
                format!("sqlite:{}", std::path::absolute(path).as_ref().unwrap_or(path).display())
            }
            StoreUrl::Redis(url) => {
                let nodes = sorted(url.nodes.iter().map(|(host, port)| format!("{}:{port}", host.to_lowercase())));
                let master = if let Topology::Sentinel { master } = &url.topology { master.as_str() } else { "" };
                format!("redis:{nodes}/{master}/{}/{prefix}", url.database)
            }
            StoreUrl::Postgres(url) => {
                let driver = &url.driver;
                let names = driver.get_hosts().iter().map(|host| match host {
                    Host::Tcp(name) => name.to_lowercase(),
                    Host::Unix(folder) => folder.display().to_string(),
                });
                let addresses = driver.get_hostaddrs().iter().map(ToString::to_string);
                let port = |position| *driver.get_ports().get(position).or(driver.get_ports().first()).unwrap_or(&5432);
                let hosts = names.enumerate().chain(addresses.enumerate());
                let hosts = sorted(hosts.map(|(position, host)| format!("{host}:{}", port(position))));
                // The options can choose a schema.
                let (database, options) = (driver.get_dbname().or(driver.get_user()), driver.get_options());
                format!("postgres:{hosts}/{}/{}", database.unwrap_or_default(), options.unwrap_or_default())
            }
            StoreUrl::MySql(url) => format!("mysql:{}", url.place()),
        }
    }
}

impl FromStr for StoreUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<StoreUrl, String> {
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "sqlite" => match rest.strip_prefix("//").unwrap_or(rest) {
                "" | ":memory:" => Err("SQLite needs a file, as in sqlite:oncegate.db".into()),
                path => Ok(StoreUrl::Sqlite(path.into())),
            },
            "memcached" => Err("Memcached evicts, and an evicted record lets its operation run again; \
                                use it as store.cache, beside PostgreSQL or MySQL"
                .into()),
            "postgres" | "postgresql" => text.parse().map(Box::new).map(StoreUrl::Postgres),
            "mysql" | "mariadb" => text.parse().map(StoreUrl::MySql),
            scheme if scheme.starts_with("redis") => text.parse().map(StoreUrl::Redis),
            _ => Err("expected sqlite:PATH, or a URL that starts with redis://, redis+sentinel://, \
                      redis+cluster://, postgres:// or mysql://"
                .into()),
        }
    }
}

impl RedisUrl {
    pub(in crate::config) fn has_sentinels(&self) -> bool {
        matches!(self.topology, Topology::Sentinel { .. })
    }
}

impl FromStr for RedisUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<RedisUrl, String> {
        const SCHEMES: &str =
            "a Redis URL starts with redis://, redis+sentinel:// or redis+cluster:// (rediss for TLS)";
        let (scheme, rest) = text.split_once("://").ok_or(SCHEMES)?;
        let scheme = scheme.to_ascii_lowercase();
        let (protocol, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or(("", login));
        if rest.contains(['?', '#']) {
            return Err("a Redis URL takes no options; use the settings beside it".into());
        }
        let (nodes, path) = rest.split_once('/').unwrap_or((rest, ""));
        let mut path = path.split('/').filter(|segment| !segment.is_empty());

        let (topology, default_port) = match (protocol, kind) {
            ("redis" | "rediss", "") => (Topology::Single, 6379),
            ("redis" | "rediss", "cluster") => (Topology::Cluster, 6379),
            ("redis" | "rediss", "sentinel") => {
                let master = path.next().ok_or("name the master after the sentinels: HOST:PORT,HOST:PORT/MASTER")?;
                (Topology::Sentinel { master: master.into() }, 26379)
            }
            _ => return Err(SCHEMES.into()),
        };
        let nodes: Option<Vec<_>> = nodes.split(',').map(|text| node(text.trim(), default_port)).collect();
        let nodes = nodes.ok_or("expected HOST:PORT, with a port from 1 to 65535")?;
        let database = path.next().map_or(Ok(0), str::parse).ok().filter(|_| path.next().is_none());
        let database = database.ok_or("the database after the last `/` must be a number")?;
        match topology {
            Topology::Single if nodes.len() > 1 => {
                Err("several hosts need redis+sentinel:// or redis+cluster://".into())
            }
            Topology::Cluster if database != 0 => Err("Redis Cluster has only database 0".into()),
            _ => {
                let decode =
                    |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into());
                let tls = protocol == "rediss";
                Ok(RedisUrl { topology, tls, user: decode(user), password: decode(password), nodes, database })
            }
        }
    }
}

fn sorted(hosts: impl Iterator<Item = String>) -> String {
    Vec::from_iter(BTreeSet::from_iter(hosts)).join(",")
}

fn node(text: &str, default_port: u16) -> Option<(String, u16)> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => (host, port.parse().ok()?),
        _ => (text, default_port),
    };
    let host = host.trim_matches(['[', ']']);
    (!host.is_empty() && port > 0).then(|| (host.to_owned(), port))
}

/// Without credentials.
impl fmt::Display for StoreUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            StoreUrl::Sqlite(path) => write!(out, "SQLite at {}", path.display()),
            StoreUrl::Redis(url) => {
                let nodes: Vec<_> = url.nodes.iter().map(|(host, port)| format!("{host}:{port}")).collect();
                write!(out, "Redis at {}", nodes.join(","))
            }
            StoreUrl::Postgres(url) => url.fmt(out),
            StoreUrl::MySql(url) => write!(out, "MySQL at {}", url.host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::StoreUrl;

    #[test]
    fn a_store_is_its_kind_hosts_database_and_prefix() {
        let identity = |url: &str, prefix| url.parse::<StoreUrl>().unwrap().identity(prefix);
        let cases = "redis://a = rediss://user:secret@A:6379/0
            redis+cluster://a,b = redis+cluster://b,a
            postgres://u@a,b:1/db = postgresql://v:secret@b:1,a:5432/db?sslmode=require
            mysql://u@a/db = mariadb://v:secret@a:3306/db?ssl-mode=REQUIRED
            sqlite:a.db = sqlite:./a.db
            redis://a ! redis://a:1
            redis://a ! redis://a/1
            redis+sentinel://a/one ! redis+sentinel://a/two
            postgres://u@a/db ! postgres://u@a/other
            postgres://u@a ! postgres://v@a
            postgres://u@a/db ! postgres://u@a/db?options=-csearch_path%3Dother
            mysql://u@a/db ! mysql://u@a/db?socket=/s";
        for case in cases.lines() {
            let [one, sign, other] = Vec::from_iter(case.split_whitespace())[..] else { panic!("{case}") };
            assert_eq!(identity(one, "p") == identity(other, "p"), sign == "=", "{case}");
        }
        assert_ne!(identity("redis://a", "p"), identity("redis://a", "q"));
    }
}
