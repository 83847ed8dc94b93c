//! Tails the committed log.
//!
//! A request waits on a node, which answers the moment a later batch commits. The node that answered last is asked
//! first and the others soon after, so a dead, frozen or lagging one costs one head start, and an idle journal
//! costs nothing.

use std::{collections::VecDeque, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use staddle_proto::{TxId, peer::JournalFollow};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{Journal, Remote};
use crate::batch::{Batch, Kind, MESSAGE_BYTES, SealedBatch};

const HEAD_START: Duration = Duration::from_millis(20);
/// Now and then no node gets a head start, so one that is steady but far behind loses its place.
const FAIR_RACE_EVERY: u32 = 256;
const RETRY_DELAY: Duration = Duration::from_millis(100);
/// A follower that is up to date asks no more often than this, or each commit would wake it and a node.
const PACE: Duration = Duration::from_millis(4);
/// When one node has purged the position, the others have this long to supply it.
const PURGED_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FollowError {
    #[error("the JournalNodes have purged the edits that come next; a newer image is needed")]
    Purged,
}

/// A node's index, and a run of batches from it that is not empty.
type Fetched = Result<(usize, Vec<SealedBatch>), FollowError>;

pub struct Follower {
    journal: Journal,
    /// The end of what has been fetched.
    after: TxId,
    ready: VecDeque<SealedBatch>,
    /// At most one task. It outlives a cancelled `next`, which so loses nothing.
    fetching: JoinSet<Fetched>,
    favorite: usize,
    fetches: u32,
    up_to_date: bool,
    last_release: Option<TxId>,
}

impl Follower {
    pub(super) fn new(journal: Journal, after: TxId) -> Self {
        let (ready, fetching) = Default::default();
        Self {
            journal,
            after,
            ready,
            fetching,
            favorite: 0,
            fetches: 0,
            up_to_date: false,
            last_release: None,
        }
    }

    /// Whether the record before `start` came by here, and was a writer's release.
    pub fn saw_release_before(&self, start: TxId) -> bool {
        self.last_release.is_some_and(|release| release.next() == start)
    }

    /// The next committed batch, however long that takes. Cancel-safe.
    pub async fn next(&mut self) -> Result<Batch, FollowError> {
        loop {
            if let Some(batch) = self.ready.pop_front() {
                if batch.header.kind == Kind::Release {
                    self.last_release = Some(batch.last().txid);
                }
                return Ok(batch.into());
            }
            if self.fetching.is_empty() {
                self.start_fetch();
            }
            let Some(Ok(fetched)) = self.fetching.join_next().await else {
                // Only a runtime that is shutting down cancels the task.
                return std::future::pending().await;
            };
            self.fetches = self.fetches.wrapping_add(1);
            let (node, batches) = fetched?;
            self.favorite = node;
            self.after = batches[batches.len() - 1].last().txid;
            self.up_to_date =
                batches.iter().map(|batch| batch.bytes.len()).sum::<usize>() < MESSAGE_BYTES / 8;
            self.ready = batches.into();
            // A long replay applies one message while the next is on its way.
            if !self.up_to_date {
                self.start_fetch();
            }
        }
    }

    fn start_fetch(&mut self) {
        let favorite = Some(self.favorite).filter(|_| !self.fetches.is_multiple_of(FAIR_RACE_EVERY));
        self.fetching.spawn(fetch(self.journal.clone(), self.after, favorite, self.up_to_date));
    }
}

async fn fetch(journal: Journal, after: TxId, favorite: Option<usize>, up_to_date: bool) -> Fetched {
    if up_to_date {
        sleep(PACE).await;
    }
    let cluster = loop {
        match journal.cluster().await {
            Ok(cluster) => break cluster.token,
            Err(_) => sleep(RETRY_DELAY).await,
        }
    };
    let mut configured = journal.0.nodes.subscribe();
    loop {
        let nodes = configured.borrow_and_update().clone();
        tokio::select! {
            fetched = race(&nodes, JournalFollow { cluster, after: after.0 }, favorite) => return fetched,
            _ = configured.changed() => {}
        }
    }
}

async fn race(nodes: &[Remote], request: JournalFollow, favorite: Option<usize>) -> Fetched {
    let mut racers = FuturesUnordered::new();
    for (index, node) in nodes.iter().enumerate() {
        racers.push(async move {
            if favorite.is_some_and(|favorite| favorite != index) {
                sleep(HEAD_START).await;
            }
            fetch_from(node, request).await.map(|batches| (index, batches))
        });
    }
    let mut answer = racers.next().await;
    while let Some(Err(FollowError::Purged)) = answer {
        answer = timeout(PURGED_GRACE, racers.next()).await.ok().flatten();
    }
    answer.unwrap_or(Err(FollowError::Purged))
}

async fn fetch_from(node: &Remote, request: JournalFollow) -> Result<Vec<SealedBatch>, FollowError> {
    loop {
        if let Ok(answer) = node.client().follow(request).await.map(tonic::Response::into_inner) {
            if answer.purged.is_some() {
                return Err(FollowError::Purged);
            }
            match SealedBatch::verify_run(TxId(request.after), answer.batches) {
                Some(batches) if !batches.is_empty() => return Ok(batches),
                Some(_) => {}
                None => tracing::warn!("{}", node.blame("it sent a damaged batch")),
            }
        }
        sleep(RETRY_DELAY).await;
    }
}
