//! Writes images in Apache's format, for tests and as seeds for fuzzing.

use std::collections::BTreeMap;
use std::io::Write;

use prost::Message;
use rand::prelude::*;
use staddle_namenode::namespace::ROOT_ID;

use super::messages::{self as wire, DIRECTORY, FILE};
use super::sections::MAGIC;

pub(super) const ROOT: u64 = ROOT_ID.0;
/// `/a` and `/b`. `/c` has no snapshots.
const TOPS: [u64; 2] = [ROOT + 1, ROOT + 2];
const STRINGS: [&str; 4] =
    ["hdfs", "hdfs.crypto.encryption.zone", "hdfs.crypto.file.encryption.info", "hdfs.erasurecoding.policy"];
const OWNED_BY_HDFS: u64 = 1 << 40 | 1 << 16;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Item {
    pub parent: u64,
    pub name: String,
    pub mode: u16,
    /// Ids and lengths. `None` for a directory.
    pub blocks: Option<Vec<(u64, u64)>>,
}

pub(super) type World = BTreeMap<u64, Item>;

/// The whole tree at each snapshot, whose id is its position, and last the present.
pub(super) struct History {
    pub worlds: Vec<World>,
    pub tops: Vec<u64>,
}

/// The image of a random history of renames and snapshots. `codec` is empty, or the class of Hadoop's default one.
pub fn random_image(seed: u64, codec: &str) -> Vec<u8> {
    History::random(seed).image().bytes(codec)
}

/// Each section's bytes.
#[derive(Clone, Default)]
pub(super) struct Image(pub BTreeMap<&'static str, Vec<u8>>);

impl Image {
    pub fn add(&mut self, section: &'static str, record: impl Message) {
        self.0.entry(section).or_default().extend(record.encode_length_delimited_to_vec());
    }

    pub fn new(inodes: Vec<wire::Inode>) -> Self {
        let mut image = Self::default();
        let (last_block_id, last_stamp) = (1 << 30, 5_000);
        image.add("NS_INFO", wire::NameSystem { last_block_id, last_stamp, ..Default::default() });
        image.add("STRING_TABLE", wire::Strings { count: STRINGS.len() as u32, mask_bits: 0 });
        (1..)
            .zip(STRINGS)
            .for_each(|(id, text)| image.add("STRING_TABLE", wire::StringEntry { id, text: text.into() }));
        image.add("INODE", wire::Inodes { last_id: 1 << 20, count: inodes.len() as u64 });
        inodes.into_iter().for_each(|inode| image.add("INODE", inode));
        image
    }

    pub fn bytes(&self, codec: &str) -> Vec<u8> {
        let (mut bytes, mut sections) = (MAGIC.to_vec(), Vec::new());
        for (name, plain) in &self.0 {
            let offset = bytes.len() as u64;
            if codec.is_empty() {
                bytes.extend(plain);
            } else {
                flate2::write::ZlibEncoder::new(&mut bytes, Default::default()).write_all(plain).unwrap();
            }
            sections.push(wire::Section {
                name: (*name).into(),
                offset,
                length: bytes.len() as u64 - offset,
            });
        }
        let summary = wire::Summary { disk_version: 1, layout_version: -63, codec: codec.into(), sections };
        let summary = summary.encode_length_delimited_to_vec();
        [&bytes[..], &summary, &(summary.len() as u32).to_be_bytes()].concat()
    }
}

/// A block has the length that it has last.
pub(super) fn inode(id: u64, item: &Item, lengths: &BTreeMap<u64, u64>) -> wire::Inode {
    let (permission, name) = (OWNED_BY_HDFS | u64::from(item.mode), item.name.clone().into());
    let Some(blocks) = &item.blocks else {
        let directory = wire::Directory { permission, name_quota: -1, space_quota: -1, ..Default::default() };
        return wire::Inode { kind: DIRECTORY, id, name, file: None, directory: Some(directory) };
    };
    let block = |&(id, length): &(u64, u64)| wire::Block {
        id,
        stamp: 7,
        length: *lengths.get(&id).unwrap_or(&length),
    };
    let (blocks, replication) = (blocks.iter().map(block).collect(), 1 + u32::from(item.mode % 3));
    let file = wire::File { permission, replication, blocks, ..Default::default() };
    wire::Inode { kind: FILE, id, name, file: Some(file), directory: None }
}

pub(super) fn children(world: &World, id: u64) -> BTreeMap<&str, u64> {
    world.iter().filter(|(_, item)| item.parent == id).map(|(&id, item)| (&*item.name, id)).collect()
}

fn is_within(world: &World, id: u64, top: u64) -> bool {
    std::iter::successors(Some(id), |id| Some(world.get(id)?.parent)).any(|id| id == top)
}

impl History {
    pub fn random(seed: u64) -> Self {
        let mut dice = StdRng::seed_from_u64(seed);
        let fixed = (ROOT + 1..)
            .zip(["a", "b", "c"])
            .map(|(id, name)| (id, Item { parent: ROOT, name: name.into(), ..Item::default() }));
        let mut world: World = fixed.chain([(ROOT, Item::default())]).collect();
        let (mut worlds, mut tops) = (Vec::new(), Vec::new());
        for new in ROOT + 4..ROOT + 150 {
            let directories = world.iter().filter(|(id, item)| **id != ROOT && item.blocks.is_none());
            let (parent, name) =
                (*directories.choose(&mut dice).unwrap().0, dice.random_range(0..6).to_string());
            let is_free = !children(&world, parent).contains_key(&*name);
            let old = world.range(ROOT + 4..).choose(&mut dice).map(|(&id, item)| (id, item.clone()));
            match (dice.random_range(0..16), old) {
                (0..5, _) if is_free => {
                    let blocks = dice.random_bool(0.5).then(|| vec![(new, 10)]);
                    world.insert(new, Item { parent, name, mode: 0, blocks });
                }
                (5..9, Some((id, item))) if is_free && !is_within(&world, parent, id) => {
                    world.insert(id, Item { parent, name, ..item });
                }
                (9, Some((id, _))) => {
                    let before = world.clone();
                    world.retain(|&other, _| !is_within(&before, other, id));
                }
                (10..14, Some((id, mut item))) => {
                    // A snapshot that has a block in the middle of a file could not see it grow.
                    let count = |item: &Item| item.blocks.as_ref().map(Vec::len);
                    let may_grow =
                        worlds.iter().all(|old: &World| old.get(&id).and_then(count) <= count(&item));
                    match (dice.random_range(0..4), &mut item.blocks) {
                        (0, Some(blocks)) => blocks.push((new, 5)),
                        (1, Some(blocks)) if may_grow => {
                            blocks.iter_mut().rev().take(1).for_each(|last| last.1 += 3)
                        }
                        (2, Some(blocks)) => blocks.truncate(blocks.len() / 2),
                        _ => item.mode = dice.random_range(0..0o777),
                    }
                    world.insert(id, item);
                }
                (14.., _) => {
                    tops.push(*TOPS.choose(&mut dice).unwrap());
                    worlds.push(world.clone());
                }
                _ => {}
            }
        }
        worlds.push(world);
        Self { worlds, tops }
    }

    pub fn image(&self) -> Image {
        let last: World = self.worlds.iter().flatten().map(|(&id, item)| (id, item.clone())).collect();
        let blocks = self.worlds.iter().flatten().flat_map(|(_, item)| item.blocks.iter().flatten().copied());
        let lengths = blocks.collect();
        let mut image = Image::new(last.iter().map(|(&id, item)| inode(id, item, &lengths)).collect());
        let mut references = 0..;
        let mut refer = |image: &mut Image, (name, inode): (&str, u64)| {
            image.add(
                "INODE_REFERENCE",
                wire::Reference { inode, name: name.into(), destination_snapshot: None },
            );
            references.next().unwrap()
        };
        let count = self.tops.len() as u32;
        image.add("SNAPSHOT", wire::Snapshots { next_id: count, directories: TOPS.into(), count });
        for ((id, top), world) in (0..).zip(&self.tops).zip(&self.worlds) {
            let top = inode(*top, &Item { name: format!("s{id}"), ..world[top].clone() }, &lengths);
            image.add("SNAPSHOT", wire::Snapshot { id, top: Some(top) });
        }
        for (&id, item) in &last {
            let lives: Vec<_> =
                (0..).zip(&self.worlds).filter(|(_, world)| world.contains_key(&id)).collect();
            let kind = if item.blocks.is_some() { FILE } else { DIRECTORY };
            if kind == DIRECTORY {
                let present = children(lives[lives.len() - 1].1, id);
                let references = present.into_iter().map(|child| refer(&mut image, child)).collect();
                image.add("INODE_DIR", wire::Children { parent: id, inodes: Vec::new(), references });
            }
            let differ =
                |old: &World, new: &World| old[&id] != new[&id] || children(old, id) != children(new, id);
            let steps: Vec<_> = lives.windows(2).filter(|pair| differ(pair[0].1, pair[1].1)).rev().collect();
            image.add("SNAPSHOT_DIFF", wire::Diffs { kind, inode: id, count: steps.len() as u32 });
            for pair in steps {
                let ((snapshot, old), new) = (pair[0], pair[1].1);
                let wire::Inode { file, directory: copy, .. } = inode(id, &old[&id], &lengths);
                if let Some(file) = file {
                    let length = old[&id].blocks.iter().flatten().map(|block| block.1).sum();
                    let blocks = file.blocks.clone();
                    image.add("SNAPSHOT_DIFF", wire::FileDiff { snapshot, length, copy: Some(file), blocks });
                    continue;
                }
                let only_in = |one, other| {
                    let other = children(other, id);
                    children(one, id).into_iter().filter(move |(name, id)| other.get(name) != Some(id))
                };
                let deleted_references = only_in(old, new).map(|child| refer(&mut image, child)).collect();
                let created_count = only_in(new, old).count() as u32;
                let diff = wire::DirectoryDiff {
                    snapshot,
                    copy,
                    created_count,
                    deleted_references,
                    ..Default::default()
                };
                image.add("SNAPSHOT_DIFF", diff);
                only_in(new, old)
                    .for_each(|(name, _)| image.add("SNAPSHOT_DIFF", wire::Created { name: name.into() }));
            }
        }
        image
    }
}
