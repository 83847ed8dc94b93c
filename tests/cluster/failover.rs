//! What the ZKFCs do about a dead, frozen or sick NameNode, and what an operator does without them.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command, thread, time::Duration};

use rustix::process::Signal;

use crate::{
    files::paths,
    harness::{Cluster, Node, wait_for, wait_until},
};

const SMALL: &str = "--datanodes 1";
/// Longer than any election, for showing that none takes place.
const QUIET: Duration = Duration::from_secs(2);
const FAILED: Option<i32> = Some(255);

fn zkfc_of(namenode: &Node) -> String {
    namenode.name.replace("nn", "zkfc")
}

impl Cluster {
    #[track_caller]
    fn wait_for_state(&self, name: &str, state: &str) {
        wait_until(&format!("{name} to be {state}"), || self.node(name).state == state);
    }

    /// The active and the standby, once the ZKFC of either could replace the other.
    fn settled_pair(&self) -> (Node, Node) {
        let pair = (self.in_state("active"), self.in_state("standby"));
        let zkfcs = [&pair.0, &pair.1].map(|namenode| self.node(&zkfc_of(namenode)));
        wait_until("the ZKFCs to settle", || zkfcs.iter().all(|zkfc| zkfc.trouble().is_none()));
        pair
    }

    fn with_fencing(methods: &str, more: &str) -> Self {
        let (cluster, methods) = (Self::not_started(), format!("dfs.ha.fencing.methods={methods}"));
        let words = format!(
            "cluster start {SMALL} {more} -D ha.failover-controller.graceful-fence.rpc-timeout.ms=1000"
        );
        cluster.run(words.split_whitespace().chain(["-D", &methods])).success();
        cluster
    }

    /// The line that a fencing command has written to `name`, in the directory where the nodes run.
    fn fencing_note(&self, name: &str) -> String {
        wait_for(name, || fs::read_to_string(self.dir().join(name)).ok().filter(|note| note.ends_with('\n')))
    }
}

#[test]
fn a_frozen_namenode_and_a_lost_machine_are_replaced_and_return_as_standbys() {
    let cluster = Cluster::start(SMALL);
    let (pids, written) = (cluster.pids(), paths("", 0..2));
    for (path, with_zkfc) in written.iter().zip([false, true]) {
        let (active, standby) = cluster.settled_pair();
        let frozen: Vec<_> =
            with_zkfc.then(|| cluster.node(&zkfc_of(&active))).into_iter().chain([active]).collect();
        frozen.iter().for_each(|node| node.signal(Signal::STOP));
        cluster.write(std::slice::from_ref(path));
        cluster.wait_for_state(&standby.name, "active");
        frozen.iter().for_each(|node| node.signal(Signal::CONT));
        cluster.wait_for_state(&frozen.last().unwrap().name, "standby");
        assert_eq!(cluster.settled_pair().0.name, standby.name);
    }
    cluster.assert_holds(&written);
    assert_eq!(cluster.pids(), pids);
}

#[test]
fn a_pause_of_the_whole_machine_is_nobodys_silence() {
    let cluster = Cluster::start(&format!("{SMALL} -D staddle.journal.quorum.timeout=1900"));
    let (active, standby) = cluster.settled_pair();
    let (nodes, log) =
        (cluster.nodes(), || fs::read_to_string(cluster.node(&zkfc_of(&standby)).log).unwrap());
    let wins = log().matches("won the election").count();
    nodes.iter().for_each(|node| node.signal(Signal::STOP));
    thread::sleep(QUIET);
    // The watchers wake first.
    nodes.iter().rev().for_each(|node| node.signal(Signal::CONT));
    cluster.write(&paths("", 0..1));
    assert_eq!(cluster.settled_pair().0.name, active.name);
    assert_eq!(log().matches("won the election").count(), wins, "{}", log());
}

#[test]
fn an_active_with_a_failed_disk_hands_over_and_the_last_namenode_goes_on() {
    let cluster = Cluster::start(&format!("{SMALL} -D dfs.namenode.resource.check.interval=100"));
    let (sick, well) = cluster.settled_pair();
    let (written, away) = (paths("", 0..3), sick.dir.with_extension("away"));
    cluster.write(&written[..1]);
    fs::rename(&sick.dir, &away).unwrap();
    cluster.wait_for_state(&well.name, "active");
    cluster.wait_for_state(&sick.name, "standby");
    cluster.write(&written[1..2]);
    let health = cluster.staddle(&format!("haadmin -checkHealth {}", sick.name));
    assert!(health.code == FAILED && health.err.contains("has failed"), "{health:?}");
    let refused = cluster.staddle(&format!("haadmin -failover {} {}", well.name, sick.name));
    assert!(refused.code == FAILED && refused.err.contains("is unhealthy"), "{refused:?}");

    cluster.kill(&[&well.name]);
    cluster.write(&written[2..]);
    cluster.assert_holds(&written);
    assert_eq!(cluster.in_state("active").pid, sick.pid);

    cluster.command(&format!("start {}", well.name)).success();
    cluster.wait_for_state(&well.name, "active");
    fs::rename(&away, &sick.dir).unwrap();
    cluster.settled_pair();
    cluster.staddle(&format!("haadmin -failover {} {}", well.name, sick.name)).success();
}

#[test]
fn an_active_restarted_without_the_election_service_leads_once_that_is_back() {
    let cluster = Cluster::start(SMALL);
    let written = paths("", 0..2);
    cluster.write(&written[..1]);
    let (active, _) = cluster.settled_pair();
    let zkfc = zkfc_of(&active);
    cluster.kill(&["jn1", "jn2"]);
    cluster.kill(&[&active.name, &zkfc]);
    thread::scope(|scope| {
        // It waits for the NameNode, which waits for the JournalNodes.
        scope.spawn(|| cluster.command(&format!("start {} {zkfc}", active.name)).success());
        cluster.wait_for_state(&zkfc, "up");
        for name in ["zkfc1", "zkfc2"] {
            cluster.node(name).await_trouble("no majority of the 3 JournalNodes answers");
        }
        let shown = cluster.command("status").success();
        assert!(shown.contains("no election is possible") && !shown.contains(" active "), "{shown}");
        cluster.command("start jn1").success();
    });
    cluster.write(&written[1..]);
    cluster.settled_pair();
    cluster.assert_holds(&written);
}

#[test]
fn fencing_methods_run_in_turn_after_the_failover_with_hadoops_variables() {
    let methods = "shell(exit 3)\n\
         shell(echo $$ > hung; exec sleep 600)\n\
         shell(echo $target_nameserviceid $target_namenodeid $target_host:$target_port $my_own_key > facts)\n\
         shell(touch surplus)";
    let cluster = Cluster::with_fencing(methods, "-D my.own-key=$(touch${IFS}injected);x");
    let (active, standby) = cluster.settled_pair();
    cluster.staddle(&format!("haadmin -failover {} {}", active.name, standby.name)).success();
    let (active, standby) = cluster.settled_pair();
    assert!(!cluster.dir().join("hung").exists(), "a NameNode that stepped down was fenced");

    cluster.kill(&[&active.name]);
    let hung: i32 = cluster.fencing_note("hung").trim().parse().unwrap();
    cluster.write(&paths("", 0..1));
    Node { pid: Some(hung), ..active.clone() }.signal(Signal::KILL);
    let facts = format!("local {} {} $(touch${{IFS}}injected);x\n", active.name, active.rpc());
    assert_eq!(cluster.fencing_note("facts"), facts);
    let zkfc = cluster.node(&zkfc_of(&standby));
    wait_until("the log to tell", || zkfc.times_logged(&format!("fenced {}", active.name)) > 0);
    assert!(!cluster.dir().join("surplus").exists() && !cluster.dir().join("injected").exists());
}

#[test]
fn a_fencing_command_that_hangs_is_killed_with_its_children() {
    let methods = "shell(sleep 600 & echo $! > child; wait)\nshell(echo > next)";
    let cluster = Cluster::with_fencing(methods, "-D staddle.zkfc.fencing.timeout.ms=2000");
    cluster.kill(&[&cluster.settled_pair().0.name]);
    let child = Path::new("/proc").join(cluster.fencing_note("child").trim()).join("cmdline");
    cluster.fencing_note("next");
    wait_until("the child to die", || fs::read(&child).unwrap_or_default().is_empty());
}

#[test]
fn without_automatic_failover_only_the_operator_changes_roles() {
    let cluster = Cluster::start(&format!("{SMALL} -D dfs.ha.automatic-failover.enabled=false"));
    let written = paths("", 0..3);
    assert_eq!((cluster.in_state("active").name.as_str(), cluster.node("zkfc1").pid), ("nn1", None));
    cluster.command("start zkfc1").refusal(&["dfs.ha.automatic-failover.enabled"]);
    assert_eq!(cluster.staddle("zkfc -formatZK").code, Some(5));
    let second = cluster.staddle("haadmin -transitionToActive nn2");
    assert!(second.code == FAILED && second.err.contains("nn1 is already active"), "{second:?}");
    assert_eq!(
        cluster.staddle("haadmin -failover nn1 nn2").success(),
        "Failover from nn1 to nn2 successful\n"
    );
    cluster.write(&written[..1]);

    cluster.kill(&["nn2"]);
    thread::sleep(QUIET);
    assert_eq!(cluster.staddle("haadmin -getServiceState nn1").success(), "standby\n");
    cluster.staddle("haadmin -transitionToActive --forceactive nn1").success();
    cluster.write(&written[1..2]);
    cluster.command("start").success();

    // An ssh that only notes its arguments, and fails.
    let (bin, note) = (cluster.home.path(), cluster.dir().join("arguments"));
    fs::write(bin.join("ssh"), format!("#!/bin/sh\nprintf '%s|' \"$@\" > {note:?}; exit 255\n")).unwrap();
    fs::set_permissions(bin.join("ssh"), fs::Permissions::from_mode(0o700)).unwrap();
    let old = cluster.node("nn1");
    cluster.kill(&["nn1"]);
    let words = "haadmin -D dfs.ha.fencing.methods=sshfence(hdfs:2222) \
         -D dfs.ha.fencing.ssh.private-key-files=/a,/b -failover nn1 nn2";
    let mut command = Command::new(env!("CARGO_BIN_EXE_staddle"));
    command
        .args(words.split_whitespace())
        .env("PATH", bin)
        .env("HADOOP_CONF_DIR", cluster.dir().join("conf"));
    let done = command.env_remove("HADOOP_USER_NAME").output().unwrap();
    assert!(
        done.status.success() && String::from_utf8_lossy(&done.stderr).contains("ssh ended with"),
        "{done:?}"
    );
    let port = old.rpc().rsplit(':').next().unwrap();
    let expected = format!(
        "-o|BatchMode=yes|-o|StrictHostKeyChecking=accept-new|-o|ConnectTimeout=30|-i|/a|-i|/b|-l|hdfs|-p|2222|\
         --|127.0.0.1|PATH=$PATH:/sbin:/usr/sbin fuser -k -n tcp {port}|"
    );
    assert_eq!(fs::read_to_string(note).unwrap(), expected);
    cluster.write(&written[2..]);
    cluster.assert_holds(&written);
}

#[test]
fn an_observer_is_never_elected() {
    let cluster = Cluster::start(SMALL);
    let (active, other) = cluster.settled_pair();
    let haadmin = |command: &str, node: &Node| cluster.staddle(&format!("haadmin {command} {}", node.name));
    let unforced = haadmin("-transitionToObserver", &other);
    assert!(unforced.code == FAILED && unforced.err.contains("--forcemanual"), "{unforced:?}");
    let of_active = haadmin("-transitionToObserver --forcemanual", &active);
    assert!(of_active.code == FAILED && of_active.err.contains("must become a standby"), "{of_active:?}");
    haadmin("-transitionToObserver --forcemanual", &other).success();
    assert_eq!(haadmin("-getServiceState", &other).success(), "observer\n");
    cluster.command("start").success();
    cluster.node(&zkfc_of(&other)).await_trouble("is an observer");
    let refused = haadmin(&format!("-failover {}", active.name), &other);
    assert!(refused.code == FAILED && refused.err.contains("is an observer"), "{refused:?}");

    cluster.kill(&[&active.name]);
    thread::sleep(QUIET);
    cluster.wait_for_state(&other.name, "observer");
    cluster
        .command("start -D dfs.namenode.observer.enabled=true")
        .refusal(&["every NameNode is an observer"]);
    haadmin("-transitionToStandby --forcemanual", &other).success();
    cluster.write(&paths("", 0..1));
    cluster.wait_for_state(&other.name, "active");
}
