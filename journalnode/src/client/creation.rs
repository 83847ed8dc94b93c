//! Finding the cluster, and creating it.
//!
//! A creator stages its image on every node, and then asks one node to decide. A node decides only for the
//! proposal staged last, and stages nothing once it has a cluster, so at most one proposal is ever decided. The
//! other founders are then told of it by whoever comes next.

use std::path::Path;

use futures::future::{join_all, try_join_all};
use staddle_proto::{
    ClusterIdentity, TxId,
    peer::{JournalCluster, JournalImageChunk, JournalJoin, JournalMember, JournalOrigin},
};

use super::{Journal, JournalError, Remote, Survey, images};
use crate::members;

impl Journal {
    /// One attempt to find the cluster on a majority of the nodes.
    pub async fn open(&self) -> Result<ClusterIdentity, JournalError> {
        let JournalCluster { cluster_id, block_pool_id, .. } = self.cluster().await?.clone();
        Ok(ClusterIdentity { cluster_id, block_pool_id })
    }

    /// Tells this journal from every other, also from one that was rebuilt under the same ids.
    pub async fn token(&self) -> Result<u64, JournalError> {
        Ok(self.cluster().await?.token)
    }

    /// The addresses and origins of the nodes whose directories were imported. Every node must answer.
    pub async fn origins(&self) -> Result<Vec<(String, JournalOrigin)>, JournalError> {
        let (nodes, mut origins, mut failures) = (self.nodes(), Vec::new(), Vec::new());
        let questions: Vec<_> = nodes.iter().map(Remote::origin).collect();
        for (node, answer) in nodes.iter().zip(join_all(questions).await) {
            match answer {
                Ok(origin) if origin.cluster_id.is_empty() => {}
                Ok(origin) => origins.push((node.address.to_string(), origin)),
                Err(failure) => failures.push(failure),
            }
        }
        if failures.is_empty() { Ok(origins) } else { Err(JournalError::CannotCreate(failures.join("; "))) }
    }

    /// Like `open`, but if every node answers and none holds a cluster, creates one with `image` at txid 0.
    /// The identity returned is another's if that one won the race.
    pub async fn open_or_create(
        &self,
        identity: ClusterIdentity,
        image: &Path,
    ) -> Result<ClusterIdentity, JournalError> {
        match self.open().await {
            Err(JournalError::NotCreated) => {
                let created = self.create(identity, image).await;
                self.open().await.map_err(|error| created.err().unwrap_or(error))
            }
            opened => opened,
        }
    }

    pub(super) async fn cluster(&self) -> Result<&JournalCluster, JournalError> {
        if let Some(cluster) = self.0.cluster.get() {
            return Ok(cluster);
        }
        let on_majority = |survey: &Survey| {
            most_held(survey).is_some_and(|held| survey.holders(&held).count() >= self.majority())
        };
        let mut survey = self.survey(on_majority).await;
        let Some(cluster) = most_held(&survey) else {
            return Err(match survey.states.len() >= self.majority() {
                true => JournalError::NotCreated,
                false => JournalError::NoQuorum(survey.failures.join("; ")),
            });
        };
        let untold = survey.states.iter_mut().filter(|(_, state)| {
            state.cluster.is_none() && members::includes(&cluster.founders, state.member_id)
        });
        let join = JournalJoin { cluster: Some(cluster.clone()), decide: false };
        let mut joins = Vec::new();
        for (node, state) in untold {
            let join = join.clone();
            joins.push(async move { node.join(join).await.map(|joined| *state = joined) });
        }
        survey.failures.extend(join_all(joins).await.into_iter().filter_map(Result::err).collect::<Vec<_>>());
        // A journal that grows to twice its size is on no majority of the addresses until a writer has run.
        let rest_are_new = survey.failures.is_empty()
            && survey
                .states
                .iter()
                .all(|(_, state)| state.cluster.as_ref().is_none_or(|held| *held == cluster));
        if !(on_majority(&survey) || rest_are_new && survey.has_most_members(&cluster)) {
            return Err(survey.shortfall(&cluster));
        }
        Ok(self.0.cluster.get_or_init(|| cluster))
    }

    async fn create(&self, identity: ClusterIdentity, path: &Path) -> Result<(), JournalError> {
        let mut survey = self.survey(|_| false).await;
        if !survey.failures.is_empty() {
            return Err(JournalError::CannotCreate(survey.failures.join("; ")));
        }
        // Racing creators ask the same node to decide, so one of them wins.
        survey.states.sort_by_key(|(_, state)| state.member_id);
        if let Some(pair) = survey.states.windows(2).find(|pair| pair[0].1.member_id == pair[1].1.member_id) {
            let problem = format!("{} and {} are the same node", pair[0].0.address, pair[1].0.address);
            return Err(JournalError::CannotCreate(problem));
        }
        let (file, image) = images::open(path, TxId(0)).await?;
        let founders = survey.states.iter();
        let cluster = JournalCluster {
            token: rand::random(),
            cluster_id: identity.cluster_id,
            block_pool_id: identity.block_pool_id,
            founders: founders
                .map(|(node, state)| JournalMember { name: node.address.to_string(), id: state.member_id })
                .collect(),
            first_image: Some(image),
        };
        let header = JournalImageChunk {
            cluster: cluster.token,
            image: Some(image),
            stage: true,
            ..Default::default()
        };
        let staging =
            survey.states.iter().map(|(node, _)| images::upload(node.clone(), header.clone(), file.clone()));
        try_join_all(staging.collect::<Vec<_>>()).await.map_err(JournalError::CannotCreate)?;
        let decision = JournalJoin { cluster: Some(cluster), decide: true };
        survey.states[0].0.join(decision).await.map(drop).map_err(JournalError::CannotCreate)
    }
}

pub(super) fn most_held(survey: &Survey) -> Option<JournalCluster> {
    let clusters = survey.states.iter().filter_map(|(_, state)| state.cluster.as_ref());
    clusters.max_by_key(|cluster| survey.holders(cluster).count()).cloned()
}
