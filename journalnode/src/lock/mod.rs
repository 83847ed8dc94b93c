//! One JournalNode's vote in the election of the active NameNode.
//!
//! The vote lives in memory alone. A forgotten one can cost a needless failover but never data,
//! because only journal epochs decide who writes.

mod acceptor;
mod service;

pub use acceptor::{Acceptor, SessionId, TICK};
pub(crate) use service::service;
use staddle_proto::peer::failover_lock_client::FailoverLockClient;
use staddle_rpc::peer::{Purpose, Trust, channel_for};
use tonic::transport::Channel;

pub fn client(address: &str, trust: &Trust) -> FailoverLockClient<Channel> {
    FailoverLockClient::new(channel_for(Purpose::Lock, address, trust))
}
