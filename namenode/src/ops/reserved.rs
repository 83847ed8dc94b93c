//! `/.reserved` and `.snapshot`: the names that lead to inodes without being any.

use staddle_proto::InodeId;

use super::path::Resolved;
use super::status::Entry;
use super::{Failure, Outcome, Reading};
use crate::namespace::{DOT_SNAPSHOT, Inode, ROOT_ID};

pub(super) const DOT_RESERVED: &str = ".reserved";
const DOT_INODES: &str = ".inodes";
const RAW: &str = "raw";

/// The first name, and the rest. Neither may start with a slash.
pub(super) fn split_name(names: &str) -> (&str, &str) {
    let (name, rest) = names.split_at(names.bytes().position(|byte| byte == b'/').unwrap_or(names.len()));
    (name, rest.trim_start_matches('/'))
}

/// Whether the path is under `/.reserved`.
pub(super) fn is_reserved(path: &str) -> bool {
    path.trim_start_matches('/').starts_with(".reserved/")
}

pub(super) fn is_by_inode(path: &str) -> bool {
    path.starts_with("/.reserved/.inodes/")
}

/// Whether the path is under one of the two names in `/.reserved` that lead somewhere.
pub(super) fn is_redirected(path: &str) -> bool {
    matches!(path.strip_prefix("/.reserved/").map(split_name), Some((RAW | DOT_INODES, _)))
}

/// Refuses a change of `/.reserved` itself.
pub(super) fn check_not_reserved(path: &str) -> Outcome<()> {
    match path.strip_prefix('/') {
        Some(DOT_RESERVED) => Err(Failure::InvalidPath.because(format!("Invalid path name {path}"))),
        _ => Ok(()),
    }
}

/// Refuses a new file at `/.reserved`, or under a name there that leads nowhere.
pub(super) fn check_creatable(path: &str) -> Outcome<()> {
    if is_reserved(path) && !is_redirected(path) {
        return Err(Failure::InvalidPath.because(format!("Invalid path name {path}")));
    }
    check_not_reserved(path)
}

impl<'a> Reading<'a> {
    /// Where the names after `/.reserved` lead, and those that go on from there. `None` if they mean nothing.
    pub(super) fn follow_reserved<'p>(
        self,
        path: &str,
        names: &'p str,
    ) -> Outcome<Option<(Inode<'a>, &'p str)>> {
        match split_name(names) {
            (RAW, rest) => {
                if self.is_changing {
                    self.user().check_superuser()?;
                }
                Ok((rest != DOT_RESERVED).then(|| (self.namespace().root(), rest)))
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
                self.user().check_way_to(inode).map(|()| Some((inode, rest)))
            }
            _ => Ok(None),
        }
    }

    /// `/.reserved` or a `.snapshot`, if the path is that.
    pub(super) fn reserved_entry(self, resolved: Resolved<'_, '_>) -> Option<Entry<'a>> {
        let entry = |name, mode| Some(Entry::Reserved { name, mode, group: "" });
        match resolved.missing {
            DOT_RESERVED if resolved.deepest.id() == ROOT_ID => entry(DOT_RESERVED, 0o1770),
            DOT_SNAPSHOT if resolved.deepest.is_snapshottable() => entry(DOT_SNAPSHOT, 0o777),
            _ => None,
        }
    }

    /// A page of `/.reserved` or of a `.snapshot`, if the path is that, and how many entries are left.
    pub(super) fn reserved_listing(
        self,
        resolved: Resolved<'a, '_>,
        after: &[u8],
    ) -> Outcome<Option<(Vec<Entry<'a>>, usize)>> {
        let page = match resolved.missing {
            DOT_RESERVED if resolved.deepest.id() == ROOT_ID => {
                let group = &self.state.settings.permissions.supergroup;
                ([DOT_INODES, RAW].map(|name| Entry::Reserved { name, mode: 0o770, group }).into(), 0)
            }
            DOT_SNAPSHOT => {
                let mut snapshots = super::snapshots::snapshottable(resolved.deepest)?.snapshots_after(after);
                let page = snapshots.by_ref().take(self.state.settings.limits.listing_page);
                (page.map(|top| self.entry_of(top)).collect(), snapshots.len())
            }
            // That names a snapshot, which cannot exist.
            ".snapshot/.snapshot" if resolved.deepest.is_snapshottable() => return Ok(None),
            missing => {
                return match missing.strip_suffix("/.snapshot") {
                    Some(_) => {
                        Err(Failure::NotFound.because(format!("Directory does not exist: {}", resolved.path)))
                    }
                    None => Ok(None),
                };
            }
        };
        Ok(Some(page))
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
}
