//! Gives the shipping writer its streams and its clock, and shows the oracle what it sends and promises.

use std::{cell::Cell, future::poll_fn, rc::Rc, task::Poll, time::Duration};

use staddle_journalnode::{
    JournalError, Writer,
    cores::{Work, WriterEngine},
};
use staddle_proto::peer::{from_journal::Response, to_journal::Request};

use super::{
    cluster::{Cluster, JournalHost},
    journal::Journal,
};
use crate::engine::{Broken, Process, Receiver, Sender, pipe};

struct Driver {
    process: Process,
    cluster: Rc<Cluster>,
    listed: Rc<Cell<usize>>,
    token: u64,
    engine: WriterEngine,
    sessions: Vec<Option<(Sender<Request>, Receiver<Response>)>>,
}

impl Journal {
    pub async fn become_writer(&self) -> Result<Writer, JournalError> {
        let (process, cluster) = (self.process.clone(), self.cluster.clone());
        let (listed, addresses) = (self.listed.clone(), addresses(self.hosts()));
        let (token, settings) = (process.sim().number(1..u64::MAX), &cluster.journal_settings);
        let (engine, elected) =
            WriterEngine::new(&addresses, self.identity.clone(), token, settings, process.now());
        let sessions = addresses.iter().map(|_| None).collect();
        self.process.spawn(Driver { process, cluster, listed, token, engine, sessions }.run());
        elected.await
    }
}

fn addresses(hosts: &[JournalHost]) -> Vec<String> {
    hosts.iter().map(|host| host.address.clone()).collect()
}

impl Driver {
    async fn run(mut self) {
        let (mut work, mut timer, mut timer_due) =
            (Vec::new(), self.process.sleep(Duration::ZERO), Duration::MAX);
        loop {
            if self.listed.get() != self.sessions.len() {
                let addresses = addresses(&self.cluster.journal_hosts[..self.listed.get()]);
                self.sessions = addresses.iter().map(|_| None).collect();
                self.engine.relocate(&addresses, self.process.now());
                self.process.note("writer: took a longer list of nodes");
            }
            let before = self.engine.standing();
            let due = self.engine.poll(self.process.now(), &mut work);
            let standing = self.engine.standing();
            if standing != before {
                self.process.trace(format_args!("{standing:?}"));
                let lease_until = self.process.machine().true_time(standing.lease_until);
                self.cluster.oracle.borrow_mut().writer_stands(self.token, standing, lease_until);
            }
            if standing.stalled && !before.stalled {
                self.process.note("writer: lost its majority");
            }
            let Some(due) = due else { return };
            work.drain(..).for_each(|work| self.perform(work));
            if due < timer_due {
                (timer, timer_due) = (self.process.sleep_until(due), due);
            }
            let arrival = poll_fn(|context| {
                let polled = self.sessions.iter().enumerate().find_map(|(link, session)| {
                    let Poll::Ready(message) = session.as_ref()?.1.poll_receive(context) else { return None };
                    Some((link, message))
                });
                polled.map_or(Poll::Pending, Poll::Ready)
            });
            tokio::select! {
                biased;
                (link, message) = arrival => self.deliver(link, message),
                () = &mut timer => timer_due = Duration::MAX,
                () = self.engine.prompted() => {}
            }
        }
    }

    fn deliver(&mut self, link: usize, message: Result<Response, Broken>) {
        match message {
            Ok(response) => self.engine.receive(link, response, self.process.now()),
            Err(Broken) => {
                self.sessions[link] = None;
                self.engine.disconnected(link, "the pipe broke".into(), self.process.now());
            }
        }
    }

    fn perform(&mut self, work: Work) {
        match work {
            Work::Connect(link) => {
                let node = self.cluster.journal_hosts[link].node.get();
                let (requests, received) = pipe(self.process.machine(), node.process.machine());
                let responses =
                    self.process.request(&node.process, |reply| node.clone().serve_writer(received, reply));
                self.sessions[link] = Some((requests, responses));
            }
            Work::Send(link, request) => {
                match &request {
                    Request::Append(append) => self.cluster.oracle.borrow_mut().sent(append),
                    Request::Read(_) => self.process.note("writer: read old edits for a lagging node"),
                    Request::Rebase(_) => self.process.note("writer: restarted a log behind the purge"),
                    Request::Hello(_) | Request::Promise(_) => {}
                }
                if let Some((requests, _)) = &self.sessions[link] {
                    requests.send(request);
                }
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.cluster.oracle.borrow_mut().writer_ended(self.token);
    }
}
