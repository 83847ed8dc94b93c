//! An active, a standby and some DataNodes. Every deletion is checked against the truth.

use std::collections::VecDeque;
use std::task::{Poll, Waker};
use std::time::Duration;

use staddle_config::Config;
use staddle_proto::digest::Replica;
use staddle_proto::hadoop::DatanodeIdProto;
use staddle_proto::peer::to_data_node::Message;
use staddle_proto::peer::{
    CopyReplica, CopyResult, DeleteReplicas, RecoverBlock, ReplicaStatus, ToDataNode, VerifyReplica,
    VerifyResult,
};
use staddle_proto::{Block, BlockId, Epoch, GenStamp};

use super::catalog::{Catalog, Edit};
use super::datanode::{DataNode, Stream, Upward};
use crate::blocks::sessions::SessionError;
use crate::blocks::{BlockManager, BlockSettings, DiskId, Standing, TargetRequest};
use crate::namespace::{BlockCatalog, BlockInfo, BlockState};

pub struct NameNode {
    pub blocks: BlockManager,
    pub catalog: Catalog,
}

pub struct World {
    pub now: Duration,
    pub namenodes: [NameNode; 2],
    pub active: usize,
    epoch: Epoch,
    streams: u64,
    /// Edits that the standby has yet to apply.
    pub journal: VecDeque<Edit>,
    pub standby_lags: bool,
    pub datanodes: Vec<DataNode>,
    pub copies: Vec<CopyReplica>,
    /// Each with its primary.
    pub recoveries: Vec<(usize, RecoverBlock)>,
    pub deletions: usize,
    /// Replicas sent in full reports.
    pub reported: usize,
}

pub fn request(count: usize) -> TargetRequest<'static> {
    TargetRequest {
        count,
        block_size: 1 << 27,
        wishes: Default::default(),
        excluded: &[],
        existing: &[],
        existing_types: &[],
        policy: &staddle_proto::StoragePolicy::HOT,
    }
}

impl NameNode {
    fn new(catalog: Catalog, now: Duration) -> Self {
        let defaults = BlockSettings::from_config(&Config::from_pairs::<&str, &str>([])).unwrap();
        Self { blocks: BlockManager::new(defaults, &catalog, now), catalog }
    }

    fn apply(&mut self, edit: Edit) {
        let change = self.catalog.apply(edit);
        self.blocks.block_changed(&change, &self.catalog);
    }
}

impl World {
    pub fn new(datanodes: usize) -> Self {
        let mut world = Self {
            now: Duration::ZERO,
            namenodes: [(); 2].map(|()| NameNode::new(Catalog::default(), Duration::ZERO)),
            active: 1,
            epoch: Epoch(0),
            streams: 0,
            journal: VecDeque::new(),
            standby_lags: false,
            datanodes: (0..datanodes).map(DataNode::new).collect(),
            copies: Vec::new(),
            recoveries: Vec::new(),
            deletions: 0,
            reported: 0,
        };
        world.fail_over();
        world.settle();
        world
    }

    pub fn blocks(&mut self) -> &mut BlockManager {
        &mut self.namenodes[self.active].blocks
    }

    pub fn catalog(&self) -> &Catalog {
        &self.namenodes[self.active].catalog
    }

    pub fn info(&self, id: BlockId) -> BlockInfo {
        self.catalog().get(id).1
    }

    pub fn edit(&mut self, id: BlockId, info: Option<BlockInfo>) {
        self.namenodes[self.active].apply((id, info));
        self.journal.push_back((id, info));
    }

    pub fn set_replication(&mut self, id: BlockId, replication: u16) {
        self.edit(id, Some(BlockInfo { replication, ..self.info(id) }));
    }

    pub fn set_standing(&mut self, node: usize, standing: &Standing) {
        self.namenodes.iter_mut().for_each(|it| it.blocks.set_standing(&node.to_string(), standing));
    }

    pub fn tail(&mut self, edits: usize) {
        for edit in self.journal.drain(..edits.min(self.journal.len())) {
            self.namenodes[1 - self.active].apply(edit);
        }
    }

    pub fn fail_over(&mut self) {
        self.blocks().deactivate();
        self.tail(usize::MAX);
        (self.active, self.epoch) = (1 - self.active, self.epoch.next());
        self.namenodes[self.active].blocks.activate(self.epoch, self.now);
    }

    /// The standby starts again from an image.
    pub fn restart_standby(&mut self) {
        self.journal.clear();
        self.namenodes[1 - self.active] = NameNode::new(self.catalog().clone(), self.now);
        self.datanodes.iter_mut().for_each(|node| node.streams[1 - self.active] = None);
    }

    pub fn add_block(&mut self, replication: u16, nodes: &[usize]) -> BlockId {
        let (id, stamp) = (self.catalog().last_block_id().next(), self.catalog().last_stamp().next());
        let block = Block { id, stamp, length: 0 };
        self.open(BlockInfo { block, state: BlockState::UnderConstruction, replication }, nodes);
        id
    }

    pub fn write(&mut self, replication: u16, nodes: &[usize]) -> BlockId {
        let id = self.add_block(replication, nodes);
        self.finish(id, nodes, false);
        id
    }

    pub fn append(&mut self, id: BlockId, nodes: &[usize], raise_stamp: bool) {
        self.open(BlockInfo { state: BlockState::UnderConstruction, ..self.info(id) }, nodes);
        self.finish(id, nodes, raise_stamp);
    }

    /// Writes 100 more bytes to an open block, and completes it.
    pub fn finish(&mut self, id: BlockId, nodes: &[usize], raise_stamp: bool) {
        let mut info = self.info(id);
        if raise_stamp {
            info.block.stamp = self.catalog().last_stamp().next();
        }
        info.block.length += 100;
        for &node in nodes {
            self.datanodes[node].set(info.block, ReplicaStatus::Receiving);
            self.datanodes[node].set(info.block, ReplicaStatus::Finalized);
        }
        self.edit(id, Some(BlockInfo { state: BlockState::Complete, ..info }));
    }

    fn open(&mut self, info: BlockInfo, nodes: &[usize]) {
        self.edit(info.block.id, Some(info));
        let ids = nodes
            .iter()
            .map(|node| DatanodeIdProto { datanode_uuid: node.to_string(), ..Default::default() });
        let (slot, disks) =
            (self.catalog().get(info.block.id).0, self.blocks().disks_of(&ids.collect::<Vec<_>>(), &[]));
        self.blocks().expect_replicas(slot, &disks);
    }

    /// The DataNodes that really have the block as it is now.
    pub fn holders(&self, id: BlockId) -> Vec<usize> {
        let block = self.info(id).block;
        (0..self.datanodes.len()).filter(|&node| self.datanodes[node].holds(block)).collect()
    }

    pub fn nodes_of(&self, disks: &[DiskId]) -> Vec<usize> {
        let blocks = &self.namenodes[self.active].blocks;
        disks.iter().map(|&disk| blocks.describe(disk).0.id.datanode_uuid.parse().unwrap()).collect()
    }

    /// The DataNodes that the active names to a reader, and whether it calls them corrupt.
    pub fn locate(&self, id: BlockId) -> (Vec<usize>, bool) {
        let (slot, info) = self.catalog().get(id);
        let located = self.namenodes[self.active].blocks.locate(slot, &info, self.now);
        (self.nodes_of(&located.disks), located.corrupt)
    }

    pub fn is_surely_lost(&self, id: BlockId) -> bool {
        let (slot, info) = self.catalog().get(id);
        self.namenodes[self.active].blocks.is_surely_lost(slot, &info, self.now)
    }

    pub fn disconnect(&mut self, node: usize, namenode: usize) {
        if let Some(stream) = self.datanodes[node].streams[namenode].take() {
            self.namenodes[namenode].blocks.disconnect(stream.session);
        }
    }

    pub fn kill(&mut self, node: usize) {
        self.datanodes[node].running = false;
        (0..2).for_each(|namenode| self.disconnect(node, namenode));
    }

    pub fn pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.tick();
            self.settle();
        }
    }

    /// A second passes, in which only heartbeats travel.
    pub fn tick(&mut self) {
        self.now += Duration::from_secs(1);
        for (index, namenode) in self.namenodes.iter_mut().enumerate() {
            for node in self.datanodes.iter().filter(|node| node.running) {
                if let Some(stream) = &node.streams[index] {
                    _ = namenode.blocks.heartbeat(stream.session, &node.heartbeat(), self.now, 0);
                }
            }
            namenode.blocks.tick(self.now);
        }
    }

    /// Runs until nothing more happens without time passing.
    pub fn settle(&mut self) {
        if !self.standby_lags {
            self.tail(usize::MAX);
        }
        for _ in 0..100_000 {
            let mut busy = false;
            for namenode in 0..2 {
                for node in 0..self.datanodes.len() {
                    busy |= self.connect(node, namenode)
                        | self.step_up(node, namenode)
                        | self.step_down(node, namenode);
                }
                busy |= self.work(namenode);
            }
            if !busy {
                return;
            }
        }
        panic!("the cluster never comes to rest");
    }

    /// One slice of background work. Whatever it and earlier calls have ordered goes on the wire.
    pub fn work(&mut self, namenode: usize) -> bool {
        let NameNode { blocks, catalog } = &mut self.namenodes[namenode];
        let mut busy = blocks.has_work();
        blocks.work(catalog, self.now);
        for stream in self.datanodes.iter_mut().map(|node| &mut node.streams[namenode]) {
            while let Some(open) = stream
                && let Poll::Ready(message) = blocks.poll_message(open.session, Waker::noop())
            {
                busy = true;
                match message {
                    Ok(message) => open.down.push_back(message),
                    Err(_) => *stream = None,
                }
            }
        }
        busy
    }

    pub fn connect(&mut self, node: usize, namenode: usize) -> bool {
        let (node, blocks) = (&mut self.datanodes[node], &mut self.namenodes[namenode].blocks);
        if !node.running || node.streams[namenode].is_some() {
            return false;
        }
        self.streams += 1;
        let session =
            blocks.register(self.streams, node.address.clone(), node.storage_ids.clone(), self.now).unwrap();
        blocks.set_storage_types(session, &vec![node.storage_type.into(); node.storage_ids.len()]);
        blocks.heartbeat(session, &node.heartbeat(), self.now, 0).unwrap();
        node.streams[namenode] = Some(Stream { session, up: VecDeque::new(), down: VecDeque::new() });
        true
    }

    /// Delivers one message to a NameNode.
    pub fn step_up(&mut self, node: usize, namenode: usize) -> bool {
        let (node, NameNode { blocks, catalog }) = (&mut self.datanodes[node], &mut self.namenodes[namenode]);
        let Some(stream) = node.streams[namenode].as_mut().filter(|_| !node.reports_delayed) else {
            return false;
        };
        let result = match stream.up.pop_front() {
            None => return false,
            Some(Upward::Replicas(replicas)) => blocks.replicas_reported(stream.session, &replicas, catalog),
            Some(Upward::Digests(digests)) => {
                blocks.digests_received(stream.session, digests, catalog, self.now)
            }
            Some(Upward::ReportEnd) => blocks.report_ended(stream.session, self.now),
            Some(Upward::Verified(result)) => blocks.verification_ended(stream.session, result, catalog),
            Some(Upward::Copied(result)) => blocks.copy_ended(stream.session, &result, catalog, self.now),
        };
        assert!(matches!(result, Ok(()) | Err(SessionError::Ended)), "{result:?}");
        true
    }

    /// Delivers one message to a DataNode.
    pub fn step_down(&mut self, index: usize, namenode: usize) -> bool {
        let node = &mut self.datanodes[index];
        let stream = node.streams[namenode].as_mut().filter(|_| node.running && !node.commands_delayed);
        let Some(ToDataNode { epoch, message }) = stream.and_then(|stream| stream.down.pop_front()) else {
            return false;
        };
        node.highest_epoch = node.highest_epoch.max(epoch);
        let mut answers = Vec::new();
        match message.unwrap() {
            Message::SendDigests(_) => answers.push(Upward::Digests(node.digests())),
            Message::SendReport(request) => {
                let replicas = node.report(&request);
                self.reported += replicas.len();
                answers.extend(replicas.chunks(64).map(|chunk| Upward::Replicas(chunk.to_vec())));
                answers.push(Upward::ReportEnd);
            }
            Message::Registered(_) | Message::Keys(_) => unreachable!("these come from the edge"),
            _ if epoch < node.highest_epoch => {}
            Message::Delete(order) => self.delete(index, order),
            Message::Copy(order) => answers.push(Upward::Copied(self.copy(index, order))),
            Message::Recover(order) => self.recoveries.push((index, order)),
            Message::Verify(VerifyReplica { block_id }) => {
                let status = node.replicas.get(&BlockId(block_id)).map(Replica::status);
                let corrupt = status == Some(ReplicaStatus::Corrupt);
                answers.push(Upward::Verified(VerifyResult { block_id, corrupt }));
            }
            Message::SetBalancerBandwidth(_) => {}
        }
        self.datanodes[index].streams[namenode].as_mut().unwrap().up.extend(answers);
        true
    }

    fn delete(&mut self, node: usize, order: DeleteReplicas) {
        let held = &self.datanodes[node].replicas;
        let removed = order.block_ids.iter().filter_map(|id| held.get(&BlockId(*id)).copied());
        let exact = order.replicas.iter().map(|&replica| Replica::try_from(replica).unwrap());
        let exact = exact.filter(|replica| held.get(&replica.block().id) == Some(replica));
        for block in removed.chain(exact).map(|replica| replica.block()).collect::<Vec<_>>() {
            self.datanodes[node].set(block, ReplicaStatus::Deleted);
            self.deletions += 1;
            let is_live = self.catalog().find_block(block.id).is_some();
            assert!(
                !is_live || !self.holders(block.id).is_empty(),
                "blk_{} has no good replica left",
                block.id
            );
        }
    }

    fn copy(&mut self, source: usize, order: CopyReplica) -> CopyResult {
        let block = Block { id: BlockId(order.block_id), stamp: GenStamp(order.stamp), length: order.length };
        let mut result = CopyResult { block_id: order.block_id, error: String::new() };
        let has_it = self.datanodes[source].holds(block);
        for target in &order.targets {
            let target = &mut self.datanodes[target.address.as_ref().unwrap().uuid.parse::<usize>().unwrap()];
            if has_it && target.running && !target.replicas.contains_key(&block.id) {
                target.set(block, ReplicaStatus::Finalized);
            } else {
                result.error = "refused".into();
            }
        }
        self.copies.push(order);
        result
    }
}
