//! Durations, counted in buckets from a microsecond to ten seconds.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use serde::{Deserialize, Serialize};

const BOUNDED: usize = 22;
/// The upper ends of the buckets: 1, 2.5 and 5 times the powers of ten. One more takes the rest.
const BOUNDS_NANOS: [u64; BOUNDED] = {
    let (mut bounds, mut index) = ([0; BOUNDED], 0);
    while index < BOUNDED {
        bounds[index] = [1_000, 2_500, 5_000][index % 3] * 10u64.pow(index as u32 / 3);
        index += 1;
    }
    bounds
};

#[derive(Default)]
pub struct Histogram {
    counts: [AtomicU64; BOUNDED + 1],
    nanos: AtomicU64,
}

/// A histogram at one moment, or its growth between two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Distribution {
    counts: [u64; BOUNDED + 1],
    nanos: u64,
}

impl Histogram {
    pub const fn new() -> Self {
        Self { counts: [const { AtomicU64::new(0) }; BOUNDED + 1], nanos: AtomicU64::new(0) }
    }

    /// Counts a measurement that stands for `weight` events.
    pub fn record(&self, duration: Duration, weight: u64) {
        let nanos = duration.as_nanos() as u64;
        self.counts[BOUNDS_NANOS.partition_point(|&bound| bound < nanos)].fetch_add(weight, Relaxed);
        self.nanos.fetch_add(nanos.saturating_mul(weight), Relaxed);
    }

    pub fn read(&self) -> Distribution {
        let counts = self.counts.each_ref().map(|count| count.load(Relaxed));
        Distribution { counts, nanos: self.nanos.load(Relaxed) }
    }
}

impl Distribution {
    pub fn count(&self) -> u64 {
        self.counts.iter().fold(0u64, |sum, &count| sum.saturating_add(count))
    }

    pub fn seconds(&self) -> f64 {
        self.nanos as f64 / 1e9
    }

    /// Zero if it is empty.
    pub fn mean_millis(&self) -> f64 {
        1e3 * self.seconds() / self.count().max(1) as f64
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.combine(other, u64::wrapping_add)
    }

    pub fn since(&self, earlier: &Self) -> Self {
        self.combine(earlier, u64::wrapping_sub)
    }

    fn combine(&self, other: &Self, by: fn(u64, u64) -> u64) -> Self {
        let counts = std::array::from_fn(|index| by(self.counts[index], other.counts[index]));
        Self { counts, nanos: by(self.nanos, other.nanos) }
    }

    /// In seconds, interpolated within its bucket as Prometheus does. `None` if it is empty.
    pub fn quantile(&self, fraction: f64) -> Option<f64> {
        let rank = fraction * (self.count() as f64);
        let (mut low, mut below) = (0.0, 0.0);
        for (high, count) in self.cumulative().map(|(high, count)| (high, count as f64)) {
            if count > below && count >= rank {
                return Some(low + (high - low) * (rank - below) / (count - below));
            }
            (low, below) = (high, count);
        }
        (self.count() > 0).then_some(low)
    }

    /// Each bound in seconds, with how many took no longer.
    pub(crate) fn cumulative(&self) -> impl Iterator<Item = (f64, u64)> {
        BOUNDS_NANOS.into_iter().zip(self.counts).scan(0u64, |sum, (bound, count)| {
            *sum = sum.saturating_add(count);
            Some((bound as f64 / 1e9, *sum))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_follow_the_weights() {
        let histogram = Histogram::new();
        assert_eq!(histogram.read().quantile(0.5), None);
        histogram.record(Duration::from_micros(10), 98);
        let earlier = histogram.read();
        histogram.record(Duration::from_millis(3), 1);
        histogram.record(Duration::from_secs(60), 1);

        let all = histogram.read();
        assert_eq!(all.count(), 100);
        assert!((5e-6..=10e-6).contains(&all.quantile(0.5).unwrap()));
        assert!((2.5e-3..=5e-3).contains(&all.quantile(0.985).unwrap()));
        assert_eq!(all.quantile(1.0), Some(10.0));
        assert_eq!(all.since(&earlier).count(), 2);
        assert_eq!(all.since(&earlier).plus(&earlier), all);
    }
}
