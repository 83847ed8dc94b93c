//! Who may make its NameNode active. An election only keeps NameNodes from fencing each other in
//! turn: safety rests on journal epochs.

pub mod candidate;
mod journal;
#[cfg(test)]
mod simulation;
pub(crate) mod zookeeper;

use std::convert::Infallible;

pub use journal::JournalElection;
pub use zookeeper::ZooKeeperElection;

use crate::shared::Shared;

pub trait Election {
    /// Contends for the lock while the controller has a candidacy, frees it while there is none,
    /// and tells the controller every change of standing.
    async fn run(&self, controller: &Shared) -> Infallible;
}

/// One unbroken wish to hold the lock. Numbering them keeps an old win from passing for a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidacy(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The election service does not answer, for this reason.
    Unavailable(String),
    Vacant,
    Won(Candidacy),
    /// The ZKFC of this other NameNode holds the lock.
    Rival(String),
}
