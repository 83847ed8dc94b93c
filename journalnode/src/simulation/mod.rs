//! Runs the shipping writer and acceptor in one thread, on a simulated clock, network and disk. A seed replays
//! exactly. `STADDLE_SEEDS=1000..5000` chooses the seeds.

mod faults;
mod oracle;
mod world;

use std::{ops::Range, time::Duration};

use self::world::World;

const DEFAULT_SEEDS: Range<u64> = 0..200;
const FAULTY_TIME: Duration = Duration::from_secs(4);
const HEALING_TIME: Duration = Duration::from_secs(30);

fn run(seed: u64) -> World {
    let mut world = World::new(seed);
    while world.time < FAULTY_TIME {
        world.inject_fault();
        world.step();
    }
    world.stop_faults();
    let before = world.oracle.acknowledged_count();
    while !(world.is_whole()
        && world.oracle.acknowledged_count() > before
        && world.oracle.all_were_followed())
    {
        assert!(world.time < FAULTY_TIME + HEALING_TIME, "no recovery: {}", world.describe());
        world.step();
    }
    world
}

/// Names the seed when an assertion fails.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("replay with STADDLE_SEEDS={}..{}", self.0, self.0 + 1);
        }
    }
}

#[test]
fn faults_lose_no_commit_and_leave_no_second_writer_or_stale_lease() {
    let seeds = std::env::var("STADDLE_SEEDS").map_or(DEFAULT_SEEDS, |text| {
        let (first, end) = text.split_once("..").expect("STADDLE_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    for seed in seeds.map(Seed) {
        run(seed.0);
    }
}

#[test]
fn a_seed_replays_exactly() {
    let (first, second) = (run(7), run(7));
    assert_eq!((first.time, first.describe()), (second.time, second.describe()));
}
