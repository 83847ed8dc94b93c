//! What a node does with its peers unasked: it purges, and copies the images that it lacks. Lost edits are the
//! writer's to send.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use futures::future::join_all;
use rand::seq::IteratorRandom;
use staddle_proto::peer::{JournalImageRequest, JournalState};
use staddle_rpc::peer::Trust;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use super::service::Node;
use crate::{client::Remote, lease, transfer};

const ROUND: Duration = Duration::from_secs(1);
const MAX_COPY_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Sharing<'a> {
    node: &'a Node,
    trust: Trust,
    peers: BTreeMap<String, Remote>,
    /// Doubles while copies fail, as they do on a full disk.
    copy_pause: Duration,
    next_copy: Instant,
}

impl<'a> Sharing<'a> {
    pub fn new(node: &'a Node, trust: Trust) -> Self {
        Self { node, trust, peers: BTreeMap::new(), copy_pause: ROUND, next_copy: Instant::now() }
    }

    pub async fn run(mut self) -> Infallible {
        loop {
            if let Err(status) = self.round().await {
                self.copy_pause = (self.copy_pause * 2).min(MAX_COPY_PAUSE);
                self.next_copy = Instant::now() + self.copy_pause;
                tracing::warn!(
                    "copying an image will be tried again in {:?}: {}",
                    self.copy_pause,
                    status.message()
                );
            }
            sleep(ROUND).await;
        }
    }

    async fn round(&mut self) -> Result<(), Status> {
        let own = self.node.with(|acceptor| Ok(acceptor.state(lease::now())))?;
        let Some(cluster) = own.cluster.as_ref().map(|cluster| cluster.token) else { return Ok(()) };
        let peers = self.ask_peers(&own).await;
        let states: Vec<_> = peers.iter().map(|(_, state)| state).chain([&own]).cloned().collect();
        self.node.with(|acceptor| Ok(acceptor.purge(&states)?))?;
        if Instant::now() < self.next_copy {
            return Ok(());
        }
        for txid in self.node.with(|acceptor| Ok(acceptor.missing_images(&states)))? {
            let holder =
                peers.iter().filter(|(_, state)| state.images.contains(&txid)).choose(&mut rand::rng());
            if let Some((peer, _)) = holder.filter(|_| !self.node.is_receiving_image()) {
                let mut client = peer.client();
                let request =
                    timeout(transfer::STALL_TIMEOUT, client.get_image(JournalImageRequest { cluster, txid }));
                let chunks = request.await.map_err(std::io::Error::from)??.into_inner();
                self.node.receive_image(chunks).await?;
            }
        }
        self.copy_pause = ROUND;
        Ok(())
    }

    /// The other members that answer, and are of this cluster.
    async fn ask_peers(&mut self, own: &JournalState) -> Vec<(Remote, JournalState)> {
        let others = own.members.iter().filter(|member| member.id != own.member_id);
        let remote =
            |name: &String| self.peers.get(name).cloned().unwrap_or_else(|| Remote::new(name, &self.trust));
        self.peers = others.map(|member| (member.name.clone(), remote(&member.name))).collect();
        let answers =
            join_all(self.peers.values().map(async |peer| Some((peer.clone(), peer.state().await.ok()?))));
        answers.await.into_iter().flatten().filter(|(_, state)| state.cluster == own.cluster).collect()
    }
}
