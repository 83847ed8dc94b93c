//! Joins a writer's core to its handles. It owns no socket or clock.

use std::sync::{Arc, atomic::Ordering};

use staddle_config::JournalSettings;
use staddle_proto::peer::{JournalCluster, from_journal::Response};

use super::{
    Shared, Writer,
    core::{End, Standing, Work, WriterCore},
    gate::Unsettled,
};
use crate::{JournalError, lease::Time};

pub struct WriterEngine {
    core: WriterCore,
    shared: Arc<Shared>,
    standing: Standing,
}

impl WriterEngine {
    /// The future gives the election's result, if the engine is polled meanwhile. Dropping it stops the engine.
    pub fn new(
        addresses: &[String],
        cluster: JournalCluster,
        token: u64,
        settings: &JournalSettings,
        now: Time,
    ) -> (Self, impl Future<Output = Result<Writer, JournalError>> + use<>) {
        let shared = Arc::new(Shared::default());
        let core = WriterCore::new(addresses, cluster, token, settings.clone(), shared.backlog.clone(), now);
        let elected = Writer::once_elected(shared.clone(), settings.quorum_timeout);
        (Self { core, shared, standing: Standing::default() }, elected)
    }

    /// Adds to `work`, and returns when to poll again if nothing happens. `None` means that the writer is
    /// superseded, released or stopped, and that the engine is to be dropped.
    pub fn poll(&mut self, now: Time, work: &mut Vec<Work>) -> Option<Time> {
        // Before the core is polled, which may give up the lease that the latest commits need.
        self.publish(now);
        if self.shared.stopped.load(Ordering::SeqCst) {
            return None;
        }
        if self.shared.releasing.load(Ordering::SeqCst) {
            self.core.release();
        }
        let due = self.core.poll(now, work);
        self.publish(now);
        self.standing.end.is_none().then_some(due)
    }

    /// Resolves when a handle has given `poll` something to do.
    pub async fn prompted(&self) {
        self.shared.prompt.notified().await;
    }

    pub fn receive(&mut self, link: usize, response: Response, now: Time) {
        self.core.receive(link, response, now);
    }

    pub fn disconnected(&mut self, link: usize, cause: String, now: Time) {
        self.core.disconnected(link, cause, now);
    }

    /// Every session must end with this call.
    pub fn relocate(&mut self, addresses: &[String], now: Time) {
        self.core.relocate(addresses, now);
    }

    /// What the handles were told at the last poll.
    pub fn standing(&self) -> Standing {
        self.standing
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

/// However the engine ends, no call is left waiting and no lease is left standing.
impl Drop for WriterEngine {
    fn drop(&mut self) {
        let end = self.standing.end.or(Some(End::Released));
        let standing = Standing { lease_until: Time::ZERO, end, ..self.standing };
        self.shared.backlog.lock().close();
        self.shared.gate.publish(&standing, Some(Unsettled::Fenced));
        self.shared.report(standing, String::new());
    }
}
