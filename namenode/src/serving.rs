//! The lock, the journal and the waiting around every operation.
//!
//! The active applies an edit before it is committed. So no answer, not even an error, leaves here
//! until every edit that it could have seen is committed and the read lease is known to hold. An
//! observer answers reads from committed state, once that is as new as what the client has seen.

use std::sync::Arc;
use std::time::Duration;

use staddle_journalnode::Writer;
use staddle_proto::{InodeId, TxId};
use staddle_rpc::CallError;
use tokio::time::{Instant, timeout, timeout_at};

use crate::clock;
use crate::guarded::{Attempt, standby};
use crate::ha::Phase;
use crate::namespace::{Inode, Walk};
use crate::node::NameNode;
use crate::ops::{Fault, Outcome, Reading, Request, Writing};

/// What all waiting calls may occupy together. Further ones fail at once.
pub const MAX_WAITING_BYTES: usize = 64 << 20;
const BYTES_PER_WAITING_CALL: usize = 2_048;
/// Not everything that a call can wait for announces itself.
const RECHECK_INTERVAL: Duration = Duration::from_millis(50);
/// Ample for a NameNode that was paused to hear from the JournalNodes.
const LEASE_PATIENCE: Duration = Duration::from_millis(500);

impl NameNode {
    pub async fn read<T>(
        &self,
        request: &Request,
        work: impl Fn(Reading<'_>) -> Outcome<T>,
    ) -> Result<T, CallError> {
        self.serve(request, |_| self.attempt_read(request, &work)).await
    }

    /// Looks at the state as it is, in any role. It may be stale or uncommitted, so it is no answer to a call.
    pub fn glance<T>(&self, work: impl FnOnce(Reading<'_>) -> T) -> T {
        let guarded = self.guarded.read();
        let (state, request) = (&guarded.state, &self.own_request);
        work(Reading { state, request, now: clock::now(), is_observer: true, is_changing: false })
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
        self.await_lease().await;
        self.serve(request, |checked_tree| {
            self.attempt_write(request, checked_tree, |writing, writer| writing.once(writer, &work, &again))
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
            |writing: &mut Writing<'_>, writer: &Writer| writing.admit(writer).and_then(|()| work(writing));
        self.await_lease().await;
        self.serve(request, |_| self.attempt_write(request, None, work)).await
    }

    /// An active whose lease has lapsed may have been replaced. A change that it applied then would be in
    /// doubt, which some clients report as an error, while one that it refuses goes to the successor.
    async fn await_lease(&self) {
        let lapsed = self.guarded.read().role.writer().filter(|writer| !writer.has_lease()).cloned();
        if let Some(writer) = lapsed {
            // However this ends, the change is admitted or refused as any other.
            let _ = Box::pin(timeout(LEASE_PATIENCE, writer.settled(TxId(0)))).await;
        }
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
            writing.admit(writer).map(|()| work(writing))
        });
    }

    /// Visits a tree in slices, between which others get the lock.
    pub async fn walk(
        &self,
        request: &Request,
        top: impl Into<Walk>,
        mut visit: impl FnMut(Inode<'_>) -> Outcome<()>,
    ) -> Result<(), CallError> {
        let mut walk = top.into();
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
        self.guarded.read().attempt_read(request, clock::now(), work)
    }

    fn attempt_write<T>(
        &self,
        request: &Request,
        checked_tree: Option<&Arc<InodeId>>,
        work: impl FnOnce(&mut Writing<'_>, &Writer) -> Outcome<T>,
    ) -> Option<Attempt<T>> {
        let clocks = (clock::now(), clock::wall_millis());
        let mut guarded = self.guarded.write();
        let attempt = guarded.attempt_write(request, checked_tree, clocks, work)?;
        self.announce_work(&guarded.state);
        Some(attempt)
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
                Err(Fault::Unfinished) => tokio::task::yield_now().await,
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

    async fn settle<T>(&self, attempt: Attempt<T>) -> Result<T, CallError> {
        let settled = match &attempt.writer {
            Some(writer) => writer.settled(attempt.rests_on).await,
            None => Ok(()),
        };
        attempt.conclude(settled, &self.shown)
    }
}
