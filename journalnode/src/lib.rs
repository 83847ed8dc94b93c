//! The journal protocol: the server, the quorum writer and the follower. Knows nothing of what an edit means.

mod batch;
mod client;
mod door;
mod history;
mod lease;
pub mod lock;
mod members;
mod node;
mod transfer;
mod writer;

/// The parts that own no socket or clock, for a simulation to drive.
pub mod cores {
    pub use crate::{
        batch::SealedBatch,
        history::Position,
        node::acceptor::{Acceptor, AcceptorError},
        writer::{
            core::{Standing, Work},
            engine::WriterEngine,
        },
    };
}

pub use batch::Batch;
pub use client::{FollowError, Follower, Journal, JournalError, JournalNodeReport, JournalReport};
pub use node::{
    inspect::{SegmentContent, SegmentEntry, SegmentError, SegmentFile},
    origin::import_directory,
    run,
};
pub use staddle_config::JournalSettings;
pub use writer::{Refusal, Unsettled, Writer};
