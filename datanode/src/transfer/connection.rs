//! One data transfer socket, and the bytes that have been received on it but not yet used.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpStream, ToSocketAddrs},
    sync::Arc,
    time::{Duration, Instant},
};

use prost::Message;
use rustix::{
    event::{PollFd, PollFlags, Timespec},
    io::retry_on_intr,
    net::SendFlags,
};
use staddle_proto::{hadoop::BlockOpResponseProto, packet::FrameError};

use super::TransferError;

const FIRST_BUFFER_BYTES: usize = 8 << 10;
/// The buffer grows to this while reads fill it, and beyond only for a frame whose bytes are arriving.
const STREAMING_BUFFER_BYTES: usize = 512 << 10;
/// How long a peer has to read the news of a failure.
const LINGER: Duration = Duration::from_secs(5);

pub struct Connection {
    socket: Arc<TcpStream>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Connection {
    /// No single read or write waits longer than `timeout`.
    pub fn new(socket: Arc<TcpStream>, timeout: Duration) -> io::Result<Self> {
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        Ok(Self { socket, buffer: vec![0; FIRST_BUFFER_BYTES], start: 0, end: 0 })
    }

    pub fn connect(host: &str, port: u16, timeout: Duration) -> io::Result<Self> {
        let mut socket = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in (host.trim_matches(['[', ']']), port).to_socket_addrs()? {
            socket = socket.or_else(|_: io::Error| TcpStream::connect_timeout(&address, timeout));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        Self::new(Arc::new(socket), timeout)
    }

    pub fn socket(&self) -> &Arc<TcpStream> {
        &self.socket
    }

    pub fn shared_socket(&self) -> Arc<TcpStream> {
        self.socket.clone()
    }

    pub fn into_socket(self) -> Arc<TcpStream> {
        self.socket
    }

    pub fn received(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Waits for more bytes, and takes as many as there are and fit.
    pub fn fill(&mut self) -> io::Result<()> {
        let size = self.buffer.len();
        let was_full = self.end == size;
        if was_full || self.start == self.end {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == size || (was_full && size < STREAMING_BUFFER_BYTES) {
            self.buffer.resize(2 * size, 0);
        }
        loop {
            match (&*self.socket).read(&mut self.buffer[self.end..]) {
                Ok(0) => {
                    return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"));
                }
                Ok(bytes) => {
                    self.end += bytes;
                    return Ok(());
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// The next frame, if all of it has been received.
    pub fn take<T>(&mut self, parse: impl Parser<T>) -> Result<Option<T>, FrameError> {
        let Some((frame, bytes)) = parse(self.received())? else { return Ok(None) };
        self.consume(bytes);
        Ok(Some(frame))
    }

    /// Waits for the next frame.
    pub fn receive<T>(&mut self, parse: impl Parser<T>) -> Result<T, TransferError> {
        loop {
            match self.take(&parse)? {
                Some(frame) => return Ok(frame),
                None => self.fill()?,
            }
        }
    }

    /// Whether the peer sends anything, or closes, within `time`.
    pub fn has_more_within(&self, time: Duration) -> io::Result<bool> {
        let deadline = Instant::now() + time;
        Ok(!self.received().is_empty() || wait([(self, PollFlags::IN)], deadline)?[0])
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        (&*self.socket).write_all(bytes)
    }

    /// Lets the kernel hold `bytes` back, to share a segment with what is sent next.
    pub fn send_before_more(&self, bytes: &[u8]) -> io::Result<()> {
        let flags = SendFlags::MORE | SendFlags::NOSIGNAL;
        let sent = retry_on_intr(|| rustix::net::send(self.socket(), bytes, flags))?;
        self.send(&bytes[sent..])
    }

    /// Replies to a request. The status is `SUCCESS` unless `response` has another.
    pub fn respond(&self, response: &BlockOpResponseProto) -> io::Result<()> {
        self.send(&response.encode_length_delimited_to_vec())
    }

    pub fn send_failure(&self, error: &TransferError) -> io::Result<()> {
        let first_bad_link = match error {
            TransferError::Downstream { link, .. } => Some(link.clone()),
            _ => None,
        };
        let (status, message) = (error.status(), Some(error.to_string()));
        self.respond(&BlockOpResponseProto {
            status: status.into(),
            first_bad_link,
            message,
            ..Default::default()
        })
    }

    /// Discards what the peer sends until it closes. Closing on unread bytes would reset the connection, and
    /// the peer would blame this DataNode before it had read who is at fault.
    pub fn linger(&mut self) {
        _ = self.socket.shutdown(Shutdown::Write);
        let deadline = Instant::now() + LINGER;
        while Instant::now() < deadline
            && wait([(self, PollFlags::IN)], deadline).is_ok_and(|[ready]| ready)
            && self.fill().is_ok()
        {
            self.start = self.end;
        }
    }
}

/// One of `staddle_proto::packet`'s `parse` functions.
pub trait Parser<T>: Fn(&[u8]) -> Result<Option<(T, usize)>, FrameError> {}

impl<T, F: Fn(&[u8]) -> Result<Option<(T, usize)>, FrameError>> Parser<T> for F {}

/// Waits until some connection is ready for its events, or has failed, or `deadline` has passed.
pub fn wait<const N: usize>(
    wanted: [(&Connection, PollFlags); N],
    deadline: Instant,
) -> io::Result<[bool; N]> {
    let mut sockets = wanted.map(|(connection, events)| PollFd::new(connection.socket(), events));
    retry_on_intr(|| {
        let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
        rustix::event::poll(&mut sockets, left.as_ref())
    })?;
    Ok(sockets.map(|socket| !socket.revents().is_empty()))
}
