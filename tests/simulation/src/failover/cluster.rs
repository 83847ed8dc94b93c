//! The machines, their settings, and starting and stopping what runs on them.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use staddle_config::{BlockSettings, Config, JournalSettings, NameNodeSettings};
use staddle_disk::SimulatedDisk;
use staddle_namenode::{ledger::Ledger, namespace::Namespace};
use staddle_proto::TxId;

use super::{Sabotage, journalnode::JournalNode, namenode::NameNode, oracle::Oracle, zkfc::Zkfc};
use crate::engine::{Machine, Process, Simulator, millis};

pub const SUPERUSER: &str = "hdfs";

/// Reading a configuration takes too long to do for each seed.
pub static DEFAULTS: LazyLock<(Arc<NameNodeSettings>, BlockSettings)> = LazyLock::new(|| {
    let config = Config::from_pairs([("dfs.permissions.enabled", "true")]);
    let mut settings = NameNodeSettings::from_config(&config).expect("the defaults are valid");
    settings.permissions.superuser = SUPERUSER.into();
    (Arc::new(settings), BlockSettings::from_config(&config).expect("the defaults are valid"))
});

pub fn empty_ledger() -> Ledger {
    Ledger::new(Namespace::new(SUPERUSER, "supergroup"))
}

pub struct Cluster {
    pub world: Process,
    pub journal_hosts: Vec<JournalHost>,
    /// How many of those the journal is meant to have. The rest wait to be added.
    pub journal_size: Cell<usize>,
    pub name_hosts: Vec<NameHost>,
    pub oracle: RefCell<Oracle>,
    pub journal_settings: JournalSettings,
    pub lock_lease: Duration,
    pub checkpoint_edits: u64,
    /// The NameNode that starts as an observer.
    pub observer: Option<usize>,
    pub faults_stopped: Cell<bool>,
    sabotage: Option<Sabotage>,
}

pub struct JournalHost {
    pub address: String,
    pub machine: Machine,
    pub disk: RefCell<SimulatedDisk>,
    /// Its log or manifest has damage that it may not have noticed.
    pub unchecked: Cell<bool>,
    /// The id that it takes if its disk is empty.
    pub next_id: Cell<u64>,
    pub node: Latest<JournalNode>,
}

pub struct NameHost {
    pub name: String,
    pub machine: Machine,
    /// With the time at which each was stored.
    pub images: RefCell<BTreeMap<TxId, (Bytes, Duration)>>,
    /// The token of the cluster that its directory serves.
    pub cluster: Cell<Option<u64>>,
    /// How many JournalNodes its configuration lists.
    pub listed: Rc<Cell<usize>>,
    pub full_until: Cell<Duration>,
    pub namenode: Latest<NameNode>,
    pub zkfc: Latest<Zkfc>,
}

/// The daemon that was started last at one address. It may be dead.
pub struct Latest<T>(RefCell<Option<Rc<T>>>);

impl<T> Latest<T> {
    fn none() -> Self {
        Self(RefCell::new(None))
    }

    pub fn get(&self) -> Rc<T> {
        self.0.borrow().clone().expect("every daemon is started with the cluster")
    }

    pub fn set(&self, daemon: Rc<T>) {
        self.0.replace(Some(daemon));
    }
}

impl Cluster {
    pub fn start(world: &Process, sabotage: Option<Sabotage>) -> Rc<Self> {
        let sim = world.sim();
        sim.set_latency(Duration::from_micros(*sim.pick(&[200, 2_000, 15_000])));
        let (journal_size, journalnodes) = *sim.pick(&[(3, 3), (3, 3), (3, 3), (3, 5), (5, 5)]);
        let namenodes = *sim.pick(&[2, 3]);
        let journal_host = |index| JournalHost {
            address: format!("jn{index}"),
            machine: Machine::new(sim),
            disk: RefCell::new(new_disk(sabotage)),
            unchecked: Cell::new(false),
            next_id: Cell::new(sim.number(1..u64::MAX)),
            node: Latest::none(),
        };
        let name_host = |index| NameHost {
            name: format!("nn{index}"),
            machine: Machine::new(sim),
            images: RefCell::default(),
            cluster: Cell::new(None),
            listed: Rc::new(Cell::new(journal_size)),
            full_until: Cell::default(),
            namenode: Latest::none(),
            zkfc: Latest::none(),
        };
        let cluster = Rc::new(Self {
            world: world.clone(),
            journal_hosts: (0..journalnodes).map(journal_host).collect(),
            journal_size: Cell::new(journal_size),
            name_hosts: (0..namenodes).map(name_host).collect(),
            oracle: RefCell::new(Oracle::new(sim)),
            journal_settings: JournalSettings {
                quorum_timeout: millis(*sim.pick(&[500, 800, 2_000])),
                retained_bytes: *sim.pick(&[0, 8 << 10, 1 << 20]),
            },
            lock_lease: millis(*sim.pick(&[400, 600, 900])),
            checkpoint_edits: sim.number(5..30),
            observer: (namenodes == 3 && sim.chance(0.6)).then_some(2),
            faults_stopped: Cell::new(false),
            sabotage,
        });
        world.trace(format_args!(
            "{journal_size} of {journalnodes} JournalNodes, {namenodes} NameNodes, observer {:?}, {:?}, lock lease {:?}",
            cluster.observer, cluster.journal_settings, cluster.lock_lease
        ));
        (0..journalnodes).for_each(|index| JournalNode::start(&cluster, index));
        (0..namenodes).for_each(|index| NameNode::start(&cluster, index));
        (0..namenodes).for_each(|index| Zkfc::start(&cluster, index));
        let daemons = ForgetDaemons(cluster.clone());
        world.spawn(async move {
            let _until_the_run_ends = daemons;
            std::future::pending().await
        });
        cluster
    }

    pub fn sim(&self) -> &Simulator {
        self.world.sim()
    }

    pub fn lacks(&self, safeguard: Sabotage) -> bool {
        self.sabotage == Some(safeguard)
    }

    pub fn journal_hosts(&self) -> &[JournalHost] {
        &self.journal_hosts[..self.journal_size.get()]
    }

    pub fn journalnodes(&self) -> impl Iterator<Item = Rc<JournalNode>> {
        self.journal_hosts().iter().map(|host| host.node.get())
    }

    pub fn namenodes(&self) -> impl Iterator<Item = Rc<NameNode>> {
        self.name_hosts.iter().map(|host| host.namenode.get())
    }

    pub fn after(self: &Rc<Self>, delay: Duration, action: impl FnOnce(&Rc<Self>) + 'static) {
        let (cluster, delay) = (self.clone(), self.world.sleep(delay));
        self.world.spawn(async move {
            delay.await;
            action(&cluster);
        });
    }

    /// Kills a daemon, unless it is dead already, and has it started again.
    pub fn restart(
        self: &Rc<Self>,
        process: &Process,
        downtime: Duration,
        start: impl FnOnce(&Rc<Self>) + 'static,
    ) {
        if process.is_alive() {
            process.trace(format_args!("stops for {downtime:?}"));
            process.kill();
            self.after(downtime, start);
        }
    }

    pub fn restart_journalnode(self: &Rc<Self>, index: usize, loses_power: bool) {
        let (host, downtime) = (&self.journal_hosts[index], self.sim().span(0..500));
        if loses_power {
            host.machine.isolate(downtime);
            host.disk.borrow().lose_power(&mut *self.sim().random());
            self.sim().count("JournalNode: lost power");
        } else {
            host.disk.borrow().recover();
        }
        self.restart(&host.node.get().process, downtime, move |cluster| JournalNode::start(cluster, index));
    }

    pub fn empty_journalnode(self: &Rc<Self>, index: usize) {
        self.restart_journalnode(index, false);
        let host = &self.journal_hosts[index];
        host.disk.replace(new_disk(self.sabotage));
        self.renew_id(index);
    }

    pub fn renew_id(&self, index: usize) {
        if !self.lacks(Sabotage::EmptiedNode) {
            self.journal_hosts[index].next_id.set(self.sim().number(1..u64::MAX));
        }
    }
}

fn new_disk(sabotage: Option<Sabotage>) -> SimulatedDisk {
    let disk = SimulatedDisk::default();
    if sabotage == Some(Sabotage::Sync) {
        disk.ignore_later_syncs_of("edits_");
    }
    disk
}

/// The daemons hold the cluster that holds them, which would leak each seed's memory.
struct ForgetDaemons(Rc<Cluster>);

impl Drop for ForgetDaemons {
    fn drop(&mut self) {
        self.0.journal_hosts.iter().for_each(|host| drop(host.node.0.take()));
        self.0.name_hosts.iter().for_each(|host| drop((host.namenode.0.take(), host.zkfc.0.take())));
    }
}
