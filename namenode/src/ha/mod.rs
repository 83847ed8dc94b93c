//! A NameNode's life: starting, following the journal, and writing it.

mod disk_health;
mod probe;
mod replay;
mod roles;
mod startup;

pub(crate) use disk_health::DiskHealth;
pub(crate) use probe::{COULD_LEAD, HOLDS_LEASE, PROBE_PROTOCOL, Peer, Peers, Probe, VITALS};
pub use replay::Replay;
pub(crate) use roles::{Order, Roles, Target};
pub(crate) use startup::Startup;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// With what it is doing or waiting for.
    Starting(String),
    Standby,
    Observer,
    Active,
}
