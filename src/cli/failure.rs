//! Why a command failed.

use super::terminal::printable;
use crate::config::ConfigErrors;

pub enum Failure {
    /// The settings or the flags are wrong.
    Usage(ConfigErrors),
    /// Flags that stand for no gateway's settings are wrong. Each error has a line.
    Flags(String),
    Other(String),
    /// The log has said why, in its own format.
    Logged,
}

impl Failure {
    /// One wrong value, which the message may quote.
    pub fn flag(message: impl AsRef<str>) -> Failure {
        Failure::Flags(printable(message.as_ref()))
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Failure {
        Failure::Other(message)
    }
}

impl From<ConfigErrors> for Failure {
    fn from(errors: ConfigErrors) -> Failure {
        Failure::Usage(errors)
    }
}
