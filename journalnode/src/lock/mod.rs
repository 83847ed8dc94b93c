//! One JournalNode's vote in the election of the active NameNode.
//!
//! The vote lives in memory alone. A forgotten one can cost a needless failover but never data,
//! because only journal epochs decide who writes.

mod acceptor;
mod door;
mod service;

pub use acceptor::{Acceptor, SessionId, TICK};
pub use door::client;
pub(crate) use door::serve;
