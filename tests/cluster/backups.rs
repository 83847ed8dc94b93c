//! Checkpoint and backup nodes, the rebuild of a cluster from a backup, and `dfsadmin`'s commands on images.

use std::{
    fs::{self, File},
    process::{Child, Command, Stdio},
};

use staddle_proto::hadoop::{Empty, GetFsStatsResponseProto};

use crate::{
    files::paths,
    harness::{Cluster, Node, block_on, wait_for, wait_until},
    witness::IMAGE,
};

const REPLICA: &str = "blk_";
/// Any free port. Being set at all, it gives the node the first turn.
const WITH_NODE: &str = "--datanodes 1 -D dfs.namenode.backup.http-address=127.0.0.1:0";

/// A `staddle namenode` beside the cluster's own nodes. Dropping it is a `kill -9`.
pub struct Extra {
    process: Child,
    pub node: Node,
}

impl Extra {
    /// `name` names its directory and its log.
    pub fn start(cluster: &Cluster, name: &str, arguments: &str) -> Self {
        let (dir, log) = (cluster.dir().join(name), cluster.dir().join(format!("logs/{name}.log")));
        let mut command = Command::new(env!("CARGO_BIN_EXE_staddle"));
        command.arg("namenode").args(arguments.split_whitespace());
        command.arg(format!("-Ddfs.namenode.name.dir={}", dir.display()));
        command.env("HADOOP_CONF_DIR", cluster.dir().join("conf")).stdin(Stdio::null());
        command.stderr(File::options().create(true).append(true).open(&log).unwrap());
        Self { process: command.spawn().unwrap(), node: Node { dir, log, ..cluster.node("nn1") } }
    }

    /// Makes a directory, and waits until that edit is in a backup's files.
    pub fn wait_until_level(&self, cluster: &Cluster, marker: &str) {
        cluster.staddle(&format!("fs -mkdir /{marker}")).success();
        wait_until("the backup to hold the newest edit", || {
            let files = fs::read_dir(&self.node.dir).into_iter().flatten().flatten();
            let mut contents = files.filter_map(|file| fs::read(file.path()).ok());
            contents.any(|bytes| bytes.windows(marker.len()).any(|part| part == marker.as_bytes()))
        });
    }
}

impl Drop for Extra {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn images_saved(node: &Node) -> usize {
    node.times_logged("saved fsimage_")
}

#[test]
fn a_checkpoint_node_takes_the_first_turn_and_its_image_reaches_everybody() {
    let cluster = Cluster::start(&format!("{WITH_NODE} -D dfs.namenode.checkpoint.txns=20"));
    let checkpointer = Extra::start(&cluster, "checkpointer", "-checkpoint");
    wait_until("it to follow", || checkpointer.node.times_logged("standby") > 0);
    let written = paths("", 0..8);
    cluster.write(&written);
    let keepers = ["nn1", "nn2", "jn1", "jn2", "jn3"].map(|name| cluster.node(name));
    let merged = wait_for("a checkpoint", || checkpointer.node.newest_image().filter(|txid| *txid >= 20));
    wait_until("it to be everywhere", || keepers.iter().all(|node| node.txids(IMAGE).contains(&merged)));
    assert_eq!([&checkpointer.node, &keepers[0], &keepers[1]].map(images_saved), [1, 0, 0]);

    cluster.kill(&["nn1", "nn2"]);
    cluster.command("start").success();
    assert!(fs::read_to_string(&keepers[0].log).unwrap().contains(&format!("loaded {IMAGE}{merged}")));
    cluster.assert_holds(&written);

    drop(checkpointer);
    cluster.write(&paths("/more", 0..8));
    wait_until("a NameNode to take its turn", || {
        keepers.iter().all(|node| node.newest_image() > Some(merged))
    });
}

#[test]
fn a_cluster_is_rebuilt_from_a_backup_node() {
    let cluster = Cluster::start(&format!("{WITH_NODE} -D dfs.namenode.checkpoint.txns=30"));
    let datanode = cluster.node("dn1");
    let backup = Extra::start(&cluster, "backup", "-backup");
    cluster.write(&paths("/doomed", 0..12));
    let doomed_replicas = datanode.txids(REPLICA);
    backup.wait_until_level(&cluster, "before-the-restart");
    wait_until("an image of its own", || images_saved(&backup.node) > 0);
    drop(backup);
    let mut kept = paths("/while-it-was-down", 0..2);
    cluster.write(&kept);
    let backup = Extra::start(&cluster, "backup", "-backup");
    backup.wait_until_level(&cluster, "after-the-restart");
    let backup_dir = backup.node.dir.clone();
    drop(backup);
    let listing = cluster.staddle("fs -ls -R /").success();
    cluster.write(&paths("/too-late", 0..3));
    let replicas = datanode.txids(REPLICA);
    assert_eq!(replicas.len(), 17);

    let import = format!(
        "-importCheckpoint -D dfs.ha.namenode.id=nn1 -D dfs.namenode.checkpoint.dir={}",
        backup_dir.display()
    );
    let move_away =
        |name: &str| fs::rename(cluster.dir().join(name), cluster.home.path().join(name)).unwrap();
    cluster.command("stop nn1 nn2").success();
    move_away("nn1");
    let elsewhere = cluster.home.path().join("too-early");
    let early =
        cluster.staddle(&format!("namenode {import} -D dfs.namenode.name.dir={}", elsewhere.display()));
    assert!(early.code == Some(1) && early.err.contains("a rebuild needs empty ones"), "{early:?}");
    cluster.command("stop jn1 jn2 jn3").success();
    ["jn1", "jn2", "jn3"].into_iter().for_each(move_away);
    cluster.command("start jn1 jn2 jn3").success();
    let importer = Extra::start(&cluster, "nn1", &import);
    assert_eq!(cluster.staddle("fs -ls -R /").success(), listing);
    cluster.command("start nn2").refusal(&["from before the cluster was rebuilt"]);
    move_away("nn2");
    cluster.command("start nn2").success();

    cluster.assert_holds(&paths("/doomed", 0..12));
    wait_until("the later replicas to be counted", || {
        let stats: GetFsStatsResponseProto =
            block_on(cluster.client().call("getFsStats", &Empty {})).unwrap();
        stats.blocks_in_future > Some(0)
    });
    cluster.staddle("fs -rm -r -skipTrash /doomed").success();
    let others: Vec<_> = replicas.into_iter().filter(|id| !doomed_replicas.contains(id)).collect();
    wait_until("exactly the deleted files' replicas to go", || datanode.txids(REPLICA) == others);

    drop(importer);
    cluster.command("start").success();
    kept.extend(paths("/new", 0..3));
    cluster.write(&kept[2..]);
    cluster.assert_holds(&kept);
    assert_eq!(datanode.txids(REPLICA)[..others.len()], others);
    assert_eq!(cluster.node("dn1").pid, datanode.pid);
}

#[test]
fn dfsadmin_saves_rolls_and_fetches() {
    let cluster = Cluster::start("--datanodes 1");
    let namenodes = ["nn1", "nn2"].map(|name| cluster.node(name));
    let each =
        |text: &str| namenodes.iter().map(|node| format!("{text} /{}\n", node.rpc())).collect::<String>();
    let dfsadmin = |words: &str| cluster.staddle(&format!("dfsadmin {words}"));
    cluster.write(&paths("", 0..3));
    assert_eq!(dfsadmin("-safemode enter").success(), each("Safe mode is ON in"));
    assert!(cluster.staddle("fs -mkdir /refused").err.contains("safe mode"));
    assert_eq!(dfsadmin("-saveNamespace").success(), each("Save namespace successful for"));
    assert!(
        dfsadmin("-saveNamespace -beforeShutdown")
            .success()
            .ends_with(&each("No extra checkpoint has been made for"))
    );
    assert_eq!(dfsadmin("-safemode leave").success(), each("Safe mode is OFF in"));
    assert_eq!(dfsadmin("-safemode wait").success(), each("Safe mode is OFF in"));

    let active = cluster.in_state("active");
    let saved = active.newest_image().unwrap();
    let name = format!("{IMAGE}{saved:019}");
    assert!(saved > 9);
    assert_eq!(dfsadmin("-fetchImage .").success(), "");
    assert!(fs::read(cluster.home.path().join(&name)).unwrap() == fs::read(active.dir.join(&name)).unwrap());

    let rolled = dfsadmin("-rollEdits").success();
    let txid =
        rolled.strip_prefix("Successfully rolled edit logs.\nNew segment starts at txid ").expect(&rolled);
    let txid: u64 = txid.trim().parse().unwrap();
    cluster.write(&paths("/after", 0..1));
    assert!(txid > saved);
    wait_until("the new segment", || cluster.node("jn1").txids("edits_").contains(&txid));

    cluster.kill(&["nn1"]);
    let partly = dfsadmin("-D staddle.client.retry.timeout=0 -saveNamespace");
    assert_eq!(
        (partly.code, partly.out),
        (Some(255), format!("Save namespace successful for /{}\n", namenodes[1].rpc()))
    );
    assert!(
        partly
            .err
            .starts_with(&format!("Save namespace failed for /{}\nsaveNamespace: ", namenodes[0].rpc()))
    );
    for (words, message) in [
        ("-safemode sideways", "Usage: staddle dfsadmin [-safemode enter"),
        ("-fetchImage missing", "fetchImage: \"missing\" is not a directory"),
        ("-refreshCallQueue", "refreshCallQueue: unsupported"),
    ] {
        let refused = dfsadmin(words);
        assert!(refused.code == Some(255) && refused.err.starts_with(message), "{refused:?}");
    }
}
