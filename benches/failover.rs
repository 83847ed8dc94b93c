//! The time from a fault until a write is acknowledged, on real processes.
//!
//! The cluster has two NameNodes, their ZKFCs, three JournalNodes and simulated DataNodes.
//! `STADDLE_FAILOVER_FILES` and `STADDLE_FAILOVER_COUNT` override its size and the number of each fault.
//! With `STADDLE_FAILOVER_ZOOKEEPER=HOST:PORT` it elects there. Each line of output has tabs between the
//! fault, the count, the median, the worst and the target, in seconds.

#[path = "../tests/scale/datanode.rs"]
mod datanode;
#[path = "../tests/cluster/harness.rs"]
pub mod harness;
#[path = "../tests/scale/seed.rs"]
mod seed;

use std::{
    env,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use staddle_config::{journal_addresses, login_name};
use staddle_proto::hadoop::{MkdirsRequestProto, MkdirsResponseProto};
use staddle_rpc::{Connection, Login, peer::Trust, protocol, status};
use staddle_zkfc::ZkfcClient;
use tokio::time::sleep;

use harness::{Cluster, Node, PATIENCE, RUNTIME, block_on, wait_for};

const FILES: u64 = 1_000_000;
const COUNT: u64 = 20;
/// The shortest that ZooKeeper grants with its usual tickTime of 2 s.
const SESSION_MILLIS: u64 = 4_000;
const WRITE_RETRY_PAUSE: Duration = Duration::from_millis(2);
/// Spreads the faults over the periods of health checks and renewals.
const PAUSE_MILLIS: std::ops::Range<u64> = 100..400;

#[derive(Clone, Copy)]
enum Fault {
    Graceful,
    Kill,
    Frozen,
    LostMachine,
}

fn main() {
    let number = |name, default| env::var(name).map_or(default, |text| text.parse().expect(name));
    let count = number("STADDLE_FAILOVER_COUNT", COUNT).max(1) as usize;
    let zookeeper = env::var("STADDLE_FAILOVER_ZOOKEEPER").ok();
    let cluster = start(number("STADDLE_FAILOVER_FILES", FILES), zookeeper.as_deref());
    let lost_machine_target = if zookeeper.is_some() { SESSION_MILLIS as f64 / 1e3 + 0.5 } else { 2.0 };
    for (fault, name, target) in [
        (Fault::Graceful, "graceful failover", 0.2),
        (Fault::Kill, "kill -9", 0.5),
        (Fault::Frozen, "frozen NameNode", 2.0),
        (Fault::LostMachine, "lost machine", lost_machine_target),
    ] {
        let mut times: Vec<_> = (0..count).map(|_| measure(&cluster, fault).as_secs_f64()).collect();
        times.sort_by(f64::total_cmp);
        let median = f64::midpoint(times[(count - 1) / 2], times[count / 2]);
        println!("{name}\t{count}\t{median:.3}\t{:.3}\t{target}", times[count - 1]);
    }
}

fn start(files: u64, zookeeper: Option<&str>) -> Cluster {
    // Beside the build, because the system's temporary directory may be memory.
    let cluster = Cluster { home: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap() };
    let election = zookeeper.map_or(String::new(), |quorum| {
        format!("--zookeeper {quorum} -D ha.zookeeper.session-timeout.ms={SESSION_MILLIS}")
    });
    cluster.command(&format!("start {election} jn1 jn2 jn3")).success();
    let (journalnodes, image) =
        (journal_addresses(&cluster.config()).unwrap(), cluster.home.path().join("image"));
    let trust = Trust::from_config(&cluster.config()).unwrap();
    let blocks = block_on(seed::create_journal(journalnodes, trust.clone(), files, &image));
    let fleet = Arc::new(datanode::Fleet::in_a_ring(blocks));
    cluster.command("start nn1 nn2 zkfc1 zkfc2").success();
    for address in ["nn1", "nn2"].map(|name| cluster.node(name).rpc().to_owned()) {
        let _runtime = RUNTIME.enter();
        fleet.start(&address, &trust);
    }
    cluster
}

/// A NameNode and its ZKFC.
type Machine = [Node; 2];

/// The active's machine and the standby's, once neither is waiting for anything.
fn settled(machines: &[Machine; 2]) -> [&Machine; 2] {
    let is = |machine: &Machine, state: &str| {
        let calm = |node: &Node| block_on(status::fetch(node.http())).ok().filter(|it| it.detail.is_none());
        calm(&machine[0]).is_some_and(|it| it.state == state) && calm(&machine[1]).is_some()
    };
    let [one, other] = machines;
    wait_for("an active and a standby", || {
        [[one, other], [other, one]].into_iter().find(|[old, new]| is(old, "active") && is(new, "standby"))
    })
}

fn measure(cluster: &Cluster, fault: Fault) -> Duration {
    let machines = [1, 2].map(|number| ["nn", "zkfc"].map(|role| cluster.node(&format!("{role}{number}"))));
    settled(&machines);
    thread::sleep(Duration::from_millis(rand::random_range(PAUSE_MILLIS)));
    let [old, new] = settled(&machines);
    let signal = |nodes: &[Node], signal| nodes.iter().for_each(|node| node.signal(signal));

    let began = Instant::now();
    let mut handover = None;
    match fault {
        Fault::Graceful => {
            let zkfc = ZkfcClient::new(new[1].rpc(), &Login::simple(login_name()));
            handover = Some(RUNTIME.spawn(async move { zkfc.graceful_failover(PATIENCE).await }));
        }
        Fault::Kill => signal(&old[..1], Signal::KILL),
        Fault::Frozen => signal(&old[..1], Signal::STOP),
        Fault::LostMachine => signal(old, Signal::STOP),
    }
    block_on(write(new[0].rpc()));
    let elapsed = began.elapsed();

    if let Some(handover) = handover {
        block_on(handover).unwrap().unwrap();
    }
    match fault {
        Fault::Kill => drop(cluster.command(&format!("start {}", old[0].name)).success()),
        _ => signal(old, Signal::CONT),
    }
    elapsed
}

/// Asks only the successor, so that no client's timeout on the old active is measured.
async fn write(namenode: &str) {
    let connection = Connection::open(namenode, protocol::CLIENT, &login_name()).await.unwrap();
    let request =
        MkdirsRequestProto { src: format!("/probe{}", rand::random::<u64>()), ..Default::default() };
    loop {
        match connection.call::<_, MkdirsResponseProto>("mkdirs", &request).await {
            Ok(answer) => return assert!(answer.result),
            Err(refusal) => assert!(refusal.is(staddle_rpc::exception::STANDBY), "{refusal}"),
        }
        sleep(WRITE_RETRY_PAUSE).await;
    }
}
