//! What a status says of a file or a directory: the fields of `HdfsFileStatusProto`.

use staddle_proto::hadoop::HdfsFileStatusProto;
use staddle_proto::hadoop::hdfs_file_status_proto::{FileType, Flags};
use staddle_proto::{Encoded, Wire};
use staddle_security::block_token::Modes;

use super::{Outcome, Reading};
use crate::namespace::{Inode, Likeness};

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

/// The fields that neighbours in a directory tend to share.
#[derive(Default)]
struct Common<'a> {
    is_file: bool,
    mode: u32,
    owner: &'a str,
    group: &'a str,
    replication: u16,
    block_size: u64,
    policy: u8,
    flags: u32,
}

#[derive(Default)]
struct Particular<'a> {
    name: &'a [u8],
    length: u64,
    modified: i64,
    accessed: i64,
    id: u64,
    children: usize,
}

/// The encoded common fields of the last child that was listed, which the next one can often reuse.
#[derive(Default)]
pub(super) struct Template {
    fits: Option<Likeness>,
    fields: Wire,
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
        Common::of(inode, self.namespace().policy_of(inode)).write(&mut wire);
        Particular::of(inode, b"").write(&mut wire);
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
        match entry {
            Entry::Inode(inode, inherited) => {
                Common::of(inode, inherited).write(wire);
                self.write_particulars(inode, name, with_locations, wire)
            }
            Entry::Reserved { mode, group, .. } => {
                Common { mode, group, ..Common::default() }.write(wire);
                // The id is Java's -1.
                Particular { name, id: u64::MAX, ..Particular::default() }.write(wire);
                Ok(())
            }
        }
    }

    /// The status of one of a directory's children, which all inherit one policy and share `template`.
    #[inline(always)]
    pub(super) fn write_child(
        self,
        child: Inode<'_>,
        (inherited_policy, template): (u8, &mut Template),
        with_locations: bool,
        wire: &mut Wire,
    ) -> Outcome<()> {
        if template.fits.replace(child.likeness()) != template.fits {
            template.fields.clear();
            Common::of(child, inherited_policy).write(&mut template.fields);
        }
        wire.append(&template.fields);
        self.write_particulars(child, child.name(), with_locations, wire)
    }

    #[inline(always)]
    fn write_particulars(
        self,
        inode: Inode<'_>,
        name: &[u8],
        with_locations: bool,
        wire: &mut Wire,
    ) -> Outcome<()> {
        Particular::of(inode, name).write(wire);
        if with_locations && !inode.is_directory() {
            self.write_locations(inode, Modes::NONE, wire)?;
        }
        Ok(())
    }

    /// A status's last field, with tokens that allow `modes`.
    pub(super) fn write_locations(self, file: Inode<'_>, modes: Modes, wire: &mut Wire) -> Outcome<()> {
        wire.nested(12, |wire| self.write_blocks(file, 0, u64::MAX, modes, wire)).map(drop)
    }
}

impl<'a> Common<'a> {
    #[inline]
    fn of(inode: Inode<'a>, inherited_policy: u8) -> Self {
        let profile = inode.profile();
        let has_acl = u32::from(!profile.acl.is_empty());
        Self {
            is_file: !inode.is_directory(),
            mode: u32::from(profile.mode) | (has_acl * ACL_BIT),
            owner: profile.owner,
            group: profile.group,
            replication: profile.replication,
            block_size: profile.block_size,
            policy: if profile.policy == 0 { inherited_policy } else { profile.policy },
            flags: (has_acl * Flags::HasAcl as u32)
                | (u32::from(inode.is_snapshottable()) * Flags::SnapshotEnabled as u32),
        }
    }

    #[inline]
    fn write(&self, wire: &mut Wire) {
        wire.number(1, if self.is_file { FileType::IsFile } else { FileType::IsDir } as u32);
        wire.nested(4, |permission| permission.number(1, self.mode));
        wire.bytes(5, self.owner);
        wire.bytes(6, self.group);
        wire.number(10, self.replication);
        wire.number(11, self.block_size);
        wire.number(16, self.policy);
        wire.number(18, self.flags);
    }
}

impl<'a> Particular<'a> {
    #[inline(always)]
    fn of(inode: Inode<'_>, name: &'a [u8]) -> Self {
        Self {
            name,
            length: inode.length(),
            modified: inode.modified(),
            accessed: inode.accessed(),
            id: inode.id().0,
            children: inode.child_count(),
        }
    }

    #[inline(always)]
    fn write(&self, wire: &mut Wire) {
        wire.bytes(2, self.name);
        wire.number(3, self.length);
        wire.number(7, self.modified as u64);
        wire.number(8, self.accessed as u64);
        wire.number(13, self.id);
        wire.number(14, self.children as u64);
    }
}
