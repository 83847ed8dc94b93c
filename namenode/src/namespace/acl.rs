//! An ACL as an inode holds it.
//!
//! The mode has the owner's entry, the mask and the others' entry, so chmod changes those. The profile
//! has the rest, in order: named users, the owning group, named groups, and then the default entries.

use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use staddle_proto::hadoop::AclEntryProto;

/// In the order of an ACL's entries, and with Hadoop's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum AclKind {
    User,
    Group,
    Mask,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AclEntry {
    /// It grants nothing, and is handed down to new children.
    pub is_default: bool,
    pub kind: AclKind,
    pub name: Option<Arc<str>>,
    /// The rwx bits.
    pub access: u16,
}

impl AclEntry {
    pub fn unnamed(is_default: bool, kind: AclKind, access: u16) -> Self {
        Self { is_default, kind, name: None, access: access & 7 }
    }

    /// Equal for entries about the same party. Names are in Java's order.
    pub fn order(&self, other: &Self) -> Ordering {
        let [ours, theirs] = [self, other].map(|it| it.name.as_deref().unwrap_or_default().encode_utf16());
        (self.is_default, self.kind).cmp(&(other.is_default, other.kind)).then_with(|| ours.cmp(theirs))
    }
}

impl From<&AclEntry> for AclEntryProto {
    fn from(entry: &AclEntry) -> Self {
        Self {
            r#type: entry.kind as i32,
            scope: entry.is_default.into(),
            permissions: entry.access.into(),
            name: entry.name.as_deref().map(str::to_owned),
        }
    }
}

/// The access entries and the default entries of an ordered list.
pub fn scopes(entries: &[AclEntry]) -> (&[AclEntry], &[AclEntry]) {
    entries.split_at(entries.partition_point(|entry| !entry.is_default))
}

/// The whole ACL that a mode and the held entries stand for.
pub fn join(mode: u16, held: &[AclEntry]) -> Vec<AclEntry> {
    let (access, defaults) = scopes(held);
    let middle = if access.is_empty() { AclKind::Group } else { AclKind::Mask };
    let [owner, middle, other] = [(AclKind::User, 6), (middle, 3), (AclKind::Other, 0)]
        .map(|(kind, shift)| [AclEntry::unnamed(false, kind, mode >> shift)]);
    [&owner[..], access, &middle, &other, defaults].concat()
}

/// The mode and the entries to hold for a whole ACL. With none, the group gets its own entry's bits back.
pub(super) fn split(mode: u16, held: &[AclEntry], whole: &[AclEntry]) -> (u16, Vec<AclEntry>) {
    if let ([owner, between @ .., middle, other], defaults) = scopes(whole) {
        let bits = owner.access << 6 | middle.access << 3 | other.access;
        return (mode & !0o777 | bits, [between, defaults].concat());
    }
    let group = scopes(held).0.iter().find(|entry| entry.kind == AclKind::Group);
    (group.map_or(mode, |group| mode & !0o070 | group.access << 3), Vec::new())
}

/// The mode and the entries of a new child that asked for `mode`, if its parent has default entries.
pub(super) fn inherit(parent: &[AclEntry], mode: u16, is_directory: bool) -> Option<(u16, Vec<AclEntry>)> {
    let defaults = Some(scopes(parent).1).filter(|defaults| !defaults.is_empty())?;
    let access = defaults.iter().map(|entry| AclEntry { is_default: false, ..entry.clone() });
    let whole: Vec<_> = access.chain(defaults.iter().filter(|_| is_directory).cloned()).collect();
    let (allowed, held) = split(mode, &[], &whole);
    Some((allowed & mode, held))
}
