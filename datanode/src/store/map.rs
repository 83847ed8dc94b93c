//! Every replica on this DataNode, in memory, with the digests and the changes that the NameNodes are sent.

use std::collections::HashMap;

use staddle_proto::{
    BlockId, GenStamp,
    digest::{self, BUCKETS, Digest, bucket_of},
    peer::{ReplicaChange, ReplicaStatus},
};
use tokio::sync::mpsc;

use crate::replica::Replica;

/// A NameNode that falls this many changes behind is dropped, and catches up by digest.
pub const MAX_QUEUED_CHANGES: usize = 65_536;

/// A finalized replica that nothing is happening to: 24 bytes with its id.
#[derive(Clone, Copy)]
struct Settled {
    stamp: GenStamp,
    /// The length in the upper 48 bits.
    length_and_volume: u64,
}

impl Settled {
    fn of(replica: &Replica) -> Option<Self> {
        let length_and_volume = replica.stored.length << u16::BITS | u64::from(replica.volume);
        Some(Self { stamp: replica.stamp, length_and_volume }).filter(|settled| settled.replica() == *replica)
    }

    fn replica(self) -> Replica {
        Replica::finalized(self.length_and_volume as u16, self.stamp, self.length_and_volume >> u16::BITS)
    }
}

/// One digest bucket. Small tables also keep the pause short when one grows.
#[derive(Default)]
struct Bucket {
    settled: HashMap<BlockId, Settled>,
    unsettled: HashMap<BlockId, Replica>,
}

#[derive(Clone, Default)]
pub struct VolumeTotals {
    pub digest: Digest,
    pub used_bytes: u64,
    pub replicas: u64,
    pub failed: bool,
}

pub struct ReplicaMap {
    buckets: Vec<Bucket>,
    volumes: Vec<VolumeTotals>,
    subscribers: Vec<mpsc::Sender<ReplicaChange>>,
}

impl ReplicaMap {
    pub fn new(volumes: usize) -> Self {
        let buckets = (0..BUCKETS).map(|_| Bucket::default()).collect();
        Self { buckets, volumes: vec![VolumeTotals::default(); volumes], subscribers: Vec::new() }
    }

    pub fn get(&self, id: BlockId) -> Option<Replica> {
        let bucket = &self.buckets[bucket_of(id)];
        bucket
            .unsettled
            .get(&id)
            .copied()
            .or_else(|| bucket.settled.get(&id).map(|settled| settled.replica()))
    }

    /// Adds, replaces or removes a replica, and tells the subscribers if it now reports differently.
    pub fn set(&mut self, id: BlockId, new: Option<Replica>) {
        // The volume may have failed while its files were being changed.
        let new = new.filter(|new| !self.totals(new.volume).failed);
        let bucket = &mut self.buckets[bucket_of(id)];
        let old = bucket.unsettled.remove(&id).or_else(|| bucket.settled.remove(&id).map(Settled::replica));
        if let Some(old) = old {
            self.volumes[usize::from(old.volume)].used_bytes -= old.stored.length;
            self.volumes[usize::from(old.volume)].replicas -= 1;
        }
        if let Some(new) = new {
            self.volumes[usize::from(new.volume)].used_bytes += new.stored.length;
            self.volumes[usize::from(new.volume)].replicas += 1;
            match Settled::of(&new) {
                Some(settled) => _ = bucket.settled.insert(id, settled),
                None => _ = bucket.unsettled.insert(id, new),
            }
        }

        let reported = |replica: Replica| Some((replica.volume, replica.reported(id)?));
        let (before, after) = (old.and_then(reported), new.and_then(reported));
        if before == after {
            return;
        }
        if let Some((volume, before)) = before {
            self.volumes[usize::from(volume)].digest.remove(&before);
            if after.is_none_or(|(new_volume, _)| new_volume != volume) {
                self.announce(volume, digest::Replica::new(before.block(), ReplicaStatus::Deleted));
            }
        }
        if let Some((volume, after)) = after {
            self.volumes[usize::from(volume)].digest.add(&after);
            self.announce(volume, after);
        }
    }

    /// Changes the replica if there is one.
    pub fn update(&mut self, id: BlockId, change: impl FnOnce(&mut Replica)) {
        if let Some(mut replica) = self.get(id) {
            change(&mut replica);
            self.set(id, Some(replica));
        }
    }

    fn announce(&mut self, volume: u16, replica: digest::Replica) {
        let change = ReplicaChange { disk: volume.into(), replica: Some(replica.into()) };
        self.subscribers.retain(|subscriber| subscriber.try_send(change).is_ok());
    }

    /// Every change from now on, in order. The channel closes if it overflows, or a volume fails.
    pub fn subscribe(&mut self) -> mpsc::Receiver<ReplicaChange> {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_CHANGES);
        self.subscribers.retain(|subscriber| !subscriber.is_closed());
        self.subscribers.push(sender);
        receiver
    }

    pub fn totals(&self, volume: u16) -> &VolumeTotals {
        &self.volumes[usize::from(volume)]
    }

    /// The volumes that have not failed, in order.
    pub fn working(&self) -> Vec<u16> {
        (0..).zip(&self.volumes).filter(|(_, totals)| !totals.failed).map(|(volume, _)| volume).collect()
    }

    /// Drops the volume's replicas, and the subscribers with them: they register again without the volume.
    pub fn fail_volume(&mut self, volume: u16) {
        self.volumes[usize::from(volume)] = VolumeTotals { failed: true, ..Default::default() };
        self.subscribers.clear();
        for bucket in &mut self.buckets {
            bucket.settled.retain(|_, settled| settled.replica().volume != volume);
            bucket.unsettled.retain(|_, replica| replica.volume != volume);
        }
    }

    /// The replicas that one volume has in one bucket. A bucket that does not exist has none.
    pub fn in_bucket(&self, volume: u16, bucket: usize) -> impl Iterator<Item = (BlockId, Replica)> {
        let all = self.buckets.get(bucket).into_iter().flat_map(|bucket| {
            let settled = bucket.settled.iter().map(|(id, settled)| (*id, settled.replica()));
            settled.chain(bucket.unsettled.iter().map(|(id, replica)| (*id, *replica)))
        });
        all.filter(move |(_, replica)| replica.volume == volume)
    }

    /// Those of the blocks that the volume has.
    pub fn report(&self, volume: u16, ids: impl Iterator<Item = BlockId>) -> Vec<digest::Replica> {
        ids.filter_map(|id| self.get(id).filter(|replica| replica.volume == volume)?.reported(id)).collect()
    }
}
