//! `staddle bench` does the work that it reports, stops at a wrong answer, and leaves nothing behind.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use staddle_client::Client;

use crate::harness::{Cluster, block_on, wait_until};

const SMALL: &str = "--json --warm-up 0 --files 30 --files-per-directory 10 --small-files 2 --mebibytes 2";

/// A run with `--pause`.
struct Paused {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Paused {
    fn start(cluster: &Cluster, arguments: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_staddle"));
        command.args(format!("bench --pause {SMALL} {arguments}").split(' ')).current_dir(&cluster.home);
        command.env_remove("HADOOP_CONF_DIR").env_remove("HADOOP_USER_NAME");
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    fn line(&mut self) -> String {
        self.lines.next().unwrap().unwrap()
    }

    fn resume(&mut self) {
        writeln!(self.process.stdin.as_ref().unwrap()).unwrap();
    }

    /// The exit code and the errors.
    fn end(self) -> (Option<i32>, String) {
        let done = self.process.wait_with_output().unwrap();
        (done.status.code(), String::from_utf8(done.stderr).unwrap())
    }
}

/// The paths of all that is under the root, and is not a directory with entries.
fn leaves(client: &Client) -> Vec<String> {
    let (mut unlisted, mut found) = (vec![String::new()], Vec::new());
    while let Some(directory) = unlisted.pop() {
        let entries = block_on(client.list(&format!("{directory}/")).next_page()).unwrap().unwrap();
        found.extend((entries.is_empty() && !directory.is_empty()).then(|| directory.clone()));
        for entry in entries {
            let list = if entry.is_directory { &mut unlisted } else { &mut found };
            list.push(format!("{directory}/{}", entry.name));
        }
    }
    found.sort();
    found
}

#[test]
fn it_does_what_it_reports_and_leaves_nothing_behind() {
    let cluster = Cluster::start("");
    let client = block_on(async { Client::from_config(&cluster.config()) }).unwrap();
    every_workload_runs(&cluster);
    the_tree_has_the_shape_that_was_asked_for(&cluster, &client);
    the_tree_has_an_acl_a_quota_and_a_snapshot(&cluster, &client);
    a_false_answer_fails_the_run(&cluster, &client);
    a_signal_ends_the_run(&cluster, &client);
    cluster
        .staddle(&format!("bench create {SMALL} --name-length 300"))
        .refusal(&["create /bench-", "PathComponentTooLong"]);
    cluster.staddle("bench mkdirs --parent /missing").refusal(&["--parent", "/missing"]);
    cluster.staddle("bench mkdirs --connections 300").refusal(&["--in-flight"]);
    cluster.staddle("bench rename --files 5").refusal(&["--files"]);
    assert_eq!(leaves(&client), [""; 0]);
}

fn every_workload_runs(cluster: &Cluster) {
    let calls = "mkdirs create rename delete get-file-info get-block-locations listing mix churn";
    let data = "small-write small-read large-write large-read random-read hflush hsync";
    for (workloads, count, options) in
        [(calls, 200, "--in-flight 8 --connections 3 --random"), (data, 5, "--in-flight 2")]
    {
        let out = cluster.staddle(&format!("bench {workloads} {SMALL} --count {count} {options}")).success();
        let rows: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let done: Vec<_> =
            rows.iter().map(|row| (row["workload"].as_str(), row["operations"].as_u64())).collect();
        assert_eq!(done, workloads.split(' ').map(|name| (Some(name), Some(count))).collect::<Vec<_>>());
    }
    let table = cluster.staddle("bench delete --in-flight 4 --seconds 0.05 --warm-up 0.05").success();
    let first_words: Vec<_> = table.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(first_words, ["workload", "delete"]);
}

fn the_tree_has_the_shape_that_was_asked_for(cluster: &Cluster, client: &Client) {
    let mut run = Paused::start(cluster, "create --count 25 --depth 5 --name-length 200");
    assert_eq!(run.line(), "start");
    assert_eq!(leaves(client).len(), 1);
    run.resume();
    assert_eq!(run.line(), "stop");
    let files = leaves(client);
    assert_eq!(files.len(), 25);
    for file in &files {
        assert_eq!((file.matches('/').count(), file.rsplit('/').next().unwrap().len()), (6, 200));
    }
    let per_directory = files.chunk_by(|one, other| one.rsplit('/').nth(1) == other.rsplit('/').nth(1));
    assert_eq!(per_directory.map(<[_]>::len).collect::<Vec<_>>(), [10, 10, 5]);
    run.resume();
    assert_eq!(run.end(), (Some(0), String::new()));
}

fn the_tree_has_an_acl_a_quota_and_a_snapshot(cluster: &Cluster, client: &Client) {
    let mut run = Paused::start(cluster, "delete --count 3 --acls --quotas --snapshots");
    assert_eq!(run.line(), "start");
    let file = leaves(client).remove(0);
    let (home, below) = file.split_at(file[1..].find('/').unwrap() + 1);
    assert!(block_on(client.content_summary(home)).unwrap().quota.cast_signed() > 0);
    run.resume();
    assert_eq!(run.line(), "stop");
    assert_eq!(block_on(client.status(&file)).unwrap(), None);
    assert!(block_on(client.status(&format!("{home}/.snapshot/0{below}"))).unwrap().unwrap().has_acl);
    run.resume();
    assert_eq!(run.end(), (Some(0), String::new()));
}

fn a_false_answer_fails_the_run(cluster: &Cluster, client: &Client) {
    let mut run = Paused::start(cluster, "delete --count 20");
    assert_eq!(run.line(), "start");
    let victim = &leaves(client)[7];
    assert!(block_on(client.delete(victim, false)).unwrap());
    run.resume();
    assert_eq!(run.end(), (Some(1), format!("staddle: delete {victim}: the answer is false\n")));
}

fn a_signal_ends_the_run(cluster: &Cluster, client: &Client) {
    let mut run = Paused::start(cluster, "mkdirs create --seconds 3600 --in-flight 1");
    assert_eq!(run.line(), "start");
    run.resume();
    wait_until("the first directory", || block_on(client.content_summary("/")).unwrap().directory_count > 2);
    kill_process(Pid::from_child(&run.process), Signal::INT).unwrap();
    assert_eq!(run.line(), "stop");
    run.resume();
    assert!(run.line().starts_with(r#"{"workload":"mkdirs""#));
    assert_eq!(run.end(), (Some(1), "staddle: interrupted\n".into()));
}
