//! Takes queued requests to their backends.
//!
//! `survey` finds and counts the queues, each queue's `pump` decides when a delivery may start, and `job` makes it.

mod job;
mod pump;
mod redeliver;
mod status;
mod survey;
#[cfg(test)]
mod tests;

pub use self::{redeliver::redeliver, status::statuses, survey::run};
