//! Writes one block. Every packet is kept until the whole pipeline has acknowledged it, so when a
//! DataNode fails, the others go on under a new generation stamp and nothing is lost.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use staddle_proto::{
    hadoop::{op_write_block_proto::BlockConstructionStage as Stage, *},
    packet::{HEARTBEAT_SEQNO, PacketHeader},
};
use staddle_rpc::exception;
use tokio::time::Instant;

use super::{
    OpenFile,
    pipeline::{Event, Failure, Pipeline},
    replacement::reinforce,
};
use crate::{ClientError, backoff::Backoff, datanode};

const MAX_UNACKED_PACKETS: usize = 80;
/// How many pipelines may fail to open for one block.
const MAX_SETUP_ATTEMPTS: usize = 8;
/// After this long, a DataNode that failed gets another chance.
const EXCLUSION_TIME: Duration = Duration::from_secs(600);

/// The DataNodes that failed this file, which its next blocks avoid.
#[derive(Default)]
pub(super) struct Exclusions(Vec<(DatanodeInfoProto, String, Instant)>);

impl Exclusions {
    pub fn add(&mut self, node: DatanodeInfoProto, cause: String) {
        self.0.push((node, cause, Instant::now()));
    }

    pub fn nodes(&mut self) -> Vec<DatanodeInfoProto> {
        self.0.retain(|(_, _, since)| since.elapsed() < EXCLUSION_TIME);
        self.0.iter().map(|(node, ..)| node.clone()).collect()
    }

    fn causes(&self) -> String {
        let causes = self.0.iter().map(|(node, cause, _)| format!("{}: {cause}", datanode::name(node)));
        causes.collect::<Vec<_>>().join("; ")
    }
}

struct Packet {
    header: PacketHeader,
    /// The encoded header, and the checksums.
    head: Bytes,
    data: Bytes,
}

pub(super) struct BlockWriter {
    /// Its length is what has been acknowledged, and its locations are the pipeline.
    located: LocatedBlockProto,
    pipeline: Pipeline,
    unacked: VecDeque<Packet>,
    sent_bytes: u64,
    next_seqno: i64,
}

impl BlockWriter {
    /// Adds a block to the file and opens its pipeline.
    pub async fn add(
        file: &OpenFile,
        previous: Option<&ExtendedBlockProto>,
        excluded: &mut Exclusions,
    ) -> Result<Self, ClientError> {
        for _ in 0..MAX_SETUP_ATTEMPTS {
            let mut located = allocate(file, previous, excluded).await?;
            located.b.num_bytes = Some(0);
            match Pipeline::open(file, &located, Stage::PipelineSetupCreate, 0, 0).await {
                Ok(pipeline) => return Ok(Self::new(located, pipeline)),
                Err(failure) => excluded.add(located.locs.swap_remove(failure.node), failure.cause),
            }
            let request = AbandonBlockRequestProto {
                b: located.b,
                src: file.path.clone(),
                holder: file.client.name().into(),
                file_id: file.id,
            };
            let Empty {} = file.client.call("abandonBlock", &request).await?;
        }
        Err(file.failure(format!("no pipeline could be opened ({})", excluded.causes())))
    }

    /// Opens a pipeline to the replicas of a last block that has room.
    pub async fn reopen(
        file: &OpenFile,
        mut located: LocatedBlockProto,
        excluded: &mut Exclusions,
    ) -> Result<Self, ClientError> {
        let length = located.b.num_bytes();
        check_locations(file, &located)?;
        let pipeline = resume(file, &mut located, Stage::PipelineSetupAppend, length, None, excluded).await?;
        Ok(Self::new(located, pipeline))
    }

    fn new(located: LocatedBlockProto, pipeline: Pipeline) -> Self {
        Self { sent_bytes: located.b.num_bytes(), located, pipeline, unacked: VecDeque::new(), next_seqno: 0 }
    }

    pub fn sent_bytes(&self) -> u64 {
        self.sent_bytes
    }

    /// Queues a packet, and waits while too many are unacknowledged.
    pub async fn send(
        &mut self,
        file: &OpenFile,
        offset: u64,
        data: Bytes,
        sync: bool,
        excluded: &mut Exclusions,
    ) -> Result<(), ClientError> {
        let header = PacketHeader { offset, seqno: self.next_seqno, last: false, sync };
        let mut head = Vec::new();
        header.encode_with_sums(file.checksum, &data, &mut head);
        self.next_seqno += 1;
        self.sent_bytes = offset + data.len() as u64;
        self.queue(Packet { header, head: head.into(), data });
        self.drain(file, MAX_UNACKED_PACKETS - 1, excluded).await
    }

    /// Waits until at most `limit` packets are unacknowledged.
    pub async fn drain(
        &mut self,
        file: &OpenFile,
        limit: usize,
        excluded: &mut Exclusions,
    ) -> Result<(), ClientError> {
        while self.unacked.len() > limit {
            if let Err(failure) = self.step().await {
                self.recover(file, failure, excluded).await?;
            }
        }
        Ok(())
    }

    /// Keeps the pipeline moving until it fails. Cancel-safe.
    pub async fn tend(&mut self) -> Failure {
        loop {
            if let Err(failure) = self.step().await {
                return failure;
            }
        }
    }

    /// Has the DataNodes finalize the block, and returns it as it ended.
    pub async fn finish(
        mut self,
        file: &OpenFile,
        excluded: &mut Exclusions,
    ) -> Result<ExtendedBlockProto, ClientError> {
        // With all data acknowledged first, a failure from here on leaves only the closing to redo.
        self.drain(file, 0, excluded).await?;
        self.queue_empty(PacketHeader {
            offset: self.sent_bytes,
            seqno: self.next_seqno,
            last: true,
            sync: false,
        });
        self.drain(file, 0, excluded).await?;
        self.pipeline.release(file);
        Ok(self.located.b)
    }

    fn queue(&mut self, packet: Packet) {
        self.pipeline.queue(&packet.head, &packet.data);
        self.unacked.push_back(packet);
    }

    fn queue_empty(&mut self, header: PacketHeader) {
        let mut head = Vec::new();
        header.encode(0, 0, &mut head);
        self.queue(Packet { header, head: head.into(), data: Bytes::new() });
    }

    async fn step(&mut self) -> Result<(), Failure> {
        match self.pipeline.next_event().await? {
            Event::Idle => {
                self.queue_empty(PacketHeader { seqno: HEARTBEAT_SEQNO, ..PacketHeader::default() })
            }
            Event::Acked(seqno) => {
                let packet = self.unacked.pop_front_if(|packet| packet.header.seqno == seqno);
                let packet = packet
                    .ok_or_else(|| Failure::first(format!("acknowledged packet {seqno} out of turn")))?;
                let end = packet.header.offset + packet.data.len() as u64;
                self.located.b.num_bytes = Some(end.max(self.located.b.num_bytes()));
            }
        }
        Ok(())
    }

    /// Drops the DataNode that failed, and carries on with the rest and any replacement.
    pub async fn recover(
        &mut self,
        file: &OpenFile,
        failure: Failure,
        excluded: &mut Exclusions,
    ) -> Result<(), ClientError> {
        self.pipeline.shut_down().await;
        let closing = self.unacked.pop_back_if(|packet| packet.header.last).is_some();
        let stage =
            if closing { Stage::PipelineCloseRecovery } else { Stage::PipelineSetupStreamingRecovery };
        self.pipeline =
            resume(file, &mut self.located, stage, self.sent_bytes, Some(failure), excluded).await?;
        for packet in &self.unacked {
            self.pipeline.queue(&packet.head, &packet.data);
        }
        Ok(())
    }
}

/// Opens a pipeline to a block's replicas under a new stamp, without the DataNodes that fail.
async fn resume(
    file: &OpenFile,
    located: &mut LocatedBlockProto,
    mut stage: Stage,
    sent_bytes: u64,
    mut failure: Option<Failure>,
    excluded: &mut Exclusions,
) -> Result<Pipeline, ClientError> {
    let client_name = file.client.name().to_owned();
    let (awaits_restart, mut backoff) =
        (failure.as_ref().is_some_and(|it| it.is_restart), Backoff::default());
    let (pipeline, stamp) = loop {
        let tries_again = awaits_restart && backoff.pause(file.client.settings().retry_timeout).await;
        if let Some(Failure { node, cause, .. }) = failure.filter(|_| !tries_again) {
            excluded.add(located.locs.remove(node), cause);
            located.storage_i_ds.remove(node);
            located.storage_types.remove(node);
        }
        if located.locs.is_empty() {
            return Err(
                file.failure(format!("every DataNode of the pipeline failed ({})", excluded.causes()))
            );
        }
        // Once a block is closed, the NameNode has it copied anyway. And a DataNode that is down copies nothing.
        if stage != Stage::PipelineCloseRecovery && !tries_again {
            reinforce(file, located, excluded).await?;
        }
        let request =
            UpdateBlockForPipelineRequestProto { block: located.b.clone(), client_name: client_name.clone() };
        let updated: UpdateBlockForPipelineResponseProto =
            file.client.call("updateBlockForPipeline", &request).await?;
        let stamp = updated.block.b.generation_stamp;
        located.block_token = updated.block.block_token;
        match Pipeline::open(file, located, stage, sent_bytes, stamp).await {
            Ok(pipeline) => break (pipeline, stamp),
            Err(next) => failure = Some(next),
        }
        if stage == Stage::PipelineSetupAppend {
            stage = Stage::PipelineSetupAppendRecovery;
        }
    };
    let old_block = located.b.clone();
    located.b.generation_stamp = stamp;
    let request = UpdatePipelineRequestProto {
        client_name,
        old_block,
        new_block: located.b.clone(),
        new_nodes: located.locs.iter().map(|node| node.id.clone()).collect(),
        storage_i_ds: located.storage_i_ds.clone(),
    };
    let Empty {} = file.client.call("updatePipeline", &request).await?;
    Ok(pipeline)
}

fn check_locations(file: &OpenFile, located: &LocatedBlockProto) -> Result<(), ClientError> {
    if located.block_indices.is_some() {
        return Err(file.failure("erasure coding is unsupported"));
    }
    if located.locs.is_empty()
        || [located.storage_i_ds.len(), located.storage_types.len()] != [located.locs.len(); 2]
    {
        return Err(ClientError::BadAnswer(
            "a block to write lacks DataNodes or their storage ids or types".into(),
        ));
    }
    Ok(())
}

async fn allocate(
    file: &OpenFile,
    previous: Option<&ExtendedBlockProto>,
    excluded: &mut Exclusions,
) -> Result<LocatedBlockProto, ClientError> {
    let request = AddBlockRequestProto {
        src: file.path.clone(),
        client_name: file.client.name().into(),
        previous: previous.cloned(),
        exclude_nodes: excluded.nodes(),
        file_id: file.id,
        ..Default::default()
    };
    let mut backoff = Backoff::default();
    loop {
        let error = match file.client.call("addBlock", &request).await {
            Ok(AddBlockResponseProto { block }) => return check_locations(file, &block).map(|()| block),
            Err(error) => error,
        };
        if error.is(exception::IO) && !request.exclude_nodes.is_empty() {
            return Err(file.failure(format!("{error} ({})", excluded.causes())));
        }
        if !(error.is(exception::NOT_REPLICATED_YET)
            && backoff.pause(file.client.settings().retry_timeout).await)
        {
            return Err(error);
        }
    }
}
