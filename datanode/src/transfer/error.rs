//! How a transfer fails, and what its peer is told.

use std::io;

use staddle_proto::{
    BlockId,
    checksum::{InvalidChecksum, VerifyError},
    hadoop::Status,
    packet::FrameError,
};

use crate::{replica::Refusal, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    /// Of the connection to the peer.
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("{0} is unsupported")]
    Unsupported(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Checksum(#[from] InvalidChecksum),
    #[error("block {0}: {1}")]
    Store(BlockId, StoreError),
    #[error("block {id}: the packet at byte {offset} was damaged on its way: {cause}")]
    Packet { id: BlockId, offset: u64, cause: VerifyError },
    /// `link` is the `ip:port` of the DataNode at fault.
    #[error("DataNode {link} failed: {cause}")]
    Downstream { link: String, cause: String },
    /// Happened once packets were flowing, when the peer expects no reply to its request.
    #[error(transparent)]
    Streaming(Box<TransferError>),
}

impl TransferError {
    /// Whether the peer merely went away, as readers often do.
    pub fn is_routine(&self) -> bool {
        match self {
            Self::Streaming(error) => error.is_routine(),
            error => matches!(error, Self::Socket(_)),
        }
    }

    /// Whether the peer is waiting for the reply to a request.
    pub fn is_answerable(&self) -> bool {
        !matches!(self, Self::Socket(_) | Self::Frame(_) | Self::Streaming(_))
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Unsupported(_) => Status::ErrorUnsupported,
            Self::Invalid(_) | Self::Checksum(_) => Status::ErrorInvalid,
            Self::Packet { .. } => Status::ErrorChecksum,
            Self::Store(_, StoreError::Refused(Refusal::Exists { .. })) => Status::ErrorExists,
            _ => Status::Error,
        }
    }

    pub fn streaming(self) -> Self {
        Self::Streaming(Box::new(self))
    }
}

/// Names the block in an error from the store or its files.
pub trait ForBlock<T> {
    fn for_block(self, id: BlockId) -> Result<T, TransferError>;
}

impl<T, E: Into<StoreError>> ForBlock<T> for Result<T, E> {
    fn for_block(self, id: BlockId) -> Result<T, TransferError> {
        self.map_err(|error| TransferError::Store(id, error.into()))
    }
}
