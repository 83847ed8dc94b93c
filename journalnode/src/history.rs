//! Positions in a log, and which epoch wrote each. Two logs that share a position are equal up to it.

use staddle_proto::{
    Epoch, TxId,
    peer::{JournalPosition, JournalState},
};

/// Ordered by epoch and then txid: the greater position ends the more advanced log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub epoch: Epoch,
    pub txid: TxId,
}

impl From<JournalPosition> for Position {
    fn from(position: JournalPosition) -> Self {
        Self { epoch: Epoch(position.epoch), txid: TxId(position.txid) }
    }
}

impl From<Option<JournalPosition>> for Position {
    fn from(position: Option<JournalPosition>) -> Self {
        position.unwrap_or_default().into()
    }
}

impl From<Position> for JournalPosition {
    fn from(position: Position) -> Self {
        Self { epoch: position.epoch.0, txid: position.txid.0 }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct History {
    /// Committed. The log holds what follows it.
    base: Position,
    /// The last position of each epoch, from the base's on. Never empty.
    ends: Vec<Position>,
}

impl History {
    pub fn new(base: Position) -> Self {
        Self { base, ends: vec![base] }
    }

    pub fn of(state: &JournalState) -> Self {
        let mut history = Self::new(state.base.into());
        state.epoch_ends.iter().for_each(|&end| history.extend(end.into()));
        history
    }

    pub fn base(&self) -> Position {
        self.base
    }

    pub fn ends(&self) -> &[Position] {
        &self.ends
    }

    pub fn last(&self) -> Position {
        self.ends[self.ends.len() - 1]
    }

    pub fn extend(&mut self, last: Position) {
        self.ends.pop_if(|end| end.epoch == last.epoch);
        self.ends.push(last);
    }

    /// Whether this log agrees with a current writer's up to `position`. Below the base it must.
    pub fn holds(&self, position: Position) -> bool {
        position.txid < self.base.txid || self.at(position.txid) == Some(position)
    }

    /// The last position that both logs are known to share.
    pub fn shared_with(&self, other: &Self) -> Option<Position> {
        self.ends.iter().rev().find_map(|ours| {
            other.ends.iter().find(|theirs| theirs.epoch == ours.epoch).map(|theirs| *ours.min(theirs))
        })
    }

    pub fn cut_after(&mut self, txid: TxId) {
        let last = self.at(txid).expect("a log is cut at a position that it holds");
        self.ends.retain(|end| end.epoch < last.epoch);
        self.ends.push(last);
    }

    pub fn purge_through(&mut self, txid: TxId) {
        self.base = self.at(txid).expect("a log is purged to a position that it holds");
        self.ends.retain(|end| end.txid >= txid);
    }

    fn at(&self, txid: TxId) -> Option<Position> {
        self.ends.iter().find(|end| end.txid >= txid).map(|end| Position { epoch: end.epoch, txid })
    }
}
