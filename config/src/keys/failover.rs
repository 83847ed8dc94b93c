//! ZKFCs, fencing and `haadmin`.

use std::time::Duration;

section! { "Failover"
    /// Whether [ZKFCs](failover.md) choose the active NameNode
    HA_AUTOMATIC_FAILOVER: bool = key("dfs.ha.automatic-failover.enabled", Boolean).per_nameservice()
        .or("false"), by All;
    /// The ZKFC's port, on its NameNode's RPC host
    HA_ZKFC_PORT: u16 = key("dfs.ha.zkfc.port", Number(1, 65_535)).per_namenode().or("8019"), by Zkfc Commands;
    /// Its HTTP port
    ZKFC_HTTP_ADDRESS: String = key("staddle.zkfc.http-address", Address(None)).per_namenode()
        .or("0.0.0.0:8018").unset(ON_LOOPBACK), by Zkfc;
    /// The lease on the JournalNodes, in milliseconds
    ZKFC_LEASE: u64 = key("staddle.zkfc.lease.ms", Number(200, 600_000)).or("1500"), by Zkfc;
    /// Who may ask a ZKFC for a failover beside the superusers: users, then a space and groups, or `*`
    CLUSTER_ADMINISTRATORS: String = key("dfs.cluster.administrators", Text), by Zkfc;
    /// Between health checks
    HEALTH_CHECK_INTERVAL: Duration = key("ha.health-monitor.check-interval.ms", interval(MILLISECONDS))
        .or("100").hadoop("1000"), by Zkfc;
    /// Silence after which a NameNode counts as frozen
    HEALTH_RPC_TIMEOUT: Duration = key("ha.health-monitor.rpc-timeout.ms", interval(MILLISECONDS))
        .or("1500").hadoop("45000"), by Zkfc;
    /// For becoming active
    NEW_ACTIVE_TIMEOUT: Duration = key("ha.failover-controller.new-active.rpc-timeout.ms", interval(MILLISECONDS))
        .or("60000"), by Zkfc Commands;
    /// For becoming standby
    GRACEFUL_FENCE_TIMEOUT: Duration = key("ha.failover-controller.graceful-fence.rpc-timeout.ms", interval(MILLISECONDS))
        .or("5000"), by Zkfc Commands;
    /// For `haadmin`'s questions
    CLI_CHECK_TIMEOUT: Duration = key("ha.failover-controller.cli-check.rpc-timeout.ms", interval(MILLISECONDS))
        .or("20000"), by Commands;
    /// Tried in order. A variable that no setting defines is left to the shell.
    HA_FENCING_METHODS: String = key(
        "dfs.ha.fencing.methods",
        Script("one of shell(COMMAND), sshfence and sshfence(USER:PORT) on each line"),
    ).per_nameservice(), by Zkfc Commands;
    /// For each method
    ZKFC_FENCING_TIMEOUT: Duration = key("staddle.zkfc.fencing.timeout.ms", interval(MILLISECONDS))
        .or("60000"), by Zkfc Commands;
    /// For the connection of `sshfence`
    HA_SSH_CONNECT_TIMEOUT: Duration = key("dfs.ha.fencing.ssh.connect-timeout", interval(MILLISECONDS))
        .or("30000"), by Zkfc Commands;
    /// Keys for `sshfence`, beside those of `ssh` itself
    HA_SSH_KEY_FILES: Vec<String> = key("dfs.ha.fencing.ssh.private-key-files", List), by Zkfc Commands;
    /// ZooKeeper's servers
    ZOOKEEPER_QUORUM: String = key("ha.zookeeper.quorum", Form("HOST:PORT,HOST:PORT,...")).per_nameservice()
        .unset("the JournalNodes hold the election"), by Zkfc;
    /// Under which each nameservice has its lock
    ZOOKEEPER_PARENT_ZNODE: String = key("ha.zookeeper.parent-znode", Form("a path such as /hadoop-ha"))
        .per_nameservice().or("/hadoop-ha"), by Zkfc;
    /// Silence after which ZooKeeper frees the lock
    ZOOKEEPER_SESSION_TIMEOUT: Duration = key("ha.zookeeper.session-timeout.ms", interval(MILLISECONDS))
        .per_nameservice().or("10000"), by Zkfc;
    /// What the ZKFC [proves to ZooKeeper](failover.md#access-to-zookeeper), such as `digest:USER:PASSWORD`
    ZOOKEEPER_AUTH: String = key("ha.zookeeper.auth", Form("SCHEME:PROOF,... or @FILE")).per_nameservice(), by Zkfc;
    /// The ACL of its znodes
    ZOOKEEPER_ACL: String = key("ha.zookeeper.acl", Form("SCHEME:ID:PERMISSIONS,... or @FILE"))
        .per_nameservice().or("world:anyone:rwcda"), by Zkfc;
}
