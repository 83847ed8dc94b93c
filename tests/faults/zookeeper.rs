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
    fs,
    io::{Read, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use network::deployment::{Plan, Role};
use rustix::process::Signal;
use trial::Trial;
use zookeeper_client::{Acls, Client, CreateMode, Error};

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

#[test]
fn an_acl_closes_the_znodes_that_were_open_and_the_election_goes_on() {
    const DIRECTORY: &str = "/hadoop-ha/test";
    let plan = Plan { namenodes: 2, journalnodes: 1, datanodes: 0, zookeepers: 1, settings: &[] };
    let mut trial = Trial::start(&plan, 0);
    let address = trial.cluster.node("zk1").rpc.public.to_string();
    let stranger = trial.cluster.runtime.block_on(Client::connect(&address)).unwrap();
    let [lock, breadcrumb, planted] =
        ["ActiveStandbyElectorLock", "ActiveBreadCrumb", "planted"].map(|name| format!("{DIRECTORY}/{name}"));
    trial.cluster.runtime.block_on(stranger.get_data(&lock)).unwrap();

    let password_file = trial.cluster.dir("zookeeper.auth");
    fs::write(&password_file, "digest:hdfs:hunter2\n").unwrap();
    trial.cluster.kill(&["zkfc1", "zkfc2"]);
    trial.cluster.settings.extend([
        format!("ha.zookeeper.auth=@{}", password_file.display()),
        // The id ends in the SHA-1 of "hdfs:hunter2".
        "ha.zookeeper.acl=digest:hdfs:5tNzs1SvMeWos/rEfeaZ96b6omI=:rwcda".to_owned(),
        "staddle.log.level=trace".to_owned(),
    ]);
    trial.cluster.start_all();
    trial.wait_until_whole();
    trial.fail_over(3 - trial.active());
    trial.wait_until_serving();

    let open = CreateMode::Persistent.with_acls(Acls::anyone_all());
    trial.cluster.runtime.block_on(async {
        for path in [&lock, &breadcrumb] {
            assert_eq!(stranger.get_data(path).await.err(), Some(Error::NoAuth));
            assert_eq!(stranger.set_data(path, b"mine", None).await.err(), Some(Error::NoAuth));
            assert_eq!(stranger.delete(path, None).await.err(), Some(Error::NoAuth));
        }
        assert_eq!(stranger.create(&planted, b"", &open).await.err(), Some(Error::NoAuth));
    });
    assert!(!fs::read_to_string(trial.cluster.log("zkfc1")).unwrap().contains("hunter2"));
}

/// `leader` or `follower`, once the server is one.
fn mode(trial: &Trial, name: &str) -> Option<String> {
    let (mut stream, mut report) =
        (TcpStream::connect(trial.cluster.node(name).rpc.public).ok()?, String::new());
    stream.set_read_timeout(Some(SESSION_TIMEOUT)).unwrap();
    stream.write_all(b"srvr").and_then(|()| stream.read_to_string(&mut report)).ok()?;
    report.lines().find_map(|line| line.strip_prefix("Mode: ")).map(str::to_owned)
}
