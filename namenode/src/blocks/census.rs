//! What a replica is worth to its block.
//!
//! A verdict is never stored: it follows from the replica's last report and the block as it is now.
//! So reports and edits may arrive in either order, and a late report leaves no mark.

use staddle_proto::peer::ReplicaStatus;

use super::replica_map::Holding;
use crate::namespace::{BlockInfo, BlockState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Finalized, with the block's stamp and length.
    Good,
    /// Has the block's stamp, and was not finalized when last reported.
    Unfinished,
    /// Newer than the block: the edit may not have been applied yet.
    Ahead,
    /// Older than the block: it missed a write, or its report is late.
    Stale,
    Corrupt,
    Doomed,
}

impl Holding {
    pub fn verdict(&self, info: &BlockInfo) -> Verdict {
        let (held, status) = (self.replica.block(), self.replica.status());
        if self.doomed {
            return Verdict::Doomed;
        }
        if self.rejected || status == ReplicaStatus::Corrupt {
            return Verdict::Corrupt;
        }
        if held.stamp == info.block.stamp && status == ReplicaStatus::Receiving {
            return Verdict::Unfinished;
        }
        // Some clients append without raising the stamp, so the length is part of the version.
        match (held.stamp, held.length).cmp(&(info.block.stamp, info.block.length)) {
            std::cmp::Ordering::Less => Verdict::Stale,
            std::cmp::Ordering::Equal => Verdict::Good,
            std::cmp::Ordering::Greater => Verdict::Ahead,
        }
    }
}

/// One block's replicas, counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub good: usize,
    pub corrupt: usize,
}

impl Census {
    pub(super) fn of(holdings: &[Holding], info: &BlockInfo) -> Self {
        let mut census = Self::default();
        for holding in holdings {
            match holding.verdict(info) {
                Verdict::Good => census.good += 1,
                Verdict::Corrupt => census.corrupt += 1,
                Verdict::Unfinished | Verdict::Ahead | Verdict::Stale | Verdict::Doomed => {}
            }
        }
        census
    }
}

/// Running counts of complete blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub complete: u64,
    /// With a good replica.
    pub readable: u64,
    /// With the minimum of good replicas.
    pub safe: u64,
    /// With as many good replicas as their file asks for.
    pub replicated: u64,
    pub with_corrupt_replica: u64,
    /// With exactly one good replica, and with exactly two.
    pub single: u64,
    pub double: u64,
    /// With one good replica, in files that ask for more.
    pub last: u64,
}

impl Tally {
    /// Adds one block (`sign` 1) or takes it back (-1).
    pub fn count(&mut self, sign: i64, info: &BlockInfo, census: Census, min_replication: u16) {
        if info.state != BlockState::Complete {
            return;
        }
        for (count, applies) in [
            (&mut self.complete, true),
            (&mut self.readable, census.good > 0),
            (&mut self.safe, census.good >= min_replication.into()),
            (&mut self.replicated, census.good >= info.replication.into()),
            (&mut self.with_corrupt_replica, census.corrupt > 0),
            (&mut self.single, census.good == 1),
            (&mut self.double, census.good == 2),
            (&mut self.last, census.good == 1 && info.replication > 1),
        ] {
            *count = count.strict_add_signed(sign * i64::from(applies));
        }
    }
}
