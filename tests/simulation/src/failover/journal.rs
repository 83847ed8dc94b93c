//! The journal as a NameNode's process uses it: finding or creating the cluster, images, and following.

use std::{cell::Cell, rc::Rc, time::Duration};

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use staddle_journalnode::{FollowError, cores::SealedBatch};
use staddle_proto::{
    TxId,
    peer::{JournalCluster, JournalJoin, JournalMember, JournalState},
};

use super::{
    cluster::{Cluster, JournalHost},
    journalnode::{Image, JournalNode},
};
use crate::engine::{Process, millis};

const ANSWER_TIMEOUT: Duration = millis(600);
const RETRY_PAUSE: Duration = millis(50);
/// A follower turns to the next node after this long without a commit.
const FOLLOW_PATIENCE: Duration = millis(150);

type Answer<T> = (Rc<JournalNode>, T);

/// `None` if the node refuses, or does not answer in time. The request leaves at once.
pub fn ask<T: 'static, F: FnOnce(&JournalNode) -> Option<T> + 'static>(
    caller: &Process,
    node: Rc<JournalNode>,
    work: F,
) -> impl Future<Output = Option<Answer<T>>> + use<T, F> {
    let (caller, server) = (caller.clone(), node.clone());
    let answer = caller.call(&node.process, async move { work(&server) });
    async move { Some((node, caller.timeout(ANSWER_TIMEOUT, answer).await?.ok()??)) }
}

pub async fn insist<T>(process: &Process, attempt: impl AsyncFn() -> Option<T>) -> T {
    loop {
        match attempt().await {
            Some(value) => return value,
            None => process.sleep(RETRY_PAUSE).await,
        }
    }
}

pub struct Journal {
    pub process: Process,
    pub cluster: Rc<Cluster>,
    pub listed: Rc<Cell<usize>>,
    pub identity: JournalCluster,
}

impl Journal {
    /// One attempt. With a `first_image`, it creates the cluster if every node answers and none holds one.
    pub async fn open(
        process: &Process,
        cluster: &Rc<Cluster>,
        listed: &Rc<Cell<usize>>,
        first_image: Option<&Image>,
    ) -> Option<Self> {
        let hosts = &cluster.journal_hosts[..listed.get()];
        let held =
            |answers: &[Answer<JournalState>]| answers.iter().filter(|(_, it)| it.cluster.is_some()).count();
        let is_enough = |answers: &[_]| held(answers) > hosts.len() / 2;
        let answers = gather(process, hosts, JournalNode::state, is_enough).await;
        let Some(identity) = answers.iter().find_map(|(_, state)| state.cluster.clone()) else {
            if answers.len() == hosts.len() {
                create(process, answers, first_image?).await;
            }
            return None;
        };
        let is_untold = |(_, state): &&Answer<JournalState>| {
            state.cluster.is_none() && identity.founders.iter().any(|founder| founder.id == state.member_id)
        };
        let tell = |(node, _): &Answer<_>| join(process, node.clone(), identity.clone(), false);
        let told = join_all(answers.iter().filter(is_untold).map(tell)).await.into_iter().flatten().count();
        (held(&answers) + told > hosts.len() / 2).then(|| Self {
            process: process.clone(),
            cluster: cluster.clone(),
            listed: listed.clone(),
            identity,
        })
    }

    pub fn hosts(&self) -> &[JournalHost] {
        &self.cluster.journal_hosts[..self.listed.get()]
    }

    /// The answers of the first majority that accepts.
    async fn on_majority<T: 'static>(
        &self,
        work: impl Fn(&JournalNode) -> Option<T> + Clone + 'static,
    ) -> Option<Vec<T>> {
        let hosts = self.hosts();
        let is_enough = |answers: &[_]| answers.len() > hosts.len() / 2;
        let answers = gather(&self.process, hosts, work, is_enough).await;
        is_enough(&answers).then(|| answers.into_iter().map(|(_, answer)| answer).collect())
    }

    async fn states(&self) -> Option<Vec<JournalState>> {
        self.on_majority(|node| node.state().filter(|state| state.cluster.is_some())).await
    }

    pub async fn committed(&self) -> Option<TxId> {
        self.states().await?.iter().map(|state| TxId(state.committed)).max()
    }

    pub async fn images(&self) -> Option<Vec<TxId>> {
        Some(self.states().await?.into_iter().flat_map(|state| state.images).map(TxId).collect())
    }

    pub async fn put_image(&self, image: Image) -> Option<()> {
        let token = self.identity.token;
        self.on_majority(move |node| node.receive_image(token, &image, false)).await.map(drop)
    }

    pub async fn fetch_image(&self, txid: TxId) -> Option<Image> {
        let send = move |node: &JournalNode| node.send_image(txid.0);
        Some(gather(&self.process, self.hosts(), send, |answers| !answers.is_empty()).await.pop()?.1)
    }

    /// The next committed batches, from the node `favorite` or else from the ones after it.
    pub async fn follow(&self, after: TxId, favorite: &Cell<usize>) -> Result<Vec<SealedBatch>, FollowError> {
        loop {
            let hosts = self.hosts();
            let mut is_purged = false;
            for _ in hosts {
                let (node, token) = (hosts[favorite.get()].node.get(), self.identity.token);
                let answers = self
                    .process
                    .request(&node.process, |reply| node.clone().serve_follower(token, after, reply));
                match self.process.timeout(FOLLOW_PATIENCE, answers.receive()).await {
                    Some(Ok(read)) if read.purged.is_some() => is_purged = true,
                    Some(Ok(read)) if !read.batches.is_empty() => {
                        return Ok(
                            SealedBatch::verify_run(after, read.batches).expect("a node sent a bad batch")
                        );
                    }
                    _ => {}
                }
                favorite.set((favorite.get() + 1) % hosts.len());
            }
            if is_purged {
                return Err(FollowError::Purged);
            }
            self.process.sleep(RETRY_PAUSE).await;
        }
    }
}

/// Asks every node, and waits until the answers are enough or all are in.
async fn gather<T: 'static>(
    process: &Process,
    hosts: &[JournalHost],
    work: impl Fn(&JournalNode) -> Option<T> + Clone + 'static,
    is_enough: impl Fn(&[Answer<T>]) -> bool,
) -> Vec<Answer<T>> {
    let mut awaited: FuturesUnordered<_> =
        hosts.iter().map(|host| ask(process, host.node.get(), work.clone())).collect();
    let mut answers = Vec::new();
    while !is_enough(&answers)
        && let Some(answer) = awaited.next().await
    {
        answers.extend(answer);
    }
    answers
}

async fn join(
    process: &Process,
    node: Rc<JournalNode>,
    identity: JournalCluster,
    decide: bool,
) -> Option<()> {
    let join = JournalJoin { cluster: Some(identity), decide };
    ask(process, node, |node| node.with(|acceptor| acceptor.join(join))).await.map(drop)
}

async fn create(process: &Process, mut nodes: Vec<Answer<JournalState>>, image: &Image) {
    nodes.sort_by_key(|(_, state)| state.member_id);
    let founder = |(node, state): &Answer<JournalState>| JournalMember {
        name: node.process.name().into(),
        id: state.member_id,
    };
    let token = process.sim().number(1..u64::MAX);
    let (founders, first_image) = (nodes.iter().map(founder).collect(), Some(image.description));
    let identity = JournalCluster { token, founders, first_image, ..Default::default() };
    let stage = |(node, _): &Answer<_>| {
        let image = image.clone();
        ask(process, node.clone(), move |node| node.receive_image(token, &image, true))
    };
    let is_created = join_all(nodes.iter().map(stage)).await.iter().all(Option::is_some)
        && join(process, nodes[0].0.clone(), identity, true).await.is_some();
    process.note(if is_created { "creation: succeeded" } else { "creation: failed, or lost a race" });
}
