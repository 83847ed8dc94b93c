//! Encodes the server's replies.

use bytes::Bytes;
use staddle_proto::hadoop::{
    RpcResponseHeaderProto, RpcSaslProto,
    rpc_response_header_proto::{RpcErrorCodeProto as Code, RpcStatusProto},
    rpc_sasl_proto::SaslState,
};

use crate::{
    CallError, MAX_FRAME_BYTES, Name, RemoteError, exception,
    frame::{FrameError, NO_CALL_ID, Outbox, SASL_CALL_ID, VERSION},
};

/// For someone who points a browser at the RPC port.
pub(super) const HTTP_HINT: &[u8] =
    b"HTTP/1.1 404 Not Found\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
    This port speaks Hadoop RPC. The daemon's web pages are on its HTTP port.\n";

/// What a reply must echo of its call.
pub(super) struct ReplyTo {
    pub call_id: i32,
    pub client_id: Bytes,
    pub retry_count: i32,
    pub tracks_state: bool,
    pub protocol: Name,
    pub method: Name,
}

pub(super) type StateId<'a> = &'a (dyn Fn() -> Option<i64> + Sync);

/// The service asked for the connection to be closed with no answer.
pub(super) struct Disconnect;

impl ReplyTo {
    pub fn answer(
        self,
        outcome: Result<Bytes, CallError>,
        state_id: StateId<'_>,
        outbox: &mut Outbox,
    ) -> Result<(), Disconnect> {
        let Self { call_id, client_id, retry_count, tracks_state, protocol, method } = self;
        let header = RpcResponseHeaderProto {
            client_id: Some(client_id),
            retry_count: Some(retry_count),
            state_id: tracks_state.then(state_id).flatten(),
            ..success_header(call_id)
        };
        let (code, error) = match outcome {
            Ok(response) if response.len() < MAX_FRAME_BYTES => {
                outbox.push(|frame| {
                    frame.put_message(&header);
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
        push_failure(header, RpcStatusProto::Error, code, error, outbox);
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
        push_failure(success_header(NO_CALL_ID), RpcStatusProto::Fatal, self.code, error, outbox);
    }
}

impl From<FrameError> for Fatal {
    fn from(error: FrameError) -> Self {
        Self::new(Code::FatalDeserializingRequest, error.to_string())
    }
}

pub(super) fn sasl_success(outbox: &mut Outbox) {
    outbox.push(|frame| {
        frame.put_message(&success_header(SASL_CALL_ID));
        frame.put_message(&RpcSaslProto { state: SaslState::Success.into() });
    });
}

fn success_header(call_id: i32) -> RpcResponseHeaderProto {
    RpcResponseHeaderProto {
        call_id: call_id.cast_unsigned(),
        status: RpcStatusProto::Success.into(),
        server_ipc_version_num: Some(VERSION.into()),
        ..Default::default()
    }
}

fn push_failure(
    header: RpcResponseHeaderProto,
    status: RpcStatusProto,
    code: Code,
    error: RemoteError,
    outbox: &mut Outbox,
) {
    let header = RpcResponseHeaderProto {
        status: status.into(),
        exception_class_name: Some(error.class.into_owned()),
        error_msg: Some(error.message),
        error_detail: Some(code.into()),
        ..header
    };
    outbox.push(|frame| frame.put_message(&header));
}
