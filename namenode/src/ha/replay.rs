//! Applies a committed batch, in slices.

use anyhow::{Context, ensure};
use staddle_journalnode::Batch;
use staddle_proto::TxId;

use crate::edits::Record;
use crate::state::State;

/// About 200 µs of work.
const SLICE_EDITS: usize = 512;

pub struct Replay<'a> {
    next: TxId,
    last: TxId,
    edits: &'a [u8],
}

impl<'a> Replay<'a> {
    pub fn new(batch: &'a Batch) -> Self {
        // The journal's own records use txids, and change nothing here.
        let next = if batch.edits.is_empty() { batch.last.next() } else { batch.first };
        Self { next, last: batch.last, edits: &batch.edits }
    }

    /// Says whether the batch is finished.
    pub fn advance(&mut self, state: &mut State) -> anyhow::Result<bool> {
        for _ in 0..SLICE_EDITS {
            if self.edits.is_empty() {
                ensure!(
                    self.next == self.last.next(),
                    "the batch that ends at txid {} holds other edits",
                    self.last
                );
                state.ledger.txid = state.ledger.txid.max(self.last);
                return Ok(true);
            }
            let record = Record::decode(&mut self.edits).with_context(|| format!("at txid {}", self.next))?;
            // An image can be taken in the middle of a batch.
            if self.next > state.ledger.txid {
                state.apply(self.next, &record);
            }
            self.next = self.next.next();
        }
        Ok(false)
    }
}
