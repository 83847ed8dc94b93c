//! What a node does unasked: it watches its free space, checks its files, copies the images that it lacks from
//! its peers, and purges. Lost edits are the writer's to send.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    time::Duration,
};

use futures::future::join_all;
use staddle_proto::{
    TxId,
    peer::{JournalImageRequest, JournalState},
};
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::service::Node;
use crate::{client::Remote, lease, transfer};

const ROUND: Duration = Duration::from_secs(1);

pub(super) struct Upkeep {
    node: Node,
    reserved_bytes: u64,
    peers: BTreeMap<String, Remote>,
    /// The images that this process has read back from its disk.
    verified: BTreeSet<u64>,
    /// How far this pass over the log has come.
    scrubbed: TxId,
}

impl Upkeep {
    pub fn new(node: Node, reserved_bytes: u64) -> Self {
        Self { node, reserved_bytes, peers: BTreeMap::new(), verified: BTreeSet::new(), scrubbed: TxId(0) }
    }

    pub async fn run(mut self) -> Infallible {
        loop {
            if let Err(status) = self.round().await {
                tracing::warn!("upkeep will be tried again: {}", status.message());
            }
            sleep(ROUND).await;
        }
    }

    async fn round(&mut self) -> Result<(), Status> {
        self.node.with(|acceptor| acceptor.check_space(self.reserved_bytes))?;
        self.scrubbed = self.node.with(|acceptor| acceptor.scrub(self.scrubbed))?;
        self.verify_images().await?;
        let own = self.node.with(|acceptor| Ok(acceptor.state(lease::now())))?;
        let Some(cluster) = own.cluster.as_ref().map(|cluster| cluster.token) else { return Ok(()) };
        let peers = self.ask_peers(&own).await;
        let states: Vec<_> = peers.iter().map(|(_, state)| state).chain([&own]).cloned().collect();
        self.node.with(|acceptor| Ok(acceptor.purge(&states)?))?;

        for txid in self.node.with(|acceptor| Ok(acceptor.missing_images(&states)))? {
            if let Some((peer, _)) = peers.iter().find(|(_, state)| state.images.contains(&txid))
                && !self.node.is_receiving_image()
            {
                let mut client = peer.client();
                let request =
                    timeout(transfer::STALL_TIMEOUT, client.get_image(JournalImageRequest { cluster, txid }));
                let chunks = request.await.map_err(std::io::Error::from)??.into_inner();
                self.node.receive_image(chunks).await?;
            }
        }
        Ok(())
    }

    async fn verify_images(&mut self) -> Result<(), Status> {
        let images: Vec<_> = self.node.with(|acceptor| Ok(acceptor.images().collect()))?;
        self.verified.retain(|&txid| images.iter().any(|image| image.txid == txid));
        for image in images {
            if !self.verified.contains(&image.txid) {
                self.node.verify_image(image).await?;
                self.verified.insert(image.txid);
            }
        }
        Ok(())
    }

    /// The other members that answer, and are of this cluster.
    async fn ask_peers(&mut self, own: &JournalState) -> Vec<(Remote, JournalState)> {
        let others = own.members.iter().filter(|member| member.id != own.member_id);
        let remote = |name: &String| self.peers.get(name).cloned().unwrap_or_else(|| Remote::new(name));
        self.peers = others.map(|member| (member.name.clone(), remote(&member.name))).collect();
        let answers =
            join_all(self.peers.values().map(async |peer| Some((peer.clone(), peer.state().await.ok()?))));
        answers.await.into_iter().flatten().filter(|(_, state)| state.cluster == own.cluster).collect()
    }
}
