//! The examples at the end of each command's `--help`.

use clap::{ArgMatches, Command};

/// Each is a command line and what it does. A command shows those that start with its name.
const EXAMPLES: &[(&str, &str)] = &[
    ("cluster start", "create the cluster, or start what is down"),
    ("cluster start --datanodes 4 -D dfs.blocksize=8m", "add a DataNode, and store a setting"),
    ("cluster start nn1", "start one node"),
    ("cluster status", "list the nodes"),
    ("cluster status --json", "the same, for a program"),
    ("cluster stop", "stop every node, and keep the data"),
    ("cluster stop nn1", "stop one node"),
    ("configure --conf /etc/staddle host1 host2 host3", "write the files for three hosts"),
    ("configure --conf conf --data /srv/staddle a b c d", "for four, with their data elsewhere"),
    ("certificates certs host1 host2 host3", "make an authority, and a key for each host"),
    ("certificates certs host4,10.0.0.4", "add a host that has two names"),
    ("serve --conf /etc/staddle", "run what belongs on this host"),
    ("serve --conf /etc/staddle --dry-run", "only say what that is"),
    ("serve --conf /etc/staddle datanode", "run a DataNode alone"),
    ("status --conf /etc/staddle", "ask every daemon"),
    ("status --conf /etc/staddle --wait", "wait until the next host may be restarted"),
    ("namenode --conf /etc/staddle", "run this host's NameNode"),
    ("namenode -backup -D dfs.namenode.name.dir=/backup", "keep a backup of the namespace"),
    ("journalnode --conf /etc/staddle", "run a JournalNode"),
    ("datanode --conf /etc/staddle", "run a DataNode"),
    ("datanode -D dfs.datanode.data.dir=/disk1,/disk2", "on two disks"),
    ("zkfc --conf /etc/staddle", "watch this host's NameNode"),
    ("haadmin -getAllServiceState", "show which NameNode is active"),
    ("haadmin -failover nn1 nn2", "make nn2 the active"),
    ("fs -put report.csv /", "store a file"),
    ("fs -ls -R /", "list everything"),
    ("fs -cat /report.csv", "read a file"),
    ("fs -help put", "explain one command"),
    ("fsck /", "check every block"),
    ("fsck /logs -files -blocks -locations", "show where the replicas are"),
    ("dfsadmin -report", "show space and DataNodes"),
    ("dfsadmin -safemode get", "say whether changes are refused"),
    ("dfsadmin -setSpaceQuota 10t /user/ann", "limit a tree"),
    ("snapshotDiff /data monday tuesday", "compare two snapshots"),
    ("snapshotDiff /data monday .", "compare one with the present"),
    ("lsSnapshottableDir", "list yours"),
    ("lsSnapshot /data", "list the snapshots of /data"),
    ("storagepolicies -listPolicies", "list the policies"),
    ("storagepolicies -setStoragePolicy -path /old -policy COLD", "set one"),
    ("groups ann bob", "show two users' groups"),
    ("fetchdt --renewer yarn job.token", "store a token in a file"),
    ("fetchdt --cancel job.token", "cancel it"),
    ("balancer -threshold 5", "until all are within 5% of the average"),
    ("bench mkdirs create", "measure two workloads"),
    ("getconf -confKey dfs.replication", "print a setting"),
    ("getconf -check", "find keys that are misspelt or have no effect"),
    ("oiv -i fsimage_0000000000000000042 -p Delimited", "list an image's files"),
    ("oev -i edits_0000000000000000001-1 -p stats", "count a segment's edits"),
    ("import /data/nn /data/jn /data/1/dn", "take over a stopped Apache HDFS on this host"),
    ("import --standby /data/nn", "on the host of the NameNode that was not active"),
    ("completions bash > ~/.local/share/bash-completion/completions/staddle", ""),
    ("completions fish > ~/.config/fish/completions/staddle.fish", ""),
];

/// Gives examples to each command under `parent` that has none of its own.
pub fn with_examples(parent: Command, prefix: &str) -> Command {
    parent.mut_subcommands(|command| {
        let name = format!("{prefix}{} ", command.get_name());
        let text = examples(&name).filter(|_| command.get_after_help().is_none());
        with_examples(text.into_iter().fold(command, Command::after_help), &name)
    })
}

/// What follows the usage that a Hadoop-style command prints by itself for `--help`.
pub fn postscript(command: &Command, matches: &ArgMatches) -> Option<String> {
    let (name, matches) = matches.subcommand()?;
    let first = matches.try_get_one::<String>("args").ok()??;
    let examples = command.find_subcommand(name)?.get_after_help()?;
    ["--help", "-h"].contains(&first.as_str()).then(|| format!("\n{examples}\n"))
}

fn examples(name: &str) -> Option<String> {
    let own: Vec<_> = EXAMPLES.iter().filter(|(line, _)| format!("{line} ").starts_with(name)).collect();
    let width = own.iter().map(|(line, _)| line.len()).max()?;
    let lines = own.iter().map(|(line, effect)| format!("\n  staddle {line:<width$}   {effect}"));
    Some(lines.fold("Examples:".to_owned(), |text, line| text + line.trim_end()))
}
