//! The procedures of docs/operations.md that no other module follows.

use std::{fs, path::Path};

use crate::{
    files::paths,
    harness::{Cluster, Node, wait_until},
    witness::IMAGE,
};

const METADATA_NODES: [&str; 5] = ["nn1", "nn2", "jn1", "jn2", "jn3"];

impl Cluster {
    /// The steps under "Rebuilding". `source` is a node's name, or another directory in `old`.
    fn rebuild(&self, old: &Path, source: &str) {
        self.command(&format!("stop zkfc1 zkfc2 {}", METADATA_NODES.join(" "))).success();
        for name in METADATA_NODES {
            fs::rename(self.dir().join(name), old.join(name)).unwrap();
        }
        self.command("start jn1 jn2 jn3").success();
        let settings = [
            "dfs.ha.namenode.id=nn1".to_owned(),
            format!("dfs.namenode.name.dir={}", self.dir().join("nn1").display()),
            format!("dfs.namenode.checkpoint.dir={}", old.join(source).display()),
        ];
        let importer = self.daemon("namenode -importCheckpoint", &settings);
        let log = self.dir().join("logs/extra-namenode.log");
        wait_until("the import", || fs::read_to_string(&log).unwrap().contains("standby"));
        drop(importer);
        self.command("stop").success();
        self.command("start").success();
    }
}

#[test]
fn a_standbys_memory_replaces_a_majority_of_journalnodes() {
    let (cluster, written) = (Cluster::start("--datanodes 1"), paths("", 0..5));
    cluster.write(&written);
    let standby = cluster.in_state("standby");
    let (tree, newest) = (cluster.tree(), cluster.roll_edits());
    cluster.kill(&["jn1", "jn2"]);
    for name in ["jn1", "jn2"] {
        fs::remove_dir_all(cluster.node(name).dir).and(fs::create_dir(cluster.dir().join(name))).unwrap();
    }
    wait_until("an image with every change", || {
        let saved = cluster.staddle("dfsadmin -saveNamespace");
        assert!(saved.code == Some(255) && saved.err.contains("cannot upload"), "{saved:?}");
        standby.newest_image() >= Some(newest)
    });

    cluster.rebuild(cluster.home.path(), &standby.name);
    assert_eq!(cluster.tree(), tree);
    cluster.assert_holds(&written);
    cluster.write(&paths("/new", 0..1));
}

#[test]
fn two_copied_files_rebuild_a_cluster_even_after_an_empty_one_was_made() {
    let (cluster, written) = (Cluster::start("--datanodes 1"), paths("", 0..5));
    cluster.write(&written);
    let (txid, active, old) = (cluster.checkpoint(), cluster.in_state("active"), cluster.home.path());
    fs::create_dir(old.join("backup")).unwrap();
    for name in ["VERSION".to_owned(), format!("{IMAGE}{txid:019}")] {
        fs::copy(active.dir.join(&name), old.join("backup").join(name)).unwrap();
    }

    cluster.kill(&METADATA_NODES);
    for name in METADATA_NODES {
        fs::remove_dir_all(cluster.dir().join(name)).unwrap();
    }
    cluster.command(&format!("start {}", METADATA_NODES.join(" "))).success();
    cluster.node("dn1").await_trouble("another cluster");
    assert!(!cluster.exists(&written[0]));

    cluster.rebuild(old, "backup");
    cluster.assert_holds(&written);
    assert_eq!(cluster.fsck_figure("/", "Total files"), written.len());
}

#[test]
fn an_empty_disk_in_place_of_a_datanodes_lost_one_is_filled_again() {
    let (cluster, written) = (Cluster::start("--datanodes 2"), paths("", 0..8));
    cluster.command("stop dn2").success();
    let disks = ["a", "b"].map(|name| cluster.home.path().join(name));
    let mut settings = vec![format!("dfs.datanode.data.dir={},{}", disks[0].display(), disks[1].display())];
    let dn2 = cluster.node("dn2");
    settings.extend(["address", "ipc.address"].map(|key| format!("dfs.datanode.{key}=127.0.0.1:0")));
    settings.push(format!("dfs.datanode.http.address={}", dn2.http()));
    let replicas = |disk: &Path| Node { dir: disk.into(), ..dn2.clone() }.txids("blk_").len();
    let is_full = || disks.iter().map(|disk| replicas(disk)).sum::<usize>() == written.len();

    let datanode = cluster.daemon("datanode", &settings);
    dn2.await_health();
    cluster.write(&written);
    wait_until("its replicas", is_full);
    drop(datanode);
    assert!(replicas(&disks[1]) > 0);
    fs::remove_dir_all(&disks[1]).and(fs::create_dir(&disks[1])).unwrap();

    let _datanode = cluster.daemon("datanode", &settings);
    wait_until("the repair", is_full);
    wait_until("its reports", || cluster.fsck_figure("/", "Under-replicated blocks") == 0);
    cluster.kill(&["dn1"]);
    cluster.assert_holds(&written);
}
