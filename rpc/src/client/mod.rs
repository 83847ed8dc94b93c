//! The Hadoop RPC client. It neither retries nor times out; its callers decide that.

mod connection;
mod handshake;
mod login;
mod pipeline;

use std::{
    io,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;
pub use connection::Connection;
pub use login::Login;
pub use pipeline::{Method, Pipeline};
use staddle_proto::hadoop::{
    RequestHeaderProto, RpcKindProto, RpcResponseHeaderProto, rpc_request_header_proto::OperationProto,
    rpc_response_header_proto::RpcStatusProto,
};

use crate::{
    RemoteError,
    channel::ChannelError,
    frame::{FrameError, Outbox, last_message, take_message},
};

/// Every protocol that Staddle speaks has had only this version.
const PROTOCOL_VERSION: u64 = 1;

#[derive(Debug, thiserror::Error)]
pub enum RpcError {
    /// The server refused the call.
    #[error(transparent)]
    Remote(#[from] RemoteError),
    /// No answer came, so the call may or may not have taken effect.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl RpcError {
    /// Whether the server answered with the Java exception `class`.
    pub fn is(&self, class: &str) -> bool {
        matches!(self, Self::Remote(error) if error.class == class)
    }
}

impl From<FrameError> for RpcError {
    fn from(error: FrameError) -> Self {
        io::Error::new(io::ErrorKind::InvalidData, format!("malformed reply: {error}")).into()
    }
}

impl From<ChannelError> for RpcError {
    fn from(error: ChannelError) -> Self {
        match error {
            ChannelError::Io(error) => error.into(),
            ChannelError::Frame(error) => error.into(),
        }
    }
}

pub struct Reply {
    pub call_id: i32,
    /// The response message, still encoded.
    pub outcome: Result<Bytes, RemoteError>,
}

/// Names one call across resends and connections, so that a server runs it once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallTag {
    pub client_id: [u8; 16],
    pub call_id: i32,
    pub retry_count: i32,
    /// With this, an observer may answer, once it has reached the txid.
    pub seen_txid: Option<i64>,
}

impl CallTag {
    /// A tag that no other call, from any process, has had.
    pub fn fresh() -> Self {
        static PROCESS_ID: LazyLock<u128> = LazyLock::new(|| uuid::Uuid::new_v4().as_u128());
        static CALLS: AtomicU64 = AtomicU64::new(0);
        // Call ids have 31 bits. Each time they run out, the client id changes.
        let number = CALLS.fetch_add(1, Ordering::Relaxed);
        let client_id = (*PROCESS_ID ^ u128::from(number >> 31)).to_be_bytes();
        Self { client_id, call_id: number as i32 & i32::MAX, retry_count: 0, seen_txid: None }
    }

    /// The tag to send the same call again with.
    #[must_use]
    pub fn resent(self) -> Self {
        Self { retry_count: self.retry_count.saturating_add(1), ..self }
    }

    /// For a frame that is no call.
    pub(crate) fn control(client_id: [u8; 16], call_id: i32) -> Self {
        Self { client_id, call_id, retry_count: -1, seen_txid: None }
    }

    /// Writes an `RpcRequestHeaderProto`.
    #[inline]
    pub(crate) fn put_header(self, frame: &mut Outbox) {
        frame.put_fields(|header| {
            header.number(1, RpcKindProto::RpcProtocolBuffer as u32);
            header.number(2, OperationProto::RpcFinalPacket as u32);
            header.sint32(3, self.call_id);
            header.bytes(4, self.client_id);
            header.sint32(5, self.retry_count);
            self.seen_txid.into_iter().for_each(|txid| header.number(8, txid.cast_unsigned()));
        });
    }
}

fn method_header(protocol: Bytes, method: &str) -> RequestHeaderProto {
    RequestHeaderProto {
        method_name: Bytes::copy_from_slice(method.as_bytes()),
        declaring_class_protocol_name: protocol,
        client_protocol_version: PROTOCOL_VERSION,
    }
}

/// Fails if the server has ended the connection.
fn read_reply(mut frame: Bytes) -> Result<Reply, RpcError> {
    let header: RpcResponseHeaderProto = take_message(&mut frame)?;
    let error = || RemoteError::new(header.exception_class_name().to_owned(), header.error_msg());
    let outcome = match RpcStatusProto::try_from(header.status) {
        Ok(RpcStatusProto::Success) => Ok(last_message(frame)?),
        Ok(RpcStatusProto::Error) => Err(error()),
        Ok(RpcStatusProto::Fatal) | Err(_) => return Err(error().into()),
    };
    Ok(Reply { call_id: header.call_id.cast_signed(), outcome })
}
