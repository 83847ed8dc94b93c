//! Apache's namespace as its image has it. Inodes are known by their positions here.

use std::io::{Read, Seek};

use ahash::{HashMap, HashSet};
use prost::Message;
use staddle_namenode::namespace::builder::Counters;
use staddle_namenode::namespace::{MAX_BLOCK_BYTES, ROOT_ID};
use staddle_proto::{Block, BlockId, GenStamp, InodeId};

use super::attributes::{Attributes, Decoder};
use super::diffs::{self, Past};
use super::messages::{self, DIRECTORY, FILE, SYMLINK};
use super::sections::Sections;
use super::{Outcome, damaged};

/// Leaves a counter room to go on.
const MAX_COUNTER: u64 = 1 << 62;
const MAX_SNAPSHOT_ID: u32 = i32::MAX as u32 - 1;
const OWN_NAME: u32 = u32::MAX;

pub struct Node {
    pub id: InodeId,
    name: Box<[u8]>,
    pub attributes: Attributes,
    pub body: Body,
}

pub enum Body {
    /// Once the diffs are read, the children of its oldest version.
    Directory(Box<[Link]>),
    File(Box<[Block]>),
}

/// A child under its own name, or under the one that it had before a rename.
#[derive(Clone, Copy)]
pub struct Link {
    pub node: u32,
    old_name: u32,
}

pub struct Snapshot {
    pub id: u32,
    pub directory: u32,
    pub name: String,
    pub attributes: Attributes,
}

#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Node>,
    pub root: u32,
    positions: HashMap<u64, u32>,
    references: Vec<Link>,
    old_names: Vec<Box<[u8]>>,
    /// The clients that have files open.
    pub writers: HashMap<u32, String>,
    /// By id.
    pub snapshots: Vec<Snapshot>,
    pub snapshottable: Vec<u32>,
    /// Each oldest first.
    pub pasts: HashMap<u32, Vec<Past>>,
    pub counters: Counters,
}

impl Tree {
    pub fn read(sections: &mut Sections<impl Read + Seek>, info: &messages::NameSystem) -> Outcome<Self> {
        let (mut tree, mut decoder) = (Self::default(), Decoder::read(sections)?);
        let count = |header: &messages::Inodes| header.count;
        let inodes = sections
            .read_counted("INODE", count, |_, it| tree.add_node(Message::decode(it)?, &mut decoder))?;
        tree.root = tree.directory(ROOT_ID.0)?;
        sections.read("INODE_REFERENCE", |record| tree.add_reference(Message::decode(record)?))?;
        sections.read("INODE_DIR", |record| tree.add_children(&Message::decode(record)?))?;
        let next_snapshot = tree.read_snapshots(sections, &mut decoder)?;
        diffs::read(sections, &mut tree, &mut decoder)?;
        tree.counters = Counters {
            inode: InodeId(counter(inodes.last_id)?),
            block: BlockId(counter(info.last_block_id)?),
            stamp: GenStamp(counter(info.last_stamp.max(info.last_legacy_stamp))?),
            next_snapshot,
        };
        Ok(tree)
    }

    pub fn node(&self, position: u32) -> &Node {
        &self.nodes[position as usize]
    }

    pub fn name(&self, link: Link) -> &[u8] {
        self.old_names.get(link.old_name as usize).unwrap_or(&self.node(link.node).name)
    }

    pub fn position(&self, id: u64) -> Outcome<u32> {
        self.positions.get(&id).copied().map_or_else(|| damaged(format!("there is no inode {id}")), Ok)
    }

    pub fn links(&self, inodes: &[u64], references: &[u32]) -> Outcome<Vec<Link>> {
        let own = inodes.iter().map(|&id| Ok(Link { node: self.position(id)?, old_name: OWN_NAME }));
        let referred = references.iter().map(|&number| match self.references.get(number as usize) {
            Some(&link) => Ok(link),
            None => damaged(format!("there is no reference {number}")),
        });
        own.chain(referred).collect()
    }

    fn directory(&self, id: u64) -> Outcome<u32> {
        let position = self.position(id)?;
        match self.node(position).body {
            Body::Directory(_) => Ok(position),
            Body::File(_) => damaged(format!("inode {id} is not a directory")),
        }
    }

    fn add_node(&mut self, inode: messages::Inode, decoder: &mut Decoder) -> Outcome<()> {
        let messages::Inode { kind, id, name, file, directory } = inode;
        let position = self.nodes.len() as u32;
        if position == u32::MAX || self.positions.insert(counter(id)?, position).is_some() {
            return damaged(format!("inode {id} is there twice"));
        }
        let (attributes, body) = match (kind, file, directory) {
            (FILE, Some(file), _) => {
                let (attributes, blocks) = (decoder.file(&file)?, blocks(&file.blocks)?);
                self.writers.extend(file.writer.map(|writer| (position, writer.client)));
                (attributes, Body::File(blocks))
            }
            (DIRECTORY, _, Some(directory)) => {
                (decoder.directory(id, &directory)?, Body::Directory([].into()))
            }
            (SYMLINK, ..) => (decoder.symlink(), Body::File([].into())),
            _ => return damaged(format!("inode {id} is of no kind")),
        };
        self.nodes.push(Node { id: InodeId(id), name: name.into(), attributes, body });
        Ok(())
    }

    fn add_reference(&mut self, reference: messages::Reference) -> Outcome<()> {
        let mut link = Link { node: self.position(reference.inode)?, old_name: OWN_NAME };
        if reference.destination_snapshot.is_none() {
            link.old_name = self.old_names.len() as u32;
            self.old_names.push(reference.name.into());
        }
        self.references.push(link);
        Ok(())
    }

    fn add_children(&mut self, entry: &messages::Children) -> Outcome<()> {
        let (parent, links) = (self.directory(entry.parent)?, self.links(&entry.inodes, &entry.references)?);
        let is_distinct =
            links.iter().map(|&link| self.name(link)).collect::<HashSet<_>>().len() == links.len();
        match &mut self.nodes[parent as usize].body {
            Body::Directory(children) if children.is_empty() && is_distinct => *children = links.into(),
            _ => return damaged(format!("directory {} has a child twice", entry.parent)),
        }
        Ok(())
    }

    /// Returns the id of the next snapshot.
    fn read_snapshots(
        &mut self,
        sections: &mut Sections<impl Read + Seek>,
        decoder: &mut Decoder,
    ) -> Outcome<u32> {
        let count = |header: &messages::Snapshots| header.count.into();
        let header = sections.read_counted("SNAPSHOT", count, |_, record| {
            let messages::Snapshot { id, top } = Message::decode(record)?;
            let Some(messages::Inode { id: inode, name, directory: Some(top), .. }) = top else {
                return damaged(format!("snapshot {id} has no directory"));
            };
            let name = String::from_utf8(name).ok().filter(|name| !name.is_empty() && !name.contains('/'));
            let Some(name) = name else { return damaged(format!("snapshot {id} has no usable name")) };
            let (directory, attributes) = (self.directory(inode)?, decoder.directory(inode, &top)?);
            self.snapshots.push(Snapshot { id, directory, name, attributes });
            Ok(())
        })?;
        self.snapshottable =
            header.directories.iter().map(|&id| self.directory(id)).collect::<Outcome<_>>()?;
        self.snapshots.sort_by_key(|snapshot| snapshot.id);
        let ids = || self.snapshots.iter().map(|snapshot| snapshot.id);
        if !ids().is_sorted_by(|one, next| one < next)
            || ids().chain([header.next_id]).any(|id| id > MAX_SNAPSHOT_ID)
        {
            return damaged("a snapshot's id is used twice, or is too high");
        }
        Ok(header.next_id)
    }
}

pub fn blocks(blocks: &[messages::Block]) -> Outcome<Box<[Block]>> {
    let convert = |&messages::Block { id, stamp, length }: &messages::Block| match length {
        0..=MAX_BLOCK_BYTES => Ok(Block { id: BlockId(id), stamp: GenStamp(counter(stamp)?), length }),
        _ => damaged(format!("blk_{} has {length} bytes, and a block must stay under 1 TiB", id as i64)),
    };
    blocks.iter().map(convert).collect()
}

fn counter(number: u64) -> Outcome<u64> {
    if number < MAX_COUNTER { Ok(number) } else { damaged(format!("the id or stamp {number} is too high")) }
}
