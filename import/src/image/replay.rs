//! Builds the namespace moment by moment: each snapshot in the order of their ids, and then the present.
//!
//! Apache's diffs are true only of what a snapshot's own directory reaches. So each moment shapes that directory
//! alone, and takes a child from wherever an earlier moment has left it. An inode that may be out of date is marked,
//! as are its ancestors, and a moment visits only marked inodes. That keeps the work in step with the diffs.

use std::collections::BTreeMap;

use ahash::HashMap;
use staddle_namenode::namespace::builder::{Builder, Extent};
use staddle_namenode::namespace::{DOT_SNAPSHOT, Inode, MAX_TREE_DEPTH, Namespace, ROOT_ID};

use super::diffs::Past;
use super::tree::{Body, Link, Snapshot, Tree};
use super::{Finding, ImageError, MAX_PATHS_NAMED, Outcome, Trouble, damaged};

/// A history that really happened needs fewer for each inode, diff and entry of a diff.
const MOVES_PER_RECORD: usize = 4;

#[derive(Clone, Copy, Default)]
struct State {
    /// Its directory, and its entry there.
    place: Option<(u32, Link)>,
    /// The number of the moment that put it there.
    placed_in: u32,
    /// How many of its pasts it has left behind.
    version: u32,
    is_added: bool,
    is_visited: bool,
    is_marked: bool,
}

/// What a marked directory has to see to.
#[derive(Default)]
struct Pending {
    marked_children: Vec<u32>,
    /// Entries that other directories have taken.
    lost: Vec<Link>,
}

#[derive(Clone, Copy)]
struct Moment<'a> {
    number: u32,
    top: u32,
    /// `None` for the present.
    snapshot: Option<&'a Snapshot>,
}

/// A path below a moment's top, whose own path is known only at the end.
struct Sighting<'a> {
    moment: Moment<'a>,
    below: String,
    /// The inode, if the trouble goes with it to its present path.
    node: Option<u32>,
}

struct Replay<'a> {
    tree: &'a Tree,
    builder: Builder,
    states: Vec<State>,
    pending: HashMap<u32, Pending>,
    moment: Moment<'a>,
    /// Marked inodes, each with its depth below the top.
    due: Vec<(u32, usize)>,
    moves_left: usize,
    troubles: BTreeMap<Trouble, (usize, Vec<Sighting<'a>>)>,
}

pub fn replay(tree: &Tree, notes: &mut Vec<String>) -> Outcome<Namespace> {
    let pasts = || tree.pasts.iter().flat_map(|(&node, pasts)| pasts.iter().map(move |past| (node, past)));
    let diff_records: usize = pasts().map(|(_, past)| 1 + past.removed.len() + past.added.len()).sum();
    let mut replay = Replay {
        tree,
        builder: Builder::default(),
        states: vec![State::default(); tree.nodes.len()],
        pending: HashMap::default(),
        moment: Moment { number: 0, top: tree.root, snapshot: None },
        due: Vec::new(),
        moves_left: MOVES_PER_RECORD * (tree.nodes.len() + tree.snapshots.len() + diff_records),
        troubles: BTreeMap::new(),
    };
    replay.state(tree.root).is_added = true;
    let mut endings: Vec<_> = pasts().map(|(node, past)| (past.snapshot, node)).collect();
    endings.sort_unstable();
    let mut endings = endings.into_iter().peekable();
    let (deleted, kept): (Vec<_>, Vec<_>) =
        tree.snapshots.iter().partition(|it| it.attributes.look.is_deleted);
    for (number, snapshot) in (1..).zip(kept.iter().copied().map(Some).chain([None])) {
        replay.moment = Moment { number, top: snapshot.map_or(tree.root, |it| it.directory), snapshot };
        while let Some((_, node)) = endings.next_if(|&(last, _)| replay.moment.is_after(last)) {
            replay.mark(node);
        }
        replay.shape()?;
        snapshot.map_or(Ok(()), |snapshot| replay.take(snapshot))?;
    }
    replay.complete_the_present();
    let (stoppers, others): (Vec<_>, _) = replay.findings().partition(|it| it.trouble.stops_the_import());
    if !stoppers.is_empty() {
        return Err(ImageError::Lacking(stoppers));
    }
    if let Some(lost) = kept.iter().find(|snapshot| !replay.is_present(snapshot.directory)) {
        return damaged(format!("the directory of snapshot {:?} is not in the tree", lost.name));
    }
    notes.extend(others.iter().map(Finding::to_string));
    if let count @ 1.. = deleted.len() {
        notes.push(format!("{count} snapshots that are marked as deleted are left out"));
    }
    if let count @ 1.. = replay.states.iter().filter(|state| !state.is_added).count() {
        notes.push(format!("{count} inodes that no path and no snapshot leads to are left out"));
    }
    Ok(replay.builder.finish(tree.counters))
}

impl Moment<'_> {
    fn is_after(self, snapshot: i32) -> bool {
        self.snapshot.is_none_or(|own| own.id as i32 > snapshot)
    }
}

impl<'a> Replay<'a> {
    /// Makes the moment's top, and all below it, what Apache shows there.
    fn shape(&mut self) -> Outcome<()> {
        let top = self.moment.top;
        self.add(top);
        self.mark(top);
        while self.state(top).is_marked {
            self.due.push((top, 0));
            while let Some((node, depth)) = self.due.pop() {
                if std::mem::take(&mut self.state(node).is_marked) {
                    self.visit(node, depth)?;
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, snapshot: &Snapshot) -> Outcome<()> {
        let (top, id) = (snapshot.directory, self.tree.node(snapshot.directory).id);
        self.builder.allow_snapshots(id);
        if self.inode(top).snapshot(snapshot.name.as_bytes()).is_some() {
            return damaged(format!("a directory has two snapshots named {:?}", snapshot.name));
        }
        if !self.troubles.contains_key(&Trouble::NestedSnapshots)
            && self.inode(top).snapshottable_within().nth(1).is_some()
        {
            self.note(Trouble::NestedSnapshots, top, None);
        }
        self.builder.take_snapshot(id, snapshot.id, &snapshot.name);
        // It has the snapshot's attributes, which its next moment must replace.
        self.mark(top);
        Ok(())
    }

    fn visit(&mut self, position: u32, depth: usize) -> Outcome<()> {
        let (tree, moment, state) = (self.tree, self.moment, *self.state(position));
        let (node, pasts) = (tree.node(position), tree.pasts.get(&position).map_or(&[][..], Vec::as_slice));
        let later = &pasts[state.version as usize..];
        let (passed, later) =
            later.split_at(later.iter().take_while(|it| moment.is_after(it.snapshot)).count());
        let version = state.version + passed.len() as u32;
        *self.state(position) = State { version, is_visited: true, ..state };
        let own = later.first().map_or(&node.attributes, |past| &past.attributes);
        let attributes = moment.snapshot.filter(|_| position == moment.top).map_or(own, |it| &it.attributes);
        self.builder.describe(node.id, &attributes.look.traits, attributes.modified, attributes.accessed);
        match &node.body {
            Body::Directory(_) if state.is_visited => self.update_children(position, depth, &[], passed),
            Body::Directory(oldest) => self.update_children(position, depth, oldest, passed),
            Body::File(_) if state.is_visited && passed.is_empty() => Ok(()),
            Body::File(_) => {
                if let Some(trouble) = node.attributes.look.trouble.filter(|_| !state.is_visited) {
                    self.note(trouble, position, None);
                }
                self.set_content(position, later.first());
                Ok(())
            }
        }
    }

    fn set_content(&mut self, position: u32, past: Option<&Past>) {
        let node = self.tree.node(position);
        let Body::File(present) = &node.body else { return };
        let blocks = past.and_then(|past| past.blocks.as_deref()).unwrap_or(present);
        let extent = match (past, self.tree.writers.get(&position)) {
            (Some(past), _) => Extent::Start(past.length),
            (None, Some(holder)) => Extent::Open(holder),
            (None, None) => Extent::Whole,
        };
        if self.builder.set_content(node.id, blocks, extent).is_err() {
            self.note(Trouble::Tangle, position, None);
        } else if past.is_some_and(|past| self.inode(position).length() < past.length) {
            self.note(Trouble::ShortSnapshotFile, position, None);
        }
    }

    fn update_children(
        &mut self,
        directory: u32,
        depth: usize,
        oldest: &[Link],
        passed: &[Past],
    ) -> Outcome<()> {
        let (tree, Pending { marked_children, lost }) =
            (self.tree, self.pending.remove(&directory).unwrap_or_default());
        let (present, absent) =
            (|&link: &Link| (tree.name(link), Some(link)), |&link: &Link| (tree.name(link), None));
        let mut wanted = BTreeMap::new();
        wanted.extend(oldest.iter().chain(&lost).map(present));
        for past in passed {
            wanted.extend(past.removed.iter().map(absent).chain(past.added.iter().map(present)));
        }
        // All leave before any comes, so that a child that stays under another name is not taken for lost.
        let mut arriving = Vec::new();
        for (name, link) in wanted {
            let old = self.inode(directory).child(name).map(|old| tree.position(old.id().0)).transpose()?;
            if old != link.map(|link| link.node) {
                if let Some(old) = old {
                    self.detach(old);
                }
                arriving.extend(link);
            }
        }
        for child in marked_children {
            if self.parent(child) == Some(directory) {
                self.due.push((child, depth + 1));
            }
        }
        arriving.into_iter().try_for_each(|link| self.attach(directory, depth, link))
    }

    fn attach(&mut self, directory: u32, depth: usize, link: Link) -> Outcome<()> {
        let (tree, Moment { number, top, .. }, child) = (self.tree, self.moment, link.node);
        let Some(left) = self.moves_left.checked_sub(1) else {
            return damaged("its snapshots contradict each other");
        };
        self.moves_left = left;
        let is_above = self.state(child).is_added && self.ancestry(directory).any(|it| it == child);
        // An earlier moment may have left the top inside what is now below it.
        let is_above_top = is_above && self.ancestry(top).skip(1).any(|it| it == child);
        self.add(child);
        let trouble =
            if self.state(child).placed_in == number || child == tree.root || is_above && !is_above_top {
                Some(Trouble::Tangle)
            } else if !is_usable(tree.name(link)) {
                Some(Trouble::Name)
            } else {
                (depth + self.inode(child).height() > MAX_TREE_DEPTH).then_some(Trouble::Depth)
            };
        if let Some(trouble) = trouble {
            self.note(trouble, directory, Some(link));
            return Ok(());
        }
        if is_above_top {
            self.take_away(top);
        }
        self.take_away(child);
        self.builder.attach(tree.node(child).id, tree.node(directory).id, tree.name(link));
        let state = self.state(child);
        (state.place, state.placed_in) = (Some((directory, link)), number);
        state.is_marked |= !state.is_visited;
        self.due.push((child, depth + 1));
        Ok(())
    }

    /// Its directory gets it back if it still has it at its own next moment.
    fn take_away(&mut self, node: u32) {
        if let Some((directory, link)) = self.detach(node) {
            self.pending.entry(directory).or_default().lost.push(link);
            self.mark(directory);
        }
    }

    fn detach(&mut self, node: u32) -> Option<(u32, Link)> {
        let place = self.state(node).place.take();
        place.inspect(|_| self.builder.detach(self.tree.node(node).id))
    }

    fn add(&mut self, position: u32) {
        if !std::mem::replace(&mut self.state(position).is_added, true) {
            let node = self.tree.node(position);
            self.builder.add(node.id, matches!(node.body, Body::Directory(_)));
        }
    }

    fn mark(&mut self, mut node: u32) {
        while !std::mem::replace(&mut self.state(node).is_marked, true)
            && let Some(parent) = self.parent(node)
        {
            self.pending.entry(parent).or_default().marked_children.push(node);
            node = parent;
        }
    }

    /// Sees to what no visit does: directories without snapshots, and deleted files that are still open.
    fn complete_the_present(&mut self) {
        let tree = self.tree;
        let allowed: Vec<_> = tree.snapshottable.iter().copied().filter(|&it| self.is_present(it)).collect();
        allowed.iter().for_each(|&directory| self.builder.allow_snapshots(tree.node(directory).id));
        for directory in allowed {
            if self.inode(directory).ancestry().skip(1).any(Inode::allows_snapshots) {
                self.note(Trouble::NestedSnapshots, directory, None);
            }
        }
        for (position, node) in (0..).zip(&tree.nodes) {
            match (&node.body, node.attributes.look.trouble) {
                (Body::Directory(_), Some(trouble)) if self.is_present(position) => {
                    self.note(trouble, position, None)
                }
                (Body::File(_), _)
                    if tree.writers.contains_key(&position)
                        && self.state(position).is_visited
                        && self.inode(position).writer().is_none() =>
                {
                    self.set_content(position, None)
                }
                _ => {}
            }
        }
    }

    /// The trouble is with the inode, or with an entry that it could not get.
    fn note(&mut self, trouble: Trouble, node: u32, entry: Option<Link>) {
        let (count, mut sightings) = self.troubles.remove(&trouble).unwrap_or_default();
        if sightings.len() < MAX_PATHS_NAMED {
            let way = self.ancestry(node).take_while(|&it| it != self.moment.top);
            let mut links: Vec<_> = way.filter_map(|it| Some(self.states[it as usize].place?.1)).collect();
            links.reverse();
            let names =
                links.into_iter().chain(entry).map(|link| String::from_utf8_lossy(self.tree.name(link)));
            let below = names.fold(String::new(), |path, name| path + "/" + &name);
            let is_of_moment =
                entry.is_some() || matches!(trouble, Trouble::ShortSnapshotFile | Trouble::Tangle);
            sightings.push(Sighting { moment: self.moment, below, node: (!is_of_moment).then_some(node) });
        }
        self.troubles.insert(trouble, (count + 1, sightings));
    }

    fn findings(&self) -> impl Iterator<Item = Finding> {
        let path = |Sighting { moment, below, node }: &Sighting<'_>| match (
            node.filter(|&node| self.is_present(node)),
            moment.snapshot,
        ) {
            (Some(node), _) => self.inode(node).path(),
            (None, None) => below.clone(),
            (None, Some(Snapshot { name, .. })) => {
                let top = self.inode(moment.top).path();
                format!("{}/{DOT_SNAPSHOT}/{name}{below}", top.trim_end_matches('/'))
            }
        };
        self.troubles.iter().map(move |(&trouble, (count, sightings))| {
            let mut paths: Vec<_> = sightings.iter().map(path).collect();
            paths.sort();
            Finding { trouble, count: *count, paths }
        })
    }

    fn state(&mut self, node: u32) -> &mut State {
        &mut self.states[node as usize]
    }

    fn parent(&self, node: u32) -> Option<u32> {
        self.states[node as usize].place.map(|(directory, _)| directory)
    }

    /// The inode, its directory, and so on.
    fn ancestry(&self, node: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(node), |&node| self.parent(node))
    }

    fn inode(&self, node: u32) -> Inode<'_> {
        self.builder.get(self.tree.node(node).id)
    }

    fn is_present(&self, node: u32) -> bool {
        self.states[node as usize].is_added && self.inode(node).is_within(ROOT_ID)
    }
}

fn is_usable(name: &[u8]) -> bool {
    let is_reserved = |name| matches!(name, "" | "." | ".." | DOT_SNAPSHOT);
    name.len() <= u8::MAX.into() && str::from_utf8(name).is_ok_and(|it| !is_reserved(it) && !it.contains('/'))
}
