//! Serves a range of a replica, widened to whole chunks, with the stored checksums. The reader verifies them.

use std::{
    mem,
    ops::Range,
    sync::atomic::Ordering,
    thread,
    time::{Duration, Instant},
};

use prost::Message;
use staddle_proto::{
    Block, BlockId,
    checksum::Checksum,
    hadoop::{
        BlockOpResponseProto, ClientReadStatusProto, OpReadBlockProto, ReadOpChecksumInfoProto, Status,
    },
    packet::{PacketHeader, parse_delimited},
};

use super::{Connection, TransferError, error::ForBlock};
use crate::{
    files::ReplicaReader,
    node::Node,
    replica::{Refusal, Replica, State},
    store::StoreError,
};

/// Packets start small, for readers that ask for the rest of a block and then seek, and double from there.
const FIRST_PACKET_BYTES: usize = 64 << 10;
const LARGEST_PACKET_BYTES: usize = 512 << 10;
/// A range up to this is copied, so that the whole reply takes one send. At 64 KiB that costs less than `sendfile`.
const MAX_COPIED_BYTES: usize = 96 << 10;
/// A reader may have learnt the length from a DataNode further down, which can store a packet first.
const CATCH_UP_TIME: Duration = Duration::from_secs(3);
const CATCH_UP_STEP: Duration = Duration::from_millis(2);

/// The finalized replica that a connection read last, still open: a reader that seeks asks for it again.
#[derive(Default)]
pub struct LastRead {
    open: Option<(BlockId, Replica, ReplicaReader)>,
    copies_begun: u64,
}

impl LastRead {
    fn open(&mut self, node: &Node, block: Block) -> Result<(Replica, ReplicaReader), StoreError> {
        let now = node.store.find(block.id, block.stamp)?;
        let copies_begun = node.store.copies_begun.load(Ordering::SeqCst);
        let may_keep = mem::replace(&mut self.copies_begun, copies_begun) == copies_begun
            && now.state == State::Finalized;
        let opened =
            match self.open.take().filter(|(id, then, _)| may_keep && (*id, *then) == (block.id, now)) {
                Some(kept) => kept,
                None => node
                    .store
                    .read(block.id, block.stamp)
                    .map(|(replica, reader)| (block.id, replica, reader))?,
            };
        let (_, replica, reader) = self.open.insert(opened);
        Ok((*replica, reader.clone()))
    }
}

pub fn serve(
    node: &Node,
    request: &OpReadBlockProto,
    connection: &mut Connection,
    last: &mut LastRead,
) -> Result<(), TransferError> {
    let named = &request.header.base_header.block;
    let id = BlockId(named.block_id);
    let block = node.store.block(named).for_block(id)?;
    // Java asks for "the rest" with a negative length.
    let end = i64::try_from(request.len).ok().map(|_| request.offset.saturating_add(request.len));
    wait_for_length(node, block, end.unwrap_or(request.offset));

    let (replica, mut reader) = last.open(node, block).for_block(id)?;
    // A snapshot's block can end inside a chunk that has grown since, and the Go client keeps all that it is sent.
    if end == Some(block.length) && block.length > request.offset {
        node.store.note_damage(id, &replica, reader.shorten(block.length)).for_block(id)?;
    }
    let (end, length) = (end.unwrap_or(replica.visible).max(request.offset), reader.length());
    if end > length {
        return Err(Refusal::TooShort { length, needed: end }).for_block(id);
    }
    let stored = reader.checksum();
    let range =
        stored.chunk_start(request.offset)..length.min(end.next_multiple_of(stored.chunk_bytes() as u64));
    let checksum =
        if request.send_checksums() { stored } else { Checksum::new(0, stored.chunk_bytes() as u32)? };
    let mut sent = range.start..range.start;
    let verdict = send(id, &reader, range, checksum, connection, &mut sent.end)
        .map_err(TransferError::streaming)
        // A reader that means to use the connection again says how the read went.
        .and_then(|()| connection.receive(parse_delimited::<ClientReadStatusProto>));
    node.store.activity.reads.add(1);
    node.store.activity.bytes_read.add(sent.end - sent.start);
    // One that meets a bad checksum just hangs up, and not every client tells the NameNode.
    if !verdict.as_ref().is_ok_and(|verdict| matches!(verdict.status(), Status::Success | Status::ChecksumOk))
    {
        node.store.volume(replica.volume).suspects.add(id, sent);
    }
    verdict.map(drop)
}

fn wait_for_length(node: &Node, block: Block, length: u64) {
    let deadline = Instant::now() + CATCH_UP_TIME;
    let is_behind = || {
        let replica = node.store.find(block.id, block.stamp);
        replica.is_ok_and(|replica| replica.state == State::Writing && replica.stored.length < length)
    };
    while is_behind() && Instant::now() < deadline {
        thread::sleep(CATCH_UP_STEP);
    }
}

/// `reached` is left at the end of the last bytes that it tried to send.
fn send(
    id: BlockId,
    reader: &ReplicaReader,
    range: Range<u64>,
    checksum: Checksum,
    connection: &Connection,
    reached: &mut u64,
) -> Result<(), TransferError> {
    let info = ReadOpChecksumInfoProto { checksum: checksum.into(), chunk_offset: range.start };
    let response = BlockOpResponseProto { read_op_checksum_info: Some(info), ..Default::default() };
    let mut out = response.encode_length_delimited_to_vec();
    let mut header = PacketHeader { offset: range.start, ..PacketHeader::default() };
    let is_copied = range.end - range.start <= MAX_COPIED_BYTES as u64;
    let mut packet_bytes = if is_copied { MAX_COPIED_BYTES } else { FIRST_PACKET_BYTES };
    while header.offset < range.end {
        let window = reader.window(header.offset, packet_bytes, range.end);
        *reached = window.end;
        let data_bytes = window.end - window.start;
        let sums_bytes = checksum.sums_bytes(data_bytes);
        header.encode(sums_bytes as usize, data_bytes as usize, &mut out);
        if sums_bytes > 0 {
            reader.read_sums(window.clone(), &mut out).for_block(id)?;
        }
        if is_copied {
            reader.read_data(window.clone(), &mut out).for_block(id)?;
        } else if connection.outlet.is_plain() {
            connection.send_before_more(&out)?;
            out.clear();
            reader.send_data(window.clone(), connection.socket())?;
        } else {
            reader.read_data(window.clone(), &mut out).for_block(id)?;
            connection.send(&out)?;
            out.clear();
        }
        (header.offset, header.seqno) = (window.end, header.seqno + 1);
        packet_bytes = LARGEST_PACKET_BYTES.min(2 * packet_bytes);
    }
    PacketHeader { last: true, ..header }.encode(0, 0, &mut out);
    Ok(connection.send(&out)?)
}
