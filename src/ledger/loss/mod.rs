//! A store that has lost records: how that is noticed and recorded, and which claims it stops.

mod beat;
mod check;
mod entry;
mod heartbeat;
mod report;
mod watch;

pub use self::{
    beat::BEAT_INTERVAL,
    entry::{LOSS_ID, decode},
    watch::LossWatch,
};
