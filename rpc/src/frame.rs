//! Hadoop RPC's framing, the same in both directions: a 32-bit length, then messages that each
//! start with their own length. Memory is taken as bytes arrive, never for a declared length.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::Message;
use tokio::net::TcpStream;

/// Hadoop's default for `ipc.maximum.data.length` and `ipc.maximum.response.length`.
pub const MAX_FRAME_BYTES: usize = 128 << 20;

pub(crate) const MAGIC: [u8; 4] = *b"hrpc";
pub(crate) const VERSION: u8 = 9;
pub(crate) const AUTH_NONE: u8 = 0;
pub(crate) const AUTH_SASL: u8 = 0xDF;

/// The call id of a fatal reply that answers no call.
pub(crate) const NO_CALL_ID: i32 = -1;
pub(crate) const CONTEXT_CALL_ID: i32 = -3;
pub(crate) const PING_CALL_ID: i32 = -4;
pub(crate) const SASL_CALL_ID: i32 = -33;

const LENGTH_BYTES: usize = 4;
const READ_BUFFER_BYTES: usize = 16 << 10;
/// With less room than this left in the buffer, a read is not worth its system call.
const MIN_READ_BYTES: usize = 2 << 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FrameError {
    #[error("a frame of {0} bytes is over the limit of {MAX_FRAME_BYTES}")]
    TooLong(usize),
    #[error("a message's length does not fit its frame")]
    Length,
    #[error(transparent)]
    Malformed(#[from] prost::DecodeError),
}

/// Bytes received and not yet parsed.
#[derive(Default)]
pub(crate) struct Inbox(BytesMut);

impl Inbox {
    /// Reads once. The end of the stream is an error.
    pub fn poll_fill(&mut self, stream: &mut TcpStream, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // Waiting first lets an idle connection go without a buffer.
        ready!(stream.poll_read_ready(context))?;
        if self.0.capacity() - self.0.len() < MIN_READ_BYTES {
            self.0.reserve(READ_BUFFER_BYTES);
        }
        Poll::Ready(match ready!(tokio_util::io::poll_read_buf(Pin::new(stream), context, &mut self.0))? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "closed by the other side")),
            _ => Ok(()),
        })
    }

    /// The next frame, if all of it has arrived.
    pub fn next_frame(&mut self) -> Result<Option<Bytes>, FrameError> {
        let Some(length) = self.0.first_chunk::<LENGTH_BYTES>() else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        if length > MAX_FRAME_BYTES {
            return Err(FrameError::TooLong(length));
        }
        if self.0.len() < LENGTH_BYTES + length {
            return Ok(None);
        }
        self.0.advance(LENGTH_BYTES);
        Ok(Some(self.0.split_to(length).freeze()))
    }

    pub fn release_if_empty(&mut self) {
        if self.0.is_empty() {
            self.0 = BytesMut::new();
        }
    }
}

/// Frames waiting to be sent, back to back, so that one write carries them all.
#[derive(Default)]
pub(crate) struct Outbox(BytesMut);

impl Outbox {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a frame of the messages that `fill` writes.
    pub fn push(&mut self, fill: impl FnOnce(&mut Self)) {
        let start = self.0.len();
        self.0.put_u32(0);
        fill(self);
        let length =
            u32::try_from(self.0.len() - start - LENGTH_BYTES).expect("senders check a frame's size");
        self.0[start..start + LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
    }

    pub fn put_message(&mut self, message: &impl Message) {
        message.encode_length_delimited(&mut self.0).expect("the buffer grows");
    }

    pub fn put_encoded(&mut self, message: &[u8]) {
        prost::encode_length_delimiter(message.len(), &mut self.0).expect("the buffer grows");
        self.0.extend_from_slice(message);
    }

    /// Adds bytes that belong to no frame.
    pub fn put_unframed(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub fn poll_flush(&mut self, stream: &mut TcpStream, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.0.is_empty() {
            ready!(tokio_util::io::poll_write_buf(Pin::new(&mut *stream), context, &mut self.0))?;
        }
        Poll::Ready(Ok(()))
    }

    pub fn release_if_empty(&mut self) {
        if self.0.is_empty() {
            self.0 = BytesMut::new();
        }
    }
}

/// Takes the next message off the front of `frame`.
pub(crate) fn take_message<M: Message + Default>(frame: &mut Bytes) -> Result<M, FrameError> {
    Ok(M::decode_length_delimited(frame)?)
}

/// The one message left in `frame`, still encoded.
pub(crate) fn last_message(mut frame: Bytes) -> Result<Bytes, FrameError> {
    let length = prost::decode_length_delimiter(&mut frame)?;
    if length == frame.len() { Ok(frame) } else { Err(FrameError::Length) }
}
