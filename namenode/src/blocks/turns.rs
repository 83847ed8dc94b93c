//! Lets a few DataNodes at a time compare digests and report.
//!
//! After a restart all of them want to at once. Their reports would fill the NameNode's memory, and
//! clients' calls would queue behind thousands of slices.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::manager::BlockManager;
use super::registry::NodeId;

const MAX_TURNS: usize = 8;
/// A DataNode that sends nothing for this long carries on without a turn, so it holds nobody up.
const TURN_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Turns {
    /// Each with the time of its last progress.
    running: BTreeMap<NodeId, Duration>,
    /// A DataNode is here at most once.
    waiting: VecDeque<NodeId>,
}

impl Turns {
    pub fn note_progress(&mut self, id: NodeId, now: Duration) {
        self.running.entry(id).and_modify(|progress| *progress = now);
    }
}

impl BlockManager {
    /// If not now, the DataNode's stream is woken when its turn has come.
    pub(super) fn take_turn(&mut self, id: NodeId) -> bool {
        if !self.turns.running.contains_key(&id)
            && !std::mem::replace(&mut self.registry[id].awaits_turn, true)
        {
            self.turns.waiting.push_back(id);
            self.grant_turns();
        }
        self.turns.running.contains_key(&id)
    }

    pub(super) fn end_turn(&mut self, id: NodeId) {
        self.turns.running.remove(&id);
        self.grant_turns();
    }

    pub(super) fn expire_turns(&mut self) {
        self.turns.running.retain(|_, progress| self.now <= *progress + TURN_PATIENCE);
        self.grant_turns();
    }

    fn grant_turns(&mut self) {
        while self.turns.running.len() < MAX_TURNS
            && let Some(id) = self.turns.waiting.pop_front()
        {
            let node = &mut self.registry[id];
            node.awaits_turn = false;
            if let Some(link) = &mut node.link {
                link.wake();
                self.turns.running.insert(id, self.now);
            }
        }
    }
}
