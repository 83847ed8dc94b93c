//! Whether a block's good replicas are enough, given their racks and their DataNodes' duties.

use smallvec::SmallVec;

use super::census::Verdict;
use super::duty::Duty;
use super::manager::BlockManager;
use super::repair_queue::Need;
use super::replica_map::Holding;
use super::topology::RackId;
use crate::namespace::{BlockInfo, BlockSlot};

/// HDFS's default policy is satisfied by this many racks.
const WANTED_RACKS: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// Good replicas on DataNodes in service.
    pub serving: usize,
    /// Good replicas on DataNodes that are decommissioned, or on their way.
    pub leaving: usize,
    /// Good replicas on DataNodes that are in maintenance, or on their way.
    pub resting: usize,
    /// Replicas that are neither good nor being deleted.
    pub bad: usize,
    pub replication: usize,
    /// How many should be serving. Resting replicas are expected back, so they make it fewer.
    pub wanted: usize,
    /// Of the serving and the resting replicas.
    pub racks: usize,
    pub wanted_racks: usize,
}

impl Coverage {
    pub fn good(&self) -> usize {
        self.serving + self.leaving + self.resting
    }

    pub fn is_misplaced(&self) -> bool {
        (1..self.wanted_racks).contains(&self.racks)
    }

    /// A block without a good replica needs nothing: whatever is left of it is kept.
    pub(super) fn need(&self) -> Option<Need> {
        if self.good() == 0 {
            None
        } else if self.serving < self.wanted {
            Some(if self.serving <= 1 { Need::LastReplica } else { Need::FewReplicas })
        } else if self.is_misplaced() {
            Some(Need::SecondRack)
        } else {
            (self.serving >= self.replication && self.serving + self.bad > self.replication)
                .then_some(Need::Surplus)
        }
    }
}

impl BlockManager {
    pub fn coverage(&self, slot: BlockSlot, info: &BlockInfo) -> Coverage {
        self.coverage_of(&self.replicas.load(slot, info), info)
    }

    pub(super) fn coverage_of(&self, holdings: &[Holding], info: &BlockInfo) -> Coverage {
        let replication = usize::from(info.replication);
        let mut coverage = Coverage { replication, ..Coverage::default() };
        let mut racks = SmallVec::<[RackId; 4]>::new();
        for holding in holdings.iter().filter(|holding| !self.registry[holding.disk].lost) {
            let node = self.registry.owner(holding.disk);
            match (holding.verdict(info), node.duty) {
                (Verdict::Doomed, _) => {}
                (Verdict::Good, Duty::Decommission) => coverage.leaving += 1,
                (Verdict::Good, duty) => {
                    *if duty == Duty::Serve { &mut coverage.serving } else { &mut coverage.resting } += 1;
                    racks.extend((!racks.contains(&node.rack)).then_some(node.rack));
                }
                _ => coverage.bad += 1,
            }
        }
        let floor = replication.min(self.settings.maintenance_replication.into());
        coverage.wanted = replication.saturating_sub(coverage.resting).max(floor);
        coverage.racks = racks.len();
        coverage.wanted_racks = self.wanted_racks().min(replication);
        coverage
    }

    pub(super) fn wanted_racks(&self) -> usize {
        self.registry.topology.racks_in_use.clamp(1, WANTED_RACKS)
    }

    pub(super) fn count_racks<'a>(&self, holdings: impl Iterator<Item = &'a Holding>) -> usize {
        let mut racks: SmallVec<[RackId; 4]> =
            holdings.map(|holding| self.registry.owner(holding.disk).rack).collect();
        racks.sort_unstable();
        racks.dedup();
        racks.len()
    }
}
