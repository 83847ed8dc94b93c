//! ClientProtocol's calls on paths.

use staddle_proto::hadoop::*;

use super::{Exchange, Reply, empty, reply};
use crate::clock;
use crate::ops::{Access, CreateMode, RenameOptions, Scans};

impl Exchange<'_> {
    /// `getFileLinkInfo` shares its messages' layout.
    pub(super) async fn file_info(&self) -> Reply {
        let GetFileInfoRequestProto { src } = self.call.decode()?;
        Ok(self.node.read(self.request, |view| view.file_info(&src, false)).await?.into())
    }

    pub(super) async fn located_file_info(&self) -> Reply {
        let asked: GetLocatedFileInfoRequestProto = self.call.decode()?;
        self.place_caller().await;
        let status = self.node.read(self.request, |view| match asked.need_block_token() {
            true => view.readable_file_info(asked.src()),
            false => view.file_info(asked.src(), true),
        });
        Ok(status.await?.into())
    }

    pub(super) async fn block_locations(&self) -> Reply {
        let GetBlockLocationsRequestProto { src, offset, length } = self.call.decode()?;
        self.place_caller().await;
        let time = clock::wall_millis();
        let open = self.node.read(self.request, |view| {
            let (located, file) = view.open(&src, offset, length)?;
            Ok((located, view.is_access_due(file, time).then(|| file.id())))
        });
        let (located, accessed) = open.await?;
        // The reader does not wait for this edit, nor hear of a refusal.
        if let Some(file) = accessed {
            self.node.maintain(|tx| tx.record_access(file));
        }
        Ok(located.into())
    }

    pub(super) async fn listing(&self) -> Reply {
        let GetListingRequestProto { src, start_after, need_location } = self.call.decode()?;
        if need_location {
            self.place_caller().await;
        }
        let scans = Scans::default();
        let page =
            self.node.read(self.request, |view| view.listing(&src, &start_after, need_location, &scans));
        Ok(page.await?.into())
    }

    pub(super) async fn preferred_block_size(&self) -> Reply {
        let asked: GetPreferredBlockSizeRequestProto = self.call.decode()?;
        let size = self
            .node
            .read(self.request, |view| Ok(view.resolve(&asked.filename)?.file()?.profile().block_size));
        reply(GetPreferredBlockSizeResponseProto { bsize: size.await? })
    }

    /// Without encryption zones, every path's is the root.
    pub(super) async fn enclosing_root(&self) -> Reply {
        let asked: GetEnclosingRootRequestProto = self.call.decode()?;
        let check = self.node.read(self.request, |view| {
            let target = view.resolve(asked.filename())?.target();
            target.map_or(Ok(()), |inode| view.user().check(inode, Access::READ))
        });
        check.await?;
        reply(GetEnclosingRootResponseProto { enclosing_root_path: Some("/".into()) })
    }

    pub(super) async fn check_access(&self) -> Reply {
        let CheckAccessRequestProto { path, mode } = self.call.decode()?;
        empty(self.node.read(self.request, |view| view.check_access(&path, Access(mode as u16 & 7))).await?)
    }

    pub(super) async fn mkdirs(&self) -> Reply {
        let MkdirsRequestProto { src, masked, create_parent, unmasked } = self.call.decode()?;
        let mode = CreateMode { masked: masked.perm, unmasked: unmasked.map(|mode| mode.perm) };
        self.node.change_once(self.request, |tx| tx.mkdirs(&src, mode, create_parent), |_| Ok(())).await?;
        reply(MkdirsResponseProto { result: true })
    }

    pub(super) async fn rename(&self) -> Reply {
        let RenameRequestProto { src, dst } = self.call.decode()?;
        let result = self.node.change_once(self.request, |tx| tx.rename(&src, &dst), |_| Ok(true)).await?;
        reply(RenameResponseProto { result })
    }

    pub(super) async fn rename2(&self) -> Reply {
        let asked: Rename2RequestProto = self.call.decode()?;
        let options = RenameOptions { overwrite: asked.overwrite_dest, to_trash: asked.move_to_trash() };
        empty(
            self.node
                .change_once(self.request, |tx| tx.rename2(&asked.src, &asked.dst, options), |_| Ok(()))
                .await?,
        )
    }

    pub(super) async fn delete(&self) -> Reply {
        let DeleteRequestProto { src, recursive } = self.call.decode()?;
        let result =
            self.node.change_once(self.request, |tx| tx.delete(&src, recursive), |_| Ok(true)).await?;
        reply(DeleteResponseProto { result })
    }

    pub(super) async fn set_permission(&self) -> Reply {
        let SetPermissionRequestProto { src, permission } = self.call.decode()?;
        empty(
            self.node
                .change_once(self.request, |tx| tx.set_permission(&src, permission.perm), |_| Ok(()))
                .await?,
        )
    }

    pub(super) async fn set_owner(&self) -> Reply {
        let SetOwnerRequestProto { src, username, groupname } = self.call.decode()?;
        let (owner, group) = (username.as_deref(), groupname.as_deref());
        empty(self.node.change_once(self.request, |tx| tx.set_owner(&src, owner, group), |_| Ok(())).await?)
    }

    pub(super) async fn set_times(&self) -> Reply {
        let SetTimesRequestProto { src, mtime, atime } = self.call.decode()?;
        let [modified, accessed] = [mtime, atime].map(|time| Some(time as i64).filter(|&time| time >= 0));
        empty(
            self.node
                .change_once(self.request, |tx| tx.set_times(&src, modified, accessed), |_| Ok(()))
                .await?,
        )
    }

    pub(super) async fn set_replication(&self) -> Reply {
        let SetReplicationRequestProto { src, replication } = self.call.decode()?;
        let result =
            self.node.change_once(self.request, |tx| tx.set_replication(&src, replication), |_| Ok(true));
        reply(SetReplicationResponseProto { result: result.await? })
    }
}
