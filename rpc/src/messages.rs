//! Protobuf messages in plain frames, for the stream between daemons that every change waits on.
//!
//! Unlike gRPC it has no task of its own, so a message goes from its owner straight to the socket.

use std::{
    io,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use prost::Message;

use crate::{
    frame::{FrameError, Inbox, Outbox, take_message},
    peer::{PeerStream, Purpose, Trust},
};

pub struct Messages {
    socket: Socket,
    inbox: Inbox,
    outbox: Outbox,
}

enum Socket {
    Connecting(BoxFuture<'static, io::Result<PeerStream>>),
    Open(PeerStream),
}

impl Messages {
    /// Connects when it is first polled.
    pub fn connect(address: &str, trust: &Trust) -> Self {
        let (address, trust) = (address.to_owned(), trust.clone());
        let connecting = async move { trust.connect(&address, Purpose::Edits).await }.boxed();
        Self { socket: Socket::Connecting(connecting), inbox: Inbox::default(), outbox: Outbox::default() }
    }

    pub fn accepted(stream: PeerStream) -> Self {
        Self { socket: Socket::Open(stream), inbox: Inbox::default(), outbox: Outbox::default() }
    }

    /// The message leaves at the next poll. The caller bounds how much is queued.
    pub fn queue(&mut self, message: &impl Message) {
        self.outbox.push(|frame| frame.put_message(message));
    }

    /// Ready once all that was queued is sent. After an error, the connection must be dropped.
    pub fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let stream = ready!(self.socket.poll_open(context))?;
        self.outbox.poll_flush(stream, context)
    }

    /// The next message. The end of the stream is an error, after which the connection must be dropped.
    pub fn poll_receive<M: Message + Default>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<M>> {
        let stream = ready!(self.socket.poll_open(context))?;
        let parse = |frame: Option<Bytes>| frame.map(|mut frame| take_message(&mut frame)).transpose();
        loop {
            let invalid = |error: FrameError| io::Error::new(io::ErrorKind::InvalidData, error);
            if let Some(message) = self.inbox.next_frame().and_then(parse).map_err(invalid)? {
                return Poll::Ready(Ok(message));
            }
            ready!(self.inbox.poll_read(stream, context))?;
        }
    }
}

impl Socket {
    fn poll_open(&mut self, context: &mut Context<'_>) -> Poll<io::Result<&mut PeerStream>> {
        if let Self::Connecting(connecting) = self {
            *self = Self::Open(ready!(connecting.poll_unpin(context))?);
        }
        let Self::Open(stream) = self else { unreachable!("it has just been opened") };
        Poll::Ready(Ok(stream))
    }
}
