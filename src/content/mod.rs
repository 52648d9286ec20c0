//! Reading the body of a request or an answer: its content coding, and JSON, XML, forms and multipart within it.

mod body;
mod coding;
pub mod form;
mod hash;
pub mod json;
mod media_type;
pub mod multipart;
mod parameters;
#[cfg(test)]
pub mod tests;
mod xml;
mod xml_path;

pub use self::{
    body::Content,
    coding::{Coding, DecodeError, decode, decoding_reader, gunzip, is_encoded, known_codings},
    form::{ESCAPED, query_values},
    hash::FieldHasher,
    media_type::{Format, has_media_type},
    parameters::closing_quote,
    xml::XmlDocument,
    xml_path::XmlPath,
};
