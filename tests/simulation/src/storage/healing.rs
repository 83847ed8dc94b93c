//! What must come true once the faults stop.

use std::{rc::Rc, time::Duration};

use staddle_disk::Disk;
use staddle_namenode::{blocks::fingerprint, namespace::BlockInfo};

use super::{
    cluster::{Cluster, Phase},
    datanode::{Condition, DataHost, Ending},
    owner, reader, rule,
};
use crate::engine::millis;

/// Long enough for a lease to expire twice, since a failover renews it.
const CLOSING_TIME: Duration = Duration::from_secs(3_000);
/// Long enough for a DataNode to be declared dead and a copy to time out, and far short of the next
/// routine comparison of digests.
const REPAIR_TIME: Duration = Duration::from_secs(1_200);
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub async fn check(cluster: &Rc<Cluster>, owners: impl Future) {
    let (world, sim) = (&cluster.world, cluster.sim());
    cluster.phase.set(Phase::Healing);
    world.trace(format_args!("the faults stop"));
    for (host, node) in cluster.data_hosts.iter().zip(cluster.datanodes()) {
        node.crash.take().inspect(|(disk, _)| {
            if node.process.is_alive() {
                disk.recover()
            }
        });
        // A disk that was given up is used again only after a restart, even if it works.
        let gave_up_a_disk = node.process.is_alive() && !node.store.identity.failures.lock().is_empty();
        if gave_up_a_disk || host.drives.borrow().iter().any(|drive| drive.condition != Condition::Working) {
            cluster.stop_datanode(node.port, Ending::Killed, millis(1_000));
        }
    }
    cluster.after(CLOSING_TIME - 30 * CHECK_INTERVAL, |cluster| forfeit_stranded_files(cluster));
    if world.timeout(CLOSING_TIME, owners).await.is_none() {
        return sim.violate(rule::CLOSING, describe_active(cluster));
    }
    let deadline = world.now() + REPAIR_TIME;
    loop {
        let forfeit = cluster.oracle.files.borrow().iter().find(|file| file.is_forfeit.get()).cloned();
        if let Some(file) = forfeit {
            cluster.oracle.remove_file(&file);
            owner::delete(cluster, world, &file).await.expect("the file can be deleted");
        }
        match check_replicas(cluster) {
            Ok(()) => break,
            Err(flaw) if world.now() > deadline => return sim.violate(rule::TARGET, flaw),
            Err(_) => world.sleep(CHECK_INTERVAL).await,
        }
    }
    let files = cluster.oracle.files.borrow().clone();
    for file in files {
        let bytes = reader::read(cluster, &file).await.unwrap_or_default();
        cluster.oracle.require(rule::DURABILITY, &file, bytes.len() as u64, file.promised.get());
        cluster.oracle.check_bytes(&file, 0, &bytes);
        sim.count("end: files read back");
    }
}

/// Recovery rightly waits when no intact replica shows what a pipeline wrote, and a damaged replica or a lost
/// disk may have held synced bytes. Only the oracle can know, and it checks that none were promised.
fn forfeit_stranded_files(cluster: &Cluster) {
    let Some(active) = cluster.active() else { return };
    for (inode, writer) in active.state.borrow().namespace().open_files() {
        let Some((_, BlockInfo { block, .. })) = inode.blocks().next_back() else { continue };
        let members =
            cluster.datanodes().filter(|node| writer.pipeline.contains(&fingerprint(&node.address.uuid)));
        let replicas = cluster.datanodes().filter_map(|node| node.store.find(block.id, block.stamp).ok());
        let (damaged, intact): (Vec<_>, Vec<_>) = replicas.partition(|replica| replica.corrupt);
        let is_in_doubt = !damaged.is_empty() || cluster.has_lost_disk.get() && members.count() < 2;
        let is_unwritten = intact.iter().all(|replica| replica.stored.length == writer.durable_length);
        let file = cluster.oracle.files.borrow().iter().find(|file| file.path == inode.path()).cloned();
        if let Some(file) = file.filter(|_| is_in_doubt && is_unwritten) {
            let left = inode.length() - block.length + writer.durable_length;
            cluster.oracle.require(rule::DURABILITY, &file, left, file.promised.get());
            cluster.oracle.forfeit(&file, "file: forfeit, left open by a pipeline that is gone");
        }
    }
}

fn describe_active(cluster: &Cluster) -> String {
    let Some(active) = cluster.active() else { return "there is no active".into() };
    let state = active.state.borrow();
    let open: Vec<_> =
        state.namespace().open_files().map(|(file, _)| (file.path(), file.blocks().next_back())).collect();
    format!(
        "these are open: {open:?}; safe mode is {:?}; {:?}",
        state.blocks.safe_mode(),
        state.blocks.stats()
    )
}

/// Looks at the disks themselves, and then at what each NameNode believes.
fn check_replicas(cluster: &Cluster) -> Result<(), String> {
    let active = cluster.active().ok_or("there is no active")?;
    let (state, mut replicas) = (active.state.borrow(), 0);
    if let Some(node) = cluster.datanodes().find(|node| !node.process.is_alive()) {
        return Err(format!("{} is down", node.process.name()));
    }
    for file in &*cluster.oracle.files.borrow() {
        let inode = state
            .namespace()
            .root()
            .child(&file.path.as_bytes()[1..])
            .expect("only its owner deletes a file");
        let mut offset = 0;
        for (_, BlockInfo { block, replication, .. }) in inode.blocks() {
            let held: Vec<_> = cluster
                .datanodes()
                .filter_map(|node| Some((node.clone(), node.store.map().get(block.id)?)))
                .collect();
            let flaw = || {
                let held: Vec<_> = held.iter().map(|(node, replica)| (node.port, replica)).collect();
                format!(
                    "{block:?} of {} should have {replication} good replicas, and has {held:?}",
                    file.path
                )
            };
            if held.len() != usize::from(replication) {
                return Err(flaw());
            }
            for (node, replica) in &held {
                let is_current = replica.check_is(block).is_ok() && !replica.corrupt;
                let served = is_current.then(|| reader::serve(&node.store, block)).flatten();
                let (.., data) = served
                    .filter(|(checksum, sums, data)| checksum.verify(data, sums).is_ok())
                    .ok_or_else(flaw)?;
                cluster.oracle.check_bytes(file, offset, &data);
            }
            (offset, replicas) = (offset + block.length, replicas + held.len());
        }
    }
    let list = |host: &DataHost| -> Vec<_> {
        host.drives
            .borrow()
            .iter()
            .flat_map(|drive| drive.disk.list().expect("a simulated disk can be listed"))
            .collect()
    };
    let names: Vec<_> = cluster.data_hosts.iter().map(list).collect();
    if names.iter().flatten().count() != 2 * replicas {
        return Err(format!("there should be {replicas} replicas, and the disks hold {names:?}"));
    }
    for node in cluster.name_hosts.iter().map(|host| host.node()) {
        let stats = node.state.borrow().blocks.stats();
        // A deposed active keeps the readers' complaints that it heard, and cannot act on them.
        let complaints = if node.epoch.get().is_some() { 0 } else { stats.corrupt_blocks };
        let counts = [
            stats.under_replicated.saturating_sub(complaints),
            stats.corrupt_blocks - complaints,
            stats.missing_blocks,
            stats.blocks_in_future,
            stats.pending_deletion_blocks,
        ];
        if counts != [0; 5] {
            return Err(format!("{} believes {stats:?}", node.process.name()));
        }
    }
    (0..replicas).for_each(|_| cluster.sim().count("end: replicas verified on disk"));
    Ok(())
}
