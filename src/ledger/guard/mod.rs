//! The caller guard, which keeps a refreshed token from running an operation again.

mod completed;
mod entry;
mod expiry;

pub use self::{
    completed::CompletedGuard,
    entry::{Guard, holder_in},
};
