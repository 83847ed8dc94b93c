//! What clients saw, and whether one correct file system could have shown it.
//!
//! Calls work on three names in one directory, and the clients move on to a new directory every few hundred calls.
//! No call touches two directories, so each is judged alone.

use std::{collections::BTreeMap, time::Duration};

use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

pub const NAMES: usize = 3;
/// For one directory. Running out is a failure too.
const SEARCH_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub is_directory: bool,
    pub mode: u32,
    /// The modification time, once a client has set it. No two calls set the same.
    pub time: Option<u64>,
}

pub type Directory = [Option<Entry>; NAMES];

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Mkdirs { name: usize, mode: u32 },
    Create { name: usize, mode: u32 },
    Delete { name: usize },
    Rename { from: usize, to: usize },
    SetTimes { name: usize, time: u64 },
    SetPermission { name: usize, mode: u32 },
    GetFileInfo { name: usize },
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Missing,
    Exists,
    /// A file cannot replace a directory, nor a directory a file.
    OtherKind,
    Found(Entry),
    Listing(Directory),
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub directory: u64,
    pub call: Call,
    /// Ticks of a counter that all clients share.
    pub began: i64,
    /// The tick and the answer. A call without them may take effect at any later time, or never.
    pub ended: Option<(i64, Answer)>,
}

impl Call {
    pub fn apply(self, directory: &mut Directory) -> Answer {
        let mut change = |name: usize, change: &dyn Fn(&mut Entry)| {
            directory[name].as_mut().map(change).map_or(Answer::Missing, |()| Answer::Done)
        };
        match self {
            Self::SetTimes { name, time } => change(name, &|entry| entry.time = Some(time)),
            Self::SetPermission { name, mode } => change(name, &|entry| entry.mode = mode),
            Self::Mkdirs { name, mode } | Self::Create { name, mode } => {
                let is_directory = matches!(self, Self::Mkdirs { .. });
                match directory[name] {
                    Some(old) if old.is_directory && is_directory => {}
                    Some(_) => return Answer::Exists,
                    None => directory[name] = Some(Entry { is_directory, mode, time: None }),
                }
                Answer::Done
            }
            Self::Delete { name } => directory[name].take().map_or(Answer::Missing, |_| Answer::Done),
            Self::Rename { from, to } => match (directory[from], directory[to]) {
                (None, _) => Answer::Missing,
                (Some(new), Some(old)) if new.is_directory != old.is_directory => Answer::OtherKind,
                (Some(_), Some(_)) => Answer::Exists,
                (Some(_), None) => {
                    directory.swap(from, to);
                    Answer::Done
                }
            },
            Self::GetFileInfo { name } => directory[name].map_or(Answer::Missing, Answer::Found),
            Self::List => Answer::Listing(*directory),
        }
    }

    pub fn is_read(self) -> bool {
        matches!(self, Self::GetFileInfo { .. } | Self::List)
    }
}

#[derive(Clone)]
struct FileSystem;

impl Model for FileSystem {
    type State = Directory;
    type Op = Event;
    type Metadata = ();

    fn init() -> Directory {
        Directory::default()
    }

    fn step(&(mut directory): &Directory, event: &Event) -> (bool, Directory) {
        let expected = event.call.apply(&mut directory);
        (event.ended.is_none_or(|(_, answer)| answer == expected), directory)
    }
}

#[derive(Debug)]
pub struct Violation {
    pub verdict: CheckResult,
    /// The calls on one directory, up to the first answer that no order explains.
    pub events: Vec<Event>,
}

pub fn check(history: &[Event]) -> Result<(), Violation> {
    let mut directories = BTreeMap::<u64, Vec<Event>>::new();
    history.iter().for_each(|event| directories.entry(event.directory).or_default().push(*event));
    directories.into_values().try_for_each(|mut events| {
        events.sort_by_key(|event| event.began);
        match judge(&events) {
            CheckResult::Ok => Ok(()),
            CheckResult::Unknown => Err(Violation { verdict: CheckResult::Unknown, events }),
            verdict => {
                let mut ends: Vec<i64> = events.iter().filter_map(|event| Some(event.ended?.0)).collect();
                ends.sort_unstable();
                let first_bad = ends.partition_point(|&tick| judge(&as_of(&events, tick)) == CheckResult::Ok);
                Err(Violation { verdict, events: as_of(&events, ends[first_bad]) })
            }
        }
    })
}

fn as_of(events: &[Event], tick: i64) -> Vec<Event> {
    let begun = events.iter().filter(|event| event.began <= tick);
    begun.map(|&event| Event { ended: event.ended.filter(|(ended, _)| *ended <= tick), ..event }).collect()
}

fn judge(events: &[Event]) -> CheckResult {
    let operation = |&op: &Event| Operation::<FileSystem> {
        client_id: None,
        call_time: op.began,
        return_time: op.ended.map_or(i64::MAX, |(tick, _)| tick),
        op,
        metadata: None,
    };
    check_operations_timeout(&events.iter().map(operation).collect::<Vec<_>>(), SEARCH_LIMIT)
}
