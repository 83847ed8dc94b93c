//! Watches the JournalNodes and the other NameNodes, so that any NameNode can show the whole cluster.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde::Serialize;
use staddle_config::NameNodeAddress;
use staddle_journalnode::Journal;
use staddle_monitor::wall_millis;
use tokio::time::sleep;

use super::calls::Calls;
use super::notes::{Noted, Term};
use super::pulse::Point;
use super::verdict::{self, Verdict};
use super::vitals::Vitals;
use super::{Monitor, Seen};
use crate::clock;
use crate::ha::{Peer, Phase, VITALS};

const PERIOD: Duration = Duration::from_secs(1);
/// While a node is missed it is asked more often, so that a cluster which has just started soon looks whole.
const FIRST_RETRY: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_TERMS: usize = 20;

/// What came of asking another NameNode.
#[derive(Clone, Default, Serialize)]
pub struct Sighting {
    /// `None` while it does not answer: old figures are not shown.
    pub vitals: Option<Vitals>,
    pub silence: Option<String>,
    pub heard_millis: Option<u64>,
}

#[derive(Serialize)]
pub struct Member {
    pub id: String,
    pub rpc: String,
    pub http: String,
    pub is_own: bool,
    #[serde(flatten)]
    pub sighting: Sighting,
}

/// What `/api/cluster` answers.
#[derive(Serialize)]
pub struct Overview {
    now_millis: u64,
    nameservice: String,
    verdict: Verdict,
    /// The NameNode whose figures count: the active, or else this one.
    source: String,
    namenodes: Vec<Member>,
    terms: Vec<Term>,
    points: Vec<Point>,
}

impl Seen {
    pub(super) fn learn(&mut self, terms: impl IntoIterator<Item = Term>) {
        self.terms.extend(terms.into_iter().map(|term| (term.accession.epoch, term)));
        while self.terms.len() > MAX_TERMS {
            self.terms.pop_first();
        }
    }
}

impl Monitor {
    /// `None` on a node that is not a member.
    pub async fn overview(&self) -> Option<Overview> {
        let own = self.own.as_ref()?;
        let (vitals, now_millis) = (self.vitals().await, wall_millis());
        let (terms, seen) = (vitals.terms.clone(), self.seen.lock());
        let here = Sighting { vitals: Some(vitals), silence: None, heard_millis: Some(now_millis) };
        let member = |address: &NameNodeAddress| Member {
            id: address.id.clone(),
            rpc: address.rpc.clone(),
            http: address.http.clone(),
            is_own: address == own,
            sighting: if address == own { Some(&here) } else { seen.peers.get(&address.id) }
                .cloned()
                .unwrap_or_default(),
        };
        let namenodes: Vec<_> = self.nameservice.namenodes.iter().map(member).collect();
        Some(Overview {
            now_millis,
            nameservice: self.nameservice.id.clone(),
            verdict: verdict::judge(&namenodes),
            source: verdict::active(&namenodes).map_or(&own.id, |(member, _)| &member.id).clone(),
            namenodes,
            terms,
            points: seen.pulse.points.iter().copied().collect(),
        })
    }

    pub async fn watch(self: Arc<Self>, journal: Journal) -> Infallible {
        let others =
            self.nameservice.namenodes.iter().filter(|it| self.own.as_ref().is_some_and(|own| own != *it));
        let peers = join_all(others.map(|address| self.watch_peer(address)).collect::<Vec<_>>());
        tokio::join!(self.watch_journal(&journal), self.take_pulse(), peers).0
    }

    pub(super) fn own_term(&self, noted: &Noted) -> Option<Term> {
        Some(Term { namenode: self.own.as_ref()?.id.clone(), accession: noted.accession? })
    }

    async fn watch_journal(&self, journal: &Journal) -> Infallible {
        let mut pace = Pace::default();
        loop {
            let report = journal.inspect().await;
            let (applied, is_whole) =
                (self.node.guarded.read().state.ledger.txid.0, report.sound == report.members);
            {
                let mut seen = self.seen.lock();
                seen.behind = report.committed.saturating_sub(applied);
                seen.journal = Some(report);
            }
            pace.wait(is_whole).await;
        }
    }

    async fn watch_peer(&self, address: &NameNodeAddress) -> Infallible {
        let (peer, mut pace) = (Peer::new(&address.rpc, self.node.gate.login()), Pace::default());
        let mut phase = self.node.phase.subscribe();
        loop {
            let is_active = *phase.borrow() == Phase::Active;
            let answer = peer.ask::<Vec<u8>>(VITALS, PATIENCE).await;
            let read = |json: Vec<u8>| {
                serde_json::from_slice::<Vitals>(&json)
                    .map_err(|_| "it runs another version of Staddle".to_owned())
            };
            let answer = answer.and_then(read);
            let is_up = answer.as_ref().is_ok_and(|vitals| !vitals.is_starting());
            let knows_active = {
                let mut seen = self.seen.lock();
                seen.learn(answer.iter().flat_map(|vitals| vitals.terms.clone()));
                let sighting = seen.peers.entry(address.id.clone()).or_default();
                sighting.heard_millis = answer.is_ok().then(wall_millis).or(sighting.heard_millis);
                sighting.silence = answer.as_ref().err().cloned();
                sighting.vitals = answer.ok();
                is_active || seen.peers.values().any(|it| it.vitals.as_ref().is_some_and(|it| it.has_lease))
            };
            // After a handover, old news of the successor would look like an outage.
            tokio::select! {
                () = pace.wait(is_up && knows_active) => {}
                _ = phase.wait_for(|phase| (*phase == Phase::Active) != is_active) => pace = Pace::default(),
            }
        }
    }

    async fn take_pulse(&self) -> Infallible {
        loop {
            sleep(PERIOD).await;
            let (calls, own_term) = (Calls::read(), self.own_term(&self.node.notes.read()));
            let seen = &mut *self.seen.lock();
            seen.learn(own_term);
            let others: Vec<_> =
                seen.peers.values().filter_map(|it| Some(&it.vitals.as_ref()?.beat)).collect();
            seen.pulse.take(&calls, &others, clock::now());
        }
    }
}

/// The pause before the next retry.
#[derive(Default)]
struct Pace(Duration);

impl Pace {
    async fn wait(&mut self, is_well: bool) {
        self.0 = if is_well { Duration::ZERO } else { (2 * self.0).clamp(FIRST_RETRY, PERIOD) };
        sleep(if is_well { PERIOD } else { self.0 }).await;
    }
}
