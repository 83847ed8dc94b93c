//! A NameNode's process, and the task that changes its role.

use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    rc::Rc,
    sync::atomic::AtomicU64,
};

use staddle_journalnode::{Batch, FollowError, Refusal, Writer, cores::SealedBatch};
use staddle_namenode::{
    guarded::{Guarded, Role},
    ha::{Phase, Replay},
    ledger::Ledger,
    state::State,
};
use staddle_proto::{ClusterIdentity, TxId};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{
    Sabotage,
    checkpoints::encode,
    cluster::{Cluster, DEFAULTS, NameHost, empty_ledger},
    journal::{Journal, insist},
    rule,
};
use crate::engine::{Process, Sender, millis};

const COMMIT_PATIENCE: std::time::Duration = millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Active,
    Standby,
}

type Done = Sender<Result<(), String>>;

pub struct NameNode {
    pub process: Process,
    pub cluster: Rc<Cluster>,
    pub index: usize,
    pub guarded: RefCell<Guarded>,
    pub phase: RefCell<Phase>,
    pub shown: AtomicU64,
    /// A ZKFC sends one order at a time.
    orders: UnboundedSender<(Target, Done)>,
}

struct Roles {
    node: Rc<NameNode>,
    journal: Rc<Journal>,
    orders: UnboundedReceiver<(Target, Done)>,
    favorite: Cell<usize>,
}

/// Why the state in memory is of no more use.
enum Outdated {
    PurgedAfter(TxId),
    Uncommitted,
}

impl NameNode {
    pub fn start(cluster: &Rc<Cluster>, index: usize) {
        let host = &cluster.name_hosts[index];
        let (process, (orders, received)) = (Process::start(&host.machine, &host.name), unbounded_channel());
        let node = Rc::new(Self {
            guarded: RefCell::new(unsettled(empty_ledger(), &process)),
            process: process.clone(),
            cluster: cluster.clone(),
            index,
            phase: RefCell::new(Phase::Starting("starting".into())),
            shown: AtomicU64::new(0),
            orders,
        });
        host.namenode.set(node.clone());
        process.spawn(async move {
            let journal = Rc::new(node.join_cluster().await);
            node.process.spawn(node.clone().make_checkpoints(journal.clone()));
            let favorite = Cell::new(index);
            Roles { node, journal, orders: received, favorite }.run().await;
        });
    }

    pub fn host(&self) -> &NameHost {
        &self.cluster.name_hosts[self.index]
    }

    pub fn applied(&self) -> TxId {
        self.guarded.borrow().state.ledger.txid
    }

    pub fn is_active(&self) -> bool {
        self.process.is_alive() && *self.phase.borrow() == Phase::Active
    }

    /// The role of a NameNode that is fit to be active, or why it is not, or why the check failed.
    pub fn health(&self) -> Result<Result<staddle_zkfc::Role, String>, String> {
        if let Some(Err(refusal @ Refusal::NoQuorum(_))) =
            self.guarded.borrow().role.writer().map(Writer::admit)
        {
            return Err(refusal.to_string());
        }
        Ok(match *self.phase.borrow() {
            Phase::Active => Ok(staddle_zkfc::Role::Active),
            Phase::Standby => Ok(staddle_zkfc::Role::Standby),
            Phase::Starting(_) | Phase::Observer => Err("is starting, or an observer".into()),
        })
    }

    pub async fn obey(self: Rc<Self>, target: Target, done: Done) {
        match (&*self.phase.borrow(), target) {
            (Phase::Starting(_) | Phase::Observer, Target::Standby) => done.send(Ok(())),
            (Phase::Starting(_) | Phase::Observer, Target::Active) => {
                done.send(Err("is not a standby".into()))
            }
            _ => drop(self.orders.send((target, done))),
        }
    }

    async fn join_cluster(&self) -> Journal {
        let own = self.host().cluster.get();
        let first_image = own.is_none().then(|| encode(&empty_ledger().freeze()));
        let journal = insist(&self.process, || {
            Journal::open(&self.process, &self.cluster, &self.host().listed, first_image.as_ref())
        })
        .await;
        self.host().cluster.set(Some(journal.identity.token));
        self.cluster.oracle.borrow_mut().cluster_found(journal.identity.token);
        journal
    }

    fn enter(&self, phase: Phase) {
        self.process.trace(format_args!("{phase:?} at txid {}", self.applied()));
        self.phase.replace(phase);
    }

    fn check_state(&self) {
        self.cluster.oracle.borrow().check_state(self.process.name(), &self.guarded.borrow().state.ledger);
    }
}

fn unsettled(ledger: Ledger, process: &Process) -> Guarded {
    let (settings, blocks) = DEFAULTS.clone();
    let state = State::new(ledger, ClusterIdentity::default(), settings, blocks, process.now());
    Guarded { state, role: Role::Unsettled }
}

impl Roles {
    async fn run(mut self) {
        let (node, mut useless_up_to) = (self.node.clone(), None);
        loop {
            let ledger = node.load_image(&self.journal, useless_up_to).await;
            node.guarded.replace(unsettled(ledger, &node.process));
            node.check_state();
            let Err(outdated) = self.serve().await;
            let (event, after) = match outdated {
                Outdated::PurgedAfter(txid) => ("NameNode: rebuilt, being behind the purge", Some(txid)),
                Outdated::Uncommitted => ("NameNode: rebuilt, holding uncommitted edits", None),
            };
            node.process.note(event);
            node.enter(Phase::Starting("rebuilding".into()));
            node.guarded.replace(unsettled(empty_ledger(), &node.process));
            useless_up_to = after;
        }
    }

    async fn serve(&mut self) -> Result<Infallible, Outdated> {
        let process = self.node.process.clone();
        loop {
            let committed = insist(&process, || self.journal.committed()).await;
            if self.catch_up(committed, || process.sleep(COMMIT_PATIENCE)).await? {
                break;
            }
            process.note("NameNode: asked for the commit again");
        }
        loop {
            let observes = self.node.cluster.observer == Some(self.node.index);
            let (role, phase) =
                if observes { (Role::Observer, Phase::Observer) } else { (Role::Standby, Phase::Standby) };
            self.node.guarded.borrow_mut().role = role;
            self.node.enter(phase);
            self.node.check_state();
            let writer = self.stand_by().await?;
            self.lead(writer).await?;
        }
    }

    async fn stand_by(&mut self) -> Result<Writer, Outdated> {
        loop {
            tokio::select! {
                biased;
                Some((target, done)) = self.orders.recv() => match target {
                    Target::Standby => done.send(Ok(())),
                    Target::Active if done.is_abandoned() => {}
                    Target::Active => {
                        let taken = self.take_over().await?;
                        done.send(taken.as_ref().map(drop).map_err(Clone::clone));
                        match taken {
                            Ok(writer) => return Ok(writer),
                            Err(_) => self.node.process.note("takeover: failed"),
                        }
                    }
                },
                batches = self.journal.follow(self.node.applied(), &self.favorite) => self.apply(batches)?,
            }
        }
    }

    async fn take_over(&self) -> Result<Result<Writer, String>, Outdated> {
        let (node, process) = (&self.node, &self.node.process);
        let writer = match self.journal.become_writer().await {
            Ok(writer) => writer,
            Err(error) => return Ok(Err(error.to_string())),
        };
        if node.applied() >= writer.start() {
            let detail =
                format!("a writer starts at txid {}, and has applied {}", writer.start(), node.applied());
            process.sim().violate(rule::DURABILITY, detail);
        }
        self.catch_up(writer.start(), || writer.fenced()).await?;
        if !node.guarded.borrow_mut().activate(&writer, process.now()) {
            return Ok(Err("another NameNode took over meanwhile".into()));
        }
        node.enter(Phase::Active);
        process.note("takeover: succeeded");
        Ok(Ok(writer))
    }

    async fn lead(&mut self, writer: Writer) -> Result<(), Outdated> {
        let node = &self.node;
        let done = loop {
            tokio::select! {
                biased;
                () = writer.fenced() => break None,
                Some((target, done)) = self.orders.recv() => match target {
                    Target::Active => done.send(Ok(())),
                    Target::Standby => break Some(done),
                },
            }
        };
        node.enter(Phase::Standby);
        node.guarded.borrow_mut().step_down();
        node.process.note(if done.is_some() { "active: stepped down" } else { "active: fenced" });
        if let Some(done) = done {
            writer.release_before(node.process.sleep(node.cluster.journal_settings.quorum_timeout)).await;
            done.send(Ok(()));
        }
        let must_rebuild = node.guarded.borrow().must_rebuild_after(&writer);
        if must_rebuild && !node.cluster.lacks(Sabotage::Rebuild) {
            Err(Outdated::Uncommitted)
        } else {
            Ok(())
        }
    }

    async fn catch_up<F: Future>(&self, target: TxId, give_up: impl Fn() -> F) -> Result<bool, Outdated> {
        while self.node.applied() < target {
            tokio::select! {
                biased;
                batches = self.journal.follow(self.node.applied(), &self.favorite) => self.apply(batches)?,
                _ = give_up() => return Ok(false),
            }
        }
        Ok(true)
    }

    fn apply(&self, batches: Result<Vec<SealedBatch>, FollowError>) -> Result<(), Outdated> {
        let node = &self.node;
        for batch in batches.map_err(|FollowError::Purged| Outdated::PurgedAfter(node.applied()))? {
            node.cluster.oracle.borrow().followed(node.process.name(), &batch);
            let (batch, state) = (Batch::from(batch), &mut node.guarded.borrow_mut().state);
            let mut replay = Replay::new(&batch);
            while !replay.advance(state).expect("a committed batch can be replayed") {}
        }
        node.reclaim_now_and_then();
        node.check_state();
        Ok(())
    }
}

impl NameNode {
    /// So each NameNode has its inodes in other slots, and its images hold other garbage.
    pub fn reclaim_now_and_then(&self) {
        if self.process.sim().chance(0.3) {
            self.guarded.borrow_mut().state.reclaim();
        }
    }
}
