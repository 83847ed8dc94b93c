//! Who may make its NameNode active. An election only keeps NameNodes from fencing each other in
//! turn: safety rests on journal epochs.
//!
//! Each kind of election contends for the lock while the controller has a candidacy, frees it while there is none,
//! and tells the controller every change of standing.

pub mod candidate;
pub(crate) mod ensemble;
mod journal;
#[cfg(test)]
mod simulation;
mod zookeeper;

pub use journal::JournalElection;
pub use zookeeper::ZooKeeperElection;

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
