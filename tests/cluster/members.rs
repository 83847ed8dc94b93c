//! Creating a cluster, adding to it, replacing and moving its nodes, and mixing it up with another.

use std::{collections::BTreeSet, fs, net::TcpListener};

use crate::{
    files::paths,
    harness::{Cluster, Node, wait_for, wait_until},
    sandbox::Sandbox,
    witness::BusyClient,
};

const JOURNAL: &str = "dfs.namenode.shared.edits.dir";

fn cluster_id(node: &Node) -> Option<String> {
    let version = fs::read_to_string(node.dir.join("VERSION")).ok()?;
    version.lines().find_map(|line| line.split_once("=CID-")).map(|(_, id)| id.to_owned())
}

fn journal_setting(addresses: &[&str]) -> String {
    format!("-D {JOURNAL}=qjournal://{}/local", addresses.join(";"))
}

/// What makes a JournalNode of `node`'s directory listen at `address`.
fn listening_at(node: &Node, address: &str) -> [String; 3] {
    [
        format!("dfs.journalnode.edits.dir={}", node.dir.display()),
        format!("dfs.journalnode.rpc-address={address}"),
        format!("dfs.journalnode.http-address={}", node.http()),
    ]
}

#[test]
fn daemons_that_start_empty_together_make_one_cluster_once() {
    let cluster = Cluster::start("--namenodes 5");
    let mut holders = cluster.nodes();
    holders.retain(|node| ["namenode", "datanode"].contains(&node.role.as_str()));
    let ids = || -> BTreeSet<_> {
        holders.iter().map(|node| wait_for("a cluster id", || cluster_id(node))).collect()
    };
    let first = ids();
    assert_eq!(first.len(), 1, "{first:?}");
    cluster.write(&paths("", 0..3));
    let tree = cluster.tree();

    cluster.kill_all();
    cluster.command("start").success();
    assert_eq!((ids(), cluster.tree()), (first.clone(), tree.clone()));

    cluster.kill(&["nn1", "nn2", "nn3", "nn4", "nn5"]);
    fs::remove_dir_all(cluster.node("nn3").dir).unwrap();
    cluster.command("start nn3").success();
    assert_eq!((ids(), cluster.tree()), (first, tree));
}

#[test]
fn two_namenodes_grow_to_five_and_each_leads_in_turn() {
    let (cluster, mut written) = (Cluster::start(""), paths("/two", 0..3));
    cluster.write(&written);
    cluster.command("start --namenodes 5").success();
    let mut leaders = BTreeSet::new();
    for _ in 0..5 {
        let files = paths(&format!("/{}", leaders.len()), 0..3);
        cluster.write(&files);
        written.extend(files);
        cluster.assert_holds(&written);
        let active = cluster.in_state("active").name;
        cluster.kill(&[&active]);
        assert!(leaders.insert(active));
    }
    cluster.command("start --namenodes 4").refusal(&["--namenodes 5", "removing nodes is unsupported"]);
}

#[test]
fn journalnodes_are_replaced_and_added_while_a_client_writes() {
    let cluster = Cluster::start("");
    let (active, jn2) = (cluster.in_state("active"), cluster.node("jn2"));
    let busy = BusyClient::start(&cluster, "/busy");
    cluster.kill(&["jn2"]);
    fs::remove_dir_all(&jn2.dir).unwrap();
    cluster.command("start jn2").success();
    jn2.await_health();
    busy.await_progress();

    let before = cluster.pids();
    cluster.command("start --journalnodes 5 --datanodes 4").success();
    assert_eq!(cluster.pids()[..before.len()], before);
    assert_eq!(cluster.in_state("active"), active, "growing set off a failover");
    cluster.await_datanodes(4);

    // Two of the first three: only a journal of five goes on, and only an election of five.
    cluster.kill(&["jn1", "jn3"]);
    busy.await_progress();
    cluster.fail_over();
    assert_eq!(busy.finish(&cluster), []);
}

#[test]
fn one_journalnode_grows_to_three_while_the_cluster_is_stopped() {
    let cluster = Cluster::start("--journalnodes 1 --datanodes 1");
    cluster.change();
    cluster.command("stop").success();
    cluster.command("start --journalnodes 3").success();
    cluster.fail_over_without(&["jn1"]);
}

#[test]
fn a_list_that_misses_the_members_is_not_taken_and_one_that_replaces_a_member_is() {
    let cluster = Cluster::start("");
    let [jn1, jn2, jn3] = ["jn1", "jn2", "jn3"].map(|name| cluster.node(name));
    let (active, busy) = (cluster.in_state("active"), BusyClient::start(&cluster, "/busy"));
    cluster.command(&format!("start {} jn1", journal_setting(&[jn1.rpc()]))).success();
    wait_until("the refusal", || active.times_logged("keeping the old list of JournalNodes") == 1);
    busy.await_progress();

    // An empty node on another host takes jn3's place.
    cluster.kill(&["jn3"]);
    fs::remove_dir_all(&jn3.dir).unwrap();
    let elsewhere = TcpListener::bind("127.0.0.2:0").unwrap().local_addr().unwrap().to_string();
    let _successor = cluster.daemon("journalnode", &listening_at(&jn3, &elsewhere));
    cluster.command(&format!("start {} jn1", journal_setting(&[jn1.rpc(), jn2.rpc(), &elsewhere]))).success();
    wait_until("one member in and one out", || active.times_logged("the journal's members become") == 2);
    cluster.kill(&["jn1"]);
    busy.await_progress();
    cluster.fail_over();
    assert_eq!(busy.finish(&cluster), []);
}

#[test]
fn a_datanode_pointed_at_another_cluster_keeps_its_blocks_and_says_why() {
    const SMALL: &str = "--namenodes 1 --journalnodes 1 --datanodes 1";
    let (own, other, written) = (Cluster::start(SMALL), Cluster::start(SMALL), paths("", 0..3));
    own.write(&written);
    own.kill(&["dn1"]);
    let dir = own.node("dn1").dir;
    let mut settings = vec![format!("dfs.datanode.data.dir={}", dir.display())];
    settings.extend(
        ["address", "ipc.address", "http.address"].map(|key| format!("dfs.datanode.{key}=127.0.0.1:0")),
    );
    let stray = other.daemon("datanode", &settings);
    let log = other.dir().join("logs/extra-datanode.log");
    let complaint = wait_for("its complaint", || {
        fs::read_to_string(&log)
            .unwrap()
            .lines()
            .find(|line| line.contains("another cluster"))
            .map(str::to_owned)
    });
    for cluster in [&own, &other] {
        assert!(complaint.contains(&cluster_id(&cluster.node("nn1")).unwrap()), "{complaint}");
    }
    assert!(complaint.contains("point it at its own NameNodes"), "{complaint}");
    assert_eq!(other.fsck_figure("/", "Number of data-nodes"), 1);

    drop(stray);
    own.command("start").success();
    own.assert_holds(&written);
}

#[test]
fn a_journalnode_may_start_last_with_no_name_yet_and_then_move() {
    let (cluster, sandbox) = (Cluster::not_started(), Sandbox::new());
    // A name that does not resolve may turn out to be another machine's.
    let tls = cluster.certify("certificates");
    cluster.command(&format!("start -D {tls} -D hadoop.security.authentication=simple jn1 jn2")).success();
    let [jn1, jn2, jn3] = ["jn1", "jn2", "jn3"].map(|name| cluster.node(name));
    let (_, port) = jn3.rpc().rsplit_once(':').unwrap();
    let hosts = cluster.home.path().join("hosts");
    let start = |arguments: &str| match &sandbox {
        Some(sandbox) => sandbox.start(&cluster, arguments),
        None => drop(cluster.command(&format!("start {arguments}")).success()),
    };
    let list = |host: &str| {
        start(&format!("{} jn1", journal_setting(&[jn1.rpc(), jn2.rpc(), &format!("{host}:{port}")])))
    };
    let announce = |host: &str| match &sandbox {
        Some(_) => fs::write(&hosts, format!("{host} third.test\n")).unwrap(),
        None => list(host),
    };
    if let Some(sandbox) = &sandbox {
        // Names come from this file alone, and no name server is asked.
        let sources = cluster.home.path().join("nsswitch.conf");
        fs::write(&sources, "hosts: files\npasswd: files\ngroup: files\n")
            .and(fs::write(&hosts, ""))
            .unwrap();
        for (file, place) in [(&hosts, "/etc/hosts"), (&sources, "/etc/nsswitch.conf")] {
            sandbox.run(&["mount", "--bind", file.to_str().unwrap(), place]);
        }
        list("third.test");
    } else {
        println!("Names cannot be changed here, so the site file gives the addresses.");
    }

    std::thread::scope(|scope| {
        scope.spawn(|| start("zkfc1 zkfc2 dn1 dn2 dn3 nn1 nn2"));
        cluster.node("nn1").await_trouble(&format!(":{port}: "));
        start("jn3");
        announce("127.0.0.1");
    });
    let busy = BusyClient::start(&cluster, "/busy");

    cluster.kill(&["jn3"]);
    let _moved = cluster.daemon("journalnode", &listening_at(&jn3, &format!("127.0.0.2:{port}")));
    announce("127.0.0.2");
    let first = cluster.roll_edits();
    wait_until("the moved node to be written to", || jn3.txids(crate::witness::SEGMENT).contains(&first));
    cluster.kill(&["jn1"]);
    assert_eq!(busy.finish(&cluster), []);
}
