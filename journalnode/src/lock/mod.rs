//! One JournalNode's vote in the election of the active NameNode.
//!
//! The vote lives in memory alone. A forgotten one can cost a needless failover but never data,
//! because only journal epochs decide who writes.

mod acceptor;
mod service;

pub use acceptor::{Acceptor, SessionId, TICK};
pub use service::service;
