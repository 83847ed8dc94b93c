//! Verifies every finalized replica of one volume once in each period, at a limited rate.
//!
//! Suspects do not wait for their turn in the pass. They alternate with it step by step, since readers that
//! merely seek make suspects too, and must not hold the pass up for ever.

use std::{
    future::pending,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use staddle_config::ScannerSettings;
use staddle_disk::RealDisk;
use staddle_proto::BlockId;
use staddle_rpc::unblock;
use tokio::time::{sleep, timeout};

use super::cursor::Cursor;
use crate::{node::Node, replica::State, store::Store, throttle::Throttle};

const STEP_BYTES: usize = 1 << 20;
/// A step counts as at least this much, for the seeks that a small replica costs.
const MIN_STEP_COST_BYTES: u64 = 16 << 10;

pub async fn run(node: &Arc<Node>, volume: u16) {
    let Some(ScannerSettings { period, bytes_per_second }) = node.settings.scanner else {
        return pending().await;
    };
    let throttle = Throttle::new(bytes_per_second);
    let step_bytes = throttle.step_bytes(STEP_BYTES);
    let disk = RealDisk::new(&node.store.volume(volume).path);
    let mut scanner = unblock(move || {
        let cursor = Cursor::load(&disk).unwrap_or(Cursor::start(SystemTime::now()));
        Scanner { volume, disk, period, step_bytes, cursor, suspect: None }
    })
    .await;
    loop {
        let shared = node.clone();
        let cost;
        (cost, scanner) = unblock(move || (scanner.step(&shared.store), scanner)).await;
        if cost > 0 {
            sleep(throttle.draw(cost, Instant::now())).await;
        } else {
            _ = timeout(scanner.until_next_pass(), node.store.volume(volume).suspects.added.notified()).await;
        }
    }
}

struct Scanner {
    volume: u16,
    /// Where the cursor is saved.
    disk: RealDisk,
    period: Duration,
    step_bytes: usize,
    cursor: Cursor,
    /// What is left of the suspect in hand.
    suspect: Option<(BlockId, Range<u64>)>,
}

impl Scanner {
    /// Returns the bytes that the step counts as: 0 if there was nothing to do.
    fn step(&mut self, store: &Store) -> u64 {
        self.verify_suspect(store) + self.continue_pass(store)
    }

    /// A clock that was set back starts a pass early, not late.
    fn until_next_pass(&self) -> Duration {
        self.cursor.began.elapsed().map_or(Duration::ZERO, |elapsed| self.period.saturating_sub(elapsed))
    }

    fn verify_suspect(&mut self, store: &Store) -> u64 {
        let suspect = self.suspect.take().or_else(|| store.volume(self.volume).suspects.take());
        let Some((id, range)) = suspect else { return 0 };
        let verified = store.verify(id, range.start, self.step_bytes);
        let rest = verified.as_ref().map(|verified| verified.end..range.end);
        self.suspect = rest.filter(|rest| !rest.is_empty()).map(|rest| (id, rest));
        cost(verified)
    }

    fn continue_pass(&mut self, store: &Store) -> u64 {
        if self.cursor.is_at_end() {
            if !self.until_next_pass().is_zero() {
                return 0;
            }
            self.cursor = Cursor::start(SystemTime::now());
        }
        let mut verified = None;
        if self.seek(store) {
            verified = store.verify(self.cursor.id, self.cursor.offset, self.step_bytes);
            // A replica that cannot be verified is passed over.
            self.cursor.offset = verified.as_ref().map_or(u64::MAX, |range| range.end);
        }
        if self.cursor.save(&self.disk).is_err() {
            store.volume(self.volume).doubted.notify_one();
        }
        cost(verified)
    }

    /// Moves the cursor to the next replica with bytes to verify, if it is not in one. False at the end.
    fn seek(&mut self, store: &Store) -> bool {
        let cursor = &mut self.cursor;
        while !cursor.is_at_end() {
            let next = store
                .map()
                .in_bucket(self.volume, cursor.bucket)
                .filter(|(_, replica)| replica.state == State::Finalized && !replica.corrupt)
                .map(|(id, replica)| (id, replica.stored.length))
                .filter(|&end| end > (cursor.id, cursor.offset))
                .min();
            match next {
                Some((id, _)) => {
                    if id != cursor.id {
                        (cursor.id, cursor.offset) = (id, 0);
                    }
                    return true;
                }
                None => *cursor = Cursor { bucket: cursor.bucket + 1, ..Cursor::start(cursor.began) },
            }
        }
        false
    }
}

fn cost(verified: Option<Range<u64>>) -> u64 {
    verified.map_or(0, |range| range.end - range.start).max(MIN_STEP_COST_BYTES)
}
