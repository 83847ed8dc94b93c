//! Keeps calls in flight on the connections to the active NameNode. Whatever one read of a socket
//! answers is replaced in one write, and the clock is read once for all of it.

use std::{
    cell::RefCell,
    collections::VecDeque,
    future::poll_fn,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, anyhow};
use futures::{TryStreamExt, stream::FuturesUnordered};
use staddle_client::Client;
use staddle_rpc::{Pipeline, Reply, protocol};
use tokio::{task::coop::unconstrained, time::sleep};

use super::{
    args::BenchArgs,
    calls::{Call, Requests},
    layout::Layout,
    meter::Meter,
    plan::{Lane, Plan, Task},
};

/// Making the files that a workload needs is not timed, so it need not go one at a time.
const MIN_PREPARING_IN_FLIGHT: usize = 256;

pub struct Callers {
    connections: Vec<Connection>,
    in_flight: usize,
    requests: Requests,
    patience: Duration,
}

struct Connection {
    pipeline: Pipeline,
    holder: String,
    /// In the order sent, which is nearly that of the replies.
    waiting: VecDeque<(i32, Operation)>,
}

struct Operation {
    call: Call,
    began: Instant,
    lane: Lane,
}

/// What the connections share while a task runs.
struct Work<'a> {
    task: &'a Task,
    plan: &'a mut Plan,
    requests: &'a mut Requests,
    layout: &'a Layout,
    meter: &'a Meter<'a>,
    lanes: u64,
}

impl Callers {
    /// Connects to the NameNode that served the client's last call.
    pub async fn connect(client: &Client, args: &BenchArgs) -> Result<Self> {
        let (address, settings) = (&client.last_active().rpc, client.settings());
        let mut connections = Vec::new();
        for index in 0..args.connections() {
            let mut pipeline = Pipeline::open(address, protocol::CLIENT, client.login()).await?;
            poll_fn(|context| pipeline.poll_send(context)).await?;
            let holder = format!("{}_{index}", client.name());
            connections.push(Connection { pipeline, holder, waiting: VecDeque::new() });
        }
        let patience = settings.rpc_timeout.unwrap_or(Duration::MAX);
        Ok(Self {
            connections,
            in_flight: args.calls_in_flight(),
            requests: Requests::new(settings),
            patience,
        })
    }

    pub async fn run(
        &mut self,
        task: &Task,
        plan: &mut Plan,
        layout: &Layout,
        meter: &Meter<'_>,
        preparing: bool,
    ) {
        let lanes = if preparing { self.in_flight.max(MIN_PREPARING_IN_FLIGHT) } else { self.in_flight };
        let mut work = Work { task, plan, requests: &mut self.requests, layout, meter, lanes: lanes as u64 };
        let (now, count) = (Instant::now(), self.connections.len());
        for lane in 0..lanes {
            self.connections[lane % count].begin(Lane::new(lane), now, &mut work);
        }
        let work = &RefCell::new(work);
        let drivers: FuturesUnordered<_> = (self.connections.iter_mut())
            .map(|connection| poll_fn(move |context| connection.poll(context, &mut work.borrow_mut())))
            .collect();
        // Tokio's budget would have thousands of ready connections polled again and again in vain.
        let outcome = tokio::select! {
            outcome = unconstrained(drivers.try_collect::<()>()) => outcome.context("lost the NameNode"),
            () = stall(meter, self.patience) => Err(anyhow!("no answer within {:?}", self.patience)),
        };
        outcome.unwrap_or_else(|error| meter.fail(error));
    }
}

async fn stall(meter: &Meter<'_>, patience: Duration) {
    let mut recorded = None;
    while recorded.replace(meter.recorded()) != Some(meter.recorded()) {
        sleep(patience).await;
    }
}

impl Connection {
    fn poll(&mut self, context: &mut Context<'_>, work: &mut Work<'_>) -> Poll<Result<()>> {
        while !self.waiting.is_empty() {
            // What the socket does not take now goes at the next turn.
            let _ = self.pipeline.poll_send(context)?;
            ready!(self.pipeline.poll_receive(context))?;
            let now = Instant::now();
            while let Some(reply) = self.pipeline.next_reply()? {
                self.advance(reply, now, work)?;
            }
        }
        Poll::Ready(Ok(()))
    }

    fn advance(&mut self, reply: Reply, now: Instant, work: &mut Work<'_>) -> Result<()> {
        let position = self.waiting.iter().position(|(id, _)| *id == reply.call_id);
        let (_, mut operation) =
            position.and_then(|at| self.waiting.remove(at)).context("a reply to no call")?;
        let accepted = match reply.outcome {
            Ok(response) => operation.call.accept(&response),
            Err(error) => {
                Err(anyhow!("{}: {}", error.class, error.message.lines().next().unwrap_or_default()))
            }
        };
        if let Err(error) = accepted {
            work.meter.fail(error.context(operation.call.describe(work.layout)));
        } else if let Some(call) = work.task.next_call(operation.call) {
            self.send(Operation { call, ..operation }, work);
        } else {
            work.meter.record(now - operation.began);
            self.begin(operation.lane, now, work);
        }
        Ok(())
    }

    fn begin(&mut self, mut lane: Lane, now: Instant, work: &mut Work<'_>) {
        if let Some(number) = work.meter.admit(now) {
            let call = work.plan.first_call(work.task, number, &mut lane, work.lanes);
            self.send(Operation { call, began: now, lane }, work);
        }
    }

    fn send(&mut self, operation: Operation, work: &mut Work<'_>) {
        let id = work.requests.push(&mut self.pipeline, operation.call, work.layout, &self.holder);
        self.waiting.push_back((id, operation));
    }
}
