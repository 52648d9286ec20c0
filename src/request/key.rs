//! The key, and the operation that it names for one caller.

use percent_encoding::utf8_percent_encode;
use uuid::{Uuid, fmt::Hyphenated};

use super::{
    Caller, RequestView, Selector, placeholder::is_placeholder, selected::is_readable_by, selector::IDEMPOTENCY_KEY,
};
use crate::{
    content::{ESCAPED, FieldHasher, closing_quote, form},
    operation::Id,
};

const MAX_LENGTH: usize = 255;

/// One part for each of the route's `key` selectors.
#[derive(Clone, Debug, PartialEq)]
pub struct Key(pub Vec<String>);

/// Where a key was sent.
#[derive(Clone, Copy)]
pub struct KeySpace<'a> {
    /// The route's `host`, or empty.
    pub host: &'a str,
    pub path: &'a str,
    /// The route's name, where it has both a name and a `when`.
    pub name: Option<&'a str>,
}

/// What is wrong with a key. It never repeats the client's text.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct KeyInvalid(pub(super) String);

impl Key {
    /// `None` if any part is absent, other than a final `query:*`.
    pub fn read(selectors: &[Selector], message: &RequestView) -> Result<Option<Key>, KeyInvalid> {
        let mut parts = Vec::with_capacity(selectors.len());
        for selector in selectors {
            let part = match selector {
                // Compared once parsed, since the bare and the quoted spelling are one key.
                Selector::Header(name) => {
                    let mut keys = message.head.headers.get_all(name).iter().map(|key| from_header(key.as_bytes()));
                    keys.next().map(|first| match first {
                        first if !keys.all(|other| other == first) => Err(DIFFERENT),
                        Ok(key) if is_placeholder(&key) => Err(PLACEHOLDER),
                        first => first,
                    })
                }
                _ if selector.is_whole_query() => continue,
                _ => match message.only(selector) {
                    Ok(None) if message.content.is_some_and(|body| !is_readable_by(body, selector)) => {
                        Some(Err(UNREADABLE))
                    }
                    Ok(value) => value.map(|value| from_text(&value)),
                    Err(_) => Some(Err("must be one string or number")),
                },
            };
            parts.extend(part.transpose().map_err(|fault| invalid(selector, fault))?);
        }
        if parts.len() < required(selectors).len() {
            return Ok(None);
        }
        let query = message.head.uri.query().filter(|query| parts.len() < selectors.len() && !query.is_empty());
        parts.extend(query.map(digest_of_query));
        Ok(Some(Key(parts)))
    }

    /// The key that a lookup names in its query.
    pub fn from_lookup(selectors: &[Selector], parts: &[impl AsRef<[u8]>]) -> Result<Key, KeyInvalid> {
        if parts.len() != selectors.len() && parts.len() != required(selectors).len() {
            let count = selectors.len();
            return Err(KeyInvalid(format!("A lookup on this route takes the `key` parameter {count} time(s).")));
        }
        let read = |(selector, part): (&Selector, &[u8])| {
            let part = if matches!(selector, Selector::Header(_)) { from_header(part) } else { from_text(part) };
            part.map_err(|fault| invalid(selector, fault))
        };
        selectors.iter().zip(parts.iter().map(AsRef::as_ref)).map(read).collect::<Result<_, _>>().map(Key)
    }

    /// The query that [`Key::from_lookup`] reads these parts from.
    pub fn lookup_query(selectors: &[Selector], parts: &[String]) -> String {
        let field = |(selector, part): (&Selector, &String)| {
            let needs_quotes = matches!(selector, Selector::Header(_))
                && (part.starts_with('"') || joined_key(part.as_bytes()).is_some());
            let quoted = needs_quotes.then(|| format!("\"{}\"", part.replace('\\', "\\\\").replace('"', "\\\"")));
            format!("key={}", utf8_percent_encode(quoted.as_ref().unwrap_or(part), ESCAPED))
        };
        selectors.iter().zip(parts).map(field).collect::<Vec<_>>().join("&")
    }

    /// A key from elsewhere than a header is chosen for its meaning, even if it looks random.
    pub fn is_guessable(&self, selectors: &[Selector]) -> bool {
        let has_uuid =
            |part: &str| part.as_bytes().windows(Hyphenated::LENGTH).any(|it| Uuid::try_parse_ascii(it).is_ok());
        let is_random = |run: &str| {
            run.len() >= 20
                && run.bytes().any(|it| it.is_ascii_digit())
                && run.bytes().any(|it| it.is_ascii_alphabetic())
        };
        let holds_secret =
            |part: &String| has_uuid(part) || part.split(|it: char| !it.is_ascii_alphanumeric()).any(is_random);
        !(is_from_headers(selectors) && self.0.iter().take(required(selectors).len()).any(holds_secret))
    }

    pub fn id(&self, selectors: &[Selector], caller: &Caller, space: KeySpace) -> Id {
        let mut hash = FieldHasher::new("id");
        hash.add(caller.identity);
        self.id_in(hash, selectors, space)
    }

    /// `Idempotency-Key` values are one space over all routes. Any other key belongs to the request's own path, in
    /// whatever letter case, since a respelled path must not run the operation again.
    pub(super) fn id_in(
        &self,
        mut hash: FieldHasher,
        selectors: &[Selector],
        KeySpace { host, path, name }: KeySpace,
    ) -> Id {
        let selectors = &selectors[..self.0.len()];
        hash.add(host);
        if matches!(selectors, [Selector::Header(name)] if name == IDEMPOTENCY_KEY) {
            hash.add("");
        } else {
            hash.add(path.to_ascii_lowercase()).add_all(selectors.iter().map(Selector::to_string));
            name.into_iter().for_each(|name| _ = hash.add("route").add(name));
        }
        hash.add_all(self.0.iter());
        Id(hash.finish_short())
    }
}

const DIFFERENT: &str = "has two different values";
const PLACEHOLDER: &str =
    "is a placeholder, which other requests would share. Send a new random key for each operation";
/// The backend's parser may be more lenient, so such a request cannot be taken for one with no key.
const UNREADABLE: &str = "cannot be read, because the body does not parse";

pub fn is_from_headers(selectors: &[Selector]) -> bool {
    required(selectors).iter().all(|selector| matches!(selector, Selector::Header(_)))
}

fn required(selectors: &[Selector]) -> &[Selector] {
    selectors.split_last().filter(|(last, _)| last.is_whole_query()).map_or(selectors, |(_, others)| others)
}

/// Keys are stored and shown, and a query may hold a secret.
fn digest_of_query(query: &str) -> String {
    let mut hash = FieldHasher::new("query");
    form::hash_urlencoded(&mut hash, query.as_bytes(), |_| false);
    hex::encode(hash.finish_short())
}

fn invalid(selector: &Selector, fault: &str) -> KeyInvalid {
    KeyInvalid(format!("The key in {selector} {fault}."))
}

fn from_header(value: &[u8]) -> Result<String, &'static str> {
    joined_key(value).map_or_else(|| from_item(value), Ok)
}

/// The one key in a header that was sent twice, and that a hop has joined with a comma.
fn joined_key(value: &[u8]) -> Option<String> {
    memchr::memchr(b',', value)?;
    let (mut rest, mut keys) = (value, Vec::new());
    loop {
        rest = rest.trim_ascii_start();
        let quoted = rest.strip_prefix(b"\"").map_or(Some(0), closing_quote)?;
        let end = quoted + memchr::memchr(b',', &rest[quoted..]).unwrap_or(rest.len() - quoted);
        keys.push(from_item(rest[..end].trim_ascii_end()).ok().filter(|key| keys.iter().take(1).all(|it| it == key))?);
        match rest.get(end + 1..) {
            Some(after) => rest = after,
            None => return keys.pop().filter(|_| !keys.is_empty()),
        }
    }
}

/// One key, bare or quoted.
fn from_item(value: &[u8]) -> Result<String, &'static str> {
    if !value.iter().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err("must be printable ASCII");
    }
    if !value.starts_with(b"\"") {
        return from_text(value);
    }
    match sfv::Parser::new(value).parse() {
        Ok(sfv::Item { bare_item: sfv::BareItem::String(key), .. }) => from_text(key.as_str().as_bytes()),
        _ => Err("starts with a quote but is not a well-formed quoted string"),
    }
}

fn from_text(value: &[u8]) -> Result<String, &'static str> {
    match str::from_utf8(value) {
        Ok("") => Err("is empty"),
        Ok(text) if text.len() > MAX_LENGTH => Err("is longer than 255 bytes"),
        Ok(text) if !text.contains(char::is_control) => Ok(text.to_owned()),
        _ => Err("must be text with no control characters"),
    }
}
