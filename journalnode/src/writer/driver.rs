//! The task that gives a writer's engine its streams and its clock.

use std::{future::ready, pin::pin};

use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream, stream::BoxStream};
use staddle_proto::peer::{FromJournal, ToJournal};
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    time::{Instant, sleep_until},
};
use tokio_stream::{StreamMap, wrappers::UnboundedReceiverStream};
use tonic::Status;

use super::{core::Work, engine::WriterEngine};
use crate::{
    client::{Remote, cause},
    lease::{self, Time},
};

pub(super) struct Driver {
    engine: WriterEngine,
    addresses: Vec<String>,
    /// The core's windows bound these queues.
    requests: Vec<Option<UnboundedSender<ToJournal>>>,
    responses: StreamMap<usize, BoxStream<'static, Result<FromJournal, Status>>>,
}

impl Driver {
    pub fn new(engine: WriterEngine, addresses: Vec<String>) -> Self {
        let requests = vec![None; addresses.len()];
        Self { engine, addresses, requests, responses: StreamMap::new() }
    }

    /// Runs until the writer is superseded, released or stopped.
    pub async fn run(mut self, relocations: impl Stream<Item = Vec<String>>) {
        let mut relocations = pin!(relocations.fuse());
        let mut timer = pin!(sleep_until(Instant::now()));
        let (mut timer_due, mut work) = (Time::MAX, Vec::new());
        loop {
            let now = lease::now();
            let Some(due) = self.engine.poll(now, &mut work) else { break };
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
                }
                () = self.engine.prompted() => {}
                () = &mut timer => timer_due = Time::MAX,
                Some(addresses) = relocations.next() => {
                    self.engine.relocate(&addresses, lease::now());
                    self = Self::new(self.engine, addresses);
                }
            }
        }
    }

    fn deliver(&mut self, (link, message): (usize, Result<FromJournal, Status>)) {
        match message.map(|message| message.response) {
            Ok(Some(response)) => self.engine.receive(link, response, lease::now()),
            failed => {
                self.responses.remove(&link);
                let cause = failed.map_or_else(|status| cause(&status), |_| "it ended the session".into());
                self.engine.disconnected(link, cause, lease::now());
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
}
