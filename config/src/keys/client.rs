//! Staddle's client: in its commands, and in the daemons that serve WebHDFS.

use std::time::Duration;

section! { "Client"
    /// Replicas of a new file. Also a default of the server.
    REPLICATION: u16 = key("dfs.replication", Number(1, 32_767)).or("3"), by NameNode DataNode Commands;
    /// The block size of a new file: a multiple of `dfs.bytes-per-checksum`. Also a default of the server.
    BLOCKSIZE: u64 = key("dfs.blocksize", Size(1, ANY)).or("134217728"), by NameNode DataNode Commands;
    /// The checksum of a new file's chunks
    CHECKSUM_TYPE: String = key("dfs.checksum.type", Choice(&["NULL", "CRC32", "CRC32C"]))
        .or("CRC32C"), by DataNode Commands;
    /// The size of a chunk. Also a default of the server.
    BYTES_PER_CHECKSUM: u32 = key("dfs.bytes-per-checksum", Size(1, 4 << 20)).or("512"), by NameNode DataNode Commands;
    /// What `-checksum` prints. `COMPOSITE_CRC` does not depend on the block size.
    CHECKSUM_COMBINE_MODE: String = key("dfs.checksum.combine.mode", Choice(&["MD5MD5CRC", "COMPOSITE_CRC"]))
        .or("MD5MD5CRC"), by DataNode Commands;
    /// 80 packets may be unacknowledged. Also a default of the server.
    CLIENT_WRITE_PACKET_SIZE: u32 = key("dfs.client-write-packet-size", Size(1, 4 << 20))
        .or("65536"), by NameNode DataNode Commands;
    /// Octal names the bits that a new path does not get, and the symbolic form those that it gets.
    PERMISSIONS_UMASK: String = key("fs.permissions.umask-mode", Form("a mask such as 022 or u=rwx,g=rx,o="))
        .or("022"), by Commands;
    /// `-rm -safely` asks above this many files.
    SAFELY_DELETE_LIMIT: u64 = key("hadoop.shell.safely.delete.limit.num.files", Number(0, ANY)).or("100"), by Commands;
    /// To connect to a NameNode or a DataNode
    CLIENT_CONNECT_TIMEOUT: Duration = key("ipc.client.connect.timeout", interval(MILLISECONDS))
        .or("20000"), by DataNode Commands;
    /// How long one NameNode may take over a call. 0 means no limit.
    CLIENT_RPC_TIMEOUT: Duration = key("ipc.client.rpc-timeout.ms", time(MILLISECONDS))
        .or("120000"), by DataNode Commands;
    /// How long a call is retried after its first failure
    CLIENT_RETRY_TIMEOUT: Duration = key("staddle.client.retry.timeout", time(SECONDS)).or("60"), by DataNode Commands;
    /// How long a peer may be silent, or refuse bytes, during a transfer. A client adds 5 s for each node of a pipeline.
    CLIENT_SOCKET_TIMEOUT: Duration = key("dfs.client.socket-timeout", interval(MILLISECONDS))
        .or("60000"), by DataNode Commands;
    /// Connect to DataNodes by name instead of address
    CLIENT_USE_DATANODE_HOSTNAME: bool = key("dfs.client.use.datanode.hostname", Boolean).or("false"), by Commands;
    /// Whether a write ever replaces a DataNode that its pipeline has lost
    REPLACE_DATANODE: bool = key("dfs.client.block.write.replace-datanode-on-failure.enable", Boolean)
        .or("true"), by DataNode Commands;
    /// `DEFAULT` replaces from three replicas up: once half are lost, and in a file that was appended to or flushed.
    REPLACE_DATANODE_POLICY: String =
        key("dfs.client.block.write.replace-datanode-on-failure.policy", Choice(&["NEVER", "DEFAULT", "ALWAYS"]))
        .or("DEFAULT"), by DataNode Commands;
    /// Whether a write goes on when no replacement can be had. `cluster start` sets it.
    REPLACE_DATANODE_BEST_EFFORT: bool = key("dfs.client.block.write.replace-datanode-on-failure.best-effort", Boolean)
        .or("false"), by DataNode Commands;
    /// Unless this is 0, it also goes on while this many DataNodes remain.
    REPLACE_DATANODE_MIN_REPLICATION: usize =
        key("dfs.client.block.write.replace-datanode-on-failure.min-replication", Number(0, 32_767))
        .or("0"), by DataNode Commands;
}
