//! Carries out what the active NameNode orders, off the stream that brought the order.

use std::sync::Arc;

use staddle_proto::{
    Block, BlockId, Epoch, GenStamp, digest,
    hadoop::{DatanodeIdProto, DatanodeInfoProto},
    peer::{
        CopyReplica, CopyResult, DeleteReplicas, RecoverBlock, VerifyReplica, VerifyResult,
        from_data_node::Message,
    },
};
use staddle_rpc::unblock;
use tokio::sync::{OwnedSemaphorePermit, RwLock, Semaphore, mpsc, oneshot};

use crate::{node::Node, recovery, transfer};

/// Orders to delete, each of many replicas, that wait for the disks.
const MAX_QUEUED_DELETIONS: usize = 1024;
/// Copies, verifications and recoveries that are running or waiting to.
const MAX_JOBS: usize = 65_536;
/// Each recovery holds a connection to every other holder.
const MAX_RUNNING_RECOVERIES: usize = 64;
/// Each reads a whole replica at full speed.
const MAX_RUNNING_VERIFICATIONS: usize = 4;

/// What goes to one NameNode.
pub type Outbox = mpsc::Sender<Message>;

#[derive(Debug, thiserror::Error)]
#[error("it sent orders faster than they could be carried out")]
pub struct Overloaded;

enum Deletion {
    Order(Epoch, DeleteReplicas),
    /// Dropped when the orders before it are done.
    Mark(oneshot::Sender<()>),
}

pub struct Commands {
    pub node: Arc<Node>,
    /// The highest epoch seen. A replica leaves the map under it, so no lower epoch deletes after a rise.
    epoch: Arc<RwLock<Epoch>>,
    deletions: mpsc::Sender<Deletion>,
    jobs: Arc<Semaphore>,
    recoveries: Arc<Semaphore>,
    verifications: Arc<Semaphore>,
}

impl Commands {
    /// The future carries out the deletions, and must be kept running.
    pub fn new(node: Arc<Node>) -> (Self, impl Future<Output = ()>) {
        let (deletions, mut queued) = mpsc::channel(MAX_QUEUED_DELETIONS);
        let (jobs, recoveries) =
            (Semaphore::new(MAX_JOBS).into(), Semaphore::new(MAX_RUNNING_RECOVERIES).into());
        let verifications = Semaphore::new(MAX_RUNNING_VERIFICATIONS).into();
        let commands =
            Self { node: node.clone(), epoch: Arc::default(), deletions, jobs, recoveries, verifications };
        let highest = commands.epoch.clone();
        let deleter = async move {
            while let Some(deletion) = queued.recv().await {
                let (node, highest) = (node.clone(), highest.clone());
                match deletion {
                    Deletion::Order(epoch, order) => {
                        unblock(move || delete(&node, &highest, epoch, order)).await
                    }
                    Deletion::Mark(reached) => drop(reached),
                }
            }
        };
        (commands, deleter)
    }

    /// Notes a NameNode's epoch, and returns the highest so far.
    pub async fn observe(&self, epoch: Epoch) -> Epoch {
        let highest = *self.epoch.read().await;
        if epoch <= highest {
            return highest;
        }
        let mut highest = self.epoch.write().await;
        *highest = epoch.max(*highest);
        *highest
    }

    pub fn delete(&self, epoch: Epoch, order: DeleteReplicas) -> Result<(), Overloaded> {
        self.deletions.try_send(Deletion::Order(epoch, order)).map_err(|_| Overloaded)
    }

    /// Resolves when every deletion accepted so far has been carried out or dropped.
    pub fn after_deletions(&self) -> Result<oneshot::Receiver<()>, Overloaded> {
        let (mark, reached) = oneshot::channel();
        self.deletions.try_send(Deletion::Mark(mark)).map_err(|_| Overloaded)?;
        Ok(reached)
    }

    pub fn copy(&self, order: CopyReplica, outbox: Outbox) -> Result<(), Overloaded> {
        let (node, job) = (self.node.clone(), self.job()?);
        let block = Block { id: BlockId(order.block_id), stamp: GenStamp(order.stamp), length: order.length };
        let addresses =
            order.targets.into_iter().filter_map(|target| Some((target.address?, target.storage_type)));
        let targets = addresses.map(|(address, storage_type)| {
            let (ip_addr, host_name, xfer_port) = (address.ip, address.host_name, address.transfer_port);
            let id = DatanodeIdProto { ip_addr, host_name, xfer_port, ..Default::default() };
            (DatanodeInfoProto { id, ..Default::default() }, storage_type)
        });
        let (targets, storage_types) = targets.unzip();
        let copy = transfer::Order { targets, storage_types, token: order.token };
        tokio::spawn(async move {
            let error =
                transfer::copy_finalized(node, block, copy, order.balancing).await.err().unwrap_or_default();
            _ = outbox.send(Message::CopyResult(CopyResult { block_id: block.id.0, error })).await;
            drop(job);
        });
        Ok(())
    }

    pub fn recover(&self, order: RecoverBlock, outbox: Outbox) -> Result<(), Overloaded> {
        let (node, job, recoveries) = (self.node.clone(), self.job()?, self.recoveries.clone());
        tokio::spawn(async move {
            let _running = recoveries.acquire().await;
            _ = outbox.send(Message::RecoveryResult(recovery::lead(node, order).await)).await;
            drop(job);
        });
        Ok(())
    }

    pub fn verify(
        &self,
        VerifyReplica { block_id }: VerifyReplica,
        outbox: Outbox,
    ) -> Result<(), Overloaded> {
        let (node, job, verifications) = (self.node.clone(), self.job()?, self.verifications.clone());
        tokio::spawn(async move {
            let _running = verifications.acquire().await;
            let corrupt = unblock(move || node.store.proves_corrupt(BlockId(block_id))).await;
            _ = outbox.send(Message::VerifyResult(VerifyResult { block_id, corrupt })).await;
            drop(job);
        });
        Ok(())
    }

    fn job(&self) -> Result<OwnedSemaphorePermit, Overloaded> {
        self.jobs.clone().try_acquire_owned().map_err(|_| Overloaded)
    }
}

/// Whether an order is to be dropped, given the highest epoch seen on any stream.
pub fn is_outranked(order: Epoch, highest: Epoch) -> bool {
    order < highest
}

/// Each replica to delete, with what it must still be if that matters.
pub fn deletions(order: DeleteReplicas) -> impl Iterator<Item = (BlockId, Option<digest::Replica>)> {
    let gone = order.block_ids.into_iter().map(|id| (BlockId(id), None));
    let exact = order.replicas.into_iter().filter_map(|replica| digest::Replica::try_from(replica).ok());
    gone.chain(exact.map(|replica| (replica.block().id, Some(replica))))
}

fn delete(node: &Node, highest: &RwLock<Epoch>, epoch: Epoch, order: DeleteReplicas) {
    for (id, expected) in deletions(order) {
        let permit = || Some(highest.blocking_read()).filter(|highest| !is_outranked(epoch, **highest));
        node.store.discard(id, expected, permit);
    }
}
