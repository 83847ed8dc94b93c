//! Decides when to contend for the lock and what to tell the NameNode. Owns no socket and reads no
//! clock: feed it what happens, call [`Controller::decide`], and act on `candidacy` and `transition`.
//!
//! | NameNode | Standing | Decision |
//! |---|---|---|
//! | unfit | any | resign |
//! | standby | won, not yet made active | make it active |
//! | standby | made active before, so it was fenced | resign, and sit out |
//! | active | a rival holds the lock | make it standby |
//! | active | vacant, or no election service | leave it alone |

use std::time::{Duration, Instant};

use crate::election::{Candidacy, Standing};

/// Long enough for a waiting rival to win.
const SIT_OUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Active,
    Standby,
}

/// The role of a NameNode that is fit to be active, or why it is not.
pub type Health = Result<Role, String>;

pub struct Controller {
    health: Health,
    standing: Standing,
    candidacy: Option<Candidacy>,
    candidacies: u64,
    /// The call to the NameNode that is under way.
    transition: Option<Role>,
    /// A role that was asked for before this may be out of date.
    last_transition_end: Instant,
    /// Why the last transition failed.
    failure: Option<String>,
    /// The NameNode was made active in the present candidacy.
    activated: bool,
    /// The NameNode is to be standby before the lock goes, so that its successor waits for no lease.
    handing_over: bool,
    sit_out_until: Option<Instant>,
}

impl Controller {
    pub fn new(now: Instant) -> Self {
        Self {
            health: Err("has not been checked yet".to_owned()),
            standing: Standing::Unavailable("the election service has not answered yet".to_owned()),
            candidacy: None,
            candidacies: 0,
            transition: None,
            last_transition_end: now,
            failure: None,
            activated: false,
            handing_over: false,
            sit_out_until: None,
        }
    }

    /// What the NameNode said of its role, which means little around a transition.
    pub fn handle_health(&mut self, health: Health, asked_at: Instant) {
        if self.transition.is_none() && asked_at >= self.last_transition_end {
            self.health = health;
        }
    }

    /// The NameNode is dead, frozen or sick.
    pub fn handle_failed_check(&mut self, cause: String) {
        self.health = Err(cause);
    }

    pub fn handle_standing(&mut self, standing: Standing) {
        self.standing = standing;
    }

    pub fn handle_transition_end(&mut self, outcome: Result<(), String>, now: Instant) {
        let role = self.transition.take().expect("only a transition that was begun can end");
        self.last_transition_end = now;
        self.handing_over &= role == Role::Active;
        self.activated = role == Role::Active && outcome.is_ok() && self.candidacy.is_some();
        self.failure = outcome.err();
        if self.failure.is_some() {
            self.sit_out(now);
        } else if self.health.is_ok() {
            self.health = Ok(role);
        }
    }

    /// Hands over, and stays out of the election until `until`.
    pub fn cede(&mut self, until: Instant) {
        (self.handing_over, self.sit_out_until) = (true, Some(until));
    }

    pub fn rejoin(&mut self) {
        (self.handing_over, self.sit_out_until) = (false, None);
    }

    pub fn decide(&mut self, now: Instant) {
        self.sit_out_until.take_if(|until| now >= *until);
        let active = self.health == Ok(Role::Active);
        if self.activated && self.health == Ok(Role::Standby) {
            self.sit_out(now);
        }
        self.handing_over &= active || (self.health.is_ok() && self.transition.is_some());
        if self.health.is_err() || (self.sit_out_until.is_some() && !self.handing_over) {
            (self.candidacy, self.activated) = (None, false);
        } else if self.candidacy.is_none() && !self.handing_over {
            self.candidacies += 1;
            self.candidacy = Some(Candidacy(self.candidacies));
        }
        if self.transition.is_some() {
            return;
        }
        let deposed = matches!(self.standing, Standing::Rival(_)) && self.sit_out_until.is_none();
        if active && (self.handing_over || deposed) {
            self.transition = Some(Role::Standby);
        } else if !self.activated && self.holds_lock() {
            self.transition = Some(Role::Active);
        }
    }

    fn sit_out(&mut self, now: Instant) {
        self.sit_out_until = self.sit_out_until.max(Some(now + SIT_OUT));
    }

    pub fn candidacy(&self) -> Option<Candidacy> {
        self.candidacy
    }

    pub fn transition(&self) -> Option<Role> {
        self.transition
    }

    pub fn standing(&self) -> &Standing {
        &self.standing
    }

    pub fn candidacies(&self) -> u64 {
        self.candidacies
    }

    pub fn is_namenode_fit(&self) -> bool {
        self.health.is_ok()
    }

    pub fn is_handing_over(&self) -> bool {
        self.handing_over
    }

    fn holds_lock(&self) -> bool {
        self.candidacy.is_some_and(|candidacy| self.standing == Standing::Won(candidacy))
    }

    /// This ZKFC holds the lock, and its NameNode is active.
    pub fn leads(&self) -> bool {
        self.activated && self.holds_lock()
    }

    /// Why the NameNode cannot be made active now.
    pub fn obstacle(&self, namenode: &str) -> Option<String> {
        match (&self.health, &self.standing, &self.failure) {
            (_, Standing::Unavailable(cause), _) => Some(format!("no election is possible: {cause}")),
            (Err(cause), ..) => Some(format!("{namenode} {cause}")),
            _ if self.sit_out_until.is_none() => None,
            (.., Some(cause)) => Some(format!("{namenode} {cause}")),
            _ => Some(format!("{namenode} has stepped aside")),
        }
    }

    /// Why this ZKFC knows of no active NameNode, or could not replace it.
    pub fn detail(&self, namenode: &str) -> Option<String> {
        let unsettled = !self.leads() && !matches!(self.standing, Standing::Rival(_));
        self.obstacle(namenode).or_else(|| {
            unsettled.then(|| match self.holds_lock() {
                true => format!("{namenode} won the election and is becoming active"),
                false => "an election is under way".to_owned(),
            })
        })
    }
}

#[cfg(test)]
mod tests;
