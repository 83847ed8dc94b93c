//! One JournalNode's vote in the election of the active NameNode.
//!
//! The vote lives in memory alone. A forgotten one can cost a needless failover but never data,
//! because only journal epochs decide who writes.

mod acceptor;
mod service;

pub use acceptor::{Acceptor, SessionId, TICK};
pub(crate) use service::service;
use staddle_proto::peer::failover_lock_client::FailoverLockClient;
use tonic::transport::Channel;

pub fn client(address: &str) -> FailoverLockClient<Channel> {
    FailoverLockClient::new(staddle_rpc::peer::channel_with_preface(address, crate::door::LOCK_PREFACE))
}
