//! A route's settings, their checks, and how a request finds its route.

mod check;
mod condition;
mod pattern;
mod probe_body;
mod queue;
mod reconcile;
mod route;
mod router;
mod signature;
mod sql_query;
mod values;

pub use queue::QueueSettings;

#[cfg(test)]
pub use self::pattern::Pattern;
pub use self::{
    check::check_routes,
    condition::{AnswerClass, Condition, ConditionLine, Rule, ValueTest},
    reconcile::{DatabaseUrl, OAuthClient, ProbeClass, ProbeMethod, ProbeReplay, Reconcile},
    route::{ErrorProtocol, Lookup, Mode, OnStoreError, OnUnknown, OnWaitFailed, Reading, Retry, Route},
    router::Router,
    sql_query::SqlQuery,
    values::{ForwardKey, RetryOn, RouteMethod},
};
