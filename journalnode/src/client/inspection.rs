//! How far each JournalNode has got, for operators.

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use staddle_proto::peer::JournalState;

use super::{Journal, Survey, ask, creation::most_held};
use crate::{
    history::History,
    members::{includes, is_majority},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JournalReport {
    /// The configured ones.
    pub nodes: Vec<JournalNodeReport>,
    /// As the journal records them, or as configured while no node answers.
    pub members: usize,
    /// The members that answer, with an intact log.
    pub sound: usize,
    pub has_majority: bool,
    pub committed: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalNodeReport {
    pub address: String,
    /// Why it is not a sound member.
    pub trouble: Option<String>,
    /// The end of its log. `None` unless it answers with this cluster's.
    pub txid: Option<u64>,
    /// The committed records that it lacks.
    pub lag: Option<u64>,
}

impl Journal {
    /// Asks every node, and waits for the slowest or its timeout.
    pub async fn inspect(&self) -> JournalReport {
        let nodes = self.nodes();
        let answers = join_all(nodes.iter().cloned().map(ask)).await;
        let survey = Survey { states: answers.iter().flatten().cloned().collect(), failures: Vec::new() };
        let cluster = self.0.cluster.get().cloned().or_else(|| most_held(&survey)).unwrap_or_default();
        let holders: Vec<_> = survey.holders(&cluster).collect();
        let furthest = holders.iter().max_by_key(|state| History::of(state).last());
        let members = furthest.map_or(&[][..], |state| &state.members[..]);
        let committed = holders.iter().map(|state| state.committed).max().unwrap_or_default();
        let trouble = |state: &JournalState| match &state.cluster {
            None => Some("it is empty"),
            Some(other) if *other != cluster => Some("it belongs to another cluster"),
            _ if state.lost_through.or(state.doubt_through).is_some() => {
                Some("it is refilling a damaged log")
            }
            _ if !includes(members, state.member_id) => Some("it is not yet a member"),
            _ => None,
        };
        let reports = nodes.iter().zip(&answers).map(|(node, answer)| {
            let state = answer.as_ref().map(|(_, state)| state);
            let held = state.ok().filter(|state| state.cluster.as_ref() == Some(&cluster));
            let txid = held.map(|state| History::of(state).last().txid.0);
            let trouble = state.map_or_else(|cause| Some(cause.trim_start_matches(&node.blame(""))), trouble);
            JournalNodeReport {
                address: node.address.to_string(),
                trouble: trouble.map(String::from),
                txid,
                lag: txid.map(|txid| committed.saturating_sub(txid)),
            }
        });
        let is_sound =
            |id: u64| holders.iter().any(|state| state.member_id == id && trouble(state).is_none());
        JournalReport {
            nodes: reports.collect(),
            members: if members.is_empty() { nodes.len() } else { members.len() },
            sound: members.iter().filter(|member| is_sound(member.id)).count(),
            has_majority: is_majority(members, holders.iter().map(|state| state.member_id)),
            committed,
        }
    }
}
