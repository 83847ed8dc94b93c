//! The ranges of one volume's replicas that readers gave up on, which the scanner verifies first.

use std::{collections::VecDeque, ops::Range};

use parking_lot::Mutex;
use staddle_proto::BlockId;
use tokio::sync::Notify;

/// Past this the oldest is forgotten. The scanner's pass still reaches it.
const MAX_SUSPECTS: usize = 256;

#[derive(Default)]
pub struct Suspects {
    queue: Mutex<VecDeque<(BlockId, Range<u64>)>>,
    pub added: Notify,
}

impl Suspects {
    /// Queues `range`, or widens the range that is queued for this block.
    pub fn add(&self, id: BlockId, range: Range<u64>) {
        let mut queue = self.queue.lock();
        if let Some((_, queued)) = queue.iter_mut().find(|(other, _)| *other == id) {
            *queued = queued.start.min(range.start)..queued.end.max(range.end);
        } else {
            if queue.len() == MAX_SUSPECTS {
                queue.pop_front();
            }
            queue.push_back((id, range));
        }
        self.added.notify_one();
    }

    pub fn take(&self) -> Option<(BlockId, Range<u64>)> {
        self.queue.lock().pop_front()
    }
}
