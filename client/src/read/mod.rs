//! Reads a file. Every byte is checked against its stored checksum before it is returned; when a
//! replica fails, the read goes on from the same byte on another.

mod replica;

use std::{collections::HashMap, ops::Range, time::Duration};

use bytes::Bytes;
use staddle_proto::hadoop::{
    DatanodeInfoProto, Empty, GetBlockLocationsRequestProto, GetBlockLocationsResponseProto,
    GetReplicaVisibleLengthRequestProto, GetReplicaVisibleLengthResponseProto, LocatedBlockProto,
    LocatedBlocksProto, ReportBadBlocksRequestProto,
};
use staddle_rpc::{Connection, exception, protocol};

use self::replica::{ReplicaError, ReplicaReader};
use crate::{Client, ClientError, datanode, namespace::not_found};

/// Once every replica of a block has failed, the pauses before the NameNode is asked for others.
const RELOCATION_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];

/// A file, as long as it was when it was opened.
pub struct FileReader {
    client: Client,
    path: String,
    blocks: Vec<LocatedBlockProto>,
    length: u64,
    /// What is still to be read.
    range: Range<u64>,
    verify_checksums: bool,
    replica: Option<ReplicaReader>,
    /// The DataNodes that failed on the block being read, with the reason for each.
    failures: Vec<(String, String)>,
    /// Those that failed on any block. They are tried last.
    suspects: Vec<String>,
    relocations: usize,
    /// Whether a refusal of the block being read has already brought fresh tokens.
    has_fresh_token: bool,
}

impl Client {
    /// Opens a file for reading. Of one that is being written, it sees all that was flushed.
    pub async fn open(&self, path: &str) -> Result<FileReader, ClientError> {
        let located = self.locate(path).await?;
        let mut blocks = located.blocks;
        if let Some(mut last) = located.last_block.filter(|_| !located.is_last_block_complete) {
            last.b.num_bytes = Some(self.visible_length(path, &last).await?);
            blocks.pop_if(|listed| listed.b.block_id == last.b.block_id);
            blocks.push(last);
        }
        if blocks.iter().any(|block| block.block_indices.is_some()) {
            return Err(ClientError::Read {
                path: path.into(),
                cause: "erasure coding is unsupported".into(),
            });
        }
        let length = blocks.iter().try_fold(0, |end, block| {
            block.offset.checked_add(block.b.num_bytes()).filter(|_| block.offset == end)
        });
        let length = length.filter(|length| *length >= located.file_length);
        let length =
            length.ok_or_else(|| ClientError::BadAnswer(format!("the blocks of {path} leave a gap")))?;
        Ok(FileReader {
            client: self.clone(),
            path: path.into(),
            blocks,
            length,
            range: 0..length,
            verify_checksums: true,
            replica: None,
            failures: Vec::new(),
            suspects: Vec::new(),
            relocations: 0,
            has_fresh_token: false,
        })
    }

    pub(crate) async fn locate(&self, path: &str) -> Result<LocatedBlocksProto, ClientError> {
        let request =
            GetBlockLocationsRequestProto { src: path.into(), offset: 0, length: i64::MAX.cast_unsigned() };
        let response: GetBlockLocationsResponseProto = self.call("getBlockLocations", &request).await?;
        response.locations.ok_or_else(|| not_found(path))
    }

    /// The length of a block that is being written, which only its DataNodes know.
    async fn visible_length(&self, path: &str, block: &LocatedBlockProto) -> Result<u64, ClientError> {
        let settings = self.settings();
        let request = GetReplicaVisibleLengthRequestProto { block: block.b.clone() };
        let (token, mut causes) = (&block.block_token, Vec::new());
        let mut login = self.login().clone();
        if !token.identifier.is_empty() {
            login = login.with_token(&settings.user, &token.identifier, &token.password);
        }
        for node in &block.locs {
            let ask = async {
                let address = datanode::address(settings, node, node.id.ipc_port);
                let connection = Connection::open_with(&address, protocol::CLIENT_DATANODE, &login).await?;
                connection.call("getReplicaVisibleLength", &request).await
            };
            match datanode::within(settings.datanode_timeout, ask).await {
                Ok(GetReplicaVisibleLengthResponseProto { length }) => return Ok(length),
                Err(error) if error.is(exception::REPLICA_NOT_FOUND) => {}
                Err(error) => causes.push((datanode::name(node), error.to_string())),
            }
        }
        // No DataNode has it, and nothing was ever flushed to it: its writer has yet to start.
        if causes.is_empty() && block.b.num_bytes() == 0 {
            Ok(0)
        } else {
            Err(unreadable(path, block, &causes))
        }
    }
}

impl FileReader {
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Reads `range` from now on, as far as the file reaches.
    pub fn set_range(&mut self, range: Range<u64>) {
        self.range = range.start..range.end.min(self.length);
        self.leave_block();
    }

    /// Returns damaged bytes as they are, to salvage what is left of a file.
    pub fn ignore_checksums(&mut self) {
        self.verify_checksums = false;
    }

    /// The next bytes, or `None` at the end of the range.
    pub async fn read(&mut self) -> Result<Option<Bytes>, ClientError> {
        while !self.range.is_empty() {
            let index = self.blocks.partition_point(|block| block.offset <= self.range.start) - 1;
            // Failures change only when a replica is dropped, so this is the open one's DataNode.
            let Some(node) = self.choose_node(index) else {
                self.relocate(index).await?;
                continue;
            };
            match self.read_replica(index, node).await {
                Ok(bytes) => return Ok(Some(bytes)),
                Err(ReplicaError::Io(error)) if datanode::is_denial(&error) && !self.has_fresh_token => {
                    self.has_fresh_token = true;
                    self.refresh(index).await?;
                }
                Err(error) => self.give_up_on(index, node, error).await,
            }
        }
        Ok(None)
    }

    fn choose_node(&self, index: usize) -> Option<usize> {
        let nodes = self.blocks[index].locs.iter().enumerate();
        let has_failed = |node| self.failures.iter().any(|(name, _)| *name == datanode::name(node));
        let is_suspect = |node| self.suspects.iter().any(|name| *name == datanode::name(node));
        let best = nodes.filter(|(_, node)| !has_failed(node)).min_by_key(|(_, node)| is_suspect(node));
        best.map(|(position, _)| position)
    }

    async fn read_replica(&mut self, index: usize, node: usize) -> Result<Bytes, ReplicaError> {
        let block = &self.blocks[index];
        let end = self.range.end.min(block.offset + block.b.num_bytes());
        let replica = match &mut self.replica {
            Some(replica) => replica,
            empty => {
                let range = self.range.start - block.offset..end - block.offset;
                empty.insert(ReplicaReader::open(&self.client, &block.locs[node], block, range).await?)
            }
        };
        let bytes = replica.read(self.verify_checksums).await?;
        if let Some(replica) = self.replica.take_if(|_| self.range.start + bytes.len() as u64 == end) {
            // The bytes are good however this ends.
            let _ = replica.finish(&self.client).await;
            self.leave_block();
        }
        self.range.start += bytes.len() as u64;
        Ok(bytes)
    }

    fn leave_block(&mut self) {
        self.replica = None;
        self.failures.clear();
        (self.relocations, self.has_fresh_token) = (0, false);
    }

    async fn give_up_on(&mut self, index: usize, node: usize, error: ReplicaError) {
        let block = &self.blocks[index];
        let name = datanode::name(&block.locs[node]);
        self.replica = None;
        self.failures.push((name.clone(), error.to_string()));
        if !self.suspects.contains(&name) {
            self.suspects.push(name);
        }
        if matches!(error, ReplicaError::Damaged { .. }) {
            // Another replica can serve the read whether or not the NameNode hears of this one.
            if let Err(error) =
                self.client.call::<_, Empty>("reportBadBlocks", &bad_replica(block, node)).await
            {
                tracing::warn!("cannot report a damaged replica of {:?}: {error}", self.path);
            }
        }
    }

    async fn relocate(&mut self, index: usize) -> Result<(), ClientError> {
        let Some(pause) = RELOCATION_PAUSES.get(self.relocations) else {
            return Err(unreadable(&self.path, &self.blocks[index], &self.failures));
        };
        tokio::time::sleep(*pause).await;
        self.refresh(index).await?;
        let listed = &self.blocks[index].locs;
        self.failures.retain(|(name, _)| listed.iter().all(|node| datanode::name(node) != *name));
        self.relocations += 1;
        Ok(())
    }

    /// Asks again for the locations and tokens of all the blocks, since tokens expire together.
    async fn refresh(&mut self, needed: usize) -> Result<(), ClientError> {
        self.replica = None;
        let located = self.client.locate(&self.path).await?;
        let fresh = located.blocks.into_iter().chain(located.last_block);
        let mut fresh: HashMap<_, _> = fresh.map(|block| (block.b.block_id, block)).collect();
        // The path may name another file by now, whose bytes must not be mixed in.
        if !fresh.contains_key(&self.blocks[needed].b.block_id) {
            let cause = "it was replaced or cut while open".into();
            return Err(ClientError::Read { path: self.path.clone(), cause });
        }
        for block in &mut self.blocks {
            if let Some(mut fresh) = fresh.remove(&block.b.block_id) {
                (fresh.offset, fresh.b.num_bytes) = (block.offset, block.b.num_bytes);
                *block = fresh;
            }
        }
        Ok(())
    }
}

fn bad_replica(block: &LocatedBlockProto, node: usize) -> ReportBadBlocksRequestProto {
    let locs: Vec<DatanodeInfoProto> = vec![block.locs[node].clone()];
    let storage_types = block.storage_types.get(node).copied().into_iter().collect();
    let storage_i_ds = block.storage_i_ds.get(node).cloned().into_iter().collect();
    let block =
        LocatedBlockProto { locs, storage_types, storage_i_ds, is_cached: vec![false], ..block.clone() };
    ReportBadBlocksRequestProto { blocks: vec![block] }
}

fn unreadable(path: &str, block: &LocatedBlockProto, failures: &[(String, String)]) -> ClientError {
    let causes: Vec<_> = failures.iter().map(|(node, cause)| format!("{node}: {cause}")).collect();
    let causes = if causes.is_empty() { "no live DataNode has it".into() } else { causes.join("; ") };
    let cause = format!("no good replica of blk_{} at offset {} ({causes})", block.b.block_id, block.offset);
    ClientError::Read { path: path.into(), cause }
}
