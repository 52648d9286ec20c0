//! The values in a body, each with the selector that reads it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::content::{Content, Format, form, multipart};

/// Advice comes from the first of them. A long list or a large page holds nothing more that would help.
const MAX_FIELDS: usize = 500;

pub struct Field {
    pub selector: String,
    /// Empty for one that holds other fields.
    pub value: String,
}

pub fn fields_in(content: &Content) -> Vec<Field> {
    static ELEMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<(?:[\w.-]+:)?([\w.-]+)[^<>]*>([^<]*)").expect("the pattern is valid"));
    let (body, mut fields) = (content.decoded().unwrap_or_default(), Vec::new());
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let of_form = |it: form::Field| Field { selector: format!("form:{}", text(&it.name)), value: text(&it.value) };
    match (&content.format, serde_json::from_slice(body)) {
        (_, Ok(json)) => add_members(&json, "json:", &mut fields),
        (Format::Urlencoded, _) => fields.extend(form::urlencoded(body).map(of_form)),
        (Format::Multipart { boundary }, _) => fields.extend(multipart::readable_parts(body, boundary).map(of_form)),
        _ => {
            for element in ELEMENT.captures_iter(&text(body)) {
                fields.push(Field { selector: format!("xml://{}", &element[1]), value: element[2].trim().into() });
            }
        }
    }
    fields.truncate(MAX_FIELDS);
    fields
}

fn add_members(json: &Value, selector: &str, fields: &mut Vec<Field>) {
    let members = json.as_object().into_iter().flatten();
    let members = members.map(|(name, member)| (name.replace('~', "~0").replace('/', "~1"), member));
    let first_item = json.get(0).map(|item| ("0".into(), item));
    for (name, member) in members.chain(first_item) {
        let value = match member {
            Value::Null => continue,
            Value::String(text) => text.clone(),
            Value::Array(_) | Value::Object(_) => String::new(),
            scalar => scalar.to_string(),
        };
        let selector = format!("{selector}/{name}");
        fields.push(Field { selector: selector.clone(), value });
        add_members(member, &selector, fields);
    }
}
