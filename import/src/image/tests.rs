//! Images written here, for what a real Apache HDFS does not make on request. tests/clients has real ones.

use std::collections::BTreeMap;
use std::io::Cursor;

use rand::prelude::*;
use staddle_namenode::edits::{Edit, Record, Scene};
use staddle_namenode::namespace::{BlockCatalog, Inode};
use staddle_proto::{BlockId, GenStamp, InodeId};

use super::messages::{self as wire, SYMLINK};
use super::samples::{History, Image, Item, ROOT, World, children, inode};
use super::sections::MAGIC;
use super::*;

impl Image {
    /// The root, with these children.
    fn flat(children: Vec<wire::Inode>) -> Self {
        let inodes = children.iter().map(|child| child.id).collect();
        let mut image = Self::new([vec![inode(ROOT, &Item::default(), &BTreeMap::new())], children].concat());
        image.add("INODE_DIR", wire::Children { parent: ROOT, inodes, references: Vec::new() });
        image.add("SNAPSHOT", wire::Snapshots::default());
        image
    }

    fn convert(&self) -> Outcome<Converted> {
        convert(Cursor::new(self.bytes("")))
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
