//! The writer's side of the protocol. It takes responses and the time, returns work, and owns no socket or clock.
//!
//! After any input, call `poll`. Then make `standing` visible to readers, and only then do the work: a release
//! must not leave before the lease is withdrawn.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use staddle_config::JournalSettings;
use staddle_proto::{
    Epoch, TxId,
    peer::{JournalCluster, JournalPromise, JournalState, from_journal::Response, to_journal::Request},
};

use super::{
    backlog::Backlog,
    election,
    link::{Link, Session},
    term::Term,
};
use crate::{history::History, lease::Time, members};

/// A longer gap between polls means that this process was paused, which says nothing about the nodes.
const PAUSE: Duration = Duration::from_millis(400);
const IDLE_POLL: Duration = Duration::from_millis(100);

pub enum Work {
    /// Drop the link's session, if it has one, and open another.
    Connect(usize),
    Send(usize, Request),
}

/// What the writer's users may rely on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub epoch: Epoch,
    /// The writer's first record, once it is committed.
    pub start: Option<TxId>,
    pub committed: TxId,
    /// Reads may be answered until then. It is zero before the first lease and after the last.
    pub lease_until: Time,
    /// No majority has answered, or nothing has committed, for the quorum timeout.
    pub stalled: bool,
    pub disks_full: bool,
    pub end: Option<End>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Superseded(Epoch),
    Released,
}

pub(super) struct WriterCore {
    cluster: JournalCluster,
    /// Tells this writer's promises from a rival's for the same epoch.
    token: u64,
    settings: JournalSettings,
    backlog: Arc<Mutex<Backlog>>,
    links: Vec<Link>,
    /// Chosen once a majority has told its promises.
    epoch: Option<Epoch>,
    /// Begins when a majority has promised the epoch.
    term: Option<Term>,
    superseded_by: Option<Epoch>,
    work: Vec<Work>,
    polled: Time,
    /// Since when this process has run without a pause.
    awake_since: Time,
}

impl WriterCore {
    pub fn new(
        addresses: &[String],
        cluster: JournalCluster,
        token: u64,
        settings: JournalSettings,
        backlog: Arc<Mutex<Backlog>>,
        now: Time,
    ) -> Self {
        Self {
            cluster,
            token,
            settings,
            backlog,
            links: addresses.iter().map(|address| Link::new(address.clone(), now)).collect(),
            epoch: None,
            term: None,
            superseded_by: None,
            work: Vec::new(),
            polled: now,
            awake_since: now,
        }
    }

    pub fn receive(&mut self, index: usize, response: Response, now: Time) {
        if matches!(self.links[index].session, Session::Down { .. }) {
            return;
        }
        self.links[index].heard = now;
        match (response, &mut self.term) {
            (Response::State(state), _) => self.receive_state(index, state, now),
            (Response::Ack(ack), Some(term)) => term.receive_ack(&mut self.links, index, ack, now),
            (Response::Batches(batches), Some(term)) => {
                term.relay(&mut self.links, index, batches, &mut self.work, now);
            }
            (_, None) => self.disconnected(index, "it answered what was not asked".into(), now),
        }
    }

    pub fn disconnected(&mut self, index: usize, cause: String, now: Time) {
        self.links[index].fail(cause, now);
    }

    /// Looks for the nodes at other addresses. Every session ends, and links are numbered anew.
    pub fn relocate(&mut self, addresses: &[String], now: Time) {
        self.links = addresses.iter().map(|address| Link::new(address.clone(), now)).collect();
        self.work.clear();
    }

    /// Commits what has been appended and then a release. Later appends are dropped.
    pub fn release(&mut self) {
        self.backlog.lock().close();
        if let Some(term) = &mut self.term {
            term.release();
        }
    }

    /// Adds to `work`, and returns when to poll again if nothing happens.
    pub fn poll(&mut self, now: Time, work: &mut Vec<Work>) -> Time {
        if now > self.polled + PAUSE {
            self.awake_since = now;
        }
        self.polled = now;
        let mut next = now + IDLE_POLL;
        if self.superseded_by.is_some() {
            return next;
        }
        work.append(&mut self.work);
        for (index, link) in self.links.iter_mut().enumerate() {
            match link.session {
                Session::Down { retry_at } if retry_at > now => next = next.min(retry_at),
                Session::Down { .. } => {
                    (link.session, link.heard) = (Session::Asking, now);
                    work.extend([
                        Work::Connect(index),
                        Work::Send(index, Request::Hello(self.cluster.clone())),
                    ]);
                }
                _ if now > link.heard.max(self.awake_since) + self.settings.quorum_timeout => {
                    link.fail("no answer".into(), now);
                }
                _ => {}
            }
        }
        let Some(term) = &mut self.term else { return next };
        term.forget(&self.links, self.settings.retained_bytes);
        next.min(term.poll(&mut self.links, &self.backlog, work, now))
    }

    pub fn standing(&self, now: Time) -> Standing {
        let mut standing = self.term.as_ref().map(|term| term.standing(&self.links)).unwrap_or_default();
        let progress = self.term.as_ref().map_or(Time::ZERO, Term::last_progress);
        standing.stalled = now > progress.max(self.awake_since) + self.settings.quorum_timeout;
        if let Some(epoch) = self.superseded_by {
            (standing.end, standing.lease_until) = (Some(End::Superseded(epoch)), Time::ZERO);
        }
        standing
    }

    /// What keeps each node from counting, for an operator.
    pub fn shortfall(&self) -> String {
        let troubles = self.links.iter().filter_map(|link| {
            let trouble = match (&link.session, &self.term) {
                (Session::Down { .. } | Session::Asking, _) => &link.failure,
                (Session::Answered(state), _) if state.lost_through.is_some() => "its log is damaged",
                (Session::Answered(state), _) if state.doubt_through.is_some() => {
                    "its last write is in doubt until the other nodes answer"
                }
                (Session::Answered(state), _) if !members::includes(&state.members, state.member_id) => {
                    "it was emptied, and is not a member"
                }
                (Session::Live(replica), Some(term)) => term.trouble_with(replica)?,
                _ => return None,
            };
            Some(format!("{}: {trouble}", link.address))
        });
        troubles.collect::<Vec<_>>().join("; ")
    }

    fn receive_state(&mut self, index: usize, state: JournalState, now: Time) {
        let promised = Epoch(state.promised);
        match (self.epoch, &self.term) {
            (Some(epoch), _) if promised > epoch => self.superseded_by = Some(promised),
            (Some(epoch), _) if promised < epoch => self.ask_for_promise(index, epoch),
            (_, Some(term)) => {
                // Reads that were asked of this link's last session will never be answered.
                for replica in self.links.iter_mut().filter_map(Link::replica_mut) {
                    replica.source.take_if(|source| *source == index);
                }
                self.links[index].session = Session::Live(term.enlist(&state));
            }
            (_, None) => {
                self.links[index].session = Session::Answered(Box::new(state));
                self.advance_election(now);
            }
        }
    }

    fn ask_for_promise(&mut self, index: usize, epoch: Epoch) {
        self.links[index].session = Session::Asking;
        self.work
            .push(Work::Send(index, Request::Promise(JournalPromise { epoch: epoch.0, writer: self.token })));
    }

    fn advance_election(&mut self, now: Time) {
        let states: Vec<_> = self.links.iter().filter_map(Link::state).collect();
        let Some(epoch) = self.epoch else {
            // No epoch is taken that cannot be won, or a cut-off NameNode would fence a working one.
            if election::choose(&states, self.links.len()).is_some() {
                let epoch = Epoch(states.iter().map(|state| state.promised).max().unwrap_or_default()).next();
                self.epoch = Some(epoch);
                for index in 0..self.links.len() {
                    if self.links[index].state().is_some() {
                        self.ask_for_promise(index, epoch);
                    }
                }
            }
            return;
        };
        let (voters, refusers): (Vec<_>, Vec<_>) =
            states.iter().partition(|state| state.promised_to == self.token);
        let rival_won = states.iter().any(|state| History::of(state).last().epoch >= epoch);
        match election::choose(&voters, self.links.len()).filter(|_| !rival_won) {
            Some(adopted) => {
                let lease_nanos = voters.iter().map(|voter| voter.lease_nanos).max().unwrap_or_default();
                let wait = if adopted.released { Duration::ZERO } else { Duration::from_nanos(lease_nanos) };
                let term = Term::begin(epoch, adopted, now + wait, &self.backlog, now);
                for link in &mut self.links {
                    if let Some(state) = link.state() {
                        link.session = Session::Live(term.enlist(state));
                    }
                }
                self.term = Some(term);
            }
            None => {
                let awaited = self.links.iter().any(|link| matches!(link.session, Session::Asking));
                if rival_won || (!refusers.is_empty() && !awaited) {
                    self.superseded_by = Some(epoch);
                }
            }
        }
    }
}
