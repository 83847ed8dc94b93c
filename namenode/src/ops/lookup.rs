//! Statuses, listings and sizes.

use bytes::Bytes;
use staddle_proto::hadoop::hdfs_file_status_proto::{FileType, Flags};
use staddle_proto::hadoop::{DirectoryListingProto, FsPermissionProto, HdfsFileStatusProto};

use super::{Access, Failure, Fault, Outcome, Reading};
use crate::namespace::Inode;

/// Where clients before Hadoop 3 look for `HAS_ACL`: in the mode.
const ACL_BIT: u32 = 1 << 12;

impl Reading<'_> {
    pub fn file_info(self, path: &str, with_locations: bool) -> Outcome<Option<HdfsFileStatusProto>> {
        let resolved = match self.resolve(path) {
            // Only a file in the way can stop the superuser, for whom HDFS calls that absent.
            Err(Fault::Failed(Failure::AccessDenied, _)) if self.user().is_superuser => return Ok(None),
            resolved => resolved?,
        };
        match resolved.target() {
            Some(inode) => self.with_blocks(self.status(inode), inode, with_locations).map(Some),
            None => Ok(self.reserved_status(resolved)),
        }
    }

    /// One page of a directory, or a file alone under an empty name.
    pub fn listing(
        self,
        path: &str,
        after: &[u8],
        with_locations: bool,
    ) -> Outcome<Option<DirectoryListingProto>> {
        let (resolved, after) = (self.resolve(path)?, self.name_to_list_after(after)?);
        let Some(inode) = resolved.target() else { return self.reserved_listing(resolved, after) };
        if !inode.is_directory() {
            let partial_listing = vec![self.with_blocks(self.status(inode), inode, with_locations)?];
            return Ok(Some(DirectoryListingProto { partial_listing, remaining_entries: 0 }));
        }
        self.user().check(inode, Access::LIST)?;
        let limit = self.state.settings.limits.listing_page;
        let mut children = inode.children_after(after);
        let mut partial_listing = Vec::with_capacity(inode.child_count().min(limit));
        let (inherited, mut locations) = (self.namespace().policy_of(inode), 0);
        while partial_listing.len() < limit
            && locations < limit
            && let Some(child) = children.next()
        {
            let status = status_of(child, Bytes::copy_from_slice(child.name()), inherited);
            partial_listing.push(self.with_blocks(status, child, with_locations)?);
            if with_locations {
                locations += child.blocks().len() * usize::from(child.profile().replication);
            }
        }
        Ok(Some(DirectoryListingProto { partial_listing, remaining_entries: children.remaining() as u32 }))
    }

    pub fn check_access(self, path: &str, access: Access) -> Outcome<()> {
        let inode = self
            .resolve(path)?
            .target()
            .ok_or_else(|| Failure::NotFound.because(format!("Path not found: {path}")))?;
        self.user().check(inode, access)
    }

    #[inline]
    fn with_blocks(
        self,
        mut status: HdfsFileStatusProto,
        inode: Inode<'_>,
        are_wanted: bool,
    ) -> Outcome<HdfsFileStatusProto> {
        if are_wanted && !inode.is_directory() {
            status.locations = Some(self.located_blocks(inode, 0, u64::MAX)?);
        }
        Ok(status)
    }

    /// Without a name or locations.
    pub(super) fn status(self, inode: Inode<'_>) -> HdfsFileStatusProto {
        status_of(inode, Bytes::new(), self.namespace().policy_of(inode))
    }
}

/// A listing looks for the `inherited` storage policy once, however deep its directory is.
fn status_of(inode: Inode<'_>, path: Bytes, inherited: u8) -> HdfsFileStatusProto {
    let profile = inode.profile();
    let has_acl = u32::from(!profile.acl.is_empty());
    HdfsFileStatusProto {
        file_type: if inode.is_directory() { FileType::IsDir } else { FileType::IsFile }.into(),
        path,
        length: inode.length(),
        permission: FsPermissionProto { perm: u32::from(profile.mode) | (has_acl * ACL_BIT) },
        owner: profile.owner.into(),
        group: profile.group.into(),
        modification_time: inode.modified() as u64,
        access_time: inode.accessed() as u64,
        block_replication: Some(profile.replication.into()),
        blocksize: Some(profile.block_size),
        locations: None,
        file_id: Some(inode.id().0),
        children_num: Some(inode.child_count() as i32),
        storage_policy: Some(if profile.policy == 0 { inherited } else { profile.policy }.into()),
        flags: Some(
            (has_acl * Flags::HasAcl as u32)
                | (u32::from(inode.is_snapshottable()) * Flags::SnapshotEnabled as u32),
        ),
    }
}
