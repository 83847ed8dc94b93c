//! Connections to DataNodes that are between requests. Using one again spares both ends a handshake, and the
//! DataNode a thread's start.

use std::{collections::VecDeque, io, time::Duration};

use parking_lot::Mutex;
use tokio::{net::TcpStream, time::Instant};

const MAX_IDLE_SOCKETS: usize = 64;
/// DataNodes wait four seconds by default.
const MAX_IDLE_TIME: Duration = Duration::from_secs(3);

/// By address, oldest first.
#[derive(Default)]
pub(crate) struct IdleSockets(Mutex<VecDeque<(String, Instant, TcpStream)>>);

impl IdleSockets {
    /// The newest one to `address`, unless it is known to be closed, as Apache's DataNodes close after a write.
    pub fn take(&self, address: &str) -> Option<TcpStream> {
        let mut idle = self.0.lock();
        while idle.pop_front_if(|(_, since, _)| since.elapsed() > MAX_IDLE_TIME).is_some() {}
        let newest = idle.iter().rposition(|(other, ..)| other == address)?;
        let (.., socket) = idle.remove(newest)?;
        socket
            .try_read(&mut [0])
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            .then_some(socket)
    }

    pub fn keep(&self, address: String, socket: TcpStream) {
        let mut idle = self.0.lock();
        if idle.len() == MAX_IDLE_SOCKETS {
            idle.pop_front();
        }
        idle.push_back((address, Instant::now(), socket));
    }
}
