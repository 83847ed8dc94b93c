//! Pauses between attempts: short enough to notice a failover at once, and bounded in total.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Backoff {
    /// When the first pause began, so that an attempt that hung does not use up the others' time.
    since: Option<Instant>,
    last_pause: Duration,
}

impl Backoff {
    /// Pauses and returns true, unless `patience` has run out.
    pub async fn pause(&mut self, patience: Duration) -> bool {
        if self.since.get_or_insert_with(Instant::now).elapsed() >= patience {
            return false;
        }
        self.last_pause = (self.last_pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        // Jitter keeps clients that failed together from returning together.
        sleep(self.last_pause.mul_f64(rand::random_range(0.5..=1.0))).await;
        true
    }
}
