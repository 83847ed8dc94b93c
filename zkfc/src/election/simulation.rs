//! Real candidates and acceptors, joined by a seeded network with delays, pauses and restarts.

use std::{collections::VecDeque, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use staddle_journalnode::lock::{Acceptor, SessionId, TICK};
use staddle_proto::peer::{LockClaim, LockState};

use super::{Candidacy, Standing, candidate::Candidate};

const LEASE: Duration = Duration::from_millis(800);
const STEP: Duration = Duration::from_millis(5);
const SEEDS: u64 = 40;

#[derive(Default)]
struct Link {
    claims: VecDeque<LockClaim>,
    states: VecDeque<LockState>,
    handled_sent_at: u64,
    /// Nothing is delivered, as when either end is frozen.
    stalled: bool,
}

struct World {
    random: StdRng,
    now: Duration,
    candidates: Vec<Candidate>,
    acceptors: Vec<Acceptor>,
    /// By candidate, then by JournalNode.
    links: Vec<Vec<Link>>,
}

impl World {
    fn new(seed: u64, candidates: usize, journalnodes: usize) -> Self {
        let candidate = |index| {
            let mut candidate = Candidate::new(&format!("nn{index}"), journalnodes, LEASE);
            candidate.set_candidacy(Some(Candidacy(0)));
            candidate
        };
        Self {
            random: StdRng::seed_from_u64(seed),
            now: Duration::ZERO,
            candidates: (0..candidates).map(candidate).collect(),
            acceptors: (0..journalnodes).map(|_| Acceptor::default()).collect(),
            links: (0..candidates).map(|_| (0..journalnodes).map(|_| Link::default()).collect()).collect(),
        }
    }

    fn step(&mut self) {
        self.now += STEP;
        for zkfc in 0..self.candidates.len() {
            for node in 0..self.acceptors.len() {
                self.deliver(zkfc, node);
            }
            if let Some(claim) = self.candidates[zkfc].poll_claim(self.now) {
                self.links[zkfc].iter_mut().for_each(|link| link.claims.push_back(claim.clone()));
            }
        }
    }

    fn deliver(&mut self, zkfc: usize, node: usize) {
        let (session, link) = (SessionId(zkfc as u64), &mut self.links[zkfc][node]);
        let acceptor = &mut self.acceptors[node];
        let before = acceptor.holder().cloned();
        if self.now.as_millis().is_multiple_of(TICK.as_millis()) {
            acceptor.handle_tick(session);
        }
        let mut answered = false;
        while !link.stalled && self.random.random_bool(0.7) {
            if let Some(state) = link.states.pop_front() {
                self.candidates[zkfc].handle_state(node, state, self.now);
            }
            if let Some(claim) = link.claims.pop_front() {
                (link.handled_sent_at, answered) = (claim.sent_at, true);
                acceptor.handle_claim(session, claim);
            }
        }
        let holder = acceptor.holder().cloned();
        for (other, links) in self.links.iter_mut().enumerate() {
            if holder != before || (answered && other == zkfc) {
                let claim_sent_at = links[node].handled_sent_at;
                links[node].states.push_back(LockState { claim_sent_at, holder: holder.clone() });
            }
        }
    }

    fn stall_journalnode(&mut self, node: usize, stalled: bool) {
        self.links.iter_mut().for_each(|links| links[node].stalled = stalled);
    }

    fn restart_journalnode(&mut self, node: usize) {
        self.acceptors[node] = Acceptor::default();
        for (candidate, links) in self.candidates.iter_mut().zip(&mut self.links) {
            candidate.handle_disconnect(node);
            links[node] = Link::default();
        }
    }

    fn winners(&self) -> Vec<usize> {
        let won = |zkfc: &usize| matches!(self.candidates[*zkfc].standing(self.now), Standing::Won(_));
        (0..self.candidates.len()).filter(won).collect()
    }

    /// The one winner once `time` has passed. There are never two on the way.
    fn winner_after(&mut self, time: Duration, seed: u64) -> usize {
        let end = self.now + time;
        while self.now < end {
            self.step();
            assert!(self.winners().len() <= 1, "seed {seed}: two winners at {:?}", self.now);
        }
        *self.winners().first().unwrap_or_else(|| panic!("seed {seed}: no winner at {:?}", self.now))
    }
}

#[test]
fn a_split_vote_ends_long_before_a_lease_would() {
    for seed in 0..SEEDS {
        for (candidates, journalnodes, silent) in [(2, 3, 1), (3, 3, 0), (3, 5, 1), (4, 5, 2)] {
            let mut world = World::new(seed, candidates, journalnodes);
            (0..silent).for_each(|node| world.stall_journalnode(node, true));
            world.winner_after(LEASE / 3, seed);
        }
    }
}

#[test]
fn a_release_is_pushed_to_the_rival() {
    for seed in 0..SEEDS {
        let mut world = World::new(seed, 2, 3);
        let first = world.winner_after(LEASE / 2, seed);
        world.candidates[first].set_candidacy(None);
        assert_ne!(world.winner_after(STEP * 15, seed), first, "seed {seed}");
    }
}

#[test]
fn a_holder_that_is_cut_off_is_replaced_and_stays_so() {
    for seed in 0..SEEDS {
        let mut world = World::new(seed, 2, 3);
        let first = world.winner_after(LEASE / 2, seed);
        world.links[first][1..].iter_mut().for_each(|link| link.stalled = true);
        let second = world.winner_after(LEASE + 3 * TICK, seed);
        assert_ne!(second, first, "seed {seed}");
        world.links[first].iter_mut().for_each(|link| link.stalled = false);
        assert_eq!(world.winner_after(LEASE, seed), second, "seed {seed}");
        assert_eq!(world.candidates[first].standing(world.now), Standing::Rival(format!("nn{second}")));
    }
}

#[test]
fn the_holder_outlasts_a_pause_of_everything() {
    for seed in 0..SEEDS {
        let mut world = World::new(seed, 2, 3);
        let first = world.winner_after(LEASE / 2, seed);
        world.now += 3 * LEASE;
        assert_eq!(world.winner_after(LEASE, seed), first, "seed {seed}");
    }
}

#[test]
fn a_holder_that_reaches_only_a_minority_lets_go_of_it() {
    for seed in 0..SEEDS {
        let mut world = World::new(seed, 2, 3);
        let first = world.winner_after(LEASE / 2, seed);
        world.stall_journalnode(2, true);
        world.links[first][1].stalled = true;
        assert_ne!(world.winner_after(3 * LEASE, seed), first, "seed {seed}");
    }
}

#[test]
fn the_holder_outlasts_a_restart_of_every_journalnode() {
    for seed in 0..SEEDS {
        let mut world = World::new(seed, 2, 3);
        let first = world.winner_after(LEASE / 2, seed);
        (0..3).for_each(|node| world.restart_journalnode(node));
        assert_eq!(world.winner_after(LEASE, seed), first, "seed {seed}");
    }
}

#[test]
fn stalls_and_resignations_never_make_two_winners_and_leave_one() {
    for seed in 0..SEEDS {
        let mut world = World::new(seed, 3, 3);
        for step in 1..2000 {
            let (zkfc, node) = (world.random.random_range(0..3), world.random.random_range(0..3));
            match world.random.random_range(0..100) {
                0..3 => world.links[zkfc][node].stalled ^= true,
                3 => world.candidates[zkfc].set_candidacy(None),
                4..6 => world.candidates[zkfc].set_candidacy(Some(Candidacy(step))),
                _ => {}
            }
            world.step();
            assert!(world.winners().len() <= 1, "seed {seed}: two winners at {:?}", world.now);
        }
        (0..3).for_each(|node| world.stall_journalnode(node, node == 0));
        world.candidates[2].set_candidacy(Some(Candidacy(0)));
        world.winner_after(2 * LEASE, seed);
    }
}
