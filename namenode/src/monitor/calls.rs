//! Counts and times the clients' calls, for a few nanoseconds each.
//!
//! Each thread has counters that only it writes, so a call takes no lock and shares no cache line. The clock
//! is read for a sample: every call while they are few, and about one a millisecond when they are many.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use staddle_monitor::{Distribution, Histogram};

use crate::clock;

const SAMPLE_PERIOD_NANOS: u64 = 1_000_000;
/// Also how many calls may go untimed, on average, when a burst has ended.
const MAX_STRIDE: u64 = 128;

macro_rules! methods {
    (changes: $($change:ident)*; reads: $($read:ident)*;) => {
        #[expect(non_camel_case_types, reason = "they are Hadoop's names")]
        enum Method { $($change,)* $($read,)* other }

        /// The changes come first.
        pub const METHODS: &[&str] = &[$(stringify!($change),)* $(stringify!($read),)* "other"];
        const CHANGES: usize = [$(stringify!($change)),*].len();

        fn index_of(method: &str) -> usize {
            let method = match method {
                $(stringify!($read) => Method::$read,)*
                $(stringify!($change) => Method::$change,)*
                _ => Method::other,
            };
            method as usize
        }
    };
}

methods! {
    changes: mkdirs create complete addBlock delete rename rename2 append fsync truncate concat abandonBlock
        updateBlockForPipeline updatePipeline recoverLease releaseHeldFile deleteHeldFile setPermission setOwner
        setTimes setReplication setQuota modifyAclEntries removeAclEntries setAcl removeDefaultAcl removeAcl
        setXAttr removeXAttr setStoragePolicy unsetStoragePolicy allowSnapshot disallowSnapshot createSnapshot
        renameSnapshot deleteSnapshot;
    reads: getFileInfo getBlockLocations getListing getLocatedFileInfo getFileLinkInfo getBatchedListing
        getContentSummary getQuotaUsage getServerDefaults getFsStats getAclStatus getXAttrs listXAttrs checkAccess
        isFileClosed renewLease msync getAdditionalDatanode getSnapshottableDirListing getSnapshotListing
        getSnapshotDiffReport getSnapshotDiffReportListing getEditsFromTxid;
}

static THREADS: Mutex<Vec<Arc<Counters>>> = Mutex::new(Vec::new());
static LATENCIES: [Histogram; METHODS.len()] = [const { Histogram::new() }; METHODS.len()];

thread_local!(static OWN: Arc<Counters> = Counters::adopt());

#[repr(C, align(128))]
struct Counters {
    ended: AtomicU64,
    failed: AtomicU64,
    /// The calls to let pass before the next sample.
    to_skip: AtomicU64,
    /// The calls that the next sample stands for.
    weight: AtomicU64,
    stride: AtomicU64,
    sampled_at_nanos: AtomicU64,
    begun: [AtomicU64; METHODS.len()],
}

impl Counters {
    /// Those of a thread that has ended, or else new ones.
    fn adopt() -> Arc<Self> {
        let mut threads = THREADS.lock();
        let free = threads.iter_mut().position(|counters| Arc::get_mut(counters).is_some());
        let index = free.unwrap_or(threads.len());
        if free.is_none() {
            threads.push(Arc::new(Self {
                ended: AtomicU64::new(0),
                failed: AtomicU64::new(0),
                to_skip: AtomicU64::new(0),
                weight: AtomicU64::new(1),
                stride: AtomicU64::new(1),
                sampled_at_nanos: AtomicU64::new(0),
                begun: [const { AtomicU64::new(0) }; METHODS.len()],
            }));
        }
        threads[index].clone()
    }

    #[cold]
    fn sample(&self) -> (Duration, u64) {
        let (now, weight) = (clock::now(), self.weight.load(Relaxed));
        let nanos = now.as_nanos() as u64;
        let gap = nanos.saturating_sub(self.sampled_at_nanos.swap(nanos, Relaxed)).max(1);
        let stride =
            (weight * SAMPLE_PERIOD_NANOS / gap).clamp(1, MAX_STRIDE.min(2 * self.stride.load(Relaxed)));
        // A fixed stride could fall in step with a client's cycle of calls.
        let next: u64 = rand::random_range(1..2 * stride);
        self.stride.store(stride, Relaxed);
        self.weight.store(next, Relaxed);
        self.to_skip.store(next - 1, Relaxed);
        (now, weight)
    }
}

fn bump(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

/// A call in progress. It ends when this is dropped.
pub struct Metered {
    method: usize,
    /// When it began, and how many calls it stands for.
    sample: Option<(Duration, u64)>,
    has_failed: bool,
}

impl Metered {
    #[inline]
    pub fn begin(method: &str) -> Self {
        let method = index_of(method);
        let sample = OWN.with(|own| {
            bump(&own.begun[method]);
            let Some(left) = own.to_skip.load(Relaxed).checked_sub(1) else { return Some(own.sample()) };
            own.to_skip.store(left, Relaxed);
            None
        });
        Self { method, sample, has_failed: false }
    }

    #[inline]
    pub fn end<T, E>(mut self, outcome: Result<T, E>) -> Result<T, E> {
        self.has_failed = outcome.is_err();
        drop(self);
        outcome
    }
}

impl Drop for Metered {
    #[inline]
    fn drop(&mut self) {
        // A thread that is ending may drop calls after its counters.
        let _ = OWN.try_with(|own| {
            bump(&own.ended);
            if self.has_failed {
                bump(&own.failed);
            }
        });
        if let Some((began, weight)) = self.sample {
            LATENCIES[self.method].record(clock::now().saturating_sub(began), weight);
        }
    }
}

/// Calls of one method, or of several.
#[derive(Clone, Default)]
pub struct Tally {
    pub count: u64,
    pub latency: Distribution,
}

/// The calls since the process started.
pub struct Calls {
    /// In the order of [`METHODS`].
    pub by_method: Vec<Tally>,
    pub failed: u64,
    pub in_progress: u64,
}

impl Calls {
    pub fn read() -> Self {
        let threads = THREADS.lock().clone();
        let tally = |(method, latency): (usize, &Histogram)| Tally {
            count: sum(&threads, |it| it.begun[method].load(Relaxed)),
            latency: latency.read(),
        };
        let by_method: Vec<Tally> = LATENCIES.iter().enumerate().map(tally).collect();
        let in_progress = total(&by_method).count.saturating_sub(sum(&threads, |it| it.ended.load(Relaxed)));
        Self { by_method, failed: sum(&threads, |it| it.failed.load(Relaxed)), in_progress }
    }

    pub fn changes(&self) -> Tally {
        total(&self.by_method[..CHANGES])
    }

    /// All calls that are not changes.
    pub fn reads(&self) -> Tally {
        total(&self.by_method[CHANGES..])
    }

    pub fn count(&self, methods: &[&str]) -> u64 {
        methods.iter().map(|method| self.by_method[index_of(method)].count).sum()
    }
}

fn sum(threads: &[Arc<Counters>], pick: impl Fn(&Counters) -> u64) -> u64 {
    threads.iter().map(|counters| pick(counters)).sum()
}

fn total(tallies: &[Tally]) -> Tally {
    let add = |sum: Tally, it: &Tally| Tally {
        count: sum.count + it.count,
        latency: sum.latency.plus(&it.latency),
    };
    tallies.iter().fold(Tally::default(), add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_exact_across_threads_and_the_samples_stand_for_them() {
        const EACH: u64 = 20_000;
        let run = || {
            (0..EACH)
                .for_each(|turn| _ = Metered::begin("mkdirs").end((turn % 2 == 0).then_some(()).ok_or(())))
        };
        for _ in 0..2 {
            [run, run].map(std::thread::spawn).into_iter().for_each(|thread| thread.join().unwrap());
        }
        let waiting = Metered::begin("noSuchMethod");

        let calls = Calls::read();
        assert_eq!((calls.count(&["mkdirs"]), calls.failed), (4 * EACH, 2 * EACH));
        assert_eq!((calls.reads().count, calls.in_progress), (1, 1));
        assert!(calls.changes().latency.count().abs_diff(4 * EACH) <= 4 * 2 * MAX_STRIDE);
        drop(waiting);
        assert_eq!(Calls::read().in_progress, 0);
    }
}
