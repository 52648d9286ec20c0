//! A claimed operation at the backend, from its first connection to its outcome.

mod delivery;
mod exchange;
mod result;
mod streaming;

pub use self::{
    exchange::{Attempt, AttemptProgress},
    result::AttemptResult,
};
