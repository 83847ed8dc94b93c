//! ClientProtocol's calls on snapshots, quotas and the sizes of trees.

use bytes::Bytes;
use prost::Message;
use staddle_proto::hadoop::*;
use staddle_rpc::CallError;

use super::{Exchange, Reply, empty, reply};
use crate::namespace::{Handle, Inode, Walk};
use crate::ops::{Access, Comparison, DIFF_START, Failure, Reading, diff_report, extend_diff};

/// The most entries in a report that is not paged.
const MAX_REPORT_ENTRIES: usize = 1_000_000;
/// The most bytes in that, or in a page.
const MAX_REPORT_BYTES: usize = 64 << 20;

impl Exchange<'_> {
    pub(super) async fn content_summary(&self) -> Reply {
        let asked: GetContentSummaryRequestProto = self.call.decode()?;
        let summary = self.summarize(&asked.path, |view, top| view.content_summary(top)).await?;
        reply(GetContentSummaryResponseProto { summary })
    }

    pub(super) async fn quota_usage(&self) -> Reply {
        let asked: GetQuotaUsageRequestProto = self.call.decode()?;
        let usage = self.summarize(&asked.path, |view, top| view.quota_usage(top)).await?;
        reply(GetQuotaUsageResponseProto { usage })
    }

    pub(super) async fn set_quota(&self) -> Reply {
        let asked: SetQuotaRequestProto = self.call.decode()?;
        let (names, space) = (asked.namespace_quota as i64, asked.storagespace_quota as i64);
        let kind = asked.storage_type.map(StorageTypeProto::try_from).transpose();
        let kind =
            kind.map_err(|error| Failure::BadArgument.because(format!("Invalid storage type: {error}")))?;
        empty(
            self.node
                .change_once(self.request, |tx| tx.set_quota(&asked.path, names, space, kind), |_| Ok(()))
                .await?,
        )
    }

    pub(super) async fn allow_snapshot(&self) -> Reply {
        let AllowSnapshotRequestProto { snapshot_root } = self.call.decode()?;
        empty(self.node.change_once(self.request, |tx| tx.allow_snapshot(&snapshot_root), |_| Ok(())).await?)
    }

    pub(super) async fn disallow_snapshot(&self) -> Reply {
        let DisallowSnapshotRequestProto { snapshot_root } = self.call.decode()?;
        empty(
            self.node
                .change_once(self.request, |tx| tx.disallow_snapshot(&snapshot_root), |_| Ok(()))
                .await?,
        )
    }

    pub(super) async fn create_snapshot(&self) -> Reply {
        let asked: CreateSnapshotRequestProto = self.call.decode()?;
        let (path, name) = (&asked.snapshot_root, asked.snapshot_name());
        let created = self.node.change_once(
            self.request,
            |tx| tx.create_snapshot(path, name),
            |view| view.snapshot_created_before(path, name),
        );
        reply(CreateSnapshotResponseProto { snapshot_path: created.await? })
    }

    pub(super) async fn rename_snapshot(&self) -> Reply {
        let asked: RenameSnapshotRequestProto = self.call.decode()?;
        let (path, old, new) = (&asked.snapshot_root, &asked.snapshot_old_name, &asked.snapshot_new_name);
        empty(self.node.change_once(self.request, |tx| tx.rename_snapshot(path, old, new), |_| Ok(())).await?)
    }

    pub(super) async fn delete_snapshot(&self) -> Reply {
        let DeleteSnapshotRequestProto { snapshot_root: path, snapshot_name: name } = self.call.decode()?;
        self.node.change_once(self.request, |tx| tx.delete_snapshot(&path, &name), |_| Ok(())).await?;
        // Snapshots are deleted to make room under a quota, so the answer waits a while for that. It is done anyway.
        let recounted = self.node.read(self.request, |view| match view.namespace().is_recounting() {
            true => Err(Failure::Retriable.for_now("The snapshot is being freed")),
            false => Ok(()),
        });
        let _ = recounted.await;
        empty(())
    }

    pub(super) async fn snapshottable_directories(&self) -> Reply {
        let all = self.node.read(self.request, |view| Ok(view.snapshottable_directories())).await?;
        let listing =
            |snapshottable_dir_listing| SnapshottableDirectoryListingProto { snapshottable_dir_listing };
        reply(GetSnapshottableDirListingResponseProto { snapshottable_dir_list: all.map(listing) })
    }

    pub(super) async fn snapshot_listing(&self) -> Reply {
        let GetSnapshotListingRequestProto { snapshot_root } = self.call.decode()?;
        let mut all: Vec<SnapshotStatusProto> = Vec::new();
        loop {
            let after = all.last().map(|last| last.dir_status.path.clone()).unwrap_or_default();
            let page = self.node.read(self.request, |view| view.snapshots_of(&snapshot_root, &after)).await?;
            if page.is_empty() {
                let snapshot_list = Some(SnapshotListingProto { snapshot_listing: all });
                return reply(GetSnapshotListingResponseProto { snapshot_list });
            }
            all.extend(page);
            tokio::task::yield_now().await;
        }
    }

    pub(super) async fn snapshot_diff(&self) -> Reply {
        let GetSnapshotDiffReportRequestProto { snapshot_root, from_snapshot, to_snapshot } =
            self.call.decode()?;
        let asked = Comparison { path: &snapshot_root, from: &from_snapshot, to: &to_snapshot };
        let (listing, is_whole) = self.diff_page(asked, None, MAX_REPORT_ENTRIES).await?;
        if !is_whole {
            let message = format!(
                "The difference has over {MAX_REPORT_ENTRIES} entries or {MAX_REPORT_BYTES} bytes. Compare two snapshots, which is done in pages."
            );
            return Err(Failure::Io.because(message).into());
        }
        let snapshot_root = self.node.read(self.request, |view| Ok(view.compared(asked)?.0.path())).await?;
        let diff_report_entries = diff_report(listing);
        let diff_report =
            SnapshotDiffReportProto { snapshot_root, from_snapshot, to_snapshot, diff_report_entries };
        reply(GetSnapshotDiffReportResponseProto { diff_report })
    }

    pub(super) async fn snapshot_diff_listing(&self) -> Reply {
        let GetSnapshotDiffReportListingRequestProto { snapshot_root, from_snapshot, to_snapshot, cursor } =
            self.call.decode()?;
        let asked = Comparison { path: &snapshot_root, from: &from_snapshot, to: &to_snapshot };
        let (diff_report, _) = self.diff_page(asked, cursor, self.node.settings.snapshots.diff_page).await?;
        reply(GetSnapshotDiffReportListingResponseProto { diff_report })
    }

    /// About `limit` changes from the cursor on, and whether they are the last.
    async fn diff_page(
        &self,
        asked: Comparison<'_>,
        cursor: Option<SnapshotDiffReportCursorProto>,
        limit: usize,
    ) -> Result<(SnapshotDiffReportListingProto, bool), CallError> {
        let start = SnapshotDiffReportCursorProto { start_path: Bytes::new(), index: DIFF_START };
        // For every page, since a client can make up a cursor.
        let handles = |view: Reading<'_>| {
            Ok(view.compared(asked)?.2.map(|it| [it.earlier, it.later].map(Inode::handle)))
        };
        for top in self.node.read(self.request, handles).await?.into_iter().flatten() {
            self.check_directories(top, Access::READ).await?;
        }
        let mut bytes = 0;
        let mut page = SnapshotDiffReportListingProto { cursor, ..Default::default() };
        loop {
            let found = page.modified_entries.len() + page.created_entries.len() + page.deleted_entries.len();
            if found >= limit || bytes >= MAX_REPORT_BYTES {
                return Ok((page, false));
            }
            let cursor = page.cursor.as_ref().unwrap_or(&start);
            let slice =
                self.node.read(self.request, |view| view.diff_slice(asked, cursor, limit - found)).await?;
            bytes += slice.encoded_len() - slice.cursor.as_ref().map_or(0, Message::encoded_len);
            if extend_diff(&mut page, slice) {
                return Ok((page, true));
            }
            tokio::task::yield_now().await;
        }
    }

    /// The figures are of one moment. They are given to a user who may list every directory of the tree.
    async fn summarize<T>(
        &self,
        path: &str,
        sum: impl Fn(Reading<'_>, Inode<'_>) -> T,
    ) -> Result<T, CallError> {
        let read = |view: Reading<'_>| view.summarized(path).map(|top| (sum(view, top), top.handle()));
        let (summary, top) = self.node.read(self.request, read).await?;
        self.check_directories(top, Access::LIST).await.map(|()| summary)
    }

    async fn check_directories(&self, top: Handle, access: Access) -> Result<(), CallError> {
        let user = &self.request.user;
        if user.check_superuser().is_ok() {
            return Ok(());
        }
        let check = |inode: Inode<'_>| if inode.is_directory() { user.check(inode, access) } else { Ok(()) };
        self.node.walk(self.request, Walk::of_directories(top), check).await
    }
}
