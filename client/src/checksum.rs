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
        let located = self.locate(path).await?;
        if located.under_construction {
            return Err(failure("it has no checksum while it is under construction"));
        }
        if located.blocks.iter().any(|block| block.block_indices.is_some()) {
            return Err(failure("erasure coding is unsupported"));
        }
        let kind =
            if composite { BlockChecksumTypeProto::CompositeCrc } else { BlockChecksumTypeProto::Md5crc };
        let asked =
            stream::iter(located.blocks).map(|block| self.block_sum(path, block, located.file_length, kind));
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

    /// Asks each of the block's DataNodes in turn, and the first that refuses the token again with a fresh one.
    async fn block_sum(
        &self,
        path: &str,
        mut located: LocatedBlockProto,
        file_length: u64,
        kind: BlockChecksumTypeProto,
    ) -> Result<BlockSum, String> {
        // The last block of a file in a snapshot may have grown since.
        located.b.num_bytes = Some(located.b.num_bytes().min(file_length.saturating_sub(located.offset)));
        let LocatedBlockProto { b: block, locs, block_token: mut token, .. } = located;
        let (mut causes, mut is_fresh) = (Vec::new(), false);
        for node in &locs {
            let mut asked = self.replica_sum(node, &block, &token, kind).await;
            if asked.as_ref().is_err_and(datanode::is_denial) && !is_fresh {
                let fresh = self.locate(path).await.map_err(|error| error.to_string())?.blocks;
                let fresh = fresh.into_iter().find(|fresh| fresh.b.block_id == block.block_id);
                (token, is_fresh) = (fresh.ok_or("it was replaced or cut meanwhile")?.block_token, true);
                asked = self.replica_sum(node, &block, &token, kind).await;
            }
            match asked {
                Ok(sum) => return Ok(sum),
                Err(error) => causes.push(format!("{}: {error}", datanode::name(node))),
            }
        }
        Err(format!("no DataNode gave the checksum of blk_{} ({})", block.block_id, causes.join("; ")))
    }

    async fn replica_sum(
        &self,
        node: &DatanodeInfoProto,
        block: &ExtendedBlockProto,
        token: &TokenProto,
        kind: BlockChecksumTypeProto,
    ) -> io::Result<BlockSum> {
        let options =
            BlockChecksumOptionsProto { block_checksum_type: Some(kind.into()), stripe_length: None };
        let header = BaseHeaderProto { block: block.clone(), token: Some(token.clone()) };
        let request = OpBlockChecksumProto { header, block_checksum_options: Some(options) };
        let (request, limit) = ((Op::BlockChecksum, &request, token), self.settings().datanode_timeout);
        let (_, reply) = Link::open(self, node, request, REPLY_READ_BYTES, limit).await?;
        let answer = reply.checksum_response.as_ref().filter(|_| reply.status == Status::Success as i32);
        let answer = answer.ok_or_else(|| datanode::refusal(&reply))?;
        Ok(BlockSum {
            checksum: Checksum::new(answer.crc_type().into(), answer.bytes_per_crc)
                .map_err(io::Error::other)?,
            chunks: answer.crc_per_block,
            length: block.num_bytes(),
            digest: answer.block_checksum.to_vec(),
        })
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
