//! What an operator can change or set off in a running DataNode, for the parts that obey it.

use std::{
    collections::HashMap,
    net::{Shutdown, TcpStream},
    os::fd::{AsRawFd, RawFd},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use staddle_config::Nameservice;
use tokio::sync::{broadcast, watch};

/// A stream that falls further behind reports, whichever NameNodes were named.
const MAX_QUEUED_REPORT_REQUESTS: usize = 16;

pub struct Controls {
    pub nameservice: watch::Sender<Nameservice>,
    pub heartbeat_interval: watch::Sender<Duration>,
    /// The address of each NameNode that is to get a block report.
    pub report_requests: broadcast::Sender<String>,
    /// Where the writes in progress come from.
    writers: Mutex<HashMap<RawFd, Arc<TcpStream>>>,
}

/// A write can be evicted until this is dropped.
pub struct Evictable<'a>(&'a Controls, RawFd);

impl Controls {
    pub fn new(nameservice: Nameservice, heartbeat_interval: Duration) -> Self {
        Self {
            nameservice: watch::Sender::new(nameservice),
            heartbeat_interval: watch::Sender::new(heartbeat_interval),
            report_requests: broadcast::Sender::new(MAX_QUEUED_REPORT_REQUESTS),
            writers: Mutex::default(),
        }
    }

    pub fn enrol_writer(&self, upstream: Arc<TcpStream>) -> Evictable<'_> {
        let key = upstream.as_raw_fd();
        self.writers.lock().insert(key, upstream);
        Evictable(self, key)
    }

    /// Breaks each write's connection, so that its client goes on without this DataNode. Returns how many.
    pub fn evict_writers(&self) -> usize {
        self.writers.lock().values().filter(|socket| socket.shutdown(Shutdown::Both).is_ok()).count()
    }
}

impl Drop for Evictable<'_> {
    fn drop(&mut self) {
        self.0.writers.lock().remove(&self.1);
    }
}
