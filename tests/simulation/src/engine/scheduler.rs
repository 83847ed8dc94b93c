//! The event queue: tasks, timers, true time, the one source of randomness, and the record of a run.

use std::{
    cell::{Cell, RefCell, RefMut},
    cmp::Ordering,
    collections::{BinaryHeap, VecDeque},
    fmt::{Arguments, Write},
    ops::Range,
    rc::Rc,
    sync::Arc,
    task::{Context, Wake, Waker},
    time::Duration,
};

use futures::future::LocalBoxFuture;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use super::{Process, Tally, network::Network};

/// This many polls at one instant mean that some task will never wait.
const MAX_POLLS_AT_ONCE: u32 = 100_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: &'static str,
    pub detail: String,
}

/// Clones share one simulation.
#[derive(Clone)]
pub struct Simulator(pub(super) Rc<Shared>);

pub(super) struct Shared {
    /// In nanoseconds, like every time inside the engine.
    pub now: Cell<u64>,
    pub network: RefCell<Network>,
    pub tally: RefCell<Tally>,
    pub trace: Option<RefCell<String>>,
    pub outcome: RefCell<Option<Result<(), Violation>>>,
    random: RefCell<SmallRng>,
    timers: RefCell<BinaryHeap<Timer>>,
    timers_set: Cell<u64>,
    slots: RefCell<Vec<Slot>>,
    free_slots: RefCell<Vec<usize>>,
    ready: Arc<Mutex<VecDeque<usize>>>,
}

/// A slot keeps its waker, so a late wake-up at worst polls the next task once too often.
struct Slot {
    waker: Waker,
    /// Empty while it is polled.
    task: Option<(Process, LocalBoxFuture<'static, ()>)>,
}

struct SlotWaker {
    slot: usize,
    ready: Arc<Mutex<VecDeque<usize>>>,
}

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut ready = self.ready.lock();
        if !ready.contains(&self.slot) {
            ready.push_back(self.slot);
        }
    }
}

/// Timers that fall due together fire in the order in which they were set.
struct Timer {
    due: (u64, u64),
    waker: Waker,
}

impl Ord for Timer {
    fn cmp(&self, other: &Self) -> Ordering {
        other.due.cmp(&self.due)
    }
}

impl PartialOrd for Timer {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Timer {
    fn eq(&self, other: &Self) -> bool {
        self.due == other.due
    }
}

impl Eq for Timer {}

impl Simulator {
    pub(super) fn new(seed: u64, traced: bool) -> Self {
        Self(Rc::new(Shared {
            now: Cell::new(0),
            network: RefCell::default(),
            tally: RefCell::default(),
            trace: traced.then(RefCell::default),
            outcome: RefCell::default(),
            random: RefCell::new(SmallRng::seed_from_u64(seed)),
            timers: RefCell::default(),
            timers_set: Cell::new(0),
            slots: RefCell::default(),
            free_slots: RefCell::default(),
            ready: Arc::default(),
        }))
    }

    /// The true time, which no simulated process can read.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.0.now.get())
    }

    pub fn random(&self) -> RefMut<'_, SmallRng> {
        self.0.random.borrow_mut()
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.random().random_bool(probability)
    }

    pub fn number(&self, range: Range<u64>) -> u64 {
        self.random().random_range(range)
    }

    /// A time between these two numbers of milliseconds.
    pub fn span(&self, millis: Range<u64>) -> Duration {
        Duration::from_micros(self.number(millis.start * 1_000..millis.end * 1_000))
    }

    pub fn pick<'a, T>(&self, choices: &'a [T]) -> &'a T {
        choices.choose(&mut *self.random()).expect("there is a choice")
    }

    /// Adds one to the total of this kind of event.
    pub fn count(&self, event: &'static str) {
        self.0.tally.borrow_mut().add(event, 1);
    }

    pub fn trace(&self, who: &str, what: Arguments<'_>) {
        if let Some(trace) = &self.0.trace {
            let seconds = self.now().as_secs_f64();
            writeln!(trace.borrow_mut(), "{seconds:10.6} {who:8} {what}").expect("a string takes any text");
        }
    }

    /// Ends the run as failed, once the current task waits.
    pub fn violate(&self, rule: &'static str, detail: String) {
        self.trace("oracle", format_args!("{rule}: {detail}"));
        self.0.outcome.borrow_mut().get_or_insert(Err(Violation { rule, detail }));
    }

    pub(super) fn wake_at(&self, time: u64, waker: Waker) {
        let order = self.0.timers_set.replace(self.0.timers_set.get() + 1);
        self.0.timers.borrow_mut().push(Timer { due: (time, order), waker });
    }

    pub(super) fn spawn(&self, process: Process, future: LocalBoxFuture<'static, ()>, start: u64) {
        let mut slots = self.0.slots.borrow_mut();
        let slot = self.0.free_slots.borrow_mut().pop().unwrap_or_else(|| {
            let waker = Arc::new(SlotWaker { slot: slots.len(), ready: self.0.ready.clone() }).into();
            slots.push(Slot { waker, task: None });
            slots.len() - 1
        });
        slots[slot].task = Some((process, future));
        match start > self.0.now.get() {
            true => self.wake_at(start, slots[slot].waker.clone()),
            false => slots[slot].waker.wake_by_ref(),
        }
    }

    /// Wakes the tasks of dead processes, which drops them.
    pub(super) fn reap(&self) {
        for Slot { waker, task } in &*self.0.slots.borrow() {
            if task.as_ref().is_some_and(|(process, _)| !process.is_alive()) {
                waker.wake_by_ref();
            }
        }
    }

    /// Runs tasks until the run has an outcome.
    pub(super) fn run(&self) {
        let mut polls = 0;
        while self.0.outcome.borrow().is_none() {
            let ready = self.0.ready.lock().pop_front();
            if let Some(slot) = ready {
                polls += 1;
                assert!(polls < MAX_POLLS_AT_ONCE, "a task spins");
                self.poll(slot);
            } else {
                let timer = self.0.timers.borrow_mut().pop().expect("every task waits for ever");
                if timer.due.0 > self.0.now.get() {
                    self.0.now.set(timer.due.0);
                    polls = 0;
                }
                timer.waker.wake();
            }
        }
    }

    fn poll(&self, slot: usize) {
        let (waker, task) = {
            let Slot { waker, task } = &mut self.0.slots.borrow_mut()[slot];
            (waker.clone(), task.take())
        };
        let Some((process, mut future)) = task else { return };
        let is_finished = if !process.is_alive() {
            true
        } else if let Some(resumes) = process.paused_until() {
            // The tasks of a process resume in any order.
            self.wake_at(resumes + self.number(0..100_000), waker);
            false
        } else {
            future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() || !process.is_alive()
        };
        match is_finished {
            true => self.0.free_slots.borrow_mut().push(slot),
            false => self.0.slots.borrow_mut()[slot].task = Some((process, future)),
        }
    }

    /// Tasks hold the simulator that holds them, so they must be dropped by hand.
    pub(super) fn drop_tasks(&self) {
        drop(self.0.slots.take());
    }
}
