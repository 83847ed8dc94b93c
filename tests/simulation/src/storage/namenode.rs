//! The NameNode's real state, with a journal in memory and the least that elects an active.

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use staddle_namenode::{
    blocks::BlockManager,
    edits::{CallKey, Record},
    ledger::Ledger,
    namespace::Namespace,
    ops::{Fault, Outcome, Reading, Request, User, Writing},
    state::State,
};
use staddle_proto::{ClusterIdentity, Epoch, TxId};

use super::cluster::{Cluster, POOL, SETTINGS};
use crate::engine::{Machine, Process, Simulator, millis};

/// How long a call that may soon succeed is tried again.
const HOLD: Duration = Duration::from_secs(10);

/// Only the writer of the highest epoch can commit.
#[derive(Default)]
pub struct Journal {
    epoch: Epoch,
    records: Vec<Vec<u8>>,
    /// Another takes over once this one is dead or gone.
    pub leader: Option<Process>,
}

pub struct NameHost {
    pub machine: Machine,
    node: RefCell<OnceCell<Rc<NameNode>>>,
}

impl NameHost {
    pub fn new(sim: &Simulator) -> Self {
        Self { machine: Machine::new(sim), node: RefCell::default() }
    }

    /// Its latest process, which may be dead.
    pub fn node(&self) -> Rc<NameNode> {
        self.node.borrow().get().expect("every NameNode starts with the cluster").clone()
    }
}

pub struct NameNode {
    pub process: Process,
    pub state: RefCell<State>,
    /// Set while it believes that it is the active.
    pub epoch: Cell<Option<Epoch>>,
    /// Until this true time it reads no edits, unless it takes over.
    pub lags_until: Cell<Duration>,
    uncommitted: RefCell<Vec<Vec<u8>>>,
    is_working: Cell<bool>,
    user: Arc<User>,
}

impl Cluster {
    pub fn start_namenode(self: &Rc<Self>, index: usize) {
        let (host, permissions) = (&self.name_hosts[index], &SETTINGS.namenode.permissions);
        let process = Process::start(&host.machine, &format!("nn{index}"));
        let node = Rc::new(NameNode {
            state: RefCell::new(self.load_state(&process)),
            epoch: Cell::default(),
            lags_until: Cell::default(),
            uncommitted: RefCell::default(),
            is_working: Cell::default(),
            user: Arc::new(User::new(&permissions.superuser, Vec::new(), permissions)),
            process,
        });
        host.node.replace(node.clone().into());
        node.process.spawn(node.clone().run(self.clone()));
    }

    /// As from an image of any age.
    fn load_state(&self, process: &Process) -> State {
        let mut ledger = Ledger::new(Namespace::new(&SETTINGS.namenode.permissions.superuser, "supergroup"));
        let records = &self.journal.borrow().records;
        for record in &records[..self.sim().number(0..records.len() as u64 + 1) as usize] {
            ledger.apply(ledger.txid.next(), &decode(record));
            ledger.namespace.drain_block_changes(|_, _| {});
        }
        let identity = ClusterIdentity { cluster_id: "cluster".into(), block_pool_id: POOL.into() };
        State::new(ledger, identity, SETTINGS.namenode.clone(), SETTINGS.blocks.clone(), process.now())
    }

    /// The one that can commit.
    pub fn active(&self) -> Option<Rc<NameNode>> {
        let epoch = Some(self.journal.borrow().epoch);
        self.name_hosts
            .iter()
            .map(NameHost::node)
            .find(|node| node.process.is_alive() && node.epoch.get() == epoch)
    }

    /// Makes a change that recognizes a resend by itself.
    pub async fn change<T: 'static>(
        self: &Rc<Self>,
        client: &Process,
        work: impl Fn(&mut Writing<'_>) -> Outcome<T> + 'static,
    ) -> Outcome<T> {
        self.call(client, None, Rc::new(move |tx| tx.check_writable().and_then(|()| work(tx)))).await
    }

    /// Makes a change that takes effect once. `again` answers a resend of one that did.
    pub async fn change_once<T: 'static>(
        self: &Rc<Self>,
        client: &Process,
        work: impl Fn(&mut Writing<'_>) -> Outcome<T> + 'static,
        again: impl Fn(Reading<'_>) -> Outcome<T> + 'static,
    ) -> Outcome<T> {
        let once = move |tx: &mut Writing<'_>| match tx.was_applied()? {
            true => again(tx.read()),
            false => tx.check_writable().and_then(|()| work(tx)),
        };
        let key = CallKey { client: u128::from(self.next_number()).to_le_bytes(), id: 0 };
        self.call(client, Some(key), Rc::new(once)).await
    }

    /// Makes a call that safe mode allows.
    pub async fn ask<T: 'static>(
        self: &Rc<Self>,
        client: &Process,
        work: impl Fn(&mut Writing<'_>) -> Outcome<T> + 'static,
    ) -> Outcome<T> {
        self.call(client, None, Rc::new(work)).await
    }

    /// Goes from one NameNode to the other until an active answers.
    async fn call<T: 'static>(
        self: &Rc<Self>,
        client: &Process,
        key: Option<CallKey>,
        work: Work<T>,
    ) -> Outcome<T> {
        let mut index =
            self.name_hosts.iter().position(|host| host.node().epoch.get().is_some()).unwrap_or(0);
        let mut deadline = None;
        loop {
            let (cluster, node, work) = (self.clone(), self.name_hosts[index].node(), work.clone());
            let answer = client.call(&node.process.clone(), async move {
                let outcome = node.write(&cluster, key, |tx| work(tx))?;
                node.settle(&cluster).await.map(|_| outcome)
            });
            match answer.await {
                Ok(Some(Err(Fault::NotYet(..))))
                    if client.now() < *deadline.get_or_insert(client.now() + HOLD) => {}
                Ok(Some(outcome)) => return outcome,
                Ok(None) | Err(_) => index = 1 - index,
            }
            client.sleep(self.sim().span(50..1_000)).await;
        }
    }
}

type Work<T> = Rc<dyn Fn(&mut Writing<'_>) -> Outcome<T>>;

fn decode(mut bytes: &[u8]) -> Record<'_> {
    Record::decode(&mut bytes).expect("the journal holds what was encoded")
}

impl NameNode {
    async fn run(self: Rc<Self>, cluster: Rc<Cluster>) {
        let sim = cluster.sim();
        loop {
            let is_vacant = !cluster.journal.borrow().leader.as_ref().is_some_and(Process::is_alive);
            if let Some(epoch) = self.epoch.get() {
                self.maintain(&cluster, |tx| tx.expire_leases());
                // It may be a while before a deposed active finds out.
                if (is_vacant || cluster.journal.borrow().epoch > epoch) && sim.chance(0.2) {
                    self.step_down(&cluster);
                }
            } else if is_vacant {
                self.take_over(&cluster);
            } else if sim.now() >= self.lags_until.get() {
                self.catch_up(&cluster);
            }
            self.with_blocks(|blocks, _| blocks.tick(self.process.now()));
            self.process.sleep(sim.span(500..1_900)).await;
        }
    }

    fn catch_up(&self, cluster: &Cluster) {
        let state = &mut *self.state.borrow_mut();
        for record in &cluster.journal.borrow().records[state.ledger.txid.0 as usize..] {
            state.apply(state.ledger.txid.next(), &decode(record));
        }
    }

    fn take_over(&self, cluster: &Cluster) {
        self.catch_up(cluster);
        let journal = &mut *cluster.journal.borrow_mut();
        (journal.epoch, journal.leader) = (journal.epoch.next(), Some(self.process.clone()));
        self.epoch.set(Some(journal.epoch));
        self.state.borrow_mut().activate(journal.epoch, self.process.now());
        self.process.note("NameNode: took over");
    }

    fn step_down(&self, cluster: &Cluster) {
        self.epoch.set(None);
        self.state.borrow_mut().blocks.deactivate();
        self.process.note("NameNode: stepped down");
        if !self.uncommitted.take().is_empty() {
            self.process.note("NameNode: rebuilt, holding uncommitted edits");
            self.state.replace(cluster.load_state(&self.process));
        }
    }

    /// Commits every edit applied so far, unless another has taken over.
    pub async fn settle(&self, cluster: &Cluster) -> Option<Epoch> {
        let epoch = self.epoch.get()?;
        self.process.sleep(cluster.disk_time()).await;
        self.epoch.get().filter(|&now| now == epoch)?;
        if cluster.journal.borrow().epoch > epoch {
            self.step_down(cluster);
            return None;
        }
        cluster.journal.borrow_mut().records.append(&mut self.uncommitted.borrow_mut());
        Some(epoch)
    }

    /// Runs a change of the NameNode's own, if it is the active and can write.
    pub fn maintain(self: &Rc<Self>, cluster: &Rc<Cluster>, work: impl FnOnce(&mut Writing<'_>)) {
        self.write(cluster, None, |tx| tx.check_writable().map(|()| work(tx)));
        if !self.uncommitted.borrow().is_empty() {
            let (node, cluster) = (self.clone(), cluster.clone());
            self.process.spawn(async move { _ = node.settle(&cluster).await });
        }
    }

    fn write<T>(
        self: &Rc<Self>,
        cluster: &Cluster,
        call: Option<CallKey>,
        work: impl FnOnce(&mut Writing<'_>) -> T,
    ) -> Option<T> {
        self.epoch.get()?;
        let state = &mut *self.state.borrow_mut();
        let last = Cell::<TxId>::new(state.ledger.txid);
        let log = |record: &Record<'_>| {
            self.process.trace(format_args!("{:?}", record.edit));
            record.encode(self.uncommitted.borrow_mut().push_mut(Vec::new()));
            last.update(TxId::next);
            last.get()
        };
        let request = &Request { call, ..Request::new(self.user.clone()) };
        let (now, time) = (self.process.now(), cluster.sim().now().as_millis() as i64);
        let done = work(&mut Writing { state, request, now, time, checked_tree: None, log: &log });
        self.announce_work(&state.blocks);
        Some(done)
    }

    pub fn with_blocks<T>(self: &Rc<Self>, work: impl FnOnce(&mut BlockManager, &Namespace) -> T) -> T {
        let state = &mut *self.state.borrow_mut();
        let done = work(&mut state.blocks, &state.ledger.namespace);
        self.announce_work(&state.blocks);
        done
    }

    fn announce_work(self: &Rc<Self>, blocks: &BlockManager) {
        if blocks.has_work() && !self.is_working.replace(true) {
            let node = self.clone();
            self.process.spawn(async move {
                node.process.sleep(millis(node.process.sim().number(1..20))).await;
                node.is_working.set(false);
                node.with_blocks(|blocks, namespace| blocks.work(namespace, node.process.now()));
            });
        }
    }
}
