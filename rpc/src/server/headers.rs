//! The two headers that every call starts with, read without a copy or an allocation.

use std::sync::Arc;

use prost::Message;
use staddle_proto::{
    fields::{Fields, Malformed, Value, sint32},
    hadoop::{
        RequestHeaderProto, rpc_request_header_proto::OperationProto,
        rpc_response_header_proto::RpcErrorCodeProto as Code,
    },
};

use super::reply::Fatal;
use crate::{Name, frame::FrameError};

/// A client repeats a few methods, whose names are short.
const MAX_KNOWN_ROUTES: usize = 16;
const MAX_KNOWN_ROUTE_BYTES: usize = 256;
/// Errors and logs quote the names.
const MAX_ROUTE_BYTES: usize = 4 << 10;

/// An `RpcRequestHeaderProto`.
#[derive(Default)]
pub(super) struct Header<'a> {
    pub kind: Option<u64>,
    operation: Option<u64>,
    pub call_id: i32,
    pub client_id: Option<[u8; 16]>,
    pub retry_count: i32,
    pub context: Option<&'a [u8]>,
    pub state_id: Option<i64>,
}

impl<'a> Header<'a> {
    #[inline]
    pub fn take(frame: &mut &'a [u8]) -> Result<Self, Fatal> {
        let header = Self::read(frame).map_err(FrameError::from)?;
        if header.operation != Some(OperationProto::RpcFinalPacket as u64) {
            return Err(Fatal::new(Code::FatalInvalidRpcHeader, "a request must be a single, final packet"));
        }
        Ok(header)
    }

    #[inline]
    fn read(frame: &mut &'a [u8]) -> Result<Self, Malformed> {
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
    /// Whether the protocol is the one that the connection was admitted to.
    pub is_admitted: bool,
}

pub(super) struct Routes {
    /// Those that a connection has used, each with the bytes that named it.
    known: Vec<(Box<[u8]>, Arc<Route>)>,
    admitted_protocol: Option<String>,
}

impl Routes {
    pub fn new(admitted_protocol: Option<String>) -> Self {
        Self { known: Vec::new(), admitted_protocol }
    }

    #[inline]
    pub fn take(&mut self, frame: &mut &[u8]) -> Result<Arc<Route>, Fatal> {
        let Fields(encoded) = Fields::delimited(frame).map_err(FrameError::from)?;
        match self.known.iter().find(|(known, _)| **known == *encoded) {
            Some((_, route)) => Ok(route.clone()),
            None => self.learn(encoded),
        }
    }

    fn learn(&mut self, encoded: &[u8]) -> Result<Arc<Route>, Fatal> {
        if encoded.len() > MAX_ROUTE_BYTES {
            return Err(Fatal::new(Code::FatalDeserializingRequest, "a protocol or method name is too long"));
        }
        let names = RequestHeaderProto::decode(encoded).map_err(FrameError::from)?;
        let name = |bytes| {
            str::from_utf8(bytes).map(Name::from).map_err(|_| {
                Fatal::new(Code::FatalDeserializingRequest, "a protocol or method name is not UTF-8")
            })
        };
        let (protocol, method) = (name(&names.declaring_class_protocol_name)?, name(&names.method_name)?);
        let is_admitted = self.admitted_protocol.as_deref() == Some(&*protocol);
        let route = Arc::new(Route { protocol, method, is_admitted });
        if encoded.len() <= MAX_KNOWN_ROUTE_BYTES {
            self.known.truncate(MAX_KNOWN_ROUTES - 1);
            self.known.insert(0, (encoded.into(), route.clone()));
        }
        Ok(route)
    }
}
