//! Runs a world for one seed, or for many on all cores, and adds up what happened.

use std::{
    collections::BTreeMap,
    env, fmt,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    thread,
};

use parking_lot::Mutex;

use super::{Machine, Process, Simulator, Violation};

/// The rule that a failed assertion breaks, whether in a daemon's code or in the world's.
pub const PANIC: &str = "nothing panics";

/// How often each kind of event happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub fn add(&mut self, event: &'static str, count: u64) {
        *self.0.entry(event).or_default() += count;
    }

    pub fn get(&self, event: &str) -> u64 {
        self.0.get(event).copied().unwrap_or_default()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(event, count)| writeln!(out, "{count:>12}  {event}"))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Run {
    pub outcome: Result<(), Violation>,
    pub tally: Tally,
    pub trace: String,
}

#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub violation: Violation,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, violation: Violation { rule, detail } } = self;
        writeln!(out, "seed {seed} breaks the rule \"{rule}\": {detail}")?;
        write!(out, "replay it with STADDLE_SEEDS={seed}..{} STADDLE_TRACE=1", seed + 1)
    }
}

/// Those in `STADDLE_SEEDS`, or else the default.
pub fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = env::var("STADDLE_SEEDS") else { return default };
    let range = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("STADDLE_SEEDS is FIRST..END, and not empty")
}

/// The world runs in a process of its own, whose clock is true. The run passes when the world returns.
pub fn run_seed<F: Future<Output = ()> + 'static>(
    seed: u64,
    traced: bool,
    world: impl FnOnce(Process) -> F,
) -> Run {
    let sim = Simulator::new(seed, traced);
    let ran = catch_unwind(AssertUnwindSafe(|| {
        let process = Process::start(&Machine::with_true_clock(&sim), "world");
        let (world, ended) = (world(process.clone()), sim.clone());
        process.spawn(async move {
            world.await;
            ended.0.outcome.borrow_mut().get_or_insert(Ok(()));
        });
        sim.run();
    }));
    if let Err(panic) = ran {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        sim.violate(PANIC, message.unwrap_or_default().into());
    }
    let (outcome, mut tally) = (sim.0.outcome.take().expect("the run has ended"), sim.0.tally.take());
    tally.add("seeds", 1);
    tally.add("simulated seconds", sim.now().as_secs_f64().round() as u64);
    let trace = sim.0.trace.as_ref().map(|trace| trace.take()).unwrap_or_default();
    sim.drop_tasks();
    Run { outcome, tally, trace }
}

/// Panics unless each seed gives the same run twice, traced or not, and the first two seeds differ.
pub fn assert_replays<F: Future<Output = ()> + 'static>(seeds: Range<u64>, world: impl Fn(Process) -> F) {
    let run = |seed| run_seed(seed, true, &world);
    assert_ne!(run(seeds.start).trace, run(seeds.start + 1).trace);
    for seed in seeds {
        let (first, second) = (run(seed), run(seed));
        assert_eq!(first.trace.lines().zip(second.trace.lines()).find(|(one, other)| one != other), None);
        assert_eq!(first, second);
        assert_eq!(first.tally, run_seed(seed, false, &world).tally, "tracing changes it");
    }
}

/// Gives the totals, or the lowest seed that breaks a rule that `matters`. `STADDLE_TRACE` prints each trace.
pub fn run_seeds<F: Future<Output = ()> + 'static>(
    seeds: Range<u64>,
    matters: impl Fn(&Violation) -> bool + Sync,
    world: impl Fn(Process) -> F + Sync,
) -> Result<Tally, Failure> {
    let traced = env::var_os("STADDLE_TRACE").is_some();
    let (next, end) = (AtomicU64::new(seeds.start), AtomicU64::new(seeds.end));
    let (totals, failures) = (Mutex::new(Tally::default()), Mutex::new(Vec::new()));
    let work = || {
        while let Some(seed) = Some(next.fetch_add(1, SeqCst)).filter(|&seed| seed < end.load(SeqCst)) {
            let Run { outcome, tally, trace } = run_seed(seed, traced, &world);
            print!("{trace}");
            let mut totals = totals.lock();
            tally.0.into_iter().for_each(|(event, count)| totals.add(event, count));
            if let Some(violation) = outcome.err().filter(&matters) {
                end.fetch_min(seed, SeqCst);
                failures.lock().push(Failure { seed, violation });
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    failures.into_inner().into_iter().min_by_key(|failure| failure.seed).map_or(Ok(totals.into_inner()), Err)
}
