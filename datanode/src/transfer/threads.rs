//! The threads that transfers run on, bounded by `dfs.datanode.max.transfer.threads`.

use std::{
    collections::HashMap,
    io,
    net::{Shutdown, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// Buffers are on the heap, so this is ample.
const STACK_BYTES: usize = 256 << 10;

pub struct Threads {
    limit: usize,
    free: Arc<Semaphore>,
    /// The sockets being served, which are shut down to stop their threads.
    sockets: Arc<Mutex<HashMap<u64, Arc<TcpStream>>>>,
    next_key: AtomicU64,
}

impl Threads {
    pub fn new(limit: usize) -> Self {
        Self { limit, free: Semaphore::new(limit).into(), sockets: Arc::default(), next_key: 0.into() }
    }

    pub fn busy(&self) -> usize {
        self.limit - self.free.available_permits()
    }

    pub fn spawn(
        &self,
        socket: Option<Arc<TcpStream>>,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let permit = self.free.clone().try_acquire_owned().map_err(|_| {
            io::Error::other(format!("all {} of dfs.datanode.max.transfer.threads are busy", self.limit))
        })?;
        let (key, sockets) = (self.next_key.fetch_add(1, Ordering::Relaxed), self.sockets.clone());
        sockets.lock().extend(socket.map(|socket| (key, socket)));
        let spawned = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            work();
            let socket = sockets.lock().remove(&key);
            drop((socket, permit));
        });
        spawned.map(drop).inspect_err(|_| drop(self.sockets.lock().remove(&key)))
    }

    /// Breaks every connection, and waits for the threads to end.
    pub async fn stop(&self) {
        for socket in self.sockets.lock().values() {
            _ = socket.shutdown(Shutdown::Both);
        }
        _ = self.free.acquire_many(self.limit as u32).await;
    }
}
