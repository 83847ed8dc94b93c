//! What a replica is, and the rules for changing one. Pure: no file, socket or clock.

pub mod admission;
pub mod recovery;

use staddle_proto::{Block, BlockId, GenStamp, digest, peer::ReplicaStatus};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Arriving from another DataNode. Nobody is told of it until it is whole.
    Copying,
    /// Open, and holds every byte that its pipeline has acknowledged.
    Writing,
    /// Was open when the DataNode stopped, so it may have lost what was not synced.
    Restarted,
    Finalized,
}

/// A length and the checksum of the short chunk that it ends in. That checksum is overwritten as the chunk
/// grows, so the two are only ever read together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub length: u64,
    /// Means nothing if `length` is a whole number of chunks.
    pub last_sum: u32,
}

/// Tells one writer of a replica from its successors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriterId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replica {
    pub volume: u16,
    pub stamp: GenStamp,
    pub state: State,
    /// What its files hold. A finalized replica's last checksum is kept on disk alone.
    pub stored: Extent,
    /// What every DataNode from here down the pipeline holds.
    pub visible: u64,
    /// What is promised to survive the loss of power.
    pub synced: u64,
    /// The only writer that may change it.
    pub writer: Option<WriterId>,
    /// The stamp of the block recovery that has frozen it.
    pub frozen_by: Option<GenStamp>,
    pub corrupt: bool,
}

impl Replica {
    /// A replica that nothing is happening to, all of it visible and synced.
    pub fn at_rest(volume: u16, stamp: GenStamp, state: State, stored: Extent) -> Self {
        let (visible, synced) = (stored.length, stored.length);
        Self { volume, stamp, state, stored, visible, synced, writer: None, frozen_by: None, corrupt: false }
    }

    pub fn finalized(volume: u16, stamp: GenStamp, length: u64) -> Self {
        Self::at_rest(volume, stamp, State::Finalized, Extent { length, last_sum: 0 })
    }

    /// Whether a replica of the block's stamp or later is exactly that block, finalized.
    pub fn check_is(&self, block: Block) -> Result<(), Refusal> {
        match self.stored.length {
            _ if self.stamp != block.stamp => Err(Refusal::Newer(self.stamp)),
            _ if self.state != State::Finalized => Err(Refusal::NotFinalized),
            length if length != block.length => {
                Err(Refusal::Length { length, least: block.length, most: block.length })
            }
            _ => Ok(()),
        }
    }

    /// What the NameNodes are told, if anything.
    pub fn reported(&self, id: BlockId) -> Option<digest::Replica> {
        let status = match self.state {
            State::Copying => return None,
            _ if self.corrupt => ReplicaStatus::Corrupt,
            State::Writing | State::Restarted => ReplicaStatus::Receiving,
            State::Finalized => ReplicaStatus::Finalized,
        };
        Some(digest::Replica::new(Block { id, stamp: self.stamp, length: self.stored.length }, status))
    }
}

/// The replica, if it is whole enough to count and no older than `stamp`.
pub fn current(replica: Option<Replica>, stamp: GenStamp) -> Result<Replica, Refusal> {
    match replica.filter(|replica| replica.state != State::Copying) {
        None => Err(Refusal::NotFound),
        Some(replica) if replica.stamp < stamp => Err(Refusal::Stale { found: replica.stamp, wanted: stamp }),
        Some(replica) => Ok(replica),
    }
}

/// Why a replica's state does not allow what was asked.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("this DataNode has no replica")]
    NotFound,
    #[error("this DataNode has no replica, but may have had one on a disk that failed")]
    MayBeOnFailedDisk,
    #[error("the replica is stale: it has stamp {found}, and the block has {wanted}")]
    Stale { found: GenStamp, wanted: GenStamp },
    #[error("the replica has moved on to stamp {0}")]
    Newer(GenStamp),
    #[error("a replica with stamp {stamp} and {length} bytes is already here")]
    Exists { stamp: GenStamp, length: u64 },
    #[error("the replica is still open")]
    NotFinalized,
    #[error("the replica has {length} bytes, not between {least} and {most}")]
    Length { length: u64, least: u64, most: u64 },
    #[error("the replica has {length} bytes, and {needed} are needed")]
    TooShort { length: u64, needed: u64 },
    #[error("the replica is frozen by recovery {0}")]
    Frozen(GenStamp),
    #[error("the replica is not frozen by recovery {0}")]
    NotFrozen(GenStamp),
    #[error("{length} bytes is less than the {synced} that were synced")]
    BelowSynced { length: u64, synced: u64 },
    #[error("the replica is corrupt")]
    Corrupt,
    #[error("the replica was deleted, recovered or given to another writer")]
    Superseded,
}
