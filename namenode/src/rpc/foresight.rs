//! Sends [scouts](Scouts) ahead of the calls that arrived together, while their paths are cold enough to pay for it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use staddle_proto::fields::{Fields, Value};

use crate::namespace::Scouts;
use crate::node::NameNode;

/// Fewer have too few misses to overlap.
const MIN_PATHS: usize = 3;
/// A longer one is hardly real, and its call will refuse it.
const MAX_PATH_BYTES: usize = 8_000;
/// One group of calls in so many is sampled.
const SAMPLE_EVERY: u32 = 32;
/// A search that takes longer has missed the cache several times.
const COLD_SEARCH: Duration = Duration::from_nanos(800);

#[derive(Clone, Copy)]
struct Gauge {
    groups: u32,
    /// A bit for each of the latest samples, set if it was cold.
    samples: u16,
}

thread_local!(static GAUGE: Cell<Gauge> = const { Cell::new(Gauge { groups: 0, samples: 0 }) });

pub(super) fn foresee<'a>(node: &NameNode, arguments: impl Iterator<Item = &'a [u8]>) {
    let Gauge { groups, samples } = GAUGE.get();
    GAUGE.set(Gauge { groups: groups.wrapping_add(1), samples });
    let (is_cold, is_sampled) = (samples.count_ones() > u16::BITS / 2, groups.is_multiple_of(SAMPLE_EVERY));
    if !is_cold && !is_sampled {
        return;
    }
    let paths: SmallVec<[&[u8]; 32]> = arguments.flat_map(paths_in).collect();
    if paths.len() < MIN_PATHS {
        return;
    }
    let guarded = node.guarded.read();
    let Some(scouts) = Scouts::new(guarded.state.namespace(), &paths) else { return };
    if is_sampled {
        let began = Instant::now();
        scouts.sample();
        GAUGE.set(Gauge { samples: samples << 1 | u16::from(began.elapsed() > COLD_SEARCH), ..GAUGE.get() });
    }
    if is_cold {
        scouts.run();
    }
}

/// Nearly every request that has paths opens with them.
fn paths_in(request: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut fields = Fields(request);
    let next_path = move || match fields.read() {
        Ok(Some((_, Value::Bytes(path @ [b'/', ..])))) if path.len() <= MAX_PATH_BYTES => Some(path),
        _ => None,
    };
    std::iter::from_fn(next_path).take(2)
}
