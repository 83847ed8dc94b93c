//! A process: tasks that are paused together and die together, and that tell time by their machine's clock.

use std::{
    cell::Cell,
    fmt::Arguments,
    pin::{Pin, pin},
    rc::Rc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use futures::future::{Either, select};

use super::{Machine, Simulator};

/// Clones share one process. A restart is a new one.
#[derive(Clone)]
pub struct Process(Rc<Shared>);

struct Shared {
    machine: Machine,
    name: String,
    alive: Cell<bool>,
    paused_until: Cell<u64>,
}

impl Process {
    pub fn start(machine: &Machine, name: &str) -> Self {
        let (machine, name) = (machine.clone(), name.into());
        Self(Rc::new(Shared { machine, name, alive: Cell::new(true), paused_until: Cell::new(0) }))
    }

    pub fn sim(&self) -> &Simulator {
        &self.0.machine.sim
    }

    pub fn machine(&self) -> &Machine {
        &self.0.machine
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn trace(&self, what: Arguments<'_>) {
        self.sim().trace(self.name(), what);
    }

    /// Counts the event, and traces it.
    pub fn note(&self, event: &'static str) {
        self.sim().count(event);
        self.trace(format_args!("{event}"));
    }

    /// A dead process drops the task unpolled.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.sim().spawn(self.clone(), Box::pin(task), 0);
    }

    pub fn is_alive(&self) -> bool {
        self.0.alive.get()
    }

    /// Drops its tasks, and so closes their pipes. A task that kills its own process runs on until it waits.
    pub fn kill(&self) {
        self.0.alive.set(false);
        self.sim().reap();
    }

    /// Its clock runs on, and what is sent to it waits.
    pub fn pause(&self, length: Duration) {
        let until = (self.sim().now() + length).as_nanos() as u64;
        self.0.paused_until.set(self.0.paused_until.get().max(until));
    }

    pub(super) fn paused_until(&self) -> Option<u64> {
        Some(self.0.paused_until.get()).filter(|&until| until > self.sim().0.now.get())
    }

    pub fn now(&self) -> Duration {
        self.0.machine.now()
    }

    pub fn sleep(&self, length: Duration) -> Sleep {
        self.sleep_until(self.now() + length)
    }

    pub fn sleep_until(&self, local: Duration) -> Sleep {
        Sleep::until(self.sim(), self.0.machine.true_time(local).as_nanos() as u64)
    }

    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), self.sleep(limit)).await {
            Either::Left((value, _)) => Some(value),
            Either::Right(_) => None,
        }
    }
}

/// Polling it again costs no second timer, so it is cheap to keep across a loop.
pub struct Sleep {
    sim: Simulator,
    until: u64,
    waker: Option<Waker>,
}

impl Sleep {
    pub(super) fn until(sim: &Simulator, until: u64) -> Self {
        Self { sim: sim.clone(), until, waker: None }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.sim.0.now.get() >= self.until {
            return Poll::Ready(());
        }
        if !self.waker.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
            self.sim.wake_at(self.until, context.waker().clone());
            self.waker = Some(context.waker().clone());
        }
        Poll::Pending
    }
}
