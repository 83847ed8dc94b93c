//! Images written here, for what a real Apache HDFS does not make on request. tests/clients has real ones.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use rand::prelude::*;
use staddle_namenode::edits::{Edit, Record, Scene};
use staddle_namenode::namespace::{BlockCatalog, Inode, ROOT_ID};
use staddle_proto::{BlockId, GenStamp, InodeId};

use super::messages::{self as wire, DIRECTORY, FILE, SYMLINK};
use super::sections::MAGIC;
use super::*;

const ROOT: u64 = ROOT_ID.0;
/// `/a` and `/b`. `/c` has no snapshots.
const TOPS: [u64; 2] = [ROOT + 1, ROOT + 2];
const STRINGS: [&str; 4] =
    ["hdfs", "hdfs.crypto.encryption.zone", "hdfs.crypto.file.encryption.info", "hdfs.erasurecoding.policy"];
const OWNED_BY_HDFS: u64 = 1 << 40 | 1 << 16;

#[derive(Clone, Default, PartialEq)]
struct Item {
    parent: u64,
    name: String,
    mode: u16,
    /// Ids and lengths. `None` for a directory.
    blocks: Option<Vec<(u64, u64)>>,
}

type World = BTreeMap<u64, Item>;

/// The whole tree at each snapshot, whose id is its position, and last the present.
struct History {
    worlds: Vec<World>,
    tops: Vec<u64>,
}

/// Each section's bytes.
#[derive(Clone, Default)]
struct Image(BTreeMap<&'static str, Vec<u8>>);

impl Image {
    fn add(&mut self, section: &'static str, record: impl Message) {
        self.0.entry(section).or_default().extend(record.encode_length_delimited_to_vec());
    }

    fn new(inodes: Vec<wire::Inode>) -> Self {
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

    /// The root, with these children.
    fn flat(children: Vec<wire::Inode>) -> Self {
        let inodes = children.iter().map(|child| child.id).collect();
        let mut image = Self::new([vec![inode(ROOT, &Item::default(), &BTreeMap::new())], children].concat());
        image.add("INODE_DIR", wire::Children { parent: ROOT, inodes, references: Vec::new() });
        image.add("SNAPSHOT", wire::Snapshots::default());
        image
    }

    fn bytes(&self, codec: &str) -> Vec<u8> {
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

    fn convert(&self) -> Outcome<Converted> {
        convert(Cursor::new(self.bytes("")))
    }
}

/// A block has the length that it has last.
fn inode(id: u64, item: &Item, lengths: &BTreeMap<u64, u64>) -> wire::Inode {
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

fn children(world: &World, id: u64) -> BTreeMap<&str, u64> {
    world.iter().filter(|(_, item)| item.parent == id).map(|(&id, item)| (&*item.name, id)).collect()
}

fn is_within(world: &World, id: u64, top: u64) -> bool {
    std::iter::successors(Some(id), |id| Some(world.get(id)?.parent)).any(|id| id == top)
}

impl History {
    fn random(seed: u64) -> Self {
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

    fn image(&self) -> Image {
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

fn assert_shows(inode: Inode<'_>, world: &World) {
    let (id, path) = (inode.id().0, inode.path());
    let extents = inode.extents().map(|(_, info, length)| (info.block.id.0, length)).collect();
    let blocks = (!inode.is_directory()).then_some(extents);
    assert_eq!((inode.profile().mode, &blocks), (world[&id].mode, &world[&id].blocks), "{path}");
    if inode.is_directory() {
        let found = inode.children_after(b"").map(|it| (str::from_utf8(it.name()).unwrap(), it.id().0));
        assert_eq!(found.collect::<BTreeMap<_, _>>(), children(world, id), "{path}");
        assert_eq!(inode.child_count(), children(world, id).len(), "{path}");
        inode.children_after(b"").for_each(|child| assert_shows(child, world));
    }
}

#[test]
fn every_snapshot_shows_its_moment_and_frees_what_only_it_holds() {
    for seed in 0..100 {
        println!("seed {seed}");
        let history @ History { worlds, tops } = &History::random(seed);
        let bytes =
            history.image().bytes(["", "org.apache.hadoop.io.compress.DefaultCodec"][seed as usize % 2]);
        let (mut namespace, present) = (convert(Cursor::new(bytes)).unwrap().namespace, &worlds[tops.len()]);
        let mut left: Vec<_> =
            (0..tops.len()).map(|id| (InodeId(tops[id]), format!("s{id}"), &worlds[id])).collect();
        left.shuffle(&mut StdRng::seed_from_u64(seed));
        loop {
            assert_shows(namespace.root(), present);
            for (top, name, world) in &left {
                assert_shows(namespace.find(*top).unwrap().snapshot(name.as_bytes()).unwrap(), world);
            }
            let Some((directory, name, _)) = left.pop() else { break };
            let edit = Edit::DeleteSnapshot { directory, name: &name };
            namespace.apply(&Record { time: 0, call: None, edit, scene: Scene::default() });
            namespace.reclaim(usize::MAX);
        }
        let blocks = present.values().flat_map(|item| item.blocks.iter().flatten());
        assert_eq!(
            (namespace.inode_count(), namespace.block_count()),
            (present.len(), blocks.clone().count())
        );
        let (tally, length) = (namespace.root().tally(), blocks.map(|block| block.1).sum());
        assert_eq!((tally.total(), tally.current.length), (tally.current, length));
        assert_eq!(namespace.side_counts()[2], 0);
    }
}

#[test]
fn no_damage_panics() {
    let mut dice = StdRng::seed_from_u64(1);
    let (mut refused, mut accepted) = (0, 0);
    for seed in 0..20 {
        let intact = History::random(seed).image().bytes("");
        for _ in 0..100 {
            let mut bytes = intact.clone();
            for _ in 0..dice.random_range(1..3) {
                *bytes.choose_mut(&mut dice).unwrap() ^= 1 << dice.random_range(0..8);
            }
            *if convert(Cursor::new(bytes)).is_ok() { &mut accepted } else { &mut refused } += 1;
        }
        for _ in 0..20 {
            let outcome = convert(Cursor::new(&intact[..dice.random_range(MAGIC.len()..intact.len())]));
            assert!(matches!(outcome, Err(ImageError::Damaged(_) | ImageError::Foreign(_))));
        }
    }
    assert!(refused > 100 && accepted > 100, "{refused} refused, {accepted} accepted");
}

fn file(number: u64, name: &str, blocks: &[(u64, u64)]) -> wire::Inode {
    let item = Item { name: name.into(), blocks: Some(blocks.into()), ..Item::default() };
    inode(ROOT + number, &item, &BTreeMap::new())
}

#[test]
fn new_ids_pass_over_random_ones() {
    let (negative, next) = (-7i64 as u64, (1 << 30) + 1);
    let image = Image::flat(vec![file(1, "old", &[(negative, 1), (next, 1), (1 << 62, 1)])]);
    let namespace = image.convert().unwrap().namespace;
    assert!(namespace.find_block(BlockId(negative)).is_some());
    assert_eq!((namespace.next_block_id(), namespace.last_stamp()), (BlockId(next + 1), GenStamp(5_000)));
    assert_eq!(namespace.last_inode_id(), InodeId(1 << 20));
}

#[test]
fn all_that_staddle_lacks_is_named_at_once() {
    let xattr = |packed| Some(wire::XAttrs { entries: vec![wire::XAttr { name: packed, value: vec![1] }] });
    let directory = |number, name: &str, packed| {
        let mut inode =
            inode(ROOT + number, &Item { name: name.into(), ..Item::default() }, &BTreeMap::new());
        inode.directory.as_mut().unwrap().xattrs = xattr(packed);
        inode
    };
    let (raw, system, long) = (1 << 5, 3 << 30, "n".repeat(256));
    let (mut secret, mut striped) = (file(3, "secret", &[]), file(4, "striped", &[]));
    secret.file.as_mut().unwrap().xattrs = xattr(raw | 3 << 6);
    striped.file.as_mut().unwrap().erasure_coding_policy = Some(1);
    let image = Image::flat(vec![
        directory(1, "zone", raw | 2 << 6),
        directory(2, "coded", system | 4 << 6),
        secret,
        striped,
        wire::Inode { kind: SYMLINK, ..file(5, "link", &[]) },
        file(6, &long, &[]),
        file(7, "twice", &[(1, 1), (1, 1)]),
    ]);
    let Err(ImageError::Lacking(findings)) = image.convert() else { panic!("it was not refused") };
    let expected = [
        (Trouble::ErasureCodingPolicy, "coded"),
        (Trouble::ErasureCodedFile, "striped"),
        (Trouble::EncryptionZone, "zone"),
        (Trouble::EncryptedFile, "secret"),
        (Trouble::Symlink, "link"),
        (Trouble::Name, &long),
        (Trouble::Tangle, "twice"),
    ];
    assert_eq!(
        findings,
        expected.map(|(trouble, name)| Finding { trouble, count: 1, paths: vec![format!("/{name}")] })
    );
}

#[test]
fn what_holds_no_data_is_left_out_with_a_note() {
    let mut image = Image::flat(Vec::new());
    image.add("SECRET_MANAGER", wire::Secrets { tokens: 2 });
    image.add("CACHE_MANAGER", wire::Caches { pools: 1, directives: 1 });
    for path in ["owner", "/hot"] {
        image.add("CACHE_MANAGER", wire::CacheDirective { path: path.into() });
    }
    let expected = [
        "2 delegation tokens are left out",
        r#"1 cache pools and 1 cache directives are left out: ["/hot"]"#,
    ];
    assert_eq!(image.convert().unwrap().notes, expected);
}

#[test]
fn a_declared_length_is_not_believed() {
    let mut image = Image::flat(Vec::new());
    for (length, expected) in
        [(1 << 26, "its last record is cut short"), (1 << 40, "a record claims 1099511627776 bytes")]
    {
        let section = image.0.entry("INODE_REFERENCE").insert_entry(Vec::new());
        prost::encode_length_delimiter(length, section.into_mut()).unwrap();
        let error = image.convert().err().unwrap().to_string();
        assert_eq!(error, format!("the image is damaged: in section INODE_REFERENCE, {expected}"));
    }
    let error = convert(Cursor::new(image.bytes("com.hadoop.compression.lzo.LzoCodec"))).err().unwrap();
    assert!(error.to_string().contains("LzoCodec\": save the namespace again"), "{error}");
}
