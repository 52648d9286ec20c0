//! A response that an operator supplies for clients' retries.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue, header};
use serde::Deserialize;

use super::headers::AnswerHeaders;
use crate::{operation::Answer, transport::strip_hop_by_hop};

/// As many as a backend may send.
const MAX_HEADERS: usize = 1000;
const MAX_HEADER_BYTES: usize = 32 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `response` object with `status`, `headers` and `body`")]
pub struct SuppliedResponse {
    status: u16,
    headers: Option<AnswerHeaders>,
    body: Option<String>,
    body_base64: Option<String>,
}

impl SuppliedResponse {
    pub fn into_answer(self) -> Result<(u16, Answer), String> {
        let is_text = self.body_base64.is_none();
        let body = match (self.body, self.body_base64) {
            (body, None) => body.unwrap_or_default().into_bytes(),
            (None, Some(text)) => BASE64_STANDARD.decode(text).map_err(|_| "`response.body_base64` is not base64.")?,
            (Some(_), Some(_)) => return Err("A `response` has `body` or `body_base64`, and not both.".into()),
        };
        if !(200..=599).contains(&self.status) {
            return Err("`response.status` must be from 200 to 599.".into());
        }
        if matches!(self.status, 204 | 205 | 304) && !body.is_empty() {
            return Err(format!("A response with status {} has no body.", self.status));
        }
        let is_listed = matches!(self.headers, Some(AnswerHeaders::Listed(_)));
        let mut headers = header_map(self.headers.map_or(Ok(Vec::new()), AnswerHeaders::into_pairs)?)?;
        if is_text && headers.get_all(header::CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
            return Err("`response.body` is plain text, so `response.headers` cannot hold Content-Encoding.".into());
        }
        // Headers are often pasted from a log. Those that described the first delivery are set anew for a replay.
        strip_hop_by_hop(&mut headers);
        // A list is how a stored answer comes back, and that keeps its date.
        let kept =
            headers.iter().filter(|(name, _)| *name != header::CONTENT_LENGTH && (is_listed || *name != header::DATE));
        Ok((self.status, Answer::new(kept.map(|(name, value)| (name.clone(), value.clone())).collect(), body.into())))
    }
}

fn header_map(headers: Vec<(String, Vec<u8>)>) -> Result<HeaderMap, String> {
    let size: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    if headers.len() > MAX_HEADERS || size > MAX_HEADER_BYTES {
        return Err(format!("`response.headers` may hold {MAX_HEADERS} headers, of {MAX_HEADER_BYTES} bytes in all."));
    }
    let parse = |(name, value): &(String, Vec<u8>)| match (name.parse(), HeaderValue::from_bytes(value.trim_ascii())) {
        (Ok(name), Ok(value)) => Ok::<(HeaderName, HeaderValue), _>((name, value)),
        (Err(_), _) => Err(format!("In `response.headers`, {name:?} is not a header's name.")),
        (_, Err(_)) => Err(format!("In `response.headers`, the value of {name:?} holds a control character.")),
    };
    headers.iter().map(parse).collect()
}
