//! The naive model of snapshots: each is a deep copy of its tree.

use std::collections::{BTreeMap, BTreeSet};

use staddle_namenode::namespace::{Inode, Namespace, Walk};
use staddle_proto::{BlockId, InodeId};

/// All that a reader can learn of one inode.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub id: InodeId,
    pub is_directory: bool,
    pub replication: u16,
    /// What counts as a modification when it differs.
    pub attributes: String,
    pub times: (i64, i64),
    pub children: usize,
    /// Each with the length that is the file's.
    pub blocks: Vec<(BlockId, u64)>,
}

/// By path from the top, which has the empty one.
pub type Tree = BTreeMap<String, Node>;

/// A tree, with how often each inode had been renamed by then.
#[derive(Clone)]
pub struct Moment {
    pub tree: Tree,
    pub moves: BTreeMap<InodeId, u32>,
}

/// Also checks that walks, listings, look-ups, parents and tallies agree with each other.
pub fn copy(namespace: &Namespace, top: Inode<'_>) -> Tree {
    let (mut tree, mut walk, prefix) = (Tree::new(), Walk::new(top.handle()), top.path());
    let mut visit = |inode: Inode<'_>| {
        let profile = inode.profile();
        let attributes = (profile.owner, profile.mode, profile.replication, profile.policy, inode.quota());
        let node = Node {
            id: inode.id(),
            is_directory: inode.is_directory(),
            replication: profile.replication,
            attributes: format!("{attributes:?}"),
            times: (inode.modified(), inode.accessed()),
            children: inode.child_count(),
            blocks: inode
                .extents()
                .map(|(_, info, length)| (info.block.id, length))
                .filter(|it| it.1 > 0)
                .collect(),
        };
        if inode.is_directory() {
            let children: Vec<_> = inode.children_after(b"").collect();
            assert_eq!(children.len(), node.children);
            for name in super::random::NAMES.map(str::as_bytes) {
                let listed = children.iter().find(|child| child.name() == name);
                assert_eq!(inode.child(name).map(Inode::id), listed.map(|child| child.id()));
            }
            let below = children.iter().map(|child| child.tally().current);
            let sum = below
                .fold((0, 1, 0), |sum, it| (sum.0 + it.files, sum.1 + it.directories, sum.2 + it.length));
            let usage = inode.tally().current;
            assert_eq!((usage.files, usage.directories, usage.length), sum, "{}", inode.path());
        } else {
            assert_eq!(inode.tally().current.length, inode.length());
        }
        let path = inode.path().strip_prefix(&prefix).unwrap().trim_start_matches('/').to_owned();
        assert_eq!(tree.insert(path, node), None);
        Ok::<_, ()>(())
    };
    while !walk.advance(namespace, &mut visit).unwrap() {}
    tree
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.into() } else { format!("{directory}/{name}") }
}

impl Moment {
    fn children<'a>(&'a self, directory: &'a str) -> impl Iterator<Item = (&'a String, &'a Node)> {
        self.tree.iter().filter(move |(path, _)| !path.is_empty() && split(path).0 == directory)
    }

    fn path_of(&self, id: InodeId) -> Option<&String> {
        self.tree.iter().find(|(_, node)| node.id == id).map(|(path, _)| path)
    }

    /// The lines of HDFS's report from this moment to a later one.
    pub fn diff(&self, later: &Self) -> BTreeSet<String> {
        let (mut lines, mut created, mut renamed) = (BTreeSet::new(), Vec::new(), Vec::new());
        let has_stayed = |id| self.moves.get(&id) == later.moves.get(&id);
        let mut pending = vec![String::new()];
        while let Some(path) = pending.pop() {
            let old = &self.tree[&path];
            let new_path = later.path_of(old.id).unwrap();
            let new = &later.tree[new_path];
            let mut is_modified = (&old.attributes, &old.blocks) != (&new.attributes, &new.blocks);
            for (child_path, child) in self.children(&path) {
                let target = later.path_of(child.id);
                pending.extend(target.map(|_| child_path.clone()));
                match target {
                    Some(_) if has_stayed(child.id) => continue,
                    Some(target) => lines.insert(format!("R {child_path} {target}")),
                    None => lines.insert(format!("- {child_path}")),
                };
                renamed.push(child.id);
                is_modified = true;
            }
            for (child_path, child) in later.children(new_path) {
                if !(has_stayed(child.id) && self.path_of(child.id).is_some()) {
                    created.push((child.id, join(&path, split(child_path).1)));
                    is_modified = true;
                }
            }
            lines.extend(is_modified.then(|| format!("M {path}")));
        }
        lines.extend(
            created.iter().filter(|(id, _)| !renamed.contains(id)).map(|(_, path)| format!("+ {path}")),
        );
        lines
    }
}
