//! Pipes between machines that behave as TCP does: messages arrive in order, or the pipe breaks. A partition
//! holds them up, and the news of a closed pipe too.

use std::{
    cell::RefCell,
    collections::VecDeque,
    future::poll_fn,
    rc::Rc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use super::{Machine, Process, Simulator, Sleep};

const MIN_LATENCY_NANOS: u64 = 20_000;

pub(super) struct Network {
    /// By sender, then by receiver.
    routes: Vec<Vec<Route>>,
    latency_nanos: u64,
}

#[derive(Clone, Copy, Default)]
struct Route {
    held_until: u64,
    slow_until: u64,
    extra_nanos: u64,
    resets: u32,
}

impl Default for Network {
    fn default() -> Self {
        Self { routes: Vec::new(), latency_nanos: 1_000_000 }
    }
}

impl Network {
    pub fn add_machine(&mut self) -> usize {
        let count = self.routes.len() + 1;
        self.routes.push(Vec::new());
        self.routes.iter_mut().for_each(|routes| routes.resize(count, Route::default()));
        count - 1
    }
}

impl Simulator {
    /// Each message takes up to this long.
    pub fn set_latency(&self, most: Duration) {
        self.0.network.borrow_mut().latency_nanos = most.as_nanos() as u64;
    }

    fn route(&self, (from, to): (usize, usize)) -> Route {
        self.0.network.borrow().routes[from][to]
    }

    fn arrival(&self, ends: (usize, usize)) -> u64 {
        let (now, route) = (self.0.now.get(), self.route(ends));
        let extra = if now < route.slow_until { route.extra_nanos } else { 0 };
        let spread = if ends.0 == ends.1 { MIN_LATENCY_NANOS } else { self.0.network.borrow().latency_nanos };
        now.max(route.held_until) + MIN_LATENCY_NANOS + self.number(0..spread + extra)
    }
}

impl Machine {
    /// Holds up what this machine sends to the other. The way back stays open.
    pub fn cut(&self, to: &Machine, length: Duration) {
        self.hold(self.index, to.index, length);
    }

    /// Holds up all that passes between this machine and any other.
    pub fn isolate(&self, length: Duration) {
        let count = self.sim.0.network.borrow().routes.len();
        for other in (0..count).filter(|&other| other != self.index) {
            self.hold(self.index, other, length);
            self.hold(other, self.index, length);
        }
    }

    /// For a while, each message to the other takes up to `extra` longer.
    pub fn delay(&self, to: &Machine, extra: Duration, length: Duration) {
        let route = &mut self.sim.0.network.borrow_mut().routes[self.index][to.index];
        route.slow_until = (self.sim.now() + length).as_nanos() as u64;
        route.extra_nanos = extra.as_nanos() as u64;
    }

    /// Every pipe that is now open to the other loses its next message, and breaks.
    pub fn reset(&self, to: &Machine) {
        self.sim.0.network.borrow_mut().routes[self.index][to.index].resets += 1;
    }

    fn hold(&self, from: usize, to: usize, length: Duration) {
        let route = &mut self.sim.0.network.borrow_mut().routes[from][to];
        route.held_until = route.held_until.max((self.sim.now() + length).as_nanos() as u64);
    }
}

/// The other end has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Broken;

struct Pipe<T> {
    sim: Simulator,
    ends: (usize, usize),
    resets: u32,
    /// With their times of arrival. A `Broken` is the last, and stays.
    messages: VecDeque<(u64, Result<T, Broken>)>,
    /// The receiver's, if it waits for a message that has not been sent.
    waker: Option<Waker>,
    /// The arrival for which a timer has been set.
    awaited: u64,
}

/// Dropping it closes the pipe.
pub struct Sender<T>(Rc<RefCell<Pipe<T>>>);

/// One task must do all its receiving.
pub struct Receiver<T>(Rc<RefCell<Pipe<T>>>);

pub fn pipe<T>(from: &Machine, to: &Machine) -> (Sender<T>, Receiver<T>) {
    let (sim, ends) = (from.sim.clone(), (from.index, to.index));
    let resets = sim.route(ends).resets;
    let pipe = Pipe { sim, ends, resets, messages: VecDeque::new(), waker: None, awaited: 0 };
    let pipe = Rc::new(RefCell::new(pipe));
    (Sender(pipe.clone()), Receiver(pipe))
}

impl<T> Sender<T> {
    pub fn send(&self, message: T) {
        self.push(Ok(message));
    }

    pub fn is_abandoned(&self) -> bool {
        Rc::strong_count(&self.0) == 1
    }

    fn push(&self, message: Result<T, Broken>) {
        let pipe = &mut *self.0.borrow_mut();
        let last = pipe.messages.back();
        if self.is_abandoned() || matches!(last, Some((_, Err(Broken)))) {
            return;
        }
        let arrival = pipe.sim.arrival(pipe.ends).max(last.map_or(0, |(arrival, _)| *arrival));
        let is_intact = pipe.sim.route(pipe.ends).resets == pipe.resets;
        pipe.messages.push_back((arrival, if is_intact { message } else { Err(Broken) }));
        if let Some(waker) = pipe.waker.take() {
            pipe.awaited = arrival;
            pipe.sim.wake_at(arrival, waker);
        }
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.push(Err(Broken));
    }
}

impl<T> Receiver<T> {
    /// Cancel-safe.
    pub async fn receive(&self) -> Result<T, Broken> {
        poll_fn(|context| self.poll_receive(context)).await
    }

    /// A message that has arrived, if there is one.
    pub fn try_receive(&self) -> Option<T> {
        let pipe = &mut *self.0.borrow_mut();
        let now = pipe.sim.0.now.get();
        pipe.messages.pop_front_if(|(arrival, message)| *arrival <= now && message.is_ok())?.1.ok()
    }

    pub fn poll_receive(&self, context: &mut Context<'_>) -> Poll<Result<T, Broken>> {
        if let Some(message) = self.try_receive() {
            return Poll::Ready(Ok(message));
        }
        let pipe = &mut *self.0.borrow_mut();
        match pipe.messages.front() {
            Some(&(arrival, _)) if arrival <= pipe.sim.0.now.get() => return Poll::Ready(Err(Broken)),
            Some(&(arrival, _)) if arrival != pipe.awaited => {
                pipe.awaited = arrival;
                pipe.sim.wake_at(arrival, context.waker().clone());
            }
            Some(_) => {}
            None => match &mut pipe.waker {
                Some(waker) => waker.clone_from(context.waker()),
                empty => *empty = Some(context.waker().clone()),
            },
        }
        Poll::Pending
    }
}

impl Process {
    /// Runs `serve` in the other process once a request could have reached it, even if the caller has given
    /// up by then. It answers through the sender that it is given.
    pub fn request<T, F: Future<Output = ()> + 'static>(
        &self,
        server: &Process,
        serve: impl FnOnce(Sender<T>) -> F,
    ) -> Receiver<T> {
        let (reply, answers) = pipe(server.machine(), self.machine());
        let sim = self.sim();
        let arrival = sim.arrival((self.machine().index, server.machine().index));
        let (travel, serving) = (Sleep::until(sim, arrival), serve(reply));
        let task = async {
            travel.await;
            serving.await;
        };
        sim.spawn(server.clone(), Box::pin(task), arrival);
        answers
    }

    /// A [`request`](Self::request) with one answer. It is sent at once, whether or not the result is awaited.
    pub fn call<T: 'static, F: Future<Output = T> + 'static>(
        &self,
        server: &Process,
        work: F,
    ) -> impl Future<Output = Result<T, Broken>> + use<T, F> {
        let process = server.clone();
        let answers = self.request(server, |reply| async move {
            let answer = work.await;
            if process.is_alive() {
                reply.send(answer);
            }
        });
        async move { answers.receive().await }
    }
}
