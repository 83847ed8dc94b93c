//! The faults. Each ends by itself, and none takes a block's last good replica.

use std::{rc::Rc, time::Duration};

use rand::seq::IndexedRandom;
use staddle_datanode::replica::{Replica, State};
use staddle_disk::Disk;
use staddle_proto::{BlockId, hadoop::DatanodeReportTypeProto};

use super::{
    cluster::{Cluster, Phase, SETTINGS},
    datanode::{Condition, DataNode, Ending},
    namenode::NameNode,
};
use crate::engine::{FaultSchedule, Process, millis};

/// Its name, and its action, which gives `None` if it cannot happen now.
type Fault = (&'static str, fn(&Rc<Cluster>) -> Option<()>);

const STORM: Duration = Duration::from_secs(50);

pub const FAULTS: &[(Fault, u32)] = &[
    (("fault: power loss in the middle of disk work", |cluster| arm(cluster, Ending::PowerLoss)), 6),
    (("fault: DataNode killed in the middle of disk work", |cluster| arm(cluster, Ending::Killed)), 4),
    (("fault: DataNode killed", |cluster| stop(cluster, Ending::Killed)), 3),
    (("fault: power loss on one DataNode", |cluster| stop(cluster, Ending::PowerLoss)), 3),
    (("fault: power loss on every machine", black_out), 2),
    (("fault: DataNode paused", |cluster| pause(cluster, &datanode(cluster)?.process)), 2),
    (("fault: DataNode cut off", isolate), 2),
    (
        ("fault: one way between DataNodes cut", |cluster| {
            cut(cluster, &datanode(cluster)?.process, &datanode(cluster)?.process)
        }),
        2,
    ),
    (
        ("fault: reports delayed", |cluster| {
            cut(cluster, &datanode(cluster)?.process, &namenode(cluster)?.process)
        }),
        3,
    ),
    (
        ("fault: orders delayed", |cluster| {
            cut(cluster, &namenode(cluster)?.process, &datanode(cluster)?.process)
        }),
        3,
    ),
    (("fault: connections reset", reset), 4),
    (("fault: bit flipped", flip), 5),
    (("fault: disk lost", |cluster| fail_disk(cluster, Condition::Lost)), 2),
    (("fault: disk away", |cluster| fail_disk(cluster, Condition::Away)), 2),
    (("fault: writer killed", |cluster| writer(cluster).map(|writer| writer.kill())), 2),
    (("fault: writer paused", |cluster| pause(cluster, &writer(cluster)?)), 2),
    (("fault: failover", |cluster| cluster.journal.borrow_mut().leader.take().map(drop)), 3),
    (("fault: NameNode killed", |cluster| kill_namenode(cluster, cluster.sim().number(0..2) as usize)), 2),
    (("fault: NameNode paused", |cluster| pause(cluster, &namenode(cluster)?.process)), 1),
    (("fault: standby lags", lag), 2),
];

pub async fn inject(cluster: &Rc<Cluster>) {
    let sim = cluster.sim();
    storm(cluster).await;
    if cluster.is_long {
        // The lull ends shortly before these are declared dead, and they come back in the second storm.
        let dead_after = SETTINGS.blocks.dead_after;
        for node in (0..sim.number(1..4)).filter_map(|_| datanode(cluster)) {
            let outage = dead_after + sim.span(0..80_000);
            match *sim.pick(&[Some(Ending::Killed), Some(Ending::PowerLoss), None]) {
                Some(ending) => cluster.stop_datanode(node.port, ending, outage),
                None => node.process.machine().isolate(outage),
            }
        }
        cluster.phase.set(Phase::Lull);
        cluster.world.sleep(dead_after).await;
        cluster.phase.set(Phase::Busy);
        cluster.after(STORM / 2, |cluster| {
            let dead = |node: Rc<NameNode>| {
                node.state.borrow().blocks.datanode_report(DatanodeReportTypeProto::Dead)
            };
            cluster
                .active()
                .into_iter()
                .flat_map(dead)
                .for_each(|_| cluster.world.note("DataNode: seen to be dead"));
        });
        storm(cluster).await;
    }
}

async fn storm(cluster: &Rc<Cluster>) {
    let gaps = 0..*cluster.sim().pick(&[4_000, 8_000, 16_000]);
    let schedule = FaultSchedule::new(&cluster.world, FAULTS, gaps, STORM);
    while let Some((name, action)) = schedule.next().await {
        action(cluster).inspect(|()| cluster.world.note(name));
    }
}

fn datanode(cluster: &Cluster) -> Option<Rc<DataNode>> {
    Some(cluster.sim().pick(&cluster.data_hosts).node()).filter(|node| node.process.is_alive())
}

fn namenode(cluster: &Cluster) -> Option<Rc<NameNode>> {
    Some(cluster.sim().pick(&cluster.name_hosts).node()).filter(|node| node.process.is_alive())
}

fn writer(cluster: &Cluster) -> Option<Process> {
    let writers = &mut *cluster.writers.borrow_mut();
    writers.retain(Process::is_alive);
    writers.choose(&mut *cluster.sim().random()).cloned()
}

fn stop(cluster: &Rc<Cluster>, ending: Ending) -> Option<()> {
    datanode(cluster).map(|node| cluster.stop_datanode(node.port, ending, cluster.outage()))
}

fn arm(cluster: &Rc<Cluster>, ending: Ending) -> Option<()> {
    let node = datanode(cluster).filter(|node| node.crash.borrow().is_none())?;
    let drives = cluster.data_hosts[node.port as usize].drives.borrow();
    let drive = Some(cluster.sim().pick(&drives)).filter(|drive| drive.condition == Condition::Working)?;
    drive.disk.fail_after(cluster.sim().number(1..25) as u32);
    node.crash.replace(Some((drive.disk.clone(), ending)));
    Some(())
}

fn black_out(cluster: &Rc<Cluster>) -> Option<()> {
    cluster
        .datanodes()
        .for_each(|node| cluster.stop_datanode(node.port, Ending::PowerLoss, cluster.outage()));
    (0..cluster.name_hosts.len()).for_each(|index| _ = kill_namenode(cluster, index));
    cluster.writers.take().iter().for_each(Process::kill);
    Some(())
}

fn kill_namenode(cluster: &Rc<Cluster>, index: usize) -> Option<()> {
    Some(cluster.name_hosts[index].node()).filter(|node| node.process.is_alive())?.process.kill();
    cluster.after(cluster.sim().span(1..10_000), move |cluster| cluster.start_namenode(index));
    Some(())
}

fn pause(cluster: &Cluster, process: &Process) -> Option<()> {
    process.pause(cluster.outage());
    Some(())
}

fn cut(cluster: &Cluster, from: &Process, to: &Process) -> Option<()> {
    (from.name() != to.name()).then(|| from.machine().cut(to.machine(), cluster.outage()))
}

fn isolate(cluster: &Rc<Cluster>) -> Option<()> {
    datanode(cluster).map(|node| node.process.machine().isolate(cluster.outage()))
}

fn reset(cluster: &Rc<Cluster>) -> Option<()> {
    let one = datanode(cluster)?.process.clone();
    let other = match cluster.sim().number(0..3) {
        0 => datanode(cluster)?.process.clone(),
        1 => namenode(cluster)?.process.clone(),
        _ => writer(cluster)?,
    };
    let (from, to) = if cluster.sim().chance(0.5) { (one, other) } else { (other, one) };
    from.machine().reset(to.machine());
    Some(())
}

fn lag(cluster: &Rc<Cluster>) -> Option<()> {
    let standby = namenode(cluster).filter(|node| node.epoch.get().is_none())?;
    standby.lags_until.set(cluster.sim().now() + cluster.outage() + millis(5_000));
    Some(())
}

/// A block is harmed at most once, and only while another DataNode has a replica that is as new.
fn can_spare(cluster: &Cluster, victim: &DataNode, id: BlockId, replica: &Replica) -> bool {
    let Some(file) = cluster.oracle.file_of(id) else { return true };
    let is_as_new = |other: Replica| {
        other.state != State::Copying
            && !other.corrupt
            && (other.stamp, other.stored.length, other.synced)
                >= (replica.stamp, replica.stored.length, replica.synced)
    };
    let is_witness = |node: Rc<DataNode>| {
        node.port != victim.port && node.process.is_alive() && node.store.map().get(id).is_some_and(is_as_new)
    };
    file.is_redundant && !cluster.oracle.is_harmed(id) && cluster.datanodes().any(is_witness)
}

fn flip(cluster: &Rc<Cluster>) -> Option<()> {
    let (sim, node) = (cluster.sim(), datanode(cluster)?);
    // The newest replicas are the likeliest to be written again.
    let spare: Vec<_> =
        node.replicas().filter(|(id, replica)| can_spare(cluster, &node, *id, replica)).collect();
    let &(id, replica) = spare[spare.len().saturating_sub(3)..].choose(&mut *sim.random())?;
    let disk = &cluster.data_hosts[node.port as usize].drives.borrow()[usize::from(replica.volume)].disk;
    let is_its = |name: &String| name.split(['_', '.']).nth(1) == Some(&id.to_string());
    let name =
        disk.list().ok()?.into_iter().filter(is_its).collect::<Vec<_>>().choose(&mut *sim.random())?.clone();
    let size = disk.open(&name).and_then(|file| file.size()).ok().filter(|&size| size > 0)?;
    let offset = sim.number(0..size);
    node.process.trace(format_args!("has byte {offset} of {name} flipped"));
    disk.damage(&name, offset as usize);
    cluster.oracle.harm(id, Some(node.port));
    cluster
        .oracle
        .file_of(id)
        .filter(|_| name.ends_with(".synced"))
        .inspect(|file| file.has_flipped_record.set(true));
    Some(())
}

fn fail_disk(cluster: &Rc<Cluster>, condition: Condition) -> Option<()> {
    let node = datanode(cluster).filter(|node| node.crash.borrow().is_none())?;
    let drives = &mut *cluster.data_hosts[node.port as usize].drives.borrow_mut();
    let volume = cluster.sim().number(0..drives.len() as u64) as u16;
    let drive =
        Some(&mut drives[usize::from(volume)]).filter(|drive| drive.condition == Condition::Working)?;
    let held: Vec<_> = node.replicas().filter(|(_, replica)| replica.volume == volume).collect();
    held.iter().all(|(id, replica)| can_spare(cluster, &node, *id, replica)).then(|| {
        node.process.trace(format_args!("loses disk {volume}"));
        held.iter().for_each(|(id, _)| cluster.oracle.harm(*id, None));
        drive.disk.fail_after(0);
        drive.condition = condition;
        cluster.has_lost_disk.update(|before| before || condition == Condition::Lost);
    })
}
