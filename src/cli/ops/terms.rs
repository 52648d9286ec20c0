//! What `find` looks for.

use std::collections::HashSet;

use super::{
    input,
    operation::{OperationDetails, OperationRef},
    pages::parameter,
};

/// A request's head may have 64 KiB. The rest is for the headers and a cursor, which can hold a page of ids.
const MAX_QUERY: usize = 54 << 10;

pub struct FindTerm {
    pub text: String,
    lower_case: String,
    /// If the text is `ID` or `ID@ATTEMPTS`.
    id: Option<String>,
    pub query: String,
}

impl FindTerm {
    /// A key may hold spaces and commas, so stdin has one term a line.
    pub fn read_all(arguments: &[String], filters: &str) -> Result<Vec<FindTerm>, String> {
        let ((given, piped), mut seen) = (input::with_stdin(arguments)?, HashSet::new());
        let mut texts: Vec<&str> = given.collect();
        if texts.iter().any(|text| text.trim().is_empty()) {
            return Err("the text to find cannot be blank".into());
        }
        texts.extend(piped.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty()));
        let terms = Vec::from_iter(texts.into_iter().filter(|text| seen.insert(*text)).map(FindTerm::new));
        match terms.iter().find(|term| filters.len() + term.query.len() > MAX_QUERY) {
            Some(term) => Err(format!("the search for `{:.48}` is too long; give one term a line", term.text)),
            None if terms.is_empty() => Err("stdin holds nothing to find".into()),
            None => Ok(terms),
        }
    }

    fn new(text: &str) -> FindTerm {
        let reference = text.parse::<OperationRef>().ok();
        let mut query = parameter("search", text);
        query.extend(reference.filter(|it| it.attempts.is_some()).map(|it| parameter("search", &it.id.to_string())));
        FindTerm {
            text: text.into(),
            lower_case: text.to_lowercase(),
            id: reference.map(|it| it.id.to_string()),
            query,
        }
    }
}

/// As few groups as fit in a request each, since every group costs a pass over the store.
pub fn groups<'a>(mut terms: &'a [FindTerm], filters: &str) -> Vec<&'a [FindTerm]> {
    let mut groups = Vec::new();
    while !terms.is_empty() {
        let mut size = filters.len();
        let fitting = terms.iter().take_while(|term| {
            size += term.query.len();
            size <= MAX_QUERY
        });
        let (group, rest) = terms.split_at(fitting.count().max(1));
        groups.push(group);
        terms = rest;
    }
    groups
}

/// The API does not say which term an operation matched, so its rule is applied again here.
pub fn unmatched<'a>(terms: &'a [FindTerm], found: &[OperationDetails], is_exact: bool) -> Vec<&'a FindTerm> {
    let ids: HashSet<&str> = found.iter().map(|operation| operation.id.as_str()).collect();
    let texts: HashSet<&str> = found.iter().flat_map(OperationDetails::searched_texts).collect();
    let lower_case = Vec::from_iter(texts.iter().map(|text| text.to_lowercase()));
    let is_matched = |term: &FindTerm| {
        term.id.as_deref().is_some_and(|id| ids.contains(id))
            || texts.contains(term.text.as_str())
            || !is_exact && lower_case.iter().any(|text| text.contains(&term.lower_case))
    };
    terms.iter().filter(|term| !is_matched(term)).collect()
}

/// How many of those found `--exact` would leave out.
pub fn count_inexact(terms: &[FindTerm], found: &[OperationDetails]) -> usize {
    let whole: HashSet<&str> =
        terms.iter().flat_map(|term| term.id.iter().chain([&term.text])).map(|it| &**it).collect();
    let is_exact = |it: &OperationDetails| it.searched_texts().chain([&*it.id]).any(|text| whole.contains(text));
    found.iter().filter(|operation| !is_exact(operation)).count()
}
