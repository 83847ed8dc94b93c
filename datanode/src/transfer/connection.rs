//! One data transfer socket, on which a thread blocks.

use std::{
    io::{self, Read},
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
use staddle_proto::{hadoop::BlockOpResponseProto, packet::parse_delimited};
use staddle_security::transfer::{ClientHandshake, Layer, Sealer};

use super::{
    Outlet, TransferError,
    inbox::{Inbox, Parser},
};

/// How long a peer has to read the news of a failure.
pub const LINGER: Duration = Duration::from_secs(5);

pub struct Connection {
    pub inbox: Inbox,
    pub outlet: Outlet,
}

impl Connection {
    pub fn new(socket: TcpStream, inbox: Inbox, sealer: Option<Sealer>) -> Self {
        Self { inbox, outlet: Outlet::new(Arc::new(socket), sealer) }
    }

    pub fn connect(host: &str, port: u16, timeout: Duration) -> io::Result<Self> {
        let mut socket = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in (host.trim_matches(['[', ']']), port).to_socket_addrs()? {
            socket = socket.or_else(|_: io::Error| TcpStream::connect_timeout(&address, timeout));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        let connection = Self::new(socket, Inbox::default(), None);
        connection.set_timeout(timeout).map(|()| connection)
    }

    /// No single read or write waits longer than this.
    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket().set_read_timeout(Some(timeout))?;
        self.socket().set_write_timeout(Some(timeout))
    }

    /// For a connection that this DataNode has just opened.
    pub fn shake_hands(&mut self, handshake: ClientHandshake) -> Result<(), TransferError> {
        self.send(&handshake.opening())?;
        let (response, proof) = handshake.respond(&self.receive(parse_delimited)?)?;
        self.send(&response)?;
        if let Some(Layer { sealer, opener }) = proof.verify(&self.receive(parse_delimited)?)? {
            self.outlet = Outlet::new(self.socket().clone(), Some(sealer));
            self.inbox.open_with(opener)?;
        }
        Ok(())
    }

    pub fn socket(&self) -> &Arc<TcpStream> {
        &self.outlet.socket
    }

    /// Waits for more bytes, and takes as many as there are and fit.
    pub fn fill(&mut self) -> io::Result<()> {
        let mut socket = &*self.outlet.socket;
        self.inbox.fill(|room| {
            loop {
                match socket.read(room) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                    read => return read,
                }
            }
        })
    }

    /// Waits for the next frame.
    pub fn receive<T>(&mut self, parse: impl Parser<T>) -> Result<T, TransferError> {
        loop {
            match self.inbox.take(&parse)? {
                Some(frame) => return Ok(frame),
                None => self.fill()?,
            }
        }
    }

    /// Whether the peer sends anything, or closes, within `time`.
    pub fn has_more_within(&self, time: Duration) -> io::Result<bool> {
        let deadline = Instant::now() + time;
        Ok(!self.inbox.is_empty() || wait([(self, PollFlags::IN)], deadline)?[0])
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        self.outlet.send(bytes)
    }

    /// Lets the kernel hold `bytes` back, to share a segment with what is sent next. The outlet must be plain.
    pub fn send_before_more(&self, bytes: &[u8]) -> io::Result<()> {
        assert!(self.outlet.is_plain());
        let flags = SendFlags::MORE | SendFlags::NOSIGNAL;
        let sent = retry_on_intr(|| rustix::net::send(self.socket(), bytes, flags))?;
        self.send(&bytes[sent..])
    }

    /// Replies to a request. The status is `SUCCESS` unless `response` has another.
    pub fn respond(&self, response: &BlockOpResponseProto) -> io::Result<()> {
        self.send(&response.encode_length_delimited_to_vec())
    }

    /// Sends the news of a failure, and discards what the peer sends until it closes. Closing on unread bytes
    /// would reset the connection, and the peer would blame this DataNode before it had read who is at fault.
    pub fn part_with(&mut self, news: &[u8]) {
        if self.send(news).is_err() {
            return;
        }
        _ = self.socket().shutdown(Shutdown::Write);
        let deadline = Instant::now() + LINGER;
        while Instant::now() < deadline
            && wait([(self, PollFlags::IN)], deadline).is_ok_and(|[ready]| ready)
            && self.fill().is_ok()
        {
            self.inbox.consume(self.inbox.received().len());
        }
    }
}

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
