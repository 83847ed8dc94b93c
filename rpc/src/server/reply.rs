//! Encodes the server's replies.

use std::sync::Arc;

use bytes::Bytes;
use staddle_proto::{
    Wire,
    hadoop::rpc_response_header_proto::{RpcErrorCodeProto as Code, RpcStatusProto},
};

use super::headers::Route;
use crate::{
    CallError, MAX_FRAME_BYTES, RemoteError, Service, exception,
    frame::{FrameError, NO_CALL_ID, Outbox, VERSION},
};

/// For someone who points a browser at the RPC port.
pub(super) const HTTP_HINT: &[u8] =
    b"HTTP/1.1 404 Not Found\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
    This port speaks Hadoop RPC. The daemon's web pages are on its HTTP port.\n";

/// What a reply must echo of its call.
pub(super) struct ReplyTo {
    pub call_id: i32,
    pub client_id: Option<[u8; 16]>,
    pub retry_count: i32,
    pub route: Arc<Route>,
}

/// The service asked for the connection to be closed with no answer.
pub(super) struct Disconnect;

impl ReplyTo {
    pub fn answer(
        self,
        outcome: Result<Bytes, CallError>,
        service: &impl Service,
        outbox: &mut Outbox,
    ) -> Result<(), Disconnect> {
        let Self { call_id, client_id, retry_count, route } = self;
        let Route { protocol, method, .. } = &*route;
        // Hadoop's client sends no state id until it has had one, so every reply must have it.
        let state_id = service.state_id();
        let echo = |header: &mut Wire| {
            // A client that sent no id of its own, or a dummy, expects an empty one.
            header.bytes(7, client_id.as_ref().map_or(&[][..], |id| id));
            header.sint32(8, retry_count);
            state_id.into_iter().for_each(|id| header.number(9, id.cast_unsigned()));
        };
        let (code, error) = match outcome {
            Ok(response) if response.len() < MAX_FRAME_BYTES => {
                outbox.push(|frame| {
                    put_reply_header(frame, call_id, RpcStatusProto::Success, echo);
                    frame.put_encoded(&response);
                });
                return Ok(());
            }
            Ok(_) => {
                let message = format!("the answer to {method} is over the limit of {MAX_FRAME_BYTES} bytes");
                (Code::ErrorSerializingResponse, RemoteError::new(exception::RPC_SERVER, message))
            }
            Err(CallError::Remote(error)) => (Code::ErrorApplication, error),
            Err(CallError::NoSuchMethod) => {
                let message = format!("unsupported method {method} of {protocol}");
                (Code::ErrorNoSuchMethod, RemoteError::new(exception::NO_SUCH_METHOD, message))
            }
            Err(CallError::NoSuchProtocol) => {
                let message = format!("unsupported protocol {protocol}");
                (Code::ErrorNoSuchProtocol, RemoteError::new(exception::NO_SUCH_PROTOCOL, message))
            }
            Err(CallError::Disconnect) => return Err(Disconnect),
        };
        push_failure(call_id, RpcStatusProto::Error, (code, error), echo, outbox);
        Ok(())
    }
}

/// A breach of the protocol or a refusal, after which nothing more on the connection can be trusted.
pub(super) struct Fatal {
    pub code: Code,
    pub call_id: i32,
    pub is_logged: bool,
    pub error: RemoteError,
}

impl Fatal {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let class = if code == Code::FatalVersionMismatch {
            exception::VERSION_MISMATCH
        } else {
            exception::RPC_SERVER
        };
        Self { code, ..RemoteError::new(class, message).into() }
    }

    pub fn out_of_turn(expected: &str, call_id: i32) -> Self {
        Self::new(Code::FatalInvalidRpcHeader, format!("expected {expected}, but got call id {call_id}"))
    }

    pub fn send(self, outbox: &mut Outbox) {
        push_failure(self.call_id, RpcStatusProto::Fatal, (self.code, self.error), |_| {}, outbox);
    }
}

/// A refusal.
impl From<RemoteError> for Fatal {
    fn from(error: RemoteError) -> Self {
        Self { code: Code::FatalUnauthorized, call_id: NO_CALL_ID, is_logged: false, error }
    }
}

impl From<FrameError> for Fatal {
    fn from(error: FrameError) -> Self {
        Self::new(Code::FatalDeserializingRequest, error.to_string())
    }
}

/// Writes an `RpcResponseHeaderProto`, whose later fields `more` adds.
#[inline]
pub(crate) fn put_reply_header(
    frame: &mut Outbox,
    call_id: i32,
    status: RpcStatusProto,
    more: impl FnOnce(&mut Wire),
) {
    frame.put_fields(|header| {
        header.number(1, call_id.cast_unsigned());
        header.number(2, status as u32);
        header.number(3, VERSION);
        more(header);
    });
}

fn push_failure(
    call_id: i32,
    status: RpcStatusProto,
    (code, error): (Code, RemoteError),
    echo: impl FnOnce(&mut Wire),
    outbox: &mut Outbox,
) {
    let explain = |header: &mut Wire| {
        header.bytes(4, &*error.class);
        header.bytes(5, &error.message);
        header.number(6, code as u32);
        echo(header);
    };
    outbox.push(|frame| put_reply_header(frame, call_id, status, explain));
}
