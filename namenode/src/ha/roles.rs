//! The one task that changes a NameNode's role.
//!
//! Losing the journal to another writer never stops the process. If edits were applied that may not
//! be committed, the state is rebuilt from an image and the journal.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use staddle_journalnode::{Batch, FollowError, Follower, Journal, Writer};
use staddle_proto::{ClusterIdentity, TxId};
use tokio::sync::{mpsc, oneshot};
use tracing::{info, warn};

use super::startup::Startup;
use super::{Phase, Replay};
use crate::backup::Backup;
use crate::clock;
use crate::guarded::Role;
use crate::image::ImageStore;
use crate::node::{NameNode, empty_ledger};

const EPOCH_TIMEOUT: Duration = Duration::from_secs(10);
/// The node that reported a commit may die, or forget it in a restart. Only a writer would tell it again.
const COMMIT_PATIENCE: Duration = Duration::from_millis(500);
const LONE_RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Active,
    Standby,
    Observer,
}

pub struct Order {
    pub target: Target,
    /// Answered once the role has changed, or with the reason why it cannot.
    pub done: oneshot::Sender<Result<(), String>>,
}

pub struct Roles {
    pub node: Arc<NameNode>,
    pub journal: Journal,
    pub images: Arc<ImageStore>,
    pub orders: mpsc::Receiver<Order>,
    /// The only NameNode, with no ZKFC to tell it what to be.
    pub is_lone: bool,
    /// Whether it serves reads while it follows.
    pub observes: bool,
    pub backup: Option<Backup>,
}

/// Why the state in memory is of no more use.
enum Outdated {
    /// The journal no longer holds the edits after this one.
    PurgedAfter(TxId),
    Uncommitted,
    Fatal(anyhow::Error),
}

impl Roles {
    pub async fn run(mut self, identity: ClusterIdentity) -> anyhow::Result<Infallible> {
        let mut useless_up_to = None;
        loop {
            let ledger = self.startup().load_image(useless_up_to).await?;
            let mut state = self.node.new_state(ledger, identity.clone());
            if let Some(backup) = &mut self.backup {
                tokio::task::block_in_place(|| backup.resume(&mut state))?;
            }
            self.node.install(state);
            let Err(outdated) = self.serve().await;
            useless_up_to = match outdated {
                Outdated::PurgedAfter(txid) => Some(txid),
                Outdated::Uncommitted => None,
                Outdated::Fatal(error) => return Err(error),
            };
            self.startup().report("rebuilding from an image".into());
            let old =
                self.node.install(self.node.new_state(empty_ledger(&self.node.settings), identity.clone()));
            tokio::task::spawn_blocking(|| drop(old)).await?;
        }
    }

    async fn serve(&mut self) -> Result<Infallible, Outdated> {
        let mut follower = self.journal.follow(self.applied());
        loop {
            let committed = self.startup().insist(|| self.journal.committed()).await;
            self.startup().report(format!("replaying the journal up to txid {committed}"));
            if self.catch_up(&mut follower, committed, || tokio::time::sleep(COMMIT_PATIENCE)).await? {
                break;
            }
        }
        loop {
            self.announce_following();
            let writer = self.stand_by(follower).await?;
            self.lead(writer).await?;
            follower = self.journal.follow(self.applied());
        }
    }

    fn announce_following(&self) {
        let (role, phase) =
            if self.observes { (Role::Observer, Phase::Observer) } else { (Role::Standby, Phase::Standby) };
        self.node.guarded.write().role = role;
        info!(txid = self.applied().0, "{}", if self.observes { "observer" } else { "standby" });
        self.node.phase.send_replace(phase);
    }

    /// Follows the journal until it has taken it over.
    async fn stand_by(&mut self, mut follower: Follower) -> Result<Writer, Outdated> {
        loop {
            let done = tokio::select! {
                () = std::future::ready(()), if self.is_lone => None,
                batch = follower.next() => {
                    self.apply(batch).await?;
                    continue;
                }
                Some(Order { target, done }) = self.orders.recv() => match target {
                    // An election that nobody waits for any more must not depose its successor.
                    Target::Active if done.is_closed() => continue,
                    Target::Active if self.observes => {
                        drop(done.send(Err("An observer must become a standby first".into())));
                        continue;
                    }
                    Target::Active => Some(done),
                    Target::Standby | Target::Observer => {
                        if std::mem::replace(&mut self.observes, target == Target::Observer) != self.observes {
                            self.announce_following();
                        }
                        drop(done.send(Ok(())));
                        continue;
                    }
                },
            };
            let taken = self.take_over(&mut follower).await?;
            match done {
                Some(done) => drop(done.send(taken.as_ref().map(drop).map_err(Clone::clone))),
                None if taken.is_err() => tokio::time::sleep(LONE_RETRY_PAUSE).await,
                None => {}
            }
            match taken {
                Ok(writer) => return Ok(writer),
                Err(reason) => warn!("cannot become active: {reason}"),
            }
        }
    }

    async fn take_over(&self, follower: &mut Follower) -> Result<Result<Writer, String>, Outdated> {
        let writer = match tokio::time::timeout(EPOCH_TIMEOUT, self.journal.become_writer()).await {
            Ok(Ok(writer)) => writer,
            Ok(Err(error)) => return Ok(Err(error.to_string())),
            Err(_) => {
                return Ok(Err(format!("no majority of JournalNodes answered within {EPOCH_TIMEOUT:?}")));
            }
        };
        let (applied, start) = (self.applied(), writer.start());
        if applied >= start {
            let error = anyhow::anyhow!(
                "the journal ends at txid {start}, before this NameNode's image at {applied}"
            );
            return Err(Outdated::Fatal(error));
        }
        // A writer that is fenced may never tell the nodes that its first record is committed.
        self.catch_up(follower, start, || writer.fenced()).await?;
        {
            let mut guarded = self.node.guarded.write();
            if !guarded.activate(&writer, clock::now()) {
                return Ok(Err("another NameNode took over meanwhile".into()));
            }
            self.node.announce_work(&guarded.state);
        }
        self.node.notes.became_active(&writer, follower.saw_release_before(start));
        self.node.phase.send_replace(Phase::Active);
        info!(epoch = writer.epoch().0, txid = start.0, "active");
        Ok(Ok(writer))
    }

    /// Returns when this NameNode is no longer the active, and its state is all committed.
    async fn lead(&mut self, writer: Writer) -> Result<(), Outdated> {
        let done = loop {
            tokio::select! {
                _ = writer.fenced() => break None,
                Some(Order { target, done }) = self.orders.recv() => match target {
                    Target::Active => drop(done.send(Ok(()))),
                    Target::Observer => drop(done.send(Err("The active must become a standby first".into()))),
                    Target::Standby => break Some(done),
                },
            }
        };
        // First the phase, so that a call that finds no writer waits instead of spinning.
        self.node.phase.send_replace(Phase::Standby);
        self.node.guarded.write().step_down();
        self.node.notes.stepped_down();
        match done {
            Some(done) => {
                writer.release().await;
                drop(done.send(Ok(())));
            }
            None => warn!(epoch = writer.epoch().0, "another NameNode has taken over the journal"),
        }
        if self.node.guarded.read().must_rebuild_after(&writer) { Err(Outdated::Uncommitted) } else { Ok(()) }
    }

    /// False if `give_up` came before the next batch.
    async fn catch_up<F: Future>(
        &self,
        follower: &mut Follower,
        target: TxId,
        give_up: impl Fn() -> F,
    ) -> Result<bool, Outdated> {
        while self.applied() < target {
            let batch = tokio::select! {
                biased;
                batch = follower.next() => batch,
                _ = give_up() => return Ok(false),
            };
            self.apply(batch).await?;
        }
        Ok(true)
    }

    async fn apply(&self, batch: Result<Batch, FollowError>) -> Result<(), Outdated> {
        let batch = batch.map_err(|FollowError::Purged| Outdated::PurgedAfter(self.applied()))?;
        if let Some(backup) = &self.backup {
            backup.store(batch.clone()).await.map_err(Outdated::Fatal)?;
        }
        let mut replay = Replay::new(&batch);
        loop {
            {
                let state = &mut self.node.guarded.write().state;
                let is_finished = replay.advance(state).map_err(Outdated::Fatal)?;
                self.node.announce_work(state);
                if is_finished {
                    break;
                }
            }
            tokio::task::yield_now().await;
        }
        if self.observes {
            self.node.progress.notify_waiters();
        }
        Ok(())
    }

    fn applied(&self) -> TxId {
        self.node.guarded.read().state.ledger.txid
    }

    fn startup(&self) -> Startup<'_> {
        Startup { node: &self.node, journal: &self.journal, images: &self.images }
    }
}
