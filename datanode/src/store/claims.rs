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
        let mut held = self.held.lock();
        while !held.insert(id) {
            self.released.wait(&mut held);
        }
        Claim { claims: self, id }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.claims.held.lock().remove(&self.id);
        self.claims.released.notify_all();
    }
}
