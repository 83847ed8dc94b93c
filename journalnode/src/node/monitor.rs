//! What a JournalNode tells a monitoring system.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;
use staddle_monitor::{Beans, Daemon, Metrics, VERSION, attributes, started_millis};
use staddle_rpc::status::Status;

use super::{acceptor::Acceptor, appends::APPENDS, service::Node};
use crate::members::includes;

pub(super) struct Monitor {
    pub node: Node,
    pub rpc_address: String,
    /// The nameservice's, under which Hadoop's beans know the journal.
    pub journal_id: String,
}

#[derive(Default)]
struct Reading {
    cluster_id: Option<String>,
    promised: u64,
    writer_epoch: u64,
    last: u64,
    committed: u64,
    purged: u64,
    available_bytes: u64,
    is_nearly_full: bool,
}

impl Reading {
    fn of(acceptor: &Acceptor) -> Self {
        let log = &acceptor.log;
        Self {
            cluster_id: log.manifest.cluster.as_ref().map(|cluster| cluster.cluster_id.clone()),
            promised: log.manifest.promised,
            writer_epoch: log.last().epoch.0,
            last: log.last().txid.0,
            committed: log.committed.0,
            purged: log.history.base().txid.0,
            available_bytes: acceptor.disk.available_bytes().unwrap_or_default(),
            is_nearly_full: acceptor.nearly_full || log.out_of_room,
        }
    }

    fn lag(&self) -> u64 {
        APPENDS.committed.load(Relaxed).saturating_sub(self.last)
    }
}

impl Monitor {
    /// A node whose disk has failed is about to exit.
    fn read(&self) -> Reading {
        self.node.with(|acceptor| Ok(Reading::of(acceptor))).unwrap_or_default()
    }

    fn trouble(&self) -> Option<String> {
        match self.node.with(|acceptor| Ok(trouble(acceptor))) {
            Ok(trouble) => trouble.map(String::from),
            Err(failure) => Some(failure.message().to_owned()),
        }
    }
}

impl Daemon for Monitor {
    const SERVICE: &'static str = "JournalNode";

    fn status(&self) -> Status {
        Status { detail: self.trouble(), ..Status::new("up") }
    }

    fn obstacle(&self) -> Option<String> {
        self.trouble()
    }

    async fn metrics(&self, out: &mut Metrics) {
        let now = self.read();
        for (name, help, value) in [
            ("promised_epoch", "The highest epoch that it has promised.", now.promised),
            ("last_txid", "The end of its log.", now.last),
            ("committed_txid", "The last record that it knows to be committed.", now.committed),
            ("purged_txid", "The last record that it no longer holds.", now.purged),
            (
                "lag_records",
                "Records that it lacks, of those that the writer has called committed.",
                now.lag(),
            ),
            ("disk_available_bytes", "Free space on its disk.", now.available_bytes),
            ("disk_nearly_full", "Whether its disk is down to the reserve.", now.is_nearly_full.into()),
        ] {
            out.gauge(&format!("staddle_journalnode_{name}"), help, value);
        }
        for (name, help, value) in [
            ("batches", "Batches received from writers.", &APPENDS.batches),
            ("records", "Records received from writers.", &APPENDS.records),
            ("received_bytes", "Bytes of batches received from writers.", &APPENDS.bytes),
        ] {
            out.counter(&format!("staddle_journalnode_{name}_total"), help, value.load(Relaxed));
        }
        let name = "staddle_journalnode_sync_duration_seconds";
        out.family(name, "histogram", "The time to write and sync the batches that arrived together.");
        out.buckets(name, &[], &APPENDS.syncs.read());
    }

    async fn beans(&self, out: &mut Beans) {
        let (now, id) = (self.read(), self.journal_id.as_str());
        let info = attributes![
            "JournalsStatus" => json!({ id: { "Formatted": now.cluster_id.is_some().to_string() } }).to_string(),
            "HostAndPort" => self.rpc_address.as_str(),
            "ClusterIds" => Vec::from_iter(now.cluster_id.clone()),
            "Version" => VERSION,
            "JNStartedTimeInMillis" => started_millis(),
        ];
        out.add("JournalNodeInfo", "org.apache.hadoop.hdfs.qjournal.server.JournalNode", info);
        let journal = attributes![
            "tag.JournalId" => id,
            "BatchesWritten" => APPENDS.batches.load(Relaxed),
            "TxnsWritten" => APPENDS.records.load(Relaxed),
            "BytesWritten" => APPENDS.bytes.load(Relaxed),
            "LastWriterEpoch" => now.writer_epoch,
            "LastPromisedEpoch" => now.promised,
            "LastWrittenTxId" => now.last,
            "CurrentLagTxns" => now.lag(),
        ];
        out.add_source(&format!("Journal-{id}"), "dfs", journal);
    }
}

fn trouble(acceptor: &Acceptor) -> Option<&'static str> {
    let manifest = &acceptor.log.manifest;
    let is_member = includes(acceptor.log.members(), manifest.member_id);
    let troubles = [
        (manifest.cluster.is_none(), "empty, and waiting for a NameNode"),
        (manifest.lost_through.or(manifest.doubt_through).is_some(), "refilling a damaged log"),
        (!manifest.damaged_images.is_empty(), "replacing a damaged image"),
        (!is_member, "copying the journal, and not yet a member"),
        (acceptor.nearly_full || acceptor.log.out_of_room, "the disk is nearly full"),
    ];
    troubles.into_iter().find_map(|(applies, text)| applies.then_some(text))
}
