//! The default election: connects a [`Candidate`] to the JournalNodes and the clock.

use std::{cell::RefCell, convert::Infallible, time::Duration};

use futures::future::select_all;
use staddle_proto::peer::{LockClaim, failover_lock_client::FailoverLockClient};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};
use tokio_stream::wrappers::WatchStream;

use super::{Election, candidate::Candidate};
use crate::shared::Shared;

const RECONNECT_DELAY: Duration = Duration::from_millis(50);

pub struct JournalElection {
    addresses: Vec<String>,
    started: Instant,
    candidate: RefCell<Candidate>,
    /// Only the newest claim matters, so a frozen JournalNode queues nothing here.
    claim: watch::Sender<LockClaim>,
    heard: Notify,
}

impl JournalElection {
    pub fn new(name: &str, addresses: &[String], lease: Duration) -> Self {
        Self {
            addresses: addresses.to_vec(),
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

    async fn listen(&self, index: usize) -> Infallible {
        let mut client = FailoverLockClient::new(staddle_rpc::peer::channel(&self.addresses[index]));
        loop {
            if let Ok(response) = client.contend(WatchStream::new(self.claim.subscribe())).await {
                let mut states = response.into_inner();
                while let Ok(Some(state)) = states.message().await {
                    self.candidate.borrow_mut().handle_state(index, state, self.started.elapsed());
                    self.heard.notify_one();
                }
                self.candidate.borrow_mut().handle_disconnect(index);
                self.heard.notify_one();
            }
            sleep(RECONNECT_DELAY).await;
        }
    }
}

impl Election for JournalElection {
    async fn run(&self, controller: &Shared) -> Infallible {
        let links = select_all((0..self.addresses.len()).map(|index| Box::pin(self.listen(index))));
        tokio::select! {
            // The first claim must exist before a stream opens with it.
            biased;
            never = self.campaign(controller) => never,
            (never, ..) = links => never,
        }
    }
}
