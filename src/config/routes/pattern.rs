//! A route's `path`, such as `/orders/{id}/pay`.

use std::{collections::HashSet, str::FromStr};

use crate::{config::values::deserialize_from_str, request::normalize};

/// The router recurses once for each segment.
const MAX_SEGMENTS: usize = 1000;

deserialize_from_str!(Pattern);

#[derive(Clone)]
pub struct Pattern {
    pub text: String,
    pub(in crate::config) segments: Vec<PathSegment>,
}

#[derive(Clone)]
pub enum PathSegment {
    /// Normalized, and in lower case.
    Literal(String),
    One(String, Affixes),
    Rest(String),
}

/// The fixed text around a name, as in `{id}.json`. It is normalized, in lower case, and may be empty.
#[derive(Clone, PartialEq)]
pub struct Affixes {
    prefix: String,
    suffix: String,
}

impl Affixes {
    /// What stands between them in a normalized `segment`. It is never empty, and never ends inside an escape.
    pub fn value<'a>(&self, segment: &'a str) -> Option<&'a str> {
        let (prefix, rest) = segment.split_at_checked(self.prefix.len())?;
        let (value, suffix) = rest.split_at_checked(rest.len().checked_sub(self.suffix.len())?)?;
        let is_whole = !value.is_empty() && !value.bytes().rev().take(2).any(|byte| byte == b'%');
        let fits = prefix.eq_ignore_ascii_case(&self.prefix) && suffix.eq_ignore_ascii_case(&self.suffix);
        (is_whole && fits).then_some(value)
    }

    /// More fixed text is more specific, and then more of it before the name. Two that tie match no segment in common.
    pub fn specificity(&self) -> (usize, usize) {
        (self.prefix.len() + self.suffix.len(), self.prefix.len())
    }
}

impl Pattern {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().filter_map(|segment| match segment {
            PathSegment::One(name, _) | PathSegment::Rest(name) => Some(name.as_str()),
            PathSegment::Literal(_) => None,
        })
    }

    /// The values of its parameters in a normalized `path` that it matches.
    pub fn parameters(&self, path: &str) -> Vec<(String, String)> {
        let values = path.get(1..).unwrap_or_default().splitn(self.segments.len(), '/');
        let named = self.segments.iter().zip(values).filter_map(|(segment, value)| match segment {
            PathSegment::One(name, affixes) => Some((name.clone(), affixes.value(value)?.to_owned())),
            PathSegment::Rest(name) => Some((name.clone(), value.to_owned())),
            PathSegment::Literal(_) => None,
        });
        named.collect()
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Pattern, String> {
        if !text.starts_with('/') || text.contains(['?', '#']) {
            return Err(format!("{text:?} is not a path: it must start with / and have no query"));
        }
        let segments =
            normalize(text).split('/').filter(|text| !text.is_empty()).map(segment).collect::<Result<_, _>>()?;
        let pattern = Pattern { text: text.into(), segments };
        if pattern.segments.iter().rev().skip(1).any(|segment| matches!(segment, PathSegment::Rest(_))) {
            return Err("{*name} takes the rest of the path, so it must come last".into());
        }
        if pattern.segments.len() > MAX_SEGMENTS {
            return Err(format!("has more than {MAX_SEGMENTS} segments"));
        }
        if pattern.names().collect::<HashSet<_>>().len() < pattern.names().count() {
            return Err("two of its parameters have the same name".into());
        }
        Ok(pattern)
    }
}

fn segment(text: &str) -> Result<PathSegment, String> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    // Other routers' wildcards would match nothing here, and so protect nothing.
    let is_fixed = |part: &str| !part.contains(['{', '}', '*', '<']) && !text.starts_with(':');
    match text.split_once('{').and_then(|(prefix, rest)| Some((prefix, rest.split_once('}')?))) {
        Some((prefix, (name, suffix))) if is_name(name) && is_fixed(prefix) && is_fixed(suffix) => {
            let affixes = Affixes { prefix: prefix.to_ascii_lowercase(), suffix: suffix.to_ascii_lowercase() };
            Ok(PathSegment::One(name.into(), affixes))
        }
        Some(("", (rest, ""))) if rest.strip_prefix('*').is_some_and(is_name) => {
            Ok(PathSegment::Rest(rest[1..].into()))
        }
        _ if is_fixed(text) => Ok(PathSegment::Literal(text.to_ascii_lowercase())),
        _ => Err(format!(
            "{text:?} is not understood: a segment may have one {{name}}, as in {{id}} or {{id}}.json, or be {{*name}} \
             for the rest"
        )),
    }
}
