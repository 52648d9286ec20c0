//! What duplicates share, so that a crowd costs one read and one copy, and how their replays are counted.

mod bodies;
mod counts;
mod sharing;
mod single_flight;
mod tally;

#[cfg(test)]
pub use self::single_flight::FlightRole;
pub use self::{
    bodies::{ReplayError, Replays},
    counts::ReplayCount,
    single_flight::SingleFlight,
    tally::ReplayTally,
};
