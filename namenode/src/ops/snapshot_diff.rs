//! The difference between two snapshots of a directory, or one and the present, found in slices.
//!
//! It goes through the earlier tree, and skips what shares its version with the later one. In each directory it first
//! compares the names, and then looks at the children that both have. The cursor is all that is kept between slices:
//! the directory's path with the last name done, and the [`Stage`].

use ahash::{HashMap, HashSet};
use bytes::Bytes;
use staddle_proto::hadoop::{
    SnapshotDiffReportCursorProto, SnapshotDiffReportEntryProto,
    SnapshotDiffReportListingEntryProto as Change, SnapshotDiffReportListingProto as Listing,
};

use super::snapshots::{refuse, snapshottable};
use super::{Access, Failure, Outcome, Reading};
use crate::namespace::{Entry, Inode};
use crate::store::order;

/// About 100 µs of work.
const SLICE_STEPS: usize = 1_024;
/// Renames can make a path a megabyte long, so copying one counts as work.
const PATH_BYTES_PER_STEP: usize = 1_024;

/// A cursor with an empty path and this index is both the start and the end.
pub const DIFF_START: i32 = Stage::Entering as i32;

/// An empty name stands for the present.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub path: &'a str,
    pub from: &'a str,
    pub to: &'a str,
}

/// The compared directory at both moments.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub earlier: Inode<'a>,
    pub later: Inode<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Entering = -1,
    Comparing,
    /// The directory has been listed as modified.
    ComparingModified,
    Descending,
}

struct Search<'a> {
    view: Reading<'a>,
    /// From the compared directory down, each with the length of its path.
    open: Vec<(Sides<'a>, usize)>,
    /// The current directory's, with a slash after each name.
    path: Vec<u8>,
    after: Vec<u8>,
    stage: Stage,
    steps: usize,
    room: usize,
    found: Listing,
}

impl<'a> Reading<'a> {
    /// The snapshottable directory, whether `from` is the earlier moment, and the sides unless nothing can differ.
    pub fn compared(self, asked: Comparison<'_>) -> Outcome<(Inode<'a>, bool, Option<Sides<'a>>)> {
        let resolved = self.resolve(asked.path)?;
        let root = if self.state.settings.snapshots.diff_below_root {
            let start = resolved.target().or(resolved.parent()).map_or_else(|| resolved.directory(), Ok)?;
            let root = start.ancestry().find(|it| it.allows_snapshots());
            let message =
                || format!("The path {} is neither snapshottable nor under a snapshot root!", asked.path);
            root.or(Some(start).filter(|it| it.is_snapshottable())).map_or_else(|| refuse(message()), Ok)?
        } else {
            snapshottable(resolved.directory()?)?
        };
        let directory = resolved.directory()?;
        if directory.is_in_snapshot() {
            return refuse(format!("The path {} is in a snapshot, and cannot be compared", asked.path));
        }
        let moment = |name: &str| match root.snapshot(name.as_bytes()) {
            Some(top) => Ok(top),
            None if name.is_empty() => Ok(root),
            None => refuse(format!("Cannot find the snapshot of directory {} with name {name}", root.path())),
        };
        let (from, to) = (moment(asked.from)?, moment(asked.to)?);
        let [from_id, to_id] = [from, to].map(|top| top.snapshot_id().unwrap_or(u32::MAX));
        let (earlier, later) = if from_id < to_id { (from, to) } else { (to, from) };
        let sides = directory.seen_like(earlier).zip(directory.seen_like(later)).filter(|_| from_id != to_id);
        if let Some((earlier, later)) = sides {
            self.user().check_way_to(earlier)?;
            self.user().check_way_to(later)?;
        }
        Ok((root, from_id < to_id, sides.map(|(earlier, later)| Sides { earlier, later })))
    }

    /// The changes after `cursor`: those of one slice of work, and about `room` at most.
    pub fn diff_slice(
        self,
        asked: Comparison<'_>,
        cursor: &SnapshotDiffReportCursorProto,
        room: usize,
    ) -> Outcome<Listing> {
        let (_, is_from_earlier, sides) = self.compared(asked)?;
        let stages = [Stage::Entering, Stage::Comparing, Stage::ComparingModified, Stage::Descending];
        let stage = stages.into_iter().find(|&stage| stage as i32 == cursor.index);
        let mut search = Search {
            view: self,
            open: Vec::new(),
            path: Vec::new(),
            after: Vec::new(),
            stage: stage.ok_or_else(|| Failure::BadArgument.because("The cursor is not from this report"))?,
            steps: SLICE_STEPS,
            room,
            found: Listing { is_from_earlier, ..Listing::default() },
        };
        if let Some(sides) = sides {
            search.resume(sides, &cursor.start_path)?;
            search.run()?;
        }
        let (start_path, index) = match search.open.is_empty() {
            true => (Bytes::new(), DIFF_START),
            false => ([search.path, search.after].concat().into(), search.stage as i32),
        };
        Ok(Listing { cursor: Some(SnapshotDiffReportCursorProto { start_path, index }), ..search.found })
    }
}

impl<'a> Search<'a> {
    fn resume(&mut self, mut sides: Sides<'a>, cursor: &[u8]) -> Outcome<()> {
        self.enter(sides)?;
        let mut names = cursor.split(|&byte| byte == b'/');
        self.after = names.next_back().unwrap_or_default().into();
        for name in names {
            let earlier = sides.earlier.child(name).filter(|child| child.is_directory());
            let in_place = |earlier: Inode<'a>| sides.later.child(name).filter(|it| it.id() == earlier.id());
            let Some((earlier, later)) =
                earlier.and_then(|it| Some((it, in_place(it).or_else(|| self.moved(it))?)))
            else {
                // It has been deleted from the present since the last slice.
                (self.after, self.stage) = (name.into(), Stage::Descending);
                break;
            };
            sides = Sides { earlier, later };
            self.enter(sides)?;
        }
        Ok(())
    }

    fn enter(&mut self, sides: Sides<'a>) -> Outcome<()> {
        self.view.user().check(sides.earlier, Access::READ)?;
        self.view.user().check(sides.later, Access::READ)?;
        if !self.open.is_empty() {
            self.path.extend(sides.earlier.name().iter().chain(b"/"));
        }
        self.open.push((sides, self.path.len()));
        Ok(())
    }

    fn run(&mut self) -> Outcome<()> {
        'directories: while let Some(&(sides, _)) = self.open.last() {
            if self.stage == Stage::Entering {
                self.stage = Stage::Comparing;
                if !sides.earlier.has_attributes_of(sides.later) {
                    self.note_directory(sides);
                }
            }
            let mut entries = sides.earlier.entries_after(&self.after).peekable();
            while let Some(entry) = entries.next() {
                self.steps = self.steps.saturating_sub(1);
                if self.stage != Stage::Descending {
                    self.compare(sides, entry);
                } else if let Some(below) = self.examine(sides, entry) {
                    self.enter(below)?;
                    (self.after, self.stage) = (Vec::new(), Stage::Entering);
                    if self.is_spent() {
                        return Ok(());
                    }
                    continue 'directories;
                }
                // It goes on after a name, so it cannot stop between two entries of one.
                if self.is_spent() && entries.peek().is_none_or(|next| next.name() != entry.name()) {
                    self.after = entry.name().into();
                    return Ok(());
                }
            }
            self.after.clear();
            if std::mem::replace(&mut self.stage, Stage::Descending) == Stage::Descending {
                self.open.pop();
                self.after = sides.earlier.name().into();
                self.path.truncate(self.open.last().map_or(0, |&(_, length)| length));
            }
        }
        Ok(())
    }

    fn compare(&mut self, sides: Sides<'a>, entry: Entry<'a>) {
        let (child, is_created) = match (entry.seen_from(sides.earlier), entry.seen_from(sides.later)) {
            (None, Some(child)) => (child, true),
            (Some(child), None) => (child, false),
            _ => return,
        };
        if self.stage == Stage::Comparing {
            self.note_directory(sides);
        }
        let mut change = self.change(sides.earlier, child, entry.name());
        if is_created {
            change.is_reference = child.seen_like(sides.earlier).is_some();
            return self.found.created_entries.push(change);
        }
        change.target_path = self.moved(child).map(|later| {
            let mut names: Vec<_> = self.below_top(later).map(Inode::name).collect();
            names.reverse();
            names.join(&b'/').into()
        });
        change.is_reference = change.target_path.is_some();
        self.spend_on_path(change.target_path.as_ref().map_or(0, Bytes::len));
        self.found.deleted_entries.push(change);
    }

    /// Notes a file that has changed, or returns a directory under which something may have.
    fn examine(&mut self, sides: Sides<'a>, entry: Entry<'a>) -> Option<Sides<'a>> {
        let earlier = entry.seen_from(sides.earlier)?;
        let later = entry.seen_from(sides.later).or_else(|| self.moved(earlier))?;
        if earlier.shares_version_with(later) {
            return None;
        } else if earlier.is_directory() {
            return Some(Sides { earlier, later });
        }
        // A block's bytes only grow, and a block that is cut becomes another.
        let content =
            |file: Inode<'a>| file.extents().filter(|it| it.2 > 0).map(|(slot, _, length)| (slot, length));
        self.steps = self.steps.saturating_sub(earlier.blocks().len());
        if !earlier.has_attributes_of(later) || content(earlier).ne(content(later)) {
            let change = self.change(earlier, earlier, entry.name());
            self.found.modified_entries.push(change);
        }
        None
    }

    fn note_directory(&mut self, sides: Sides<'a>) {
        let mut change = Change { is_reference: true, ..self.change(sides.earlier, sides.earlier, b"") };
        change.fullpath.truncate(self.path.len().saturating_sub(1));
        self.found.modified_entries.push(change);
        self.stage = Stage::ComparingModified;
    }

    fn change(&mut self, directory: Inode<'_>, inode: Inode<'_>, name: &[u8]) -> Change {
        self.room = self.room.saturating_sub(1);
        self.spend_on_path(self.path.len());
        let (fullpath, file_id) = ([&self.path, name].concat().into(), Some(inode.id().0));
        Change { fullpath, dir_id: directory.id().0, file_id, ..Change::default() }
    }

    /// Where an inode that has left its place is at the later moment, if that is within the compared directory.
    fn moved(&self, earlier: Inode<'a>) -> Option<Inode<'a>> {
        let top = self.open[0].0.later;
        earlier.seen_like(top).filter(|later| later.is_within(top.id()))
    }

    fn below_top(&self, later: Inode<'a>) -> impl Iterator<Item = Inode<'a>> + use<'a> {
        let top = self.open[0].0.later.id();
        later.ancestry().take_while(move |inode| inode.id() != top)
    }

    fn spend_on_path(&mut self, bytes: usize) {
        self.steps = self.steps.saturating_sub(bytes / PATH_BYTES_PER_STEP);
    }

    fn is_spent(&self) -> bool {
        self.steps == 0 || self.room == 0
    }
}

/// Adds a slice to a page, and says whether that was the last.
pub fn extend_diff(page: &mut Listing, slice: Listing) -> bool {
    page.modified_entries.extend(slice.modified_entries);
    page.created_entries.extend(slice.created_entries);
    page.deleted_entries.extend(slice.deleted_entries);
    (page.is_from_earlier, page.cursor) = (slice.is_from_earlier, slice.cursor);
    page.cursor.as_ref().is_none_or(|cursor| cursor.start_path.is_empty() && cursor.index == DIFF_START)
}

/// A whole listing as users see it: by path, with each directory followed by its new and its missing names.
pub fn diff_report(mut listing: Listing) -> Vec<SnapshotDiffReportEntryProto> {
    let entry = |label: &str, fullpath, target_path| SnapshotDiffReportEntryProto {
        fullpath,
        modification_label: label.into(),
        target_path,
    };
    let is_forward = listing.is_from_earlier;
    let (created, deleted) = if is_forward { ("+", "-") } else { ("-", "+") };
    let renamed: HashSet<_> =
        listing.deleted_entries.iter().filter(|it| it.is_reference).map(|it| it.file_id).collect();
    let mut by_directory: HashMap<u64, Vec<_>> = HashMap::default();
    for change in listing.created_entries.into_iter().filter(|it| !renamed.contains(&it.file_id)) {
        by_directory.entry(change.dir_id).or_default().push(entry(created, change.fullpath, None));
    }
    for change in listing.deleted_entries {
        by_directory.entry(change.dir_id).or_default().push(match change.target_path {
            None => entry(deleted, change.fullpath, None),
            Some(target) if is_forward => entry("R", change.fullpath, Some(target)),
            Some(target) => entry("R", target, Some(change.fullpath)),
        });
    }
    listing.modified_entries.sort_by(|one, other| {
        let [one, other] = [one, other].map(|change| change.fullpath.split(|&byte| byte == b'/'));
        let first_difference = one.clone().zip(other.clone()).map(|(a, b)| order(a, b)).find(|it| it.is_ne());
        // Only the compared directory has an empty path, and nothing sorts before that.
        first_difference.unwrap_or_else(|| one.count().cmp(&other.count()))
    });
    let with_names = |change: Change| {
        let names = by_directory.remove(&change.dir_id).unwrap_or_default();
        std::iter::once(entry("M", change.fullpath, None)).chain(names)
    };
    listing.modified_entries.into_iter().flat_map(with_names).collect()
}
