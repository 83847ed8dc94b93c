//! What a status says of a file or a directory: the fields of `HdfsFileStatusProto`.

use staddle_proto::hadoop::HdfsFileStatusProto;
use staddle_proto::hadoop::hdfs_file_status_proto::{FileType, Flags};
use staddle_proto::{Encoded, Wire};

use super::{Outcome, Reading};
use crate::namespace::Inode;

/// Where clients before Hadoop 3 look for `HAS_ACL`: in the mode.
const ACL_BIT: u32 = 1 << 12;
/// Enough for most statuses without locations.
pub(super) const STATUS_BYTES: usize = 128;

/// What has a status.
#[derive(Clone, Copy)]
pub enum Entry<'a> {
    /// With the storage policy that holds unless it has its own. A listing looks that up once, however deep it is.
    Inode(Inode<'a>, u8),
    /// A directory of `/.reserved`, or a `.snapshot`.
    Reserved { name: &'static str, mode: u32, group: &'a str },
}

#[derive(Default)]
struct Status<'a> {
    is_file: bool,
    length: u64,
    mode: u32,
    owner: &'a str,
    group: &'a str,
    modified: i64,
    accessed: i64,
    replication: u16,
    block_size: u64,
    id: u64,
    children: usize,
    policy: u8,
    flags: u32,
}

impl<'a> Entry<'a> {
    pub(super) fn name(self) -> &'a [u8] {
        match self {
            Self::Inode(inode, _) => inode.name(),
            Self::Reserved { name, .. } => name.as_bytes(),
        }
    }
}

impl Reading<'_> {
    pub(super) fn entry_of<'a>(self, inode: Inode<'a>) -> Entry<'a> {
        Entry::Inode(inode, self.namespace().policy_of(inode))
    }

    /// Without a name or locations.
    pub(super) fn status(self, inode: Inode<'_>) -> Encoded<HdfsFileStatusProto> {
        let mut wire = Wire::with_capacity(STATUS_BYTES);
        Status::of(inode, self.namespace().policy_of(inode)).write(b"", &mut wire);
        wire.finish()
    }

    #[inline]
    pub(super) fn write_status(
        self,
        entry: Entry<'_>,
        name: &[u8],
        with_locations: bool,
        wire: &mut Wire,
    ) -> Outcome<()> {
        let status = match entry {
            Entry::Inode(inode, inherited) => Status::of(inode, inherited),
            // The id is Java's -1.
            Entry::Reserved { mode, group, .. } => Status { mode, group, id: u64::MAX, ..Status::default() },
        };
        status.write(name, wire);
        match entry {
            Entry::Inode(file, _) if with_locations && status.is_file => {
                wire.nested(12, |wire| self.write_blocks(file, 0, u64::MAX, wire)).map(drop)
            }
            _ => Ok(()),
        }
    }
}

impl<'a> Status<'a> {
    #[inline]
    fn of(inode: Inode<'a>, inherited_policy: u8) -> Self {
        let profile = inode.profile();
        let has_acl = u32::from(!profile.acl.is_empty());
        Self {
            is_file: !inode.is_directory(),
            length: inode.length(),
            mode: u32::from(profile.mode) | (has_acl * ACL_BIT),
            owner: profile.owner,
            group: profile.group,
            modified: inode.modified(),
            accessed: inode.accessed(),
            replication: profile.replication,
            block_size: profile.block_size,
            id: inode.id().0,
            children: inode.child_count(),
            policy: if profile.policy == 0 { inherited_policy } else { profile.policy },
            flags: (has_acl * Flags::HasAcl as u32)
                | (u32::from(inode.is_snapshottable()) * Flags::SnapshotEnabled as u32),
        }
    }

    #[inline]
    fn write(&self, name: &[u8], wire: &mut Wire) {
        wire.number(1, if self.is_file { FileType::IsFile } else { FileType::IsDir } as u32);
        wire.bytes(2, name);
        wire.number(3, self.length);
        wire.nested(4, |permission| permission.number(1, self.mode));
        wire.bytes(5, self.owner);
        wire.bytes(6, self.group);
        wire.number(7, self.modified as u64);
        wire.number(8, self.accessed as u64);
        wire.number(10, self.replication);
        wire.number(11, self.block_size);
        wire.number(13, self.id);
        wire.number(14, self.children as u64);
        wire.number(16, self.policy);
        wire.number(18, self.flags);
    }
}
