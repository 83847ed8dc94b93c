//! The records that have a txid and are not yet sealed. This is the only state that `append` touches.

use std::collections::VecDeque;

use staddle_proto::TxId;

use crate::batch::{Draft, Kind};

/// A draft takes no more edits once it holds this much.
const BATCH_BYTES: usize = 256 << 10;
const MIN_DRAFT_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Backlog {
    last: TxId,
    drafts: VecDeque<Draft>,
    bytes: usize,
    /// The next draft is probably the size of the last.
    draft_bytes: usize,
    /// Records still get txids, and are dropped.
    closed: bool,
}

impl Backlog {
    pub fn push(&mut self, kind: Kind, encode: impl FnOnce(&mut Vec<u8>)) -> TxId {
        self.last = self.last.next();
        if self.closed {
            return self.last;
        }
        let has_room = |draft: &Draft| draft.kind == Kind::Edits && draft.bytes.len() < BATCH_BYTES;
        if kind != Kind::Edits || !self.drafts.back().is_some_and(has_room) {
            self.drafts.push_back(Draft::new(kind, self.last, self.draft_bytes + MIN_DRAFT_BYTES));
        }
        let draft = self.drafts.back_mut().expect("a draft is open");
        let before = draft.bytes.len();
        encode(&mut draft.bytes);
        draft.count += 1;
        self.bytes += draft.bytes.len() - before;
        self.last
    }

    pub fn is_empty(&self) -> bool {
        self.drafts.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn continue_after(&mut self, last: TxId) {
        self.last = last;
    }

    pub fn close(&mut self) {
        self.closed = true;
    }

    pub fn pop(&mut self) -> Option<Draft> {
        let draft = self.drafts.pop_front()?;
        self.bytes -= draft.bytes.len() - crate::batch::HEADER_BYTES;
        self.draft_bytes = draft.bytes.len().min(BATCH_BYTES);
        Some(draft)
    }
}
