//! The state and the role, and every decision that rests on both: who may answer, when an answer may
//! leave, and when the state can be trusted after a change of role. It owns no lock, socket or clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use staddle_journalnode::{Refusal, Unsettled, Writer};
use staddle_proto::{InodeId, TxId};
use staddle_rpc::{CallError, RemoteError, exception};

use crate::edits::Record;
use crate::ledger::Frozen;
use crate::ops::{Failure, Fault, Outcome, Reading, Request, Writing};
use crate::state::State;

pub struct Guarded {
    pub state: State,
    pub role: Role,
}

pub enum Role {
    /// The state is incomplete, or holds edits that may never be committed.
    Unsettled,
    Standby,
    Observer,
    Active(Writer),
}

impl Role {
    pub fn writer(&self) -> Option<&Writer> {
        match self {
            Self::Active(writer) => Some(writer),
            _ => None,
        }
    }
}

/// One run of an operation, whose outcome may not be shown yet.
pub struct Attempt<T> {
    pub outcome: Outcome<T>,
    /// `None` on an observer.
    pub writer: Option<Writer>,
    pub rests_on: TxId,
    changed: bool,
}

impl Guarded {
    /// `None` if the role does not let this NameNode answer.
    pub fn attempt_read<T>(
        &self,
        request: &Request,
        now: Duration,
        work: impl FnOnce(Reading<'_>) -> Outcome<T>,
    ) -> Option<Attempt<T>> {
        let Self { state, role } = self;
        let (writer, rests_on) = (role.writer().cloned(), state.ledger.txid);
        let view = Reading { state, request, now, is_observer: writer.is_none(), is_changing: false };
        let outcome = match (role, request.seen) {
            (Role::Active(_), _) => work(view),
            (Role::Observer, Some(seen)) if seen <= rests_on => work(view),
            (Role::Observer, Some(seen)) => Err(Failure::RetryOnActive
                .for_now(format!("This observer is at txid {rests_on}, and the client has seen {seen}"))),
            _ => return None,
        };
        Some(Attempt { outcome, writer, rests_on, changed: false })
    }

    /// `None` unless this NameNode is the active. `time` is in milliseconds since 1970.
    pub fn attempt_write<T>(
        &mut self,
        request: &Request,
        checked_tree: Option<&Arc<InodeId>>,
        (now, time): (Duration, i64),
        work: impl FnOnce(&mut Writing<'_>, &Writer) -> Outcome<T>,
    ) -> Option<Attempt<T>> {
        let Self { state, role } = self;
        let (writer, before) = (role.writer()?, state.ledger.txid);
        let log = |record: &Record<'_>| writer.append(|batch| record.encode(batch));
        let outcome = work(&mut Writing { state, request, now, time, checked_tree, log: &log }, writer);
        let rests_on = state.ledger.txid;
        Some(Attempt { outcome, writer: Some(writer.clone()), rests_on, changed: rests_on != before })
    }

    /// Becomes the active, if the state is at the writer's first record. Otherwise another writer has
    /// taken over meanwhile.
    pub fn activate(&mut self, writer: &Writer, now: Duration) -> bool {
        let is_level = self.state.ledger.txid == writer.start();
        if is_level {
            self.state.activate(writer.epoch(), now);
            self.role = Role::Active(writer.clone());
        }
        is_level
    }

    pub fn step_down(&mut self) {
        self.role = Role::Unsettled;
        self.state.blocks.deactivate();
    }

    /// Whether the state holds edits that the ended writer did not commit.
    pub fn must_rebuild_after(&self, writer: &Writer) -> bool {
        self.state.ledger.txid > writer.committed()
    }

    /// The state for an image, and the writer that must settle it before it is saved.
    pub fn freeze(&self) -> Option<(Frozen, Option<Writer>)> {
        (!matches!(self.role, Role::Unsettled))
            .then(|| (self.state.ledger.freeze(), self.role.writer().cloned()))
    }
}

impl<T> Attempt<T> {
    /// The answer, given how the wait for `rests_on` ended. `shown` is the state id that answers carry.
    pub fn conclude(self, settled: Result<(), Unsettled>, shown: &AtomicU64) -> Result<T, CallError> {
        let Self { outcome, writer, rests_on, changed } = self;
        if let (Some(writer), Err(cause)) = (writer, settled) {
            if !changed {
                return Err(standby(format!("This NameNode cannot serve: {cause}")));
            }
            // A committed change is a fact, whoever leads now. Any other may still become one.
            if writer.committed() < rests_on {
                return Err(CallError::Disconnect);
            }
        }
        // Reads do not take the cache line from each other.
        if shown.load(Ordering::SeqCst) < rests_on.0 {
            shown.fetch_max(rests_on.0, Ordering::SeqCst);
        }
        Ok(outcome?)
    }
}

impl Writing<'_> {
    /// Refuses a change that safe mode forbids, or that cannot be expected to commit.
    pub fn admit(&self, writer: &Writer) -> Outcome<()> {
        self.check_writable()?;
        writer.admit().map_err(|refusal| match refusal {
            Refusal::DisksFull => Failure::SafeMode.because(format!("Name node is read-only: {refusal}")),
            Refusal::Backlog | Refusal::NoQuorum(_) | Refusal::Fenced => {
                Failure::Retriable.for_now(refusal.to_string())
            }
        })
    }

    /// Runs a change that takes effect once. `again` answers a resend of one that did.
    pub fn once<T>(
        &mut self,
        writer: &Writer,
        work: impl FnOnce(&mut Self) -> Outcome<T>,
        again: impl FnOnce(Reading<'_>) -> Outcome<T>,
    ) -> Outcome<T> {
        if self.was_applied()? {
            return again(self.read());
        }
        self.admit(writer)?;
        let outcome = work(self);
        if matches!(outcome, Ok(_) | Err(Fault::Failed(..))) {
            self.supersede_earlier_copies();
        }
        outcome
    }
}

pub(crate) fn standby(message: impl Into<String>) -> CallError {
    RemoteError::new(exception::STANDBY, message).into()
}
