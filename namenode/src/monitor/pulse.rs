//! The rate and the latency of calls, second by second, for the page's charts.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use staddle_monitor::{Distribution, wall_millis};

use super::calls::{Calls, Tally};

const MAX_POINTS: usize = 300;

/// One NameNode's last second.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Beat {
    pub reads: Flow,
    pub changes: Flow,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Flow {
    per_second: f64,
    latency: Distribution,
}

/// One second of all NameNodes together.
#[derive(Clone, Copy, Serialize)]
pub struct Point {
    at_millis: u64,
    reads: Summary,
    changes: Summary,
}

#[derive(Clone, Copy, Serialize)]
struct Summary {
    per_second: f32,
    /// In seconds.
    p50: Option<f32>,
    p99: Option<f32>,
}

impl Summary {
    fn of<'a>(flows: impl Iterator<Item = &'a Flow>) -> Self {
        let add = |sum: Flow, it: &Flow| Flow {
            per_second: sum.per_second + it.per_second,
            latency: sum.latency.plus(&it.latency),
        };
        let Flow { per_second, latency } = flows.fold(Flow::default(), add);
        let [p50, p99] = [0.5, 0.99].map(|fraction| latency.quantile(fraction).map(|seconds| seconds as f32));
        Self { per_second: per_second as f32, p50, p99 }
    }
}

#[derive(Default)]
pub struct Pulse {
    taken_at: Duration,
    reads: Tally,
    changes: Tally,
    pub beat: Beat,
    /// Of the last second that had a timed call.
    pub mean_millis: f64,
    pub points: VecDeque<Point>,
}

impl Pulse {
    pub fn take(&mut self, calls: &Calls, others: &[&Beat], now: Duration) {
        let seconds = (now - std::mem::replace(&mut self.taken_at, now)).as_secs_f64().max(1e-3);
        let flow = |kept: &mut Tally, total: Tally| {
            let earlier = std::mem::replace(kept, total);
            Flow {
                per_second: (kept.count - earlier.count) as f64 / seconds,
                latency: kept.latency.since(&earlier.latency),
            }
        };
        self.beat = Beat {
            reads: flow(&mut self.reads, calls.reads()),
            changes: flow(&mut self.changes, calls.changes()),
        };
        let timed = self.beat.reads.latency.plus(&self.beat.changes.latency);
        if timed.count() > 0 {
            self.mean_millis = timed.mean_millis();
        }
        let beats = || others.iter().copied().chain([&self.beat]);
        let (reads, changes) =
            (Summary::of(beats().map(|it| &it.reads)), Summary::of(beats().map(|it| &it.changes)));
        if self.points.len() == MAX_POINTS {
            self.points.pop_front();
        }
        self.points.push_back(Point { at_millis: wall_millis(), reads, changes });
    }
}
