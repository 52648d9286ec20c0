//! `reconcile.sql.query`: one SELECT, split at its placeholders. Quotes and comments are read as its server reads them.

use crate::config::urls::Placeholder;

#[derive(Clone, Copy)]
pub enum SqlDialect {
    Postgres,
    MySql,
}

/// It has no comment, no semicolon and no unmatched parenthesis, so it can be used as a subquery.
#[derive(Clone, Debug)]
pub struct SqlQuery {
    start: String,
    /// Each placeholder, with the text after it.
    placeholders: Vec<(Placeholder, String)>,
}

impl SqlQuery {
    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.placeholders.iter().map(|(placeholder, _)| placeholder)
    }

    /// With `marker(1)`, `marker(2)` and so on in place of the placeholders.
    pub fn text(&self, marker: impl Fn(usize) -> String) -> String {
        let rest = (1..).zip(&self.placeholders).map(|(number, (_, after))| format!(" {} {after}", marker(number)));
        self.start.clone() + &rest.collect::<String>()
    }

    fn push(&mut self, text: &str) {
        self.placeholders.last_mut().map_or(&mut self.start, |(_, after)| after).push_str(text);
    }

    pub(in crate::config) fn parse(mut rest: &str, dialect: SqlDialect) -> Result<SqlQuery, String> {
        const UNMATCHED: &str = "has a parenthesis that is not matched";
        let mut query = SqlQuery { start: String::new(), placeholders: Vec::new() };
        let (mut depth, mut has_ended) = (0_usize, false);
        while !rest.is_empty() {
            let (kind, length) = match dialect {
                SqlDialect::Postgres => postgres_token(rest)?,
                SqlDialect::MySql => mysql_token(rest)?,
            };
            let token;
            (token, rest) = rest.split_at(length);
            match (kind, token) {
                (SqlToken::Space, _) => query.push(token),
                (SqlToken::Comment, _) => query.push(" "),
                (SqlToken::Other, ";") => has_ended = true,
                _ if has_ended => return Err("must be one statement".into()),
                (SqlToken::Placeholder, _) => query.placeholders.push((token[1..length - 1].parse()?, String::new())),
                (SqlToken::Quoted, _) => match placeholder_in(token) {
                    Some(name) => {
                        return Err(format!("{{{name}}} is inside quotes; remove them, as it is bound as a parameter"));
                    }
                    None => query.push(token),
                },
                (SqlToken::Other, _) => {
                    depth += usize::from(token == "(");
                    depth = depth.checked_sub(usize::from(token == ")")).ok_or(UNMATCHED)?;
                    query.push(token);
                }
            }
        }
        let first_word = query.start.split(|c| !is_in_word(c)).find(|word| !word.is_empty()).unwrap_or_default();
        if !["select", "with", "values"].contains(&first_word.to_ascii_lowercase().as_str()) {
            Err("must be a SELECT".into())
        } else if depth > 0 {
            Err(UNMATCHED.into())
        } else if query.placeholders.is_empty() {
            Err("must say which operation it asks about, with {key}, {id} or a selector in braces".into())
        } else {
            Ok(query)
        }
    }
}

enum SqlToken {
    Space,
    Comment,
    Quoted,
    Placeholder,
    Other,
}

/// The kind and length of the token that a text starts with.
type NextToken = Result<(SqlToken, usize), &'static str>;

const OPEN_COMMENT: &str = "has a comment that is not closed";

fn postgres_token(text: &str) -> NextToken {
    match text.as_bytes() {
        [b'-', b'-', ..] => Ok((SqlToken::Comment, run_of(text, |c| !matches!(c, '\n' | '\r')))),
        [b'/', b'*', ..] => Ok((SqlToken::Comment, nested_comment_length(text).ok_or(OPEN_COMMENT)?)),
        [b'e' | b'E', b'\'', ..] => quoted(quoted_length(text, 2, true)),
        [b'\'' | b'"', ..] => quoted(quoted_length(text, 1, false)),
        [b'$', b'0'..=b'9', ..] => Err("takes {key}, {id} or a selector in braces, and not a numbered parameter"),
        [b'$', ..] => quoted(dollar_quoted_length(text)),
        _ => common_token(text),
    }
}

fn mysql_token(text: &str) -> NextToken {
    match text.as_bytes() {
        [b'#', ..] | [b'-', b'-'] | [b'-', b'-', 0..=b' ', ..] => Ok((SqlToken::Comment, run_of(text, |c| c != '\n'))),
        [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => Err("has a comment that the server would run"),
        [b'/', b'*', ..] => Ok((SqlToken::Comment, text[2..].find("*/").ok_or(OPEN_COMMENT)? + 4)),
        [b'\'' | b'"', ..] => quoted(quoted_length(text, 1, true)),
        [b'`', ..] => quoted(quoted_length(text, 1, false)),
        [b'?', ..] => Err("takes {key}, {id} or a selector in braces, and not `?`"),
        _ => common_token(text),
    }
}

fn common_token(text: &str) -> NextToken {
    match text.as_bytes() {
        [b'{', ..] => Ok((SqlToken::Placeholder, text.find('}').ok_or("`{` has no closing `}`")? + 1)),
        [first, ..] if first.is_ascii_whitespace() => Ok((SqlToken::Space, 1)),
        _ => Ok((SqlToken::Other, run_of(text, is_in_word).max(1))),
    }
}

fn quoted(length: Option<usize>) -> NextToken {
    length.map(|length| (SqlToken::Quoted, length)).ok_or("has a quote that is not closed")
}

fn run_of(text: &str, holds: fn(char) -> bool) -> usize {
    text.find(|c| !holds(c)).unwrap_or(text.len())
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii()
}

/// The quoted text begins at `at`, just after its opening quote.
fn quoted_length(text: &str, mut at: usize, has_escapes: bool) -> Option<usize> {
    let quote = text.as_bytes()[at - 1];
    loop {
        at += match text.as_bytes().get(at..)? {
            [b'\\', ..] if has_escapes => 2,
            [first, second, ..] if [*first, *second] == [quote; 2] => 2,
            [first, ..] if *first == quote => return Some(at + 1),
            _ => 1,
        };
    }
}

fn dollar_quoted_length(text: &str) -> Option<usize> {
    let (tag, rest) = text.split_at(text[1..].find('$')? + 2);
    tag.chars().all(is_in_word).then_some(rest.find(tag)? + 2 * tag.len())
}

fn nested_comment_length(text: &str) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match text.as_bytes().get(at..)? {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

/// Other braces are left alone, since arrays and JSON are written with them.
fn placeholder_in(quoted: &str) -> Option<&str> {
    let mut braced = quoted.split('{').skip(1).filter_map(|piece| Some(piece.split_once('}')?.0));
    braced.find(|name| name.parse::<Placeholder>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(query: &str) -> Result<String, String> {
        read_as(SqlDialect::Postgres, query)
    }

    fn read_as(dialect: SqlDialect, query: &str) -> Result<String, String> {
        let text = SqlQuery::parse(query, dialect)?.text(|number| format!("${number}"));
        Ok(text.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn placeholders_are_found_only_outside_quotes_and_comments() {
        let found = read("-- it's {id}\nSELECT a$1 /* ; /* ' */ */ WHERE é={json:/a'b} AND b={ key }::uuid; -- end");
        assert_eq!(found.unwrap(), "SELECT a$1 WHERE é= $1 AND b= $2 ::uuid");
        for literal in [r"'a;''--('", r"'\'", r"E'\';'", r#""a;'""#, "$$;'$$", "$x$ $$; $x$", r#"'{a,b} {"id": 1}'"#] {
            assert_eq!(read(&format!("select {literal}, {{key}}")), Ok(format!("select {literal}, $1")));
        }
    }

    #[test]
    fn mysql_has_quotes_and_comments_of_its_own() {
        let read = |query: &str| read_as(SqlDialect::MySql, query);
        let found = read("# it's {id}\nSELECT $a, 1--{id} /* /* ' */ WHERE b={key} -- '\n; --");
        assert_eq!(found.unwrap(), "SELECT $a, 1-- $1 WHERE b= $2");
        for literal in [r"'\';?'", r#""\";#""#, r"`a'``;\`"] {
            assert_eq!(read(&format!("select {literal}, {{key}}")), Ok(format!("select {literal}, $1")));
        }
        let refused =
            [("?", "not `?`"), (r"'\'", "a quote"), ("`{id}`", "inside"), ("/*! 1 */", "run"), ("/*/", "closed")];
        for (part, expected) in refused {
            assert!(read(&format!("select {{key}}, {part}")).is_err_and(|error| error.contains(expected)), "{part}");
        }
    }

    #[test]
    fn anything_but_one_select_with_bound_values_is_refused() {
        let cases = "select 1 where a = '{key}' => {key} is inside quotes
            select {id} where a like $$%{json:/a}$$ => {json:/a} is inside quotes
            select \"{id}\" => {id} is inside quotes
            select {key}; select 2 => must be one statement
            delete from a where b = {key} => must be a SELECT
            select {key}) a, (select 1 => has a parenthesis
            select ({key} => has a parenthesis
            select {key}, $1 => takes {key}
            select {key}, 'é => has a quote
            select {key}, e'\\ => has a quote
            select {key}, $ => has a quote
            select {key} /* /* */ => has a comment
            select {key => `{` has no closing
            select {order} => \"order\" is not a selector
            select 1 -- {key} => must say which operation";
        for (query, expected) in cases.lines().map(|case| case.trim().split_once(" => ").unwrap()) {
            assert!(read(query).is_err_and(|error| error.starts_with(expected)), "{query} gave {:?}", read(query));
        }
    }
}
