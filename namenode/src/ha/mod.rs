//! A NameNode's life: starting, following the journal, and writing it.

mod probe;
mod replay;
mod roles;
mod startup;

pub use probe::{PROBE_METHOD, PROBE_PROTOCOL, Probe};
pub use replay::Replay;
pub use roles::{Order, Roles};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// With what it is doing or waiting for.
    Starting(String),
    Standby,
    Active,
}
