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
use staddle_security::sasl::SaslError;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

/// Hadoop's default for `ipc.maximum.data.length` and `ipc.maximum.response.length`.
pub const MAX_FRAME_BYTES: usize = 128 << 20;

/// Before the other side has proved itself. A ticket from Active Directory can have 64 KiB.
pub(crate) const MAX_HANDSHAKE_FRAME_BYTES: usize = 128 << 10;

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
/// A connection that has calls in progress keeps a buffer up to this size for the next.
pub(crate) const MAX_KEPT_BUFFER_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FrameError {
    #[error("a frame of {length} bytes is over the limit of {limit}")]
    TooLong { length: usize, limit: usize },
    #[error("a message's length does not fit its frame")]
    Length,
    #[error(transparent)]
    Malformed(#[from] prost::DecodeError),
    #[error(transparent)]
    Header(#[from] Malformed),
    #[error("a frame lacks the protection that was agreed")]
    Unprotected,
    #[error(transparent)]
    Sasl(#[from] SaslError),
}

/// Bytes received and not yet parsed.
#[derive(Default)]
pub(crate) struct Inbox {
    bytes: BytesMut,
    /// The most that the buffer has held. That memory stays taken when the frames in it are gone.
    peak: usize,
}

impl Inbox {
    /// Reads once. The end of the stream is an error.
    pub fn poll_fill(&mut self, stream: &mut TcpStream, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // Waiting first lets an idle connection go without a buffer.
        ready!(stream.poll_read_ready(context))?;
        self.poll_read(stream, context)
    }

    /// The same for any stream, which then has a buffer even while it is idle.
    pub fn poll_read(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        if self.bytes.capacity() - self.bytes.len() < MIN_READ_BYTES {
            self.bytes.reserve(READ_BUFFER_BYTES);
        }
        let count = ready!(tokio_util::io::poll_read_buf(Pin::new(stream), context, &mut self.bytes))?;
        self.peak = self.peak.max(self.bytes.len());
        Poll::Ready(match count {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "closed by the other side")),
            _ => Ok(()),
        })
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.peak = self.peak.max(self.bytes.len());
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The next frame, if all of it has arrived.
    #[inline]
    pub fn next_frame(&mut self) -> Result<Option<Bytes>, FrameError> {
        self.next_frame_within(MAX_FRAME_BYTES)
    }

    #[inline]
    pub fn next_frame_within(&mut self, limit: usize) -> Result<Option<Bytes>, FrameError> {
        let Some(length) = declared_length(&self.bytes) else { return Ok(None) };
        if length > limit {
            return Err(FrameError::TooLong { length, limit });
        }
        if self.bytes.len() < LENGTH_BYTES + length {
            return Ok(None);
        }
        self.bytes.advance(LENGTH_BYTES);
        Ok(Some(self.bytes.split_to(length).freeze()))
    }

    /// The next frames that have arrived whole, as far as the first that has not.
    pub fn upcoming(&self) -> Upcoming<'_> {
        Upcoming { frames: &self.bytes, left: Upcoming::MAX_CALLS }
    }

    pub fn held_bytes(&self) -> usize {
        self.peak
    }

    /// Gives up a buffer that is mostly unused, unless it is small and more calls are expected.
    pub fn shrink(&mut self, expects_more: bool) {
        let is_wasteful = self.bytes.len() < MIN_READ_BYTES.max(self.peak / 2);
        if is_wasteful && (!expects_more || self.peak > MAX_KEPT_BUFFER_BYTES) {
            *self = Self { bytes: BytesMut::from(&self.bytes[..]), peak: self.bytes.len() };
        }
    }
}

#[inline]
fn declared_length(frames: &[u8]) -> Option<usize> {
    frames.first_chunk::<LENGTH_BYTES>().map(|length| u32::from_be_bytes(*length) as usize)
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

    /// Removes every frame, and gives them to `take` in runs of at most `max_bytes`. A longer frame is a run by itself.
    pub fn drain_runs<E>(
        &mut self,
        max_bytes: usize,
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut rest = &self.bytes[self.sent..];
        while !rest.is_empty() {
            let mut end = 0;
            while let Some(length) = declared_length(&rest[end..]).map(|length| LENGTH_BYTES + length)
                && (end == 0 || end + length <= max_bytes)
            {
                end += length;
            }
            let run;
            (run, rest) = rest.split_at(end);
            take(run)?;
        }
        self.bytes.clear();
        self.sent = 0;
        Ok(())
    }

    pub fn into_unsent(mut self) -> Vec<u8> {
        self.bytes.split_off(self.sent)
    }

    pub fn poll_flush(
        &mut self,
        stream: &mut (impl AsyncWrite + Unpin),
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while !self.is_empty() {
            self.sent += ready!(Pin::new(&mut *stream).poll_write(context, &self.bytes[self.sent..]))?;
            // So no byte is moved more often than one is sent.
            if self.sent >= self.len() {
                self.bytes.drain(..self.sent);
                self.sent = 0;
            }
        }
        Pin::new(stream).poll_flush(context)
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// Gives up an empty buffer, unless it is small and more replies are expected.
    pub fn shrink(&mut self, expects_more: bool) {
        if self.is_empty() && (!expects_more || self.held_bytes() > MAX_KEPT_BUFFER_BYTES) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_end_between_frames() {
        let mut outbox = Outbox::default();
        for length in [6, 6, 6, 46, 6] {
            outbox.push(|frame| frame.put_unframed(&vec![0; length]));
        }
        let mut runs = Vec::new();
        let note = |run: &[u8]| {
            runs.push(run.len());
            Ok::<_, ()>(())
        };
        outbox.drain_runs(25, note).unwrap();
        assert_eq!((runs, outbox.len()), (vec![20, 10, 50, 10], 0));
    }

    #[test]
    fn the_start_of_a_frame_does_not_keep_the_buffer_of_a_large_one() {
        let mut inbox = Inbox::default();
        inbox.extend(&[&(1_u32 << 20).to_be_bytes()[..], &vec![0; 1 << 20], &[0, 0, 0, 2, 7]].concat());
        inbox.next_frame().unwrap().unwrap();
        assert!(inbox.held_bytes() > 1 << 20);
        inbox.shrink(true);
        assert_eq!((inbox.held_bytes(), inbox.bytes.capacity()), (5, 5));
        inbox.extend(&[8]);
        assert_eq!(inbox.next_frame().unwrap().unwrap(), [7, 8][..]);
    }
}
