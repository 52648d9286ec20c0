//! An answer's headers as JSON, both as they are shown and as an operator supplies them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "`headers` is an object of texts, or a list of objects with `name` and `value`")]
pub enum AnswerHeaders {
    /// It cannot hold a header that repeats, or a value that is not UTF-8.
    Joined(BTreeMap<String, String>),
    Listed(Vec<ListedHeader>),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum ListedHeader {
    Text { name: String, value: String },
    Bytes { name: String, value_base64: String },
}

impl AnswerHeaders {
    pub fn joined<'a>(headers: impl Iterator<Item = &'a (HeaderName, HeaderValue)>) -> AnswerHeaders {
        let mut joined = BTreeMap::<String, String>::new();
        for (name, value) in headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            joined
                .entry(name.to_string())
                .and_modify(|all| *all = format!("{all}, {value}"))
                .or_insert_with(|| value.into());
        }
        AnswerHeaders::Joined(joined)
    }

    pub fn listed<'a>(headers: impl Iterator<Item = &'a (HeaderName, HeaderValue)>) -> AnswerHeaders {
        let listed = headers.map(|(name, value)| match str::from_utf8(value.as_bytes()) {
            Ok(text) => ListedHeader::Text { name: name.to_string(), value: text.into() },
            Err(_) => ListedHeader::Bytes { name: name.to_string(), value_base64: BASE64_STANDARD.encode(value) },
        });
        AnswerHeaders::Listed(listed.collect())
    }

    pub fn into_pairs(self) -> Result<Vec<(String, Vec<u8>)>, String> {
        let pair = |header| match header {
            ListedHeader::Text { name, value } => Ok((name, value.into_bytes())),
            ListedHeader::Bytes { name, value_base64 } => match BASE64_STANDARD.decode(value_base64) {
                Ok(value) => Ok((name, value)),
                Err(_) => Err(format!("The `value_base64` of the header {name:?} is not base64.")),
            },
        };
        match self {
            AnswerHeaders::Joined(headers) => Ok(headers.into_iter().map(|(name, it)| (name, it.into())).collect()),
            AnswerHeaders::Listed(headers) => headers.into_iter().map(pair).collect(),
        }
    }
}
