//! ClientProtocol's calls for those who look after DataNodes.

use staddle_proto::hadoop::*;
use staddle_proto::peer::BalanceRequest;
use staddle_rpc::{CallError, RemoteError, exception};

use super::{Exchange, Reply, empty, reply};
use crate::namespace::{BlockState, Inode};
use crate::ops::{Failure, Fault};

const OPEN_FILES_PER_PAGE: usize = 1_000;

impl Exchange<'_> {
    /// Looks the caller's rack up, unless it is known.
    pub(super) async fn place_caller(&self) {
        let (membership, caller) = (&self.edge.membership, self.call.caller.address.ip());
        if membership.has_racks()
            && !self.node.guarded.read().state.blocks.knows_rack_of(caller)
            && let Some(rack) = Box::pin(membership.rack_of_client(caller)).await
        {
            self.node.guarded.write().state.blocks.place_client(caller, &rack);
        }
    }

    pub(super) async fn data_encryption_key(&self) -> Reply {
        let key = self.node.read(self.request, |view| {
            Ok(view.state.blocks.encryption_key(&view.state.identity.block_pool_id))
        });
        reply(GetDataEncryptionKeyResponseProto { data_encryption_key: key.await? })
    }

    /// Each NameNode reads its own files, so a standby answers too.
    pub(super) async fn refresh_nodes(&self) -> Reply {
        self.request.user.check_superuser()?;
        let (membership, node) = (self.edge.membership.clone(), self.edge.node.clone());
        // A task of its own, so that a caller who hangs up cannot stop it halfway.
        let refreshed = tokio::spawn(async move { membership.refresh(&*node).await }).await;
        let kept = |error| RemoteError::new(exception::IO, format!("The old lists stay in force: {error:#}"));
        empty(refreshed.map_err(|_| CallError::Disconnect)?.map_err(kept)?)
    }

    pub(super) async fn replicated_block_stats(&self) -> Reply {
        let stats = self.node.read(self.request, |view| Ok(view.state.blocks.stats())).await?;
        reply(GetFsReplicatedBlockStatsResponseProto {
            low_redundancy: stats.under_replicated,
            corrupt_blocks: stats.corrupt_blocks,
            missing_blocks: stats.missing_blocks,
            missing_repl_one_blocks: stats.missing_single_blocks,
            blocks_in_future: stats.blocks_in_future,
            pending_deletion_blocks: stats.pending_deletion_blocks,
            highest_prio_low_redundancy_blocks: Some(stats.endangered_blocks),
            badly_distributed_blocks: Some(stats.misplaced_blocks),
        })
    }

    /// There is no erasure coding, so there are no block groups.
    pub(super) async fn block_group_stats(&self) -> Reply {
        self.node.read(self.request, |_| Ok(())).await?;
        reply(GetFsEcBlockGroupStatsResponseProto {
            highest_prio_low_redundancy_blocks: Some(0),
            badly_distributed_blocks: Some(0),
            ..Default::default()
        })
    }

    /// DataNodes do not time their peers, which is Hadoop's default too, so none is listed.
    pub(super) async fn slow_datanodes(&self) -> Reply {
        empty(self.node.read(self.request, |view| view.user().check_superuser()).await?)
    }

    pub(super) async fn open_files(&self) -> Reply {
        let asked: ListOpenFilesRequestProto = self.call.decode()?;
        let only_blocking = asked.types == [OpenFilesTypeProto::BlockingDecommission as i32];
        let page = self.node.read(self.request, |view| {
            view.user().check_superuser()?;
            let top = match view.resolve(asked.path.as_deref().unwrap_or("/")) {
                // A file is in the way.
                Err(Fault::Failed(Failure::AccessDenied, _)) => None,
                resolved => resolved?.target().filter(|top| !top.is_in_snapshot()).map(Inode::id),
            };
            let is_blocking = |file: Inode<'_>| {
                let last = file.blocks().next_back().filter(|(_, info)| info.state != BlockState::Complete);
                last.is_some_and(|(slot, info)| view.state.blocks.blocks_decommission(slot, &info))
            };
            let mut files: Vec<_> = (view.namespace().open_files())
                .filter(|(file, _)| {
                    file.id().0 as i64 > asked.id && top.is_some_and(|top| file.is_within(top))
                })
                .filter(|(file, _)| !only_blocking || is_blocking(*file))
                .collect();
            files.sort_unstable_by_key(|(file, _)| file.id());
            let entries =
                files.iter().take(OPEN_FILES_PER_PAGE).map(|(file, writer)| OpenFilesBatchResponseProto {
                    id: file.id().0 as i64,
                    path: file.path(),
                    client_name: writer.holder.to_string(),
                    // A new active learns it when the writer next renews its lease.
                    client_machine: (view.state.leases.address_of(writer))
                        .map_or_else(|| "unknown".into(), |address| address.to_canonical().to_string()),
                });
            let has_more = files.len() > OPEN_FILES_PER_PAGE;
            Ok(ListOpenFilesResponseProto {
                entries: entries.collect(),
                has_more,
                types: asked.types.clone(),
            })
        });
        reply(page.await?)
    }

    pub(super) async fn set_balancer_bandwidth(&self) -> Reply {
        let asked: SetBalancerBandwidthRequestProto = self.call.decode()?;
        self.request.user.check_superuser()?;
        let bandwidth = u64::try_from(asked.bandwidth)
            .map_err(|_| Failure::IllegalArgument.because("Bandwidth should be a non-negative integer"))?;
        empty(self.node.adjust(self.request, |tx| tx.state.blocks.set_balancer_bandwidth(bandwidth)).await?)
    }

    pub(super) async fn balance(&self) -> Reply {
        let asked: BalanceRequest = self.call.decode()?;
        self.request.user.check_superuser()?;
        reply(self.node.change(self.request, |tx| Ok(tx.state.blocks.serve_balancer(&asked, tx.now))).await?)
    }
}
