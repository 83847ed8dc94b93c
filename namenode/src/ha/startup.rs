//! Finding the cluster, or creating it, and loading the newest good image.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use anyhow::{bail, ensure};
use staddle_journalnode::Journal;
use staddle_proto::{ClusterIdentity, TxId};
use tracing::{info, warn};

use super::Phase;
use crate::clock;
use crate::image::{ImageError, ImageStore};
use crate::ledger::Ledger;
use crate::node::{NameNode, empty_ledger};

const RETRY_PAUSE: Duration = Duration::from_millis(25);

pub struct Startup<'a> {
    pub node: &'a NameNode,
    pub journal: &'a Journal,
    pub images: &'a ImageStore,
}

impl Startup<'_> {
    /// A directory that has served a cluster never creates another.
    pub async fn join_cluster(&self) -> anyhow::Result<ClusterIdentity> {
        if let Some(own) = self.images.identity() {
            let found = self.insist(|| self.journal.open()).await;
            ensure!(
                found == own,
                "{:?} belongs to cluster {}, but the JournalNodes hold {}: correct dfs.namenode.shared.edits.dir, \
                 or give this NameNode an empty directory",
                self.images.path(),
                own.cluster_id,
                found.cluster_id
            );
            return Ok(own);
        }
        let proposal = ClusterIdentity {
            cluster_id: format!("CID-{}", uuid::Uuid::new_v4()),
            block_pool_id: format!("BP-{}-{}", rand::random::<u32>() >> 1, clock::wall_millis()),
        };
        let image = self.images.stage(empty_ledger(&self.node.settings).freeze()).await?;
        let identity = self.insist(|| self.journal.open_or_create(proposal.clone(), &image)).await;
        self.images.set_identity(&identity)?;
        Ok(identity)
    }

    /// Loads the newest image after `after` that is intact here or on the JournalNodes.
    pub async fn load_image(&self, after: Option<TxId>) -> anyhow::Result<Ledger> {
        let local = self.images.list()?;
        let remote = self.insist(|| self.journal.images()).await;
        let known: BTreeSet<_> =
            local.iter().chain(&remote).copied().filter(|&txid| Some(txid) > after).collect();
        for txid in known.into_iter().rev() {
            self.report(format!("loading fsimage_{txid}"));
            if local.contains(&txid)
                && let Some(ledger) = self.load(txid).await?
            {
                return Ok(ledger);
            }
            if remote.contains(&txid) {
                match self.images.fetch(self.journal, txid).await {
                    Ok(()) => match self.load(txid).await? {
                        Some(ledger) => return Ok(ledger),
                        None => continue,
                    },
                    Err(error) => warn!("cannot fetch fsimage_{txid}: {error:#}"),
                }
            }
        }
        bail!("no usable image is in {:?} or on the JournalNodes", self.images.path())
    }

    /// `None` if the image is damaged.
    async fn load(&self, txid: TxId) -> anyhow::Result<Option<Ledger>> {
        let started = clock::now();
        match self.images.load(txid).await {
            Ok(ledger) => {
                info!(inodes = ledger.namespace.inode_count(), took = ?clock::now() - started, "loaded fsimage_{txid}");
                Ok(Some(ledger))
            }
            Err(error @ ImageError::UnknownVersion(_)) => bail!("cannot load fsimage_{txid}: {error}"),
            Err(error) => {
                warn!("cannot load fsimage_{txid}: {error}");
                Ok(None)
            }
        }
    }

    /// Tries until the JournalNodes allow it, and meanwhile shows why they do not.
    pub async fn insist<T, E: Display, F: Future<Output = Result<T, E>>>(&self, step: impl Fn() -> F) -> T {
        let mut pause = RETRY_PAUSE;
        loop {
            match step().await {
                Ok(value) => return value,
                Err(cause) => self.report(cause.to_string()),
            }
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.1).min(Duration::from_secs(1));
        }
    }

    pub fn report(&self, activity: String) {
        self.node.phase.send_replace(Phase::Starting(activity));
    }
}
