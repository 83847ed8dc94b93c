//! Connections to DataNodes that are between requests. Using one again spares both ends a handshake, and the
//! DataNode a thread's start.

use std::{collections::VecDeque, io, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::datanode::Link;

const MAX_IDLE_SOCKETS: usize = 64;
/// DataNodes wait four seconds by default.
const MAX_IDLE_TIME: Duration = Duration::from_secs(3);

/// Oldest first.
#[derive(Default)]
pub(crate) struct IdleLinks(Mutex<VecDeque<(Instant, Link)>>);

impl IdleLinks {
    /// The newest one to `address`, unless it is known to be closed, as Apache's DataNodes close after a write.
    pub fn take(&self, address: &str) -> Option<Link> {
        let mut idle = self.0.lock();
        while idle.pop_front_if(|(since, _)| since.elapsed() > MAX_IDLE_TIME).is_some() {}
        let newest = idle.iter().rposition(|(_, link)| link.address == address)?;
        let (_, link) = idle.remove(newest)?;
        link.stream
            .try_read(&mut [0])
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            .then_some(link)
    }

    pub fn keep(&self, link: Link) {
        let mut idle = self.0.lock();
        if idle.len() == MAX_IDLE_SOCKETS {
            idle.pop_front();
        }
        idle.push_back((Instant::now(), link));
    }
}
