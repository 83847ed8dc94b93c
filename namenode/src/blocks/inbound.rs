//! Hands each message of a registered DataNode to the part that deals with it.

use std::time::Duration;

use staddle_proto::Block;
use staddle_proto::digest::{self, Replica};
use staddle_proto::peer::ReplicaChange;
use staddle_proto::peer::from_data_node::Message;

use super::manager::BlockManager;
use super::registry::DiskId;
use super::sessions::{Session, SessionError};
use crate::namespace::BlockCatalog;

impl BlockManager {
    /// Returns the block and its disks if the message ends a recovery.
    pub fn receive(
        &mut self,
        session: Session,
        message: Message,
        catalog: &impl BlockCatalog,
        (now, wall_millis): (Duration, u64),
    ) -> Result<Option<(Block, Vec<DiskId>)>, SessionError> {
        match message {
            Message::Registration(_) => return Err(SessionError::Protocol("a stream has two registrations")),
            Message::Heartbeat(heartbeat) => self.heartbeat(session, &heartbeat, now, wall_millis)?,
            Message::Stopping(_) => self.link(session)?.is_stopping = true,
            Message::Changes(_) | Message::ReportChunk(_) => {
                self.replicas_reported(session, &named_replicas(message)?, catalog)?;
            }
            Message::OfferDigests(_) => self.link(session)?.request_digests(),
            Message::Digests(digests) => self.digests_received(session, digests, catalog, now)?,
            Message::ReportEnd(_) => self.report_ended(session, now)?,
            Message::CopyResult(result) => self.copy_ended(session, &result, catalog, now)?,
            Message::VerifyResult(result) => self.verification_ended(session, result, catalog)?,
            Message::RecoveryResult(result) => return self.recovery_ended(session, &result, catalog),
        }
        Ok(None)
    }
}

/// Each with its disk's position.
pub(super) fn named_replicas(message: Message) -> Result<Vec<(u32, Replica)>, SessionError> {
    let changed = |change: ReplicaChange| {
        let replica = change.replica.ok_or(SessionError::Protocol("a change names no replica"))?;
        Ok((change.disk, replica.try_into()?))
    };
    match message {
        Message::Changes(changes) => changes.changes.into_iter().map(changed).collect(),
        Message::ReportChunk(chunk) => {
            Ok(digest::unpack(&chunk)?.into_iter().map(|replica| (chunk.disk, replica)).collect())
        }
        _ => Ok(Vec::new()),
    }
}
