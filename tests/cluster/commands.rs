//! `staddle cluster start`, `status` and `stop`.

use std::{collections::HashSet, fs, net::TcpStream, os::unix::fs::PermissionsExt};

use rustix::process::Signal;

use crate::{
    files::paths,
    harness::{Cluster, Node, wait_until},
};

fn addresses(nodes: &[Node]) -> Vec<String> {
    nodes.iter().flat_map(|node| [node.rpc().to_owned(), node.http().to_owned()]).collect()
}

fn sorted_names(cluster: &Cluster, chosen: impl Fn(&Node) -> bool) -> String {
    let mut names: Vec<_> = cluster.nodes().into_iter().filter(chosen).map(|node| node.name).collect();
    names.sort();
    names.join(" ")
}

#[test]
fn a_new_cluster_has_ten_processes_and_needs_no_options() {
    let cluster = Cluster::not_started();
    assert!(cluster.staddle("cluster start").success().contains("fs -put"));
    fs::write(cluster.home.path().join("hello"), "hello").unwrap();
    cluster.staddle("fs -put hello /").success();
    assert_eq!(cluster.staddle("fs -cat /hello").success(), "hello");
    assert_eq!(cluster.config().get("fs.defaultFS").unwrap(), "hdfs://local");

    for (role, names) in [
        ("namenode", "nn1 nn2"),
        ("journalnode", "jn1 jn2 jn3"),
        ("datanode", "dn1 dn2 dn3"),
        ("zkfc", "zkfc1 zkfc2"),
    ] {
        assert_eq!(sorted_names(&cluster, |node| node.role == role), names);
    }
    assert_ne!(cluster.in_state("active").name, cluster.in_state("standby").name);
    wait_until("the others to be up", || {
        cluster.nodes().iter().filter(|node| node.state == "up").count() == 8
    });
    let (nodes, table) = (cluster.nodes(), cluster.staddle("cluster status").success());
    assert_eq!(nodes.iter().filter_map(|node| node.pid).collect::<HashSet<_>>().len(), 10);
    for node in &nodes {
        assert!(table.contains(&node.name) && node.log.is_file(), "{node:?}");
        assert_eq!(node.dir.metadata().unwrap().permissions().mode() & 0o777, 0o700, "{node:?}");
    }
    for address in addresses(&nodes) {
        assert!(address.starts_with("127.0.0.1:"));
        TcpStream::connect(address).unwrap();
    }
}

#[test]
fn stopping_and_starting_keeps_data_ports_and_settings() {
    let cluster = Cluster::start("-D dfs.replication=2");
    let (files, before) = (paths("/kept", 0..3), addresses(&cluster.nodes()));
    cluster.write(&files);
    for _ in 0..2 {
        cluster.command("stop").success();
        assert!(cluster.nodes().iter().all(|node| node.state == "down" && node.pid.is_none()));
    }
    cluster.command("start").success();
    assert_eq!(addresses(&cluster.nodes()), before);
    assert_eq!(cluster.fsck_figure("/", "Default replication factor"), 2);
    cluster.assert_holds(&files);
}

#[test]
fn a_site_file_that_its_owner_made_private_stays_so() {
    let cluster = Cluster::start("");
    cluster.command("stop").success();
    let file = cluster.dir().join("conf/hdfs-site.xml");
    let mode = || file.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(), 0o644);
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    cluster.command("start -D dfs.replication=2").success();
    assert_eq!(mode(), 0o600);
}

#[test]
fn start_and_stop_touch_only_the_nodes_that_they_should() {
    let cluster = Cluster::start("");
    cluster.await_datanodes(3);
    let down = || sorted_names(&cluster, |node| node.state == "down");
    let pids = cluster.pids();
    cluster.command("start").success();
    assert_eq!(cluster.pids(), pids);

    cluster.command("stop dn1 jn2").success();
    cluster.kill(&["dn3"]);
    cluster.write(&paths("", 0..1));
    assert_eq!(down(), "dn1 dn3 jn2");
    cluster.command("start dn1").success();
    assert_eq!(down(), "dn3 jn2");
    cluster.command("start").success();
    assert_eq!(down(), "");
    assert_eq!(pids.iter().zip(cluster.pids()).filter(|&(old, new)| *old != new).count(), 3);

    let pids = cluster.pids();
    cluster.command("stop dn1 dn9").refusal(&["dn9"]);
    cluster.command("start nn3").refusal(&["nn3"]);
    assert_eq!(cluster.pids(), pids);
}

#[test]
fn frozen_nodes_are_reported_and_can_be_stopped() {
    let cluster = Cluster::start("");
    let standby = cluster.in_state("standby");
    let frozen = [standby, cluster.node("jn1"), cluster.node("dn1")];
    frozen.iter().for_each(|node| node.signal(Signal::STOP));
    let shown = cluster.nodes();
    for node in &frozen {
        assert!(shown.contains(&Node { state: "unresponsive".into(), ..node.clone() }), "{shown:#?}");
    }
    frozen[0].signal(Signal::CONT);
    assert_eq!(cluster.in_state("standby"), frozen[0]);

    cluster.command("stop").success();
    assert!(cluster.pids().iter().all(Option::is_none));
}

#[test]
fn two_clusters_run_side_by_side() {
    let first = Cluster::start("");
    let second = Cluster::start("--namenodes 1 --journalnodes 1 --datanodes 1");
    assert_eq!(sorted_names(&second, |_| true), "dn1 jn1 nn1 zkfc1");
    let files = [paths("/first", 0..1), paths("/second", 0..1)];
    first.write(&files[0]);
    second.write(&files[1]);
    assert!(!first.exists("/second") && !second.exists("/first"));

    let conf = second.dir().join("conf");
    assert_eq!(first.run(["fs", "--conf", conf.to_str().unwrap(), "-ls", "-C", "/"]).success(), "/second\n");
    first.command("stop").success();
    second.assert_holds(&files[1]);
}

#[test]
fn status_and_stop_say_when_there_is_no_cluster() {
    let nowhere = Cluster::not_started();
    for verb in ["status", "stop"] {
        nowhere.command(verb).refusal(&["no cluster", nowhere.dir().to_str().unwrap()]);
    }
}
