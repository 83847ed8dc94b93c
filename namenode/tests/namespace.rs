//! The operations, run with no socket or journal: against a plain model, a follower and images.

mod leases;
mod snapshots;
mod tokens;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rand::prelude::*;
use staddle_config::{BlockSettings, Config, NameNodeSettings};
use staddle_namenode::edits::{CallKey, Edit, Record};
use staddle_namenode::image::{self, ImageError};
use staddle_namenode::ledger::Ledger;
use staddle_namenode::namespace::{BlockCatalog, Namespace, ROOT_ID, Walk};
use staddle_namenode::ops::{
    Failure, Fault, FileRef, NewFile, Outcome, RenameOptions, Request, User, Writing,
};
use staddle_namenode::state::State;
use staddle_namenode::synthetic::{self, Workload};
use staddle_proto::{ClusterIdentity, Epoch, TxId};

struct Active {
    state: State,
    settings: Arc<NameNodeSettings>,
    journal: RefCell<Vec<Vec<u8>>>,
    now: Duration,
    calls: u32,
}

impl Active {
    fn new(ledger: Ledger) -> Self {
        Self::with_directory_limits(ledger, "5000", "1000")
    }

    fn with_directory_limits(ledger: Ledger, items: &str, page: &str) -> Self {
        let pairs = [
            ("dfs.namenode.fs-limits.max-directory-items", items),
            ("dfs.ls.limit", page),
            ("dfs.namenode.snapshot.max.limit", "6"),
            ("dfs.namenode.snapshot.filesystem.limit", "7"),
        ];
        Self::with_settings(ledger, &pairs)
    }

    fn with_settings(ledger: Ledger, pairs: &[(&str, &str)]) -> Self {
        let config = Config::from_pairs(pairs.iter().copied());
        let settings = Arc::new(NameNodeSettings::from_config(&config).unwrap());
        let blocks = BlockSettings::from_config(&config).unwrap();
        let mut state =
            State::new(ledger, ClusterIdentity::default(), settings.clone(), blocks, Duration::ZERO);
        state.activate(Epoch(1), Duration::ZERO);
        Self { state, settings, journal: RefCell::default(), now: Duration::ZERO, calls: 0 }
    }

    fn as_user<T>(&mut self, name: &str, work: impl FnOnce(&mut Writing<'_>) -> T) -> T {
        self.calls += 1;
        let groups = if name == "hdfs" { "supergroup" } else { "staff" };
        let user = Arc::new(User::new(name, vec![groups.into()], &self.settings.permissions));
        let call = Some(CallKey { client: [1; 16], id: self.calls });
        let request = Request { call, ..Request::new(user) };
        let (start, before) = (self.state.ledger.txid.0, self.journal.borrow().len());
        let log = |record: &Record<'_>| {
            let mut journal = self.journal.borrow_mut();
            record.encode(journal.push_mut(Vec::new()));
            TxId(start + (journal.len() - before) as u64)
        };
        let time = 1_800_000_000_000 + i64::from(self.calls);
        work(&mut Writing {
            state: &mut self.state,
            request: &request,
            now: self.now,
            time,
            checked_tree: None,
            log: &log,
        })
    }

    fn run<T>(&mut self, work: impl FnOnce(&mut Writing<'_>) -> T) -> T {
        self.as_user("hdfs", work)
    }
}

fn new_file<'a>(path: &'a str, holder: &'a str, overwrite: bool) -> NewFile<'a> {
    let (mode, replication, block_size) = (0o644, 3, 1 << 20);
    NewFile {
        path,
        holder,
        mode: mode.into(),
        replication,
        block_size,
        create: true,
        overwrite,
        create_parent: true,
        ..NewFile::default()
    }
}

fn failure<T: std::fmt::Debug>(outcome: Outcome<T>) -> Failure {
    match outcome {
        Err(Fault::Failed(failure, _)) => failure,
        other => panic!("expected a failure, and got {other:?}"),
    }
}

/// Every inode by path: whether it is a directory, and all else about it.
fn dump(namespace: &Namespace) -> BTreeMap<String, (bool, String)> {
    let (mut inodes, mut walk) = (BTreeMap::new(), Walk::new(ROOT_ID));
    let mut visit = |inode: staddle_namenode::namespace::Inode<'_>| {
        assert_eq!(namespace.find(inode.id()).map(|found| found.path()), Some(inode.path()));
        let blocks: Vec<_> = inode.blocks().map(|(_, info)| info).collect();
        let profile = inode.profile();
        let owned = (profile.owner, profile.group, profile.mode, profile.replication);
        let details =
            format!("{:?}", (inode.id(), owned, inode.modified(), inode.accessed(), inode.writer(), blocks));
        assert_eq!(inodes.insert(inode.path(), (inode.is_directory(), details)), None);
        Ok::<_, ()>(())
    };
    while !walk.advance(namespace, &mut visit).unwrap() {}
    inodes
}

fn image_of(ledger: &Ledger) -> Vec<u8> {
    let mut bytes = Vec::new();
    image::encode(&ledger.freeze(), &mut bytes).unwrap();
    bytes
}

/// Paths, and whether each is a directory.
#[derive(Default)]
struct Model(BTreeMap<String, bool>);

impl Model {
    fn add(&mut self, path: &str, is_directory: bool) {
        self.0.extend(path.match_indices('/').map(|(at, _)| (path[..at.max(1)].into(), true)));
        self.0.insert(path.into(), is_directory);
    }

    fn take(&mut self, top: &str) -> Vec<(String, bool)> {
        let under = |path: &String, _: &mut bool| {
            path.strip_prefix(top).is_some_and(|it| it.is_empty() || it.starts_with('/'))
        };
        self.0.extract_if(.., under).collect()
    }

    fn rename(&mut self, from: &str, to: &str) {
        let moved = self.take(from);
        self.0.extend(moved.into_iter().map(|(path, kind)| (format!("{to}{}", &path[from.len()..]), kind)));
    }
}

/// Runs one random operation, and says whether it succeeded.
fn random_operation(active: &mut Active, model: &mut Model, rng: &mut StdRng) -> bool {
    let mut path = || -> String {
        (0..rng.random_range(1..4))
            .map(|_| *["/a", "/b", "/é", "/a-much-longer-name"].choose(rng).unwrap())
            .collect()
    };
    let (path, other) = (path(), path());
    let (user, flag) = (*["hdfs", "hdfs", "ann", "bob"].choose(rng).unwrap(), rng.random());
    let (choice, number): (u32, u32) = (rng.random_range(0..13), rng.random());
    active.as_user(user, |tx| match choice {
        0 | 1 => tx.mkdirs(&path, 0o777, flag).map(|()| model.add(&path, true)).is_ok(),
        2 | 3 => tx.create(&new_file(&path, user, flag)).map(|_| model.add(&path, false)).is_ok(),
        4 => tx.complete(FileRef { path: &path, id: None, holder: user }, None).is_ok(),
        5 => tx.delete(&path, flag) == Ok(true) && !model.take(&path).is_empty(),
        6 => {
            let name = &path[path.rfind('/').unwrap()..];
            let target =
                if model.0.get(&other) == Some(&true) { format!("{other}{name}") } else { other.clone() };
            (tx.rename(&path, &other) == Ok(true)).then(|| model.rename(&path, &target)).is_some()
        }
        7 => {
            let options = RenameOptions { overwrite: flag, to_trash: false };
            tx.rename2(&path, &other, options).map(|()| model.rename(&path, &other)).is_ok()
        }
        8 => tx.set_permission(&path, number | 0o500).is_ok(),
        9 => tx.set_owner(&path, flag.then_some("ann"), Some("staff")).is_ok(),
        10 => tx.set_times(&path, Some(i64::from(number as i32) << 31), flag.then_some(i64::MAX)).is_ok(),
        11 => tx.set_replication(&path, number % 5).is_ok(),
        _ => tx.append(&path, user, flag).is_ok(),
    })
}

#[test]
fn random_operations_agree_with_a_model_a_follower_and_an_image_taken_on_the_way() {
    for seed in 0..20 {
        let mut rng = StdRng::seed_from_u64(seed);
        let (mut active, mut model) = (Active::new(Workload::start()), Model::default());
        active.run(|tx| tx.set_permission("/", 0o777)).unwrap();
        model.add("/", true);
        let mut frozen = None;
        for step in 0..400 {
            let before = dump(active.state.namespace());
            if step == 200 {
                frozen = Some((active.state.ledger.freeze(), before.clone()));
            }
            let succeeded = random_operation(&mut active, &mut model, &mut rng);
            let after = dump(active.state.namespace());
            assert!(
                succeeded || before == after,
                "seed {seed}, step {step}: a failed operation changed something"
            );
            let shape: BTreeMap<_, _> =
                after.into_iter().map(|(path, (is_directory, _))| (path, is_directory)).collect();
            assert_eq!(shape, model.0, "seed {seed}, step {step}");
        }

        let (frozen, expected) = frozen.unwrap();
        let mut bytes = Vec::new();
        image::encode(&frozen, &mut bytes).unwrap();
        let restarted = Ledger::from(image::decode(&bytes).unwrap());
        assert_eq!(dump(&restarted.namespace), expected, "seed {seed}");
        for mut ledger in [restarted, Workload::start()] {
            for edit in &active.journal.borrow()[ledger.txid.0 as usize..] {
                synthetic::apply(&mut ledger, &Record::decode(&mut edit.as_slice()).unwrap());
            }
            assert_eq!(dump(&ledger.namespace), dump(active.state.namespace()), "seed {seed}");
        }
    }
}

#[test]
fn times_of_any_size_are_kept() {
    let mut active = Active::new(Workload::start());
    for time in [i64::MIN, -2, 0, 1 << 40, i64::MAX] {
        active.run(|tx| tx.set_times("/", Some(time), Some(!time))).unwrap();
        let root = active.state.namespace().root();
        assert_eq!((root.modified(), root.accessed()), (time, !time));
    }
}

#[test]
fn a_deleted_tree_is_gone_at_once_and_its_memory_is_used_again() {
    let mut ledger = Workload { files: 3_000, files_per_directory: 3_000 }.ledger();
    let (inodes, size) = (dump(&ledger.namespace), image_of(&ledger).len());
    assert_eq!((inodes.len(), ledger.namespace.complete_blocks()), (3_002, 3_000));
    let top = ledger.namespace.root().child(b"d0").unwrap();
    let (top, last) = (top.id(), top.children_after(b"").last().unwrap().id());
    synthetic::apply(
        &mut ledger,
        &Record { time: 0, call: None, edit: Edit::Delete { inode: top }, scene: Default::default() },
    );
    assert!(ledger.namespace.has_garbage() && ledger.namespace.find(last).is_none());

    // The image holds the garbage too, and the NameNode that loads it goes on freeing.
    let mut active = Active::new(image::decode(&image_of(&ledger)).unwrap().into());
    while active.state.namespace().has_garbage() {
        active.state.reclaim();
    }
    let namespace = active.state.namespace();
    assert_eq!((namespace.inode_count(), namespace.block_count(), namespace.complete_blocks()), (1, 0, 0));
    for number in 0..3_000 {
        let path = format!("/d0/{}", Workload::file_name(number));
        active.run(|tx| tx.create(&new_file(&path, "c", false))).unwrap();
        active.run(|tx| tx.complete(FileRef { path: &path, id: None, holder: "c" }, None)).unwrap();
    }
    assert!(image_of(&active.state.ledger).len() <= size);
}

#[test]
fn a_large_tree_is_checked_in_slices_before_an_ordinary_user_deletes_it() {
    let mut active = Active::new(Workload { files: 3_000, files_per_directory: 3_000 }.ledger());
    for path in ["/", "/d0"] {
        active.run(|tx| tx.set_permission(path, 0o777)).unwrap();
    }
    let top = active.state.namespace().root().child(b"d0").unwrap().id();
    assert_eq!(active.as_user("ann", |tx| tx.delete("/d0", true)), Err(Fault::UncheckedTree(top)));

    active.run(|tx| tx.mkdirs("/small/locked/inside", 0o755, true)).unwrap();
    active.run(|tx| tx.set_permission("/small", 0o777)).unwrap();
    assert_eq!(failure(active.as_user("ann", |tx| tx.delete("/small", true))), Failure::AccessDenied);
}

#[test]
fn a_file_has_one_writer_until_its_lease_lapses() {
    let mut active = Active::new(Workload::start());
    active.run(|tx| tx.create(&new_file("/f", "first", false))).unwrap();
    active.now = Duration::from_secs(50);
    active.run(|tx| tx.renew_lease("first"));
    active.now = Duration::from_secs(100);
    assert_eq!(failure(active.run(|tx| tx.append("/f", "second", false))), Failure::AlreadyBeingCreated);

    active.now = Duration::from_secs(111);
    active.run(|tx| tx.append("/f", "second", false)).unwrap();
    let first = FileRef { path: "/f", id: None, holder: "first" };
    assert_eq!(failure(active.run(|tx| tx.complete(first, None))), Failure::LeaseExpired);

    for (seconds, is_open) in [(111 + 1_199, true), (111 + 1_200, false)] {
        active.now = Duration::from_secs(seconds);
        active.run(|tx| tx.expire_leases());
        assert_eq!(active.state.namespace().root().child(b"f").unwrap().writer().is_some(), is_open);
    }
}

#[test]
fn names_past_a_limit_are_refused_with_hadoops_exceptions() {
    let mut active = Active::new(Workload { files: 5_000, files_per_directory: 5_000 }.ledger());
    let cases = [
        (format!("/{}", "n".repeat(256)), Failure::NameTooLong),
        ("/n".repeat(1_001), Failure::Io),
        (format!("/{}", "n".repeat(200)).repeat(40), Failure::Io),
        ("/d0/one-more".into(), Failure::DirectoryFull),
        ("/a/.snapshot".into(), Failure::IllegalArgument),
        ("/a/../b".into(), Failure::InvalidPath),
        ("/a:b".into(), Failure::InvalidPath),
        ("/a//b".into(), Failure::InvalidPath),
        ("a".into(), Failure::InvalidPath),
        (String::new(), Failure::BadArgument),
    ];
    for (path, expected) in cases {
        assert_eq!(failure(active.run(|tx| tx.mkdirs(&path, 0o755, true))), expected, "{path}");
    }
    for path in [format!("/{}", "n".repeat(255)), "/n".repeat(1_000)] {
        assert_eq!(active.run(|tx| tx.mkdirs(&path, 0o755, true)), Ok(()));
    }
}

/// A change to these bytes needs a new format version, and a way to open the old one.
#[test]
fn the_formats_of_images_and_edits_are_fixed() {
    let workload = Workload { files: 300, files_per_directory: 200 };
    let (mut ledger, mut edits) = (Workload::start(), Vec::new());
    // The last file stays open.
    workload.edits(|record| {
        record.encode(&mut edits);
        if ledger.txid < TxId(901) {
            synthetic::apply(&mut ledger, record);
        }
    });
    assert_eq!(ledger.namespace.open_file_count(), 1);
    assert_eq!((crc32fast::hash(&image_of(&ledger)), crc32fast::hash(&edits)), (1_987_808_255, 192_200_502));
}

#[test]
fn any_damage_to_an_image_is_noticed() {
    let good = image_of(&Workload { files: 300, files_per_directory: 100 }.ledger());
    let mut rng = StdRng::seed_from_u64(0);
    let ends = (12..40).chain(good.len() - 120..good.len());
    for at in ends.chain((0..100).map(|_| rng.random_range(12..good.len()))) {
        let mut flipped = good.clone();
        flipped[at] ^= 0x10;
        assert!(matches!(image::decode(&flipped), Err(ImageError::Damaged(_))), "flipped byte {at}");
        assert!(matches!(image::decode(&good[..at]), Err(ImageError::Damaged(_))), "cut at byte {at}");
    }
    let mut newer = good.clone();
    newer[8] = 2;
    assert!(matches!(image::decode(&newer), Err(ImageError::UnknownVersion(2))));
    assert!(matches!(image::decode(b"HDFSIMG1 and more"), Err(ImageError::NotAnImage)));
}
