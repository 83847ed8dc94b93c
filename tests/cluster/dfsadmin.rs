//! `dfsadmin`'s reports as JSON, and the effects of its commands on one node.

use std::fs;

use bytes::Bytes;
use serde_json::{Value, json};
use staddle_client::CreateOptions;
use staddle_config::set_property;

use crate::{
    files::paths,
    harness::{Cluster, RUNTIME, block_on, wait_for, wait_until},
};

const SMALL: &str = "--namenodes 1 --journalnodes 1";

impl Cluster {
    #[track_caller]
    fn dfsadmin(&self, words: &str) -> String {
        self.staddle(&format!("dfsadmin {words}")).success()
    }

    #[track_caller]
    fn report(&self, words: &str) -> Value {
        serde_json::from_str(&self.dfsadmin(&format!("{words} --json"))).unwrap()
    }

    #[track_caller]
    fn dfsadmin_refuses(&self, words: &str, cause: &str) {
        let done = self.staddle(&format!("dfsadmin {words}"));
        assert!(done.code == Some(255) && done.err.contains(cause), "{cause}: {done:?}");
    }

    fn live(&self) -> Vec<Value> {
        self.report("-report -live")["datanodes"]["live"].as_array().unwrap().clone()
    }

    fn edit_site(&self, settings: &[(&str, &str)]) {
        let path = self.dir().join("conf/hdfs-site.xml");
        let edit = |xml: String, (key, value): &(&str, &str)| set_property(&xml, key, value).unwrap();
        let xml = settings.iter().fold(fs::read_to_string(&path).unwrap(), edit);
        staddle_disk::replace_file(&path, xml.as_bytes()).unwrap();
    }
}

#[test]
fn reports_come_as_json_and_other_commands_say_why_not() {
    let cluster = Cluster::start(&format!("{SMALL} --datanodes 1 -D dfs.datanode.du.reserved=4096"));
    let (namenode, datanode, written) = (cluster.node("nn1"), cluster.node("dn1"), paths("", 0..2));
    cluster.write(&written);
    let _writer = block_on(cluster.client().create("/open\t\"\n", CreateOptions::default())).unwrap();
    assert_eq!(cluster.report("-listOpenFiles")["open_files"][0]["path"], "/open\t\"\n");

    let report = cluster.report("-report");
    let live = &report["datanodes"]["live"][0];
    assert_eq!(
        json!([report["safe_mode"], report["blocks"]["missing"], live["blocks"]]),
        json!([false, 0, 2])
    );
    assert_eq!(format!("127.0.0.1:{}", live["ipc_port"]), datanode.rpc());
    assert_eq!(cluster.report("-report -dead -slownodes")["datanodes"], json!({ "dead": [], "slow": [] }));
    assert_eq!(cluster.report("-printTopology")["racks"][0]["datanodes"][0]["uuid"], live["uuid"]);
    for (command, key, value) in [
        ("-safemode get", "safe_mode", false),
        ("-upgrade query", "upgrade_finalized", true),
        ("-restoreFailedStorage check", "restores_failed_storage", true),
    ] {
        let expected = json!({ "namenodes": [{ "id": "nn1", "address": namenode.rpc(), key: value }] });
        assert_eq!(cluster.report(command), expected);
    }
    assert_eq!(cluster.report("-rollingUpgrade"), json!({ "in_progress": false }));

    let volume = &cluster.report(&format!("-getVolumeReport {}", datanode.rpc()))["volumes"][0];
    assert_eq!(
        json!([volume["directory"], volume["blocks"], volume["used"], volume["reserved"]]),
        json!([datanode.dir, 2, 100 * written.concat().len(), 4096])
    );
    let info = cluster.report(&format!("-getDatanodeInfo {}", datanode.rpc()));
    assert_eq!(info["software_version"], env!("CARGO_PKG_VERSION"));

    cluster.dfsadmin_refuses("-rollEdits --json", "it takes no --json");
    cluster.dfsadmin_refuses("-getDatanodeInfo nowhere", "\"nowhere\" is not host:port");
    cluster.dfsadmin_refuses("-rollingUpgrade prepare", "restart the nodes in turn");
    cluster.dfsadmin_refuses("-deleteBlockPool a b", "unsupported: a DataNode has only one block pool");
    cluster.dfsadmin_refuses("-frobnicate", "frobnicate: Unknown command");
    assert!(cluster.dfsadmin("-help evictWriters").starts_with("-evictWriters <datanode_host:ipc_port>\n\t"));
    let help = cluster.staddle("fsck -help").success();
    assert!(help.contains("-storagepolicies") && help.contains("-includeSnapshots"));
}

#[test]
fn changed_settings_take_effect_and_a_bad_one_holds_no_other_back() {
    const BANDWIDTH: &str = "dfs.datanode.balance.bandwidthPerSec";
    const THREADS: &str = "dfs.datanode.max.transfer.threads";
    let cluster = Cluster::start(&format!("{SMALL} --datanodes 1"));
    let (namenode, datanode) = (cluster.node("nn1"), cluster.node("dn1"));
    let bandwidth =
        || cluster.report(&format!("-getBalancerBandwidth {}", datanode.rpc()))["bytes_per_second"].clone();
    let status = || cluster.report("-reconfig datanode livenodes status")["nodes"][0].clone();
    assert_eq!((bandwidth(), &status()["started"]), (json!(100 << 20), &Value::Null));

    cluster.edit_site(&[(BANDWIDTH, "3m"), (THREADS, "many"), ("dfs.datanode.du.reserved", "1")]);
    assert!(
        cluster.dfsadmin("-reconfig datanode livenodes start").ends_with("on 1 nodes, failed on 0 nodes.\n")
    );
    let [changed, refused] = &status()["changes"].as_array().unwrap().clone()[..] else {
        panic!("{}", status())
    };
    assert_eq!(*changed, json!({ "key": BANDWIDTH, "from": null, "to": "3m", "error": null }));
    assert!(refused["error"].as_str().unwrap().contains(&format!("{THREADS} is \"many\"")), "{refused}");
    assert_eq!(bandwidth(), 3 << 20);

    cluster.dfsadmin("-setBalancerBandwidth 5m");
    wait_until("the order to arrive", || bandwidth() == 5 << 20);
    cluster.edit_site(&[(THREADS, "1"), ("dfs.heartbeat.interval", "50ms")]);
    cluster.dfsadmin(&format!("-reconfig datanode {} start", datanode.rpc()));
    assert_eq!(bandwidth(), 5 << 20);
    // Each stays open, so only one of them can get a thread.
    let writers = ["/one", "/other"].map(|path| {
        let client = cluster.client();
        RUNTIME.spawn(async move {
            let mut writer = client.create(path, CreateOptions::default()).await?;
            writer.write(Bytes::from_static(b"x")).await?;
            writer.hsync().await.map(|()| writer)
        })
    });
    wait_until("the lower limit", || datanode.times_logged(&format!("all 1 of {THREADS}")) > 0);
    writers.into_iter().for_each(|writer| writer.abort());

    // By default, a DataNode is dead only after ten minutes.
    cluster.edit_site(&[("dfs.namenode.heartbeat.recheck-interval", "1")]);
    cluster.kill(&["dn1"]);
    let start = format!("-reconfig namenode {} start", namenode.rpc());
    cluster.dfsadmin(&start);
    wait_until("it to be dead", || cluster.live().is_empty());
    cluster
        .dfsadmin_refuses(&format!("-reconfig datanode {} status", namenode.rpc()), "unsupported protocol");
    let (site, elsewhere) = (cluster.dir().join("conf/core-site.xml"), cluster.home.path());
    fs::rename(&site, elsewhere.join("core-site.xml")).unwrap();
    fs::write(&site, "<configuration>").unwrap();
    let refused = cluster.staddle(&format!("dfsadmin --conf . -fs {} {start}", namenode.rpc()));
    fs::rename(elsewhere.join("core-site.xml"), site).unwrap();
    assert!(
        refused.code == Some(255) && refused.err.contains("The old settings stay in force"),
        "{refused:?}"
    );
}

#[test]
fn a_datanode_reports_evicts_its_writers_and_stops_when_told() {
    let cluster = Cluster::start(&format!("{SMALL} --datanodes 2"));
    let (namenode, datanode) = (cluster.node("nn1"), cluster.node("dn1"));
    let reported = || {
        let is_it = |node: &Value| format!("127.0.0.1:{}", node["ipc_port"]) == datanode.rpc();
        cluster.live().into_iter().find(is_it)?["last_block_report"].as_u64()
    };
    let first = wait_for("its first report", reported);
    let trigger = format!("-triggerBlockReport {} -namenode", datanode.rpc());
    cluster.dfsadmin_refuses(
        &format!("{trigger} {}", datanode.rpc()),
        "is not one of this DataNode's NameNodes",
    );
    cluster.dfsadmin(&format!("{trigger} {}", namenode.rpc().replace("127.0.0.1", "localhost")));
    wait_until("another report", || reported() > Some(first));

    wait_until("both DataNodes", || cluster.live().len() == 2);
    let mut writer = block_on(cluster.client().create("/evicted", CreateOptions::default())).unwrap();
    let half = Bytes::from("/evicted".repeat(50));
    block_on(writer.write(half.clone())).unwrap();
    block_on(writer.hflush()).unwrap();
    cluster.dfsadmin(&format!("-evictWriters {}", datanode.rpc()));
    assert_eq!(datanode.times_logged("evicted 1 writers"), 1);
    block_on(writer.write(half)).unwrap();
    block_on(writer.close()).unwrap();

    cluster.dfsadmin(&format!("-shutdownDatanode {} upgrade", datanode.rpc()));
    wait_until("it to stop", || cluster.node("dn1").pid.is_none());
    cluster.dfsadmin_refuses(&format!("-getDatanodeInfo {}", datanode.rpc()), "is unreachable");
    cluster.assert_holds(&["/evicted".into()]);
}

#[test]
fn a_datanode_follows_the_list_of_namenodes_without_a_restart() {
    let cluster = Cluster::start("--journalnodes 1 --datanodes 1");
    let (active, datanode) = (cluster.in_state("active"), cluster.node("dn1"));
    let standby = cluster.in_state("standby");
    let refresh = |namenodes: &str| {
        cluster.edit_site(&[("dfs.ha.namenodes.local", namenodes)]);
        cluster.dfsadmin(&format!("-refreshNamenodes {}", datanode.rpc()));
    };
    refresh(&active.name);
    let trigger = format!("-triggerBlockReport {} -namenode {}", datanode.rpc(), standby.rpc());
    cluster.dfsadmin_refuses(&trigger, "is not one of this DataNode's NameNodes");
    refresh("nn1,nn2");
    cluster.fail_over();
    let written = paths("", 0..1);
    cluster.write(&written);
    cluster.assert_holds(&written);
    assert_eq!(cluster.node("dn1").pid, datanode.pid);
}
