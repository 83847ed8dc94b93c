//! Ids as distinct types, so that one cannot be passed for another.

use crate::hadoop::ExtendedBlockProto;

macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub u64);

        impl $name {
            #[must_use]
            pub const fn next(self) -> Self {
                Self(self.0 + 1)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

id_type!(
    /// A position in the journal. The first record is 1; a new cluster's image is at 0.
    TxId
);
id_type!(
    /// One NameNode's term as the journal's writer.
    Epoch
);
id_type!(
    /// Names a file or directory for life, whatever its path. Never reused.
    InodeId
);
id_type!(
    /// Names a block. Never reused.
    BlockId
);
id_type!(
    /// A block's version. It rises when a pipeline or a block is recovered.
    GenStamp
);

/// One version of a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Block {
    pub id: BlockId,
    pub stamp: GenStamp,
    pub length: u64,
}

/// What tells one cluster's data from another's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterIdentity {
    pub cluster_id: String,
    pub block_pool_id: String,
}

impl From<&ExtendedBlockProto> for Block {
    fn from(block: &ExtendedBlockProto) -> Self {
        Self {
            id: BlockId(block.block_id),
            stamp: GenStamp(block.generation_stamp),
            length: block.num_bytes(),
        }
    }
}

impl ExtendedBlockProto {
    pub fn new(pool_id: &str, block: Block) -> Self {
        let Block { id, stamp, length } = block;
        Self { pool_id: pool_id.into(), block_id: id.0, generation_stamp: stamp.0, num_bytes: Some(length) }
    }
}
