//! The only clocks that the NameNode reads. Its cores take the time as an argument.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

/// Monotonic time since the first call, for timers.
pub fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// Milliseconds since 1970, for the times that files carry.
pub fn wall_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
