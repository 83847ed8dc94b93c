//! The lock, the journal and the waiting around every operation.
//!
//! The active applies an edit before it is committed. So no answer, not even an error, leaves here
//! until every edit that it could have seen is committed and the read lease is known to hold.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use staddle_config::{BlockSettings, NameNodeSettings};
use staddle_journalnode::{Refusal, Writer};
use staddle_proto::{Block, ClusterIdentity, Epoch, InodeId, TxId};
use staddle_rpc::{CallError, RemoteError, exception};
use tokio::sync::{Notify, Semaphore, watch};

use crate::blocks::{BlockManager, DiskId, Host};
use crate::clock;
use crate::edits::Record;
use crate::ha::{Phase, Probe};
use crate::ledger::Ledger;
use crate::namespace::{Inode, Namespace, Walk};
use crate::ops::{Failure, Fault, Outcome, Reading, Request, User, Writing};
use crate::state::State;
use crate::users::Users;

/// What all waiting calls may occupy together. Further ones fail at once.
const MAX_WAITING_BYTES: usize = 64 << 20;
const BYTES_PER_WAITING_CALL: usize = 2_048;
/// Not everything that a call can wait for announces itself.
const RECHECK_INTERVAL: Duration = Duration::from_millis(50);

pub struct NameNode {
    pub(crate) guarded: RwLock<Guarded>,
    pub(crate) phase: watch::Sender<Phase>,
    pub(crate) settings: Arc<NameNodeSettings>,
    pub(crate) users: Users,
    pub(crate) probe: Probe,
    pub(crate) garbage_pending: Notify,
    block_settings: BlockSettings,
    block_work_pending: Notify,
    progress: Notify,
    waiting_bytes: Semaphore,
    /// Stands for the NameNode in the operations that it starts itself.
    own_request: Request,
}

pub(crate) struct Guarded {
    pub state: State,
    /// Present while this NameNode is the active.
    pub writer: Option<Writer>,
    /// True while this NameNode follows the journal, when all of its state is committed.
    pub is_committed: bool,
}

/// One run of an operation, whose outcome may not be shown yet.
struct Attempt<T> {
    outcome: Outcome<T>,
    writer: Writer,
    rests_on: TxId,
    changed: bool,
}

impl NameNode {
    pub(crate) fn new(settings: NameNodeSettings, block_settings: BlockSettings) -> Self {
        let settings = Arc::new(settings);
        let permissions = &settings.permissions;
        let user = Arc::new(User::new(&permissions.superuser, Vec::new(), permissions));
        let (ledger, identity) = (empty_ledger(&settings), ClusterIdentity::default());
        let state = State::new(ledger, identity, settings.clone(), block_settings.clone(), clock::now());
        Self {
            guarded: RwLock::new(Guarded { state, writer: None, is_committed: false }),
            phase: watch::Sender::new(Phase::Starting("starting".into())),
            users: Users::new(permissions.clone()),
            settings,
            probe: Probe::default(),
            garbage_pending: Notify::new(),
            block_settings,
            block_work_pending: Notify::new(),
            progress: Notify::new(),
            waiting_bytes: Semaphore::new(MAX_WAITING_BYTES),
            own_request: Request { user, address: None, call: None, is_resend: false, bytes: 0 },
        }
    }

    /// Replaces the whole state, and returns the old one so that it is freed outside the lock.
    pub(crate) fn install(&self, ledger: Ledger, identity: ClusterIdentity) -> State {
        let state =
            State::new(ledger, identity, self.settings.clone(), self.block_settings.clone(), clock::now());
        let mut guarded = self.guarded.write();
        guarded.is_committed = false;
        std::mem::replace(&mut guarded.state, state)
    }

    pub async fn read<T>(
        &self,
        request: &Request,
        work: impl Fn(Reading<'_>) -> Outcome<T>,
    ) -> Result<T, CallError> {
        self.serve(request, |_| {
            let Guarded { state, writer, .. } = &*self.guarded.read();
            let writer = writer.clone()?;
            let outcome = work(Reading { state, request, now: clock::now() });
            Some(Attempt { outcome, writer, rests_on: state.ledger.txid, changed: false })
        })
        .await
    }

    /// Runs a change that takes effect once. `again` answers a resend of one that did.
    pub async fn change_once<T>(
        &self,
        request: &Request,
        work: impl Fn(&mut Writing<'_>) -> Outcome<T>,
        again: impl Fn(Reading<'_>) -> Outcome<T>,
    ) -> Result<T, CallError> {
        self.serve(request, |checked_tree| {
            self.attempt(request, checked_tree, |writing, writer| match writing.was_applied()? {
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
        self.serve(request, |_| self.attempt(request, None, work)).await
    }

    /// Changes what only the active's memory holds, which safe mode and the journal do not limit.
    pub async fn adjust<T>(
        &self,
        request: &Request,
        work: impl Fn(&mut Writing<'_>) -> T,
    ) -> Result<T, CallError> {
        self.serve(request, |_| self.attempt(request, None, |writing, _| Ok(work(writing)))).await
    }

    /// Runs a change of the NameNode's own, if it is the active and can write.
    pub(crate) fn maintain(&self, work: impl FnOnce(&mut Writing<'_>)) {
        self.attempt(&self.own_request, None, |writing, writer| {
            admit(writing, writer).map(|()| work(writing))
        });
    }

    /// Visits a tree in slices, between which others get the lock.
    pub async fn walk(
        &self,
        top: InodeId,
        mut visit: impl FnMut(Inode<'_>) -> Outcome<()>,
    ) -> Result<(), CallError> {
        let mut walk = Walk::new(top);
        let mut first_epoch = None;
        loop {
            let (slice, writer, rests_on) = {
                let Guarded { state, writer, .. } = &*self.guarded.read();
                let writer = writer
                    .clone()
                    .filter(|writer| *first_epoch.get_or_insert(writer.epoch()) == writer.epoch());
                let writer = writer
                    .ok_or_else(|| standby("This NameNode stopped being the active during the call"))?;
                (walk.advance(state.namespace(), &mut visit), writer, state.ledger.txid)
            };
            if slice != Ok(false) {
                return Attempt { outcome: slice.map(drop), writer, rests_on, changed: false }.settle().await;
            }
            tokio::task::yield_now().await;
        }
    }

    /// Wakes the background work that applied edits have made.
    pub(crate) fn announce_work(&self, state: &State) {
        if state.blocks.has_work() {
            self.block_work_pending.notify_one();
        }
        if state.namespace().has_garbage() {
            self.garbage_pending.notify_one();
        }
    }

    fn attempt<T>(
        &self,
        request: &Request,
        checked_tree: Option<&Arc<InodeId>>,
        work: impl FnOnce(&mut Writing<'_>, &Writer) -> Outcome<T>,
    ) -> Option<Attempt<T>> {
        let (now, time) = (clock::now(), clock::wall_millis());
        let Guarded { state, writer, .. } = &mut *self.guarded.write();
        let (writer, before) = (writer.clone()?, state.ledger.txid);
        let log = |record: &Record<'_>| writer.append(|batch| record.encode(batch));
        let outcome = work(&mut Writing { state, request, now, time, checked_tree, log: &log }, &writer);
        self.announce_work(state);
        Some(Attempt { outcome, writer, rests_on: state.ledger.txid, changed: state.ledger.txid != before })
    }

    /// `attempt` gives `None` unless this NameNode is the active.
    async fn serve<T>(
        &self,
        request: &Request,
        attempt: impl Fn(Option<&Arc<InodeId>>) -> Option<Attempt<T>>,
    ) -> Result<T, CallError> {
        match attempt(None) {
            Some(done @ Attempt { outcome: Ok(_) | Err(Fault::Failed(..)), .. }) => done.settle().await,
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
        let deadline =
            tokio::time::Instant::now() + if place.is_ok() { self.settings.hold } else { Duration::ZERO };
        let mut checked_tree = None;
        loop {
            let progress = self.progress.notified();
            let may_wait = tokio::time::Instant::now() < deadline;
            let Some(tried) = attempt(checked_tree.as_ref()) else {
                let takeover = tokio::time::timeout_at(deadline, self.await_takeover());
                match may_wait && takeover.await == Ok(true) {
                    true => continue,
                    false => return Err(standby("Operation is not supported in state standby")),
                }
            };
            match tried.outcome {
                Err(Fault::NotYet(..)) if may_wait => {
                    drop(tokio::time::timeout(RECHECK_INTERVAL, progress).await)
                }
                Err(Fault::UncheckedTree(top)) => {
                    let hold = checked_tree.insert(Arc::new(top));
                    self.guarded.write().state.held_trees.push(Arc::downgrade(hold));
                    self.walk(top, |inode| request.user.check_deletable(inode)).await?;
                }
                _ => return tried.settle().await,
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
}

impl<T> Attempt<T> {
    async fn settle(self) -> Result<T, CallError> {
        match self.writer.settled(self.rests_on).await {
            Ok(()) => {}
            // A committed change is a fact, whoever is the active now.
            Err(_) if self.changed && self.writer.committed() >= self.rests_on => {}
            // It may still be committed, so any error could be a lie.
            Err(_) if self.changed => return Err(CallError::Disconnect),
            Err(cause) => return Err(standby(format!("This NameNode cannot serve: {cause}"))),
        }
        Ok(self.outcome?)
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

pub(crate) fn empty_ledger(settings: &NameNodeSettings) -> Ledger {
    Ledger::new(Namespace::new(&settings.permissions.superuser, &settings.permissions.supergroup))
}

impl Host for NameNode {
    type Catalog = Namespace;

    fn identity(&self) -> Option<ClusterIdentity> {
        let is_starting = matches!(*self.phase.borrow(), Phase::Starting(_));
        (!is_starting).then(|| self.guarded.read().state.identity.clone())
    }

    fn with_blocks<T>(&self, work: impl FnOnce(&mut BlockManager, &Namespace) -> T) -> T {
        let state = &mut self.guarded.write().state;
        work(&mut state.blocks, &state.ledger.namespace)
    }

    async fn settled(&self) -> Option<Epoch> {
        let (writer, txid) = {
            let guarded = self.guarded.read();
            (guarded.writer.clone()?, guarded.state.ledger.txid)
        };
        writer.settled(txid).await.ok().map(|()| writer.epoch())
    }

    fn replicas_changed(&self) {
        self.progress.notify_waiters();
    }

    fn block_recovered(&self, block: Block, disks: Vec<DiskId>) {
        self.maintain(|writing| writing.finish_recovery(block, &disks));
    }

    fn work_pending(&self) -> &Notify {
        &self.block_work_pending
    }
}
