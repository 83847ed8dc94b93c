//! A DataNode's disks, ports and limits.

use std::{path::PathBuf, time::Duration};

use staddle_proto::hadoop::StorageTypeProto;

section! { "DataNode"
    /// One for each disk, with its [storage type](storage-policies.md)
    DATANODE_DATA_DIR: Vec<(PathBuf, StorageTypeProto)> = key("dfs.datanode.data.dir", Directories)
        .or("${hadoop.tmp.dir}/dfs/data").spelt("file://${hadoop.tmp.dir}/dfs/data"), by DataNode;
    /// Data transfer
    DATANODE_ADDRESS: String = key("dfs.datanode.address", Address(None))
        .or("0.0.0.0:9866").unset(ON_LOOPBACK), by DataNode;
    /// RPC
    DATANODE_IPC_ADDRESS: String = key("dfs.datanode.ipc.address", Address(None))
        .or("0.0.0.0:9867").unset(ON_LOOPBACK), by DataNode;
    /// HTTP
    DATANODE_HTTP_ADDRESS: String = key("dfs.datanode.http.address", Address(None))
        .or("0.0.0.0:9864").unset(ON_LOOPBACK), by DataNode;
    /// Its name in block locations, by which [engines](engines.md#locality) place tasks, and for clients that set
    /// `dfs.client.use.datanode.hostname`
    DATANODE_HOSTNAME: String = key("dfs.datanode.hostname", Text)
        .unset("the host in its address; for `0.0.0.0`, the machine's full name"), by DataNode;
    /// The address for data transfer in block locations, as behind a port forward
    DATANODE_ADVERTISED_ADDRESS: String = key("staddle.datanode.advertised-address", Form("host:port"))
        .unset("where it listens"), by DataNode;
    /// The port in WebHDFS's redirects, as behind a port forward
    DATANODE_ADVERTISED_HTTP_PORT: u16 = key("staddle.datanode.advertised-http-port", Number(1, 65_535))
        .unset("where it listens"), by DataNode;
    /// Reach other DataNodes by host name
    DATANODE_USE_HOSTNAME: bool = key("dfs.datanode.use.datanode.hostname", Boolean).or("false"), by DataNode;
    /// How long a connection may idle after a read or a write. DataNodes reuse theirs to each other, and Staddle's client
    /// up to 64 of its own for 3 s.
    DATANODE_KEEPALIVE: Duration = key("dfs.datanode.socket.reuse.keepalive", interval(MILLISECONDS))
        .or("4000"), by DataNode;
    /// One thread serves each connection or outgoing copy.
    DATANODE_MAX_TRANSFER_THREADS: usize = key("dfs.datanode.max.transfer.threads", Number(1, 1 << 20))
        .or("4096"), by DataNode;
    /// Keep long writes [out of the page cache](datanode.md#the-page-cache)
    DATANODE_DROP_CACHE_BEHIND_WRITES: bool = key("dfs.datanode.drop.cache.behind.writes", Boolean)
        .or("false"), by DataNode;
    /// Space to leave free on each disk
    DATANODE_DU_RESERVED: u64 = key("dfs.datanode.du.reserved", Size(0, ANY)).or("0"), by DataNode;
    /// How many data directories may fail: fewer than there are. -1 means all but one.
    DATANODE_FAILED_VOLUMES_TOLERATED: i64 = key("dfs.datanode.failed.volumes.tolerated", Number(-1, INT))
        .or("-1").hadoop("0"), by DataNode;
    /// A disk that takes longer over a check has failed.
    DATANODE_DISK_CHECK_TIMEOUT: Duration = key("dfs.datanode.disk.check.timeout", interval(MILLISECONDS))
        .or("10m"), by DataNode;
    /// From the start of one pass of the scanner to the next. 0 means the default.
    DATANODE_SCAN_PERIOD: Option<Duration> = key("dfs.datanode.scan.period.hours", TimeOrNever(Duration::from_secs(3_600)))
        .or("504"), by DataNode;
    /// The scanner's rate on each disk. A small replica counts as 16 KiB. 0 or less turns the scanner off.
    BLOCK_SCANNER_RATE: i64 = key("dfs.block.scanner.volume.bytes.per.second", Size(i64::MIN, ANY))
        .or("1048576"), by DataNode;
    /// Between searches for vanished files. 0 means the default.
    DATANODE_DIRECTORYSCAN_INTERVAL: Option<Duration> = key("dfs.datanode.directoryscan.interval", TimeOrNever(SECONDS))
        .or("21600"), by DataNode;
    /// Bytes a second for outgoing repairs. 0 means no limit.
    DATANODE_TRANSFER_BANDWIDTH: u64 = key("dfs.datanode.data.transfer.bandwidthPerSec", Size(0, ANY))
        .or("0"), by DataNode;
    /// The same for balancing
    DATANODE_BALANCE_BANDWIDTH: u64 = key("dfs.datanode.balance.bandwidthPerSec", Size(0, ANY)).or("100m"), by DataNode;
    /// How long the client of a WebHDFS transfer may send or take nothing. Raise it for streams that stay open and quiet,
    /// such as a log's.
    WEBHDFS_IDLE_TIMEOUT: Duration = key("staddle.webhdfs.idle-timeout", interval(SECONDS)).or("10m"), by DataNode;
}
