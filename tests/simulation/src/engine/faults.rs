//! Which fault comes next, and when.

use std::{ops::Range, time::Duration};

use rand::seq::IndexedRandom;

use super::Process;

/// Each seed leaves some kinds of fault out and stresses others, which reaches states that an even mix
/// almost never does.
const EMPHASES: [u32; 4] = [0, 1, 1, 4];
/// Faults that come close together meet the recovery from the one before.
const BURST_CHANCE: f64 = 0.4;
const BURST_GAP_MILLIS: Range<u64> = 0..30;

pub struct FaultSchedule<F> {
    process: Process,
    weights: Vec<(F, u32)>,
    gap_millis: Range<u64>,
    end: Duration,
}

impl<F: Copy> FaultSchedule<F> {
    /// The first kind is never left out.
    pub fn new(process: &Process, weights: &[(F, u32)], gap_millis: Range<u64>, length: Duration) -> Self {
        let emphasize = |&(fault, weight): &(F, u32)| (fault, weight * process.sim().pick(&EMPHASES));
        let weights = weights[..1].iter().copied().chain(weights[1..].iter().map(emphasize)).collect();
        Self { process: process.clone(), weights, gap_millis, end: process.now() + length }
    }

    /// Waits for the next fault. `None` when the time for faults is over.
    pub async fn next(&self) -> Option<F> {
        let sim = self.process.sim();
        let gap = if sim.chance(BURST_CHANCE) { BURST_GAP_MILLIS } else { self.gap_millis.clone() };
        self.process.sleep(sim.span(gap)).await;
        let chosen = self.weights.choose_weighted(&mut *sim.random(), |(_, weight)| *weight);
        Some(chosen.expect("the first kind has a weight").0).filter(|_| self.process.now() < self.end)
    }
}
