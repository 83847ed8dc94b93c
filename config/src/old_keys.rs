//! Names that Hadoop has replaced and still accepts.

pub(crate) fn current_name(key: &str) -> &str {
    match key {
        "dfs.access.time.precision" => "dfs.namenode.accesstime.precision",
        "dfs.backup.address" => "dfs.namenode.backup.address",
        "dfs.backup.http.address" => "dfs.namenode.backup.http-address",
        "dfs.balance.bandwidthPerSec" => "dfs.datanode.balance.bandwidthPerSec",
        "dfs.block.size" => "dfs.blocksize",
        "dfs.data.dir" => "dfs.datanode.data.dir",
        "dfs.datanode.max.xcievers" => "dfs.datanode.max.transfer.threads",
        "dfs.df.interval" => "fs.df.interval",
        "dfs.federation.nameservice.id" => "dfs.nameservice.id",
        "dfs.federation.nameservices" => "dfs.nameservices",
        "dfs.http.address" => "dfs.namenode.http-address",
        "dfs.https.address" => "dfs.namenode.https-address",
        "dfs.max-repl-streams" => "dfs.namenode.replication.max-streams",
        "dfs.max.objects" => "dfs.namenode.max.objects",
        "dfs.name.dir" => "dfs.namenode.name.dir",
        "dfs.name.edits.dir" => "dfs.namenode.edits.dir",
        "dfs.namenode.replication.interval" | "dfs.replication.interval" => {
            "dfs.namenode.redundancy.interval.seconds"
        }
        "dfs.namenode.replication.pending.timeout-sec" | "dfs.replication.pending.timeout.sec" => {
            "dfs.namenode.reconstruction.pending.timeout-sec"
        }
        "dfs.permissions" => "dfs.permissions.enabled",
        "dfs.permissions.supergroup" => "dfs.permissions.superusergroup",
        "dfs.replication.min" => "dfs.namenode.replication.min",
        "dfs.safemode.extension" => "dfs.namenode.safemode.extension",
        "dfs.safemode.threshold.pct" => "dfs.namenode.safemode.threshold-pct",
        "dfs.socket.timeout" => "dfs.client.socket-timeout",
        "dfs.umaskmode" => "fs.permissions.umask-mode",
        "dfs.write.packet.size" => "dfs.client-write-packet-size",
        "fs.checkpoint.dir" => "dfs.namenode.checkpoint.dir",
        "fs.checkpoint.period" => "dfs.namenode.checkpoint.period",
        "fs.default.name" => "fs.defaultFS",
        "heartbeat.recheck.interval" => "dfs.namenode.heartbeat.recheck-interval",
        "io.bytes.per.checksum" => "dfs.bytes-per-checksum",
        "slave.host.name" => "dfs.datanode.hostname",
        "topology.script.file.name" => "net.topology.script.file.name",
        current => current,
    }
}
