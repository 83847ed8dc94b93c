//! Hosts files, racks, decommission, maintenance, the balancer, and writes that no DataNode can take.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use bytes::Bytes;
use staddle_client::CreateOptions;
use staddle_proto::hadoop::datanode_info_proto::AdminState;
use staddle_proto::hadoop::*;

use crate::files::{paths, write};
use crate::harness::{Cluster, block_on, wait_until};

const QUICK: &str = "-D dfs.heartbeat.interval=200ms";

/// A cluster whose `dfs.hosts` and `dfs.hosts.exclude` are empty files.
fn with_hosts_files(options: &str) -> (Cluster, PathBuf, PathBuf) {
    let cluster = Cluster::not_started();
    let [hosts, excluded] = ["hosts", "excluded"].map(|name| cluster.home.path().join(name));
    [&hosts, &excluded].into_iter().for_each(|path| fs::write(path, "").unwrap());
    let keys = format!("-D dfs.hosts={} -D dfs.hosts.exclude={}", hosts.display(), excluded.display());
    cluster.command(&format!("start {QUICK} {keys} {options}")).success();
    (cluster, hosts, excluded)
}

fn live(cluster: &Cluster) -> Vec<DatanodeInfoProto> {
    let request = GetDatanodeReportRequestProto { r#type: DatanodeReportTypeProto::Live.into() };
    let report: GetDatanodeReportResponseProto =
        block_on(cluster.client().call("getDatanodeReport", &request)).unwrap();
    report.di
}

fn count(cluster: &Cluster, state: AdminState) -> usize {
    live(cluster).iter().filter(|node| node.admin_state() == state).count()
}

fn refresh(cluster: &Cluster, file: &PathBuf, text: &str) {
    fs::write(file, text).unwrap();
    cluster.staddle("dfsadmin -refreshNodes").success();
}

#[test]
fn a_flushed_pipeline_is_not_decommissioned_until_its_data_is_safe() {
    let (cluster, _, excluded) = with_hosts_files("--datanodes 4");
    wait_until("every DataNode", || live(&cluster).len() == 4);
    let (client, options) = (cluster.client(), CreateOptions { replication: Some(2), overwrite: false });
    let mut writer = block_on(client.create("/open", options)).unwrap();
    block_on(writer.write(Bytes::from("/open".repeat(100)))).unwrap();
    block_on(writer.hflush()).unwrap();
    let holders = || Vec::from_iter(live(&cluster).into_iter().filter(|node| node.num_blocks() > 0));
    wait_until("the pipeline to report", || holders().len() == 2);
    let pipeline: String =
        holders().iter().map(|node| format!("LocalHost:{} # old\r\n", node.id.xfer_port)).collect();
    refresh(&cluster, &excluded, &format!("\u{feff}{pipeline}"));

    cluster.fail_over();
    wait_until("the new active to know", || count(&cluster, AdminState::DecommissionInprogress) == 2);
    wait_until("the report to name the file", || {
        let report = cluster.staddle("dfsadmin -report -decommissioning").success();
        report.contains("Open files that block the decommission (1)") && report.contains(" /open\n")
    });
    assert_eq!(count(&cluster, AdminState::Decommissioned), 0);

    block_on(writer.close()).unwrap();
    wait_until("the decommission", || count(&cluster, AdminState::Decommissioned) == 2);
    assert_eq!(holders().len(), 4);
    assert_eq!(cluster.fsck_figure("/", "DecommissionedReplicas"), 2);
    cluster.assert_holds(&["/open".into()]);
}

#[test]
fn hosts_files_admit_and_an_unreadable_one_changes_nothing() {
    let (cluster, hosts, excluded) =
        with_hosts_files("--namenodes 1 --journalnodes 1 -D staddle.namenode.hold=1s");
    wait_until("every DataNode", || live(&cluster).len() == 3);
    let ports: Vec<_> = live(&cluster).iter().map(|node| node.id.xfer_port).collect();
    let entry = |node: usize, state| {
        format!(r#"{{"hostName":"127.0.0.1","port":{},"adminState":"{state}"}}"#, ports[node])
    };
    refresh(&cluster, &hosts, &format!("[{},{}]", entry(0, "NORMAL"), entry(1, "IN_MAINTENANCE")));
    wait_until("the maintenance", || count(&cluster, AdminState::InMaintenance) == 1);
    assert_eq!(live(&cluster).len(), 2);
    refresh(&cluster, &excluded, &format!("127.0.0.1:{}", ports[0]));

    fs::remove_file(&hosts).unwrap();
    let refused = cluster.staddle("dfsadmin -refreshNodes");
    assert!(refused.code == Some(255) && refused.err.contains("dfs.hosts: cannot read"), "{refused:?}");
    let error = block_on(write(&cluster.client(), "/nowhere", None)).unwrap_err().to_string();
    for (port, reason) in
        ports.iter().zip(["is decommissioned", "is in maintenance", "is not listed in dfs.hosts"])
    {
        assert!(error.contains(&format!("127.0.0.1:{port} {reason}")), "{error}");
    }
    cluster.kill(&["nn1"]);
    let refused = cluster.command("start nn1");
    assert!(refused.code != Some(0) && refused.err.contains("dfs.hosts: cannot read"), "{refused:?}");
}

#[test]
fn a_script_gives_the_racks_and_its_failure_keeps_them() {
    let cluster = Cluster::not_started();
    let script = cluster.home.path().join("rack script");
    fs::write(&script, "#!/bin/sh\nfor host; do echo \"/east/$host\"; done\n").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o700)).unwrap();
    let setting = format!("net.topology.script.file.name={}", script.display());
    let sizes = "cluster start --namenodes 1 --journalnodes 1 --datanodes 1 -D".split(' ');
    cluster.run(sizes.chain([setting.as_str()])).success();
    let topology = cluster.staddle("dfsadmin -printTopology").success();
    assert!(topology.starts_with("Rack: /east/127.0.0.1\n   127.0.0.1:"), "{topology}");

    fs::write(&script, "#!/bin/sh\nexit 3\n").unwrap();
    let refused = cluster.staddle("dfsadmin -refreshNodes");
    assert!(refused.code == Some(255) && refused.err.contains("exit status: 3"), "{refused:?}");
    assert_eq!(cluster.staddle("dfsadmin -printTopology").success(), topology);
    refresh(&cluster, &script, "#!/bin/sh\nfor host; do echo /west; done\n");
    assert_eq!(live(&cluster)[0].location(), "/west");
}

#[test]
fn the_balancer_fills_an_empty_datanode() {
    let cluster = Cluster::start(&format!("--namenodes 1 --journalnodes 1 {QUICK} -D dfs.replication=2"));
    cluster.command("stop dn3").success();
    let files = paths(&"/long".repeat(100), 10..34);
    cluster.write(&files);
    cluster.command("start dn3").success();
    let file_bytes = 100 * files[0].len() as u64;
    wait_until("the space to be told", || {
        let nodes = live(&cluster);
        nodes.len() == 3 && nodes.iter().map(|node| node.dfs_used()).sum::<u64>() >= 48 * file_bytes
    });
    let threshold = 300.0 * file_bytes as f64 / live(&cluster)[0].capacity() as f64;

    let output = cluster.staddle(&format!("balancer -threshold {threshold} -bandwidth 10m")).success();
    assert!(
        output.contains("Bytes Left To Move") && output.contains("The cluster is balanced. Exiting...\n"),
        "{output}"
    );
    wait_until("the surplus to go", || {
        live(&cluster).iter().map(|node| node.num_blocks()).sum::<u32>() == 48
    });
    assert!(live(&cluster).iter().all(|node| (12..=20).contains(&node.num_blocks())), "{:?}", live(&cluster));
    assert_eq!(cluster.fsck_figure("/", "Under-replicated blocks"), 0);
    cluster.assert_holds(&files);
    assert_eq!(cluster.staddle("balancer -threshold 101").code, Some(251));
}
