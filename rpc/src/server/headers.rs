//! The two headers that every call starts with, read without a copy or an allocation.

use std::sync::Arc;

use prost::Message;
use staddle_proto::{
    fields::{Fields, Malformed, Value, sint32},
    hadoop::{RequestHeaderProto, rpc_response_header_proto::RpcErrorCodeProto as Code},
};

use super::reply::Fatal;
use crate::{Name, frame::FrameError};

/// A client repeats a few methods, whose names are short.
const MAX_KNOWN_ROUTES: usize = 16;
const MAX_KNOWN_ROUTE_BYTES: usize = 256;

/// An `RpcRequestHeaderProto`.
#[derive(Default)]
pub(super) struct Header<'a> {
    pub kind: Option<u64>,
    pub operation: Option<u64>,
    pub call_id: i32,
    pub client_id: Option<[u8; 16]>,
    pub retry_count: i32,
    pub context: Option<&'a [u8]>,
    pub state_id: Option<i64>,
}

impl<'a> Header<'a> {
    #[inline]
    pub fn take(frame: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (mut fields, mut header) =
            (Fields::delimited(frame)?, Self { retry_count: -1, ..Self::default() });
        while let Some(field) = fields.read()? {
            match field {
                (1, Value::Number(kind)) => header.kind = Some(kind),
                (2, Value::Number(operation)) => header.operation = Some(operation),
                (3, Value::Number(id)) => header.call_id = sint32(id),
                (4, Value::Bytes(id)) => header.client_id = id.try_into().ok(),
                (5, Value::Number(count)) => header.retry_count = sint32(count),
                (7, Value::Bytes(context)) => header.context = Some(context),
                (8, Value::Number(id)) => header.state_id = Some(id.cast_signed()),
                (0..=5 | 7 | 8, _) => return Err(Malformed),
                _ => {}
            }
        }
        Ok(header)
    }
}

/// What a `RequestHeaderProto` names.
pub(super) struct Route {
    pub protocol: Name,
    pub method: Name,
}

/// The routes that a connection has used, each with the bytes that named it.
#[derive(Default)]
pub(super) struct Routes(Vec<(Box<[u8]>, Arc<Route>)>);

impl Routes {
    #[inline]
    pub fn take(&mut self, frame: &mut &[u8]) -> Result<Arc<Route>, Fatal> {
        let Fields(encoded) = Fields::delimited(frame).map_err(FrameError::from)?;
        match self.0.iter().find(|(known, _)| **known == *encoded) {
            Some((_, route)) => Ok(route.clone()),
            None => self.learn(encoded),
        }
    }

    fn learn(&mut self, encoded: &[u8]) -> Result<Arc<Route>, Fatal> {
        let names = RequestHeaderProto::decode(encoded).map_err(FrameError::from)?;
        let name = |bytes| {
            str::from_utf8(bytes).map(Name::from).map_err(|_| {
                Fatal::new(Code::FatalDeserializingRequest, "a protocol or method name is not UTF-8")
            })
        };
        let (protocol, method) = (name(&names.declaring_class_protocol_name)?, name(&names.method_name)?);
        let route = Arc::new(Route { protocol, method });
        if encoded.len() <= MAX_KNOWN_ROUTE_BYTES {
            self.0.truncate(MAX_KNOWN_ROUTES - 1);
            self.0.insert(0, (encoded.into(), route.clone()));
        }
        Ok(route)
    }
}
