//! How a DataNode and a NameNode find out where they disagree about a disk's replicas.
//!
//! Block ids fall into buckets. Both sides keep, for each bucket, the sum of its replicas' hashes,
//! which does not depend on the order of changes. Only buckets whose sums differ are reported.

use bytes::{Buf, BufMut, BytesMut};

use crate::peer::{DiskDigest, ReplicaStatus, ReportChunk, ReportedReplica};
use crate::{Block, BlockId, GenStamp};

/// Buckets on each disk.
pub const BUCKETS: usize = 256;
/// The most replicas in one report chunk.
pub const CHUNK_REPLICAS: usize = 1024;
const PACKED_BYTES: usize = 25;

pub fn bucket_of(id: BlockId) -> usize {
    (id.0 % BUCKETS as u64) as usize
}

/// What a DataNode tells the NameNodes about one replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replica {
    block: Block,
    status: ReplicaStatus,
}

impl Replica {
    /// Drops the length unless the replica is finalized, so that growing is not a change.
    pub fn new(block: Block, status: ReplicaStatus) -> Self {
        let length = if status == ReplicaStatus::Finalized { block.length } else { 0 };
        Self { block: Block { length, ..block }, status }
    }

    pub fn block(&self) -> Block {
        self.block
    }

    pub fn status(&self) -> ReplicaStatus {
        self.status
    }

    /// Part of the protocol: both sides must compute the same value.
    fn hash(&self) -> u64 {
        let words = [self.block.id.0, self.block.stamp.0, self.block.length, self.status as u64];
        words.into_iter().fold(0, |hash, word| splitmix64(hash ^ word))
    }

    fn decode(id: u64, stamp: u64, length: u64, status: i32) -> Result<Self, ReportError> {
        let status = ReplicaStatus::try_from(status).map_err(|_| ReportError::UnknownStatus(status))?;
        Ok(Self::new(Block { id: BlockId(id), stamp: GenStamp(stamp), length }, status))
    }
}

fn splitmix64(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

impl From<Replica> for ReportedReplica {
    fn from(Replica { block, status }: Replica) -> Self {
        Self { block_id: block.id.0, stamp: block.stamp.0, length: block.length, status: status.into() }
    }
}

impl TryFrom<ReportedReplica> for Replica {
    type Error = ReportError;

    fn try_from(reported: ReportedReplica) -> Result<Self, ReportError> {
        Self::decode(reported.block_id, reported.stamp, reported.length, reported.status)
    }
}

/// The sums of one disk's replicas. A replica that changes is removed as it was and added as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Digest(Box<[u64; BUCKETS]>);

impl Default for Digest {
    fn default() -> Self {
        Self(Box::new([0; BUCKETS]))
    }
}

impl Digest {
    pub fn add(&mut self, replica: &Replica) {
        let sum = &mut self.0[bucket_of(replica.block.id)];
        *sum = sum.wrapping_add(replica.hash());
    }

    pub fn remove(&mut self, replica: &Replica) {
        let sum = &mut self.0[bucket_of(replica.block.id)];
        *sum = sum.wrapping_sub(replica.hash());
    }

    /// An empty bucket's sum is 0.
    pub fn sums(&self) -> &[u64; BUCKETS] {
        &self.0
    }
}

impl From<&Digest> for DiskDigest {
    fn from(digest: &Digest) -> Self {
        Self { buckets: digest.0.to_vec() }
    }
}

impl TryFrom<DiskDigest> for Digest {
    type Error = ReportError;

    fn try_from(digest: DiskDigest) -> Result<Self, ReportError> {
        digest.buckets.try_into().map(Self).map_err(|sums: Vec<u64>| ReportError::BucketCount(sums.len()))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReportError {
    #[error("a report chunk does not match its checksum")]
    Checksum,
    #[error("a report chunk of {0} bytes is not a whole number of replicas, at most {CHUNK_REPLICAS}")]
    ChunkSize(usize),
    #[error("a replica has the unknown status {0}")]
    UnknownStatus(i32),
    #[error("a digest has {0} buckets instead of {BUCKETS}")]
    BucketCount(usize),
}

/// Packs some of a disk's replicas into as many chunks as they need.
pub fn pack(disk: u32, replicas: &[Replica]) -> impl Iterator<Item = ReportChunk> {
    replicas.chunks(CHUNK_REPLICAS).map(move |replicas| {
        let mut packed = BytesMut::with_capacity(replicas.len() * PACKED_BYTES);
        for Replica { block, status } in replicas {
            packed.put_u64_le(block.id.0);
            packed.put_u64_le(block.stamp.0);
            packed.put_u64_le(block.length);
            packed.put_u8(*status as u8);
        }
        ReportChunk { disk, checksum: crc32fast::hash(&packed), replicas: packed.freeze() }
    })
}

pub fn unpack(chunk: &ReportChunk) -> Result<Vec<Replica>, ReportError> {
    let size = chunk.replicas.len();
    if !size.is_multiple_of(PACKED_BYTES) || size > CHUNK_REPLICAS * PACKED_BYTES {
        return Err(ReportError::ChunkSize(size));
    }
    if crc32fast::hash(&chunk.replicas) != chunk.checksum {
        return Err(ReportError::Checksum);
    }
    let decode = |mut packed: &[u8]| {
        Replica::decode(packed.get_u64_le(), packed.get_u64_le(), packed.get_u64_le(), packed.get_u8().into())
    };
    chunk.replicas.chunks(PACKED_BYTES).map(decode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replica(id: u64, stamp: u64, length: u64, status: ReplicaStatus) -> Replica {
        Replica::new(Block { id: BlockId(id), stamp: GenStamp(stamp), length }, status)
    }

    fn digest_of(replicas: &[Replica]) -> Digest {
        let mut digest = Digest::default();
        replicas.iter().for_each(|replica| digest.add(replica));
        digest
    }

    #[test]
    fn a_digest_depends_on_the_replicas_and_not_on_their_history() {
        let [a, b, c] = [1, 257, 513].map(|id| replica(id, 7, 100, ReplicaStatus::Finalized));
        let mut digest = digest_of(&[c, b, a]);
        digest.remove(&b);
        assert_eq!(digest, digest_of(&[a, c]));
        for other in [
            replica(1, 8, 100, ReplicaStatus::Finalized),
            replica(1, 7, 101, ReplicaStatus::Finalized),
            replica(1, 7, 100, ReplicaStatus::Corrupt),
        ] {
            assert_ne!(digest, digest_of(&[other, c]));
        }
    }

    #[test]
    fn growing_is_not_a_change() {
        assert_eq!(replica(1, 7, 0, ReplicaStatus::Receiving), replica(1, 7, 512, ReplicaStatus::Receiving));
    }

    #[test]
    fn chunks_round_trip_and_damage_is_refused() {
        let replicas: Vec<_> =
            (0..5000).map(|id| replica(id, id + 1, id * 3, ReplicaStatus::Finalized)).collect();
        let chunks: Vec<_> = pack(2, &replicas).collect();
        assert_eq!(chunks.len(), 5);
        assert_eq!(chunks.iter().flat_map(|chunk| unpack(chunk).unwrap()).collect::<Vec<_>>(), replicas);

        let mut flipped = chunks[0].replicas.to_vec();
        flipped[40] ^= 1;
        let damaged = ReportChunk { replicas: flipped.into(), ..chunks[0].clone() };
        assert_eq!(unpack(&damaged), Err(ReportError::Checksum));
        let cut = ReportChunk { replicas: chunks[0].replicas.slice(..30), ..chunks[0].clone() };
        assert_eq!(unpack(&cut), Err(ReportError::ChunkSize(30)));
    }
}
