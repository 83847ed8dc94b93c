//! Messages, id types, packet framing and checksums. Knows no daemon.

pub mod checksum;
pub mod digest;
pub mod fields;
mod ids;
mod mode;
pub mod packet;
mod policy;
mod wire;
pub mod writable;

pub use ids::{Block, BlockId, ClusterIdentity, Epoch, GenStamp, InodeId, TxId};
pub use mode::mode_string;
pub use policy::StoragePolicy;
pub use wire::{Encoded, Wire};

/// Hadoop's wire messages, which clients speak.
#[allow(clippy::all)]
pub mod hadoop {
    include!(concat!(env!("OUT_DIR"), "/hadoop.rs"));
}

/// What Staddle's daemons say to each other, over gRPC.
#[allow(clippy::all)]
pub mod peer {
    include!(concat!(env!("OUT_DIR"), "/staddle.rs"));
}
