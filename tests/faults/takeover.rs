//! A takeover from an active that is cut off, and that no fencing command reaches.

use std::fs;

use staddle_proto::hadoop::{Empty, GetFileInfoRequestProto, GetFileInfoResponseProto, MkdirsRequestProto};
use staddle_rpc::{Connection, exception, protocol};

use crate::{
    harness::{wait_for, wait_until},
    network::{
        CLIENTS,
        deployment::{Deployment, Plan},
    },
};

#[test]
fn a_failing_fencing_command_stops_no_failover_and_the_old_active_shows_nothing_stale() {
    let settings = &[
        "dfs.ha.fencing.methods=shell(exit 7)",
        "ha.failover-controller.graceful-fence.rpc-timeout.ms=500",
        "staddle.journal.quorum.timeout=3000",
        "staddle.namenode.hold=500ms",
        "dfs.permissions.enabled=false",
    ];
    let mut cluster =
        Deployment::start(&Plan { namenodes: 2, journalnodes: 3, datanodes: 0, zookeepers: 0, settings });
    let is =
        |cluster: &Deployment, name: &str, state| cluster.status(name).is_some_and(|it| it.state == state);
    let is_settled = |cluster: &Deployment| {
        ["zkfc1", "zkfc2"].iter().all(|zkfc| cluster.status(zkfc).is_some_and(|it| it.detail.is_none()))
    };
    wait_until("the election", || is_settled(&cluster));
    let [old, new] = wait_for("an active", || {
        [["nn1", "nn2"], ["nn2", "nn1"]].into_iter().find(|[old, _]| is(&cluster, old, "active"))
    });
    let [to_old, to_new] = [old, new].map(|name| {
        let address = cluster.node(name).rpc.public.to_string();
        cluster.runtime.block_on(Connection::open(&address, protocol::CLIENT, "alice")).unwrap()
    });
    let read = |cluster: &Deployment, from: &Connection| {
        let request = GetFileInfoRequestProto { src: "/new".into() };
        let answer =
            cluster.runtime.block_on(from.call::<_, GetFileInfoResponseProto>("getFileInfo", &request));
        answer.map(|answer| answer.fs.is_some())
    };
    assert!(!read(&cluster, &to_old).unwrap());

    // The clients still reach it.
    let machine = cluster.hosts(&[old, &old.replace("nn", "zkfc")]);
    let mut rest = cluster.network.others(&machine);
    rest.retain(|host| *host != CLIENTS);
    cluster.network.partition(&machine, &rest);
    let mkdirs = MkdirsRequestProto { src: "/new".into(), ..Default::default() };
    wait_until("a write", || cluster.runtime.block_on(to_new.call::<_, Empty>("mkdirs", &mkdirs)).is_ok());
    let refusal = read(&cluster, &to_old).unwrap_err();
    assert!(refusal.is(exception::STANDBY), "{refusal}");
    let log = cluster.log(&new.replace("nn", "zkfc"));
    wait_until("the command to fail", || fs::read_to_string(&log).unwrap().contains("exit status: 7"));

    cluster.network.heal();
    wait_until("the old active to follow", || is(&cluster, old, "standby") && is_settled(&cluster));
    assert!(read(&cluster, &to_old).unwrap_err().is(exception::STANDBY));
    assert!(read(&cluster, &to_new).unwrap());
    cluster.assert_none_exited();
}
