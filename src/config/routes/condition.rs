//! The one grammar that tests requests, answers and probes, and the rules that are written in it.

use std::{borrow::Cow, fmt, str::FromStr};

use regex::bytes::{Regex, RegexBuilder};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{
    config::values::{Statuses, deserialize_from_str},
    request::Selector,
};

const MAX_COMPILED_PATTERN: usize = 1 << 20;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule<T> {
    /// The lines that must all hold.
    pub when: Condition,
    /// What that means.
    #[serde(rename = "as")]
    pub class: T,
}

/// What a backend's answer proves.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AnswerClass {
    Completed,
    ClientError,
    ServerError,
    Unknown,
}

/// It holds if all of its lines do. It has at least one.
#[derive(Clone, Debug)]
pub struct Condition {
    pub lines: Vec<ConditionLine>,
}

#[derive(Clone, Debug)]
pub enum ConditionLine {
    Status(Vec<Statuses>),
    Selected(Selector, ValueTest),
    Body(ValueTest),
}

#[derive(Clone, Debug)]
pub enum ValueTest {
    OneOf(Vec<String>),
    Exists(bool),
    Matches(Regex),
}

impl Condition {
    pub fn reads_body(&self) -> bool {
        self.lines.iter().any(ConditionLine::reads_body)
    }

    pub fn reads_more_than_status(&self) -> bool {
        self.lines.iter().any(|line| !matches!(line, ConditionLine::Status(_)))
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.lines.iter().filter_map(|line| match line {
            ConditionLine::Selected(selector, _) => Some(selector),
            _ => None,
        })
    }

    /// The same for two conditions that differ only in the order of their lines.
    pub(in crate::config) fn canonical(&self) -> String {
        let mut lines: Vec<_> = self.lines.iter().map(|line| format!("{line:?}")).collect();
        lines.sort();
        lines.concat()
    }
}

impl ConditionLine {
    pub fn reads_body(&self) -> bool {
        match self {
            ConditionLine::Status(_) => false,
            ConditionLine::Selected(selector, _) => selector.reads_body(),
            ConditionLine::Body(_) => true,
        }
    }
}

/// What a line is about.
enum LineName {
    Status,
    Body,
    Selector(Selector),
}

struct RegularExpression(Regex);

deserialize_from_str!(LineName);

impl FromStr for LineName {
    type Err = String;

    fn from_str(text: &str) -> Result<LineName, String> {
        match text {
            "status" => Ok(LineName::Status),
            "body" => Ok(LineName::Body),
            _ if text.contains(':') => text.parse().map(LineName::Selector),
            _ => Err("expected status, body, or a selector such as json:/error or header:Location".into()),
        }
    }
}

impl<'de> Deserialize<'de> for RegularExpression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let compiled = RegexBuilder::new(&String::deserialize(deserializer)?).size_limit(MAX_COMPILED_PATTERN).build();
        compiled.map(RegularExpression).map_err(|error| {
            // The lines before the last only draw the pattern.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            de::Error::custom(format!("not a valid regular expression: {cause}"))
        })
    }
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Condition, D::Error> {
        // As a struct, since a map would skip a line that is left empty, and so hold more often than was meant.
        deserializer.deserialize_struct("Condition", &["json:/POINTER"], ConditionVisitor)
    }
}

struct ConditionVisitor;

impl<'de> de::Visitor<'de> for ConditionVisitor {
    type Value = Condition;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a condition")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Condition, A::Error> {
        let mut lines = Vec::new();
        while let Some(name) = entries.next_key()? {
            lines.push(match name {
                LineName::Status => ConditionLine::Status(entries.next_value::<NonEmpty<_>>()?.0),
                LineName::Body => ConditionLine::Body(entries.next_value()?),
                LineName::Selector(selector) => ConditionLine::Selected(selector, entries.next_value()?),
            });
        }
        if lines.is_empty() { Err(de::Error::custom("needs at least one line")) } else { Ok(Condition { lines }) }
    }
}

struct NonEmpty<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NonEmpty<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let list = Some(Vec::deserialize(deserializer)?).filter(|list| !list.is_empty());
        list.map(NonEmpty).ok_or_else(|| de::Error::custom("is an empty list, so it could never hold"))
    }
}

impl<'de> Deserialize<'de> for ValueTest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<ValueTest, D::Error> {
        deserializer.deserialize_any(ValueTestVisitor)
    }
}

struct ValueTestVisitor;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Predicate {
    exists: Option<bool>,
    matches: Option<RegularExpression>,
}

impl<'de> de::Visitor<'de> for ValueTestVisitor {
    type Value = ValueTest;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a value, a list of values, {exists: true} or {matches: PATTERN}")
    }

    fn visit_unit<E: de::Error>(self) -> Result<ValueTest, E> {
        Err(E::custom("has no value; write {exists: false} to test for null or absence"))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<ValueTest, E> {
        Ok(ValueTest::OneOf(vec![text.into()]))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<ValueTest, A::Error> {
        NonEmpty::deserialize(de::value::SeqAccessDeserializer::new(items)).map(|listed| ValueTest::OneOf(listed.0))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<ValueTest, A::Error> {
        match Predicate::deserialize(de::value::MapAccessDeserializer::new(entries))? {
            Predicate { exists: Some(exists), matches: None } => Ok(ValueTest::Exists(exists)),
            Predicate { exists: None, matches: Some(pattern) } => Ok(ValueTest::Matches(pattern.0)),
            _ => Err(de::Error::custom("takes one of `exists` and `matches`")),
        }
    }
}

impl JsonSchema for Condition {
    fn schema_name() -> Cow<'static, str> {
        "Condition".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "propertyNames": {"pattern": "^(status$|body$|[A-Za-z]+:)"}})
    }
}
