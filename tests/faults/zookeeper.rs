//! Faults against real processes, with the election on three ZooKeeper servers. Needs Java, so only `scripts/test`
//! runs it.

#[path = "../cluster/harness.rs"]
pub mod harness;
pub mod history;
pub mod nemesis;
#[path = "../network/mod.rs"]
pub mod network;
pub mod trial;
pub mod wire;
pub mod workload;

use std::{
    io::{Read, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use network::deployment::{Plan, Role};
use rustix::process::Signal;
use trial::Trial;

const SERVERS: usize = 3;
const SESSION_TIMEOUT: Duration = Duration::from_secs(4);

#[test]
fn the_history_is_linearizable_through_faults() {
    nemesis::run(SERVERS);
}

#[test]
fn losing_zookeeper_servers_causes_no_failover() {
    let timeout = format!("ha.zookeeper.session-timeout.ms={}", SESSION_TIMEOUT.as_millis());
    let plan =
        Plan { namenodes: 2, journalnodes: 3, datanodes: 0, zookeepers: SERVERS, settings: &[&timeout] };
    let mut trial = Trial::start(&plan, 0);
    let epoch = trial.epoch();
    let losses = [
        ("follower", Signal::KILL),
        ("leader", Signal::KILL),
        ("leader", Signal::STOP),
        ("all", Signal::KILL),
    ];
    for (lost, signal) in losses {
        let names = trial.names(Role::ZooKeeper);
        let modes = trial.wait_for("all servers to be in the ensemble", |trial| {
            names.iter().map(|name| mode(trial, name)).collect::<Option<Vec<_>>>()
        });
        let victims = match lost {
            "all" => &names[..],
            _ => &names[modes.iter().position(|mode| mode == lost).unwrap()..][..1],
        };
        match signal {
            Signal::KILL => trial.cluster.kill(victims),
            _ => trial.cluster.signal(&victims[0], signal),
        }
        // A session that was not kept alive has run out by then.
        thread::sleep(SESSION_TIMEOUT * 5 / 4);
        trial.wait_until_serving();
        trial.cluster.start_all();
        trial.wait_until_whole();
        assert_eq!(trial.epoch(), epoch, "a failover followed {signal:?} to {victims:?} ({lost})");
    }
    println!("No loss of ZooKeeper servers caused a failover; {}", trial.finish());
}

/// `leader` or `follower`, once the server is one.
fn mode(trial: &Trial, name: &str) -> Option<String> {
    let (mut stream, mut report) =
        (TcpStream::connect(trial.cluster.node(name).rpc.public).ok()?, String::new());
    stream.set_read_timeout(Some(SESSION_TIMEOUT)).unwrap();
    stream.write_all(b"srvr").and_then(|()| stream.read_to_string(&mut report)).ok()?;
    report.lines().find_map(|line| line.strip_prefix("Mode: ")).map(str::to_owned)
}
