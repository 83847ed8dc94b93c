//! Which call comes next in a metadata workload. No two operations in flight change the same file.

use std::ops::Range;

use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::calls::{Call, Kind};

/// In the mix, one operation in this many is a change.
const MIX_PERIOD: u64 = 20;
/// And one in this many locates blocks.
const MIX_LOCATE_PERIOD: u64 = 5;

#[derive(Clone, Debug)]
pub enum Task {
    /// The first five use the numbers from the given one on.
    Mkdirs(u64),
    Create(u64),
    Delete(u64),
    Churn(u64),
    Mix(u64),
    Rename,
    GetFileInfo,
    GetBlockLocations(Range<u64>),
    Listing {
        directories: u64,
    },
}

/// One of the places for an operation in flight.
pub struct Lane {
    index: u64,
    turns: u64,
    /// What the mix created, and deletes next.
    created: Option<u64>,
}

impl Lane {
    pub fn new(index: usize) -> Self {
        // Not all lanes of the mix make their change at once.
        Self { index: index as u64, turns: index as u64, created: None }
    }
}

/// The files `0..files` exist before a task that uses them starts.
pub struct Plan {
    files: u64,
    /// Empty until the first rename.
    renamed: Vec<bool>,
    random: Option<SmallRng>,
}

impl Plan {
    pub fn new(files: u64, random: bool) -> Self {
        Self { files, renamed: Vec::new(), random: random.then(|| SmallRng::seed_from_u64(0)) }
    }

    /// The first call of the task's operation `number`, in one of `lanes`.
    pub fn first_call(&mut self, task: &Task, number: u64, lane: &mut Lane, lanes: u64) -> Call {
        lane.turns += 1;
        match task {
            Task::Mkdirs(first) => Call::new(Kind::Mkdirs, first + number),
            Task::Create(first) | Task::Churn(first) => Call::new(Kind::Create, first + number),
            Task::Delete(first) => Call::new(Kind::Delete, first + number),
            Task::Mix(first) if lane.turns.is_multiple_of(MIX_PERIOD) => match lane.created.take() {
                Some(created) => Call::new(Kind::Delete, created),
                None => Call::new(Kind::Create, *lane.created.insert(first + number)),
            },
            Task::Mix(_) if lane.turns.is_multiple_of(MIX_LOCATE_PERIOD) => {
                self.read(Kind::GetBlockLocations, number)
            }
            Task::Mix(_) | Task::GetFileInfo => self.read(Kind::GetFileInfo, number),
            Task::Rename => {
                let file = lane.index + lanes * self.choose(lane.turns, self.files / lanes);
                self.renamed.resize(self.files as usize, false);
                let renamed = &mut self.renamed[file as usize];
                *renamed = !*renamed;
                Call { renamed: !*renamed, ..Call::new(Kind::Rename, file) }
            }
            Task::GetBlockLocations(files) => {
                Call::new(Kind::GetBlockLocations, files.start + self.choose(number, files.end - files.start))
            }
            Task::Listing { directories } => Call::new(Kind::GetListing, self.choose(number, *directories)),
        }
    }

    fn read(&mut self, kind: Kind, number: u64) -> Call {
        let file = self.choose(number, self.files);
        Call { renamed: self.renamed.get(file as usize) == Some(&true), ..Call::new(kind, file) }
    }

    /// One of `0..count`: the next in turn, or any.
    pub fn choose(&mut self, turn: u64, count: u64) -> u64 {
        self.random.as_mut().map_or(turn % count, |random| random.random_range(0..count))
    }
}

impl Task {
    /// The call that follows `done` in the same operation.
    pub fn next_call(&self, done: Call) -> Option<Call> {
        match (done.kind, self) {
            (Kind::Create, _) => Some(Call { kind: Kind::Complete, ..done }),
            (Kind::Complete, Self::Churn(_)) => Some(Call { kind: Kind::Delete, ..done }),
            _ => None,
        }
    }
}
