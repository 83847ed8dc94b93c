//! Hadoop RPC's framing, the same in both directions: a 32-bit length, then messages that each
//! start with their own length. Memory is taken as bytes arrive, never for a declared length.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::Message;
use staddle_proto::{
    Wire,
    fields::{Fields, Malformed},
};
use tokio::{io::AsyncWrite, net::TcpStream};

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
const FIRST_WRITE_BUFFER_BYTES: usize = 4 << 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FrameError {
    #[error("a frame of {0} bytes is over the limit of {MAX_FRAME_BYTES}")]
    TooLong(usize),
    #[error("a message's length does not fit its frame")]
    Length,
    #[error(transparent)]
    Malformed(#[from] prost::DecodeError),
    #[error(transparent)]
    Header(#[from] Malformed),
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

    /// The next frames that have arrived whole, as far as the first that has not.
    pub fn upcoming(&self) -> Upcoming<'_> {
        Upcoming { frames: &self.0, left: Upcoming::MAX_CALLS }
    }

    pub fn release_if_empty(&mut self) {
        if self.0.is_empty() {
            self.0 = BytesMut::new();
        }
    }
}

/// The encoded arguments of a few calls that have been received, and not yet parsed or checked.
pub struct Upcoming<'a> {
    frames: &'a [u8],
    left: usize,
}

impl Upcoming<'_> {
    pub(crate) const MAX_CALLS: usize = 16;
}

impl<'a> Iterator for Upcoming<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.left = self.left.checked_sub(1)?;
        let (length, rest) = self.frames.split_first_chunk::<LENGTH_BYTES>()?;
        let mut frame;
        (frame, self.frames) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        // They follow the two headers.
        std::iter::from_fn(|| Fields::delimited(&mut frame).ok()).nth(2).map(|Fields(arguments)| arguments)
    }
}

/// Frames waiting to be sent, back to back, so that one write carries them all.
#[derive(Default)]
pub(crate) struct Outbox {
    bytes: Vec<u8>,
    sent: usize,
}

impl Outbox {
    pub fn len(&self) -> usize {
        self.bytes.len() - self.sent
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds a frame of the messages that `fill` writes.
    #[inline]
    pub fn push(&mut self, fill: impl FnOnce(&mut Self)) {
        if self.bytes.capacity() == 0 {
            self.bytes.reserve(FIRST_WRITE_BUFFER_BYTES);
        }
        let start = self.bytes.len();
        self.bytes.put_u32(0);
        fill(self);
        let length =
            u32::try_from(self.bytes.len() - start - LENGTH_BYTES).expect("senders check a frame's size");
        self.bytes[start..start + LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
    }

    pub fn put_message(&mut self, message: &impl Message) {
        message.encode_length_delimited(&mut self.bytes).expect("the buffer grows");
    }

    #[inline]
    pub fn put_fields(&mut self, fill: impl FnOnce(&mut Wire)) {
        Wire::delimited(&mut self.bytes, fill);
    }

    pub fn put_encoded(&mut self, message: &[u8]) {
        prost::encode_length_delimiter(message.len(), &mut self.bytes).expect("the buffer grows");
        self.bytes.extend_from_slice(message);
    }

    /// Adds bytes that belong to no frame.
    pub fn put_unframed(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn poll_flush(&mut self, stream: &mut TcpStream, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.is_empty() {
            self.sent += ready!(Pin::new(&mut *stream).poll_write(context, &self.bytes[self.sent..]))?;
            // So no byte is moved more often than one is sent.
            if self.sent >= self.len() {
                self.bytes.drain(..self.sent);
                self.sent = 0;
            }
        }
        Poll::Ready(Ok(()))
    }

    pub fn release_if_empty(&mut self) {
        if self.is_empty() {
            *self = Self::default();
        }
    }
}

/// Takes the next message off the front of `frame`.
pub(crate) fn take_message<M: Message + Default>(frame: &mut Bytes) -> Result<M, FrameError> {
    Ok(M::decode_length_delimited(frame)?)
}

/// The one message left in `frame`, still encoded.
#[inline]
pub(crate) fn last_message(mut frame: Bytes) -> Result<Bytes, FrameError> {
    let mut rest = &frame[..];
    match Fields::delimited(&mut rest) {
        Ok(Fields(message)) if rest.is_empty() => frame.advance(frame.len() - message.len()),
        _ => return Err(FrameError::Length),
    }
    Ok(frame)
}
