//! What a DataNode tells a monitoring system. It answers while the volumes are being scanned, too.

use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value, json};
use staddle_monitor::{Beans, Daemon, Metrics, VERSION, attributes, started_millis};
use staddle_proto::peer::DiskUsage;
use staddle_rpc::{status::Status, unblock};

use crate::{namenode::Membership, node::Node, store::Failures};

pub struct Monitor {
    pub membership: Arc<Membership>,
    pub failures: Failures,
    /// Set once the volumes are scanned.
    pub node: OnceLock<Arc<Node>>,
}

/// A working volume.
struct VolumeReading {
    path: String,
    storage_type: &'static str,
    usage: DiskUsage,
    replicas: u64,
}

async fn volumes(node: Arc<Node>) -> Vec<VolumeReading> {
    unblock(move || {
        let (store, working) = (&node.store, node.store.map().working());
        let read = |index: u16| {
            let (volume, replicas) = (store.volume(index), store.map().totals(index).replicas);
            let (path, storage_type) = (volume.path.display().to_string(), volume.storage_type.as_str_name());
            VolumeReading { path, storage_type, usage: store.usage(index), replicas }
        };
        working.into_iter().map(read).collect()
    })
    .await
}

impl Daemon for Monitor {
    const SERVICE: &'static str = "DataNode";

    fn status(&self) -> Status {
        self.membership.status(&self.failures.lock())
    }

    fn obstacle(&self) -> Option<String> {
        let is_attached = self.membership.streams().values().any(|&is_open| is_open);
        let cause = || self.status().detail.unwrap_or_else(|| "it is starting".to_owned());
        (!is_attached).then(|| format!("no NameNode has registered it: {}", cause()))
    }

    async fn metrics(&self, out: &mut Metrics) {
        let help = "Whether it is registered with this NameNode.";
        out.gauges("staddle_datanode_namenode_connected", help, "namenode", self.membership.streams());
        let failed = self.failures.lock().len();
        out.gauge("staddle_datanode_failed_volumes", "Data directories that have failed.", failed);
        let Some(node) = self.node.get() else { return };
        let volumes = volumes(node.clone()).await;
        let mut each = |name: &str, help: &str, pick: fn(&VolumeReading) -> u64| {
            let samples = volumes.iter().map(|volume| (&volume.path, pick(volume)));
            out.gauges(&format!("staddle_datanode_volume_{name}"), help, "volume", samples);
        };
        each("capacity_bytes", "A volume's size, without its reserve.", |it| it.usage.capacity);
        each("used_bytes", "The length of a volume's replicas.", |it| it.usage.used);
        each("remaining_bytes", "A volume's room for new replicas.", |it| it.usage.remaining);
        each("replicas", "A volume's replicas.", |it| it.replicas);
        out.gauge("staddle_datanode_transfers", "Transfer threads in use.", node.threads.busy());
        out.gauge("staddle_datanode_max_transfers", "The limit of transfer threads.", node.threads.limit());
        let activity = &node.store.activity;
        for (name, help, count) in [
            ("reads", "Ranges of replicas served.", &activity.reads),
            ("read_bytes", "Bytes served to readers.", &activity.bytes_read),
            ("written_bytes", "Bytes stored, from writers and copies.", &activity.bytes_written),
            ("written_replicas", "Writes and copies that were finished.", &activity.replicas_written),
            ("removed_replicas", "Replicas deleted on a NameNode's order.", &activity.replicas_removed),
            ("damaged_replicas", "Replicas found to be damaged.", &activity.replicas_damaged),
        ] {
            out.counter(&format!("staddle_datanode_{name}_total"), help, count.get());
        }
        let name = "staddle_datanode_sync_duration_seconds";
        out.family(name, "histogram", "The time to make a replica durable.");
        out.buckets(name, &[], &activity.syncs.read());
    }

    async fn beans(&self, out: &mut Beans) {
        let Some(node) = self.node.get() else { return };
        let (volumes, failed) = (volumes(node.clone()).await, self.failures.lock().len());
        let (address, activity, transfers) = (&node.address, &node.store.activity, node.threads.busy());
        let host = if address.host_name.is_empty() { &address.ip } else { &address.host_name };
        let describe = |volume: &VolumeReading| {
            let info = json!({
                "usedSpace": volume.usage.used,
                "freeSpace": volume.usage.remaining,
                "reservedSpace": node.settings.reserved_bytes,
                "numBlocks": volume.replicas,
                "storageType": volume.storage_type,
            });
            (volume.path.clone(), info)
        };
        let actors = self.membership.streams().into_iter().map(|(namenode, is_open)| {
            let state = if is_open { "RUNNING" } else { "CONNECTING" };
            json!({ "NamenodeAddress": namenode, "ActorState": state, "BlockPoolID": node.store.pool() })
        });
        let info = attributes![
            "Version" => VERSION,
            "SoftwareVersion" => VERSION,
            "ClusterId" => node.store.identity.cluster().map(|cluster| cluster.cluster_id.clone()),
            "DatanodeHostname" => host.as_str(),
            "RpcPort" => address.ipc_port.to_string(),
            "HttpPort" => address.http_port.to_string(),
            "DataPort" => address.transfer_port.to_string(),
            "BPServiceActorInfo" => Value::from_iter(actors).to_string(),
            "VolumeInfo" => Value::Object(Map::from_iter(volumes.iter().map(describe))).to_string(),
            "XceiverCount" => transfers,
            "ActiveTransferThreadCount" => transfers,
            "SecurityEnabled" => node.uses_kerberos,
            "DNStartedTimeInMillis" => started_millis(),
        ];
        out.add("DataNodeInfo", "org.apache.hadoop.hdfs.server.datanode.DataNode", info);

        let total = |pick: fn(&DiskUsage) -> u64| volumes.iter().map(|it| pick(&it.usage)).sum::<u64>();
        let dataset = attributes![
            "Capacity" => total(|it| it.capacity),
            "DfsUsed" => total(|it| it.used),
            "Remaining" => total(|it| it.remaining),
            "NumFailedVolumes" => failed,
            "CacheUsed" => 0,
            "CacheCapacity" => 0,
            "NumBlocksCached" => 0,
        ];
        let own_name = format!("FSDatasetState-{}", address.uuid);
        out.add(
            &own_name,
            "org.apache.hadoop.hdfs.server.datanode.fsdataset.impl.FsDatasetImpl",
            dataset.clone(),
        );
        out.add_source("FSDatasetState", "FSDatasetState", dataset);

        let syncs = activity.syncs.read();
        let done = attributes![
            "BytesRead" => activity.bytes_read.get(),
            "BytesWritten" => activity.bytes_written.get(),
            "BlocksRead" => activity.reads.get(),
            "BlocksWritten" => activity.replicas_written.get(),
            "BlocksRemoved" => activity.replicas_removed.get(),
            "BlockVerificationFailures" => activity.replicas_damaged.get(),
            "ReadBlockOpNumOps" => activity.reads.get(),
            "WriteBlockOpNumOps" => activity.replicas_written.get(),
            "FsyncCount" => syncs.count(),
            "FsyncNanosNumOps" => syncs.count(),
            "FsyncNanosAvgTime" => syncs.mean_millis() * 1e6,
            "VolumeFailures" => failed,
            "DataNodeActiveXceiversCount" => transfers,
        ];
        out.add_source(
            &format!("DataNodeActivity-{}-{}", host.replace(':', "-"), address.transfer_port),
            "dfs",
            done,
        );
    }
}
