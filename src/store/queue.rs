//! Each queue's sorted lists. An entry's place in them changes in the same atomic step as the entry, as in an index.

use crate::operation::{QueueId, Timestamp};

/// Of the queue's SQL tables. It is apart from that of the records' table, which released gateways check.
const SCHEMA_VERSION: i64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueList {
    /// Requests that are in no line, and lines, by when they next need a look.
    Ready,
    /// Requests that are not yet settled, by when they were accepted.
    Open,
    /// By when they were accepted.
    Undelivered,
}

/// An entry's time in each list that it is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueueListing {
    pub queue: QueueId,
    times: [Option<Timestamp>; 3],
    /// How many more than one an open request counts as.
    pub extra_units: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Relisting {
    /// Where the expected version is.
    pub old: Option<QueueListing>,
    pub new: Option<QueueListing>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueueCounts {
    pub open: u64,
    pub extra_units: u64,
    /// When the oldest open request was accepted.
    pub oldest: Option<Timestamp>,
    pub undelivered: u64,
}

impl QueueList {
    pub const ALL: [QueueList; 3] = [QueueList::Ready, QueueList::Open, QueueList::Undelivered];

    /// Its column, in a SQL store.
    pub(super) fn column(self) -> &'static str {
        ["ready_at", "open_at", "undelivered_at"][self as usize]
    }
}

impl QueueListing {
    pub fn nowhere_in(queue: QueueId) -> QueueListing {
        QueueListing { queue, times: [None; 3], extra_units: 0 }
    }

    /// For a write that does not know which lists the id was left in.
    pub fn anywhere_in(queue: QueueId) -> QueueListing {
        QueueListing { queue, times: [Some(Timestamp(0)); 3], extra_units: 1 }
    }

    pub fn with(mut self, list: QueueList, at: Option<Timestamp>) -> QueueListing {
        self.times[list as usize] = at;
        self
    }

    pub fn get(self, list: QueueList) -> Option<Timestamp> {
        self.times[list as usize]
    }

    /// In a SQL store: the queue, the time in each list, and the extra units.
    pub(super) fn columns(self) -> [Option<i64>; 5] {
        let [ready, open, undelivered] = self.times.map(|at| at.map(|at| at.0 as i64));
        [Some(queue_number(self.queue)), ready, open, undelivered, Some(self.extra_units as i64)]
    }
}

impl Relisting {
    /// `None` for an entry that has nothing to do with a queue.
    pub fn between(old: Option<QueueListing>, new: Option<QueueListing>) -> Option<Box<Relisting>> {
        (old.is_some() || new.is_some()).then(|| Box::new(Relisting { old, new }))
    }
}

pub(super) fn queue_number(queue: QueueId) -> i64 {
    i64::from_be_bytes(queue.0)
}

pub(super) fn check_queue_version(version: i64) -> Result<(), String> {
    match version {
        SCHEMA_VERSION => Ok(()),
        other => Err(format!("the queue's tables have version {other}, which this release does not know")),
    }
}

/// One row, with the fields of [`QueueCounts`] in their order. `queue` stands for the queue's number.
pub(super) fn count_query(table: &str, queue: &str) -> String {
    format!(
        "SELECT count(*), coalesce(sum(extra_units), 0), min(open_at),
             (SELECT count(*) FROM {table} WHERE queue = {queue} AND undelivered_at IS NOT NULL)
         FROM {table} WHERE queue = {queue} AND open_at IS NOT NULL"
    )
}
