//! The task that gives a writer's engine its connections and its clock.

use std::{
    future::poll_fn,
    io,
    pin::pin,
    task::{Context, Poll},
};

use futures::{Stream, StreamExt};
use staddle_proto::peer::{FromJournal, ToJournal, from_journal::Response};
use staddle_rpc::{Messages, peer::Trust};
use tokio::{
    task::yield_now,
    time::{Instant, sleep_until},
};

use super::{core::Work, engine::WriterEngine};
use crate::lease::{self, Time};

pub(super) struct Driver {
    engine: WriterEngine,
    addresses: Vec<String>,
    trust: Trust,
    /// The core's windows bound what is queued on these.
    sessions: Vec<Option<Messages>>,
}

impl Driver {
    pub fn new(engine: WriterEngine, addresses: Vec<String>, trust: Trust) -> Self {
        let sessions = addresses.iter().map(|_| None).collect();
        Self { engine, addresses, trust, sessions }
    }

    /// Runs until the writer is superseded, released or stopped.
    pub async fn run(mut self, relocations: impl Stream<Item = Vec<String>>) {
        let mut relocations = pin!(relocations.fuse());
        let mut timer = pin!(sleep_until(Instant::now()));
        let (mut timer_due, mut work, mut heard) = (Time::MAX, Vec::new(), Vec::new());
        loop {
            let now = lease::now();
            for (link, response) in heard.drain(..) {
                match response {
                    Ok(response) => self.engine.receive(link, response, now),
                    Err(cause) => self.engine.disconnected(link, cause, now),
                }
            }
            let Some(due) = self.engine.poll(now, &mut work) else { break };
            work.drain(..).for_each(|work| self.perform(work));
            // An early poll is harmless, so the timer is not moved for each batch.
            if due < timer_due {
                timer.as_mut().reset(Instant::now() + due.saturating_sub(now));
                timer_due = due;
            }
            tokio::select! {
                () = poll_fn(|context| poll_sessions(&mut self.sessions, &mut heard, context)) => {}
                // The other calls that have arrived join the batch.
                () = self.engine.prompted() => yield_now().await,
                () = &mut timer => timer_due = Time::MAX,
                Some(addresses) = relocations.next() => {
                    self.engine.relocate(&addresses, lease::now());
                    self = Self::new(self.engine, addresses, self.trust);
                }
            }
        }
    }

    fn perform(&mut self, work: Work) {
        match work {
            Work::Connect(link) => {
                self.sessions[link] = Some(Messages::connect(&self.addresses[link], &self.trust));
            }
            // A session that has ended has said so.
            Work::Send(link, request) => {
                if let Some(session) = &mut self.sessions[link] {
                    session.queue(&ToJournal { request: Some(request) });
                }
            }
        }
    }
}

/// Sends what is queued, and is ready once something is `heard`: a response, or why a session ended.
fn poll_sessions(
    sessions: &mut [Option<Messages>],
    heard: &mut Vec<(usize, Result<Response, String>)>,
    context: &mut Context<'_>,
) -> Poll<()> {
    for (link, slot) in sessions.iter_mut().enumerate() {
        while let Some(session) = slot
            && let Poll::Ready(response) = poll_response(session, context)
        {
            if response.is_err() {
                *slot = None;
            }
            heard.push((link, response.map_err(|error| error.to_string())));
        }
    }
    if heard.is_empty() { Poll::Pending } else { Poll::Ready(()) }
}

fn poll_response(session: &mut Messages, context: &mut Context<'_>) -> Poll<io::Result<Response>> {
    // What the socket does not take now stays queued.
    let _ = session.poll_flush(context)?;
    let message = session.poll_receive::<FromJournal>(context)?;
    message.map(|FromJournal { response, refusal }| response.ok_or_else(|| io::Error::other(refusal)))
}
