//! Checks the syntax, and rewrites the YAML 1.2 that serde_yaml would refuse or misread. No line moves.
//!
//! Its scanner follows YAML 1.1, which has no `{name:}`, no tab on a blank line, no dot in an anchor and no control
//! character in a comment. It also resolves an alias to the wrong node once an anchor's name is used a second time.
//! The scanner's own errors say where to rewrite, so the inside of a string is never taken for syntax.

use std::collections::HashMap;

use serde::{Deserialize, de::IgnoredAny};

use crate::config::error::ConfigError;

/// Each rewrite costs a parse. This bounds the bytes that all of them read.
const MAX_REPARSED_BYTES: usize = 32 << 20;
/// serde_yaml holds a few events of about 100 bytes for each `:`, `-`, `,` and the like.
const MAX_INDICATORS: usize = 1_000_000;
/// The scanner's time for each token grows with this.
const MAX_OPEN_BRACKETS: usize = 1000;
/// Its prefix is copied into every tag that uses it.
const MAX_TAG_DIRECTIVE_BYTES: usize = 200;
/// A character that must not be taken for syntax is moved up by this much, into a private use area.
const ESCAPE_OFFSET: u32 = 0x10_0000;
/// No token can start with `@`, so the scanner stops at a mark unless it is inside a string or a comment.
const MARK: &str = "@\u{10fffd}";
const ENDS_A_NAME: [char; 8] = [' ', '\t', '\n', ',', '[', ']', '{', '}'];

/// The result's scalars need [`unescape`].
pub fn normalize(text: &str) -> Result<String, ConfigError> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    check_parsing_cost(&text)?;
    let text: String = text.chars().map(|c| if is_unprintable(c) { escape(c) } else { c }).collect();
    let (mut text, mut anchors, mut reparsed) = (mark_anchors(&text), HashMap::new(), 0);

    while let Some(error) = syntax_error(&text) {
        let (line, offset) = error.location().map_or((1, 0), |location| (location.line(), location.index()));
        let found = text.split_at_checked(offset).and_then(|(before, rest)| rewrite(before, rest, &mut anchors));
        // In a block scalar, a tab is part of the value.
        let Some((length, replacement)) = found.filter(|_| !error.to_string().contains("block scalar")) else {
            return Err(ConfigError::on_line(line, format!("not valid YAML: {error}{}", hint(&text, line))));
        };
        reparsed += text.len();
        if reparsed > MAX_REPARSED_BYTES {
            let cause = "a file this large cannot have so many tabs, reused anchor names or colons without a space";
            return Err(ConfigError::on_line(line, cause));
        }
        text.replace_range(offset..offset + length, &replacement);
    }
    // The marks that are left are inside strings and comments.
    Ok(text.replace(MARK, ""))
}

/// serde_yaml parses a whole document before we see any of it, so these limits have to be estimated from the text.
fn check_parsing_cost(text: &str) -> Result<(), ConfigError> {
    if text.matches([':', '-', ',', '[', '{', '?', '!']).count() > MAX_INDICATORS {
        return Err(ConfigError::new("has too many values; about a million can be read"));
    }
    let mut depth = 0usize;
    for (line, content) in (1..).zip(text.lines()) {
        if content.starts_with("%TAG") && content.len() > MAX_TAG_DIRECTIVE_BYTES {
            return Err(ConfigError::on_line(line, "this %TAG directive is too long"));
        }
        for bracket in content.matches(['{', '[', '}', ']']) {
            depth = if matches!(bracket, "{" | "[") { depth + 1 } else { depth.saturating_sub(1) };
            if depth > MAX_OPEN_BRACKETS {
                return Err(ConfigError::on_line(line, "the settings are nested too deeply"));
            }
        }
    }
    Ok(())
}

pub fn unescape(scalar: &str) -> String {
    let original = |c: char| char::from_u32(u32::from(c).checked_sub(ESCAPE_OFFSET)?);
    scalar.chars().map(|c| original(c).filter(|c| is_unprintable(*c) || ":?|>".contains(*c)).unwrap_or(c)).collect()
}

fn escape(character: char) -> char {
    char::from_u32(u32::from(character) + ESCAPE_OFFSET).unwrap_or(character)
}

/// What YAML 1.1 refuses, or takes for a line break.
fn is_unprintable(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\t' | '\r')
        || matches!(character, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}')
}

fn syntax_error(text: &str) -> Option<serde_yaml::Error> {
    serde_yaml::Deserializer::from_str(text).find_map(|document| IgnoredAny::deserialize(document).err())
}

/// Marks what looks like an anchor or an alias, if its name is defined twice or has unusual characters.
fn mark_anchors(text: &str) -> String {
    let words = || text.split_inclusive(ENDS_A_NAME).map(|word| (word, word.trim_end_matches(ENDS_A_NAME)));
    let mut needs_mark = HashMap::new();
    for name in words().filter_map(|(_, word)| word.strip_prefix('&')).filter(|name| !name.is_empty()) {
        let is_unusual = !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        needs_mark.entry(name).and_modify(|needed| *needed = true).or_insert(is_unusual);
    }
    let is_marked = |word: &str| word.strip_prefix(['&', '*']).is_some_and(|name| needs_mark.get(name) == Some(&true));
    words().flat_map(|(whole, word)| [if is_marked(word) { MARK } else { "" }, whole]).collect()
}

/// How many bytes at the start of `rest` to replace, and with what, if it is YAML 1.2 that the scanner stopped at.
fn rewrite(before: &str, rest: &str, anchors: &mut HashMap<String, usize>) -> Option<(usize, String)> {
    if let Some(marked) = rest.strip_prefix(MARK) {
        let token = marked.split(ENDS_A_NAME).next()?;
        let (indicator, name) = token.split_at_checked(1)?;
        if indicator == "&" {
            anchors.insert(name.to_owned(), before.len());
        }
        return Some((
            MARK.len() + token.len(),
            format!("{indicator}renamed-anchor-{}", anchors.get(name).unwrap_or(&0)),
        ));
    }
    let mut characters = rest.chars();
    match (characters.next()?, characters.next().unwrap_or('\n')) {
        ('\t', _) => {
            let after = rest.trim_start_matches([' ', '\t']);
            let needs_no_indent = after.is_empty() || after.starts_with(['\n', '#', '{']);
            let (starts_line, length) = (before.is_empty() || before.ends_with('\n'), rest.len() - after.len());
            (needs_no_indent || !starts_line).then(|| (length, " ".repeat(length)))
        }
        (':', ',' | '[' | ']' | '{' | '}') => Some((1, ": ".into())),
        (indicator @ (':' | '?' | '|' | '>'), next) if !next.is_whitespace() => Some((1, escape(indicator).into())),
        _ => None,
    }
}

/// The usual reasons why a line of settings is not YAML.
fn hint(text: &str, line: usize) -> &'static str {
    let [before, line] = [2, 1].map(|back| text.lines().nth(line.saturating_sub(back)).unwrap_or_default());
    if line[..line.len() - line.trim_start().len()].contains('\t') {
        "; indent with spaces, not tabs"
    } else if before.contains('\u{a0}') || line.contains('\u{a0}') {
        "; this line or the one before has a no-break space, as text copied from a web page can"
    } else if line.matches(['{', '[']).count() > 1 && (line.contains("${") || line.contains("/{")) {
        "; inside braces or brackets, quote a value that holds `{`"
    } else {
        ""
    }
}
