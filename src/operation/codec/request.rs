//! A queued request, as the backend is to get it.
//!
//! ```text
//! whether its signature was verified | method | target | headers | body
//! ```

use bytes::Bytes;
use http::{HeaderMap, Method, Uri};

use super::{
    headers,
    wire::{Reader, Writer},
};

#[derive(Clone)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct StoredRequest {
    pub method: Method,
    pub target: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Its signature was verified when it was accepted.
    pub was_signed: bool,
}

impl StoredRequest {
    /// Near enough to what it takes to store.
    pub fn size(&self) -> usize {
        self.body.len() + self.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>()
    }

    /// All that comes before the body.
    pub fn encode_head(&self) -> Vec<u8> {
        let mut out = Writer(vec![self.was_signed.into()]);
        out.text(self.method.as_str());
        out.text(&self.target.to_string());
        out.list(
            &Vec::from_iter(self.headers.iter().map(|(name, value)| (name.clone(), value.clone()))),
            headers::write,
        );
        out.0
    }

    pub fn decode(payload: &Bytes) -> Option<StoredRequest> {
        let mut fields = Reader(payload);
        let was_signed = fields.byte()? != 0;
        let (method, target) = (Method::from_bytes(fields.bytes()?).ok()?, fields.bytes()?.try_into().ok()?);
        let mut headers = HeaderMap::new();
        for (name, value) in fields.list(|fields| headers::read(fields, payload))? {
            headers.try_append(name, value).ok()?;
        }
        Some(StoredRequest { method, target, headers, body: payload.slice_ref(fields.0), was_signed })
    }
}
