//! The time of day, in the form that tokens, cookies and figures carry.

use std::time::SystemTime;

/// Milliseconds since 1970.
pub fn wall_millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}
