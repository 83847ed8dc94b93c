//! What an edit's inotify events need besides the edit, which names inodes by id: the real paths of the moment.
//!
//! The active notes it just before it applies the edit, into a buffer that it reuses. Replay ignores it.

use std::io::Write;

use serde::{Deserialize, Serialize};
use staddle_proto::InodeId;

use super::Edit;
use crate::namespace::{Inode, Namespace};

/// Renames can build a path of any length. One that is longer than this is given by its inode's id.
const MAX_PATH_BYTES: usize = 32 << 10;

/// Empty for an edit that makes no event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scene<'a> {
    /// The path of the edit's [subject](Edit::subject). The root's is empty.
    #[serde(with = "serde_bytes")]
    pub path: &'a [u8],
    /// The group of what is created, the directory that a rename leads into, or `/name` for each source of a concat.
    #[serde(with = "serde_bytes")]
    pub other: &'a [u8],
    /// The length of a file that is closed or truncated, or the mode bits that a default ACL takes from what is created.
    pub number: u64,
    /// Whether a create was allowed to overwrite, or an append was to start a block.
    pub option: bool,
}

impl Edit<'_> {
    /// The inode that the edit's events are about, or under which it creates. `None` if it makes no event.
    pub fn subject(&self) -> Option<InodeId> {
        match *self {
            Self::Mkdirs(ref path) | Self::Create { ref path, .. } => Some(path.ancestor),
            Self::Append { file, .. }
            | Self::Close { file, .. }
            | Self::Truncate { file, .. }
            | Self::Concat { file, .. }
            | Self::SetReplication { file, .. } => Some(file),
            Self::Rename { inode, .. }
            | Self::Delete { inode }
            | Self::SetPermission { inode, .. }
            | Self::SetOwner { inode, .. }
            | Self::SetTimes { inode, .. }
            | Self::SetAcl { inode, .. }
            | Self::SetXAttr { inode, .. }
            | Self::RemoveXAttr { inode, .. } => Some(inode),
            _ => None,
        }
    }
}

impl<'a> Scene<'a> {
    /// `namespace` is as the edit finds it.
    pub fn of(edit: &Edit<'_>, option: bool, namespace: &Namespace, buffer: &'a mut Vec<u8>) -> Self {
        let Some(subject) = edit.subject().and_then(|id| namespace.find(id)) else { return Self::default() };
        buffer.clear();
        push_path(subject, buffer);
        let path_bytes = buffer.len();
        let length_of =
            |blocks| subject.blocks().take(blocks).map(|(_, info)| info.block.length).sum::<u64>();
        let mut number = 0;
        match *edit {
            Edit::Mkdirs(_) | Edit::Create { .. } => {
                buffer.extend_from_slice(subject.profile().group.as_bytes());
                number = subject.bits_denied_to_heirs().into();
            }
            Edit::Rename { parent, .. } => {
                namespace.find(parent).into_iter().for_each(|parent| push_path(parent, buffer));
            }
            Edit::Concat { ref sources, .. } => {
                for source in sources.iter().filter_map(|&id| namespace.find(id)) {
                    buffer.push(b'/');
                    buffer.extend_from_slice(source.name());
                }
            }
            Edit::Close { last_block: Some((_, last)), .. } => {
                number = length_of(subject.blocks().len() - 1) + last
            }
            Edit::Close { .. } => number = subject.length(),
            Edit::Truncate { kept_blocks, cut, .. } => {
                number = length_of(kept_blocks) - cut.map_or(0, |cut| cut.0)
            }
            _ => {}
        }
        let (path, other) = buffer.split_at(path_bytes);
        Self { path, other, number, option }
    }
}

fn push_path(inode: Inode<'_>, buffer: &mut Vec<u8>) {
    let names = || inode.ancestry().map(Inode::name);
    let names = || names().take_while(|name| !name.is_empty());
    let add = |bytes: usize, name: &[u8]| Some(bytes + 1 + name.len()).filter(|&sum| sum <= MAX_PATH_BYTES);
    let Some(bytes) = names().try_fold(0, add) else {
        return write!(buffer, "/.reserved/.inodes/{}", inode.id()).expect("writing to memory cannot fail");
    };
    let mut end = buffer.len() + bytes;
    buffer.resize(end, b'/');
    for name in names() {
        buffer[end - name.len()..end].copy_from_slice(name);
        end -= name.len() + 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::edits::{NewPath, Record};
    use crate::namespace::ROOT_ID;
    use crate::synthetic::{Workload, apply};

    #[test]
    fn a_path_past_the_limit_is_given_by_its_inode() {
        let (mut ledger, depth) = (Workload::start(), MAX_PATH_BYTES as u64 / 128);
        let names = vec!["n".repeat(127); depth as usize + 1].join("/");
        let (ancestor, first_id) = (ROOT_ID, ROOT_ID.next());
        let path =
            NewPath { ancestor, names: &names, first_id, owner: "ann", mode: 0, parents_mode: 0, policy: 0 };
        apply(
            &mut ledger,
            &Record { time: 0, call: None, edit: Edit::Mkdirs(path), scene: Scene::default() },
        );
        let path_at = |depth| {
            let edit = Edit::Delete { inode: InodeId(ROOT_ID.0 + depth) };
            String::from_utf8(Scene::of(&edit, false, &ledger.namespace, &mut Vec::new()).path.into())
                .unwrap()
        };
        assert_eq!(path_at(0), "");
        assert_eq!(path_at(depth), format!("/{}", &names[..MAX_PATH_BYTES - 1]));
        assert_eq!(path_at(depth + 1), format!("/.reserved/.inodes/{}", ROOT_ID.0 + depth + 1));
    }
}
