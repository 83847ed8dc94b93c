//! Turns the frames of an admitted client into calls. Owns no socket.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::future::{BoxFuture, FutureExt};
use staddle_proto::hadoop::{RpcKindProto, rpc_response_header_proto::RpcErrorCodeProto as Code};

use super::{
    headers::{Header, Routes},
    reply::{Fatal, ReplyTo},
    report,
};
use crate::{
    Call, CallError, Caller, Refusal, Service,
    frame::{PING_CALL_ID, last_message},
};

pub(super) struct Session {
    caller: Arc<Caller>,
    routes: Routes,
}

impl Session {
    /// The caller has been admitted to `protocol`.
    pub fn new(caller: Caller, protocol: Option<String>) -> Self {
        Self { caller: Arc::new(caller), routes: Routes::new(protocol) }
    }

    /// Takes one frame, and returns the call in it, unless it is a ping.
    #[inline]
    pub fn receive(&mut self, mut frame: Bytes) -> Result<Option<(Call, ReplyTo)>, Fatal> {
        let mut rest = &frame[..];
        let header = Header::take(&mut rest)?;
        let Header { call_id, client_id, retry_count, state_id, .. } = header;
        match call_id {
            0.. => {}
            PING_CALL_ID => return Ok(None),
            _ => return Err(Fatal::out_of_turn("a call", call_id)),
        }
        if header.kind != Some(RpcKindProto::RpcProtocolBuffer as u64) {
            return Err(Fatal::new(Code::FatalUnsupportedSerialization, "only protobuf calls are supported"));
        }
        let route = self.routes.take(&mut rest)?;
        let context = header.context.map(|context| frame.slice_ref(context));
        frame.advance(frame.len() - rest.len());
        let call = Call {
            caller: self.caller.clone(),
            protocol: route.protocol.clone(),
            method: route.method.clone(),
            client_id,
            call_id,
            retry_count,
            state_id,
            context,
            arguments: last_message(frame)?,
        };
        Ok(Some((call, ReplyTo { call_id, client_id, retry_count, route })))
    }
}

/// For a call that names another protocol than its connection was admitted to.
#[cold]
pub(super) fn admit_and_call(
    service: Arc<impl Service>,
    call: Call,
) -> BoxFuture<'static, Result<Bytes, CallError>> {
    async move {
        if let Err(error) = service.admit(&call.caller, &call.protocol).await {
            let Caller { user, real_user, address, authentication } = &*call.caller;
            let refusal = Refusal {
                address: *address,
                method: authentication.name(),
                user: Some(real_user.as_ref().unwrap_or(user).clone()),
                protocol: Some(call.protocol.to_string()),
                error,
            };
            report(&*service, &refusal);
            return Err(refusal.error.into());
        }
        service.call(call).await
    }
    .boxed()
}
