//! A DataNode's comings and goings, and the messages that wait for its stream.

use std::collections::BTreeSet;
use std::mem;
use std::task::{Poll, Waker};
use std::time::Duration;

use staddle_config::canonical_host;
use staddle_proto::digest::ReportError;
use staddle_proto::peer::to_data_node::Message;
use staddle_proto::peer::{DataNodeAddress, DeleteReplicas, Heartbeat, SendDigests, ToDataNode};

use super::duty::Duty;
use super::manager::BlockManager;
use super::registry::{DiskId, Link, NodeId};
use super::reports::Comparison;

const MAX_DISKS_PER_DATANODE: usize = 1024;
const DELETIONS_PER_MESSAGE: usize = 1024;
/// DataNodes whose silence one tick looks at.
const WATCHED_PER_TICK: usize = 1024;

/// One stream of one DataNode.
#[derive(Clone, Copy, Debug)]
pub struct Session {
    pub(super) node: NodeId,
    stream: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SessionError {
    #[error("this stream has been superseded: register again")]
    Ended,
    #[error("protocol error: {0}")]
    Protocol(&'static str),
    #[error(transparent)]
    Report(#[from] ReportError),
}

/// Whether a message must wait until every edit applied so far is committed.
pub fn rests_on_edits(message: &ToDataNode) -> bool {
    matches!(message.message, Some(Message::Delete(_) | Message::Copy(_) | Message::Recover(_)))
}

impl BlockManager {
    /// `stream` must differ from every other stream's, those of earlier managers included.
    pub fn register(
        &mut self,
        stream: u64,
        address: DataNodeAddress,
        storage_ids: Vec<String>,
        now: Duration,
    ) -> Result<Session, SessionError> {
        if address.uuid.is_empty() {
            return Err(SessionError::Protocol("a registration has no DataNode id"));
        }
        if storage_ids.len() > MAX_DISKS_PER_DATANODE.min(self.registry.room_for_disks()) {
            return Err(SessionError::Protocol("a registration has too many disks"));
        }
        if storage_ids.iter().collect::<BTreeSet<_>>().len() < storage_ids.len() {
            return Err(SessionError::Protocol("a registration names a disk twice"));
        }
        let id = self.registry.find_or_add(&address.uuid);
        self.unlink(id);
        self.bury_predecessors(id, &address);

        let keep_or_add = |storage_id: String| {
            self.registry.find_disk(id, &storage_id).unwrap_or_else(|| self.registry.add_disk(id, storage_id))
        };
        let disks = storage_ids.into_iter().map(keep_or_add).collect();
        self.replace_disks(id, disks);

        self.registry.set_address(id, address);
        let node = &mut self.registry[id];
        (node.dead, node.last_heard) = (false, now);
        let link = node.link.insert(Link::default());
        (link.stream, link.wants_digests) = (stream, true);
        self.recount(id);
        Ok(Session { node: id, stream })
    }

    pub(super) fn heartbeat(
        &mut self,
        session: Session,
        heartbeat: &Heartbeat,
        now: Duration,
        wall_millis: u64,
    ) -> Result<(), SessionError> {
        self.link(session)?;
        let disks = self.registry[session.node].disks.clone();
        if heartbeat.disks.len() != disks.len() {
            return Err(SessionError::Protocol("a heartbeat's disks are not the registration's"));
        }
        for (disk, usage) in disks.into_iter().zip(&heartbeat.disks) {
            self.registry[disk].usage = *usage;
        }
        let node = &mut self.registry[session.node];
        (node.last_heard, node.last_heard_wall_millis, node.transfers) =
            (now, wall_millis, heartbeat.transfers);
        let link = self.link(session)?;
        link.has_heartbeat = true;
        link.since_wall_millis.get_or_insert(wall_millis);
        self.recount(session.node);
        Ok(())
    }

    /// The DataNode keeps its replicas until it has been silent for long enough to be dead.
    pub fn disconnect(&mut self, session: Session) {
        if self.link(session).is_ok() {
            self.unlink(session.node);
        }
    }

    /// The next message for a stream, or else `waker` is woken when there may be one. A deletion,
    /// a copy or a recovery must not be sent until every edit applied so far is committed.
    pub fn poll_message(
        &mut self,
        session: Session,
        waker: &Waker,
    ) -> Poll<Result<ToDataNode, SessionError>> {
        let (epoch, may_delete) = (self.epoch.unwrap_or_default().0, !self.in_safe_mode());
        if mem::take(&mut self.link(session)?.wants_keys)
            && let Some(issuer) = self.issuer()
        {
            return Poll::Ready(Ok(ToDataNode { epoch, message: Some(Message::Keys(issuer.keys())) }));
        }
        let link = self.link(session)?;
        let has_deletions = !link.removed_blocks.is_empty() || !link.doomed_replicas.is_empty();
        let message = if let Some(message) = link.outbox.pop_front() {
            message
        } else if has_deletions && may_delete {
            let count = link.removed_blocks.len().min(DELETIONS_PER_MESSAGE);
            let block_ids = link.removed_blocks.drain(..count).map(|id| id.0).collect();
            if link.removed_blocks.is_empty() {
                link.removed_blocks.shrink_to(DELETIONS_PER_MESSAGE);
            }
            Message::Delete(DeleteReplicas { block_ids, replicas: mem::take(&mut link.doomed_replicas) })
        } else if link.wants_digests
            && link.comparison.is_idle()
            && !has_deletions
            && self.take_turn(session.node)
        {
            let link = self.link(session)?;
            // Asked after the deletions, so that the answer shows which of them took effect.
            (link.wants_digests, link.digests_due, link.comparison) = (false, None, Comparison::Asked);
            Message::SendDigests(SendDigests {})
        } else {
            self.link(session)?.waker = Some(waker.clone());
            return Poll::Pending;
        };
        Poll::Ready(Ok(ToDataNode { epoch, message: Some(message) }))
    }

    pub(super) fn link(&mut self, session: Session) -> Result<&mut Link, SessionError> {
        // A session of an earlier manager may name a node that this one does not have.
        let link = self.registry.get_mut(session.node).and_then(|node| node.link.as_mut());
        link.filter(|link| link.stream == session.stream).ok_or(SessionError::Ended)
    }

    /// The disk at a position in the session's registration.
    pub(super) fn disk_at(&mut self, session: Session, position: u32) -> Result<DiskId, SessionError> {
        self.link(session)?;
        let disk = self.registry[session.node].disks.get(position as usize);
        disk.copied().ok_or(SessionError::Protocol("a message names a disk that is not registered"))
    }

    /// Declares silent DataNodes dead. `frozen` is how long this process could not hear them.
    pub(super) fn watch_datanodes(&mut self, frozen: Duration) {
        let now = self.now;
        for id in self.registry.ids().take_while(|_| !frozen.is_zero()) {
            let node = &mut self.registry[id];
            node.last_heard += frozen.min(node.silence(now));
        }
        for id in self.registry.next_ids(&mut self.watch_cursor, WATCHED_PER_TICK) {
            if matches!(self.registry[id].duty, Duty::Maintenance(until) if until <= now) {
                self.set_duty(id, Duty::Serve);
            }
            let node = &mut self.registry[id];
            if let Some(link) = &mut node.link
                && link.digests_due.take_if(|due| *due <= now).is_some()
            {
                link.request_digests();
            }
            if !node.dead && node.silence(now) > self.settings.dead_after {
                node.dead = true;
                if let Duty::Maintenance(_) = node.duty {
                    self.unlink(id);
                } else {
                    tracing::warn!(
                        "DataNode {:?} is dead: silent for {} s",
                        node.name(),
                        node.silence(now).as_secs()
                    );
                    self.bury(id);
                }
            }
        }
    }

    pub(super) fn unlink(&mut self, id: NodeId) {
        if self.registry[id].link.take().is_some() {
            self.abandon_awaited(id);
            self.end_turn(id);
        }
        self.recount(id);
    }

    /// A DataNode that was emptied comes back at the same address under a new id.
    fn bury_predecessors(&mut self, id: NodeId, address: &DataNodeAddress) {
        let neighbours = self.registry.on_host(&canonical_host(&address.ip).unwrap_or_default()).to_vec();
        for other in neighbours.into_iter().filter(|&other| other != id) {
            let node = &self.registry[other];
            let same_place =
                node.address.ip == address.ip && node.address.transfer_port == address.transfer_port;
            if same_place && node.link.is_none() {
                self.bury(other);
            }
        }
    }

    pub(super) fn bury(&mut self, id: NodeId) {
        self.replace_disks(id, Vec::new());
        self.registry[id].dead = true;
        self.unlink(id);
    }

    fn replace_disks(&mut self, id: NodeId, disks: Vec<DiskId>) {
        let mut lost = mem::replace(&mut self.registry[id].disks, disks);
        lost.retain(|disk| !self.registry[id].disks.contains(disk));
        if !lost.is_empty() {
            self.early.retain(|(_, disk), _| !lost.contains(disk));
        }
        for disk in lost {
            self.registry[disk].lost = true;
            self.scan.sweep_disk(disk);
        }
    }
}
