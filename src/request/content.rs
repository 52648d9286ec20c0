//! A request's body as its backend will read it: decompressed, and of some media type.

use std::{borrow::Cow, io::Read};

use http::{
    HeaderMap,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
};

use super::{
    form::{self, Field},
    multipart, parameters,
};

#[derive(Default)]
pub struct Content<'a> {
    /// As the client sent it.
    pub(super) sent: &'a [u8],
    /// `None` if its encoding is unknown or broken, or if it inflates past the limit.
    pub(super) decoded: Option<Cow<'a, [u8]>>,
    pub(super) format: Format,
    /// A declared character set other than UTF-8, which changes what the same bytes say.
    pub(super) charset: String,
}

#[derive(Default)]
pub(super) enum Format {
    Json,
    Urlencoded,
    Multipart {
        boundary: String,
    },
    #[default]
    Opaque,
}

impl<'a> Content<'a> {
    pub fn new(headers: &HeaderMap, sent: &'a [u8], max_decoded: usize) -> Content<'a> {
        let decoded = match headers.get(CONTENT_ENCODING) {
            Some(_) if is_gzip(headers) => gunzip(sent, max_decoded).map(Cow::Owned),
            Some(encoding) if !encoding.as_bytes().eq_ignore_ascii_case(b"identity") => None,
            _ => Some(Cow::Borrowed(sent)),
        };
        let (format, charset) = media_type(headers).unwrap_or_default();
        Content { sent, decoded, format, charset }
    }

    pub(super) fn fields_named(&self, name: &str) -> Vec<Field<'_>> {
        let named = |field: &Field| *field.name == *name.as_bytes();
        match (&self.format, &self.decoded) {
            (Format::Urlencoded, Some(body)) => form::urlencoded(body).filter(named).take(form::MAX_FIELDS).collect(),
            (Format::Multipart { boundary }, Some(body)) => {
                multipart::readable_parts(body, boundary).filter(named).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn media_type(headers: &HeaderMap) -> Option<(Format, String)> {
    let mut values = headers.get_all(CONTENT_TYPE).iter();
    let (Some(value), None) = (values.next(), values.next()) else { return None };
    if value == "application/json" {
        return Some((Format::Json, String::new()));
    }
    let parameter = |name| String::from_utf8(parameters::values(value.as_bytes(), name).next()?.into()).ok();
    let essence = value.as_bytes().split(|byte| *byte == b';').next()?.trim_ascii().to_ascii_lowercase();
    let format = match str::from_utf8(&essence).ok()?.split_once('/')? {
        (_, "json" | "x-json" | "json-rpc") => Format::Json,
        (_, subtype) if subtype.ends_with("+json") || subtype.starts_with("x-amz-json-") => Format::Json,
        ("application", "x-www-form-urlencoded") => Format::Urlencoded,
        ("multipart", _) => Format::Multipart { boundary: parameter("boundary")? },
        _ => Format::Opaque,
    };
    let charset = parameter("charset").map(|charset| charset.to_ascii_lowercase());
    Some((format, charset.filter(|charset| !matches!(&**charset, "utf-8" | "utf8")).unwrap_or_default()))
}

/// Whether gzip, and nothing else, encodes the body.
pub fn is_gzip(headers: &HeaderMap) -> bool {
    let mut encodings = headers.get_all(CONTENT_ENCODING).iter().map(|encoding| encoding.as_bytes());
    encodings.next().is_some_and(|only| only.eq_ignore_ascii_case(b"gzip") || only.eq_ignore_ascii_case(b"x-gzip"))
        && encodings.next().is_none()
}

/// `None` unless `compressed` is exactly one gzip member of at most `limit` bytes: readers disagree on any more.
pub fn gunzip(compressed: &[u8], limit: usize) -> Option<Vec<u8>> {
    let mut decoder = flate2::bufread::GzDecoder::new(compressed);
    let mut plain = Vec::new();
    (&mut decoder).take((limit as u64).saturating_add(1)).read_to_end(&mut plain).ok()?;
    (plain.len() <= limit && decoder.into_inner().is_empty()).then_some(plain)
}
