//! Watches a node's free space, and checks its files so that damage is found before anyone needs the bytes.

use std::{convert::Infallible, time::Duration};

use staddle_config::{Config, JournalNodeSettings, keys};
use staddle_disk::StorageDirectory;
use staddle_proto::TxId;
use tokio::time::sleep;
use tonic::Status;

use super::service::Node;

const ROUND: Duration = Duration::from_secs(1);

pub(super) struct Upkeep<'a> {
    pub node: &'a Node,
    pub directory: &'a StorageDirectory,
    pub config: Config,
    pub settings: JournalNodeSettings,
}

impl Upkeep<'_> {
    pub async fn run(&self) -> Infallible {
        tokio::select! {
            biased;
            never = self.watch() => never,
            never = self.scrub() => never,
        }
    }

    /// The checks that cost little. One that finds damage has dealt with it and logged it, and a failed disk
    /// stops the node, so their errors need no more.
    async fn watch(&self) -> Infallible {
        let (mut reserved_bytes, mut scrubbed) = (self.settings.reserved_bytes, TxId(0));
        loop {
            // An operator can lower the reserve of a full node, to let a clean-up through.
            let reread = self.config.reload().and_then(|config| config.read(keys::JOURNALNODE_RESERVED_SIZE));
            reserved_bytes = reread.unwrap_or(reserved_bytes);
            let checked = self.node.with(|acceptor| {
                acceptor.check_space(reserved_bytes)?;
                acceptor.check_files()?;
                acceptor.remove_incoming_images(|| self.node.is_receiving_image())?;
                acceptor.scrub(scrubbed)
            });
            scrubbed = checked.unwrap_or_default();
            sleep(ROUND).await;
        }
    }

    async fn scrub(&self) -> Infallible {
        loop {
            if let Err(status) = self.verify_images().await {
                tracing::warn!("cannot check the images: {}", status.message());
            }
            sleep(self.settings.scrub_period).await;
            self.directory.mend();
            // A failure stops the node.
            let _ = self.node.with(|acceptor| Ok(acceptor.drop_caches()?));
        }
    }

    async fn verify_images(&self) -> Result<(), Status> {
        for image in self.node.with(|acceptor| Ok(acceptor.images().collect::<Vec<_>>()))? {
            self.node.verify_image(image).await?;
        }
        Ok(())
    }
}
