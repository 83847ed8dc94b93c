//! What a client must say, and in which order: the preamble, SASL if it asked for that, the context
//! that names its user, then calls. Owns no socket.

use std::{net::SocketAddr, sync::Arc};

use bytes::{Buf, Bytes};
use staddle_proto::hadoop::{
    IpcConnectionContextProto, RpcKindProto, RpcSaslProto, rpc_request_header_proto::OperationProto,
    rpc_response_header_proto::RpcErrorCodeProto as Code, rpc_sasl_proto::SaslState,
};

use super::{
    headers::{Header, Routes},
    reply::{self, Fatal, ReplyTo},
};
use crate::{
    Call, Caller,
    frame::{
        AUTH_NONE, AUTH_SASL, CONTEXT_CALL_ID, FrameError, MAGIC, Outbox, PING_CALL_ID, SASL_CALL_ID,
        VERSION, last_message, take_message,
    },
};

/// User names are kept for as long as a connection lasts, and stored as the owners of files.
const MAX_USER_NAME_BYTES: usize = 1024;

pub(super) enum Session {
    AwaitingSasl(SocketAddr),
    AwaitingContext(SocketAddr),
    Open(Arc<Caller>, Routes),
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
    #[inline]
    pub fn receive(
        &mut self,
        mut frame: Bytes,
        outbox: &mut Outbox,
    ) -> Result<Option<(Call, ReplyTo)>, Fatal> {
        let mut rest = &frame[..];
        let header = Header::take(&mut rest).map_err(FrameError::from)?;
        if header.operation != Some(OperationProto::RpcFinalPacket as u64) {
            return Err(Fatal::new(Code::FatalInvalidRpcHeader, "a request must be a single, final packet"));
        }
        let Header { call_id, client_id, retry_count, state_id, .. } = header;
        let (Self::Open(caller, routes), 0..) = (&mut *self, call_id) else {
            return self.control(call_id, frame.slice_ref(rest), outbox).map(|()| None);
        };
        if header.kind != Some(RpcKindProto::RpcProtocolBuffer as u64) {
            return Err(Fatal::new(Code::FatalUnsupportedSerialization, "only protobuf calls are supported"));
        }
        let route = routes.take(&mut rest)?;
        let context = header.context.map(|context| frame.slice_ref(context));
        frame.advance(frame.len() - rest.len());
        let call = Call {
            caller: caller.clone(),
            protocol: route.protocol.clone(),
            method: route.method.clone(),
            client_id,
            call_id,
            retry_count,
            state_id,
            context,
            arguments: last_message(frame)?,
        };
        Ok(Some((call, ReplyTo { call_id, client_id, retry_count, tracks_state: state_id.is_some(), route })))
    }

    /// Takes what follows the header of a frame that is no call.
    fn control(&mut self, call_id: i32, mut frame: Bytes, outbox: &mut Outbox) -> Result<(), Fatal> {
        match (&*self, call_id) {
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
                let caller = parse_caller(take_message(&mut frame)?, address)?;
                *self = Self::Open(Arc::new(caller), Routes::default());
            }
            (state, call_id) => {
                let expected = match state {
                    Self::AwaitingSasl(_) => "SASL negotiation",
                    Self::AwaitingContext(_) => "the connection context",
                    Self::Open(..) => "a call",
                };
                let message = format!("expected {expected}, but got call id {call_id}");
                return Err(Fatal::new(Code::FatalInvalidRpcHeader, message));
            }
        }
        Ok(())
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
