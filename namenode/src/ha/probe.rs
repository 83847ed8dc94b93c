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
use staddle_rpc::{Connection, RpcError};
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

    pub async fn run(&self, mut peers: Peers) -> Infallible {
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
pub struct Peers {
    peers: Vec<Peer>,
    user: String,
}

impl Peers {
    pub fn new(addresses: &[String], user: &str) -> Self {
        Self { peers: addresses.iter().map(|address| Peer::new(address)).collect(), user: user.into() }
    }

    /// Whether any of them says yes in time.
    pub async fn any(&mut self, question: &'static str) -> bool {
        let answers: FuturesUnordered<_> =
            self.peers.iter_mut().map(|peer| peer.ask::<Empty>(question, &self.user, TIMEOUT)).collect();
        answers.any(|answer| std::future::ready(answer.is_ok())).await
    }
}

pub struct Peer {
    address: String,
    connection: Option<Connection>,
}

impl Peer {
    pub fn new(address: &str) -> Self {
        Self { address: address.to_owned(), connection: None }
    }

    pub async fn ask<Answer: Message + Default>(
        &mut self,
        question: &'static str,
        user: &str,
        patience: Duration,
    ) -> Result<Answer, String> {
        let ask = async {
            let connection = match self.connection.take() {
                Some(connection) if !connection.is_closed() => connection,
                _ => Connection::open(&self.address, PROBE_PROTOCOL, user).await?,
            };
            let answer = connection.call::<_, Answer>(question, &Empty {}).await;
            self.connection = Some(connection);
            answer
        };
        let answer = tokio::time::timeout(patience, ask).await.map_err(|_| "no answer".to_owned())?;
        answer.map_err(|error: RpcError| error.to_string())
    }
}
