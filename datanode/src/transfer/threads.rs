//! The threads that transfers run on, bounded by `dfs.datanode.max.transfer.threads`. They are reused for a
//! few seconds, since starting one is a good part of the cost of a small block. When all are busy, a client that
//! has far more of them than a newcomer gives one up.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::{IpAddr, Shutdown, TcpStream},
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
/// A client with no more than one part in this many of the threads keeps them all.
const FAIR_SHARE: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Client {
    pub user: String,
    pub host: IpAddr,
}

/// The sockets being served, which are shut down to stop their threads. Each client's are in order of arrival.
type Sockets = HashMap<Client, BTreeMap<u64, Arc<TcpStream>>>;

pub struct Threads {
    /// Used for its blocking pool alone, so that transfers cannot exhaust the daemon's. Taken on drop.
    pool: Option<Runtime>,
    limit: AtomicUsize,
    /// Of `MAX_THREADS`.
    free: Arc<Semaphore>,
    sockets: Arc<Mutex<Sockets>>,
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

    /// `served` is absent for a copy that a NameNode has ordered.
    pub fn spawn(
        &self,
        served: Option<(Client, Arc<TcpStream>)>,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let (limit, client) = (self.limit(), served.as_ref().map(|(client, _)| client.clone()));
        let permit = self.free.clone().try_acquire_owned().ok();
        let permit = permit.filter(|_| self.busy() <= limit || self.take_from_greediest(client.as_ref()));
        let permit = permit.ok_or_else(|| {
            io::Error::other(format!("all {limit} of dfs.datanode.max.transfer.threads are busy"))
        })?;
        let (key, sockets) = (self.next_key.fetch_add(1, Ordering::Relaxed), self.sockets.clone());
        if let Some((client, socket)) = served {
            sockets.lock().entry(client).or_default().insert(key, socket);
        }
        self.pool.as_ref().expect("only drop takes it").spawn_blocking(move || {
            work();
            let socket = client.and_then(|client| remove(&mut sockets.lock(), &client, key));
            drop((socket, permit));
        });
        Ok(())
    }

    /// Breaks the connection that has least to lose, of a client with over twice the newcomer's. Says whether it did.
    fn take_from_greediest(&self, newcomer: Option<&Client>) -> bool {
        // A broken connection's thread can be stuck on a disk or on another DataNode.
        if self.busy() > 2 * self.limit() {
            return false;
        }
        let mut sockets = self.sockets.lock();
        let own = newcomer.and_then(|client| sockets.get(client)).map_or(0, BTreeMap::len);
        let allowed = (2 * own + 1).max(self.limit() / FAIR_SHARE);
        let greediest =
            sockets.values_mut().max_by_key(|held| held.len()).filter(|held| held.len() > allowed);
        greediest.and_then(BTreeMap::pop_last).map(|(_, socket)| socket.shutdown(Shutdown::Both)).is_some()
    }

    /// Breaks every connection, and waits for the transfers to end.
    pub async fn stop(&self) {
        for socket in self.sockets.lock().values().flat_map(BTreeMap::values) {
            _ = socket.shutdown(Shutdown::Both);
        }
        _ = self.free.acquire_many(MAX_THREADS as u32).await;
    }
}

fn remove(sockets: &mut Sockets, client: &Client, key: u64) -> Option<Arc<TcpStream>> {
    let held = sockets.get_mut(client)?;
    let socket = held.remove(&key);
    if held.is_empty() {
        sockets.remove(client);
    }
    socket
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.take() {
            pool.shutdown_background();
        }
    }
}
