//! A NameNode's own directory, roles and checkpoints.

use std::{path::PathBuf, time::Duration};

section! { "NameNode"
    /// Only the first is used, since the JournalNodes hold every image.
    NAMENODE_NAME_DIR: Vec<PathBuf> = key("dfs.namenode.name.dir", Directories).per_namenode()
        .or("${hadoop.tmp.dir}/dfs/name").spelt("file://${hadoop.tmp.dir}/dfs/name"), by NameNode;
    /// After this long without a renewal, the NameNode closes a writer's files.
    NAMENODE_LEASE_HARD_LIMIT: Duration = key("dfs.namenode.lease-hard-limit-sec", interval(SECONDS))
        .or("1200"), by NameNode;
    /// The longest time between [checkpoints](namenode.md#checkpoints)
    NAMENODE_CHECKPOINT_PERIOD: Duration = key("dfs.namenode.checkpoint.period", interval(SECONDS))
        .or("3600"), by NameNode Commands;
    /// Edits after which a checkpoint is due
    NAMENODE_CHECKPOINT_TXNS: u64 = key("dfs.namenode.checkpoint.txns", Number(1, ANY)).or("1000000")
        .unset("only `-beforeShutdown` counts edits, and a NameNode goes by the image's size"), by NameNode Commands;
    /// `-saveNamespace -beforeShutdown` saves only if this many checkpoints were missed.
    NAMENODE_MISSING_CHECKPOINTS: u64 = key("dfs.namenode.missing.checkpoint.periods.before.shutdown", Number(0, INT))
        .or("3"), by Commands;
    /// A checkpoint or backup node's. When it is set, the NameNodes give that node the first turn.
    NAMENODE_BACKUP_HTTP_ADDRESS: String = key("dfs.namenode.backup.http-address", Address(None)).per_namenode()
        .or("127.0.0.1:50105").hadoop("0.0.0.0:50105"), by NameNode;
    /// Only for `getconf -backupNodes`
    NAMENODE_BACKUP_ADDRESS: String = key("dfs.namenode.backup.address", Address(None)).per_namenode()
        .or("0.0.0.0:50100"), by Commands;
    /// Only for `getconf -secondaryNameNodes`
    NAMENODE_SECONDARY_HTTP_ADDRESS: String = key("dfs.namenode.secondary.http-address", Address(None))
        .per_namenode().or("0.0.0.0:9868"), by Commands;
    /// `-importCheckpoint` reads the first.
    NAMENODE_CHECKPOINT_DIR: Vec<PathBuf> = key("dfs.namenode.checkpoint.dir", Directories).per_namenode()
        .or("${hadoop.tmp.dir}/dfs/namesecondary").spelt("file://${hadoop.tmp.dir}/dfs/namesecondary"), by NameNode;
    /// Start as an observer
    NAMENODE_OBSERVER_ENABLED: bool = key("dfs.namenode.observer.enabled", Boolean).or("false"), by NameNode;
    /// Between checks of the NameNode's directory
    NAMENODE_RESOURCE_CHECK_INTERVAL: Duration = key("dfs.namenode.resource.check.interval", interval(MILLISECONDS))
        .or("5000"), by NameNode;
    /// With less free space, the directory counts as failed.
    NAMENODE_RESOURCE_DU_RESERVED: u64 = key("dfs.namenode.resource.du.reserved", Size(0, ANY))
        .or("104857600"), by NameNode;
    /// Entries in a page of `listCorruptFileBlocks`
    NAMENODE_MAX_CORRUPT_BLOCKS_RETURNED: usize =
        key("dfs.namenode.max-corrupt-file-blocks-returned", Number(1, 100_000)).or("100"), by NameNode;
    /// Where `metaSave` writes
    HADOOP_LOG_DIR: PathBuf = key("hadoop.log.dir", Directory).unset("`logs` in the NameNode's directory"), by NameNode;
    /// For clients' calls. [DataNodes' streams](blocks.md#the-datanode-stream) have threads of their own.
    NAMENODE_THREADS: usize = key("staddle.namenode.threads", Number(1, 1_024)).unset("half the cores"), by NameNode;
    /// How long a call may wait for a takeover, a replica or the end of safe mode. Keep it below the clients'
    /// `ipc.client.rpc-timeout.ms`.
    NAMENODE_HOLD: Duration = key("staddle.namenode.hold", time(SECONDS)).or("4"), by NameNode;
    /// Passed to clients as a default of the server
    IO_FILE_BUFFER_SIZE: u32 = key("io.file.buffer.size", Number(1, INT)).or("4096"), by NameNode;
}
