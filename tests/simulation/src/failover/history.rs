//! The one true log: every committed record, and the state after each.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash, Hasher},
};

use bytes::Bytes;
use staddle_journalnode::{
    Batch,
    cores::{Position, SealedBatch},
};
use staddle_namenode::{
    edits::{CallKey, Record},
    ledger::Ledger,
    namespace::Inode,
};
use staddle_proto::{Epoch, TxId};

use super::cluster::empty_ledger;

pub struct History {
    /// By txid.
    points: Vec<Point>,
    ledger: Ledger,
    effects: BTreeMap<([u8; 16], u32), TxId>,
}

pub struct Point {
    pub epoch: Epoch,
    /// Of the batch that holds the record.
    pub batch: Bytes,
    pub fingerprint: u64,
    /// The newest edit at or before this txid. The journal's own records change no answer.
    pub last_edit: TxId,
}

impl History {
    pub fn new() -> Self {
        let ledger = empty_ledger();
        let start = Point {
            epoch: Epoch(0),
            batch: Bytes::new(),
            fingerprint: fingerprint(&ledger),
            last_edit: TxId(0),
        };
        Self { points: vec![start], ledger, effects: BTreeMap::new() }
    }

    pub fn end(&self) -> Position {
        let last = self.points.len() - 1;
        Position { epoch: self.points[last].epoch, txid: TxId(last as u64) }
    }

    pub fn at(&self, txid: TxId) -> Option<&Point> {
        self.points.get(txid.0 as usize)
    }

    pub fn effect_of(&self, call: CallKey) -> Option<TxId> {
        self.effects.get(&(call.client, call.id)).copied()
    }

    /// Adds the next batch. The error is a call that has now taken effect twice.
    pub fn extend(&mut self, sealed: &SealedBatch) -> Result<(), CallKey> {
        let Batch { first, last, edits } = sealed.clone().into();
        let (mut edits, mut outcome) = (&edits[..], Ok(()));
        for txid in (first.0..=last.0).map(TxId) {
            if !edits.is_empty() {
                let record = Record::decode(&mut edits).expect("a writer sends whole edits");
                self.ledger.apply(txid, &record);
                if let Some(call) =
                    record.call.filter(|it| self.effects.insert((it.client, it.id), txid).is_some())
                {
                    outcome = Err(call);
                }
            }
            let (epoch, batch) = (sealed.last().epoch, sealed.bytes.clone());
            self.points.push(Point {
                epoch,
                batch,
                fingerprint: fingerprint(&self.ledger),
                last_edit: self.ledger.txid,
            });
        }
        outcome
    }
}

/// Of all that a client can learn of the namespace.
pub fn fingerprint(ledger: &Ledger) -> u64 {
    fn add(inode: Inode<'_>, hasher: &mut impl Hasher) {
        let profile = inode.profile();
        (inode.id(), inode.name(), inode.modified(), inode.accessed(), inode.child_count()).hash(hasher);
        (inode.is_directory(), profile.owner, profile.group, profile.mode, profile.replication).hash(hasher);
        (profile.acl, profile.xattrs, profile.policy).hash(hasher);
        inode.writer().map(|writer| &writer.holder).hash(hasher);
        // What only snapshots hold is left out of the totals here, since each NameNode frees at its own pace.
        let (usage, quota) = (inode.tally().current, inode.quota().map(|quota| quota.names));
        (quota, usage.files, usage.directories, inode.snapshot_id()).hash(hasher);
        if inode.allows_snapshots() {
            inode.snapshot_count().hash(hasher);
            inode.snapshots_after(b"").for_each(|top| add(top, hasher));
        }
        if inode.is_directory() {
            inode.children_after(b"").for_each(|child| add(child, hasher));
        }
    }
    let mut hasher = ahash::RandomState::with_seeds(1, 2, 3, 4).build_hasher();
    ledger.namespace.last_inode_id().hash(&mut hasher);
    add(ledger.namespace.root(), &mut hasher);
    hasher.finish()
}
