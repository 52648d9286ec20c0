//! `store.replicas`.

use std::{fmt, str::FromStr};

use crate::config::values::deserialize_from_str;

deserialize_from_str!(Replicas);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Replicas {
    /// One, where the primary has one that answers.
    #[default]
    Auto,
    Count(u32),
}

impl FromStr for Replicas {
    type Err = String;

    fn from_str(text: &str) -> Result<Replicas, String> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Replicas::Auto);
        }
        text.parse().map(Replicas::Count).map_err(|_| format!("{text:?} is not a whole number, or auto"))
    }
}

impl fmt::Display for Replicas {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Replicas::Auto => out.write_str("auto"),
            Replicas::Count(count) => count.fmt(out),
        }
    }
}
