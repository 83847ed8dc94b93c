//! Where the daemons are, and what all of them read.

section! { "Cluster"
    /// `hdfs://NS`, or the address of a lone NameNode
    DEFAULT_FS: String = key("fs.defaultFS", Form("hdfs://NAMESERVICE or hdfs://HOST:PORT"))
        .or("hdfs://127.0.0.1:8020").hadoop("file:///"), by All;
    /// The nameservices' names
    NAMESERVICES: Vec<String> = key("dfs.nameservices", List), by All;
    /// The nameservice to serve or use
    NAMESERVICE_ID: String = key("dfs.nameservice.id", Text)
        .unset("the one in `fs.defaultFS`, or else the only internal one, or else the only one"), by All;
    /// The nameservices that are this cluster's own. A daemon refuses to serve another, or several.
    INTERNAL_NAMESERVICES: Vec<String> = key("dfs.internal.nameservices", List), by All;
    /// The NameNodes' ids. The suffix is required.
    HA_NAMENODES: Vec<String> = key("dfs.ha.namenodes", List).per_nameservice(), by All;
    /// Which NameNode this is, or this ZKFC watches
    HA_NAMENODE_ID: String = key("dfs.ha.namenode.id", Text)
        .unset("the one with an address on this machine"), by NameNode Zkfc;
    /// Where clients and daemons reach a NameNode. Each NameNode of a nameservice needs its own.
    NAMENODE_RPC_ADDRESS: String = key("dfs.namenode.rpc-address", Address(Some(8020))).per_namenode()
        .unset("the address in `fs.defaultFS`"), by All;
    /// Where that port is bound, and the ZKFC's
    NAMENODE_RPC_BIND_HOST: String = key("dfs.namenode.rpc-bind-host", Host).per_namenode()
        .unset("the host of the address"), by NameNode Zkfc;
    /// A second port for the same calls, which Hadoop's `haadmin` and `dfsadmin` use. Staddle's daemons use the first.
    NAMENODE_SERVICERPC_ADDRESS: String = key("dfs.namenode.servicerpc-address", Address(Some(8020)))
        .per_namenode(), by NameNode Commands;
    /// Where that port is bound. For the ZKFC's port, it wins over `dfs.namenode.rpc-bind-host`.
    NAMENODE_SERVICERPC_BIND_HOST: String = key("dfs.namenode.servicerpc-bind-host", Host).per_namenode()
        .unset("the host of the address"), by NameNode Zkfc;
    /// The web page and WebHDFS. With `0.0.0.0`, others reach it on the RPC host.
    NAMENODE_HTTP_ADDRESS: String = key("dfs.namenode.http-address", Address(None)).per_namenode()
        .or("0.0.0.0:9870").unset("it listens on the RPC host only"), by All;
    /// Where that port is bound
    NAMENODE_HTTP_BIND_HOST: String = key("dfs.namenode.http-bind-host", Host).per_namenode()
        .unset("the host of the address"), by NameNode;
    /// The JournalNodes. A bare host takes the default port of `dfs.journalnode.rpc-address`.
    NAMENODE_SHARED_EDITS_DIR: String = key(
        "dfs.namenode.shared.edits.dir",
        Form("qjournal://HOST:PORT;HOST:PORT;HOST:PORT/NAME, with each JournalNode once"),
    ).per_namenode(), by NameNode Zkfc;
    /// Under which the default directories are
    HADOOP_TMP_DIR: String = key("hadoop.tmp.dir", Text).or("/tmp/hadoop-${user.name}"), by NameNode DataNode;
    /// The least that is logged
    LOG_LEVEL: String = key("staddle.log.level", Choice(&["off", "error", "warn", "info", "debug", "trace"]))
        .or("info"), by NameNode JournalNode DataNode Zkfc;
    /// The form of a daemon's log lines
    LOG_FORMAT: String = key("staddle.log.format", Choice(&["text", "json"]))
        .or("text"), by NameNode JournalNode DataNode Zkfc;
    /// Regular expressions for further keys whose [values are never shown](configuration.md#secrets)
    SENSITIVE_CONFIG_KEYS: Vec<String> = key("hadoop.security.sensitive-config-keys", List), by Commands;
}
