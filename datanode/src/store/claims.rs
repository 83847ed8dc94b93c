//! A lock for each block, so that one replica's disk work never delays another's.

use std::collections::HashSet;

use parking_lot::{Condvar, Mutex};
use staddle_proto::BlockId;

#[derive(Default)]
pub struct Claims {
    held: Mutex<HashSet<BlockId>>,
    released: Condvar,
}

pub struct Claim<'a> {
    claims: &'a Claims,
    id: BlockId,
}

impl Claims {
    /// Blocks until nobody else holds `id`.
    pub fn claim(&self, id: BlockId) -> Claim<'_> {
        self.claim_while(id, || true).expect("the wait is never given up")
    }

    /// The same, but gives up once `is_wanted` turns false and [`wake`](Self::wake) is called.
    pub fn claim_while(&self, id: BlockId, is_wanted: impl Fn() -> bool) -> Option<Claim<'_>> {
        let mut held = self.held.lock();
        while !held.insert(id) {
            if !is_wanted() {
                return None;
            }
            self.released.wait(&mut held);
        }
        Some(Claim { claims: self, id })
    }

    pub fn wake(&self) {
        let _held = self.held.lock();
        self.released.notify_all();
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.claims.held.lock().remove(&self.id);
        self.claims.released.notify_all();
    }
}
