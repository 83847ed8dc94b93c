//! Runs a tree of tasks several at a time, and hands over their results in the order in which one
//! thread, going depth first, would have had them.

use std::{
    collections::{BTreeMap, HashSet},
    iter, mem,
};

use anyhow::Result;
use futures::{StreamExt, stream::FuturesUnordered};

use super::place::Place;

/// Enough to hide the round trips, and to let the NameNode's journal sync many changes at once.
pub const CALLS_AT_ONCE: usize = 64;
/// How far past the first unfinished task another may start. It bounds the results that wait.
const LOOKAHEAD: usize = 1024;

pub struct Task<T> {
    pub work: T,
    /// It starts only once all that come before it have ended.
    pub waits: bool,
}

impl<T> From<T> for Task<T> {
    fn from(work: T) -> Self {
        Self { work, waits: false }
    }
}

enum Slot<T, R> {
    Ready(Task<T>),
    Running,
    Ended(R),
}

/// `run` returns a task's result and its subtasks. After an error from `accept` no task starts, and
/// those that are running end by themselves, so that none leaves its work half done.
pub async fn run_in_order<T, R>(
    tasks: Vec<Task<T>>,
    at_once: usize,
    run: impl AsyncFn(T) -> (R, Vec<Task<T>>),
    mut accept: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    // A key is the way from the root to a task, so keys sort depth first.
    let under = |parent: Vec<usize>, tasks: Vec<Task<T>>| {
        tasks
            .into_iter()
            .enumerate()
            .map(move |(index, task)| ([&parent[..], &[index]].concat(), Slot::Ready(task)))
    };
    let mut slots: BTreeMap<Vec<usize>, Slot<T, R>> = under(Vec::new(), tasks).collect();
    let mut running = FuturesUnordered::new();
    let run = &run;
    loop {
        for (ahead, (key, slot)) in slots.iter_mut().take(LOOKAHEAD).enumerate() {
            if running.len() == at_once {
                break;
            }
            if matches!(slot, Slot::Ready(task) if ahead == 0 || !task.waits)
                && let Slot::Ready(task) = mem::replace(slot, Slot::Running)
            {
                let key = key.clone();
                running.push(async move { (key, run(task.work).await) });
            }
        }
        let Some((key, (result, subtasks))) = running.next().await else { return Ok(()) };
        slots.extend(under(key.clone(), subtasks));
        slots.insert(key, Slot::Ended(result));
        while let Some(first) = slots.first_entry().filter(|first| matches!(first.get(), Slot::Ended(_)))
            && let Slot::Ended(result) = first.remove()
        {
            if let Err(error) = accept(result) {
                running.count().await;
                return Err(error);
            }
        }
    }
}

/// Finds the operands that must wait because they share a part of the tree with an earlier one.
#[derive(Default)]
pub struct Overlaps {
    seen: HashSet<String>,
    ancestors: HashSet<String>,
}

impl Overlaps {
    pub fn add(&mut self, place: &Place) -> bool {
        let above: Vec<_> =
            iter::successors(place.parent(), Place::parent).map(|place| place.qualified()).collect();
        let own = place.qualified();
        let overlaps = self.ancestors.contains(&own) || above.iter().any(|one| self.seen.contains(one));
        self.ancestors.extend(above);
        !self.seen.insert(own) || overlaps
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, time::Duration};

    use super::*;

    #[tokio::test]
    async fn results_come_depth_first_and_a_waiting_task_finds_its_siblings_ended() {
        let (ended, running, most) = (Cell::new(0), Cell::new(0), Cell::new(0));
        let run = async |name: String| {
            running.set(running.get() + 1);
            most.set(most.get().max(running.get()));
            let ended_before = ended.get();
            tokio::time::sleep(Duration::from_millis(if name.ends_with('a') { 5 } else { 0 })).await;
            running.set(running.get() - 1);
            ended.set(ended.get() + 1);
            let children =
                ["a", "b"].iter().filter(|_| name.len() < 3).map(|end| Task::from(name.clone() + end));
            ((name.clone(), ended_before), children.collect())
        };
        let tasks = vec![Task::from("a".to_owned()), Task { work: "last".into(), waits: true }];
        let mut results = Vec::new();
        let accept = |result| {
            results.push(result);
            Ok(())
        };
        run_in_order(tasks, 2, run, accept).await.unwrap();
        let names: Vec<_> = results.iter().map(|(name, _)| name.as_str()).collect();
        assert_eq!(names, ["a", "aa", "aaa", "aab", "ab", "aba", "abb", "last"]);
        assert_eq!((results[7].1, most.get()), (7, 2));
    }

    #[test]
    fn only_equal_and_nested_paths_overlap() {
        let mut overlaps = Overlaps::default();
        let found = ["/a/b", "/a/bc", "/a/b/c", "/a/bc", "/d", "/a"]
            .map(|path| overlaps.add(&Place { client: None, path: path.into() }));
        assert_eq!(found, [false, false, true, true, false, true]);
    }
}
