//! Readers' complaints about replicas. Any reader of the file may make one, so it stands only until the
//! DataNode has verified the replica, and never justifies a deletion by itself.

use staddle_proto::peer::to_data_node::Message;
use staddle_proto::peer::{ReplicaStatus, VerifyReplica, VerifyResult};
use staddle_proto::{Block, BlockId};

use super::manager::BlockManager;
use super::registry::NodeId;
use super::sessions::{Session, SessionError};
use crate::namespace::BlockCatalog;

/// Complaints that one DataNode may have yet to answer. Further ones are ignored.
const MAX_OPEN_COMPLAINTS: usize = 1024;

impl BlockManager {
    /// A reader says that this DataNode's replica fails its checksums.
    pub fn report_bad(&mut self, block: Block, datanode_uuid: &str, catalog: &impl BlockCatalog) {
        let Some(id) = self.registry.find(datanode_uuid) else { return };
        if self.registry[id].accused.len() < MAX_OPEN_COMPLAINTS
            && self.set_rejected(id, block.id, Some(block), catalog)
            && self.registry[id].accused.insert(block.id)
            && let Some(link) = &mut self.registry[id].link
        {
            link.send(verify(block.id));
        }
    }

    /// Orders are lost with their stream, and with their epoch. A standby can give none, so it drops its complaints.
    pub(super) fn review_complaints(&mut self, id: NodeId, catalog: &impl BlockCatalog) {
        let node = &mut self.registry[id];
        if self.epoch.is_none() {
            for block in std::mem::take(&mut node.accused) {
                self.set_rejected(id, block, None, catalog);
            }
        } else if let Some(link) = &mut node.link {
            node.accused.iter().for_each(|&block| link.send(verify(block)));
        }
    }

    pub(super) fn verification_ended(
        &mut self,
        session: Session,
        result: VerifyResult,
        catalog: &impl BlockCatalog,
    ) -> Result<(), SessionError> {
        self.link(session)?;
        let block = BlockId(result.block_id);
        // A true complaint stays open until the replica is reported corrupt.
        if !result.corrupt && self.registry[session.node].accused.remove(&block) {
            self.set_rejected(session.node, block, None, catalog);
        }
        Ok(())
    }

    /// Rejects the DataNode's replica if it is the version complained of, or with `None` clears it.
    /// Returns whether there was such a replica.
    fn set_rejected(
        &mut self,
        node: NodeId,
        id: BlockId,
        complaint: Option<Block>,
        catalog: &impl BlockCatalog,
    ) -> bool {
        let Some(slot) = catalog.find_block(id) else { return false };
        let Some(info) = catalog.block_info(slot) else { return false };
        let mut found = false;
        self.alter(slot, &info, |holdings, registry| {
            for holding in holdings.iter_mut().filter(|holding| registry[holding.disk].node == node) {
                // A complaint about another version, or about bytes still in flux, proves nothing.
                let (stamp, status) = (holding.replica.block().stamp, holding.replica.status());
                if complaint.is_none_or(|block| block.stamp == stamp && status == ReplicaStatus::Finalized) {
                    (holding.rejected, found) = (complaint.is_some(), true);
                }
            }
        });
        found
    }
}

fn verify(block: BlockId) -> Message {
    Message::Verify(VerifyReplica { block_id: block.0 })
}
