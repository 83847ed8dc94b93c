//! An elected writer: it seals batches, sends each node what it lacks, and works out the commit and the lease.

use std::{cmp::Reverse, collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use prost::Message;
use staddle_proto::{
    Epoch, TxId,
    peer::{
        JournalAck, JournalAppend, JournalBatches, JournalMember, JournalMembers, JournalRead, JournalRebase,
        JournalState, to_journal::Request,
    },
};

use super::{
    backlog::Backlog,
    core::{End, Standing, Work},
    link::{Link, Replica},
    membership,
};
use crate::{
    batch::{Draft, Kind, MESSAGE_BYTES, SealedBatch},
    history::History,
    lease::{LEASE, Time},
    members::{includes, is_majority, reached_by_majority},
};

/// A smaller batch costs more in syncs than it gains by leaving before the last one has committed.
const PIPELINED_BATCH_BYTES: usize = 32 << 10;
const MAX_BATCHES_IN_FLIGHT: usize = 16;
/// What a batch costs in memory beyond its length.
const BATCH_OVERHEAD_BYTES: usize = 1 << 10;
const RENEWAL_PERIOD: Duration = Duration::from_millis(50);
/// A commit rides on the next append. It is sent alone if none has come by then.
const COMMIT_NOTICE_DELAY: Duration = Duration::from_millis(1);
/// A node outside the fastest majority gets one append in this time, however many batches that takes. That saves
/// it most of its syncs under load, and is the most that a commit loses when one of the fastest stalls.
const SPARE_PACE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Writing,
    Draining,
    /// The lease is given up, and the release record is the tip.
    Releasing,
}

pub(super) struct Term {
    epoch: Epoch,
    start: TxId,
    stage: Stage,
    /// Of the adopted log and what has been sealed since.
    history: History,
    /// As of the tip: a change takes effect when it is sealed.
    members: Vec<JournalMember>,
    /// The last membership record, or the start. No other change is made until it commits.
    last_change: TxId,
    /// The newest batches, among them all that are uncommitted.
    retained: VecDeque<SealedBatch>,
    retained_bytes: usize,
    committed: TxId,
    /// The predecessor's lease may last until then.
    writable_at: Time,
    writable: bool,
    /// When the last round that a majority acknowledged was sent.
    renewed: Option<Time>,
    /// When the commit last advanced, or had nowhere to go.
    advanced: Time,
}

impl Term {
    pub fn begin(
        epoch: Epoch,
        adopted: &JournalState,
        writable_at: Time,
        backlog: &Mutex<Backlog>,
        now: Time,
    ) -> Self {
        let history = History::of(adopted);
        let start = history.last().txid.next();
        backlog.lock().continue_after(start);
        let mut term = Self {
            epoch,
            start,
            stage: Stage::Writing,
            history,
            members: adopted.members.clone(),
            last_change: start,
            retained: VecDeque::new(),
            retained_bytes: 0,
            committed: TxId(adopted.committed),
            writable_at,
            writable: false,
            renewed: None,
            advanced: now,
        };
        term.seal_mark(Kind::Start);
        term
    }

    /// Finds where a node that has promised this epoch is to continue.
    pub fn enlist(&self, state: &JournalState) -> Replica {
        let theirs = History::of(state);
        Replica::new(
            state.member_id,
            self.history.shared_with(&theirs).unwrap_or_default().max(theirs.base()),
        )
    }

    pub fn release(&mut self) {
        if self.stage == Stage::Writing {
            self.stage = Stage::Draining;
        }
    }

    pub fn standing(&self, links: &[Link]) -> Standing {
        let releasing = self.stage == Stage::Releasing;
        let roomy = replicas(links).filter(|replica| !replica.nearly_full).map(|replica| replica.id);
        Standing {
            epoch: self.epoch,
            start: Some(self.start).filter(|&start| start <= self.committed),
            // The release has the txid that the first dropped append was given.
            committed: if releasing { TxId(self.tip().0 - 1) } else { self.committed },
            lease_until: self
                .renewed
                .filter(|_| self.writable && !releasing)
                .map_or(Time::ZERO, |at| at + LEASE),
            stalled: false,
            disks_full: replicas(links).any(|replica| replica.nearly_full)
                && !is_majority(&self.members, roomy),
            end: (releasing && self.committed == self.tip()).then_some(End::Released),
        }
    }

    pub fn last_progress(&self) -> Time {
        self.renewed.map_or(self.advanced, |renewed| renewed.min(self.advanced))
    }

    pub fn trouble_with(&self, replica: &Replica) -> Option<&'static str> {
        if !includes(&self.members, replica.id) {
            Some("it is not yet a member")
        } else {
            (replica.matched < self.tip()).then_some("it has not stored the latest edits")
        }
    }

    pub fn receive_ack(&mut self, links: &mut [Link], index: usize, ack: JournalAck, now: Time) {
        let Some(replica) = links[index].replica_mut() else { return };
        // Bringing a majority level can take longer than the quorum timeout, and is not a stall.
        if replica.matched.0 < ack.matched && self.committed < self.start {
            self.advanced = now;
        }
        replica.note_ack(ack, now);
        let renewals = replicas(links).filter_map(|replica| Some((replica.id, replica.renewed?)));
        self.renewed = self.renewed.max(reached_by_majority(&self.members, renewals));
        let matched =
            reached_by_majority(&self.members, replicas(links).map(|replica| (replica.id, replica.matched)));
        // An older epoch's record can be on a majority and still be overwritten, until this epoch's follows it.
        if let Some(matched) = matched.filter(|&matched| matched >= self.start && matched > self.committed) {
            (self.committed, self.advanced) = (matched, now);
        }
    }

    /// Passes what was read from `source` to the lagging nodes that wait for it.
    pub fn relay(
        &self,
        links: &mut [Link],
        source: usize,
        read: JournalBatches,
        work: &mut Vec<Work>,
        now: Time,
    ) {
        let after = TxId(read.after);
        let batches = SealedBatch::verify_run(after, read.batches).unwrap_or_default();
        if batches.is_empty() && read.purged.is_none() {
            return links[source].fail("it lost edits that it had stored".into(), now);
        }
        for (index, link) in links.iter_mut().enumerate() {
            let waits = |replica: &&mut Replica| replica.source == Some(source) && replica.sent.txid == after;
            let Some(replica) = link.replica_mut().filter(waits) else { continue };
            replica.source = None;
            if let Some(base) = read.purged.clone() {
                replica.sent = base.position.into();
                work.push(Work::Send(
                    index,
                    Request::Rebase(JournalRebase { epoch: self.epoch.0, base: Some(base) }),
                ));
            }
            work.push(Work::Send(index, self.append(replica, batches.iter(), now)));
        }
    }

    /// Returns when it has something to do next, if nothing happens.
    pub fn poll(
        &mut self,
        links: &mut [Link],
        backlog: &Mutex<Backlog>,
        work: &mut Vec<Work>,
        now: Time,
    ) -> Time {
        if self.committed == self.tip() {
            self.advanced = now;
        }
        // Not even a successor may commit a client's edit while the old lease runs, so none leaves before then.
        self.writable = now >= self.writable_at && self.committed >= self.start;
        if self.writable && self.stage != Stage::Releasing {
            self.change_members(links, backlog);
            self.seal_backlog(backlog);
        }
        let mut next = if now < self.writable_at { self.writable_at } else { Time::MAX };
        let slowest_needed = self.slowest_needed(links, now);
        for index in 0..links.len() {
            self.request_missing(links, index, work);
            let Some(replica) = links[index].replica_mut() else { continue };
            let is_spare = slowest_needed.is_some_and(|needed| (replica.delay(now), replica.id) > needed);
            let turn = replica.sent_at.map(|at| at + SPARE_PACE).filter(|&turn| is_spare && turn > now);
            if let Some(turn) = turn.filter(|_| replica.sent.txid < self.tip()) {
                next = next.min(turn);
                continue;
            }
            while replica.has_room() {
                let (unsent, due) = (self.unsent(replica), self.next_round(replica));
                if unsent.len() == 0 && due > now {
                    next = next.min(due);
                    break;
                }
                let mut room = MESSAGE_BYTES;
                let batches = unsent.take_while(|batch| {
                    let left = room.saturating_sub(batch.bytes.len());
                    std::mem::replace(&mut room, left) > 0
                });
                work.push(Work::Send(index, self.append(replica, batches, now)));
            }
        }
        next
    }

    /// The delay and the id of the slowest node in the fastest majority that can take a batch now.
    fn slowest_needed(&self, links: &[Link], now: Time) -> Option<(Duration, u64)> {
        let able =
            replicas(links).filter(|replica| replica.has_room() && replica.sent.txid >= self.forgotten());
        let speeds = able.map(|replica| (replica.id, Reverse((replica.delay(now), replica.id))));
        reached_by_majority(&self.members, speeds).map(|Reverse(slowest)| slowest)
    }

    fn tip(&self) -> TxId {
        self.history.last().txid
    }

    /// The txid just before the batches in memory.
    fn forgotten(&self) -> TxId {
        self.retained.front().map_or(self.tip(), |batch| TxId(batch.header.first.0 - 1))
    }

    fn retained_after(&self, txid: TxId) -> impl ExactSizeIterator<Item = &SealedBatch> + use<'_> {
        self.retained.range(self.retained.partition_point(|batch| batch.last().txid <= txid)..)
    }

    /// What the node can be sent from memory.
    fn unsent(&self, replica: &Replica) -> impl ExactSizeIterator<Item = &SealedBatch> + use<'_> {
        self.retained_after(if replica.sent.txid < self.forgotten() { self.tip() } else { replica.sent.txid })
    }

    fn next_round(&self, replica: &Replica) -> Time {
        let untold = replica.told < self.committed.min(replica.sent.txid);
        replica
            .sent_at
            .map_or(Time::ZERO, |at| at + if untold { COMMIT_NOTICE_DELAY } else { RENEWAL_PERIOD })
    }

    fn append<'a>(
        &self,
        replica: &mut Replica,
        batches: impl Iterator<Item = &'a SealedBatch>,
        now: Time,
    ) -> Request {
        let previous = Some(replica.sent.into());
        let batches = batches.inspect(|batch| replica.sent = batch.last()).map(|batch| batch.bytes.clone());
        let batches: Vec<_> = batches.collect();
        replica.told = self.committed.min(replica.sent.txid);
        replica.note_sent(batches.iter().map(|batch| batch.len()).sum(), now);
        let (epoch, committed, tip) = (self.epoch.0, self.committed.0, self.tip().0);
        Request::Append(JournalAppend { epoch, previous, batches, committed, tip })
    }

    /// Asks a peer for the batches that the node needs next, if they are not in memory.
    fn request_missing(&self, links: &mut [Link], index: usize, work: &mut Vec<Work>) {
        let lags = |replica: &&Replica| replica.sent.txid < self.forgotten() && replica.has_room();
        let Some(replica) = links[index].replica().filter(lags) else { return };
        if replica.source.is_some_and(|source| links[source].replica().is_some()) {
            return;
        }
        let after = replica.sent.txid;
        let ahead = links.iter().enumerate().filter_map(|(source, link)| {
            link.replica().filter(|peer| peer.matched > after).map(|peer| (link.heard, source, peer.matched))
        });
        let chosen = ahead.max();
        if let Some((_, source, through)) = chosen {
            let read = JournalRead { epoch: self.epoch.0, after: after.0, through: through.0 };
            work.push(Work::Send(source, Request::Read(read)));
        }
        links[index].replica_mut().expect("checked above").source = chosen.map(|(_, source, _)| source);
    }

    fn change_members(&mut self, links: &[Link], backlog: &Mutex<Backlog>) {
        if self.stage == Stage::Writing
            && self.last_change <= self.committed
            && let Some(members) = membership::next_members(&self.members, links, self.forgotten())
        {
            let names: Vec<_> = members.iter().map(|member| &member.name).collect();
            tracing::info!("the journal's members become {names:?}");
            let record = JournalMembers { members }.encode_to_vec();
            self.last_change = backlog.lock().push(Kind::Members, |bytes| bytes.extend(record));
        }
    }

    fn seal_backlog(&mut self, backlog: &Mutex<Backlog>) {
        loop {
            let in_flight = self.retained_after(self.committed).len();
            let mut waiting = backlog.lock();
            let limit = if waiting.bytes() >= PIPELINED_BATCH_BYTES { MAX_BATCHES_IN_FLIGHT } else { 1 };
            let Some(draft) = (in_flight < limit).then(|| waiting.pop()).flatten() else { break };
            drop(waiting);
            self.seal(draft);
        }
        if self.stage == Stage::Draining && self.committed == self.tip() {
            self.stage = Stage::Releasing;
            self.seal_mark(Kind::Release);
        }
    }

    fn seal_mark(&mut self, kind: Kind) {
        self.seal(Draft { count: 1, ..Draft::new(kind, self.tip().next(), 0) });
    }

    fn seal(&mut self, draft: Draft) {
        assert_eq!(draft.first, self.tip().next(), "a gap in the writer's log");
        let batch = draft.seal(self.epoch);
        self.history.extend(batch.last());
        if let Some(members) = batch.members() {
            self.members = members;
        }
        self.retained_bytes += batch.bytes.len();
        self.retained.push_back(batch);
    }

    /// Drops the committed batches that every live node has stored, and those beyond `max_bytes`.
    pub fn forget(&mut self, links: &[Link], max_bytes: usize) {
        let stored_by_all = replicas(links).map(|replica| replica.matched).min().unwrap_or_default();
        while let Some(oldest) = self.retained.front().filter(|batch| batch.last().txid <= self.committed) {
            let within_bounds = self.retained_bytes + self.retained.len() * BATCH_OVERHEAD_BYTES <= max_bytes;
            if within_bounds && oldest.last().txid > stored_by_all {
                break;
            }
            self.retained_bytes -= oldest.bytes.len();
            self.retained.pop_front();
        }
    }
}

fn replicas(links: &[Link]) -> impl Iterator<Item = &Replica> + Clone {
    links.iter().filter_map(Link::replica)
}
