//! The machines of one run, and what is drawn once for it.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{Arc, LazyLock},
    time::Duration,
};

use staddle_config::{BlockSettings, Config, DataNodeSettings, NameNodeSettings};

use super::{
    Sabotage,
    datanode::{DataHost, DataNode},
    namenode::{Journal, NameHost},
    oracle::Oracle,
};
use crate::engine::{Machine, Process, Simulator, millis};

pub const BLOCK_BYTES: u64 = 2_048;
pub const POOL: &str = "pool";
/// The share of runs that last long enough for a DataNode to be declared dead, and for a lease to expire.
const LONG_RUN_CHANCE: f64 = 0.15;

pub struct Settings {
    pub namenode: Arc<NameNodeSettings>,
    pub blocks: BlockSettings,
    pub datanode: DataNodeSettings,
}

/// The defaults, but for the size of a block.
pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let config = Config::from_pairs([("dfs.namenode.fs-limits.min-block-size", "512")]);
    Settings {
        namenode: Arc::new(NameNodeSettings::from_config(&config).expect("the defaults are valid")),
        blocks: BlockSettings::from_config(&config).expect("the defaults are valid"),
        datanode: DataNodeSettings::from_config(&config).expect("the defaults are valid"),
    }
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Busy,
    /// Clients start nothing, so that a long wait costs little.
    Lull,
    Healing,
}

pub struct Cluster {
    pub world: Process,
    pub data_hosts: Vec<DataHost>,
    pub name_hosts: [NameHost; 2],
    pub journal: RefCell<Journal>,
    pub writers: RefCell<Vec<Process>>,
    pub oracle: Oracle,
    pub sabotage: Option<Sabotage>,
    pub phase: Cell<Phase>,
    pub is_long: bool,
    pub has_lost_disk: Cell<bool>,
    disk_millis: u64,
    last_number: Cell<u32>,
}

impl Cluster {
    pub fn start(world: Process, sabotage: Option<Sabotage>) -> Rc<Self> {
        let sim = &world.sim().clone();
        sim.set_latency(millis(*sim.pick(&[1, 20, 150])));
        let cluster = Rc::new(Self {
            data_hosts: (0..sim.number(3..6)).map(|_| DataHost::new(sim)).collect(),
            name_hosts: [NameHost::new(sim), NameHost::new(sim)],
            journal: RefCell::default(),
            writers: RefCell::default(),
            oracle: Oracle::new(sim),
            sabotage,
            phase: Cell::new(Phase::Busy),
            is_long: sim.chance(LONG_RUN_CHANCE),
            disk_millis: *sim.pick(&[1, 20, 150]),
            has_lost_disk: Cell::new(false),
            last_number: Cell::new(0),
            world,
        });
        (0..cluster.name_hosts.len()).for_each(|index| cluster.start_namenode(index));
        (0..cluster.data_hosts.len()).for_each(|index| cluster.start_datanode(index));
        cluster
    }

    pub fn sim(&self) -> &Simulator {
        self.world.sim()
    }

    /// For names and ids that must never repeat.
    pub fn next_number(&self) -> u32 {
        self.last_number.update(|last| last + 1);
        self.last_number.get()
    }

    pub fn disk_time(&self) -> Duration {
        self.sim().span(0..self.disk_millis)
    }

    /// Its latest process, which may be dead. A DataNode's port is its machine's number.
    pub fn datanode(&self, port: u32) -> Rc<DataNode> {
        self.data_hosts[port as usize].node()
    }

    pub fn datanodes(&self) -> impl Iterator<Item = Rc<DataNode>> {
        self.data_hosts.iter().map(DataHost::node)
    }

    pub fn start_client(&self, name: &str) -> Process {
        Process::start(&Machine::new(self.sim()), name)
    }

    /// Waits between two actions of a client. False once there are to be no more.
    pub async fn think(&self, client: &Process) -> bool {
        client.sleep(self.sim().span(0..4_000)).await;
        while self.phase.get() == Phase::Lull {
            client.sleep(millis(10_000)).await;
        }
        self.phase.get() == Phase::Busy
    }

    pub fn after(self: &Rc<Self>, delay: Duration, work: impl FnOnce(&Rc<Self>) + 'static) {
        let cluster = self.clone();
        self.world.spawn(async move {
            cluster.world.sleep(delay).await;
            work(&cluster);
        });
    }
}
