//! A block's checksum, from its chunks' stored checksums: their MD5, or one CRC of the whole block.

use std::io;

use staddle_proto::{
    BlockId,
    checksum::SUM_BYTES,
    hadoop::{
        BlockChecksumTypeProto, BlockOpResponseProto, OpBlockChecksumProto, OpBlockChecksumResponseProto,
    },
};

use super::{Connection, TransferError, error::ForBlock};
use crate::{files::ReplicaReader, node::Node, replica::Refusal};

/// The checksums of this much data are read at a time.
const WINDOW_BYTES: usize = 4 << 20;

pub fn serve(
    node: &Node,
    request: &OpBlockChecksumProto,
    connection: &Connection,
) -> Result<(), TransferError> {
    let id = BlockId(request.header.block.block_id);
    let block = node.store.block(&request.header.block).for_block(id)?;
    let (replica, mut reader) = node.store.read(id, block.stamp).for_block(id)?;
    // Unlike a read, this answer gives the client nothing to verify it by.
    if replica.corrupt {
        return Err(Refusal::Corrupt).for_block(id);
    }
    let checksum = reader.checksum();
    // As in HDFS, this counts the whole replica even when only a part is asked for.
    let crc_per_block = checksum.sums_bytes(replica.visible) / SUM_BYTES as u64;
    let shortened = reader.shorten(block.length.min(replica.visible));
    node.store.note_damage(id, &replica, shortened).for_block(id)?;

    let options = request.block_checksum_options.unwrap_or_default();
    let kind = options.block_checksum_type.map_or(Ok(BlockChecksumTypeProto::Md5crc), TryFrom::try_from);
    let is_striped = (1..reader.length()).contains(&options.stripe_length());
    let digest = match kind {
        Ok(BlockChecksumTypeProto::Md5crc) => md5_of_sums(&reader),
        Ok(BlockChecksumTypeProto::CompositeCrc) if !is_striped => composite_crc(&reader),
        _ => return Err(TransferError::Unsupported(format!("the block checksum {options:?}"))),
    };
    let checksum_response = Some(OpBlockChecksumResponseProto {
        bytes_per_crc: checksum.chunk_bytes() as u32,
        crc_per_block,
        block_checksum: digest.for_block(id)?.into(),
        crc_type: Some(checksum.algorithm() as i32),
        block_checksum_options: Some(options),
    });
    Ok(connection.respond(&BlockOpResponseProto { checksum_response, ..Default::default() })?)
}

fn md5_of_sums(reader: &ReplicaReader) -> io::Result<Vec<u8>> {
    let mut md5 = md5::Context::new();
    for_each_window(reader, |sums| md5.consume(sums))?;
    Ok(md5.finalize().to_vec())
}

fn composite_crc(reader: &ReplicaReader) -> io::Result<Vec<u8>> {
    let checksum = reader.checksum();
    let chunk_bytes = checksum.chunk_bytes() as u64;
    let whole_chunk = checksum.joiner(chunk_bytes);
    let (mut crc, mut left) = (0, reader.length());
    for_each_window(reader, |sums| {
        for sum in sums.as_chunks().0 {
            let joiner = if left < chunk_bytes { checksum.joiner(left) } else { whole_chunk };
            crc = joiner.join(crc, u32::from_be_bytes(*sum));
            left = left.saturating_sub(chunk_bytes);
        }
    })?;
    Ok(crc.to_be_bytes().to_vec())
}

fn for_each_window(reader: &ReplicaReader, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut sums = Vec::new();
    for window in reader.windows(WINDOW_BYTES) {
        sums.clear();
        reader.read_sums(window, &mut sums)?;
        take(&sums);
    }
    Ok(())
}
