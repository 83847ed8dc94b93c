//! What inodes were in snapshots.
//!
//! Apache stores an inode's present, and diffs that each undo one step. A snapshot sees the first diff whose id is
//! not below its own, or else the present. Here the diffs become steps that lead from the oldest version forward.

use std::io::{Read, Seek};
use std::sync::Arc;

use ahash::HashMap;
use prost::Message;
use staddle_proto::Block;

use super::attributes::{Attributes, Decoder};
use super::messages::{self, DIRECTORY, FILE};
use super::sections::Sections;
use super::tree::{self, Body, Link, Tree};
use super::{Outcome, damaged};

/// Apache gives it to a block that it deletes, and may leave that block at the end of a diff's list.
const DELETED_BLOCK_LENGTH: u64 = i64::MAX as u64;

/// An inode as the snapshots up to `snapshot` see it, unless they see an older one.
pub struct Past {
    pub snapshot: i32,
    pub attributes: Attributes,
    /// How a directory's next version differs.
    pub removed: Vec<Link>,
    pub added: Vec<Link>,
    pub length: u64,
    /// `None` for the file's present ones. They may hold more than `length`.
    pub blocks: Option<Arc<[Block]>>,
}

#[derive(Default)]
struct Diff {
    snapshot: i32,
    /// `None` if they are those of the next version, as with the blocks.
    attributes: Option<Attributes>,
    created: Vec<Vec<u8>>,
    deleted: Vec<Link>,
    length: u64,
    blocks: Option<Box<[Block]>>,
}

/// One inode's diffs, newest first, while their records come.
#[derive(Default)]
struct Run {
    node: u32,
    diffs: Vec<Diff>,
    diffs_due: u32,
    names_due: u32,
}

pub fn read(
    sections: &mut Sections<impl Read + Seek>,
    tree: &mut Tree,
    decoder: &mut Decoder,
) -> Outcome<()> {
    let mut open: Option<Run> = None;
    sections.read("SNAPSHOT_DIFF", |record| {
        match &mut open {
            Some(run) => run.take(record, tree, decoder)?,
            None => open = Some(Run::start(&Message::decode(record)?, tree)?),
        }
        let done = open.take_if(|run| run.diffs_due == 0 && run.names_due == 0);
        done.map_or(Ok(()), |run| run.finish(tree))
    })?;
    if open.is_some() { damaged("its last snapshot diffs are missing") } else { Ok(()) }
}

impl Run {
    fn start(header: &messages::Diffs, tree: &Tree) -> Outcome<Self> {
        let node = tree.position(header.inode)?;
        match (header.kind, &tree.node(node).body) {
            (FILE, Body::File(_)) | (DIRECTORY, Body::Directory(_)) if !tree.pasts.contains_key(&node) => {
                Ok(Self { node, diffs_due: header.count, ..Self::default() })
            }
            _ => damaged(format!("inode {} has diffs that cannot be its own", header.inode)),
        }
    }

    fn take(&mut self, record: &[u8], tree: &Tree, decoder: &mut Decoder) -> Outcome<()> {
        if let (1.., Some(last)) = (self.names_due, self.diffs.last_mut()) {
            self.names_due -= 1;
            last.created.push(messages::Created::decode(record)?.name);
            return Ok(());
        }
        self.diffs_due -= 1;
        if let Body::File(_) = tree.node(self.node).body {
            let messages::FileDiff { snapshot, length, copy, blocks } = Message::decode(record)?;
            let attributes = copy.map(|copy| decoder.file(&copy)).transpose()?;
            let kept = blocks.iter().take_while(|block| block.length != DELETED_BLOCK_LENGTH).count();
            let blocks = (!blocks.is_empty()).then(|| tree::blocks(&blocks[..kept])).transpose()?;
            self.diffs.push(Diff { snapshot, attributes, length, blocks, ..Diff::default() });
            return Ok(());
        }
        let diff = messages::DirectoryDiff::decode(record)?;
        let attributes = if diff.is_top {
            let place = tree.snapshots.binary_search_by_key(&diff.snapshot, |it| it.id as i32);
            place.ok().map(|place| tree.snapshots[place].attributes.clone())
        } else {
            diff.copy.map(|copy| decoder.directory(tree.node(self.node).id.0, &copy)).transpose()?
        };
        let deleted = tree.links(&diff.deleted_inodes, &diff.deleted_references)?;
        self.diffs.push(Diff { snapshot: diff.snapshot, attributes, deleted, ..Diff::default() });
        self.names_due = diff.created_count;
        Ok(())
    }

    fn finish(self, tree: &mut Tree) -> Outcome<()> {
        let node = tree.node(self.node);
        let (mut children, mut stored) = (HashMap::default(), HashMap::default());
        match &node.body {
            Body::Directory(links) => children.extend(links.iter().map(|&link| (tree.name(link), link))),
            Body::File(blocks) => stored.extend(blocks.iter().map(|&block| (block.id, block))),
        }
        let (mut attributes, mut blocks, mut pasts) = (node.attributes.clone(), None, Vec::new());
        for diff in self.diffs {
            attributes = diff.attributes.unwrap_or(attributes);
            if let Some(own) = &diff.blocks {
                // Hadoop 2 leaves an appended block's old stamp and length in older lists.
                blocks = Some(own.iter().map(|&it| *stored.entry(it.id).or_insert(it)).collect());
            }
            let mut added: Vec<_> =
                diff.created.iter().filter_map(|name| children.remove(&name[..])).collect();
            for &link in &diff.deleted {
                added.extend(children.insert(tree.name(link), link));
            }
            pasts.push(Past {
                snapshot: diff.snapshot,
                attributes: attributes.clone(),
                removed: diff.deleted,
                added,
                length: diff.length,
                blocks: Option::clone(&blocks),
            });
        }
        pasts.reverse();
        let mut oldest: Vec<_> = children.into_values().collect();
        oldest.sort_by_key(|&link| (link.node, tree.name(link)));
        if let Body::Directory(links) = &mut tree.nodes[self.node as usize].body {
            *links = oldest.into();
        }
        tree.pasts.insert(self.node, pasts);
        Ok(())
    }
}
