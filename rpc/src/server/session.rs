//! What a client must say, and in which order: the preamble, SASL if it asked for that, the context
//! that names its user, then calls. Owns no socket.

use std::{net::SocketAddr, sync::Arc};

use bytes::Bytes;
use staddle_proto::hadoop::{
    IpcConnectionContextProto, RequestHeaderProto, RpcKindProto, RpcRequestHeaderProto, RpcSaslProto,
    rpc_request_header_proto::OperationProto, rpc_response_header_proto::RpcErrorCodeProto as Code,
    rpc_sasl_proto::SaslState,
};

use super::reply::{self, Fatal, ReplyTo};
use crate::{
    Call, Caller, Name,
    frame::{
        AUTH_NONE, AUTH_SASL, CONTEXT_CALL_ID, MAGIC, Outbox, PING_CALL_ID, SASL_CALL_ID, VERSION,
        last_message, take_message,
    },
};

/// User names are kept for as long as a connection lasts, and stored as the owners of files.
const MAX_USER_NAME_BYTES: usize = 1024;

pub(super) enum Session {
    AwaitingSasl(SocketAddr),
    AwaitingContext(SocketAddr),
    Open(Arc<Caller>),
}

impl Session {
    pub fn begin(preamble: [u8; 7], address: SocketAddr) -> Result<Self, Fatal> {
        let [magic @ .., version, _service_class, auth] = preamble;
        if magic != MAGIC {
            return Err(Fatal::new(
                Code::FatalVersionMismatch,
                "this port speaks Hadoop RPC, which opens with hrpc",
            ));
        }
        if version != VERSION {
            let message =
                format!("this server speaks RPC version {VERSION}, and the client version {version}");
            return Err(Fatal::new(Code::FatalVersionMismatch, message));
        }
        match auth {
            AUTH_NONE => Ok(Self::AwaitingContext(address)),
            AUTH_SASL => Ok(Self::AwaitingSasl(address)),
            _ => Err(Fatal::new(Code::FatalUnauthorized, format!("unknown authentication protocol {auth}"))),
        }
    }

    /// Takes one frame, and returns the call in it, if it holds one.
    pub fn receive(
        &mut self,
        mut frame: Bytes,
        outbox: &mut Outbox,
    ) -> Result<Option<(Call, ReplyTo)>, Fatal> {
        let header: RpcRequestHeaderProto = take_message(&mut frame)?;
        if header.rpc_op != Some(OperationProto::RpcFinalPacket.into()) {
            return Err(Fatal::new(Code::FatalInvalidRpcHeader, "a request must be a single, final packet"));
        }
        match (&*self, header.call_id) {
            (Self::Open(caller), 0..) => return parse_call(caller, header, frame).map(Some),
            (_, PING_CALL_ID) => {}
            // A Java client that holds any token asks for SASL. Success at once tells it to go on without.
            (&Self::AwaitingSasl(address), SASL_CALL_ID) => {
                if take_message::<RpcSaslProto>(&mut frame)?.state != i32::from(SaslState::Negotiate) {
                    return Err(Fatal::new(
                        Code::FatalUnauthorized,
                        "only simple authentication is supported",
                    ));
                }
                reply::sasl_success(outbox);
                *self = Self::AwaitingContext(address);
            }
            (&Self::AwaitingContext(address), CONTEXT_CALL_ID) => {
                *self = Self::Open(Arc::new(parse_caller(take_message(&mut frame)?, address)?));
            }
            (state, call_id) => {
                let expected = match state {
                    Self::AwaitingSasl(_) => "SASL negotiation",
                    Self::AwaitingContext(_) => "the connection context",
                    Self::Open(_) => "a call",
                };
                let message = format!("expected {expected}, but got call id {call_id}");
                return Err(Fatal::new(Code::FatalInvalidRpcHeader, message));
            }
        }
        Ok(None)
    }
}

fn parse_caller(context: IpcConnectionContextProto, address: SocketAddr) -> Result<Caller, Fatal> {
    let users = context.user_info.unwrap_or_default();
    let user = users.effective_user.unwrap_or_default();
    if [&user].into_iter().chain(&users.real_user).any(|name| name.len() > MAX_USER_NAME_BYTES)
        || user.is_empty()
    {
        let message =
            format!("the connection context must name a user, in at most {MAX_USER_NAME_BYTES} bytes");
        return Err(Fatal::new(Code::FatalUnauthorized, message));
    }
    let real_user = users.real_user.filter(|real_user| !real_user.is_empty() && *real_user != user);
    Ok(Caller { user, real_user, address })
}

fn parse_call(
    caller: &Arc<Caller>,
    header: RpcRequestHeaderProto,
    mut frame: Bytes,
) -> Result<(Call, ReplyTo), Fatal> {
    if header.rpc_kind != Some(RpcKindProto::RpcProtocolBuffer.into()) {
        return Err(Fatal::new(Code::FatalUnsupportedSerialization, "only protobuf calls are supported"));
    }
    let request: RequestHeaderProto = take_message(&mut frame)?;
    let name = |bytes: Bytes| {
        Name::try_from(bytes).map_err(|_| {
            Fatal::new(Code::FatalDeserializingRequest, "a protocol or method name is not UTF-8")
        })
    };
    let call = Call {
        caller: caller.clone(),
        protocol: name(request.declaring_class_protocol_name)?,
        method: name(request.method_name)?,
        client_id: header.client_id[..].try_into().ok(),
        call_id: header.call_id,
        retry_count: header.retry_count(),
        state_id: header.state_id,
        context: header.caller_context,
        arguments: last_message(frame)?,
    };
    let reply_to = ReplyTo {
        call_id: call.call_id,
        client_id: header.client_id,
        retry_count: call.retry_count,
        tracks_state: call.state_id.is_some(),
        protocol: call.protocol.clone(),
        method: call.method.clone(),
    };
    Ok((call, reply_to))
}
