//! The threads that transfers run on, bounded by `dfs.datanode.max.transfer.threads`. They are reused for a
//! few seconds, since starting one is a good part of the cost of a small block.

use std::{
    collections::HashMap,
    io,
    net::{Shutdown, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{
    runtime::{Builder, Runtime},
    sync::Semaphore,
};

/// Buffers are on the heap, so this is ample.
const STACK_BYTES: usize = 256 << 10;
/// The highest limit that can be set.
const MAX_THREADS: usize = 1 << 20;

pub struct Threads {
    /// Used for its blocking pool alone, so that transfers cannot exhaust the daemon's. Taken on drop.
    pool: Option<Runtime>,
    limit: AtomicUsize,
    /// Of `MAX_THREADS`.
    free: Arc<Semaphore>,
    /// The sockets being served, which are shut down to stop their threads.
    sockets: Arc<Mutex<HashMap<u64, Arc<TcpStream>>>>,
    next_key: AtomicU64,
}

impl Threads {
    pub fn new(limit: usize) -> io::Result<Self> {
        let mut pool = Builder::new_current_thread();
        let pool = pool
            .max_blocking_threads(MAX_THREADS)
            .thread_stack_size(STACK_BYTES)
            .thread_name("transfer")
            .build()?;
        let (limit, free) = (limit.into(), Semaphore::new(MAX_THREADS).into());
        Ok(Self { pool: Some(pool), limit, free, sockets: Arc::default(), next_key: 0.into() })
    }

    pub fn busy(&self) -> usize {
        MAX_THREADS - self.free.available_permits()
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Ordering::Relaxed)
    }

    /// Transfers beyond a lower limit run to their end.
    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Ordering::Relaxed);
    }

    pub fn spawn(
        &self,
        socket: Option<Arc<TcpStream>>,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let limit = self.limit();
        let permit = self.free.clone().try_acquire_owned().ok().filter(|_| self.busy() <= limit);
        let permit = permit.ok_or_else(|| {
            io::Error::other(format!("all {limit} of dfs.datanode.max.transfer.threads are busy"))
        })?;
        let (key, sockets) = (self.next_key.fetch_add(1, Ordering::Relaxed), self.sockets.clone());
        sockets.lock().extend(socket.map(|socket| (key, socket)));
        self.pool.as_ref().expect("only drop takes it").spawn_blocking(move || {
            work();
            let socket = sockets.lock().remove(&key);
            drop((socket, permit));
        });
        Ok(())
    }

    /// Breaks every connection, and waits for the transfers to end.
    pub async fn stop(&self) {
        for socket in self.sockets.lock().values() {
            _ = socket.shutdown(Shutdown::Both);
        }
        _ = self.free.acquire_many(MAX_THREADS as u32).await;
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.take() {
            pool.shutdown_background();
        }
    }
}
