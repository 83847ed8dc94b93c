//! A busy machine is not a failed one: with the default timeouts and every core saturated, nobody takes over.

use std::{
    hint::black_box,
    thread,
    time::{Duration, Instant},
};

use crate::{
    network::deployment::Plan,
    trial::{Trial, from_environment},
};

const DEFAULT_SECONDS: u64 = 3;
const BURNERS_PER_CORE: usize = 2;

#[test]
fn saturated_cores_cause_no_failover() {
    let length = Duration::from_secs(from_environment("STADDLE_SOAK_SECONDS").unwrap_or(DEFAULT_SECONDS));
    let settings = &["dfs.namenode.checkpoint.txns=5000"];
    let plan = Plan { namenodes: 2, journalnodes: 3, datanodes: 3, zookeepers: 0, settings };
    let mut trial = Trial::start(&plan, 0);
    let (epoch, end) = (trial.epoch(), Instant::now() + length);
    let burners = BURNERS_PER_CORE * thread::available_parallelism().unwrap().get();
    thread::scope(|scope| {
        for _ in 0..burners {
            scope.spawn(|| while black_box(Instant::now()) < end {});
        }
        while Instant::now() < end {
            thread::sleep(Duration::from_secs(1));
            trial.wait_until_serving();
            assert_eq!(trial.epoch(), epoch, "the epoch changed");
        }
    });
    println!("{length:?} beside {burners} busy threads, all in epoch {epoch}; {}", trial.finish());
}
