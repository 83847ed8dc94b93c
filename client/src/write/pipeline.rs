//! The connection to the first DataNode of a pipeline: packets go out while acks come back, and a
//! failure names the DataNode to blame.

use std::{collections::VecDeque, io::IoSlice, time::Duration};

use bytes::{Buf, Bytes};
use staddle_proto::{
    hadoop::{
        ExtendedBlockProto, LocatedBlockProto, OpWriteBlockProto, Status,
        op_write_block_proto::BlockConstructionStage,
    },
    packet::{Ack, Op},
};
use tokio::{
    io::AsyncWriteExt,
    time::{Instant, sleep_until},
};

use super::OpenFile;
use crate::datanode::{self, Link, REPLY_READ_BYTES};

/// Each DataNode waits this much longer than the one after it, so the one next to a silent node
/// times out first and names it.
const TIMEOUT_PER_NODE: Duration = Duration::from_secs(5);
const MAX_SLICES_PER_WRITE: usize = 32;

pub(super) struct Failure {
    /// The position in the pipeline.
    pub node: usize,
    pub cause: String,
    /// The pipeline's only DataNode has said that it is stopping, and may be back soon.
    pub is_restart: bool,
}

impl Failure {
    /// With no word on who failed, the blame goes to the DataNode that we talk to.
    pub fn first(cause: impl ToString) -> Self {
        Self { node: 0, cause: cause.to_string(), is_restart: false }
    }
}

pub(super) enum Event {
    /// Every DataNode has the packet with this sequence number.
    Acked(i64),
    /// The DataNodes will time out unless something is sent.
    Idle,
}

pub(super) struct Pipeline {
    link: Link,
    nodes: usize,
    unsent: VecDeque<Bytes>,
    /// Of sealing a packet.
    failure: Option<Failure>,
    awaited_acks: usize,
    /// The last ack, or the first packet after a pause.
    last_progress: Instant,
    ack_timeout: Duration,
    idle_timeout: Duration,
}

impl Pipeline {
    /// Opens a pipeline through the locations of `located`, whose length is what they all acknowledged.
    pub async fn open(
        file: &OpenFile,
        located: &LocatedBlockProto,
        stage: BlockConstructionStage,
        sent_bytes: u64,
        new_stamp: u64,
    ) -> Result<Self, Failure> {
        let settings = file.client.settings();
        let nodes = &located.locs;
        // DataNodes take the length here as the space to set aside.
        let block = ExtendedBlockProto { num_bytes: Some(file.block_bytes), ..located.b.clone() };
        let request = OpWriteBlockProto {
            header: datanode::operation_header(&file.client, block, &located.block_token),
            targets: nodes[1..].to_vec(),
            stage: stage.into(),
            pipeline_size: nodes.len() as u32,
            min_bytes_rcvd: located.b.num_bytes(),
            max_bytes_rcvd: sent_bytes,
            latest_generation_stamp: new_stamp,
            requested_checksum: file.checksum.into(),
            storage_type: located.storage_types.first().copied(),
            target_storage_types: located.storage_types.iter().skip(1).copied().collect(),
        };
        let ack_timeout = settings.datanode_timeout + TIMEOUT_PER_NODE * nodes.len() as u32;
        let request = (Op::WriteBlock, &request, &located.block_token);
        let (link, reply) = Link::open(&file.client, &nodes[0], request, REPLY_READ_BYTES, ack_timeout)
            .await
            .map_err(Failure::first)?;
        if reply.status != Status::Success as i32 {
            let is_named = |node| {
                [datanode::name(node), datanode::address(settings, node, node.id.xfer_port)]
                    .iter()
                    .any(|name| name == reply.first_bad_link())
            };
            return Err(Failure {
                node: nodes.iter().position(is_named).unwrap_or(0),
                ..Failure::first(datanode::refusal(&reply))
            });
        }
        Ok(Self {
            link,
            nodes: nodes.len(),
            unsent: VecDeque::new(),
            failure: None,
            awaited_acks: 0,
            last_progress: Instant::now(),
            ack_timeout,
            idle_timeout: settings.datanode_timeout / 2,
        })
    }

    pub fn queue(&mut self, head: &Bytes, data: &Bytes) {
        if self.awaited_acks == 0 {
            self.last_progress = Instant::now();
        }
        self.awaited_acks += 1;
        match self.link.seal(&[head, data]) {
            Ok(None) => {
                self.unsent.extend([head, data].into_iter().filter(|bytes| !bytes.is_empty()).cloned())
            }
            Ok(Some(sealed)) => self.unsent.push_back(sealed.into()),
            Err(error) => self.failure = Some(Failure::first(error)),
        }
    }

    /// Sends what is queued until something happens. Cancel-safe.
    pub async fn next_event(&mut self) -> Result<Event, Failure> {
        self.failure.take().map_or(Ok(()), Err)?;
        loop {
            let (mut reader, mut writer) = self.link.stream.split();
            let slices: Vec<_> =
                self.unsent.iter().take(MAX_SLICES_PER_WRITE).map(|bytes| IoSlice::new(bytes)).collect();
            let is_idle = self.awaited_acks == 0;
            let deadline = self.last_progress + if is_idle { self.idle_timeout } else { self.ack_timeout };
            tokio::select! {
                biased;
                ack = self.link.inbox.receive(&mut reader, REPLY_READ_BYTES, Ack::parse) => {
                    return self.take_ack(ack.map_err(Failure::first)?.0);
                }
                written = writer.write_vectored(&slices), if !slices.is_empty() => match written {
                    Ok(bytes) => self.advance(bytes),
                    // Reading fails next, but first yields any ack that names the node at fault.
                    Err(_) => self.unsent.clear(),
                },
                () = sleep_until(deadline) => {
                    return if is_idle { Ok(Event::Idle) } else { Err(Failure::first(datanode::silent_for(self.ack_timeout))) };
                }
            }
        }
    }

    /// Lets the DataNodes stop waiting for this pipeline, before a new one takes its replicas.
    pub async fn shut_down(&mut self) {
        // It is usually broken already.
        let _ = self.link.stream.shutdown().await;
    }

    /// For when the last packet has been acknowledged.
    pub fn release(self, file: &OpenFile) {
        self.link.release(&file.client);
    }

    fn take_ack(&mut self, ack: Ack) -> Result<Event, Failure> {
        if let Some((node, status)) = ack.first_failure() {
            let cause = format!("failed in the pipeline with {}", status.as_str_name());
            let is_restart = status == Status::OobRestart && self.nodes == 1;
            return Err(Failure { node: node.min(self.nodes - 1), cause, is_restart });
        }
        if ack.statuses.len() != self.nodes {
            return Err(Failure::first(format!(
                "acknowledged for {} of {} DataNodes",
                ack.statuses.len(),
                self.nodes
            )));
        }
        self.awaited_acks = self.awaited_acks.saturating_sub(1);
        self.last_progress = Instant::now();
        Ok(Event::Acked(ack.seqno))
    }

    fn advance(&mut self, mut written: usize) {
        while let Some(sent) = self.unsent.pop_front_if(|bytes| bytes.len() <= written) {
            written -= sent.len();
        }
        if let Some(front) = self.unsent.front_mut() {
            front.advance(written);
        }
    }
}
