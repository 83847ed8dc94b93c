//! Seeded faults, in rounds: one fault or several at once, then everything is healed and the cluster must serve.
//!
//! A seed fixes the choices, but not how the processes are scheduled. Machine 1 is nn1, zkfc1, jn1 and zk1.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    thread,
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use rustix::process::Signal;

use crate::{
    network::{
        CLIENTS, Host,
        deployment::{Plan, Role},
    },
    trial::{Trial, from_environment},
};

const DEFAULT_FAULTS: usize = 10;
const MACHINES: usize = 3;
/// Short timeouts fit more failovers into a run. Small limits bring checkpoints, purges and catching up into it.
const SETTINGS: &[&str] = &[
    "staddle.zkfc.lease.ms=700",
    "ha.health-monitor.rpc-timeout.ms=700",
    "ha.health-monitor.check-interval.ms=100",
    "ha.zookeeper.session-timeout.ms=2000",
    "staddle.journal.quorum.timeout=1s",
    "dfs.namenode.checkpoint.txns=200",
    "staddle.journalnode.segment.size=32k",
    "staddle.journal.retained.size=4k",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Victim {
    Process(Role),
    Machine,
    TwoJournalNodes,
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Kill(Victim),
    Freeze(Victim),
    /// From all other daemons, in either direction or both, and sometimes from the clients too.
    Isolate(Victim),
    /// Killed without a word reaching the others.
    LoseMachine,
    CutNameNodeFromJournal,
    CutNameNodeFromClients,
    CutRandomLinks,
    EmptyJournalNode,
    GracefulFailover,
}

impl Fault {
    /// Whether a whole cluster must serve while this one fault lasts.
    fn is_tolerated(self) -> bool {
        match self {
            Self::Kill(victim) | Self::Freeze(victim) | Self::Isolate(victim) => {
                matches!(victim, Victim::Process(_) | Victim::Machine)
            }
            Self::CutNameNodeFromClients | Self::CutRandomLinks => false,
            _ => true,
        }
    }
}

/// Runs `STADDLE_FAULTS` faults from `STADDLE_SEED`, and prints the counts.
pub fn run(zookeepers: usize) {
    let faults = from_environment("STADDLE_FAULTS").unwrap_or(DEFAULT_FAULTS);
    let seed = from_environment("STADDLE_SEED").unwrap_or_else(|| rand::random::<u32>().into());
    let namenodes = 2 + seed as usize % 2;
    let election = if zookeepers == 0 { "the JournalNodes" } else { "ZooKeeper" };
    println!("STADDLE_SEED={seed}: {namenodes} NameNodes, elected on {election}");
    let plan = Plan { namenodes, journalnodes: MACHINES, datanodes: 1, zookeepers, settings: SETTINGS };
    let mut nemesis = Nemesis {
        trial: Trial::start(&plan, seed),
        random: StdRng::seed_from_u64(seed),
        counts: BTreeMap::new(),
        started: Instant::now(),
        is_whole: true,
    };
    let (first_epoch, mut left, mut overlapping) = (nemesis.trial.epoch(), faults, 0);
    while left > 0 {
        let count = left.min(*[1, 1, 1, 2, 2, 3].choose(&mut nemesis.random).unwrap());
        nemesis.round(count);
        left -= count;
        overlapping += if count > 1 { count } else { 0 };
    }
    let Nemesis { mut trial, counts, started, .. } = nemesis;
    trial.wait_until_whole();
    let failovers = trial.epoch() - first_epoch;
    let verdict = trial.finish();
    let counts: String = counts.iter().map(|(fault, count)| format!("{count:5} {fault}\n")).collect();
    println!(
        "{counts}Elected on {election}: {faults} faults ({overlapping} overlapping), {failovers} failovers; \
         {verdict}; {:.0?}",
        started.elapsed()
    );
}

struct Nemesis {
    trial: Trial,
    random: StdRng,
    counts: BTreeMap<String, usize>,
    started: Instant,
    /// Some rounds strike a cluster that has not finished mending.
    is_whole: bool,
}

impl Nemesis {
    fn round(&mut self, count: usize) {
        let faults: Vec<_> = (0..count).map(|index| self.choose(index == 0 && self.is_whole)).collect();
        for &fault in &faults {
            self.inject(fault, count == 1);
            *self.counts.entry(format!("{fault:?}")).or_default() += 1;
            thread::sleep(Duration::from_millis(self.random.random_range(0..900)));
        }
        if self.is_whole && count == 1 && faults[0].is_tolerated() {
            self.note("it must serve as it is");
            self.trial.wait_until_serving();
            // The reads that wait at a deposed NameNode must be newer than its successor's changes.
            thread::sleep(Duration::from_millis(self.random.random_range(0..500)));
        }
        self.note("healing");
        self.trial.cluster.network.heal();
        self.trial.cluster.start_all();
        self.trial.wait_until_serving();
        self.is_whole = self.random.random_bool(0.8);
        if self.is_whole {
            self.trial.wait_until_whole();
        }
    }

    /// Emptying a JournalNode is survivable only while the others are whole.
    fn choose(&mut self, may_empty: bool) -> Fault {
        let process = Victim::Process;
        let victims = [
            (process(Role::NameNode), 6),
            (process(Role::Zkfc), 3),
            (process(Role::JournalNode), 3),
            (process(Role::ZooKeeper), self.trial.names(Role::ZooKeeper).len().min(1)),
            (Victim::Machine, 3),
            (Victim::TwoJournalNodes, 1),
        ];
        let mut faults = vec![
            (Fault::Kill(Victim::Everything), 1),
            (Fault::LoseMachine, 3),
            (Fault::CutNameNodeFromJournal, 3),
            (Fault::CutNameNodeFromClients, 3),
            (Fault::CutRandomLinks, 3),
            (Fault::EmptyJournalNode, if may_empty { 8 } else { 0 }),
            (Fault::GracefulFailover, 7),
        ];
        for kind in [Fault::Kill, Fault::Freeze, Fault::Isolate] {
            faults.extend(victims.map(|(victim, weight)| (kind(victim), weight)));
        }
        faults.choose_weighted(&mut self.random, |(_, weight)| *weight).unwrap().0
    }

    fn inject(&mut self, fault: Fault, is_alone: bool) {
        let victims = match fault {
            Fault::Kill(victim) | Fault::Freeze(victim) | Fault::Isolate(victim) => self.names(victim),
            Fault::LoseMachine => self.names(Victim::Machine),
            Fault::EmptyJournalNode => self.names(Victim::Process(Role::JournalNode)),
            Fault::CutRandomLinks | Fault::GracefulFailover => Vec::new(),
            _ => self.names(Victim::Process(Role::NameNode)),
        };
        self.note(&format!("{fault:?} {}", victims.join(" ")));
        let hosts = self.trial.cluster.hosts(&victims);
        match fault {
            Fault::Kill(_) => self.trial.cluster.kill(&victims),
            Fault::Freeze(_) => victims.iter().for_each(|name| self.trial.cluster.signal(name, Signal::STOP)),
            Fault::Isolate(_) => {
                let mut others = self.trial.cluster.network.others(&hosts);
                if self.random.random_bool(0.7) {
                    others.retain(|host| *host != CLIENTS);
                }
                self.cut(&hosts, &others);
            }
            Fault::LoseMachine => {
                self.trial.cluster.network.isolate(&hosts);
                self.trial.cluster.kill(&victims);
            }
            Fault::CutNameNodeFromJournal => {
                self.cut(&hosts, &self.trial.cluster.hosts(&self.trial.names(Role::JournalNode)));
            }
            Fault::CutNameNodeFromClients => self.cut(&hosts, &[CLIENTS]),
            Fault::CutRandomLinks => {
                for from in self.trial.cluster.network.others(&[]) {
                    let mut to = self.trial.cluster.network.others(&[from]);
                    to.retain(|_| self.random.random_bool(0.15));
                    self.trial.cluster.network.cut(&[from], &to);
                }
            }
            Fault::EmptyJournalNode => {
                self.trial.cluster.kill(&victims);
                fs::remove_dir_all(self.trial.cluster.dir(&victims[0])).unwrap();
                self.trial.cluster.start_node(&victims[0]);
            }
            Fault::GracefulFailover => {
                let next = self.trial.active() % self.trial.names(Role::NameNode).len() + 1;
                if is_alone {
                    self.trial.fail_over(next);
                } else {
                    // Among other faults it may fail, or be cut short.
                    self.trial.cluster.runtime.spawn(self.trial.request_failover(next));
                }
            }
        }
    }

    fn cut(&mut self, victims: &[Host], others: &[Host]) {
        let network = &mut self.trial.cluster.network;
        let direction = *["outgoing", "incoming", "both", "both"].choose(&mut self.random).unwrap();
        match direction {
            "outgoing" => network.cut(victims, others),
            "incoming" => network.cut(others, victims),
            _ => network.partition(victims, others),
        }
        self.note(&format!("  {direction}, with clients: {}", others.contains(&CLIENTS)));
    }

    /// Most faults strike the active's machine.
    fn names(&mut self, victim: Victim) -> Vec<String> {
        let has_namenode = matches!(victim, Victim::Process(Role::NameNode | Role::Zkfc));
        let machines = if has_namenode { self.trial.names(Role::NameNode).len() } else { MACHINES };
        let any = self.random.random_range(1..=machines);
        let machine = if self.random.random_bool(0.6) { self.trial.active() } else { any };
        let nodes = self.trial.cluster.nodes.iter().filter(|node| match victim {
            Victim::Process(role) => node.role == role && node.number == machine,
            Victim::Machine => node.number == machine,
            Victim::TwoJournalNodes => node.role == Role::JournalNode && node.number != any,
            Victim::Everything => node.role != Role::ZooKeeper,
        });
        nodes.map(|node| node.name.clone()).collect()
    }

    /// Goes beside the nodes' logs, with their clock and the history's.
    fn note(&self, text: &str) {
        let path = self.trial.cluster.log("nemesis");
        let mut log = File::options().create(true).append(true).open(path).unwrap();
        let (now, tick, active) = (jiff::Timestamp::now(), self.trial.tick(), self.trial.active());
        writeln!(log, "{now:.6} tick {tick}, nn{active} led: {text}").unwrap();
    }
}
