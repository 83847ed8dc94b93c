//! A DataNode's real store on simulated disks, and the machine that outlives it.

use std::{
    cell::{Cell, OnceCell, RefCell},
    future::pending,
    io,
    path::Path,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use staddle_datanode::{
    files,
    replica::{Replica, State},
    store::{Identity, Space, Store, Tree, Volume},
};
use staddle_disk::{Disk, SimulatedDisk};
use staddle_proto::{BlockId, Epoch, digest::BUCKETS, peer::DataNodeAddress};

use super::{
    Sabotage,
    cluster::{BLOCK_BYTES, Cluster},
    stream,
};
use crate::engine::{Machine, Process, Simulator, millis};

const DISK_CHECK_INTERVAL: Duration = Duration::from_secs(60);

/// How a DataNode ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Killed,
    PowerLoss,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Working,
    /// Works again, with what it held, when its DataNode next starts.
    Away,
    /// Is replaced with an empty one when its DataNode next starts.
    Lost,
}

pub struct Drive {
    pub disk: SimulatedDisk,
    pub condition: Condition,
    storage_id: String,
}

pub struct DataHost {
    pub machine: Machine,
    pub drives: RefCell<Vec<Drive>>,
    lost_power: Cell<bool>,
    node: RefCell<OnceCell<Rc<DataNode>>>,
}

impl DataHost {
    pub fn new(sim: &Simulator) -> Self {
        let blank = |_| Drive {
            disk: SimulatedDisk::default(),
            condition: Condition::Lost,
            storage_id: String::new(),
        };
        let drives = RefCell::new((0..sim.number(1..3)).map(blank).collect());
        Self { machine: Machine::new(sim), drives, lost_power: Cell::new(false), node: RefCell::default() }
    }

    /// Its latest process, which may be dead.
    pub fn node(&self) -> Rc<DataNode> {
        self.node.borrow().get().expect("every DataNode starts with the cluster").clone()
    }

    fn open_store(&self, uuid: &str) -> Store {
        let drives = self.drives.borrow();
        let volume = |drive: &Drive| {
            Volume::on(
                Box::new(OneDirectory(drive.disk.clone())),
                Path::new(&drive.storage_id),
                drive.storage_id.clone(),
            )
        };
        let store = Store::unscanned(
            Identity::unstored(uuid.into(), drives.len() - 1),
            drives.iter().map(volume).collect(),
        );
        let duplicates: Vec<_> =
            (0..drives.len() as u16).flat_map(|index| store.scan_volume(index)).collect();
        for duplicate in duplicates {
            self.machine.sim.count("DataNode: found a block on two disks");
            store.settle(duplicate);
        }
        store
    }
}

pub struct DataNode {
    pub process: Process,
    pub port: u32,
    pub address: DataNodeAddress,
    pub store: Store,
    pub highest_epoch: Cell<Epoch>,
    pub running_deletions: Cell<usize>,
    /// It ends like this when this disk has made its last change.
    pub crash: RefCell<Option<(SimulatedDisk, Ending)>>,
}

impl Cluster {
    pub fn start_datanode(self: &Rc<Self>, index: usize) {
        let (host, sim) = (&self.data_hosts[index], self.sim());
        let is_emptied = host.drives.borrow().iter().all(|drive| drive.condition == Condition::Lost);
        let uuid = if is_emptied {
            format!("dn{index}.{}", self.next_number())
        } else {
            host.node().address.uuid.clone()
        };
        let lost_power = host.lost_power.take();
        for drive in &mut *host.drives.borrow_mut() {
            match drive.condition {
                Condition::Lost => {
                    (drive.disk, drive.storage_id) =
                        (SimulatedDisk::default(), format!("disk{}", self.next_number()));
                    if self.sabotage == Some(Sabotage::Sync) {
                        drive.disk.ignore_later_syncs_of("blk_");
                    }
                }
                Condition::Working if !lost_power => drive.disk.recover(),
                _ => drive.disk.lose_power(&mut *sim.random()),
            }
            drive.condition = Condition::Working;
        }
        if lost_power && sim.chance(0.3) {
            sim.count("DataNode: lost power while starting");
            host.drives.borrow().iter().for_each(|drive| drive.disk.fail_after(sim.number(0..3) as u32));
            host.open_store(&uuid);
            host.drives.borrow().iter().for_each(|drive| drive.disk.lose_power(&mut *sim.random()));
        }
        let (ip, port) = (format!("10.0.0.{index}"), index as u32);
        let node = Rc::new(DataNode {
            process: Process::start(&host.machine, &format!("dn{index}")),
            port,
            store: host.open_store(&uuid),
            address: DataNodeAddress {
                uuid,
                host_name: ip.clone(),
                ip,
                transfer_port: port,
                ..Default::default()
            },
            highest_epoch: Cell::default(),
            running_deletions: Cell::default(),
            crash: RefCell::default(),
        });
        host.node.replace(node.clone().into());
        node.process.trace(format_args!("starts as {}", node.address.uuid));
        for (id, replica) in node.replicas().filter(|(_, replica)| replica.state == State::Restarted) {
            sim.count("DataNode: restarted with an open replica");
            node.process.trace(format_args!("{id} is {replica:?}"));
        }
        for namenode in 0..self.name_hosts.len() {
            node.process.spawn(stream::attach(self.clone(), node.clone(), namenode));
        }
        for volume in node.store.map().working() {
            node.process.spawn(node.clone().tend(self.clone(), volume));
        }
    }

    /// It starts again after `outage`. One that is down already can still lose power.
    pub fn stop_datanode(self: &Rc<Self>, port: u32, ending: Ending, outage: Duration) {
        let host = &self.data_hosts[port as usize];
        if ending == Ending::PowerLoss {
            host.lost_power.set(true);
            self.oracle.power_lost();
        }
        let process = &host.node().process;
        if process.is_alive() {
            process.trace(format_args!("stops for {outage:?}, with power: {}", ending == Ending::Killed));
            // What its tasks do as they are dropped must not reach the disks.
            host.drives.borrow().iter().for_each(|drive| drive.disk.fail_after(0));
            process.kill();
            self.after(outage + millis(1), move |cluster| cluster.start_datanode(port as usize));
        }
    }

    /// Mostly short, and sometimes long enough to be stale or to time a transfer out.
    pub fn outage(&self) -> Duration {
        self.sim().span(0..*self.sim().pick(&[300, 3_000, 3_000, 15_000, 90_000]))
    }
}

impl DataNode {
    /// Uses the disks, which takes time and may be the last thing that this process does.
    pub async fn work<T>(&self, cluster: &Rc<Cluster>, work: impl FnOnce() -> T) -> T {
        self.process.sleep(cluster.disk_time()).await;
        let done = work();
        let crash = self.crash.borrow_mut().take_if(|(disk, _)| disk.has_failed());
        if let Some((_, ending)) = crash {
            self.process.note("DataNode: ended between two changes to its disk");
            cluster.stop_datanode(self.port, ending, cluster.outage());
            pending().await
        }
        done
    }

    pub fn replicas(&self) -> impl Iterator<Item = (BlockId, Replica)> + use<> {
        let (map, mut replicas) = (self.store.map(), Vec::new());
        for volume in map.working() {
            let sums = map.totals(volume).digest.sums();
            replicas.extend(
                (0..BUCKETS)
                    .filter(|&bucket| sums[bucket] != 0)
                    .flat_map(|bucket| map.in_bucket(volume, bucket)),
            );
        }
        replicas.sort_by_key(|(id, _)| *id);
        replicas.into_iter()
    }

    /// Stands for the disk checks, and for a scanner that reaches a flipped bit in minutes instead of weeks.
    async fn tend(self: Rc<Self>, cluster: Rc<Cluster>, index: u16) {
        let volume = self.store.volume(index);
        while volume.tree.check().is_ok() {
            self.process.timeout(DISK_CHECK_INTERVAL, volume.doubted.notified()).await;
            for id in cluster.oracle.flipped_on(self.port) {
                let is_due = |replica: Replica| replica.state == State::Finalized && !replica.corrupt;
                let is_due = self.store.map().get(id).is_some_and(is_due);
                if is_due
                    && self.work(&cluster, || self.store.verify(id, 0, BLOCK_BYTES as usize)).await.is_none()
                {
                    self.process.note("DataNode: the scanner found damage");
                }
            }
        }
        self.process.note("DataNode: gave up a disk");
        self.store.fail_volume(index, "it has failed");
        if self.store.identity.check_failures().is_err() {
            cluster.stop_datanode(self.port, Ending::Killed, cluster.outage());
        }
    }
}

struct OneDirectory(SimulatedDisk);

impl Tree for OneDirectory {
    fn directory(&self, _: BlockId) -> Arc<dyn Disk> {
        Arc::new(self.0.clone())
    }

    fn prepare_directory(&self, id: BlockId) -> io::Result<Arc<dyn Disk>> {
        Ok(self.directory(id))
    }

    fn measure(&self) -> io::Result<Space> {
        Ok(Space { capacity: 1 << 40, remaining: 1 << 40 })
    }

    fn check(&self) -> io::Result<()> {
        if self.0.has_failed() { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
    }

    fn scan(&self, index: u16, found: &mut dyn FnMut(Vec<(BlockId, Replica)>)) -> io::Result<()> {
        files::scan(&self.0, index).map(found)
    }

    fn list(&self) -> io::Result<Vec<BlockId>> {
        files::list(&self.0)
    }
}
