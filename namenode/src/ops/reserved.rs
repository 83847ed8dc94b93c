//! `/.reserved` and `.snapshot`: the names that lead to inodes without being any.

use bytes::Bytes;
use staddle_proto::InodeId;
use staddle_proto::hadoop::hdfs_file_status_proto::FileType;
use staddle_proto::hadoop::{DirectoryListingProto, FsPermissionProto, HdfsFileStatusProto};

use super::path::Resolved;
use super::{Access, Failure, Outcome, Reading};
use crate::namespace::{DOT_SNAPSHOT, Inode, ROOT_ID};

pub(super) const DOT_RESERVED: &str = ".reserved";
const DOT_INODES: &str = ".inodes";
const RAW: &str = "raw";

/// The first name, and the rest. Neither may start with a slash.
pub(super) fn split_name(names: &str) -> (&str, &str) {
    let (name, rest) = names.split_once('/').unwrap_or((names, ""));
    (name, rest.trim_start_matches('/'))
}

/// Whether the path is under `/.reserved`.
pub(super) fn is_reserved(path: &str) -> bool {
    path.starts_with("/.reserved/")
}

pub(super) fn is_by_inode(path: &str) -> bool {
    path.starts_with("/.reserved/.inodes/")
}

/// Refuses a change of `/.reserved` itself.
pub(super) fn check_not_reserved(path: &str) -> Outcome<()> {
    match path.strip_prefix('/') {
        Some(DOT_RESERVED) => Err(Failure::InvalidPath.because(format!("Invalid path name {path}"))),
        _ => Ok(()),
    }
}

impl<'a> Reading<'a> {
    /// Where the names after `/.reserved` lead, and those that go on from there. `None` if they mean nothing.
    pub(super) fn follow_reserved<'p>(
        self,
        path: &str,
        names: &'p str,
    ) -> Outcome<Option<(Inode<'a>, &'p str)>> {
        match split_name(names) {
            (RAW, rest) if rest != DOT_RESERVED => {
                if self.is_changing {
                    self.user().check_superuser()?;
                }
                Ok(Some((self.namespace().root(), rest)))
            }
            (DOT_INODES, rest) if !rest.is_empty() => {
                let (id, rest) = split_name(rest);
                let id: i64 = id
                    .parse()
                    .map_err(|_| Failure::NotFound.because(format!("Invalid inode path: {path}")))?;
                let missing =
                    || Failure::NotFound.because(format!("File for given inode path does not exist: {path}"));
                let inode = self.namespace().find(InodeId(id as u64)).ok_or_else(missing)?;
                // HDFS ignores what follows the `..`.
                let (inode, rest) = if split_name(rest).0 == ".." {
                    (inode.parent().unwrap_or(inode), "")
                } else {
                    (inode, rest)
                };
                let above =
                    inode.ancestry().skip(1).map(|directory| self.user().check(directory, Access::EXECUTE));
                above.filter(Result::is_err).last().unwrap_or(Ok(())).map(|()| Some((inode, rest)))
            }
            _ => Ok(None),
        }
    }

    /// The status of `/.reserved` or of a `.snapshot`, if the path is that.
    pub(super) fn reserved_status(self, resolved: Resolved<'_, '_>) -> Option<HdfsFileStatusProto> {
        match resolved.missing {
            DOT_RESERVED if resolved.deepest.id() == ROOT_ID => Some(directory_status("", 0o1770, "")),
            DOT_SNAPSHOT if resolved.deepest.is_snapshottable() => Some(directory_status("", 0o777, "")),
            _ => None,
        }
    }

    /// A page of `/.reserved` or of a `.snapshot`, if the path is that.
    pub(super) fn reserved_listing(
        self,
        resolved: Resolved<'_, '_>,
        after: &[u8],
    ) -> Outcome<Option<DirectoryListingProto>> {
        let (partial_listing, remaining) = match resolved.missing {
            DOT_RESERVED if resolved.deepest.id() == ROOT_ID => {
                let group = &self.state.settings.permissions.supergroup;
                ([DOT_INODES, RAW].map(|name| directory_status(name, 0o770, group)).into(), 0)
            }
            DOT_SNAPSHOT => {
                let mut snapshots = super::snapshots::snapshottable(resolved.deepest)?.snapshots_after(after);
                let page = snapshots.by_ref().take(self.state.settings.limits.listing_page);
                (page.map(|top| self.named_status(top)).collect(), snapshots.len())
            }
            missing => {
                return match missing.strip_suffix("/.snapshot") {
                    Some(_) => {
                        Err(Failure::NotFound.because(format!("Directory does not exist: {}", resolved.path)))
                    }
                    None => Ok(None),
                };
            }
        };
        Ok(Some(DirectoryListingProto { partial_listing, remaining_entries: remaining as u32 }))
    }

    /// A listing may go on after a child that is named by its inode, as the NFS gateway's do.
    pub(super) fn name_to_list_after<'p>(self, after: &'p [u8]) -> Outcome<&'p [u8]>
    where
        'a: 'p,
    {
        let Some(path) = str::from_utf8(after).ok().filter(|path| is_by_inode(path)) else {
            return Ok(after);
        };
        let missing = || Failure::StartAfterNotFound.because(format!("Can't find startAfter {path}"));
        self.resolve(path).ok().and_then(Resolved::target).map(Inode::name).ok_or_else(missing)
    }

    pub(super) fn named_status(self, inode: Inode<'_>) -> HdfsFileStatusProto {
        HdfsFileStatusProto { path: Bytes::copy_from_slice(inode.name()), ..self.status(inode) }
    }
}

fn directory_status(name: &'static str, perm: u32, group: &str) -> HdfsFileStatusProto {
    HdfsFileStatusProto {
        file_type: FileType::IsDir.into(),
        path: name.into(),
        permission: FsPermissionProto { perm },
        group: group.into(),
        // Java's -1.
        file_id: Some(u64::MAX),
        children_num: Some(0),
        flags: Some(0),
        ..Default::default()
    }
}
