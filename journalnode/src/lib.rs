//! The journal protocol: the server, the quorum writer and the follower. Knows nothing of what an edit means.

mod batch;
mod client;
mod history;
mod lease;
pub mod lock;
mod members;
mod node;
#[cfg(test)]
mod simulation;
mod transfer;
mod writer;

pub use batch::Batch;
pub use client::{FollowError, Follower, Journal, JournalError};
pub use node::run;
pub use staddle_config::JournalSettings;
pub use writer::{Refusal, Unsettled, Writer};
