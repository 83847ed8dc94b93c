//! A bare client connection for a caller that keeps many calls in flight by itself, such as a load
//! generator. A call costs no task, channel or allocation, and of a reply only the id and status are parsed.

use std::{
    io,
    task::{Context, Poll},
};

use bytes::Bytes;
use prost::Message;
use staddle_proto::hadoop::{RpcRequestHeaderProto, rpc_response_header_proto::RpcStatusProto};
use tokio::net::TcpStream;

use crate::{
    CallTag, RemoteError, RpcError,
    client::{greet, method_header, read_reply},
    frame::{Inbox, Outbox, last_message, take_message},
    socket,
};

/// A method's name and protocol, encoded once for all its calls.
pub struct Method(Vec<u8>);

impl Method {
    pub fn new(protocol: &'static str, name: &str) -> Self {
        Self(method_header(protocol.into(), name).encode_to_vec())
    }
}

/// The start of `RpcResponseHeaderProto`.
#[derive(Message)]
struct Verdict {
    #[prost(uint32, tag = 1)]
    call_id: u32,
    #[prost(int32, tag = 2)]
    status: i32,
}

pub struct Reply {
    pub call_id: i32,
    /// The response message, still encoded.
    pub outcome: Result<Bytes, RemoteError>,
}

/// To the server it is one client, with an id of its own and calls that are numbered in order.
pub struct Pipeline {
    stream: TcpStream,
    inbox: Inbox,
    outbox: Outbox,
    /// That of the next call.
    header: RpcRequestHeaderProto,
}

impl Pipeline {
    pub async fn open(address: &str, protocol: &str, user: &str) -> io::Result<Self> {
        let stream = socket::connect(address).await?;
        let tag = CallTag {
            client_id: uuid::Uuid::new_v4().into_bytes(),
            call_id: 0,
            retry_count: 0,
            seen_txid: None,
        };
        let mut outbox = Outbox::default();
        greet(&mut outbox, tag, protocol, user, None);
        Ok(Self { stream, inbox: Inbox::default(), outbox, header: tag.header() })
    }

    /// Queues a call for the next [`poll_send`](Self::poll_send), and returns its id.
    pub fn push(&mut self, method: &Method, request: &impl Message) -> i32 {
        self.outbox.push(|frame| {
            frame.put_message(&self.header);
            frame.put_encoded(&method.0);
            frame.put_message(request);
        });
        let call_id = self.header.call_id;
        self.header.call_id = call_id.wrapping_add(1) & i32::MAX;
        call_id
    }

    pub fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.outbox.poll_flush(&mut self.stream, context)
    }

    /// Reads once, for [`next_reply`](Self::next_reply).
    pub fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inbox.poll_fill(&mut self.stream, context)
    }

    /// The next reply that has been received in full. After an error the connection is of no use.
    pub fn next_reply(&mut self) -> Result<Option<Reply>, RpcError> {
        let Some(frame) = self.inbox.next_frame()? else { return Ok(None) };
        let mut rest = frame.clone();
        let verdict: Verdict = take_message(&mut rest)?;
        if verdict.status != RpcStatusProto::Success as i32 {
            return read_reply(frame).map(Some);
        }
        Ok(Some(Reply { call_id: verdict.call_id.cast_signed(), outcome: Ok(last_message(rest)?) }))
    }
}
