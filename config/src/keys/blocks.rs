//! How a NameNode watches DataNodes and keeps blocks replicated.

use std::time::Duration;

section! { "Blocks"
    /// Between a DataNode's heartbeats
    HEARTBEAT_INTERVAL: Duration = key("dfs.heartbeat.interval", interval(SECONDS)).or("3"), by NameNode DataNode;
    /// A DataNode is dead after twice this, plus ten heartbeats.
    NAMENODE_HEARTBEAT_RECHECK: Duration = key("dfs.namenode.heartbeat.recheck-interval", interval(MILLISECONDS))
        .or("300000"), by NameNode;
    /// Silence after which it is stale
    NAMENODE_STALE_INTERVAL: Duration = key("dfs.namenode.stale.datanode.interval", interval(MILLISECONDS))
        .or("30000"), by NameNode;
    /// The least that this may be, in heartbeats
    NAMENODE_STALE_MINIMUM: u32 = key("dfs.namenode.stale.datanode.minimum.interval", Number(1, INT))
        .or("3"), by NameNode;
    /// Between comparisons of a DataNode's digests; 0 for none
    BLOCKREPORT_INTERVAL: Duration = key("dfs.blockreport.intervalMsec", time(MILLISECONDS)).or("21600000"), by NameNode;
    /// Good replicas needed to complete a block
    NAMENODE_REPLICATION_MIN: u16 = key("dfs.namenode.replication.min", Number(1, 512)).or("1"), by NameNode;
    /// Whether new blocks avoid busy DataNodes
    NAMENODE_CONSIDER_LOAD: bool = key("dfs.namenode.redundancy.considerLoad", Boolean).or("true"), by NameNode;
    /// How many times the average number of transfers is busy
    NAMENODE_CONSIDER_LOAD_FACTOR: f64 = key("dfs.namenode.redundancy.considerLoad.factor", Decimal(0.0))
        .or("2.0"), by NameNode;
    /// Copies that a DataNode sends at once
    NAMENODE_MAX_STREAMS: u32 = key("dfs.namenode.replication.max-streams", Number(1, INT)).or("2"), by NameNode;
    /// The same, for last replicas and for DataNodes that are out of service
    NAMENODE_MAX_STREAMS_HARD_LIMIT: u32 = key("dfs.namenode.replication.max-streams-hard-limit", Number(1, INT))
        .or("4"), by NameNode;
    /// After this long, a copy is ordered again.
    NAMENODE_RECONSTRUCTION_TIMEOUT: Duration =
        key("dfs.namenode.reconstruction.pending.timeout-sec", interval(SECONDS)).or("300"), by NameNode;
    /// The share of blocks that start-up [safe mode](blocks.md#safe-mode) needs
    NAMENODE_SAFEMODE_THRESHOLD: f64 = key("dfs.namenode.safemode.threshold-pct", Decimal(f64::MIN))
        .or("0.999f"), by NameNode;
    /// Live DataNodes that it needs
    NAMENODE_SAFEMODE_MIN_DATANODES: usize = key("dfs.namenode.safemode.min.datanodes", Number(0, INT))
        .or("0"), by NameNode;
    /// How long repairs and `fsck -delete` wait after it. Unlike in Hadoop, writes do not.
    NAMENODE_SAFEMODE_EXTENSION: Duration = key("dfs.namenode.safemode.extension", time(MILLISECONDS))
        .or("30000"), by NameNode;
}
