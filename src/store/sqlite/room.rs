//! Whether the disk has room for the outcome of one more claim, beside those of the operations that are running.

use rusqlite::Connection;

use super::file::{OpenDatabase, number};
use crate::store::StoreError;

/// A record's head, and the pages of the indexes that its commit writes.
const OVERHEAD: u64 = 64 << 10;
/// Beyond this, the log is written over rather than made longer.
const MAX_LOG_GROWTH: u64 = 64 << 20;

/// In bytes, but for `running`.
#[derive(Clone, Copy)]
pub struct Room {
    running: u64,
    /// Pages in the file that hold nothing.
    in_file: u64,
    on_disk: u64,
    /// How much the file may grow before it reaches the process's limit on a file's size.
    below_limit: u64,
    log_length: u64,
}

impl Room {
    pub fn measure(database: &OpenDatabase, group: &Connection) -> rusqlite::Result<Room> {
        let page_size = number(group, "PRAGMA page_size")?;
        let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current.unwrap_or(u64::MAX);
        Ok(Room {
            running: number(group, "SELECT count(*) FROM records WHERE lease_until IS NOT NULL")?,
            in_file: number(group, "PRAGMA freelist_count")? * page_size,
            on_disk: database.free_on_disk().unwrap_or(u64::MAX),
            below_limit: limit.saturating_sub(number(group, "PRAGMA page_count")? * page_size),
            log_length: database.log_length(),
        })
    }

    /// Counts one more operation as running, if each could have an outcome of this size.
    pub fn take(&mut self, outcome: usize) -> Result<(), StoreError> {
        let each = (outcome as u64).saturating_add(OVERHEAD);
        let growth = each.saturating_mul(self.running + 1).saturating_sub(self.in_file);
        // An outcome goes to the log first, and then to the file.
        let log_growth = growth.min(MAX_LOG_GROWTH).max(each.saturating_sub(self.log_length));
        if growth > self.below_limit || growth.saturating_add(log_growth) > self.on_disk {
            return Err(StoreError::not_written(
                "the disk is full, or has too little room to store `max_response` for each running operation",
            ));
        }
        self.running += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_are_admitted_for_as_long_as_all_their_outcomes_fit() {
        const MIB: u64 = 1 << 20;
        let admitted = |mut room: Room| (0..1000).take_while(|_| room.take((MIB - OVERHEAD) as usize).is_ok()).count();
        let full = Room { running: 0, in_file: 0, on_disk: 0, below_limit: u64::MAX, log_length: MIB };
        assert_eq!(
            [full, Room { on_disk: 10 * MIB, ..full }, Room { on_disk: 164 * MIB, ..full }].map(admitted),
            [0, 5, 100]
        );
        assert_eq!(admitted(Room { running: 3, on_disk: 10 * MIB, ..full }), 2);
        assert_eq!(admitted(Room { on_disk: u64::MAX, below_limit: 3 * MIB, ..full }), 3);
        let purged = Room { in_file: 4 * MIB, ..full };
        assert_eq!([purged, Room { log_length: 0, ..purged }].map(admitted), [4, 0]);
    }
}
