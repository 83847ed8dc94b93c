//! The journal's one writer: the handle that a NameNode holds, over a core that a task drives.

mod backlog;
pub(crate) mod core;
mod driver;
mod election;
pub(crate) mod engine;
mod gate;
mod link;
mod membership;
#[cfg(test)]
mod protocol_tests;
mod term;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use staddle_config::JournalSettings;
use staddle_proto::{Epoch, TxId, peer::JournalCluster};
use staddle_rpc::peer::Trust;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

pub use self::gate::Unsettled;
use self::{
    backlog::Backlog,
    core::{End, Standing},
    driver::Driver,
    engine::WriterEngine,
    gate::Gate,
};
use crate::{
    JournalError,
    batch::Kind,
    lease::{self, Time},
};

/// `admit` refuses while this much waits to be sent.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// Why a change must not be applied now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("no majority of the JournalNodes is answering ({0})")]
    NoQuorum(String),
    #[error("the JournalNodes are {} MiB of edits behind", MAX_BACKLOG_BYTES >> 20)]
    Backlog,
    #[error("the JournalNodes' disks are nearly full")]
    DisksFull,
    #[error("this NameNode is no longer the journal's writer")]
    Fenced,
}

/// What the handles and the engine share.
#[derive(Default)]
struct Shared {
    backlog: Arc<Mutex<Backlog>>,
    /// Rung when the engine has edits to send, or is to release or stop.
    prompt: Notify,
    gate: Gate,
    /// The standing when its health last changed, and what a stalled writer waits for.
    health: watch::Sender<(Standing, String)>,
    /// Spares `admit` a look at `health`.
    troubled: AtomicBool,
    releasing: AtomicBool,
    stopped: AtomicBool,
}

struct StopOnDrop(Arc<Shared>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.raise(&self.0.stopped);
    }
}

impl Shared {
    fn raise(&self, flag: &AtomicBool) {
        flag.store(true, Ordering::SeqCst);
        self.prompt.notify_one();
    }

    fn report(&self, standing: Standing, shortfall: String) {
        self.troubled
            .store(standing.stalled || standing.disks_full || standing.end.is_some(), Ordering::SeqCst);
        self.health.send_replace((standing, shortfall));
    }

    async fn health_when(&self, condition: impl Fn(&Standing) -> bool) -> (Standing, String) {
        let mut health = self.health.subscribe();
        health.wait_for(|(standing, _)| condition(standing)).await.expect("the sender is a field").clone()
    }
}

/// Clones share one writer, which stops when the last is dropped.
#[derive(Clone)]
pub struct Writer {
    shared: Arc<Shared>,
    epoch: Epoch,
    start: TxId,
    quorum_timeout: Duration,
    _stop_on_drop: Arc<StopOnDrop>,
}

impl Writer {
    pub(crate) async fn elect(
        addresses: Vec<String>,
        relocations: impl futures::Stream<Item = Vec<String>> + Send + 'static,
        cluster: JournalCluster,
        settings: &JournalSettings,
        trust: Trust,
    ) -> Result<Self, JournalError> {
        let (engine, elected) =
            WriterEngine::new(&addresses, cluster, rand::random(), settings, lease::now());
        tokio::spawn(Driver::new(engine, addresses, trust).run(relocations));
        elected.await
    }

    fn once_elected(
        shared: Arc<Shared>,
        quorum_timeout: Duration,
    ) -> impl Future<Output = Result<Self, JournalError>> {
        let _stop_on_drop = Arc::new(StopOnDrop(shared.clone()));
        async move {
            match shared.health_when(|now| now.start.is_some() || now.stalled || now.end.is_some()).await {
                (Standing { end: Some(End::Superseded(epoch)), .. }, _) => {
                    Err(JournalError::Superseded(epoch))
                }
                (Standing { start: Some(start), epoch, .. }, _) => {
                    Ok(Self { shared, epoch, start, quorum_timeout, _stop_on_drop })
                }
                (_, shortfall) => Err(JournalError::NoQuorum(shortfall)),
            }
        }
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// The txid of this writer's first record. It and all before it are committed.
    pub fn start(&self) -> TxId {
        self.start
    }

    /// Adds one edit, which `encode` appends to the buffer. It never waits. Once the writer is fenced or
    /// releasing, the txid never settles.
    pub fn append(&self, encode: impl FnOnce(&mut Vec<u8>)) -> TxId {
        self.push(Kind::Edits, encode)
    }

    /// Adds a record with which each JournalNode starts a new segment.
    pub fn roll(&self) -> TxId {
        self.push(Kind::Roll, |_| {})
    }

    fn push(&self, kind: Kind, encode: impl FnOnce(&mut Vec<u8>)) -> TxId {
        let mut backlog = self.shared.backlog.lock();
        // Otherwise the engine has been told, or will look when a batch commits.
        let is_first = backlog.is_empty();
        let txid = backlog.push(kind, encode);
        drop(backlog);
        if is_first {
            self.shared.prompt.notify_one();
        }
        txid
    }

    /// Resolves once `txid` is committed, and the read lease is valid at or after the moment of the first poll.
    pub async fn settled(&self, txid: TxId) -> Result<(), Unsettled> {
        self.settled_since(txid, lease::now()).await
    }

    /// Resolves once `txid` is committed, and the read lease is valid at or after `called` on the engine's clock.
    pub async fn settled_since(&self, txid: TxId, called: Time) -> Result<(), Unsettled> {
        self.shared.gate.settled(txid, called).await
    }

    pub fn committed(&self) -> TxId {
        self.shared.gate.committed()
    }

    pub fn has_lease(&self) -> bool {
        self.shared.gate.lease_covers(lease::now())
    }

    /// Whether a change that is applied now can be expected to commit.
    pub fn admit(&self) -> Result<(), Refusal> {
        if self.shared.troubled.load(Ordering::SeqCst) {
            match &*self.shared.health.borrow() {
                (Standing { end: Some(_), .. }, _) => return Err(Refusal::Fenced),
                (Standing { stalled: true, .. }, shortfall) => {
                    return Err(Refusal::NoQuorum(shortfall.clone()));
                }
                (Standing { disks_full: true, .. }, _) => return Err(Refusal::DisksFull),
                _ => {}
            }
        }
        if self.shared.backlog.lock().bytes() >= MAX_BACKLOG_BYTES { Err(Refusal::Backlog) } else { Ok(()) }
    }

    /// Resolves when another writer has taken over, or this one has been released.
    pub async fn fenced(&self) {
        self.shared.health_when(|standing| standing.end.is_some()).await;
    }

    /// Commits all that was appended, gives up the lease, and commits a release so that the successor need not
    /// wait. Without a majority it stops the writer after the quorum timeout; `committed` tells how far it got.
    pub async fn release(&self) {
        self.release_before(sleep(self.quorum_timeout)).await;
    }

    /// Like `release`, with a deadline of the caller's.
    pub async fn release_before(&self, deadline: impl Future<Output = ()>) {
        self.shared.raise(&self.shared.releasing);
        tokio::select! {
            biased;
            _ = self.shared.health_when(|now| now.end.is_some() || now.stalled) => {}
            () = deadline => {}
        }
        self.shared.raise(&self.shared.stopped);
        self.fenced().await;
    }
}
