//! Reads one range of one replica, and checks that the packets are whole, in order and undamaged.

use std::{io, ops::Range, time::Duration};

use bytes::Bytes;
use prost::Message;
use staddle_proto::{
    checksum::{Checksum, VerifyError},
    hadoop::{ClientReadStatusProto, DatanodeInfoProto, ExtendedBlockProto, OpReadBlockProto, Status},
    packet::{Op, Packet},
};
use tokio::io::AsyncWriteExt;

use crate::{
    Client,
    datanode::{self, DATA_READ_BYTES, Link, REPLY_READ_BYTES},
};

#[derive(Debug, thiserror::Error)]
pub(super) enum ReplicaError {
    #[error("checksum error at byte {offset} of the block")]
    Damaged { offset: u64 },
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(super) struct ReplicaReader {
    link: Link,
    checksum: Checksum,
    /// Where the next packet must start. The first starts at a chunk boundary, up to a chunk early.
    next_offset: u64,
    wanted: Range<u64>,
    timeout: Duration,
}

impl ReplicaReader {
    pub async fn open(
        client: &Client,
        node: &DatanodeInfoProto,
        block: &ExtendedBlockProto,
        wanted: Range<u64>,
    ) -> io::Result<Self> {
        let request = OpReadBlockProto {
            header: datanode::operation_header(client, block.clone()),
            offset: wanted.start,
            len: wanted.end - wanted.start,
            send_checksums: Some(true),
        };
        let timeout = client.settings().datanode_timeout;
        let (link, reply) = Link::open(client.settings(), node, Op::ReadBlock, &request, timeout).await?;
        let info = reply.read_op_checksum_info.as_ref().filter(|_| reply.status == Status::Success as i32);
        let info = info.ok_or_else(|| io::Error::other(datanode::refusal(&reply)))?;
        let checksum = Checksum::try_from(&info.checksum).map_err(io::Error::other)?;
        Ok(Self { link, checksum, next_offset: checksum.chunk_start(wanted.start), wanted, timeout })
    }

    /// The next of the wanted bytes. It must not be called once all have been returned.
    pub async fn read(&mut self, verify: bool) -> Result<Bytes, ReplicaError> {
        let (packet, frame) = self.next_packet(DATA_READ_BYTES).await?;
        let start = self.next_offset;
        if packet.header.offset != start || packet.data.is_empty() {
            return Err(io::Error::other(format!("did not send the bytes at {start} of the block")).into());
        }
        let data = frame.slice(packet.data);
        if verify {
            self.checksum.verify(&data, &frame[packet.sums]).map_err(|error| match error {
                VerifyError::Mismatch { offset } => ReplicaError::Damaged { offset: start + offset as u64 },
                other => io::Error::other(other).into(),
            })?;
        }
        self.next_offset += data.len() as u64;
        if self.next_offset >= self.wanted.end {
            // The bytes are good however this ends. It spares the DataNode a broken connection.
            let _ = self.finish().await;
        }
        let index = |offset: u64| (offset.clamp(start, self.next_offset) - start) as usize;
        Ok(data.slice(index(self.wanted.start)..index(self.wanted.end)))
    }

    async fn next_packet(&mut self, read_bytes: usize) -> io::Result<(Packet, Bytes)> {
        let Link { stream, received } = &mut self.link;
        datanode::within(self.timeout, datanode::receive(stream, received, read_bytes, Packet::parse)).await
    }

    async fn finish(&mut self) -> io::Result<()> {
        self.next_packet(REPLY_READ_BYTES).await?;
        let status = ClientReadStatusProto { status: Status::Success.into() };
        self.link.stream.write_all(&status.encode_length_delimited_to_vec()).await
    }
}
