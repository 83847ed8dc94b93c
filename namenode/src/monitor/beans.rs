//! A NameNode's `/jmx`: the beans and attributes of Apache's that dashboards and exporters read.
//!
//! What Staddle does not have, such as a call queue or a cache, is zero. What it does not measure is left out.

use serde_json::{Map, Value, json};
use staddle_config::split_address;
use staddle_monitor::{Attributes, Beans, VERSION, attributes};
use staddle_proto::hadoop::datanode_info_proto::AdminState;

use super::Monitor;
use super::calls::{Calls, METHODS};
use super::datanodes::{DUTIES, DataNodeRow};
use super::vitals::Vitals;
use crate::blocks::Contact;

const NAMESYSTEM: &str = "org.apache.hadoop.hdfs.server.namenode.FSNamesystem";
const GIB: f64 = (1u64 << 30) as f64;
/// Hadoop's words for [`DUTIES`].
const ADMIN_STATES: [&str; DUTIES.len()] =
    ["In Service", "Decommission In Progress", "Decommissioned", "Entering Maintenance", "In Maintenance"];

impl Monitor {
    pub(super) async fn write_beans(&self, out: &mut Beans) {
        let vitals = self.vitals().await;
        let state = if vitals.is_starting() { "initializing" } else { vitals.state.as_str() };
        let address = self.own.as_ref().map(|own| own.rpc.as_str());
        let status = attributes![
            "State" => state,
            "NNRole" => "NameNode",
            "HostAndPort" => address,
            "SecurityEnabled" => self.node.gate.uses_kerberos(),
            "LastHATransitionTime" => vitals.transition_millis,
        ];
        out.add("NameNodeStatus", "org.apache.hadoop.hdfs.server.namenode.NameNode", status);
        out.add_source(
            "FSNamesystem",
            "dfs",
            [totals(&vitals), namesystem(&vitals, state), replicated(&vitals)].concat(),
        );
        let own = attributes![
            "FSState" => if vitals.safe_mode.is_some() { "safeMode" } else { "Operational" },
            "NumStaleDataNodes" => vitals.datanodes.silent.iter().sum::<u64>(),
        ];
        out.add("FSNamesystemState", NAMESYSTEM, [own, totals(&vitals)].concat());
        out.add("ReplicatedBlocksState", NAMESYSTEM, replicated(&vitals));
        if out.wants("NameNodeInfo") {
            let lists = self.list_datanodes(|rows| datanode_lists(&rows)).await;
            out.add("NameNodeInfo", NAMESYSTEM, self.info(&vitals).into_iter().chain(lists).collect());
        }
        if let Some((_, port)) = address.and_then(split_address) {
            self.write_calls(port, out);
        }
    }

    fn info(&self, vitals: &Vitals) -> Attributes {
        let (stats, directory) = (&vitals.stats, self.node.settings.directory.display().to_string());
        let txids = json!({
            "LastAppliedOrWrittenTxId": vitals.txid.to_string(),
            "MostRecentCheckpointTxId": vitals.checkpoint.map_or(0, |it| it.txid).to_string(),
        });
        let mut directories = json!({ "active": {}, "failed": {} });
        directories[if vitals.disk_fault.is_some() { "failed" } else { "active" }][directory] =
            "IMAGE".into();
        attributes![
            "Version" => VERSION,
            "SoftwareVersion" => VERSION,
            "ClusterId" => vitals.cluster_id.as_str(),
            "BlockPoolId" => vitals.block_pool_id.as_str(),
            "NNStartedTimeInMillis" => vitals.started_millis,
            "Safemode" => vitals.safe_mode.as_ref().map(|mode| format!("Safe mode is ON. {}", mode.reason)).unwrap_or_default(),
            "UpgradeFinalized" => true,
            "Total" => stats.capacity,
            "Used" => stats.used,
            "Free" => stats.remaining,
            "NonDfsUsedSpace" => used_by_others(stats.capacity, stats.used, stats.remaining),
            "BlockPoolUsedSpace" => stats.used,
            "PercentUsed" => percent(stats.used, stats.capacity),
            "PercentBlockPoolUsed" => percent(stats.used, stats.capacity),
            "PercentRemaining" => percent(stats.remaining, stats.capacity),
            "CacheUsed" => 0,
            "CacheCapacity" => 0,
            "TotalBlocks" => vitals.blocks,
            "NumberOfMissingBlocks" => stats.missing_blocks,
            "NumberOfMissingBlocksWithReplicationFactorOne" => stats.missing_single_blocks,
            "NumberOfBadlyDistributedBlocks" => stats.misplaced_blocks,
            "HighestPriorityLowRedundancyReplicatedBlocks" => stats.endangered_blocks,
            "JournalTransactionInfo" => txids.to_string(),
            "NameDirStatuses" => directories.to_string(),
        ]
    }

    fn write_calls(&self, port: u16, out: &mut Beans) {
        let calls = Calls::read();
        let activity = [
            ("CreateFileOps", &["create"][..]),
            ("FilesAppended", &["append"]),
            ("FilesRenamed", &["rename", "rename2"]),
            ("FilesTruncated", &["truncate"]),
            ("DeleteFileOps", &["delete"]),
            ("AddBlockOps", &["addBlock"]),
            ("GetAdditionalDatanodeOps", &["getAdditionalDatanode"]),
            ("GetBlockLocations", &["getBlockLocations"]),
            ("GetListingOps", &["getListing", "getBatchedListing"]),
            ("FileInfoOps", &["getFileInfo", "getFileLinkInfo", "getLocatedFileInfo"]),
            ("AllowSnapshotOps", &["allowSnapshot"]),
            ("DisallowSnapshotOps", &["disallowSnapshot"]),
            ("CreateSnapshotOps", &["createSnapshot"]),
            ("DeleteSnapshotOps", &["deleteSnapshot"]),
            ("RenameSnapshotOps", &["renameSnapshot"]),
            ("ListSnapshottableDirOps", &["getSnapshottableDirListing"]),
            ("SnapshotDiffReportOps", &["getSnapshotDiffReport", "getSnapshotDiffReportListing"]),
        ];
        let (changes, reads) = (calls.changes(), calls.reads());
        let counts = activity.map(|(name, methods)| (name.to_owned(), Value::from(calls.count(methods))));
        let sums = attributes![
            "TotalFileOps" => changes.count + reads.count,
            "TransactionsNumOps" => changes.count,
            "TransactionsAvgTime" => changes.latency.mean_millis(),
        ];
        out.add_source("NameNodeActivity", "dfs", counts.into_iter().chain(sums).collect());

        let mean_millis = self.seen.lock().pulse.mean_millis;
        let server = attributes![
            "tag.port" => port.to_string(),
            "NumOpenConnections" => staddle_rpc::open_connections(),
            "NumInProcessHandler" => calls.in_progress,
            "RpcProcessingTimeNumOps" => changes.count + reads.count,
            "RpcProcessingTimeAvgTime" => mean_millis,
            "RpcQueueTimeNumOps" => changes.count + reads.count,
            "RpcQueueTimeAvgTime" => 0.0,
            "CallQueueLength" => 0,
        ];
        out.add_source(&format!("RpcActivityForPort{port}"), "rpc", server);

        let mut detail = attributes!["tag.port" => port.to_string()];
        for (method, tally) in METHODS.iter().zip(&calls.by_method) {
            let name = method[..1].to_uppercase() + &method[1..];
            detail.extend(attributes![
                format!("{name}NumOps") => tally.count,
                format!("{name}AvgTime") => tally.latency.mean_millis(),
            ]);
        }
        out.add_source(&format!("RpcDetailedActivityForPort{port}"), "rpcdetailed", detail);
    }
}

/// What `FSNamesystem` and `FSNamesystemState` both have.
fn totals(vitals: &Vitals) -> Attributes {
    let (stats, nodes) = (&vitals.stats, &vitals.datanodes);
    let live = |duty: AdminState| nodes.heard[duty as usize] + nodes.silent[duty as usize];
    let dead = |duty: AdminState| nodes.dead[duty as usize];
    attributes![
        "CapacityTotal" => stats.capacity,
        "CapacityUsed" => stats.used,
        "CapacityRemaining" => stats.remaining,
        "FilesTotal" => vitals.inodes,
        "BlocksTotal" => vitals.blocks,
        "TotalLoad" => nodes.transfers,
        "UnderReplicatedBlocks" => vitals.short_blocks,
        "LowRedundancyBlocks" => vitals.short_blocks,
        "PendingReplicationBlocks" => nodes.copies,
        "PendingReconstructionBlocks" => nodes.copies,
        "ScheduledReplicationBlocks" => nodes.copies,
        "PendingDeletionBlocks" => stats.pending_deletion_blocks,
        "NumLiveDataNodes" => nodes.heard.iter().chain(&nodes.silent).sum::<u64>(),
        "NumDeadDataNodes" => nodes.dead.iter().sum::<u64>(),
        "NumInServiceLiveDataNodes" => live(AdminState::Normal),
        "NumDecommissioningDataNodes" => live(AdminState::DecommissionInprogress) + dead(AdminState::DecommissionInprogress),
        "NumDecomLiveDataNodes" => live(AdminState::Decommissioned),
        "NumDecomDeadDataNodes" => dead(AdminState::Decommissioned),
        "NumEnteringMaintenanceDataNodes" => live(AdminState::EnteringMaintenance) + dead(AdminState::EnteringMaintenance),
        "NumInMaintenanceLiveDataNodes" => live(AdminState::InMaintenance),
        "NumInMaintenanceDeadDataNodes" => dead(AdminState::InMaintenance),
        "NumEncryptionZones" => 0,
    ]
}

fn namesystem(vitals: &Vitals, state: &str) -> Attributes {
    let stats = &vitals.stats;
    attributes![
        "tag.HAState" => state,
        "CapacityTotalGB" => (stats.capacity as f64 / GIB).round(),
        "CapacityUsedGB" => (stats.used as f64 / GIB).round(),
        "CapacityRemainingGB" => (stats.remaining as f64 / GIB).round(),
        "CapacityUsedNonDFS" => used_by_others(stats.capacity, stats.used, stats.remaining),
        "MissingBlocks" => stats.missing_blocks,
        "MissingReplOneBlocks" => stats.missing_single_blocks,
        "CorruptBlocks" => stats.corrupt_blocks,
        "HighestPriorityLowRedundancyReplicatedBlocks" => stats.endangered_blocks,
        "NumFilesUnderConstruction" => vitals.open_files,
        "Snapshots" => vitals.snapshots,
        "StaleDataNodes" => vitals.datanodes.silent.iter().sum::<u64>(),
        "LastWrittenTransactionId" => vitals.txid,
        "LastCheckpointTime" => vitals.checkpoint.map_or(0, |checkpoint| checkpoint.at_millis),
        "TransactionsSinceLastCheckpoint" => vitals.edits_since_checkpoint(),
    ]
}

fn replicated(vitals: &Vitals) -> Attributes {
    let stats = &vitals.stats;
    attributes![
        "TotalReplicatedBlocks" => vitals.blocks,
        "LowRedundancyReplicatedBlocks" => vitals.short_blocks,
        "CorruptReplicatedBlocks" => stats.corrupt_blocks,
        "MissingReplicatedBlocks" => stats.missing_blocks,
        "MissingReplicationOneBlocks" => stats.missing_single_blocks,
        "BadlyDistributedBlocks" => stats.misplaced_blocks,
        "PendingDeletionReplicatedBlocks" => stats.pending_deletion_blocks,
    ]
}

/// Each is JSON inside a string, as in Hadoop.
fn datanode_lists(rows: &[DataNodeRow]) -> Attributes {
    let list = |is_listed: fn(&DataNodeRow) -> bool| {
        let entry = |row: &DataNodeRow| (format!("{}:{}", row.host, row.transfer_port), describe(row));
        Value::Object(Map::from_iter(rows.iter().filter(|row| is_listed(row)).map(entry))).to_string()
    };
    attributes![
        "LiveNodes" => list(|row| row.contact != Contact::Dead),
        "DeadNodes" => list(|row| row.contact == Contact::Dead),
        "DecomNodes" => list(|row| row.duty == "decommissioning"),
        "EnteringMaintenanceNodes" => list(|row| row.duty == "entering_maintenance"),
    ]
}

fn describe(row: &DataNodeRow) -> Value {
    let admin_state = DUTIES.iter().position(|duty| *duty == row.duty).map(|place| ADMIN_STATES[place]);
    json!({
        "uuid": row.uuid,
        "infoAddr": format!("{}:{}", row.ip, row.http_port),
        "infoSecureAddr": format!("{}:{}", row.ip, row.https_port),
        "xferaddr": format!("{}:{}", row.ip, row.transfer_port),
        "location": row.rack,
        "lastContact": row.silence_seconds,
        "adminState": admin_state,
        "decommissioned": row.duty == "decommissioned",
        "capacity": row.capacity,
        "used": row.used,
        "usedSpace": row.used,
        "remaining": row.remaining,
        "nonDfsUsedSpace": used_by_others(row.capacity, row.used, row.remaining),
        "blockPoolUsed": row.used,
        "blockPoolUsedPercent": percent(row.used, row.capacity),
        "numBlocks": row.replicas,
        "underReplicatedBlocks": row.holdouts,
    })
}

fn used_by_others(capacity: u64, used: u64, remaining: u64) -> u64 {
    capacity.saturating_sub(used).saturating_sub(remaining)
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
