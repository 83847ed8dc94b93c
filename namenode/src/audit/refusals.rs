//! Refusals that cost their causer nothing, and how many of them are logged.
//!
//! A stranger can be refused as fast as it can connect, and cannot be made to wait for the log as a call can.
//! Unbounded, it would fill the queue, and rotate away the lines of what was done.

use std::net::IpAddr;
use std::time::Duration;

use ahash::HashMap;

const WINDOW: Duration = Duration::from_secs(1);
/// Below the total, so that one flood does not hide the others' refusals.
const MAX_LINES_PER_ADDRESS: u32 = 200;
const MAX_LINES: u32 = 1_000;
const MAX_TEXT_BYTES: usize = 512;

/// As much of a stranger's text as a line takes.
pub fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

#[derive(Default)]
pub struct Allowance {
    window_end: Duration,
    lines: u32,
    lines_by_address: HashMap<IpAddr, u32>,
    omitted: u64,
    report_due: Duration,
}

impl Allowance {
    /// Whether a refusal of `address` gets a line. If not, it is counted.
    pub fn take(&mut self, address: IpAddr, now: Duration, has_room: bool) -> bool {
        if now >= self.window_end {
            (self.window_end, self.lines) = (now + WINDOW, 0);
            self.lines_by_address.clear();
        }
        if has_room
            && self.lines < MAX_LINES
            && let own = self.lines_by_address.entry(address).or_default()
            && *own < MAX_LINES_PER_ADDRESS
        {
            (*own, self.lines) = (*own + 1, self.lines + 1);
            return true;
        }
        if self.omitted == 0 {
            self.report_due = self.window_end;
        }
        self.omitted += 1;
        false
    }

    pub fn has_omitted(&self) -> bool {
        self.omitted > 0
    }

    /// How many got no line, once the window of the first of them is over.
    pub fn take_omitted(&mut self, now: Duration) -> Option<u64> {
        (self.has_omitted() && now >= self.report_due).then(|| std::mem::take(&mut self.omitted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_and_leaves_room_for_others() {
        let mut allowance = Allowance::default();
        let mut lines =
            |host, now| (0..300).filter(|_| allowance.take([10, 0, 0, host].into(), now, true)).count();
        assert_eq!([1, 2, 3, 4, 5, 6].map(|host| lines(host, Duration::ZERO)), [200, 200, 200, 200, 200, 0]);
        assert_eq!(lines(6, WINDOW), 200);
        assert_eq!(allowance.take_omitted(WINDOW / 2), None);
        assert_eq!(allowance.take_omitted(WINDOW), Some(900));
        assert_eq!(allowance.take_omitted(WINDOW), None);
    }
}
