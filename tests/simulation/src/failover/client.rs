//! A client: it makes random calls on a few shared paths, and resends each under its call id until a NameNode
//! answers it.

use std::{rc::Rc, sync::Arc, time::Duration};

use staddle_namenode::{
    edits::CallKey,
    ops::{Request, User},
};
use staddle_proto::{InodeId, TxId};
use staddle_rpc::{CallError, exception};
use tokio::sync::oneshot;

use super::{
    calls::{Call, Reply, Value},
    cluster::{Cluster, DEFAULTS, SUPERUSER},
};
use crate::engine::{Machine, Process, millis};

/// After one of these, a client tries another NameNode.
const REFUSALS: [&str; 4] =
    [exception::STANDBY, exception::RETRIABLE, exception::OBSERVER_RETRY_ON_ACTIVE, exception::SAFE_MODE];

struct Client {
    process: Process,
    cluster: Rc<Cluster>,
    name: Rc<str>,
    user: Arc<User>,
    key: CallKey,
    patience: Duration,
    /// The NameNode that it takes for the active.
    target: usize,
    state_id: TxId,
    /// The newest state that any of its answers was read from.
    newest_seen: TxId,
    open_file: Option<InodeId>,
}

/// The result comes once the client has made a change after the faults stopped.
pub fn start(cluster: &Rc<Cluster>, index: u8) -> oneshot::Receiver<()> {
    let (sim, name) = (cluster.sim(), format!("client{index}"));
    let process = Process::start(&Machine::new(sim), &name);
    // Each client has a shard of the retry cache to itself, so no hash map's order reaches an image.
    let mut key = CallKey { client: [0; 16], id: 0 };
    key.client[0] = index;
    let mut client = Client {
        process: process.clone(),
        cluster: cluster.clone(),
        name: name.into(),
        user: Arc::new(User::new(SUPERUSER, Vec::new(), &DEFAULTS.0.permissions)),
        key,
        patience: millis(*sim.pick(&[100, 300, 1_000])),
        target: 0,
        state_id: TxId(0),
        newest_seen: TxId(0),
        open_file: None,
    };
    let (served, result) = oneshot::channel();
    process.spawn(async move {
        client.run().await;
        served.send(()).expect("the world waits for it");
    });
    result
}

impl Client {
    async fn run(&mut self) {
        let sim = self.cluster.sim().clone();
        while !self.cluster.faults_stopped.get() {
            self.process.sleep(sim.span(if sim.chance(0.5) { 0..3 } else { 0..200 })).await;
            let call = self.choose_call();
            self.make(call).await;
        }
        let last = self.make(Call::SetTimes("/".into(), 1)).await;
        assert_eq!(last, Some(Value::Changed), "the superuser may always set the root's times");
    }

    fn choose_call(&mut self) -> Call {
        let sim = self.cluster.sim();
        // An edit with the long name spans sectors.
        let name = || match sim.number(0..12) {
            0 => format!("/{}", "long".repeat(60)),
            number => ["/a", "/b", "/c"][number as usize % 3].into(),
        };
        let path = || (0..sim.number(1..3)).map(|_| name()).collect();
        if let Some(file) = self.open_file.take_if(|_| sim.chance(0.5)) {
            return Call::Complete(file);
        }
        let (root, (snapshot, other)) =
            (String::from(*sim.pick(&["/a", "/b"])), *sim.pick(&[("s", "t"), ("t", "s")]));
        match sim.number(0..27) {
            0..2 => Call::Mkdirs(path()),
            2..5 => Call::Create { path: path(), overwrite: sim.chance(0.7) },
            5..7 => Call::Rename(path(), path()),
            7..9 => Call::Delete(path()),
            9 => match (path(), sim.number(0..0o4000) as usize) {
                (path, mode @ ..0o1000) => Call::SetPermission(path, mode as u32),
                (path, number @ ..0o2000) => Call::ModifyAcl(path, number),
                (path, number @ ..0o3000) => Call::SetXAttr(path, number),
                (path, number) => Call::SetStoragePolicy(path, number),
            },
            10 => Call::SetOwner(path(), if sim.chance(0.5) { "ann" } else { "bob" }),
            11 => Call::SetTimes(path(), sim.number(0..1 << 40) as i64),
            12 => Call::SetReplication(path(), sim.number(1..5) as u32),
            13..17 => Call::Status(path()),
            17..19 => Call::List(path()),
            19 => Call::SetQuota(name(), *sim.pick(&[-1, 2, 9])),
            20 => Call::AllowSnapshot(root, sim.chance(0.9)),
            21 | 22 => Call::CreateSnapshot(root, snapshot),
            23 => Call::RenameSnapshot(root, snapshot, other),
            24 => Call::DeleteSnapshot(root, snapshot),
            25 => Call::List(format!("{root}/.snapshot/{snapshot}")),
            _ => Call::Sync,
        }
    }

    /// `None` if the call failed for good.
    async fn make(&mut self, call: Call) -> Option<Value> {
        self.key.id += 1;
        let (call, sim) = (Rc::new(call), self.cluster.sim().clone());
        let mut observer = self.cluster.observer.filter(|_| call.is_read() && !matches!(*call, Call::Sync));
        let mut sends = 0;
        let reply = loop {
            if let Some(reply) = self.send(observer.unwrap_or(self.target), &call, sends as u32).await {
                break reply;
            }
            sends += 1;
            if observer.take().is_none() {
                sim.count("call: resent");
                self.target = (self.target + 1) % self.cluster.name_hosts.len();
                self.process.sleep(sim.span(0..(10 * sends).min(150))).await;
            }
        };
        sim.count(match reply.is_observers {
            true => "call: read from an observer",
            false if call.is_read() => "call: read from the active",
            false => "call: change answered",
        });
        match (&*call, &reply.result) {
            (Call::DeleteSnapshot(..), Ok(_)) => sim.count("call: deleted a snapshot"),
            (_, Err(CallError::Remote(error))) if error.class == exception::NAME_QUOTA_EXCEEDED => {
                sim.count("call: refused for a quota")
            }
            _ => {}
        }
        self.state_id = self.state_id.max(reply.state_id);
        self.newest_seen = self.newest_seen.max(reply.rests_on);
        if let Ok(Value::Created(file)) = reply.result {
            self.open_file = Some(file);
        }
        reply.result.ok()
    }

    /// `None` if the call is to be sent elsewhere.
    async fn send(&self, target: usize, call: &Rc<Call>, retry_count: u32) -> Option<Reply> {
        let namenode = self.cluster.name_hosts[target].namenode.get();
        let seen = self.cluster.observer.map(|_| self.state_id).filter(|_| !matches!(**call, Call::Sync));
        let request = Request { call: Some(self.key), retry_count, seen, ..Request::new(self.user.clone()) };
        let committed = self.cluster.oracle.borrow().committed();
        let answer = self
            .process
            .call(&namenode.process, namenode.clone().serve(call.clone(), self.name.clone(), request));
        let reply = self.process.timeout(self.patience, answer).await?.ok()??;
        self.process.trace(format_args!(
            "call {} to nn{target}, {call:?}: {:?} at txid {}",
            self.key.id, reply.result, reply.rests_on
        ));
        match &reply.result {
            Ok(_) => {}
            Err(CallError::Remote(error)) if !REFUSALS.contains(&&*error.class) => {}
            Err(CallError::Remote(error)) => {
                match &*error.class {
                    exception::OBSERVER_RETRY_ON_ACTIVE => {
                        self.process.note("call: too new for the observer")
                    }
                    exception::SAFE_MODE => self.process.note("call: refused for full disks"),
                    _ => {}
                }
                return None;
            }
            Err(_) => {
                self.process.note("call: left in doubt");
                return None;
            }
        }
        let at_least = if reply.is_observers { self.newest_seen } else { committed };
        self.cluster.oracle.borrow().answered(self.key, call, &reply, at_least);
        Some(reply)
    }
}
