//! One ZKFC's side of the election on the JournalNodes. Owns no socket and reads no clock: `now` is
//! the time since any fixed start.
//!
//! The lock is held while a majority's grants are younger than the lease, counted from when each
//! claim was sent. A split vote needs no timer: a candidate lets go as soon as it could not reach a
//! majority even if all who rank below it let go, and the lowest in a split never could.

use std::time::Duration;

use staddle_proto::peer::{LockClaim, LockHolder, LockState};

use super::{Candidacy, Standing};

const RENEWALS_PER_LEASE: u32 = 8;

pub struct Candidate {
    name: String,
    lease: Duration,
    votes: Vec<Vote>,
    candidacy: Option<Candidacy>,
    /// Set by a win, and kept while the JournalNodes are out of reach, so that their return deposes
    /// nobody.
    incumbent: bool,
    /// How many more renewals a winner sends while it hears from no majority. The silence may be its own
    /// pause, so it does not let go at once; but in the end it must, or it could keep a rival from a majority.
    unanswered_renewals_left: u32,
    last_claim: LockClaim,
    /// The first claim of the present unbroken run. Grants to earlier ones were released since.
    claiming_since: Option<u64>,
    claim_again: bool,
}

/// What one JournalNode said last.
#[derive(Clone, Default)]
struct Vote {
    state: LockState,
    connected: bool,
    /// A restarted JournalNode has forgotten its grant. The holder has until then to renew it.
    reserved_until: Duration,
}

impl Candidate {
    pub fn new(name: &str, journalnodes: usize, lease: Duration) -> Self {
        Self {
            name: name.to_owned(),
            lease,
            votes: vec![Vote::default(); journalnodes],
            candidacy: None,
            incumbent: false,
            unanswered_renewals_left: 0,
            last_claim: LockClaim::default(),
            claiming_since: None,
            claim_again: true,
        }
    }

    pub fn renewal_period(&self) -> Duration {
        self.lease / RENEWALS_PER_LEASE
    }

    pub fn set_candidacy(&mut self, candidacy: Option<Candidacy>) {
        if self.candidacy != candidacy {
            (self.candidacy, self.incumbent, self.claiming_since) = (candidacy, false, None);
            self.unanswered_renewals_left = 0;
            self.claim_again = true;
        }
    }

    pub fn handle_state(&mut self, journalnode: usize, state: LockState, now: Duration) {
        let vote = &mut self.votes[journalnode];
        let was_rivals = vote.state.holder.as_ref().is_some_and(|holder| holder.candidate != self.name);
        if state.holder.is_some() {
            vote.reserved_until = Duration::ZERO;
        } else if was_rivals && !vote.connected {
            vote.reserved_until = now + self.lease / 2;
        }
        self.claim_again |= state.holder.is_none() && self.last_claim.wanted;
        (vote.state, vote.connected) = (state, true);
    }

    /// Takes a new list of JournalNodes, given as each one's place in the old list.
    pub fn relocate(&mut self, places: impl Iterator<Item = Option<usize>>) {
        self.votes =
            places.map(|place| place.map(|old| self.votes[old].clone()).unwrap_or_default()).collect();
    }

    pub fn handle_disconnect(&mut self, journalnode: usize) {
        self.votes[journalnode].connected = false;
    }

    /// The claim to send to every JournalNode, if one is due. Call it after each input, and when
    /// [`renewal_period`](Self::renewal_period) has passed since the last claim.
    pub fn poll_claim(&mut self, now: Duration) -> Option<LockClaim> {
        match self.standing(now) {
            Standing::Won(_) => (self.incumbent, self.unanswered_renewals_left) = (true, RENEWALS_PER_LEASE),
            Standing::Rival(_) => (self.incumbent, self.unanswered_renewals_left) = (false, 0),
            Standing::Vacant | Standing::Unavailable(_) => {}
        }
        let attainable = |vote: &Vote| match &vote.state.holder {
            None => now >= vote.reserved_until,
            Some(holder) => holder.candidate == self.name || self.outranks(holder),
        };
        let wanted = self.candidacy.is_some()
            && (self.unanswered_renewals_left > 0 || self.on_majority(now, attainable));
        let last = &self.last_claim;
        let unchanged = (wanted, self.incumbent) == (last.wanted, last.incumbent) && !self.claim_again;
        let is_due = now >= Duration::from_micros(last.sent_at) + self.renewal_period();
        if unchanged && !is_due {
            return None;
        }
        self.unanswered_renewals_left = self.unanswered_renewals_left.saturating_sub(is_due.into());
        let sent_at = (now.as_micros() as u64).max(last.sent_at + 1);
        self.claiming_since = wanted.then(|| self.claiming_since.unwrap_or(sent_at));
        self.claim_again = false;
        self.last_claim = LockClaim {
            candidate: self.name.clone(),
            sent_at,
            wanted,
            incumbent: self.incumbent,
            lease_ms: self.lease.as_millis() as u32,
        };
        Some(self.last_claim.clone())
    }

    pub fn standing(&self, now: Duration) -> Standing {
        if let (Some(candidacy), Some(since)) = (self.candidacy, self.claiming_since)
            && self.on_majority(now, |vote| {
                vote.holder() == Some(&self.name) && vote.state.claim_sent_at >= since
            })
        {
            return Standing::Won(candidacy);
        }
        let mut rivals = self.votes.iter().filter_map(Vote::holder).filter(|name| **name != self.name);
        match rivals.find(|rival| self.on_majority(now, |vote| vote.holder() == Some(rival))) {
            Some(rival) => Standing::Rival(rival.clone()),
            None if self.on_majority(now, |_| true) => Standing::Vacant,
            None => {
                Standing::Unavailable(format!("no majority of the {} JournalNodes answers", self.votes.len()))
            }
        }
    }

    fn outranks(&self, other: &LockHolder) -> bool {
        (!self.incumbent, &self.name) < (!other.incumbent, &other.candidate)
    }

    /// Whether `test` holds for a majority, counting only votes that are younger than the lease.
    fn on_majority(&self, now: Duration, test: impl Fn(&Vote) -> bool) -> bool {
        let fresh = |vote: &Vote| {
            vote.connected && now < Duration::from_micros(vote.state.claim_sent_at) + self.lease
        };
        self.votes.iter().filter(|vote| fresh(vote) && test(vote)).count() > self.votes.len() / 2
    }
}

impl Vote {
    fn holder(&self) -> Option<&String> {
        self.state.holder.as_ref().map(|holder| &holder.candidate)
    }
}
