//! A route's `queue`, and its checks. The doc comments on fields are the descriptions in `oncegate schema`.

use std::collections::HashMap;

use http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::{Mode, OnStoreError, Route};
use crate::{
    config::{ConfigDuration, Settings, StoreUrl, section::Section},
    request::Selector,
};

const MAX_CONCURRENCY: u32 = 10_000;
const MAX_SIZE: u32 = 100_000_000;

#[derive(Clone, PartialEq, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct QueueSettings {
    /// The status of an acceptance: any 2xx.
    #[default(202)]
    #[schemars(range(min = 200, max = 299))]
    status: u32,
    /// One caller's requests with equal values are delivered one at a time, in order. `[]` orders all of them.
    pub order: Option<Vec<Selector>>,
    /// Deliveries at once, for each gateway process.
    #[default(16)]
    #[schemars(range(min = 1, max = MAX_CONCURRENCY))]
    pub concurrency: u32,
    /// A request that is still queued this long after its acceptance fails. Unset, it waits for ever.
    pub give_up_after: Option<ConfigDuration>,
    /// The most requests that may be unsettled, each 64 KiB counting as one.
    #[default(100_000)]
    #[schemars(range(min = 1, max = MAX_SIZE))]
    pub max: u32,
}

impl QueueSettings {
    pub fn status(&self) -> StatusCode {
        self.status.try_into().ok().and_then(|it| StatusCode::from_u16(it).ok()).unwrap_or(StatusCode::ACCEPTED)
    }
}

/// Every route has its name by now. `section_of` gives the section of the route at a position.
pub fn check_queues<'a>(settings: &Settings, top: &Section, section_of: impl Fn(usize) -> Section<'a>) {
    let mut first_by_name = HashMap::new();
    for (position, route) in settings.routes.iter().enumerate().filter(|(_, route)| route.mode != Mode::Off) {
        let Some(queue) = &*route.queue else { continue };
        let section = section_of(position);
        check_queue(queue, route, &section);
        let (first, line) = *first_by_name.entry(&route.name).or_insert((route, section.line()));
        if (&*first.queue, &first.upstream) != (&*route.queue, &route.upstream) {
            let cause = format!(
                "routes with one name share one queue, and the route on line {line} has another `queue` or `upstream`; \
                 make them the same, or give this route a `name` of its own"
            );
            section.depending_on(&["queue", "upstream", "name"]).error("name", cause);
        }
    }
    let encrypts = settings.store.encryption_keys.first().is_some_and(|key| key.0.is_some());
    top.child("store").depending_on(&["url", "encryption_keys"]).require(
        first_by_name.is_empty() || encrypts || matches!(settings.store.url, StoreUrl::Sqlite(_)),
        "encryption_keys",
        "must start with a key where a route has `queue`, since a stored request holds credentials; add \
         `encryption_keys: ${ONCEGATE_KEY}`, and make the key with: openssl rand -base64 32",
    );
}

fn check_queue(queue: &QueueSettings, route: &Route, section: &Section) {
    let cause = "must be from 200 to 299, or a client would take an acceptance for a refusal";
    section.require((200..300).contains(&queue.status), "queue.status", cause);
    for (setting, value, most) in
        [("queue.concurrency", queue.concurrency, MAX_CONCURRENCY), ("queue.max", queue.max, MAX_SIZE)]
    {
        section.require((1..=most).contains(&value), setting, &format!("must be from 1 to {most}"));
    }
    let cause = "must be longer than 0s; remove it, and a request waits for as long as it takes";
    section.require(queue.give_up_after.is_none_or(|after| !after.is_zero()), "queue.give_up_after", cause);
    section.require(
        route.on_store_error != OnStoreError::Forward,
        "on_store_error",
        "`forward` cannot go with `queue`, which accepts only what it has stored; write `on_store_error: reject`",
    );
    if route.signature.is_none() && !route.scope.selectors().iter().any(Selector::is_verified) {
        let cause = "takes requests from anyone, so strangers can fill it; add a `signature`, or a verified scope such \
             as `scope: jwt:sub`";
        section.depending_on(&["signature", "scope"]).warn("queue", cause);
    }
}
