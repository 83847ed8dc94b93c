//! Encodes the server's replies.

use std::sync::Arc;

use bytes::Bytes;
use staddle_proto::Wire;
use staddle_proto::hadoop::{
    RpcSaslProto,
    rpc_response_header_proto::{RpcErrorCodeProto as Code, RpcStatusProto},
    rpc_sasl_proto::SaslState,
};

use super::headers::Route;
use crate::{
    CallError, MAX_FRAME_BYTES, RemoteError, Service, exception,
    frame::{FrameError, NO_CALL_ID, Outbox, SASL_CALL_ID, VERSION},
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
    pub tracks_state: bool,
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
        let Self { call_id, client_id, retry_count, tracks_state, route } = self;
        let Route { protocol, method } = &*route;
        let state_id = tracks_state.then(|| service.state_id()).flatten();
        let echo = |header: &mut Wire| {
            // A client that sent no id of its own, or a dummy, expects an empty one.
            header.bytes(7, client_id.as_ref().map_or(&[][..], |id| id));
            header.sint32(8, retry_count);
            state_id.into_iter().for_each(|id| header.number(9, id.cast_unsigned()));
        };
        let (code, error) = match outcome {
            Ok(response) if response.len() < MAX_FRAME_BYTES => {
                outbox.push(|frame| {
                    put_header(frame, call_id, RpcStatusProto::Success, echo);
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

/// A breach of the protocol, after which nothing more on the connection can be trusted.
pub(super) struct Fatal {
    code: Code,
    pub message: String,
}

impl Fatal {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn send(self, outbox: &mut Outbox) {
        let class = match self.code {
            Code::FatalVersionMismatch => exception::VERSION_MISMATCH,
            Code::FatalUnauthorized => exception::ACCESS_CONTROL,
            _ => exception::RPC_SERVER,
        };
        let error = RemoteError::new(class, self.message);
        push_failure(NO_CALL_ID, RpcStatusProto::Fatal, (self.code, error), |_| {}, outbox);
    }
}

impl From<FrameError> for Fatal {
    fn from(error: FrameError) -> Self {
        Self::new(Code::FatalDeserializingRequest, error.to_string())
    }
}

pub(super) fn sasl_success(outbox: &mut Outbox) {
    outbox.push(|frame| {
        put_header(frame, SASL_CALL_ID, RpcStatusProto::Success, |_| {});
        frame.put_message(&RpcSaslProto { state: SaslState::Success.into() });
    });
}

/// Writes an `RpcResponseHeaderProto`, whose later fields `more` adds.
#[inline]
fn put_header(frame: &mut Outbox, call_id: i32, status: RpcStatusProto, more: impl FnOnce(&mut Wire)) {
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
    outbox.push(|frame| put_header(frame, call_id, status, explain));
}
