//! The settings of one backend, and their checks.

use std::{path::Path, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::{
    section::Section,
    tls::{Tls, load_ca_file, load_client_certificate},
    urls::{HttpPath, HttpUrl, Origin},
    values::{ConfigDuration, File, Statuses, Switch},
};

const SHORTEST_CHECK_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpstreamSettings {
    /// The backend's scheme, host and port, or a list of them for several servers.
    pub url: Vec<HttpUrl>,
    /// Checks each server, and avoids those that do not answer 2xx.
    pub health: Option<HealthSettings>,
    /// A PEM file with the authority that signed the backend's certificate, or with its self-signed certificate.
    pub ca_file: Option<File>,
    /// A client certificate, for a backend that asks for one.
    pub tls: Option<Tls>,
    /// Whether the backend sees the client's `Host`. By default an `http://` one does, if it gets `forwarded_headers`.
    pub preserve_host: Option<bool>,
    /// `false` sends no `X-Forwarded-`, `Forwarded` or `X-Real-IP` header, as suits someone else's API.
    #[serde(default = "yes")]
    pub forwarded_headers: bool,
    /// How long making a connection may take.
    #[serde(default = "one_second")]
    pub connect_timeout: ConfigDuration,
    /// How long an idle connection is reused. Keep it below the backend's own limit; `0s` reuses none.
    #[serde(default = "one_second")]
    pub idle_timeout: ConfigDuration,
    /// Requests that may await an answer at once. As many again may await a late one.
    #[serde(default = "in_flight")]
    pub max_in_flight: u32,
    /// Refuses new work after failures in a row, or `false`.
    #[serde(default = "switched_on::<BreakerSettings>")]
    pub breaker: Switch<BreakerSettings>,
    /// Holds retries, the clients' and the gateway's, to a share of first attempts, or `false`.
    #[serde(default = "switched_on::<RetryBudgetSettings>")]
    pub retry_budget: Switch<RetryBudgetSettings>,
}

impl UpstreamSettings {
    pub fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.url.iter().map(|url| &url.origin)
    }

    pub fn has_server(&self, origin: &Origin) -> bool {
        self.origins().any(|listed| listed.is_same(origin))
    }

    pub fn uses_tls(&self) -> bool {
        self.origins().any(|origin| origin.tls)
    }
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HealthSettings {
    /// What each server is asked for, with GET.
    pub path: HttpPath,
    /// The time between checks.
    #[serde(default = "two_seconds")]
    pub every: ConfigDuration,
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct BreakerSettings {
    /// Failures in a row that open it.
    #[default(5)]
    pub failures: u32,
    /// How long it stays open before one probe decides.
    #[default(ConfigDuration::secs(10))]
    pub open_for: ConfigDuration,
    /// Answers that count as failures, beside timeouts and lost connections.
    #[default(vec![Statuses::Class(5)])]
    pub statuses: Vec<Statuses>,
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct RetryBudgetSettings {
    /// Retries allowed for each first attempt.
    #[default(0.1)]
    pub ratio: f64,
    /// Retries allowed however few first attempts there are.
    #[default(1.0)]
    pub min_per_second: f64,
    /// The time over which both are counted.
    #[default(ConfigDuration::secs(10))]
    pub window: ConfigDuration,
}

fn yes() -> bool {
    true
}

fn one_second() -> ConfigDuration {
    ConfigDuration::secs(1)
}

fn two_seconds() -> ConfigDuration {
    ConfigDuration::secs(2)
}

fn in_flight() -> u32 {
    1024
}

fn switched_on<T: Default>() -> Switch<T> {
    Switch(Some(T::default()))
}

pub(super) fn check_upstream(upstream: &mut UpstreamSettings, section: &Section, folder: &Path) {
    check_servers(&upstream.url, &section.depending_on(&["url"]));
    // A URL that could not be read may have been the one with TLS.
    let uses_tls = upstream.uses_tls() || !section.is_valid("url");
    load_ca_file(&mut upstream.ca_file, uses_tls, section, folder);
    load_client_certificate(&mut upstream.tls, uses_tls, section, folder);
    if let Some(health) = &upstream.health {
        section.require(*health.every >= SHORTEST_CHECK_INTERVAL, "health.every", "must be at least 10ms");
    }
    section.positive("connect_timeout", upstream.connect_timeout);
    section.require(upstream.max_in_flight > 0, "max_in_flight", "must be at least 1");
    if let Some(breaker) = &*upstream.breaker {
        section.require(breaker.failures > 0, "breaker.failures", "must be at least 1; `breaker: false` turns it off");
    }
    if let Some(budget) = &*upstream.retry_budget {
        let is_amount = |amount: f64| amount.is_finite() && amount >= 0.0;
        section.require(is_amount(budget.ratio), "retry_budget.ratio", "must be 0 or more");
        section.require(is_amount(budget.min_per_second), "retry_budget.min_per_second", "must be 0 or more");
        section.positive("retry_budget.window", budget.window);
    }
}

fn check_servers(urls: &[HttpUrl], section: &Section) {
    section.require(!urls.is_empty(), "url", "needs at least one server, such as http://127.0.0.1:3000");
    for (position, url) in urls.iter().enumerate() {
        let fault = if url.target != "/" {
            "takes no path: the backend gets the path that was sent".into()
        } else if url.origin.tls != urls[0].origin.tls {
            "mixes http:// and https://; the servers of one upstream must use the same scheme".into()
        } else if urls[..position].iter().any(|earlier| earlier.origin.is_same(&url.origin)) {
            format!("{} is listed twice", url.origin)
        } else {
            continue;
        };
        section.error("url", fault);
    }
}
