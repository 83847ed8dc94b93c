//! When a checkpoint is due, and whose turn it is. It owns no file or clock.
//!
//! Every NameNode sees a checkpoint fall due at about the same time. The first in turn writes it at
//! once. The others wait, and fetch the result instead if it arrives meanwhile.

use std::time::Duration;

use staddle_config::CheckpointSettings;
use staddle_proto::TxId;

/// By default, a checkpoint is due when the journal has about half the image's size.
const IMAGE_BYTES_PER_EDIT: u64 = 128;
const MIN_EDITS: u64 = 2_000_000;
/// One NameNode's turn is long enough to write and upload an image at this rate.
const TURN_BYTES_PER_SECOND: u64 = 20 << 20;
const MIN_TURN: Duration = Duration::from_secs(3);

/// How far an image is behind.
#[derive(Clone, Copy, Debug)]
pub struct Staleness {
    pub edits: u64,
    pub age: Duration,
}

/// A NameNode's newest image.
#[derive(Clone, Copy, Debug)]
pub struct Survey {
    pub txid: TxId,
    pub bytes: u64,
    pub staleness: Staleness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Wait,
    Upload(TxId),
    Fetch(TxId),
    Save,
}

pub struct Schedule {
    settings: CheckpointSettings,
    rank: Option<u32>,
    namenodes: u32,
    due_since: Option<Duration>,
    /// The JournalNodes are known to hold this image or a newer one.
    shared: Option<TxId>,
}

impl Schedule {
    /// `rank` is the NameNode's place among the configured ones. A checkpoint or backup node has none.
    pub fn new(settings: CheckpointSettings, rank: Option<u32>, namenodes: u32) -> Self {
        Self { settings, rank, namenodes, due_since: None, shared: None }
    }

    /// False while nothing is due, when the JournalNodes need not be asked.
    pub fn needs_step(&self, own: Survey) -> bool {
        self.shared < Some(own.txid) || self.is_due(own)
    }

    /// `shared` is the newest image on the JournalNodes.
    pub fn step(&mut self, own: Survey, shared: Option<TxId>, is_active: bool, now: Duration) -> Step {
        self.shared = shared;
        let due_since = self.due_since.take().unwrap_or(now);
        match shared {
            Some(shared) if shared > own.txid => Step::Fetch(shared),
            Some(shared) if shared == own.txid && !self.is_due(own) => Step::Wait,
            Some(shared) if shared == own.txid => {
                self.due_since = Some(due_since);
                let turn = MIN_TURN + Duration::from_secs(own.bytes / TURN_BYTES_PER_SECOND);
                if now < due_since + turn * self.turns_to_wait(is_active) { Step::Wait } else { Step::Save }
            }
            _ => Step::Upload(own.txid),
        }
    }

    fn is_due(&self, Survey { bytes, staleness: Staleness { edits, age }, .. }: Survey) -> bool {
        let enough = self.settings.edits.unwrap_or(MIN_EDITS.max(bytes / IMAGE_BYTES_PER_EDIT));
        edits >= enough || (edits > 0 && age >= self.settings.period)
    }

    /// A checkpoint node goes first, then the standbys in order, and the active last.
    fn turns_to_wait(&self, is_active: bool) -> u32 {
        let Some(rank) = self.rank else { return 0 };
        u32::from(self.settings.has_node)
            + match (self.namenodes, is_active) {
                (1, _) | (2, false) => 0,
                (namenodes, true) => namenodes,
                (_, false) => rank,
            }
    }
}
