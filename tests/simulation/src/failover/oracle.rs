//! What must hold whatever the faults, checked as it happens against the one true log.

use std::{collections::BTreeMap, time::Duration};

use staddle_journalnode::cores::{Position, SealedBatch, Standing};
use staddle_namenode::{edits::CallKey, ledger::Ledger};
use staddle_proto::{Epoch, TxId, peer::JournalAppend};
use staddle_rpc::{CallError, exception};

use super::{
    calls::{Call, Reply, Value},
    history::{History, fingerprint},
};
use crate::engine::Simulator;

pub mod rule {
    pub const DURABILITY: &str = "no acknowledged edit is lost";
    pub const ONE_WRITER: &str = "there are never two writers";
    pub const FRESH_READS: &str = "no read is stale";
    pub const COMMITTED_ANSWERS: &str = "an answer shows only committed state";
    pub const ONE_EFFECT: &str = "a call takes effect once";
    pub const SAME_STATE: &str = "all NameNodes reach the same state";
    pub const ONE_CLUSTER: &str = "one cluster is created";
    pub const BOUNDED: &str = "the journal stays bounded";
    pub const RECOVERY: &str = "the cluster mends itself";
}

pub struct Oracle {
    sim: Simulator,
    cluster: Option<u64>,
    history: History,
    /// Every batch that a writer has sent, by its end, with the position that it follows.
    sent: BTreeMap<Position, (SealedBatch, Position)>,
    /// Each epoch's writer.
    writers: BTreeMap<Epoch, u64>,
    /// Each live writer's epoch, and the true time at which its lease ends.
    leases: BTreeMap<u64, (Epoch, Duration)>,
}

impl Oracle {
    pub fn new(sim: &Simulator) -> Self {
        let (cluster, sent, writers, leases) = Default::default();
        Self { sim: sim.clone(), cluster, history: History::new(), sent, writers, leases }
    }

    pub fn committed(&self) -> TxId {
        self.history.end().txid
    }

    pub fn last_edit(&self) -> TxId {
        self.history.at(self.committed()).expect("the history holds its end").last_edit
    }

    pub fn cluster_found(&mut self, token: u64) {
        if *self.cluster.get_or_insert(token) != token {
            self.sim.violate(rule::ONE_CLUSTER, "two NameNodes have joined different clusters".into());
        }
    }

    pub fn sent(&mut self, append: &JournalAppend) {
        let mut previous = append.previous.into();
        for bytes in &append.batches {
            let batch = SealedBatch::verify(bytes.clone()).expect("a writer sends intact batches");
            let end = batch.last();
            let (known, follows) = self.sent.entry(end).or_insert((batch, previous));
            if (&known.bytes, *follows) != (bytes, previous) {
                self.sim.violate(rule::ONE_WRITER, format!("two logs differ at or before {end:?}"));
            }
            previous = end;
        }
    }

    pub fn writer_stands(&mut self, writer: u64, standing: Standing, lease_until: Duration) {
        let (epoch, now) = (standing.epoch, self.sim.now());
        if standing.start.is_none() {
            return;
        }
        if *self.writers.entry(epoch).or_insert(writer) != writer {
            self.sim.violate(rule::ONE_WRITER, format!("epoch {epoch} has two"));
        }
        self.leases.insert(writer, (epoch, lease_until));
        let holders = self.leases.values().filter(|(_, until)| now < *until).map(|(epoch, _)| epoch);
        if holders.clone().count() > 1 {
            self.sim.violate(
                rule::ONE_WRITER,
                format!("{:?} hold the lease at once", holders.collect::<Vec<_>>()),
            );
        }
        self.commit(Position { epoch, txid: standing.committed });
    }

    pub fn writer_ended(&mut self, writer: u64) {
        self.leases.remove(&writer);
    }

    /// The log that ends at `end` must begin with all that was committed before.
    fn commit(&mut self, end: Position) {
        let (mut position, mut batches, known) = (end, Vec::new(), self.history.end());
        while position.txid > known.txid {
            let (batch, previous) = &self.sent[&position];
            batches.push(batch);
            position = *previous;
        }
        let is_known = self.history.at(position.txid).is_some_and(|point| point.epoch == position.epoch);
        if !is_known || (end.txid > known.txid && position != known) {
            let rule = if end.epoch < known.epoch { rule::ONE_WRITER } else { rule::DURABILITY };
            return self.sim.violate(rule, format!("{end:?} is committed in a log that lacks {known:?}"));
        }
        for batch in batches.into_iter().rev() {
            self.sim.count(if batch.members().is_some() {
                "journal: changed its members"
            } else {
                "journal: committed a batch"
            });
            if let Err(call) = self.history.extend(batch) {
                self.sim.violate(
                    rule::ONE_EFFECT,
                    format!("call {} of client{} is in the journal twice", call.id, call.client[0]),
                );
            }
        }
    }

    pub fn followed(&self, who: &str, batch: &SealedBatch) {
        if self.history.at(batch.last().txid).is_none_or(|point| point.batch != batch.bytes) {
            self.sim.violate(
                rule::SAME_STATE,
                format!("{who} was given {:?}, which is not committed", batch.last()),
            );
        }
    }

    /// For a state that is meant to be all committed.
    pub fn check_state(&self, who: &str, ledger: &Ledger) {
        if self.history.at(ledger.txid).is_none_or(|point| point.fingerprint != fingerprint(ledger)) {
            self.sim
                .violate(rule::SAME_STATE, format!("{who} differs from the journal at txid {}", ledger.txid));
        }
    }

    /// The answer must show the edits through `at_least`.
    pub fn answered(&self, key: CallKey, call: &Call, reply: &Reply, at_least: TxId) {
        let Reply { result, rests_on, .. } = reply;
        let violate = |rule, why: String| {
            self.sim.violate(rule, format!("{call:?} got {result:?} at txid {rests_on}, but {why}"));
        };
        if self.history.at(*rests_on).is_none_or(|point| point.fingerprint != reply.fingerprint) {
            return violate(rule::COMMITTED_ANSWERS, "that state is not the journal's".into());
        }
        let needed = self.history.at(at_least).expect("it was committed before the call").last_edit;
        if *rests_on < needed {
            return violate(rule::FRESH_READS, format!("edit {needed} came before it"));
        }
        let effect = self.history.effect_of(key).filter(|txid| txid <= rests_on);
        let is_right = match result {
            Ok(Value::Changed | Value::Created(_)) => effect.is_some(),
            Ok(Value::Done) => true,
            // The resend of a `create` finds that its file has gone since.
            Err(CallError::Remote(error)) if error.class == exception::LEASE_EXPIRED => true,
            Ok(Value::Unchanged) | Err(_) => effect.is_none(),
        };
        if !is_right {
            violate(rule::ONE_EFFECT, format!("its effect is at {effect:?}"));
        }
    }
}
