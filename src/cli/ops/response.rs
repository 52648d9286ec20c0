//! The flags that give a response for retries.

use std::{fs::File, path::PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::input::read_bytes;
use crate::cli::terminal;

const MAX_BODY: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct ResponseArgs {
    /// Its status
    #[arg(long, value_parser = clap::value_parser!(u16).range(200..600))]
    pub status: Option<u16>,

    /// One of its headers; repeat for more
    #[arg(long, value_name = "NAME: VALUE", requires = "status")]
    header: Vec<String>,

    /// Its body
    #[arg(long, value_name = "TEXT", requires = "status")]
    body: Option<String>,

    /// A file that holds its body, as UTF-8 text
    #[arg(long, value_name = "FILE", requires = "status", conflicts_with = "body")]
    body_file: Option<PathBuf>,

    /// Take the file's bytes even if they are not UTF-8
    #[arg(long, requires = "body_file", conflicts_with = "body")]
    binary: bool,
}

impl ResponseArgs {
    /// Null if none is given. It warns of a body that clients may be unable to read.
    pub fn to_json(&self) -> Result<Value, String> {
        let Some(status) = self.status else { return Ok(Value::Null) };
        let (pairs, body) = (self.headers()?, self.body()?);
        let headers = Vec::from_iter(pairs.iter().map(|(name, value)| json!({"name": name, "value": value})));
        if self.binary {
            return Ok(json!({"status": status, "headers": headers, "body_base64": BASE64_STANDARD.encode(body)}));
        }
        let body = String::from_utf8(body)
            .map_err(|_| "--body-file: it is not UTF-8 text; add --binary to take its bytes as they are")?;
        let content_type = pairs.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        if let Some(doubt) = doubt_about(&body, content_type.map(|(_, value)| *value)) {
            terminal::remark(&format!("Warning: {doubt}."));
        }
        Ok(json!({"status": status, "headers": headers, "body": body}))
    }

    fn headers(&self) -> Result<Vec<(&str, &str)>, &'static str> {
        let pairs = self.header.iter().map(|header| header.split_once(':').ok_or("--header takes 'NAME: VALUE'"));
        pairs.map(|pair| pair.map(|(name, value)| (name.trim(), value.trim()))).collect()
    }

    fn body(&self) -> Result<Vec<u8>, String> {
        let Some(path) = &self.body_file else { return Ok(self.body.clone().unwrap_or_default().into()) };
        let bytes = File::open(path).and_then(|file| read_bytes(file, MAX_BODY));
        bytes.map_err(|fault| format!("--body-file {}: {fault}", path.display()))
    }
}

fn doubt_about(body: &str, content_type: Option<&str>) -> Option<String> {
    let Some(content_type) = content_type else {
        return (!body.is_empty()).then(|| "the response has a body, but no Content-Type header".into());
    };
    let media_type = content_type.split(';').next()?.trim().to_ascii_lowercase();
    let is_json = media_type.ends_with("/json") || media_type.ends_with("+json");
    let fault = serde_json::from_str::<IgnoredAny>(body).err().filter(|_| is_json)?;
    Some(format!("the response is of type {media_type}, but its body is not valid JSON: {fault}"))
}
