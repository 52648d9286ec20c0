//! Reads what several commands take: a note, a filter, stdin and a file.

use std::io::{self, Read};

use crate::operation::MAX_NOTE;

const MAX_STDIN: u64 = 16 << 20;

pub fn note(text: &str) -> Result<String, String> {
    match text.chars().count() {
        _ if text.trim().is_empty() => Err("a note cannot be blank".into()),
        count if count > MAX_NOTE => Err(format!("a note has at most {MAX_NOTE} characters, and this has {count}")),
        _ => Ok(text.into()),
    }
}

/// A shell variable that is unset must not widen a list that goes on to `resolve`.
pub fn filter(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("a filter cannot be empty") } else { Ok(text.into()) }
}

/// The arguments other than `-`, and the text on stdin if one of them is `-`.
pub fn with_stdin(arguments: &[String]) -> Result<(impl Iterator<Item = &str>, String), String> {
    let piped = match arguments.iter().any(|argument| argument == "-") {
        true => read_bytes(io::stdin().lock(), MAX_STDIN).map_err(|fault| format!("stdin: {fault}"))?,
        false => Vec::new(),
    };
    let piped = str::from_utf8(&piped).map_err(|_| "stdin: it is not UTF-8 text")?;
    let given = arguments.iter().map(String::as_str).filter(|argument| *argument != "-");
    Ok((given, piped.trim_start_matches('\u{feff}').into()))
}

pub fn read_bytes(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it holds more than {} MiB", limit >> 20)));
    }
    Ok(bytes)
}
