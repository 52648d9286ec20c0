//! A PostgreSQL URL. The driver reads all of it but `sslmode` and `sslrootcert`, of which it knows too little.

use std::{error::Error, fmt, str::FromStr};

use percent_encoding::percent_decode_str;
use tokio_postgres::config::Host;

use super::postgres_tls::PostgresTls;

#[derive(Clone, PartialEq)]
pub struct PostgresUrl {
    pub driver: tokio_postgres::Config,
    pub tls: PostgresTls,
}

impl FromStr for PostgresUrl {
    type Err = String;

    // No message repeats the URL, which may hold a password.
    fn from_str(text: &str) -> Result<PostgresUrl, String> {
        let (_, text) = text.split_once(':').unwrap_or_default();
        // As for the driver, a `?` before the first `@` is part of the password.
        let (login, rest) = text.split_at(text.find('@').unwrap_or(0));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));

        let (mut mode, mut root, mut others) = (None, None, Vec::new());
        for option in query.split('&') {
            let decode = |text| percent_decode_str(text).decode_utf8_lossy();
            match option.split_once('=').map(|(name, value)| (decode(name), decode(value))) {
                Some((name, value)) if name == "sslmode" => mode = Some(value),
                Some((name, value)) if name == "sslrootcert" => root = Some(value),
                _ => others.push(option),
            }
        }
        let driver = format!("postgres:{login}{place}?{}", others.join("&")).parse::<tokio_postgres::Config>();
        let driver = driver.map_err(|error| {
            let cause = error.source().map(|cause| format!(": {cause}"));
            format!("not a valid PostgreSQL URL{}", cause.unwrap_or_default())
        })?;
        if driver.get_hosts().is_empty() && driver.get_hostaddrs().is_empty() {
            return Err("the PostgreSQL URL names no host".into());
        }
        Ok(PostgresUrl { driver, tls: PostgresTls::new(mode.as_deref(), root.as_deref())? })
    }
}

/// Without credentials.
impl fmt::Display for PostgresUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.driver.get_hosts().iter().filter_map(|host| match host {
            Host::Tcp(name) => Some(name.as_str()),
            Host::Unix(_) => None,
        });
        match names.collect::<Vec<_>>().join(",").as_str() {
            "" => out.write_str("PostgreSQL"),
            names => write!(out, "PostgreSQL at {names}"),
        }
    }
}
