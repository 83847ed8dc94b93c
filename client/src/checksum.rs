//! A file's checksum, as Hadoop computes it from what the DataNodes say of each block.

use std::io;

use futures::{StreamExt, TryStreamExt, stream};
use staddle_proto::{
    checksum::{Algorithm, Checksum},
    hadoop::*,
    packet::Op,
};

use crate::{
    Client, ClientError,
    datanode::{self, Link, REPLY_READ_BYTES},
    namespace::not_found,
};

const MAX_BLOCKS_AT_ONCE: usize = 8;
/// Hadoop takes the MD5 of its whole buffer, which starts at this size and doubles.
const FIRST_BUFFER_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChecksum {
    /// Such as `MD5-of-0MD5-of-512CRC32C` or `COMPOSITE-CRC32C`.
    pub algorithm: String,
    pub bytes: Vec<u8>,
}

impl FileChecksum {
    pub fn hex(&self) -> String {
        crate::notation::hex(&self.bytes)
    }
}

struct BlockSum {
    checksum: Checksum,
    chunks: u64,
    length: u64,
    digest: Vec<u8>,
}

impl Client {
    /// The checksum of a closed file: the MD5 of its blocks' MD5s, or if `composite` the CRC of its
    /// bytes. `None` if its blocks have no checksums, or several kinds.
    pub async fn checksum(&self, path: &str, composite: bool) -> Result<Option<FileChecksum>, ClientError> {
        let failure = |cause: &str| ClientError::Read { path: path.into(), cause: cause.into() };
        let request =
            GetBlockLocationsRequestProto { src: path.into(), offset: 0, length: i64::MAX.cast_unsigned() };
        let response: GetBlockLocationsResponseProto = self.call("getBlockLocations", &request).await?;
        let located = response.locations.ok_or_else(|| not_found(path))?;
        if located.under_construction {
            return Err(failure("it has no checksum while it is under construction"));
        }
        if located.blocks.iter().any(|block| block.block_indices.is_some()) {
            return Err(failure("erasure coding is unsupported"));
        }
        let kind =
            if composite { BlockChecksumTypeProto::CompositeCrc } else { BlockChecksumTypeProto::Md5crc };
        let asked =
            stream::iter(located.blocks).map(|block| self.block_sum(block, located.file_length, kind));
        let sums: Result<Vec<_>, String> = asked.buffered(MAX_BLOCKS_AT_ONCE).try_collect().await;
        let sums = sums.map_err(|cause| failure(&cause))?;
        let Some(first) = sums.first().map(|sum| sum.checksum) else {
            return Ok(Some(md5_of_blocks(&[], 0, "CRC32")));
        };
        if !composite && sums.iter().any(|sum| sum.checksum.chunk_bytes() != first.chunk_bytes()) {
            return Err(failure("its blocks differ in their bytes per checksum"));
        }
        let name = match first.algorithm() {
            _ if sums.iter().any(|sum| sum.checksum.algorithm() != first.algorithm()) => return Ok(None),
            Algorithm::None => return Ok(None),
            Algorithm::Crc32 => "CRC32",
            Algorithm::Crc32c => "CRC32C",
        };
        if !composite {
            return Ok(Some(md5_of_blocks(&sums, first.chunk_bytes() as u32, name)));
        }
        let crc = sums.iter().try_fold(0, |crc, sum| {
            Some(first.joiner(sum.length).join(crc, u32::from_be_bytes(sum.digest[..].try_into().ok()?)))
        });
        let crc = crc.ok_or_else(|| failure("a DataNode cannot compute composite checksums"))?;
        Ok(Some(FileChecksum { algorithm: format!("COMPOSITE-{name}"), bytes: crc.to_be_bytes().to_vec() }))
    }

    /// Asks each of the block's DataNodes in turn.
    async fn block_sum(
        &self,
        located: LocatedBlockProto,
        file_length: u64,
        kind: BlockChecksumTypeProto,
    ) -> Result<BlockSum, String> {
        // The last block of a file in a snapshot may have grown since.
        let length = located.b.num_bytes().min(file_length.saturating_sub(located.offset));
        let block = ExtendedBlockProto { num_bytes: Some(length), ..located.b.clone() };
        let options =
            BlockChecksumOptionsProto { block_checksum_type: Some(kind.into()), stripe_length: None };
        let request =
            OpBlockChecksumProto { header: BaseHeaderProto { block }, block_checksum_options: Some(options) };
        let (settings, mut causes) = (self.settings(), Vec::new());
        for node in &located.locs {
            let ask = async {
                let (_, reply) = Link::open(
                    self,
                    node,
                    (Op::BlockChecksum, &request),
                    REPLY_READ_BYTES,
                    settings.datanode_timeout,
                )
                .await?;
                let answer =
                    reply.checksum_response.as_ref().filter(|_| reply.status == Status::Success as i32);
                let answer = answer.ok_or_else(|| io::Error::other(datanode::refusal(&reply)))?;
                let checksum = Checksum::new(answer.crc_type().into(), answer.bytes_per_crc);
                let (chunks, digest) = (answer.crc_per_block, answer.block_checksum.to_vec());
                io::Result::Ok(BlockSum {
                    checksum: checksum.map_err(io::Error::other)?,
                    chunks,
                    length,
                    digest,
                })
            };
            match ask.await {
                Ok(sum) => return Ok(sum),
                Err(error) => causes.push(format!("{}: {error}", datanode::name(node))),
            }
        }
        Err(format!("no DataNode gave the checksum of blk_{} ({})", located.b.block_id, causes.join("; ")))
    }
}

fn md5_of_blocks(sums: &[BlockSum], chunk_bytes: u32, crc: &str) -> FileChecksum {
    let chunks = if sums.len() > 1 { sums[0].chunks } else { 0 };
    let mut digests: Vec<u8> = sums.iter().flat_map(|sum| &sum.digest).copied().collect();
    digests.resize(digests.len().next_power_of_two().max(FIRST_BUFFER_BYTES), 0);
    FileChecksum {
        algorithm: format!("MD5-of-{chunks}MD5-of-{chunk_bytes}{crc}"),
        bytes: [&chunk_bytes.to_be_bytes()[..], &chunks.to_be_bytes(), &md5::compute(digests).0].concat(),
    }
}
