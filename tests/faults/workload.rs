//! Concurrent clients that record a history.
//!
//! Some look for the active as Hadoop's client does, and resend under the same call id. One more for each NameNode
//! reads from that one alone, whatever its role, so that a deposed NameNode gets every chance to answer.

use std::{
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use staddle_config::login_name;
use staddle_rpc::{CallTag, Connection, RpcError, exception, protocol};
use tokio::{
    runtime::Runtime,
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{
    history::{Answer, Call, Event, NAMES},
    wire,
};

const WRITERS: usize = 5;
const CALLS_PER_DIRECTORY: u64 = 200;
/// Each open call doubles the checker's work, so it counts as this many toward a new directory.
const OPEN_CALL_WEIGHT: u64 = 60;
const CHANCE_TO_GIVE_UP: f64 = 0.03;

pub struct Workload {
    pub shared: Arc<Shared>,
    clients: Vec<JoinHandle<()>>,
}

#[derive(Default)]
pub struct Shared {
    namenodes: Vec<String>,
    pub history: Mutex<Vec<Event>>,
    pub resends: AtomicU64,
    /// The NameNode that last acknowledged a change.
    pub active: AtomicUsize,
    /// When the newest call began that is known to have been journaled.
    pub newest_change: AtomicI64,
    clock: AtomicI64,
    progress: AtomicU64,
    stopping: AtomicBool,
}

impl Workload {
    pub fn start(runtime: &Runtime, namenodes: Vec<String>, seed: u64) -> Self {
        let (mut random, readers) = (StdRng::seed_from_u64(seed), 0..namenodes.len());
        let shared = Arc::new(Shared { namenodes, ..Shared::default() });
        let mut client = |namenode| Client {
            shared: shared.clone(),
            random: StdRng::seed_from_u64(random.random()),
            namenode,
            connections: vec![None; shared.namenodes.len()],
        };
        let mut clients: Vec<_> = (0..WRITERS).map(|_| runtime.spawn(client(0).write())).collect();
        clients.extend(readers.map(|namenode| runtime.spawn(client(namenode).read())));
        Self { shared, clients }
    }

    /// A client ends early only by failing.
    pub fn has_failed(&self) -> bool {
        self.clients.iter().any(JoinHandle::is_finished)
    }

    pub fn stop(&mut self, runtime: &Runtime) {
        self.shared.stopping.store(true, SeqCst);
        self.clients.drain(..).for_each(|client| runtime.block_on(client).unwrap());
    }
}

impl Shared {
    pub fn tick(&self) -> i64 {
        self.clock.fetch_add(1, SeqCst)
    }

    pub fn directory(&self) -> u64 {
        self.progress.load(SeqCst) / CALLS_PER_DIRECTORY
    }

    pub fn record(&self, directory: u64, call: Call, began: i64, answer: Option<Answer>) {
        let ended = answer.map(|answer| (self.tick(), answer));
        // A read that got no answer tells nothing and changes nothing.
        if ended.is_some() || !call.is_read() {
            self.history.lock().unwrap().push(Event { directory, call, began, ended });
        }
    }
}

pub fn random_call(random: &mut StdRng, unique: u64) -> Call {
    let (name, mode) = (random.random_range(0..NAMES), random.random_range(0..0o1000));
    match random.random_range(0..12) {
        0..2 => Call::Mkdirs { name, mode },
        2 => Call::Create { name, mode },
        3..5 => Call::Delete { name },
        5..7 => Call::Rename { from: name, to: (name + random.random_range(1..NAMES)) % NAMES },
        7..9 => Call::SetTimes { name, time: unique },
        9 => Call::SetPermission { name, mode },
        10 => Call::GetFileInfo { name },
        _ => Call::List,
    }
}

struct Client {
    shared: Arc<Shared>,
    random: StdRng,
    namenode: usize,
    connections: Vec<Option<Connection>>,
}

impl Client {
    async fn write(mut self) {
        while self.pause(10).await {
            let (directory, began) = (self.shared.directory(), self.shared.tick());
            let call = random_call(&mut self.random, began as u64);
            let answer = self.insist(directory, call).await;
            self.shared.record(directory, call, began, answer);
            self.shared.progress.fetch_add(answer.map_or(OPEN_CALL_WEIGHT, |_| 1), SeqCst);
            // Unlike mkdirs, these answer so only after an edit.
            if answer == Some(Answer::Done) && !matches!(call, Call::Mkdirs { .. }) {
                self.shared.active.store(self.namenode, SeqCst);
                self.shared.newest_change.fetch_max(began, SeqCst);
            }
        }
    }

    async fn insist(&mut self, directory: u64, call: Call) -> Option<Answer> {
        let mut tag = CallTag::fresh();
        loop {
            let is_in_doubt = match self.attempt(tag, directory, call).await {
                Ok(answer) => return Some(answer),
                Err(RpcError::Remote(_)) => false,
                Err(RpcError::Io(error)) => error.kind() != io::ErrorKind::NotConnected,
            };
            if is_in_doubt {
                tag = tag.resent();
                self.shared.resends.fetch_add(1, SeqCst);
                self.connections[self.namenode] = None;
            }
            self.namenode = (self.namenode + 1) % self.shared.namenodes.len();
            if (is_in_doubt && self.random.random_bool(CHANCE_TO_GIVE_UP)) || !self.pause(40).await {
                return None;
            }
        }
    }

    /// Keeps its connection through timeouts, so that reads wait in a frozen NameNode's socket when it thaws.
    async fn read(mut self) {
        while self.pause(40).await {
            let (directory, began) = (self.shared.directory(), self.shared.tick());
            let answer = self.attempt(CallTag::fresh(), directory, Call::List).await.ok();
            self.shared.record(directory, Call::List, began, answer);
        }
    }

    /// Fails with `NotConnected` if the call was not sent.
    async fn attempt(&mut self, tag: CallTag, directory: u64, call: Call) -> Result<Answer, RpcError> {
        let limit = Duration::from_millis(self.random.random_range(150..800));
        let (address, connection) =
            (&self.shared.namenodes[self.namenode], &mut self.connections[self.namenode]);
        if connection.as_ref().is_none_or(Connection::is_closed) {
            let opened = timeout(limit, Connection::open(address, protocol::CLIENT, &login_name())).await;
            *connection = opened.ok().and_then(Result::ok);
        }
        let connection = connection.as_ref().ok_or(io::Error::from(io::ErrorKind::NotConnected))?;
        match timeout(limit, wire::send(connection, tag, directory, call)).await.map_err(io::Error::from)? {
            Err(RpcError::Remote(error))
                if ![exception::STANDBY, exception::RETRIABLE].contains(&&*error.class) =>
            {
                panic!("{address} answered {call:?} in /{directory} with {error:?}")
            }
            outcome => outcome,
        }
    }

    /// False once the clients are to stop.
    async fn pause(&mut self, most_millis: u64) -> bool {
        sleep(Duration::from_millis(self.random.random_range(0..most_millis))).await;
        !self.shared.stopping.load(SeqCst)
    }
}
