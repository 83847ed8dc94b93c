//! The lock, the journal and the waiting around every operation.
//!
//! The active applies an edit before it is committed. So no answer, not even an error, leaves here
//! until every edit that it could have seen is committed and the read lease is known to hold. An
//! observer answers reads from committed state, once that is as new as what the client has seen.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use staddle_journalnode::{Refusal, Writer};
use staddle_proto::{InodeId, TxId};
use staddle_rpc::{CallError, RemoteError, exception};
use tokio::time::{Instant, timeout, timeout_at};

use crate::clock;
use crate::edits::Record;
use crate::ha::Phase;
use crate::namespace::{Inode, Walk};
use crate::node::{Guarded, NameNode, Role};
use crate::ops::{Failure, Fault, Outcome, Reading, Request, Writing};

/// What all waiting calls may occupy together. Further ones fail at once.
pub const MAX_WAITING_BYTES: usize = 64 << 20;
const BYTES_PER_WAITING_CALL: usize = 2_048;
/// Not everything that a call can wait for announces itself.
const RECHECK_INTERVAL: Duration = Duration::from_millis(50);

/// One run of an operation, whose outcome may not be shown yet.
struct Attempt<T> {
    outcome: Outcome<T>,
    /// `None` on an observer.
    writer: Option<Writer>,
    rests_on: TxId,
    changed: bool,
}

impl NameNode {
    pub async fn read<T>(
        &self,
        request: &Request,
        work: impl Fn(Reading<'_>) -> Outcome<T>,
    ) -> Result<T, CallError> {
        self.serve(request, |_| self.attempt_read(request, &work)).await
    }

    /// Returns on the active alone, and lets the client see its newest state from then on.
    pub async fn sync(&self, request: &Request) -> Result<(), CallError> {
        self.read(&Request { seen: None, ..request.clone() }, |_| Ok(())).await
    }

    /// Runs a change that takes effect once. `again` answers a resend of one that did.
    pub async fn change_once<T>(
        &self,
        request: &Request,
        work: impl Fn(&mut Writing<'_>) -> Outcome<T>,
        again: impl Fn(Reading<'_>) -> Outcome<T>,
    ) -> Result<T, CallError> {
        self.serve(request, |checked_tree| {
            self.attempt_write(request, checked_tree, |writing, writer| match writing.was_applied()? {
                true => again(writing.read()),
                false => admit(writing, writer).and_then(|()| work(writing)),
            })
        })
        .await
    }

    /// Runs a change that recognizes a resend by itself.
    pub async fn change<T>(
        &self,
        request: &Request,
        work: impl Fn(&mut Writing<'_>) -> Outcome<T>,
    ) -> Result<T, CallError> {
        let work =
            |writing: &mut Writing<'_>, writer: &Writer| admit(writing, writer).and_then(|()| work(writing));
        self.serve(request, |_| self.attempt_write(request, None, work)).await
    }

    /// Changes what only the active's memory holds, which safe mode and the journal do not limit.
    pub async fn adjust<T>(
        &self,
        request: &Request,
        work: impl Fn(&mut Writing<'_>) -> T,
    ) -> Result<T, CallError> {
        self.serve(request, |_| self.attempt_write(request, None, |writing, _| Ok(work(writing)))).await
    }

    /// Runs a change of the NameNode's own, if it is the active and can write.
    pub fn maintain(&self, work: impl FnOnce(&mut Writing<'_>)) {
        self.attempt_write(&self.own_request, None, |writing, writer| {
            admit(writing, writer).map(|()| work(writing))
        });
    }

    /// Visits a tree in slices, between which others get the lock.
    pub async fn walk(
        &self,
        request: &Request,
        top: InodeId,
        mut visit: impl FnMut(Inode<'_>) -> Outcome<()>,
    ) -> Result<(), CallError> {
        let mut walk = Walk::new(top);
        let mut first_epoch = None;
        loop {
            let slice = self.attempt_read(request, |view| walk.advance(view.namespace(), &mut visit));
            // Another epoch may have undone edits that earlier slices saw.
            let is_same_term = |slice: &Attempt<bool>| {
                let epoch = slice.writer.as_ref().map(Writer::epoch);
                *first_epoch.get_or_insert(epoch) == epoch
            };
            let slice = slice
                .filter(is_same_term)
                .ok_or_else(|| standby("This NameNode changed its role during the call"))?;
            if slice.outcome != Ok(false) {
                return self.settle(slice).await.map(drop);
            }
            tokio::task::yield_now().await;
        }
    }

    fn attempt_read<T>(
        &self,
        request: &Request,
        work: impl FnOnce(Reading<'_>) -> Outcome<T>,
    ) -> Option<Attempt<T>> {
        let Guarded { state, role } = &*self.guarded.read();
        let (writer, rests_on) = (role.writer().cloned(), state.ledger.txid);
        let view = Reading { state, request, now: clock::now(), is_observer: writer.is_none() };
        let outcome = match (role, request.seen) {
            (Role::Active(_), _) => work(view),
            (Role::Observer, Some(seen)) if seen <= rests_on => work(view),
            (Role::Observer, Some(seen)) => Err(Failure::RetryOnActive
                .for_now(format!("This observer is at txid {rests_on}, and the client has seen {seen}"))),
            _ => return None,
        };
        Some(Attempt { outcome, writer, rests_on, changed: false })
    }

    fn attempt_write<T>(
        &self,
        request: &Request,
        checked_tree: Option<&Arc<InodeId>>,
        work: impl FnOnce(&mut Writing<'_>, &Writer) -> Outcome<T>,
    ) -> Option<Attempt<T>> {
        let (now, time) = (clock::now(), clock::wall_millis());
        let Guarded { state, role } = &mut *self.guarded.write();
        let (writer, before) = (role.writer()?, state.ledger.txid);
        let log = |record: &Record<'_>| writer.append(|batch| record.encode(batch));
        let outcome = work(&mut Writing { state, request, now, time, checked_tree, log: &log }, writer);
        self.announce_work(state);
        let rests_on = state.ledger.txid;
        Some(Attempt { outcome, writer: Some(writer.clone()), rests_on, changed: rests_on != before })
    }

    /// `attempt` gives `None` if this NameNode's role does not let it answer.
    async fn serve<T>(
        &self,
        request: &Request,
        attempt: impl Fn(Option<&Arc<InodeId>>) -> Option<Attempt<T>>,
    ) -> Result<T, CallError> {
        match attempt(None) {
            Some(done @ Attempt { outcome: Ok(_) | Err(Fault::Failed(..)), .. }) => self.settle(done).await,
            // Boxed, so that the common call stays small.
            _ => Box::pin(self.serve_patiently(request, attempt)).await,
        }
    }

    async fn serve_patiently<T>(
        &self,
        request: &Request,
        attempt: impl Fn(Option<&Arc<InodeId>>) -> Option<Attempt<T>>,
    ) -> Result<T, CallError> {
        let place = self.waiting_bytes.try_acquire_many((request.bytes + BYTES_PER_WAITING_CALL) as u32);
        let deadline = Instant::now() + if place.is_ok() { self.settings.hold } else { Duration::ZERO };
        let mut checked_tree = None;
        loop {
            let progress = self.progress.notified();
            let may_wait = Instant::now() < deadline;
            let Some(tried) = attempt(checked_tree.as_ref()) else {
                if may_wait && timeout_at(deadline, self.await_takeover()).await == Ok(true) {
                    continue;
                }
                return Err(standby("Operation is not supported in state standby"));
            };
            match tried.outcome {
                Err(Fault::NotYet(..)) if may_wait => drop(timeout(RECHECK_INTERVAL, progress).await),
                Err(Fault::UncheckedTree(top)) => {
                    let hold = checked_tree.insert(Arc::new(top));
                    self.guarded.write().state.held_trees.push(Arc::downgrade(hold));
                    self.walk(request, top, |inode| request.user.check_deletable(inode)).await?;
                }
                _ => return self.settle(tried).await,
            }
        }
    }

    /// True once this NameNode is the active, and false once another is known to be.
    async fn await_takeover(&self) -> bool {
        let mut phase = self.phase.subscribe();
        tokio::select! {
            biased;
            _ = phase.wait_for(|phase| *phase == Phase::Active) => true,
            () = self.probe.another_is_active() => false,
        }
    }

    async fn settle<T>(
        &self,
        Attempt { outcome, writer, rests_on, changed }: Attempt<T>,
    ) -> Result<T, CallError> {
        if let Some(writer) = writer
            && let Err(cause) = writer.settled(rests_on).await
        {
            if !changed {
                return Err(standby(format!("This NameNode cannot serve: {cause}")));
            }
            // A committed change is a fact, whoever leads now. Any other may still become one.
            if writer.committed() < rests_on {
                return Err(CallError::Disconnect);
            }
        }
        // Reads do not take the cache line from each other.
        if self.shown.load(Ordering::SeqCst) < rests_on.0 {
            self.shown.fetch_max(rests_on.0, Ordering::SeqCst);
        }
        Ok(outcome?)
    }
}

fn admit(writing: &Writing<'_>, writer: &Writer) -> Outcome<()> {
    writing.check_writable()?;
    writer.admit().map_err(|refusal| match refusal {
        Refusal::DisksFull => Failure::SafeMode.because(format!("Name node is read-only: {refusal}")),
        Refusal::Backlog | Refusal::NoQuorum(_) | Refusal::Fenced => {
            Failure::Retriable.for_now(refusal.to_string())
        }
    })
}

fn standby(message: impl Into<String>) -> CallError {
    RemoteError::new(exception::STANDBY, message).into()
}
