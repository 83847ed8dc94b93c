//! Hadoop's keys that Staddle does not read: why not, and which of them only look like a slip of the pen.

/// Real keys within a letter or two of one that Staddle knows, or that begin like one.
const LOOKALIKES: &[&str] = &[
    "dfs.journalnode.edits.dir.perm",
    "dfs.namenode.name.dir.restore",
    "dfs.namenode.rpc-address.auxiliary-ports",
    "dfs.namenode.secondary.https-address",
    "fs.df.interval",
    "fs.du.interval",
];

/// The first row with a piece of the key gives the reason.
const REASONS: &[(&[&str], &str)] = &[
    (
        &["journalnode.kerberos", "journalnode.keytab", "internal.spnego"],
        "daemons prove themselves to each other with certificates or the cluster secret",
    ),
    (&["keystore", "truststore", "ssl."], "TLS takes its PEM files from staddle.tls.dir"),
    (
        &["shortcircuit", "short.circuit", "domain.socket", "local-path-access"],
        "there are no short-circuit reads",
    ),
    (
        &["dfs.client.", "dfs.http.client.", "ipc.client.", "ipc.ping.", "io.", "fs."],
        "it is for Hadoop's Java library, in clients",
    ),
    (
        &["handler.count", "handler.ratio", "callqueue", "fslock", "ipc."],
        "there are no handler threads or call queues to tune",
    ),
    (&["lifeline"], "heartbeats have threads of their own"),
    (
        &["dfs.namenode.edits.", "dfs.namenode.checkpoint.edits.", "dfs.qjournal.", "tail-edits", "log-roll"],
        "edits are on the JournalNodes only, which push them to the standby",
    ),
    (&["dfs.image.", "retained"], "images and the journal are kept and sent by Staddle's own rules"),
    (&["synconclose"], "a closed file is always synced"),
    (&["avoid.read.stale", "avoid.write.stale"], "stale DataNodes are always avoided"),
    (&["hosts.provider"], "both forms of hosts file are recognized"),
    (&[".ec.", "erasurecode"], "there is no erasure coding"),
    (&["locked.memory", "path.based.cache", "pmem", "caching"], "there are no cache directives"),
    (&["replicator.classname", "placement"], "there is one placement policy"),
    (&["plugins", ".class", ".impl"], "Staddle runs no Java class"),
    (
        &["yarn.", "mapreduce.", "mapred.", "hive.", "hbase.", "spark.", "nfs.", "httpfs."],
        "it belongs to another program",
    ),
];

pub fn is_lookalike(key: &str) -> bool {
    LOOKALIKES
        .iter()
        .any(|name| key.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
}

pub fn reason(key: &str) -> Option<&'static str> {
    // A piece that ends in a dot must be whole words: "fs." is not in "dfs.".
    let dotted = format!(".{key}");
    let has = |piece: &&str| match piece.ends_with('.') && !piece.starts_with('.') {
        true => dotted.contains(&format!(".{piece}")),
        false => key.contains(piece),
    };
    REASONS.iter().find(|(pieces, _)| pieces.iter().any(has)).map(|(_, reason)| *reason)
}
