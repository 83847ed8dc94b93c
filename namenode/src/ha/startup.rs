//! Finding the cluster, or creating it, and loading the newest good image.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use staddle_journalnode::{Journal, JournalError};
use staddle_proto::{ClusterIdentity, TxId};
use tracing::{info, warn};

use super::Phase;
use crate::clock;
use crate::image::{self, ImageError, ImageStore};
use crate::import::{self, Seed};
use crate::ledger::Ledger;
use crate::node::{NameNode, empty_ledger};

const RETRY_PAUSE: Duration = Duration::from_millis(25);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Startup<'a> {
    pub node: &'a NameNode,
    pub journal: &'a Journal,
    pub images: &'a ImageStore,
}

impl Startup<'_> {
    /// Creates the cluster if there is none, unless this directory has served one.
    pub async fn join_cluster(&self, may_create: bool) -> anyhow::Result<ClusterIdentity> {
        let own = self.images.cluster();
        let found = if may_create && own.is_none() && self.images.list()?.is_empty() {
            self.find_or_create().await?
        } else {
            self.insist(|| self.journal.open()).await
        };
        let (path, token) = (self.images.path(), self.insist(|| self.journal.token()).await);
        match own {
            None => self.images.adopt(&found, token)?,
            Some((own, _)) if own != found => bail!(
                "{path:?} belongs to cluster {}, but the JournalNodes hold {}: correct \
                 dfs.namenode.shared.edits.dir, or give this NameNode an empty directory",
                own.cluster_id,
                found.cluster_id
            ),
            Some((_, own_token)) if own_token != token => bail!(
                "{path:?} is from before the cluster was rebuilt from a backup: give this NameNode an empty directory"
            ),
            Some(_) => {}
        }
        // The JournalNodes have it now.
        drop(std::fs::remove_file(import::image_path(self.images)));
        Ok(found)
    }

    async fn find_or_create(&self) -> anyhow::Result<ClusterIdentity> {
        let seed = Seed::of(self.images);
        let found = match (self.insist(|| self.find_unless_due(&seed)).await, &seed) {
            (Some(found), _) => found,
            (None, Seed::Image(provenance)) => {
                let path = import::image_path(self.images);
                tokio::task::block_in_place(|| image::verify(&path))
                    .with_context(|| format!("cannot use {path:?}: import this directory again"))?;
                self.insist(|| self.journal.open_or_create(provenance.identity.clone(), &path)).await
            }
            (None, _) => {
                let proposal = ClusterIdentity {
                    cluster_id: format!("CID-{}", uuid::Uuid::new_v4()),
                    block_pool_id: format!("BP-{}-{}", rand::random::<u32>() >> 1, clock::wall_millis()),
                };
                self.create(empty_ledger(&self.node.settings), proposal).await?
            }
        };
        if let Seed::Image(provenance) = seed {
            ensure!(
                found == provenance.identity,
                "{:?} was imported from cluster {}, but the JournalNodes hold {}: give them empty directories",
                self.images.path(),
                provenance.identity.cluster_id,
                found.cluster_id
            );
        }
        Ok(found)
    }

    /// `None` if there is no cluster, and this NameNode may create it.
    async fn find_unless_due(&self, seed: &Seed) -> anyhow::Result<Option<ClusterIdentity>> {
        match self.journal.open().await {
            Err(JournalError::NotCreated) => {}
            opened => return Ok(Some(opened?)),
        }
        seed.obstacle(&self.journal.origins().await?).map_or(Ok(None), |obstacle| bail!(obstacle))
    }

    /// Creates the journal from a backup, under the ids that the DataNodes know.
    pub async fn rebuild_cluster(&self, backup: &Path) -> anyhow::Result<ClusterIdentity> {
        ensure!(self.images.cluster().is_none(), "{:?} holds a cluster already", self.images.path());
        let (mut ledger, identity) = crate::backup::restore(backup, self.node).await?;
        let is_empty = async || match self.journal.open().await {
            Err(JournalError::NotCreated) => Ok(true),
            opened => opened.map(|_| false),
        };
        ensure!(
            self.insist(is_empty).await,
            "the JournalNodes hold a cluster already: a rebuild needs empty ones"
        );
        info!("rebuilding cluster {} as it was at txid {}", identity.cluster_id, ledger.txid);
        ledger.namespace.skip_ids(clock::wall_millis());
        ledger.txid = TxId(0);
        let found = self.create(ledger, identity.clone()).await?;
        ensure!(
            found == identity,
            "another NameNode created a new cluster first: stop it, and empty the JournalNodes"
        );
        self.join_cluster(false).await
    }

    async fn create(&self, ledger: Ledger, proposal: ClusterIdentity) -> anyhow::Result<ClusterIdentity> {
        let image = self.images.stage(ledger.freeze()).await?;
        let found = self.insist(|| self.journal.open_or_create(proposal.clone(), &image)).await;
        std::fs::remove_file(image)?;
        Ok(found)
    }

    /// Loads the newest image after `after` that is intact here or on the JournalNodes, and waits
    /// for one if there is none.
    pub async fn load_image(&self, after: Option<TxId>) -> anyhow::Result<Ledger> {
        loop {
            // A failed directory may come back, and this may be the last NameNode by then.
            let local = self.insist(|| async { self.images.list() }).await;
            let remote = self.insist(|| self.journal.images()).await;
            let known: BTreeSet<_> =
                local.iter().chain(&remote).copied().filter(|&txid| Some(txid) > after).collect();
            for txid in known.into_iter().rev() {
                self.report(format!("loading fsimage_{txid}"));
                if local.contains(&txid)
                    && let Some(ledger) = self.load(txid, false).await?
                {
                    return Ok(ledger);
                }
                if remote.contains(&txid)
                    && self
                        .images
                        .fetch(self.journal, txid)
                        .await
                        .inspect_err(|error| warn!("cannot fetch fsimage_{txid}: {error:#}"))
                        .is_ok()
                    && let Some(ledger) = self.load(txid, true).await?
                {
                    return Ok(ledger);
                }
            }
            self.report(format!("no usable image is in {:?} or on the JournalNodes", self.images.path()));
            tokio::time::sleep(MAX_RETRY_PAUSE).await;
        }
    }

    /// `None` if the image is damaged. An unknown version may be damage too, unless a JournalNode's checksum
    /// has vouched for the file.
    async fn load(&self, txid: TxId, is_vouched_for: bool) -> anyhow::Result<Option<Ledger>> {
        let started = clock::now();
        match self.images.load(txid).await {
            Ok(ledger) => {
                info!(inodes = ledger.namespace.inode_count(), took = ?clock::now() - started, "loaded fsimage_{txid}");
                Ok(Some(ledger))
            }
            Err(error @ ImageError::UnknownVersion(_)) if is_vouched_for => {
                bail!("cannot load fsimage_{txid}: {error}")
            }
            Err(error) => {
                warn!("cannot load fsimage_{txid}: {error}");
                self.images.set_aside(txid)?;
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
            pause = pause.mul_f32(1.1).min(MAX_RETRY_PAUSE);
        }
    }

    pub fn report(&self, activity: String) {
        self.node.phase.send_replace(Phase::Starting(activity));
    }
}
