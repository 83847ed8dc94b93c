//! One side's frames in both directions, under whatever protection SASL agreed on. Those who fill the outbox and empty
//! the inbox see plain frames either way.

use std::{
    io, mem,
    task::{Context, Poll},
};

use bytes::Bytes;
use staddle_proto::hadoop::{
    RpcSaslProto, rpc_response_header_proto::RpcStatusProto, rpc_sasl_proto::SaslState,
};
use staddle_security::sasl::Layer;
use tokio::net::TcpStream;

use crate::{
    CallTag,
    frame::{FrameError, Inbox, Outbox, SASL_CALL_ID},
    protected::Protected,
    server::put_reply_header,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    Server,
}

pub(crate) enum ChannelError {
    Io(io::Error),
    Frame(FrameError),
}

impl From<io::Error> for ChannelError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<FrameError> for ChannelError {
    fn from(error: FrameError) -> Self {
        Self::Frame(error)
    }
}

impl From<ChannelError> for io::Error {
    fn from(error: ChannelError) -> Self {
        match error {
            ChannelError::Io(error) => error,
            ChannelError::Frame(error) => Self::new(io::ErrorKind::InvalidData, error),
        }
    }
}

pub(crate) struct Channel {
    pub inbox: Inbox,
    pub outbox: Outbox,
    side: Side,
    protected: Option<Box<Protected>>,
}

pub(crate) fn sasl_message(state: SaslState, token: Option<Vec<u8>>) -> RpcSaslProto {
    RpcSaslProto { state: state.into(), token: token.map(Bytes::from), auths: Vec::new() }
}

impl Side {
    pub fn put_sasl(self, outbox: &mut Outbox, message: &RpcSaslProto) {
        outbox.push(|frame| {
            match self {
                Self::Client => CallTag::control([0; 16], SASL_CALL_ID).put_header(frame),
                Self::Server => put_reply_header(frame, SASL_CALL_ID, RpcStatusProto::Success, |_| {}),
            }
            frame.put_message(message);
        });
    }
}

impl Channel {
    pub fn new(side: Side) -> Self {
        Self { inbox: Inbox::default(), outbox: Outbox::default(), side, protected: None }
    }

    pub fn put_sasl(&mut self, message: &RpcSaslProto) {
        self.side.put_sasl(&mut self.outbox, message);
    }

    /// Protects every frame that is queued from now on, and every one that has not yet been taken.
    pub fn protect(&mut self, layer: Layer, takes_plain_context: bool) -> Result<(), FrameError> {
        let (inbox, outbox) = (mem::take(&mut self.inbox), mem::take(&mut self.outbox));
        let protected = self.protected.insert(Box::new(Protected::new(layer, self.side, inbox, outbox)));
        protected.takes_plain_context = takes_plain_context;
        protected.unwrap_now(&mut self.inbox)
    }

    /// Whether the client agreed on a protection, and then sent its frames without. The server must refuse it, unless
    /// that is allowed.
    pub fn is_input_unprotected(&self) -> bool {
        self.protected.as_ref().is_some_and(|protected| protected.is_input_wrapped == Some(false))
    }

    /// Reads once. The end of the stream is an error.
    #[inline]
    pub fn poll_fill(
        &mut self,
        stream: &mut TcpStream,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), ChannelError>> {
        match &mut self.protected {
            None => self.inbox.poll_fill(stream, context).map_err(ChannelError::Io),
            Some(protected) => protected.poll_fill(&mut self.inbox, stream, context),
        }
    }

    #[inline]
    pub fn poll_flush(&mut self, stream: &mut TcpStream, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &mut self.protected {
            None => self.outbox.poll_flush(stream, context),
            Some(protected) => protected.poll_flush(&mut self.outbox, stream, context),
        }
    }

    /// All that a channel without a socket has queued, as it would cross the wire.
    pub fn into_unsent(mut self) -> Vec<u8> {
        let Some(mut protected) = self.protected else { return self.outbox.into_unsent() };
        protected.wrap_now(&mut self.outbox).map(|()| protected.outbox.into_unsent()).unwrap_or_default()
    }

    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.outbox.len() + self.protected.as_ref().map_or(0, |protected| protected.unsent_bytes())
    }

    pub fn has_unread(&self) -> bool {
        !self.inbox.is_empty() || self.protected.as_ref().is_some_and(|protected| !protected.inbox.is_empty())
    }

    /// The memory that its buffers take.
    pub fn held_bytes(&self) -> usize {
        let wire = self.protected.as_ref().map_or(0, |protected| protected.held_bytes());
        self.inbox.held_bytes() + self.outbox.held_bytes() + wire
    }

    /// Gives up the buffers that are of little use.
    pub fn shrink(&mut self, expects_more: bool) {
        self.inbox.shrink(expects_more);
        self.outbox.shrink(expects_more);
        if let Some(protected) = &mut self.protected {
            protected.inbox.shrink(expects_more);
            protected.outbox.shrink(expects_more);
        }
    }
}
