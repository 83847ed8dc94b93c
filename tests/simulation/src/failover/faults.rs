//! What goes wrong. Any number of machines may crash, but only one JournalNode at a time loses what it had
//! synced.

use std::{rc::Rc, time::Duration};

use staddle_disk::{Disk, SECTOR_BYTES};

use super::{
    cluster::Cluster,
    journalnode::{JournalNode, RESERVED_BYTES},
    namenode::{NameNode, Target},
    zkfc::Zkfc,
};
use crate::engine::{FaultSchedule, Machine, Process, millis};

/// A fault is given a JournalNode, a NameNode that is mostly the active, and a length of time. It does
/// nothing, and says so, if it cannot be applied now.
type Fault = (&'static str, fn(&Rc<Cluster>, usize, usize, Duration) -> Option<()>);

pub const FAULTS: &[(Fault, u32)] = &[
    (("fault: NameNode killed", kill_namenode), 4),
    (("fault: NameNode's machine lost", lose_name_host), 2),
    (("fault: standby away for long", lose_standby), 1),
    (("fault: NameNode emptied", empty_namenode), 1),
    (("fault: NameNode paused", pause_namenode), 4),
    (("fault: NameNode's image damaged", damage_own_image), 1),
    (("fault: NameNode's disk full", fill_name_disk), 1),
    (("fault: NameNode made active by force", force_takeover), 3),
    (("fault: graceful failover", hand_over), 2),
    (("fault: ZKFC killed", kill_zkfc), 1),
    (("fault: ZKFC paused", pause_zkfc), 1),
    (("fault: JournalNode killed", kill_journalnode), 2),
    (("fault: JournalNode paused", pause_journalnode), 2),
    (("fault: JournalNode's disk fails", fail_disk), 4),
    (("fault: all JournalNodes lose power", fail_all_disks), 1),
    (("fault: JournalNode emptied", empty_journalnode), 2),
    (("fault: JournalNode's file damaged", damage_file), 3),
    (("fault: JournalNode's manifests lost", lose_manifests), 1),
    (("fault: journal grown to five", grow_journal), 6),
    (("fault: JournalNodes' disks full", fill_disks), 1),
    (("fault: machine cut off", isolate), 2),
    (("fault: one-way cut", cut_one_way), 4),
    (("fault: active left with a minority", leave_minority), 3),
    (("fault: edits on a bare majority, which then fails", strand_edits), 2),
    (("fault: delay", delay), 2),
    (("fault: connections reset", reset), 2),
];

pub async fn inject(cluster: &Rc<Cluster>, length: Duration) {
    let (sim, schedule) = (cluster.sim(), FaultSchedule::new(&cluster.world, FAULTS, 100..900, length));
    while let Some((name, fault)) = schedule.next().await {
        let any = |count: usize| sim.number(0..count as u64) as usize;
        let active = cluster.namenodes().position(|node| node.is_active()).filter(|_| sim.chance(0.75));
        let namenode = active.unwrap_or_else(|| any(cluster.name_hosts.len()));
        let (journalnode, length) = (any(cluster.journal_size.get()), sim.span(20..1_200));
        if fault(cluster, journalnode, namenode, length).is_some() {
            sim.count(name);
            cluster.world.trace(format_args!("{name} (jn{journalnode}, nn{namenode}, {length:?})"));
        }
    }
}

impl Cluster {
    /// What lasts for a time ends by itself.
    pub fn stop_faults(self: &Rc<Self>) {
        self.world.trace(format_args!("the faults stop"));
        self.faults_stopped.set(true);
        for (index, host) in self.journal_hosts.iter().enumerate() {
            host.disk.borrow().recover();
            // Some damage is found only when a file is next read.
            if host.unchecked.get() || !host.node.get().images_are_intact() {
                self.restart_journalnode(index, false);
            }
        }
    }

    /// Kills what the cluster must be able to serve without: a NameNode, and a minority of a whole journal.
    /// The result starts them again.
    pub fn withhold_spares(self: &Rc<Self>) -> impl FnOnce() + use<> {
        let (sim, cluster) = (self.sim(), self.clone());
        let candidates: Vec<_> = self.namenodes().filter(|node| Some(node.index) != self.observer).collect();
        let namenode =
            Some(sim.pick(&candidates).clone()).filter(|node| node.process.is_alive() && sim.chance(0.5));
        let (size, first) = (self.journal_size.get(), sim.number(0..5) as usize);
        let minority = if sim.chance(0.5) && self.check_whole().is_ok() { size / 2 } else { 0 };
        let journalnodes = (first..first + minority).map(move |place| place % size);
        let withhold = |process: &Process| {
            process.note("daemon: kept down until clients were served");
            process.kill();
        };
        namenode.iter().for_each(|node| withhold(&node.process));
        journalnodes.clone().for_each(|index| withhold(&self.journal_hosts[index].node.get().process));
        move || {
            namenode.into_iter().for_each(|node| NameNode::start(&cluster, node.index));
            journalnodes.for_each(|index| JournalNode::start(&cluster, index));
        }
    }

    fn any_machine(&self) -> &Machine {
        let journal = self.journal_hosts.iter().map(|host| &host.machine);
        let machines: Vec<_> = journal.chain(self.name_hosts.iter().map(|host| &host.machine)).collect();
        machines[self.sim().number(0..machines.len() as u64) as usize]
    }

    /// The machines of a NameNode and a JournalNode, in either order.
    fn route(&self, journalnode: usize, namenode: usize) -> (&Machine, &Machine) {
        let (one, other) = (&self.journal_hosts[journalnode].machine, &self.name_hosts[namenode].machine);
        if self.sim().chance(0.5) { (one, other) } else { (other, one) }
    }
}

fn kill_namenode(cluster: &Rc<Cluster>, _: usize, index: usize, downtime: Duration) -> Option<()> {
    let process = &cluster.name_hosts[index].namenode.get().process;
    cluster.restart(process, downtime, move |cluster| NameNode::start(cluster, index));
    Some(())
}

fn kill_zkfc(cluster: &Rc<Cluster>, _: usize, index: usize, downtime: Duration) -> Option<()> {
    let process = &cluster.name_hosts[index].zkfc.get().process;
    cluster.restart(process, downtime, move |cluster| Zkfc::start(cluster, index));
    Some(())
}

fn lose_name_host(cluster: &Rc<Cluster>, other: usize, index: usize, downtime: Duration) -> Option<()> {
    cluster.name_hosts[index].machine.isolate(downtime);
    kill_namenode(cluster, other, index, downtime).and(kill_zkfc(cluster, other, index, downtime))
}

fn lose_standby(cluster: &Rc<Cluster>, other: usize, active: usize, length: Duration) -> Option<()> {
    pause_namenode(cluster, other, (active + 1) % cluster.name_hosts.len(), 2 * length + millis(2_000))
}

fn empty_namenode(cluster: &Rc<Cluster>, other: usize, index: usize, downtime: Duration) -> Option<()> {
    cluster.name_hosts[index].images.take();
    cluster.name_hosts[index].cluster.take();
    kill_namenode(cluster, other, index, downtime)
}

fn pause_namenode(cluster: &Rc<Cluster>, other: usize, index: usize, length: Duration) -> Option<()> {
    cluster.name_hosts[index].namenode.get().process.pause(length);
    if cluster.sim().chance(0.5) { pause_zkfc(cluster, other, index, length) } else { Some(()) }
}

fn pause_zkfc(cluster: &Rc<Cluster>, _: usize, index: usize, length: Duration) -> Option<()> {
    cluster.name_hosts[index].zkfc.get().process.pause(length);
    Some(())
}

fn damage_own_image(cluster: &Rc<Cluster>, other: usize, index: usize, downtime: Duration) -> Option<()> {
    let mut images = cluster.name_hosts[index].images.borrow_mut();
    let (image, _) = images.values_mut().next_back()?;
    let mut bytes = image.to_vec();
    bytes[cluster.sim().number(0..image.len() as u64) as usize] ^= 1 << cluster.sim().number(0..8);
    *image = bytes.into();
    kill_namenode(cluster, other, index, downtime)
}

fn fill_name_disk(cluster: &Rc<Cluster>, _: usize, index: usize, length: Duration) -> Option<()> {
    cluster.name_hosts[index].full_until.set(cluster.sim().now() + 2 * length);
    Some(())
}

/// As `haadmin -transitionToActive --forcemanual` does: no election keeps the two apart.
fn force_takeover(cluster: &Rc<Cluster>, _: usize, active: usize, patience: Duration) -> Option<()> {
    let rival = cluster.name_hosts[(active + 1) % cluster.name_hosts.len()].namenode.get();
    let answers = cluster.world.request(&rival.process, |done| rival.clone().obey(Target::Active, done));
    cluster.after(patience, |_| drop(answers));
    Some(())
}

fn hand_over(cluster: &Rc<Cluster>, _: usize, index: usize, length: Duration) -> Option<()> {
    let zkfc = cluster.name_hosts[index].zkfc.get();
    zkfc.process.clone().spawn(async move { zkfc.cede(length) });
    Some(())
}

fn kill_journalnode(cluster: &Rc<Cluster>, index: usize, _: usize, _: Duration) -> Option<()> {
    cluster.restart_journalnode(index, cluster.sim().chance(0.5));
    Some(())
}

fn pause_journalnode(cluster: &Rc<Cluster>, index: usize, _: usize, length: Duration) -> Option<()> {
    cluster.journal_hosts[index].node.get().process.pause(length);
    Some(())
}

/// The node stops in the middle of whatever it is then doing, mostly with the loss of power.
fn fail_disk(cluster: &Rc<Cluster>, index: usize, _: usize, _: Duration) -> Option<()> {
    cluster.journal_hosts[index].disk.borrow().fail_after(cluster.sim().number(0..14) as u32);
    Some(())
}

fn fail_all_disks(cluster: &Rc<Cluster>, _: usize, _: usize, _: Duration) -> Option<()> {
    let changes = cluster.sim().number(0..2) as u32;
    cluster.journal_hosts.iter().for_each(|host| host.disk.borrow().fail_after(changes));
    Some(())
}

fn empty_journalnode(cluster: &Rc<Cluster>, index: usize, _: usize, _: Duration) -> Option<()> {
    cluster.check_whole().ok().map(|()| cluster.empty_journalnode(index))
}

fn damage_file(cluster: &Rc<Cluster>, index: usize, _: usize, _: Duration) -> Option<()> {
    cluster.check_whole().ok()?;
    let (sim, host) = (cluster.sim(), &cluster.journal_hosts[index]);
    let disk = host.disk.borrow().clone();
    let name = sim.pick(&disk.list().ok()?).clone();
    let offset = sim.number(0..*sim.pick(&[100, 1_000, 4_096]));
    cluster.world.trace(format_args!("damages {name} at {offset}"));
    host.unchecked.set(true);
    // An open file does not notice that it has been replaced, so most damage happens between two runs.
    match sim.number(0..7) {
        0..2 => disk.damage(&name, offset as usize),
        kind => {
            cluster.restart_journalnode(index, false);
            match kind {
                2 => disk.remove(&name).ok()?,
                3 => disk.open(&name).and_then(|file| file.truncate(offset)).ok()?,
                4 => zero_sector(&disk, &name, offset).ok()?,
                _ => disk.damage(&name, offset as usize),
            }
        }
    }
    Some(())
}

fn zero_sector(disk: &dyn Disk, name: &str, offset: u64) -> std::io::Result<()> {
    let (file, start) = (disk.open(name)?, offset / SECTOR_BYTES * SECTOR_BYTES);
    file.write(start, &vec![0; file.size()?.saturating_sub(start).min(SECTOR_BYTES) as usize])?;
    file.sync()
}

fn lose_manifests(cluster: &Rc<Cluster>, index: usize, _: usize, _: Duration) -> Option<()> {
    cluster.check_whole().ok()?;
    cluster.restart_journalnode(index, false);
    cluster.renew_id(index);
    let disk = cluster.journal_hosts[index].disk.borrow();
    ["manifest_a", "manifest_b"].into_iter().for_each(|name| disk.damage(name, 0));
    Some(())
}

/// Each NameNode gets the longer list at a time of its own, so writers may differ on what the members should be.
fn grow_journal(cluster: &Rc<Cluster>, _: usize, _: usize, length: Duration) -> Option<()> {
    let size = cluster.journal_hosts.len();
    cluster.check_whole().ok().filter(|()| cluster.journal_size.get() < size)?;
    cluster.journal_size.set(size);
    for index in 0..cluster.name_hosts.len() {
        cluster.after(cluster.sim().span(0..2_000), move |cluster| {
            cluster.name_hosts[index].listed.set(size);
            // One that is down reads the list when it starts.
            kill_zkfc(cluster, index, index, length);
        });
    }
    Some(())
}

/// Some disks fall below their reserve, or have no room at all.
fn fill_disks(cluster: &Rc<Cluster>, first: usize, _: usize, length: Duration) -> Option<()> {
    let (sim, hosts) = (cluster.sim(), cluster.journal_hosts());
    for host in hosts.iter().cycle().skip(first).take(sim.number(1..hosts.len() as u64 + 1) as usize) {
        let disk = host.disk.borrow().clone();
        disk.set_available_bytes(*sim.pick(&[0, RESERVED_BYTES / 2]));
        cluster.after(length + millis(300), move |_| disk.set_available_bytes(u64::MAX));
    }
    Some(())
}

fn isolate(cluster: &Rc<Cluster>, _: usize, index: usize, length: Duration) -> Option<()> {
    let machine =
        if cluster.sim().chance(0.5) { &cluster.name_hosts[index].machine } else { cluster.any_machine() };
    machine.isolate(2 * length);
    Some(())
}

fn cut_one_way(cluster: &Rc<Cluster>, journalnode: usize, namenode: usize, length: Duration) -> Option<()> {
    let (from, to) = cluster.route(journalnode, namenode);
    from.cut(to, 2 * length);
    Some(())
}

/// The active keeps its clients, one JournalNode and for a moment its lease. A rival may get the others.
fn leave_minority(cluster: &Rc<Cluster>, kept: usize, active: usize, length: Duration) -> Option<()> {
    for journalnode in (0..cluster.journal_size.get()).filter(|&index| index != kept) {
        cut_one_way(cluster, journalnode, active, length);
    }
    if cluster.sim().chance(0.5) { force_takeover(cluster, kept, active, length) } else { Some(()) }
}

/// A minority misses some edits. Then the active dies, one node that has them loses its power or its disk, and
/// the others that have them are slow.
fn strand_edits(cluster: &Rc<Cluster>, victim: usize, active: usize, length: Duration) -> Option<()> {
    let (count, lag) = (cluster.journal_size.get(), cluster.sim().span(50..400));
    let nth = move |place: usize| (victim + place) % count;
    for place in count / 2 + 1..count {
        cluster.name_hosts[active].machine.cut(&cluster.journal_hosts[nth(place)].machine, lag + 2 * length);
    }
    cluster.after(lag, move |cluster| {
        if cluster.faults_stopped.get() {
            return;
        }
        kill_namenode(cluster, victim, active, length);
        if cluster.sim().chance(0.5) || empty_journalnode(cluster, victim, active, length).is_none() {
            cluster.restart_journalnode(victim, true);
        }
        (1..count / 2 + 1).for_each(|place| cluster.journal_hosts[nth(place)].machine.isolate(2 * length));
    });
    Some(())
}

fn delay(cluster: &Rc<Cluster>, journalnode: usize, namenode: usize, length: Duration) -> Option<()> {
    let (from, to) = cluster.route(journalnode, namenode);
    from.delay(to, cluster.sim().span(10..400), 2 * length);
    Some(())
}

fn reset(cluster: &Rc<Cluster>, journalnode: usize, namenode: usize, _: Duration) -> Option<()> {
    let (from, to) = cluster.route(journalnode, namenode);
    from.reset(to);
    Some(())
}
