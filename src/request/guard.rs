//! The caller guards that a request must take.
//!
//! Other credentials make another caller, and so another operation id. A guard is named by what stays the same.

use http::{HeaderMap, header::AUTHORIZATION};
use serde_json::{Map, Value};

use super::{
    Key, KeySpace, Selector,
    caller::{API_KEY, unverified_subject},
    key::is_from_headers,
    token::{authorization, basic_user, has_basic_auth, unverified_payload},
};
use crate::{
    content::{FieldHasher, json},
    operation::{Digest, GuardName},
};

/// They differ between two tokens of one caller.
const PER_TOKEN: [&str; 4] = ["iat", "nbf", "exp", "jti"];
/// Many callers' tokens share them.
const SHARED: [&str; 3] = ["iss", "aud", "scope"];

/// In the order in which they are taken, so that two rivals cannot each hold one that the other needs.
pub fn guards(
    key: &Key,
    selectors: &[Selector],
    space: KeySpace,
    headers: &HeaderMap,
    fingerprint: &Digest,
) -> Vec<GuardName> {
    let name = |mut hash: FieldHasher, with_api_keys: bool, is_person| {
        hash.add_all(headers.get_all(API_KEY).iter().filter(|_| with_api_keys)).add(fingerprint);
        GuardName { id: key.id_in(hash, selectors, space), is_person }
    };
    let of_kind = |kind: &str| {
        let mut hash = FieldHasher::new("guard");
        hash.add(kind);
        hash
    };
    let token = || authorization(headers).map(|(_, token)| token);
    let is_uuid = matches!((selectors, &key.0[..]), ([Selector::Header(_)], [key]) if is_random_uuid(key));

    let mut guards = Vec::with_capacity(1);
    if is_uuid {
        guards.push(name(of_kind("uuid"), false, false));
    } else if is_from_headers(selectors) {
        // Visibly different people may share this one, so each also takes one of their own.
        let person = token().and_then(subject).or_else(|| {
            let mut hash = of_kind("basic");
            hash.add(basic_user(headers)?);
            Some(hash)
        });
        guards.push(name(of_kind("any"), false, person.is_some()));
        guards.extend(person.map(|person| name(person, false, false)));
    }

    // This one covers natural keys too, and is the one that version 0.2 wrote.
    let has_token = || headers.contains_key(AUTHORIZATION) && !has_basic_auth(headers);
    let holder = match is_uuid {
        true => (headers.contains_key(API_KEY) && has_token()).then(|| of_kind("uuid")),
        false => token().and_then(|token| subject(token).or_else(|| lasting_claims(token))),
    };
    let of_token = holder.map(|holder| name(holder, true, false));
    guards.extend(of_token.filter(|it| guards.iter().all(|taken| taken.id != it.id)));
    guards
}

fn subject(token: &str) -> Option<FieldHasher> {
    let (issuer, subject) = unverified_subject(token)?;
    let mut hash = FieldHasher::new("guard");
    hash.add("subject").add(issuer).add(subject);
    Some(hash)
}

fn lasting_claims(token: &str) -> Option<FieldHasher> {
    let mut claims: Map<_, _> = unverified_payload(token)?;
    claims.retain(|name, value| !PER_TOKEN.contains(&name.as_str()) && (name != "sub" || !is_blank(value)));
    claims.keys().find(|name| !SHARED.contains(&name.as_str()))?;
    let mut hash = FieldHasher::new("guard");
    hash.add("claims").add(json::canonical(&serde_json::to_vec(&claims).ok()?, &[])?);
    Some(hash)
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// Version 4 or 7, with or without its hyphens.
fn is_random_uuid(key: &str) -> bool {
    uuid::Uuid::try_parse(key)
        .is_ok_and(|uuid| matches!(uuid.get_version_num(), 4 | 7) && uuid.get_variant() == uuid::Variant::RFC4122)
}
