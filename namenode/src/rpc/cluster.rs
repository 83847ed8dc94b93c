//! ClientProtocol's calls about the cluster as a whole.

use std::time::Duration;

use staddle_proto::Block;
use staddle_proto::hadoop::*;
use staddle_rpc::{CallError, RemoteError, exception};

use super::{Exchange, Reply, check_datanodes, empty, reply};
use crate::image::Staleness;
use crate::ops::Outcome;

impl Exchange<'_> {
    pub(super) async fn server_defaults(&self) -> Reply {
        // Some clients find the active with this call, so a standby must not answer it.
        let encrypts =
            self.node.read(self.request, |view| Ok(view.state.blocks.encrypts_transfers())).await?;
        let defaults = &self.node.settings.defaults;
        let server_defaults = FsServerDefaultsProto {
            block_size: defaults.block_size,
            bytes_per_checksum: defaults.bytes_per_checksum,
            write_packet_size: defaults.packet_size,
            replication: defaults.replication.into(),
            file_buffer_size: defaults.buffer_size,
            encrypt_data_transfer: Some(encrypts),
            trash_interval: Some(self.node.settings.trash.interval.as_secs().div_ceil(60)),
            checksum_type: Some(ChecksumTypeProto::ChecksumCrc32c.into()),
            // Absent, Java would look for a key provider in its own settings.
            key_provider_uri: Some(String::new()),
            policy_id: Some(HOT_STORAGE_POLICY),
        };
        reply(GetServerDefaultsResponseProto { server_defaults })
    }

    pub(super) async fn fs_stats(&self) -> Reply {
        let stats = self.node.read(self.request, |view| Ok(view.state.blocks.stats())).await?;
        reply(GetFsStatsResponseProto {
            capacity: stats.capacity,
            used: stats.used,
            remaining: stats.remaining,
            under_replicated: stats.under_replicated,
            corrupt_blocks: stats.corrupt_blocks,
            missing_blocks: stats.missing_blocks,
            missing_repl_one_blocks: Some(stats.missing_single_blocks),
            blocks_in_future: Some(stats.blocks_in_future),
            pending_deletion_blocks: Some(stats.pending_deletion_blocks),
        })
    }

    pub(super) async fn datanode_report(&self) -> Reply {
        let asked: GetDatanodeReportRequestProto = self.call.decode()?;
        let report = self.node.read(self.request, |view| {
            view.user().check_superuser()?;
            Ok(view.state.blocks.datanode_report(asked.r#type()))
        });
        reply(GetDatanodeReportResponseProto { di: report.await? })
    }

    pub(super) async fn report_bad_blocks(&self) -> Reply {
        let asked: ReportBadBlocksRequestProto = self.call.decode()?;
        check_datanodes(asked.blocks.iter().map(|block| block.locs.len().max(1)).sum())?;
        let report = self.node.adjust(self.request, |tx| {
            for located in &asked.blocks {
                tx.read().check_may_report(Block::from(&located.b).id)?;
                for node in &located.locs {
                    tx.state.blocks.report_bad(
                        Block::from(&located.b),
                        &node.id.datanode_uuid,
                        &tx.state.ledger.namespace,
                    );
                }
            }
            Outcome::Ok(())
        });
        empty(report.await??)
    }

    /// Unlike HDFS's, it needs no safe mode. Every NameNode saves its own image.
    pub(super) async fn save_namespace(&self) -> Reply {
        let asked: SaveNamespaceRequestProto = self.call.decode()?;
        self.request.user.check_superuser()?;
        let recent = Staleness { edits: asked.tx_gap(), age: Duration::from_secs(asked.time_window()) };
        let checkpointer = self.edge.checkpointer.clone();
        // A task of its own, so that a caller who hangs up cannot stop it halfway.
        let saved = tokio::spawn(async move { checkpointer.save_unless_within(recent).await }).await;
        let saved = saved.map_err(|_| CallError::Disconnect)?;
        let saved = saved.map_err(|error| RemoteError::new(exception::IO, format!("{error:#}")))?;
        reply(SaveNamespaceResponseProto { saved: Some(saved) })
    }

    pub(super) async fn roll_edits(&self) -> Reply {
        // It is refused wherever a change would be.
        self.node.change(self.request, |_| self.request.user.check_superuser()).await?;
        let writer = self.node.guarded.read().role.writer().cloned().ok_or(CallError::Disconnect)?;
        let txid = writer.roll();
        writer.settled(txid).await.map_err(|_| CallError::Disconnect)?;
        reply(RollEditsResponseProto { new_segment_tx_id: txid.0 })
    }

    /// Safe mode is each NameNode's own, so a standby answers too unless the caller wants the active.
    pub(super) async fn set_safe_mode(&self) -> Reply {
        let asked: SetSafeModeRequestProto = self.call.decode()?;
        let manual = match SafeModeActionProto::try_from(asked.action) {
            Ok(SafeModeActionProto::SafemodeGet) => None,
            Ok(action) => Some(action == SafeModeActionProto::SafemodeEnter),
            Err(unknown) => {
                return Err(RemoteError::new(exception::ILLEGAL_ARGUMENT, unknown.to_string()).into());
            }
        };
        if asked.checked() {
            self.node.sync(self.request).await?;
        }
        if let Some(manual) = manual {
            self.request.user.check_superuser()?;
            self.node.guarded.write().state.blocks.set_manual_safe_mode(manual);
        }
        reply(SetSafeModeResponseProto {
            result: self.node.guarded.read().state.blocks.safe_mode().is_some(),
        })
    }
}

/// HDFS's default policy: every replica on a disk.
const HOT_STORAGE_POLICY: u32 = 7;
