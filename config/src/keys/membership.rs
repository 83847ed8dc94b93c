//! Which DataNodes belong, their racks, and the balancer.

use std::path::PathBuf;

section! { "Managing DataNodes"
    /// The [hosts file](membership.md) of the DataNodes that may join
    HOSTS: PathBuf = key("dfs.hosts", File).unset("all may"), by NameNode;
    /// The hosts file of those to decommission
    HOSTS_EXCLUDE: PathBuf = key("dfs.hosts.exclude", File), by NameNode;
    /// Replicas that stay in service during maintenance
    NAMENODE_MAINTENANCE_REPLICATION_MIN: u16 = key("dfs.namenode.maintenance.replication.min", Number(0, 32_767))
        .or("1"), by NameNode;
    /// The rack script
    TOPOLOGY_SCRIPT: PathBuf = key("net.topology.script.file.name", File), by NameNode;
    /// The most hosts for one run of it
    TOPOLOGY_SCRIPT_ARGS: usize = key("net.topology.script.number.args", Number(1, INT)).or("100"), by NameNode;
    /// The rack table, which is used if there is no script
    TOPOLOGY_TABLE: PathBuf = key("net.topology.table.file.name", File), by NameNode;
    /// `TableMapping` chooses the table over a script.
    TOPOLOGY_MAPPING: String = key("net.topology.node.switch.mapping.impl", Form("ScriptBasedMapping or TableMapping"))
        .or("org.apache.hadoop.net.ScriptBasedMapping"), by NameNode;
    /// Refuse a DataNode for which the script fails
    NAMENODE_REJECT_UNRESOLVED: bool = key("dfs.namenode.reject-unresolved-dn-topology-mapping", Boolean)
        .or("false"), by NameNode;
    /// The most that a DataNode gives or takes in a round of the balancer
    BALANCER_MAX_SIZE_TO_MOVE: u64 = key("dfs.balancer.max-size-to-move", Size(1, ANY)).or("10737418240"), by Commands;
    /// No shorter block is moved.
    BALANCER_MIN_BLOCK_SIZE: u64 = key("dfs.balancer.getBlocks.min-block-size", Size(0, ANY))
        .or("1").hadoop("10485760"), by NameNode;
}
