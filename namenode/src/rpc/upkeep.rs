//! The calls about damage, storage and versions that operators' tools make.

use std::fmt::Write;
use std::io;

use staddle_proto::hadoop::rolling_upgrade_request_proto::Action;
use staddle_proto::hadoop::*;
use staddle_rpc::{CallError, unblock};

use super::absent::unsupported;
use super::{Exchange, Reply, empty, reply};
use crate::ha::Phase;
use crate::namespace::{BlockCatalog, BlockInfo, BlockSlot, BlockState, Inode};
use crate::ops::{Failure, Reading};

/// About 100 µs of work under the lock.
const SLICE_BLOCKS: u32 = 1_024;
const MAX_METASAVE_BLOCKS: usize = 100_000;
/// Of Hadoop 3.5's NameNode, whose protocols these are. Java reads it as signed.
const LAYOUT_VERSION: i32 = -67;

/// A complete block with fewer good replicas than its file asks for.
struct Wanting<'a> {
    file: Inode<'a>,
    slot: BlockSlot,
    info: BlockInfo,
    good: usize,
}

impl Exchange<'_> {
    /// Names a file once for each block that it has lost. The cookie is a place in this NameNode's memory.
    pub(super) async fn corrupt_file_blocks(&self) -> Reply {
        let asked: ListCorruptFileBlocksRequestProto = self.call.decode()?;
        let from = match asked.cookie() {
            "" => 0,
            cookie => cookie
                .parse()
                .map_err(|_| Failure::IllegalArgument.because(format!("Invalid cookie {cookie:?}")))?,
        };
        let top = self.node.read(self.request, |view| {
            view.user().check_superuser()?;
            if view.state.blocks.safe_mode().is_some_and(|mode| !mode.manual) {
                let message =
                    "Cannot run listCorruptFileBlocks because replication queues have not been initialized.";
                return Err(Failure::Io.because(message));
            }
            let top = view.resolve(&asked.path).ok().and_then(|resolved| resolved.target());
            Ok(top.map(Inode::id).filter(|_| view.state.blocks.stats().missing_blocks > 0))
        });
        let (files, next) = match top.await? {
            Some(top) => {
                let lost = |_: Reading<'_>, it: Wanting<'_>| {
                    (it.good == 0 && it.file.is_within(top)).then(|| it.file.path())
                };
                self.wanting_blocks(from, self.node.settings.corrupt_blocks_per_call, lost).await?
            }
            None => (Vec::new(), from),
        };
        reply(ListCorruptFileBlocksResponseProto {
            corrupt: CorruptFileBlocksProto { files, cookie: next.to_string() },
        })
    }

    pub(super) async fn meta_save(&self) -> Reply {
        let MetaSaveRequestProto { filename } = self.call.decode()?;
        self.request.user.check_superuser()?;
        if filename.contains('/') || matches!(&*filename, "" | "." | "..") {
            let message = format!("metaSave takes the name of a file in the log directory, not {filename:?}");
            return Err(Failure::IllegalArgument.because(message).into());
        }
        let (report, settings) = (self.meta_report().await?, &self.node.settings);
        let directory = settings
            .log_directory
            .clone()
            .unwrap_or_else(|| staddle_disk::storage_path(&settings.directory).join("logs"));
        let written = unblock(move || {
            let path = directory.join(filename);
            let write = || {
                staddle_disk::create_private_directory(&directory)?;
                io::Write::write_all(&mut staddle_disk::create_file(&path)?, report.as_bytes())
            };
            write().map_err(|error: io::Error| Failure::Io.because(format!("Cannot write {path:?}: {error}")))
        });
        empty(written.await?)
    }

    /// A NameNode always goes back to a directory that works again.
    pub(super) fn restore_failed_storage(&self) -> Reply {
        let asked: RestoreFailedStorageRequestProto = self.call.decode()?;
        self.request.user.check_superuser()?;
        match &*asked.arg {
            "check" | "true" => reply(RestoreFailedStorageResponseProto { result: true }),
            _ => Err(unsupported("Turning it off is unsupported: Staddle always restores failed storage")),
        }
    }

    /// No upgrade is ever under way, so there is none to show or to finalize.
    pub(super) async fn upgrade(&self, method: &str) -> Reply {
        self.request.user.check_superuser()?;
        if method == "upgradeStatus" {
            return reply(UpgradeStatusResponseProto { upgrade_finalized: true });
        }
        if method == "rollingUpgrade" {
            self.node.sync(self.request).await?;
            if self.call.decode::<RollingUpgradeRequestProto>()?.action() == Action::Start {
                return Err(unsupported(
                    "Preparing a rolling upgrade is unsupported: Staddle keeps no image to roll back to. \
                     Copy one with -saveNamespace and -fetchImage, and restart the nodes in turn",
                ));
            }
        }
        empty(())
    }

    pub(super) fn version(&self) -> Reply {
        self.request.user.check_superuser()?;
        if let Phase::Starting(activity) = &*self.node.phase.borrow() {
            return Err(Failure::Retriable.because(format!("This NameNode is starting: {activity}")).into());
        }
        let identity = self.node.guarded.read().state.identity.clone();
        let storage_info = StorageInfoProto {
            layout_version: LAYOUT_VERSION.cast_unsigned(),
            namespce_id: crc32fast::hash(identity.cluster_id.as_bytes()) >> 1,
            cluster_id: identity.cluster_id,
            c_time: 0,
        };
        let info = NamespaceInfoProto {
            build_version: concat!("Staddle ", env!("CARGO_PKG_VERSION")).into(),
            unused: 0,
            block_pool_id: identity.block_pool_id,
            storage_info,
            software_version: env!("CARGO_PKG_VERSION").into(),
        };
        reply(VersionResponseProto { info })
    }

    async fn meta_report(&self) -> Result<String, CallError> {
        let totals = self.node.read(self.request, |view| {
            let (namespace, blocks) = (view.namespace(), &view.state.blocks);
            let nodes = [DatanodeReportTypeProto::Live, DatanodeReportTypeProto::Dead]
                .map(|it| blocks.datanode_report(it));
            Ok((namespace.inode_count(), namespace.block_count(), blocks.stats(), nodes))
        });
        let (inodes, blocks, stats, [live, dead]) = totals.await?;
        let describe = |view: Reading<'_>, it: Wanting<'_>| Some((it.good == 0, it.describe(view)));
        let (wanting, _) = self.wanting_blocks(0, MAX_METASAVE_BLOCKS, describe).await?;
        let lines =
            |missing| wanting.iter().filter(|it| it.0 == missing).map(|it| &*it.1).collect::<String>();
        let nodes: String = live.iter().chain(&dead).map(describe_datanode).collect();
        Ok(format!(
            "{inodes} files and directories, {blocks} blocks = {} total filesystem objects\n\
             Live Datanodes: {}\nDead Datanodes: {}\n\
             Metasave: Blocks waiting for reconstruction: {}\n{}\
             Metasave: Blocks currently missing: {}\n{}\
             Metasave: Blocks {} waiting deletion\n\
             Metasave: Number of datanodes: {}\n{nodes}",
            inodes + blocks,
            live.len(),
            dead.len(),
            stats.under_replicated,
            lines(false),
            stats.missing_blocks,
            lines(true),
            stats.pending_deletion_blocks,
            live.len() + dead.len(),
        ))
    }

    /// Goes through the blocks from slot `next` in slices, until `pick` has taken `most`. Also returns where to go on.
    async fn wanting_blocks<T>(
        &self,
        mut next: u32,
        most: usize,
        pick: impl Fn(Reading<'_>, Wanting<'_>) -> Option<T>,
    ) -> Result<(Vec<T>, u32), CallError> {
        let mut picked = Vec::new();
        loop {
            let (from, room) = (next, most - picked.len());
            let slice = self.node.read(self.request, |view| {
                let mut slots = from..view.namespace().block_slots().min(from.saturating_add(SLICE_BLOCKS));
                let found = slots.by_ref().filter_map(|slot| pick(view, Wanting::at(BlockSlot(slot), view)?));
                Ok((found.take(room).collect::<Vec<_>>(), slots.start))
            });
            let (found, reached) = slice.await?;
            picked.extend(found);
            next = reached;
            if next == from || picked.len() == most {
                return Ok((picked, next));
            }
            tokio::task::yield_now().await;
        }
    }
}

impl<'a> Wanting<'a> {
    fn at(slot: BlockSlot, view: Reading<'a>) -> Option<Self> {
        let info = view.namespace().block_info(slot).filter(|info| info.state == BlockState::Complete)?;
        let good = Some(view.state.blocks.census(slot, &info).good)
            .filter(|&good| good < info.replication.into())?;
        Some(Self { file: view.namespace().visible_file_of(slot)?, slot, info, good })
    }

    fn describe(&self, view: Reading<'_>) -> String {
        let Self { file, slot, info, good } = self;
        let replicas = view.state.blocks.replicas_of(*slot, info, view.now);
        let corrupt = replicas.iter().filter(|replica| replica.is_corrupt).count();
        let (block, state) = (info.block, if *good == 0 { " MISSING" } else { "" });
        let path = file.path();
        let mut line = format!(
            "{}: blk_{}_{}{state} (replicas: live: {good} corrupt: {corrupt}) ",
            path.escape_debug(),
            block.id,
            block.stamp
        );
        for replica in &replicas {
            let (node, state) = (&replica.datanode.id, if replica.is_corrupt { "(corrupt)" } else { "" });
            let _ = write!(line, " {}:{}{state} : ", node.ip_addr, node.xfer_port);
        }
        line + "\n"
    }
}

fn describe_datanode(node: &DatanodeInfoProto) -> String {
    format!(
        "{}:{} {} {} capacity={} used={} remaining={} replicas={}\n",
        node.id.ip_addr,
        node.id.xfer_port,
        node.location(),
        node.admin_state().as_str_name(),
        node.capacity(),
        node.dfs_used(),
        node.remaining(),
        node.num_blocks()
    )
}
