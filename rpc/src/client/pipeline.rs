//! A bare client connection for a caller that keeps many calls in flight by itself, such as a load
//! generator. A call costs no task, channel or allocation, and of a reply only the id and status are parsed.

use std::{
    io,
    task::{Context, Poll},
};

use bytes::Buf;
use prost::Message;
use staddle_proto::{
    fields::{Fields, Value},
    hadoop::rpc_response_header_proto::RpcStatusProto,
};
use tokio::net::TcpStream;

use super::{
    CallTag, Login, Reply, RpcError,
    handshake::{self, Opened},
    method_header, read_reply,
};
use crate::{channel::Channel, frame::last_message};

/// A method's name and protocol, encoded once for all its calls.
pub struct Method(Vec<u8>);

impl Method {
    pub fn new(protocol: &'static str, name: &str) -> Self {
        Self(method_header(protocol.into(), name).encode_to_vec())
    }
}

/// To the server it is one client, with an id of its own and calls that are numbered in order.
pub struct Pipeline {
    stream: TcpStream,
    channel: Channel,
    /// That of the next call.
    tag: CallTag,
}

impl Pipeline {
    pub async fn open(address: &str, protocol: &str, login: &Login) -> Result<Self, RpcError> {
        let client_id = uuid::Uuid::new_v4().into_bytes();
        let Opened { stream, channel, .. } = handshake::open(address, protocol, login, client_id).await?;
        Ok(Self { stream, channel, tag: CallTag { client_id, call_id: 0, retry_count: 0, seen_txid: None } })
    }

    /// Queues a call for the next [`poll_send`](Self::poll_send), and returns its id.
    pub fn push(&mut self, method: &Method, request: &impl Message) -> i32 {
        self.channel.outbox.push(|frame| {
            self.tag.put_header(frame);
            frame.put_encoded(&method.0);
            frame.put_message(request);
        });
        let call_id = self.tag.call_id;
        self.tag.call_id = call_id.wrapping_add(1) & i32::MAX;
        call_id
    }

    pub fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.channel.poll_flush(&mut self.stream, context)
    }

    /// Reads once, for [`next_reply`](Self::next_reply).
    pub fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.channel.poll_fill(&mut self.stream, context).map_err(io::Error::from)
    }

    /// The next reply that has been received in full. After an error the connection is of no use.
    pub fn next_reply(&mut self) -> Result<Option<Reply>, RpcError> {
        let Some(mut frame) = self.channel.inbox.next_frame()? else { return Ok(None) };
        let mut rest = &frame[..];
        let Some(call_id) = Fields::delimited(&mut rest).ok().and_then(successful_call) else {
            return read_reply(frame).map(Some);
        };
        frame.advance(frame.len() - rest.len());
        Ok(Some(Reply { call_id, outcome: Ok(last_message(frame)?) }))
    }
}

/// The call's id, if an `RpcResponseHeaderProto` opens with that and with success, as servers write it.
fn successful_call(mut header: Fields<'_>) -> Option<i32> {
    const SUCCESS: u64 = RpcStatusProto::Success as u64;
    match (header.read().ok()??, header.read().ok()??) {
        ((1, Value::Number(call_id)), (2, Value::Number(SUCCESS))) => Some(call_id as i32),
        _ => None,
    }
}
