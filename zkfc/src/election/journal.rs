//! The default election: connects a [`Candidate`] to the JournalNodes and the clock.

use std::{cell::RefCell, convert::Infallible, time::Duration};

use futures::{FutureExt, StreamExt};
use staddle_config::{Config, JournalSettings};
use staddle_journalnode::{Journal, lock};
use staddle_proto::peer::LockClaim;
use staddle_rpc::peer::{self, Trust};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};
use tokio_stream::{StreamMap, wrappers::WatchStream};

use super::candidate::Candidate;
use crate::shared::Shared;

const RECONNECT_DELAY: Duration = Duration::from_millis(50);
const DISTRUST_DELAY: Duration = Duration::from_secs(2);

pub struct JournalElection {
    config: Config,
    trust: Trust,
    addresses: RefCell<Vec<String>>,
    started: Instant,
    candidate: RefCell<Candidate>,
    /// Only the newest claim matters, so a frozen JournalNode queues nothing here.
    claim: watch::Sender<LockClaim>,
    heard: Notify,
}

impl JournalElection {
    pub fn new(name: &str, addresses: &[String], lease: Duration, config: Config, trust: Trust) -> Self {
        Self {
            config,
            trust,
            addresses: RefCell::new(addresses.to_vec()),
            started: Instant::now(),
            candidate: RefCell::new(Candidate::new(name, addresses.len(), lease)),
            claim: watch::Sender::default(),
            heard: Notify::new(),
        }
    }

    async fn campaign(&self, controller: &Shared) -> Infallible {
        let mut renew_at = Instant::now();
        loop {
            let candidacy = controller.candidacy();
            let now = self.started.elapsed();
            let standing = {
                let mut candidate = self.candidate.borrow_mut();
                candidate.set_candidacy(candidacy);
                if let Some(claim) = candidate.poll_claim(now) {
                    renew_at =
                        self.started + Duration::from_micros(claim.sent_at) + candidate.renewal_period();
                    self.claim.send_replace(claim);
                }
                candidate.standing(now)
            };
            controller.report(standing);
            tokio::select! {
                () = controller.candidacy_changed(candidacy) => {}
                () = self.heard.notified() => {}
                () = sleep_until(renew_at) => {}
            }
        }
    }

    /// When the list changes, the streams to the nodes that stay are kept, and so is the lock.
    async fn listen_to_all(&self) -> Infallible {
        let journal =
            Journal::new(self.addresses.borrow().clone(), JournalSettings::default(), self.trust.clone());
        let mut links = StreamMap::new();
        loop {
            for address in self.addresses.borrow().iter() {
                if !links.contains_key(address) {
                    links.insert(address.clone(), Box::pin(self.listen(address.clone()).into_stream()));
                }
            }
            let next = tokio::select! {
                Some((_, never)) = links.next() => return never,
                next = journal.relocated(&self.config) => next,
            };
            self.candidate.borrow_mut().relocate(next.iter().map(|address| self.place(address)));
            for gone in self.addresses.replace(next).iter().filter(|address| self.place(address).is_none()) {
                links.remove(gone);
            }
        }
    }

    fn place(&self, address: &str) -> Option<usize> {
        self.addresses.borrow().iter().position(|listed| listed == address)
    }

    async fn listen(&self, address: String) -> Infallible {
        let mut client = lock::client(&address, &self.trust);
        let index = || self.place(&address).expect("a link ends when its address leaves the list");
        loop {
            let mut delay = RECONNECT_DELAY;
            match client.contend(WatchStream::new(self.claim.subscribe())).await {
                Ok(response) => {
                    let mut states = response.into_inner();
                    while let Ok(Some(state)) = states.message().await {
                        self.candidate.borrow_mut().handle_state(index(), state, self.started.elapsed());
                        self.heard.notify_one();
                    }
                    self.candidate.borrow_mut().handle_disconnect(index());
                    self.heard.notify_one();
                }
                // Silence shows in the standing, but not that it will last until an operator acts.
                Err(status) => {
                    if let Some(cause) = peer::distrust(&status) {
                        tracing::warn!("{cause}");
                        delay = DISTRUST_DELAY;
                    }
                }
            }
            sleep(delay).await;
        }
    }

    pub async fn run(self, controller: &Shared) -> Infallible {
        tokio::select! {
            // The first claim must exist before a stream opens with it.
            biased;
            never = self.campaign(controller) => never,
            never = self.listen_to_all() => never,
        }
    }
}
