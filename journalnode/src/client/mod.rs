//! The journal as a NameNode uses it.

mod creation;
mod follower;
mod images;
mod inspection;
mod relocation;
mod remote;

use std::{
    io,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use futures::{StreamExt, stream::FuturesUnordered};
use staddle_config::{Config, ConfigError, JournalSettings, journal_addresses};
use staddle_proto::{
    Epoch, TxId,
    peer::{JournalCluster, JournalState},
};
use staddle_rpc::peer::Trust;
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;

pub use self::follower::{FollowError, Follower};
pub use self::inspection::{JournalNodeReport, JournalReport};
pub(crate) use self::remote::Remote;
use crate::{
    Writer,
    history::History,
    members::{is_majority, majority},
};

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("waiting for a majority of the JournalNodes ({0})")]
    NoQuorum(String),
    #[error("the JournalNodes hold no cluster yet")]
    NotCreated,
    #[error("waiting for every JournalNode, to create the cluster ({0})")]
    CannotCreate(String),
    #[error("another NameNode has taken epoch {0}")]
    Superseded(Epoch),
    #[error("no JournalNode could supply the image at txid {txid} ({causes})")]
    NoImage { txid: TxId, causes: String },
    #[error("cannot use the image file {path:?}: {cause}")]
    ImageFile { path: PathBuf, cause: io::Error },
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Journal(Arc<Shared>);

struct Shared {
    nodes: watch::Sender<Arc<[Remote]>>,
    settings: JournalSettings,
    trust: Trust,
    /// Once it is known, nodes of any other cluster are ignored.
    cluster: OnceLock<JournalCluster>,
}

/// The nodes' answers, as far as they were awaited.
#[derive(Default)]
struct Survey {
    states: Vec<(Remote, JournalState)>,
    failures: Vec<String>,
}

impl Survey {
    fn holders(&self, cluster: &JournalCluster) -> impl Iterator<Item = &JournalState> {
        self.states
            .iter()
            .map(|(_, state)| state)
            .filter(move |state| state.cluster.as_ref() == Some(cluster))
    }

    /// Whether a majority of the members answered. Nodes that are being added count only as addresses.
    fn has_most_members(&self, cluster: &JournalCluster) -> bool {
        let ids: Vec<_> = self.holders(cluster).map(|state| state.member_id).collect();
        let furthest = self.holders(cluster).max_by_key(|state| History::of(state).last());
        furthest.is_some_and(|state| is_majority(&state.members, ids.into_iter()))
    }

    /// What is wrong with each node that does not hold `cluster`.
    fn shortfall(&self, cluster: &JournalCluster) -> JournalError {
        let others = self.states.iter().filter_map(|(node, state)| match &state.cluster {
            None => Some(node.blame("it holds no cluster")),
            Some(other) if other != cluster => {
                Some(node.blame(format_args!("it belongs to another cluster, {:?}", other.cluster_id)))
            }
            Some(_) => None,
        });
        JournalError::NoQuorum(others.chain(self.failures.clone()).collect::<Vec<_>>().join("; "))
    }
}

impl Journal {
    /// Connects to nothing yet. It must be called inside a tokio runtime.
    pub fn new(addresses: Vec<String>, settings: JournalSettings, trust: Trust) -> Self {
        assert!(!addresses.is_empty(), "a journal needs a JournalNode");
        let nodes =
            watch::Sender::new(addresses.iter().map(|address| Remote::new(address, &trust)).collect());
        Self(Arc::new(Shared { nodes, settings, trust, cluster: OnceLock::new() }))
    }

    /// The one that the site files name.
    pub fn from_config(config: &Config, trust: Trust) -> Result<Self, ConfigError> {
        Ok(Self::new(journal_addresses(config)?, JournalSettings::from_config(config)?, trust))
    }

    /// The committed batches from the one that holds the txid next to `after`.
    pub fn follow(&self, after: TxId) -> Follower {
        Follower::new(self.clone(), after)
    }

    /// The highest commit that any node of a majority knows of.
    pub async fn committed(&self) -> Result<TxId, JournalError> {
        Ok(TxId(self.majority_states().await?.iter().map(|state| state.committed).max().unwrap_or_default()))
    }

    /// The last txid that no node of a majority holds any more.
    pub async fn purged(&self) -> Result<TxId, JournalError> {
        let states = self.majority_states().await?;
        Ok(states.iter().map(|state| History::of(state).base().txid).min().unwrap_or_default())
    }

    /// Takes a new epoch, recovers the log and commits a first record.
    pub async fn become_writer(&self) -> Result<Writer, JournalError> {
        let cluster = self.cluster().await?.clone();
        let mut nodes = self.0.nodes.subscribe();
        let first = addresses(&nodes.borrow_and_update());
        let relocations = WatchStream::from_changes(nodes).map(|nodes| addresses(&nodes));
        Writer::elect(first, relocations, cluster, &self.0.settings, self.0.trust.clone()).await
    }

    fn nodes(&self) -> Arc<[Remote]> {
        self.0.nodes.borrow().clone()
    }

    fn majority(&self) -> usize {
        majority(self.nodes().len())
    }

    /// Asks every node for its state, and waits until the answers are `enough` or all are in.
    async fn survey(&self, enough: impl Fn(&Survey) -> bool) -> Survey {
        let mut answers: FuturesUnordered<_> = self.nodes().iter().cloned().map(ask).collect();
        let mut survey = Survey::default();
        while !enough(&survey)
            && let Some(answer) = answers.next().await
        {
            match answer {
                Ok(state) => survey.states.push(state),
                Err(failure) => survey.failures.push(failure),
            }
        }
        survey
    }

    async fn majority_states(&self) -> Result<Vec<JournalState>, JournalError> {
        let cluster = self.cluster().await?;
        let enough = |survey: &Survey| survey.holders(cluster).count() >= self.majority();
        let survey = self.survey(enough).await;
        if enough(&survey) || survey.has_most_members(cluster) {
            Ok(survey.holders(cluster).cloned().collect())
        } else {
            Err(survey.shortfall(cluster))
        }
    }
}

fn addresses(nodes: &[Remote]) -> Vec<String> {
    nodes.iter().map(|node| node.address.to_string()).collect()
}

async fn ask(node: Remote) -> Result<(Remote, JournalState), String> {
    node.state().await.map(|state| (node, state))
}
