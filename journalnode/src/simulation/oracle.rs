//! What must hold whatever the faults, checked against all that writers and followers have been told.

use std::collections::BTreeMap;

use bytes::Bytes;
use staddle_proto::{Epoch, TxId};

use crate::batch::{Batch, SealedBatch};

#[derive(Default)]
pub(super) struct Oracle {
    /// Every batch that any node has given a follower, by its first txid.
    followed: BTreeMap<TxId, Bytes>,
    followed_edits: BTreeMap<TxId, Bytes>,
    acknowledged: BTreeMap<TxId, Bytes>,
    /// Each epoch's writer and first record.
    terms: BTreeMap<Epoch, (u64, TxId)>,
    /// The newest epoch of which an edit has been acknowledged or followed.
    newest_visible: Epoch,
    /// Followers have been given everything through here.
    pub followed_through: TxId,
}

/// An edit delimits itself: its length, then its unique id over and over.
pub(super) fn edit(id: u64, repeats: u8) -> Bytes {
    [&[repeats][..], &(!id).to_le_bytes().repeat(repeats.into())].concat().into()
}

impl Oracle {
    pub fn started(&mut self, writer: u64, epoch: Epoch, start: TxId) {
        let term = *self.terms.entry(epoch).or_insert((writer, start));
        assert_eq!(term, (writer, start), "two writers in epoch {epoch}");
    }

    pub fn acknowledged(&mut self, epoch: Epoch, txid: TxId, edit: Bytes) {
        let overwritten = self.terms.range(epoch.next()..).any(|(_, (_, start))| *start <= txid);
        assert!(!overwritten, "txid {txid} was acknowledged after a successor took it");
        assert!(self.acknowledged.insert(txid, edit).is_none(), "txid {txid} was acknowledged twice");
        self.newest_visible = self.newest_visible.max(epoch);
    }

    pub fn followed(&mut self, sealed: SealedBatch) {
        let (first, epoch) = (sealed.header.first, sealed.last().epoch);
        if let Some(known) = self.followed.insert(first, sealed.bytes.clone()) {
            return assert_eq!(known, sealed.bytes, "two committed batches at txid {first}");
        }
        let Batch { last, mut edits, .. } = sealed.into();
        assert_eq!(first, self.followed_through.next(), "committed batches overlap or leave a gap");
        self.followed_through = last;
        let mut txid = first;
        while let Some(&repeats) = edits.first() {
            self.followed_edits.insert(txid, edits.split_to(1 + 8 * repeats as usize));
            self.newest_visible = self.newest_visible.max(epoch);
            txid = txid.next();
        }
    }

    /// The epochs of the writers that would answer a read now.
    pub fn check_leases(&self, holders: &[Epoch]) {
        assert!(holders.len() <= 1, "epochs {holders:?} hold the lease at once");
        assert!(holders.iter().all(|&epoch| epoch >= self.newest_visible), "{holders:?} holds a stale lease");
    }

    pub fn acknowledged_count(&self) -> usize {
        self.acknowledged.len()
    }

    /// Whether followers have come as far as every acknowledged edit. What they got there must be that edit.
    pub fn all_were_followed(&self) -> bool {
        for (txid, edit) in self.acknowledged.range(..=self.followed_through) {
            assert_eq!(self.followed_edits.get(txid), Some(edit), "the commit at txid {txid} was lost");
        }
        self.acknowledged.keys().all(|&txid| txid <= self.followed_through)
    }
}
