//! The sending half of a connection, which seals what it sends if a handshake has agreed on that.

use std::{
    io::{self, Write},
    net::TcpStream,
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use rustix::net::SendFlags;
use staddle_security::transfer::Sealer;

/// Sealed at a time: little enough to be in the cache still when it is sent.
const PIECE_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Outlet {
    pub socket: Arc<TcpStream>,
    /// Held from sealing to sending, since the two must keep one order.
    sealer: Option<Arc<Mutex<Sealing>>>,
}

/// With a buffer for its output.
type Sealing = (Sealer, Vec<u8>);

impl Outlet {
    pub fn new(socket: Arc<TcpStream>, sealer: Option<Sealer>) -> Self {
        Self { socket, sealer: sealer.map(|sealer| Arc::new(Mutex::new((sealer, Vec::new())))) }
    }

    /// Whether bytes may go to the socket as they are.
    pub fn is_plain(&self) -> bool {
        self.sealer.is_none()
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        self.send_with(bytes, |piece| (&*self.socket).write_all(piece))
    }

    /// `write` must put the whole of each piece on the socket.
    pub fn send_with<E: From<io::Error>>(
        &self,
        bytes: &[u8],
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(sealer) = &self.sealer else { return write(bytes) };
        let (sealer, sealed) = &mut *sealer.lock();
        bytes.chunks(PIECE_BYTES).try_for_each(|piece| {
            sealed.clear();
            sealer.seal(piece, sealed)?;
            write(sealed)
        })
    }

    /// Tries to send a few last bytes from another thread. One small send cannot interleave with those of the
    /// connection's own thread, for which this waits until `deadline` at most.
    pub fn interject(&self, bytes: &[u8], deadline: Instant) {
        let send = |bytes: &[u8]| {
            _ = rustix::net::send(&*self.socket, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        };
        let Some(sealer) = &self.sealer else { return send(bytes) };
        let mut sealed = Vec::new();
        if let Some(mut held) = sealer.try_lock_until(deadline)
            && held.0.seal(bytes, &mut sealed).is_ok()
        {
            send(&sealed);
        }
    }
}
