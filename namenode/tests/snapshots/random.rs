//! Random operations against the model, with a follower that frees at another pace and restarts from images.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rand::prelude::*;
use staddle_namenode::edits::{Edit, Pipeline, Record};
use staddle_namenode::image;
use staddle_namenode::ledger::Ledger;
use staddle_namenode::namespace::{BlockCatalog, BlockInfo, BlockSlot, BlockState, Inode, Namespace};
use staddle_namenode::ops::{QUOTA_CLEARED, QUOTA_KEPT, RenameOptions, Writing};
use staddle_namenode::synthetic::Workload;
use staddle_proto::{Block, InodeId};

use super::model::{Moment, Tree, copy};
use super::{apply, diff};
use crate::{Active, image_of, new_file};

pub const NAMES: [&str; 4] = ["a", "ab", "b", "é"];
const BLOCK_BYTES: u64 = 1 << 20;
const STEPS: usize = 500;
const MAX_SNAPSHOTS: usize = 6;

struct World {
    rng: StdRng,
    active: Active,
    follower: Ledger,
    /// What the follower's block manager would know, from the changes that it was told of.
    reported: HashMap<BlockSlot, BlockInfo>,
    /// Each snapshot's directory, name and content, oldest first.
    snapshots: Vec<(String, String, Moment)>,
    moves: BTreeMap<InodeId, u32>,
}

pub fn at<'a>(namespace: &'a Namespace, path: &str) -> Inode<'a> {
    let names = path.split('/').filter(|name| !name.is_empty());
    names.fold(namespace.root(), |directory, name| directory.child(name.as_bytes()).unwrap())
}

fn all_below(directory: Inode<'_>) -> Vec<Inode<'_>> {
    let children = directory.is_directory().then(|| directory.children_after(b"")).into_iter().flatten();
    [directory].into_iter().chain(children.flat_map(all_below)).collect()
}

/// What a writer, the DataNodes or a truncation would do next to a file.
fn write(tx: &mut Writing<'_>, file: InodeId, rng: &mut StdRng) {
    let namespace = tx.state.namespace();
    let inode = namespace.find_recoverable(file).unwrap();
    let (stamp, id, pipeline) =
        (namespace.last_stamp().next(), namespace.last_block_id().next(), Pipeline::new());
    let last = inode.blocks().next_back().map(|(_, info)| info);
    let unfinished = last.filter(|info| info.state != BlockState::Complete).map(|info| info.block);
    // Large enough that the space set aside for a block being written hides no miscount.
    let longer =
        unfinished.map(|block| block.length + rng.random_range(1..9) * (BLOCK_BYTES - block.length) / 16);
    let edit = match (inode.writer().map(|it| (it.recovery, it.is_truncating)), rng.random_range(0..5)) {
        (Some((Some(stamp), is_truncating)), _) => {
            let block = unfinished.unwrap();
            let length = if is_truncating || rng.random() { block.length } else { longer.unwrap() };
            return tx.finish_recovery(Block { stamp, length, ..block }, &[]);
        }
        (Some(_), 0) if unfinished.is_some() => Edit::Flush { file, length: longer.unwrap() },
        (Some(_), 0..3) => Edit::AddBlock { file, previous_length: longer, id, stamp, pipeline },
        (Some(_), _) => Edit::Close { file, last_block: unfinished.map(|block| block.stamp).zip(longer) },
        (None, 0..3) => {
            Edit::Append { file, holder: "c", reopened_on: last.filter(|_| rng.random()).map(|_| pipeline) }
        }
        (None, _) => {
            let kept_blocks = rng.random_range(0..=inode.blocks().len());
            let cut_block = inode.blocks().take(kept_blocks).next_back().filter(|it| it.1.block.length > 1);
            let cut = cut_block.filter(|_| rng.random()).map(|_| (1, stamp, "recovery"));
            let copy = cut.filter(|_| inode.held_blocks(kept_blocks - 1).next().unwrap()).map(|_| id);
            Edit::Truncate { file, kept_blocks, cut, copy }
        }
    };
    apply(tx, edit);
}

impl World {
    fn namespace(&self) -> &Namespace {
        self.active.state.namespace()
    }

    fn moment(&self, top: Inode<'_>) -> Moment {
        Moment { tree: copy(self.namespace(), top), moves: self.moves.clone() }
    }

    fn step(&mut self, step: usize) {
        let Self { rng, active, .. } = self;
        let namespace = active.state.namespace();
        let (directories, files): (Vec<_>, Vec<_>) =
            all_below(namespace.root()).into_iter().partition(|inode| inode.is_directory());
        let directory = directories.choose(rng).unwrap().path();
        let new = format!("{}/{}", directory.trim_end_matches('/'), NAMES.choose(rng).unwrap());
        let old = *[&directories, &files].choose(rng).unwrap().choose(rng).unwrap_or(&directories[0]);
        let (old_id, old) = (old.id(), old.path());
        let (file, other) =
            (files.choose(rng).map(|it| (it.id(), it.path())), files.choose(rng).map(|it| it.path()));
        let orphan = namespace.orphans().find(|it| it.writer().unwrap().recovery.is_some()).map(Inode::id);
        let root = namespace
            .snapshottable_directories()
            .map(Inode::path)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .choose(rng);
        let number = rng.random_range(1..5);
        match rng.random_range(0..40) {
            0..4 => _ = active.run(|tx| tx.mkdirs(&new, 0o755, false)),
            4..8 => _ = active.run(|tx| tx.create(&new_file(&new, "c", true))),
            8..18 => file
                .into_iter()
                .for_each(|(file, _)| (0..number).for_each(|_| active.run(|tx| write(tx, file, rng)))),
            18..24 => {
                let options = RenameOptions { overwrite: true, to_trash: false };
                if active.run(|tx| tx.rename2(&old, &new, options)).is_ok() {
                    *self.moves.entry(old_id).or_default() += 1;
                }
            }
            24 | 25 => _ = active.run(|tx| tx.delete(&old, true)),
            26 => _ = active.run(|tx| tx.set_permission(&old, number * 0o111)),
            27 => _ = active.run(|tx| tx.set_replication(&old, number)),
            28 => {
                _ = active.run(|tx| {
                    tx.set_storage_policy(&old, ["WARM", "ONE_SSD"].get(number as usize - 1).copied())
                })
            }
            29 => {
                _ = active.run(|tx| {
                    tx.set_quota(&directory, [QUOTA_CLEARED, 500][number as usize % 2], QUOTA_KEPT, None)
                })
            }
            30 => {
                _ = file
                    .zip(other)
                    .map(|((_, target), source)| active.run(|tx| tx.concat(&target, &[source])))
            }
            31 => {
                active.run(|tx| tx.expire_leases());
                orphan.into_iter().for_each(|orphan| active.run(|tx| write(tx, orphan, rng)));
            }
            32 if number == 1 => _ = root.map(|root| active.run(|tx| tx.disallow_snapshot(&root))),
            32 | 33 => _ = active.run(|tx| tx.allow_snapshot(&directory)),
            34..38 if self.snapshots.len() < MAX_SNAPSHOTS => {
                let (Some(root), name) = (root, format!("s{step}")) else { return };
                active.run(|tx| tx.create_snapshot(&root, &name)).unwrap();
                let moment = self.moment(at(self.namespace(), &root));
                self.snapshots.push((root, name, moment));
            }
            _ if self.snapshots.is_empty() => {}
            _ => {
                let (root, name, _) = self.snapshots.remove(rng.random_range(0..self.snapshots.len()));
                active.run(|tx| tx.delete_snapshot(&root, &name)).unwrap();
            }
        }
    }

    fn follow(&mut self) {
        for edit in &self.active.journal.borrow()[self.follower.txid.0 as usize..] {
            self.follower.apply(self.follower.txid.next(), &Record::decode(&mut edit.as_slice()).unwrap());
        }
    }

    fn reclaim(&mut self, on_active: usize, on_follower: usize) {
        self.active.state.reclaim_steps(on_active);
        self.follower.namespace.reclaim(on_follower);
        self.follower.namespace.drain_block_changes(|change, _| {
            assert_eq!(self.reported.remove(&change.slot), change.before);
            self.reported.extend(change.after.map(|after| (change.slot, after)));
        });
    }

    fn check_snapshots(&self) {
        for namespace in [self.namespace(), &self.follower.namespace] {
            for (root, name, moment) in &self.snapshots {
                let top = at(namespace, root).snapshot(name.as_bytes()).unwrap();
                assert_eq!(copy(namespace, top), moment.tree, "{root}/.snapshot/{name}");
            }
        }
    }

    /// However far freeing has come, a directory is charged for each block that its tree or its snapshots have.
    fn check_charges(&self) {
        let namespace = self.namespace();
        let roots: BTreeSet<_> = self.snapshots.iter().map(|it| it.0.as_str()).chain(["/"]).collect();
        for root in roots {
            let present = copy(namespace, at(namespace, root));
            let held = self.snapshots.iter().filter(|it| root == "/" || it.0 == root).map(|it| &it.2.tree);
            let mut space = BTreeMap::new();
            for node in held.chain([&present]).flat_map(Tree::values) {
                for &(block, length) in &node.blocks {
                    let most = space.entry(block).or_insert(0);
                    *most = (length * u64::from(node.replication)).max(*most);
                }
            }
            for namespace in [namespace, &self.follower.namespace] {
                let (counted, held) = (at(namespace, root).tally().total().space, space.values().sum());
                assert!(counted >= held, "{root} counts {counted} bytes of {held}");
            }
        }
    }

    fn check_a_diff(&mut self) {
        let Some(place) = (0..self.snapshots.len()).choose(&mut self.rng) else { return };
        let (root, from, earlier) = &self.snapshots[place];
        let later = self.snapshots[place + 1..].iter().filter(|it| it.0 == *root).choose(&mut self.rng);
        let (to, later) = match later.filter(|_| self.rng.random()) {
            Some((_, name, moment)) => (name.as_str(), moment.clone()),
            None => ("", self.moment(at(self.namespace(), root))),
        };
        let mut found = diff(&mut self.active, root, from, to, self.rng.random_range(1..5));
        found.sort();
        assert_eq!(found, Vec::from_iter(earlier.diff(&later)), "{root} from {from} to {to:?}");
    }

    /// Once all is freed, exactly what the tree and the snapshots have is left, and is counted.
    fn check_settled(&mut self) {
        self.reclaim(usize::MAX, usize::MAX);
        while let Some(orphan) = { self.namespace().orphans().next().map(Inode::id) } {
            self.active.run(|tx| tx.expire_leases());
            self.active.run(|tx| write(tx, orphan, &mut self.rng));
            self.follow();
            self.reclaim(usize::MAX, usize::MAX);
        }
        let present = copy(self.namespace(), self.namespace().root());
        let trees: Vec<&Tree> = self.snapshots.iter().map(|it| &it.2.tree).chain([&present]).collect();
        let nodes = || trees.iter().flat_map(|tree| tree.values());
        let mut replication = BTreeMap::new();
        for node in nodes() {
            let most = replication.entry(node.id).or_insert(0);
            *most = node.replication.max(*most);
        }
        let mut blocks: BTreeMap<_, _> = nodes()
            .flat_map(|node| node.blocks.iter().map(|block| (block.0, replication[&node.id])))
            .collect();
        for (file, writer) in self.namespace().open_files() {
            let unwritten = file.blocks().map(|(_, info)| info.block.id).chain(writer.original);
            blocks.extend(unwritten.map(|block| (block, replication[&file.id()])));
        }
        let reported: BTreeMap<_, _> =
            self.reported.values().map(|info| (info.block.id, info.replication)).collect();
        assert_eq!(reported, blocks);
        // A block may have grown past what any snapshot shows of it.
        let held: BTreeSet<_> = nodes().flat_map(|node| node.blocks.iter().map(|block| block.0)).collect();
        let stored = self.reported.values().filter(|info| held.contains(&info.block.id));
        let stored: u64 = stored.map(|info| info.block.length * u64::from(info.replication)).sum();
        assert!(self.namespace().root().tally().total().space >= stored);

        let tallies = |namespace: &Namespace| {
            assert_eq!((namespace.inode_count(), namespace.block_count()), (replication.len(), blocks.len()));
            assert_eq!(copy(namespace, namespace.root()), present);
            all_below(namespace.root()).into_iter().map(Inode::tally).collect::<Vec<_>>()
        };
        assert_eq!(tallies(self.namespace()), tallies(&self.follower.namespace));
    }

    /// Without snapshots, the tallies are the plain sums, and no history is left.
    fn check_end(&mut self) {
        for (root, name, _) in std::mem::take(&mut self.snapshots) {
            self.active.run(|tx| tx.delete_snapshot(&root, &name)).unwrap();
        }
        self.follow();
        self.check_settled();
        let namespace = self.namespace();
        for top in all_below(namespace.root()) {
            let (inodes, tally) = (all_below(top), top.tally().under_policy(namespace.policy_of(top)));
            let (mut space, mut typed) = (0, 0);
            for (file, (_, info)) in
                inodes.iter().flat_map(|file| file.blocks().map(move |block| (file, block)))
            {
                let bytes = if info.state == BlockState::Complete { info.block.length } else { BLOCK_BYTES };
                space += bytes * u64::from(file.profile().replication);
                typed += bytes
                    * u64::from(file.profile().replication)
                    * u64::from(namespace.policy_of(*file) != 0);
            }
            let total = tally.total();
            assert_eq!(((total.files + total.directories) as usize, total.space), (inodes.len(), space));
            assert_eq!((total, tally.by_type().iter().sum::<u64>()), (tally.current, typed));
        }
        for name in NAMES {
            self.active.run(|tx| tx.delete(&format!("/{name}"), true)).unwrap();
        }
        self.follow();
        self.check_settled();
        for namespace in [self.namespace(), &self.follower.namespace] {
            assert_eq!(namespace.side_counts(), [1, 1, 0], "profiles, names and histories");
        }
    }
}

#[test]
fn snapshots_agree_with_deep_copies_and_leak_nothing() {
    let seeds = std::env::var("STADDLE_SNAPSHOT_SEEDS").map_or(20, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut world = World {
            rng: StdRng::seed_from_u64(seed),
            active: Active::new(Workload::start()),
            follower: Workload::start(),
            reported: HashMap::new(),
            snapshots: Vec::new(),
            moves: BTreeMap::new(),
        };
        // An edit frees enough for trees as small as these, so one side or the other is kept from that.
        let lagging = if seed % 2 == 0 { &mut world.follower } else { &mut world.active.state.ledger };
        lagging.namespace.reclaim_only_when_asked();
        for step in 0..STEPS {
            world.step(step);
            world.follow();
            let [on_active, on_follower] =
                [(); 2].map(|()| world.rng.random_range(0..6_usize).saturating_sub(3));
            world.reclaim(on_active, on_follower);
            match world.rng.random_range(0..100) {
                0..4 => world.check_snapshots(),
                4..12 => world.check_a_diff(),
                12 | 13 => world.check_settled(),
                14 => {
                    world.follower = image::decode(&image_of(&world.follower)).unwrap().into();
                    world.follower.namespace.reclaim_only_when_asked();
                }
                15..25 => world.check_charges(),
                _ => {}
            }
        }
        world.check_snapshots();
        world.check_end();
    }
}
