//! The paths under `/_oncegate/`, which the gateway answers itself.

use percent_encoding::{AsciiSet, utf8_percent_encode};

use crate::{config::Route, content::ESCAPED, operation::RequestSummary, request::Key};

const PREFIX: &str = "/_oncegate/";
/// What a normalized path may hold bare, and a URL may not.
const NOT_IN_A_URL: &AsciiSet =
    &AsciiSet::EMPTY.add(b'"').add(b'<').add(b'>').add(b'`').add(b'{').add(b'}').add(b'|').add(b'\\').add(b'^');

#[derive(Clone, Copy, PartialEq)]
pub enum LookupKind {
    Status,
    Result,
    /// `DELETE` on the status. It is allowed to whoever may read the result.
    Cancel,
}

pub fn is_lookup(path: &str) -> bool {
    path.starts_with(PREFIX)
}

/// What is asked for, and the path of the request that it is about.
pub fn parse_lookup(path: &str) -> Option<(LookupKind, &str)> {
    let rest = path.strip_prefix(PREFIX)?;
    let (kind, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
    match kind {
        "status" => Some((LookupKind::Status, path)),
        "result" => Some((LookupKind::Result, path)),
        _ => None,
    }
}

pub fn status_url(route: &Route, summary: &RequestSummary) -> String {
    let path = utf8_percent_encode(&summary.path, NOT_IN_A_URL);
    let mut url = format!("{PREFIX}status{path}?{}", Key::lookup_query(&route.key, &summary.key));
    if route.is_named_in_lookups || route.path.is_none() {
        url += &format!("&route={}", utf8_percent_encode(&summary.route, ESCAPED));
    }
    url
}
