//! The inotify stream: committed edits, read back from the JournalNodes and told as Hadoop's events.
//!
//! Nothing is kept for it while nobody reads. Every txid counts as read, whether or not it made an event,
//! so a client sees a gap only where the journal has been purged.

mod translate;

use std::collections::VecDeque;

use anyhow::Context;
use parking_lot::Mutex;
use staddle_journalnode::{Batch, FollowError, Follower, Journal};
use staddle_proto::TxId;
use staddle_proto::hadoop::{EventBatchProto, EventsListProto};

use crate::edits::Record;

/// Each holds up to one message from a JournalNode.
const MAX_CURSORS: usize = 16;
/// An answer ends once it holds this much, or has passed this many edits.
const ANSWER_BYTES: usize = 1 << 20;
const ANSWER_EDITS: u64 = 20_000;
/// In place of the first and last txid, when nothing was read.
const NO_TXID: i64 = -1;

pub struct Events {
    journal: Journal,
    /// Where the latest answers ended, so that a reader who is behind has no batch fetched twice.
    cursors: Mutex<VecDeque<Cursor>>,
}

struct Cursor {
    follower: Follower,
    /// What is left of a batch. Its `first` is the txid that comes next, even when it is used up.
    rest: Batch,
}

impl Events {
    pub fn new(journal: Journal) -> Self {
        Self { journal, cursors: Mutex::default() }
    }

    /// About `most` events from txid `first` on, or from the oldest that the journal holds.
    pub async fn read(&self, first: TxId, committed: TxId, most: usize) -> anyhow::Result<EventsListProto> {
        let mut list = EventsListProto {
            first_txid: NO_TXID,
            last_txid: NO_TXID,
            sync_txid: committed.0 as i64,
            batch: Vec::new(),
        };
        let Some((first, mut cursor)) = self.open(first, committed).await? else { return Ok(list) };
        let last = committed.min(TxId(first.0 + ANSWER_EDITS));
        let (mut count, mut bytes) = (0, 0);
        while cursor.rest.first <= last && count < most && bytes < ANSWER_BYTES {
            // If the next edits have just been purged, the next call says so.
            if cursor.fill().await.is_err() {
                break;
            }
            let txid = cursor.rest.first.0 as i64;
            let events = cursor.take(translate::events)?.unwrap_or_default();
            count += events.len();
            bytes += events.iter().map(|event| event.contents.len()).sum::<usize>();
            list.batch.extend((!events.is_empty()).then_some(EventBatchProto { txid, events }));
            (list.first_txid, list.last_txid) = (first.0 as i64, txid);
        }
        let mut cursors = self.cursors.lock();
        cursors.push_front(cursor);
        cursors.truncate(MAX_CURSORS);
        Ok(list)
    }

    /// A cursor at the first txid from `wanted` on that is held, unless that is past `committed`.
    async fn open(&self, mut wanted: TxId, committed: TxId) -> anyhow::Result<Option<(TxId, Cursor)>> {
        while wanted <= committed {
            let mut cursor = self.resume(wanted).unwrap_or_else(|| {
                let before = TxId(wanted.0 - 1);
                let rest = Batch { first: wanted, last: before, edits: Default::default() };
                Cursor { follower: self.journal.follow(before), rest }
            });
            if cursor.fill().await.is_ok() {
                while cursor.rest.first < wanted {
                    cursor.take(|_| ())?;
                }
                return Ok(Some((wanted, cursor)));
            }
            wanted = wanted.max(self.journal.purged().await?.next());
        }
        Ok(None)
    }

    fn resume(&self, next: TxId) -> Option<Cursor> {
        let mut cursors = self.cursors.lock();
        let index = cursors.iter().position(|cursor| cursor.rest.first == next)?;
        cursors.remove(index)
    }
}

impl Cursor {
    async fn fill(&mut self) -> Result<(), FollowError> {
        if self.rest.first > self.rest.last {
            self.rest = self.follower.next().await?;
        }
        Ok(())
    }

    /// Passes one txid. `None` for a record of the journal's own.
    fn take<T>(&mut self, read: impl FnOnce(&Record<'_>) -> T) -> anyhow::Result<Option<T>> {
        let Batch { first, edits, .. } = &mut self.rest;
        let txid = std::mem::replace(first, first.next());
        if edits.is_empty() {
            return Ok(None);
        }
        let mut unread = &edits[..];
        let seen = read(&Record::decode(&mut unread).with_context(|| format!("at txid {txid}"))?);
        *edits = edits.slice(edits.len() - unread.len()..);
        Ok(Some(seen))
    }
}
