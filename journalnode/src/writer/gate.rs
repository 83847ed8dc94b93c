//! Where calls wait until their txid is committed and the lease is valid. Only those that are due are woken.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;
use staddle_proto::TxId;
use tokio::sync::oneshot;

use super::core::Standing;
use crate::lease::Time;

/// Why a call cannot be answered. Its edit may still commit, so it must not be given an error either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsettled {
    #[error("this NameNode is no longer the journal's writer")]
    Fenced,
    #[error("no majority of the JournalNodes is answering")]
    NoQuorum,
}

#[derive(Default)]
pub(super) struct Gate {
    committed: AtomicU64,
    lease_until_nanos: AtomicU64,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    /// By txid. Calls arrive nearly in that order, and their number is bounded by the callers' own queues.
    waiters: VecDeque<Waiter>,
    failure: Option<Unsettled>,
}

struct Waiter {
    txid: TxId,
    called: Time,
    wake: oneshot::Sender<Result<(), Unsettled>>,
}

impl Gate {
    pub fn committed(&self) -> TxId {
        TxId(self.committed.load(Ordering::SeqCst))
    }

    pub fn lease_covers(&self, time: Time) -> bool {
        (time.as_nanos() as u64) < self.lease_until_nanos.load(Ordering::SeqCst)
    }

    pub async fn settled(&self, txid: TxId, called: Time) -> Result<(), Unsettled> {
        let is_due = || txid <= self.committed() && self.lease_covers(called);
        if is_due() {
            return Ok(());
        }
        let (wake, woken) = oneshot::channel();
        {
            let mut queue = self.queue.lock();
            if is_due() {
                return Ok(());
            }
            if let Some(failure) = queue.failure {
                return Err(failure);
            }
            let place =
                queue.waiters.iter().rposition(|waiter| waiter.txid <= txid).map_or(0, |index| index + 1);
            queue.waiters.insert(place, Waiter { txid, called, wake });
        }
        woken.await.unwrap_or(Err(Unsettled::Fenced))
    }

    /// Wakes the calls that are due, and with a `failure` all the others too.
    pub fn publish(&self, standing: &Standing, failure: Option<Unsettled>) {
        let woken: Vec<Waiter> = {
            let mut queue = self.queue.lock();
            self.committed.store(standing.committed.0, Ordering::SeqCst);
            self.lease_until_nanos.store(standing.lease_until.as_nanos() as u64, Ordering::SeqCst);
            queue.failure = failure;
            let count = queue
                .waiters
                .partition_point(|waiter| failure.is_some() || waiter.txid <= standing.committed);
            let (woken, unleased): (Vec<_>, Vec<_>) = queue
                .waiters
                .drain(..count)
                .partition(|waiter| failure.is_some() || waiter.called < standing.lease_until);
            unleased.into_iter().rev().for_each(|waiter| queue.waiters.push_front(waiter));
            woken
        };
        for waiter in woken {
            let is_due = waiter.txid <= standing.committed && waiter.called < standing.lease_until;
            // The caller may have gone.
            let _ = waiter.wake.send(failure.filter(|_| !is_due).map_or(Ok(()), Err));
        }
    }
}
