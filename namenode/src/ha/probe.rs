//! Tells a standby whether to send a client away.
//!
//! Clients back off for seconds after a refusal, or give up. So a standby refuses only when another
//! NameNode holds a valid lease, and otherwise keeps the call in case it takes over itself.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use prost::Message;
use staddle_proto::hadoop::Empty;
use staddle_rpc::{Link, Login};
use tokio::sync::{Notify, watch};

pub const PROBE_PROTOCOL: &str = "staddle.NameNodeProbe";
/// Succeeds only on an active whose read lease holds.
pub const HOLDS_LEASE: &str = "holdsLease";
/// Succeeds only on a standby or an active whose disk works.
pub const COULD_LEAD: &str = "couldLead";
/// Answered with what the web page shows of a NameNode, as JSON.
pub const VITALS: &str = "vitals";
const TIMEOUT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(20);

/// One round of questions serves all the calls that were waiting when it began.
#[derive(Default)]
pub struct Probe {
    wanted: Notify,
    rounds_begun: AtomicU64,
    /// The last round that found an active. Each waiting call holds a receiver.
    found_in: watch::Sender<u64>,
}

impl Probe {
    pub async fn another_is_active(&self) {
        let mut found_in = self.found_in.subscribe();
        let earlier = self.rounds_begun.load(SeqCst);
        self.wanted.notify_one();
        found_in.wait_for(|&round| round > earlier).await.expect("the sender is borrowed");
    }

    pub async fn run(&self, peers: Peers) -> Infallible {
        loop {
            self.wanted.notified().await;
            let round = self.rounds_begun.fetch_add(1, SeqCst) + 1;
            if peers.any(HOLDS_LEASE).await {
                self.found_in.send_replace(round);
            } else if self.found_in.receiver_count() > 0 {
                tokio::time::sleep(PAUSE).await;
                self.wanted.notify_one();
            }
        }
    }
}

/// The other NameNodes.
pub struct Peers(Vec<Peer>);

impl Peers {
    pub fn new(addresses: &[String], login: &Login) -> Self {
        Self(addresses.iter().map(|address| Peer::new(address, login.clone())).collect())
    }

    /// Whether any of them says yes in time.
    pub async fn any(&self, question: &'static str) -> bool {
        let answers: FuturesUnordered<_> =
            self.0.iter().map(|peer| peer.ask::<Empty>(question, TIMEOUT)).collect();
        answers.any(|answer| std::future::ready(answer.is_ok())).await
    }
}

pub struct Peer(Link);

impl Peer {
    pub fn new(address: &str, login: Login) -> Self {
        Self(Link::new(address, PROBE_PROTOCOL, login))
    }

    pub async fn ask<Answer: Message + Default>(
        &self,
        question: &'static str,
        patience: Duration,
    ) -> Result<Answer, String> {
        match tokio::time::timeout(patience, self.0.call(question, &Empty {})).await {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(_) => {
                // Its machine may be gone, in which case the connection would never fail.
                self.0.close();
                Err("no answer".to_owned())
            }
        }
    }
}
