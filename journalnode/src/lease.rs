//! The read lease's lengths and its clock. They are not settings: writers and nodes must agree on them.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// A writer answers reads for this long from when it sent a round that a majority acknowledged.
pub(crate) const LEASE: Duration = Duration::from_millis(250);
/// A successor waits this long, which allows for clocks whose rates differ by a tenth.
pub(crate) const LEASE_WITH_MARGIN: Duration = Duration::from_millis(275);

/// The time since an arbitrary origin on one machine.
pub(crate) type Time = Duration;

/// Unlike `Instant`, this clock runs on while the machine is suspended.
pub(crate) fn now() -> Time {
    let time = clock_gettime(ClockId::Boottime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
