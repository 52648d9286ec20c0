//! Copies all that is live from one store to another, and never undoes what the target has learnt since.

mod choice;
mod copier;
mod queue;
#[cfg(test)]
mod tests;

pub use self::copier::{CopiedEntry, Copier, CopyError};
