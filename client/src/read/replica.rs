//! Reads one range of one replica, and checks that the packets are whole, in order and undamaged.

use std::{io, ops::Range, time::Duration};

use bytes::Bytes;
use prost::Message;
use rustix::net::SendFlags;
use staddle_proto::{
    checksum::{Checksum, VerifyError},
    hadoop::{ClientReadStatusProto, DatanodeInfoProto, LocatedBlockProto, OpReadBlockProto, Status},
    packet::{Op, Packet},
};

use crate::{
    Client,
    datanode::{self, DATA_READ_BYTES, Link, REPLY_READ_BYTES},
};

const MIN_READ_BYTES: u64 = 4 << 10;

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
    read_bytes: usize,
    timeout: Duration,
}

impl ReplicaReader {
    pub async fn open(
        client: &Client,
        node: &DatanodeInfoProto,
        block: &LocatedBlockProto,
        wanted: Range<u64>,
    ) -> io::Result<Self> {
        let request = OpReadBlockProto {
            header: datanode::operation_header(client, block.b.clone(), &block.block_token),
            offset: wanted.start,
            len: wanted.end - wanted.start,
            send_checksums: Some(true),
        };
        let timeout = client.settings().datanode_timeout;
        // With room for the checksums, the headers and a widening to whole chunks.
        let read_bytes =
            (request.len.saturating_mul(2)).clamp(MIN_READ_BYTES, DATA_READ_BYTES as u64) as usize;
        let request = (Op::ReadBlock, &request, &block.block_token);
        let (link, reply) = Link::open(client, node, request, read_bytes, timeout).await?;
        let info = reply.read_op_checksum_info.as_ref().filter(|_| reply.status == Status::Success as i32);
        let info = info.ok_or_else(|| datanode::refusal(&reply))?;
        let checksum = Checksum::try_from(&info.checksum).map_err(io::Error::other)?;
        Ok(Self {
            link,
            checksum,
            next_offset: checksum.chunk_start(wanted.start),
            wanted,
            read_bytes,
            timeout,
        })
    }

    /// The next of the wanted bytes. It must not be called once all have been returned.
    pub async fn read(&mut self, verify: bool) -> Result<Bytes, ReplicaError> {
        let (packet, frame) = self.next_packet(self.read_bytes).await?;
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
        let index = |offset: u64| (offset.clamp(start, self.next_offset) - start) as usize;
        Ok(data.slice(index(self.wanted.start)..index(self.wanted.end)))
    }

    async fn next_packet(&mut self, read_bytes: usize) -> io::Result<(Packet, Bytes)> {
        let Link { stream, inbox, .. } = &mut self.link;
        datanode::within(self.timeout, inbox.receive(stream, read_bytes, Packet::parse)).await
    }

    /// Once all the wanted bytes are read, tells the DataNode that they were good and keeps the connection.
    pub async fn finish(mut self, client: &Client) -> io::Result<()> {
        let (packet, _) = self.next_packet(REPLY_READ_BYTES).await?;
        let status =
            ClientReadStatusProto { status: Status::Success.into() }.encode_length_delimited_to_vec();
        let status = self.link.seal(&[&status])?.unwrap_or(status);
        // Held back for a moment, to wake the DataNode once for it and the next request.
        let flags = SendFlags::MORE | SendFlags::NOSIGNAL;
        if rustix::net::send(&self.link.stream, &status, flags)? == status.len() && packet.header.last {
            self.link.release(client);
        }
        Ok(())
    }
}
