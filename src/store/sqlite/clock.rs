//! The file's clock: the machine's, as it stood when the process first asked, and as it has run since. A clock that is
//! set forward would otherwise expire records and leases that have time left.

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use crate::operation::Timestamp;

/// Smaller steps are how a clock is kept right.
const MIN_JUMP: Duration = Duration::from_secs(5);

/// It cannot be set, and it runs while the machine sleeps.
#[cfg(target_os = "linux")]
const UPTIME: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const UPTIME: ClockId = ClockId::Monotonic;

static CLOCK: LazyLock<Mutex<SteadyClock>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub now: Timestamp,
    /// What a lifetime counts from. If the machine's clock is ahead, the next process will go by that.
    pub latest: Timestamp,
}

#[derive(Default)]
struct SteadyClock {
    /// When the machine started, in milliseconds: by the first reading, and by the one after the last jump.
    boots: Option<(i64, i64)>,
}

pub fn read() -> Reading {
    let mut clock = CLOCK.lock();
    let uptime = Duration::try_from(clock_gettime(UPTIME)).unwrap_or_default();
    let (reading, jump) = clock.read(SystemTime::now().into(), uptime);
    if let Some(seconds) = jump {
        tracing::warn!(
            seconds,
            store_time = %reading.now,
            "the machine's clock has jumped, and the SQLite store keeps to the old time so that nothing expires early; \
             if the new time is right, restart the gateway"
        );
    }
    reading
}

impl SteadyClock {
    /// With the seconds by which `wall` has just jumped, if it has.
    fn read(&mut self, wall: Timestamp, uptime: Duration) -> (Reading, Option<i64>) {
        let uptime = uptime.as_millis() as i64;
        let boot = wall.0 as i64 - uptime;
        let (first, last) = self.boots.get_or_insert((boot, boot));
        let is_jump = |from: i64| Duration::from_millis(boot.abs_diff(from)) >= MIN_JUMP;
        let jump = is_jump(*last).then(|| (boot - std::mem::replace(last, boot)) / 1000);
        let now = Timestamp((*first + uptime) as u64);
        (Reading { now, latest: if is_jump(*first) { now.max(wall) } else { now } }, jump)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_either_way_is_told_once_and_moves_no_time_but_lengthens_lifetimes() {
        let mut clock = SteadyClock::default();
        let mut read = |wall: u64, uptime| {
            let (Reading { now, latest }, jump) = clock.read(Timestamp(wall * 1000), Duration::from_secs(uptime));
            (now.0 / 1000, latest.0 / 1000, jump)
        };
        assert_eq!([read(1000, 7), read(1002, 8)], [(1000, 1000, None), (1001, 1001, None)]);
        assert_eq!([read(9002, 9), read(9003, 10)], [(1002, 9002, Some(8000)), (1003, 9003, None)]);
        assert_eq!([read(1004, 11), read(5, 12)], [(1004, 1004, Some(-8000)), (1005, 1005, Some(-1000))]);
    }
}
