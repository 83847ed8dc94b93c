//! A machine: a clock that drifts, and a place in the network.

use std::time::Duration;

use super::Simulator;

/// Two clocks' rates differ by less than a tenth, which is what the read lease assumes.
const RATES_PER_MILLE: [u64; 5] = [953, 990, 1_000, 1_010, 1_047];

#[derive(Clone)]
pub struct Machine {
    pub sim: Simulator,
    pub(super) index: usize,
    origin: u64,
    rate_per_mille: u64,
}

impl Machine {
    pub fn new(sim: &Simulator) -> Self {
        let origin = sim.span(1_000..1_000_000).as_nanos() as u64;
        Self { origin, rate_per_mille: *sim.pick(&RATES_PER_MILLE), ..Self::with_true_clock(sim) }
    }

    pub fn with_true_clock(sim: &Simulator) -> Self {
        let index = sim.0.network.borrow_mut().add_machine();
        Self { sim: sim.clone(), index, origin: 0, rate_per_mille: 1_000 }
    }

    /// What this machine's clock reads.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.origin + self.sim.0.now.get() * self.rate_per_mille / 1_000)
    }

    /// The first true time at which this machine's clock reads `local` or later.
    pub fn true_time(&self, local: Duration) -> Duration {
        let elapsed = (local.as_nanos() as u64).saturating_sub(self.origin);
        Duration::from_nanos((elapsed * 1_000).div_ceil(self.rate_per_mille))
    }
}
