//! How a transfer fails, and what its peer and the log are told.

use std::{io, net::SocketAddr};

use prost::Message;
use staddle_proto::{
    BlockId,
    checksum::{InvalidChecksum, VerifyError},
    hadoop::{BlockOpResponseProto, Status},
    packet::FrameError,
};
use staddle_rpc::{Authentication, Throttle, audit::Refused};
use staddle_security::{block_token::Denial, transfer::HandshakeError};

use crate::{replica::Refusal, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    /// Of the connection to the peer.
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Frame(#[from] FrameError),
    /// In these two, nothing has proven `user`.
    #[error("{command} of blk_{id} is refused: {denial}")]
    Denied { command: &'static str, id: BlockId, user: Option<String>, denial: Denial },
    #[error("the SASL handshake failed: {cause}")]
    Handshake { user: Option<String>, cause: HandshakeError },
    #[error(
        "this DataNode needs a SASL handshake first: give the client the cluster's hadoop.security.authentication, \
         dfs.data.transfer.protection and dfs.encrypt.data.transfer"
    )]
    NoHandshake,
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

impl From<HandshakeError> for TransferError {
    fn from(cause: HandshakeError) -> Self {
        Self::Handshake { user: None, cause }
    }
}

impl TransferError {
    pub fn unsupported_op(code: u8) -> Self {
        Self::Unsupported(format!("op {code}"))
    }

    pub fn log(&self, peer: SocketAddr) {
        static FAILURES: Throttle = Throttle::new();
        let audit = |user: &Option<String>, method: &str, command: &str, source: Option<&str>| {
            Refused { address: peer, user: user.as_deref(), method, command, source, reason: self }.log();
        };
        match self {
            Self::Denied { command, id, user, .. } => {
                audit(user, Authentication::TOKEN, command, Some(&format!("blk_{id}")))
            }
            Self::Handshake { user, .. } => audit(user, Authentication::TOKEN, "handshake", None),
            Self::NoHandshake => audit(&None, Authentication::SIMPLE, "handshake", None),
            _ if self.is_routine() => tracing::debug!("transfer with {peer} ended: {self}"),
            _ => FAILURES.warn(format_args!("transfer with {peer} failed: {self}")),
        }
    }

    /// Whether the peer merely went away, as readers often do.
    fn is_routine(&self) -> bool {
        match self {
            Self::Streaming(error) => error.is_routine(),
            Self::Socket(error) => {
                !matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::OutOfMemory)
            }
            _ => false,
        }
    }

    /// What to send, if the peer is waiting for a reply.
    pub fn answer(&self) -> Option<Vec<u8>> {
        let first_bad_link = match self {
            Self::Socket(_) | Self::Frame(_) | Self::Streaming(_) => return None,
            Self::Handshake { cause, .. } => return Some(cause.encode()),
            Self::Downstream { link, .. } => Some(link.clone()),
            _ => None,
        };
        let (status, message) = (self.status().into(), Some(self.to_string()));
        let response = BlockOpResponseProto { status, first_bad_link, message, ..Default::default() };
        Some(response.encode_length_delimited_to_vec())
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Denied { .. } | Self::NoHandshake => Status::ErrorAccessToken,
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
