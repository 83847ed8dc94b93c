//! The task that gives a writer's core its streams and its clock.

use std::{future::ready, pin::pin, sync::Arc};

use futures::{FutureExt, StreamExt, TryStreamExt, stream, stream::BoxStream};
use staddle_proto::peer::{FromJournal, ToJournal};
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    time::{Instant, sleep_until},
};
use tokio_stream::{StreamMap, wrappers::UnboundedReceiverStream};
use tonic::Status;

use super::{
    Shared,
    core::{End, Standing, Work, WriterCore},
    gate::Unsettled,
};
use crate::{
    client::{Remote, cause},
    lease::{self, Time},
};

pub(super) struct Driver {
    core: WriterCore,
    shared: Arc<Shared>,
    addresses: Vec<String>,
    /// The core's windows bound these queues.
    requests: Vec<Option<UnboundedSender<ToJournal>>>,
    responses: StreamMap<usize, BoxStream<'static, Result<FromJournal, Status>>>,
    standing: Standing,
}

impl Driver {
    pub fn new(core: WriterCore, shared: Arc<Shared>, addresses: Vec<String>) -> Self {
        let requests = vec![None; addresses.len()];
        Self { core, shared, addresses, requests, responses: StreamMap::new(), standing: Standing::default() }
    }

    /// Runs until the writer is superseded, released or stopped.
    pub async fn run(mut self) {
        let shared = self.shared.clone();
        let mut stopped = pin!(shared.stop.cancelled());
        let mut release = pin!(shared.release.cancelled().fuse());
        let mut timer = pin!(sleep_until(Instant::now()));
        let (mut timer_due, mut work) = (Time::MAX, Vec::new());
        loop {
            let now = lease::now();
            let due = self.core.poll(now, &mut work);
            self.publish(now);
            if self.standing.end.is_some() {
                break;
            }
            work.drain(..).for_each(|work| self.perform(work));
            // An early poll is harmless, so the timer is not moved for each batch.
            if due < timer_due {
                timer.as_mut().reset(Instant::now() + due.saturating_sub(now));
                timer_due = due;
            }
            tokio::select! {
                Some(first) = self.responses.next() => {
                    self.deliver(first);
                    while let Some(Some(more)) = self.responses.next().now_or_never() {
                        self.deliver(more);
                    }
                    // Before the next poll, which may give up the lease that these commits need.
                    self.publish(lease::now());
                }
                () = shared.appended.notified() => {}
                () = &mut timer => timer_due = Time::MAX,
                () = &mut release => self.core.release(),
                () = &mut stopped => break,
            }
        }
    }

    fn deliver(&mut self, (link, message): (usize, Result<FromJournal, Status>)) {
        match message.map(|message| message.response) {
            Ok(Some(response)) => self.core.receive(link, response, lease::now()),
            failed => {
                self.responses.remove(&link);
                let cause = failed.map_or_else(|status| cause(&status), |_| "it ended the session".into());
                self.core.disconnected(link, cause, lease::now());
            }
        }
    }

    fn perform(&mut self, work: Work) {
        match work {
            Work::Connect(link) => {
                let (sender, receiver) = unbounded_channel();
                // A connection of its own: it has not stalled, and carries no image.
                let mut client = Remote::new(&self.addresses[link]).client();
                let opening = async move {
                    client
                        .write(UnboundedReceiverStream::new(receiver))
                        .await
                        .map(tonic::Response::into_inner)
                };
                let ending = stream::once(ready(Ok(FromJournal::default())));
                self.responses.insert(link, stream::once(opening).try_flatten().chain(ending).boxed());
                self.requests[link] = Some(sender);
            }
            Work::Send(link, request) => {
                // A session that has ended says so among its responses.
                let _ = self.requests[link]
                    .as_ref()
                    .map(|sender| sender.send(ToJournal { request: Some(request) }));
            }
        }
    }

    fn publish(&mut self, now: Time) {
        let standing = self.core.standing(now);
        let before = std::mem::replace(&mut self.standing, standing);
        if standing == before {
            return;
        }
        let failure =
            standing.end.map(|_| Unsettled::Fenced).or(standing.stalled.then_some(Unsettled::NoQuorum));
        self.shared.gate.publish(&standing, failure);
        if health(&standing) != health(&before) {
            let shortfall = if standing.stalled { self.core.shortfall() } else { String::new() };
            match (before.stalled, standing.stalled) {
                (false, true) if standing.start.is_some() => {
                    tracing::warn!("the journal has no majority: {shortfall}")
                }
                (true, false) => tracing::info!("the journal has a majority again"),
                _ => {}
            }
            self.shared.report(standing, shortfall);
        }
    }
}

/// The parts of a standing that change seldom.
fn health(standing: &Standing) -> impl PartialEq + use<> {
    (standing.start, standing.stalled, standing.disks_full, standing.end)
}

/// However the task ends, no call is left waiting and no lease is left standing.
impl Drop for Driver {
    fn drop(&mut self) {
        let end = self.standing.end.or(Some(End::Released));
        let standing = Standing { lease_until: Time::ZERO, end, ..self.standing };
        self.shared.backlog.lock().close();
        self.shared.gate.publish(&standing, Some(Unsettled::Fenced));
        self.shared.report(standing, String::new());
    }
}
