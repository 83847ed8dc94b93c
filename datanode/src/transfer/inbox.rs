//! The bytes that a connection has received and not yet used. Its buffer grows only as bytes arrive.

use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering},
};

use staddle_proto::packet::FrameError;
use staddle_security::transfer::{Opened, Opener};

const FIRST_BUFFER_BYTES: usize = 8 << 10;
/// The buffer grows to this while reads fill it, and beyond only for a frame that needs it.
const STREAMING_BUFFER_BYTES: usize = 512 << 10;
/// For what all buffers together hold beyond that. Packets of an ordinary size never draw on it.
const MAX_OVERSIZE_BYTES: usize = 512 << 20;

static OVERSIZE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// One of `staddle_proto::packet`'s `parse` functions.
pub trait Parser<T>: Fn(&[u8]) -> Result<Option<(T, usize)>, FrameError> {}

impl<T, F: Fn(&[u8]) -> Result<Option<(T, usize)>, FrameError>> Parser<T> for F {}

#[derive(Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    /// The plain bytes lie between these two.
    start: usize,
    end: usize,
    /// The start of a SASL frame, which follows them.
    pending_bytes: usize,
    opener: Option<Opener>,
}

impl Inbox {
    pub fn received(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.end && self.pending_bytes == 0
    }

    pub fn capacity(&self) -> usize {
        self.buffer.len()
    }

    /// The next frame, if all of it has been received.
    pub fn take<T>(&mut self, parse: impl Parser<T>) -> Result<Option<T>, FrameError> {
        let Some((frame, bytes)) = parse(self.received())? else { return Ok(None) };
        self.consume(bytes);
        Ok(Some(frame))
    }

    /// Whatever has not been consumed, and all that follows, goes through `opener`.
    pub fn open_with(&mut self, opener: Opener) -> io::Result<()> {
        (self.opener, self.pending_bytes, self.end) = (Some(opener), self.end - self.start, self.start);
        self.take_in(0)
    }

    /// Calls `read` once, for as many bytes as fit. They need not complete a SASL frame.
    pub fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<()> {
        self.make_room()?;
        match read(&mut self.buffer[self.end + self.pending_bytes..])? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
            bytes => self.take_in(bytes),
        }
    }

    fn make_room(&mut self) -> io::Result<()> {
        let size = self.buffer.len();
        let was_full = self.end + self.pending_bytes == size;
        if self.start > 0 && (was_full || self.start == self.end) {
            self.buffer.copy_within(self.start..self.end + self.pending_bytes, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end + self.pending_bytes == size || (was_full && size < STREAMING_BUFFER_BYTES) {
            let grown = FIRST_BUFFER_BYTES.max(2 * size);
            if grown > STREAMING_BUFFER_BYTES {
                let draw = |drawn: usize| Some(drawn + size).filter(|total| *total <= MAX_OVERSIZE_BYTES);
                OVERSIZE_BYTES.try_update(Ordering::Relaxed, Ordering::Relaxed, draw).map_err(|_| {
                    let problem = format!("large packets already hold {} MiB", MAX_OVERSIZE_BYTES >> 20);
                    io::Error::new(io::ErrorKind::OutOfMemory, problem)
                })?;
            }
            self.buffer.resize(grown, 0);
        }
        Ok(())
    }

    fn take_in(&mut self, bytes: usize) -> io::Result<()> {
        let Opened { plain_bytes, pending_bytes } = match &mut self.opener {
            Some(opener) => opener.open(&mut self.buffer[self.end..][..self.pending_bytes + bytes])?,
            None => Opened { plain_bytes: bytes, pending_bytes: 0 },
        };
        (self.end, self.pending_bytes) = (self.end + plain_bytes, pending_bytes);
        Ok(())
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        if self.buffer.len() > STREAMING_BUFFER_BYTES {
            OVERSIZE_BYTES.fetch_sub(self.buffer.len() - STREAMING_BUFFER_BYTES, Ordering::Relaxed);
        }
    }
}
