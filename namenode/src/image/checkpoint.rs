//! Carries out the checkpoint schedule: writes images, and hands them round through the JournalNodes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use staddle_journalnode::Journal;
use staddle_proto::TxId;
use tracing::{info, warn};

use super::{ImageStore, Schedule, Staleness, Step, Survey};
use crate::clock;
use crate::guarded::Role;
use crate::node::NameNode;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(60);

pub struct Checkpointer {
    pub node: Arc<NameNode>,
    pub journal: Journal,
    pub images: Arc<ImageStore>,
}

impl Checkpointer {
    pub async fn run(&self, mut schedule: Schedule) -> Infallible {
        let mut pause = CHECK_INTERVAL;
        loop {
            tokio::time::sleep(pause).await;
            let outcome = self.take_step(&mut schedule).await;
            self.node.notes.checkpoint_step_ended(outcome.as_ref().err());
            pause = match outcome {
                Ok(()) => CHECK_INTERVAL,
                Err(error) => {
                    warn!("checkpoint failed: {error:#}");
                    (pause * 2).min(MAX_RETRY_PAUSE)
                }
            };
        }
    }

    /// Finds damage to the directory before a restart needs it.
    pub async fn scrub(&self) -> Infallible {
        loop {
            tokio::time::sleep(self.node.settings.scrub_period).await;
            let is_starting = matches!(self.node.guarded.read().role, Role::Unsettled);
            if !is_starting && let Err(error) = self.images.scrub(&self.journal).await {
                warn!("cannot mend {:?}: {error:#}", self.images.path());
            }
        }
    }

    /// Saves and uploads an image, unless the newest is less stale than this. Says whether it did.
    pub async fn save_unless_within(&self, limit: Staleness) -> anyhow::Result<bool> {
        if self
            .survey()?
            .is_some_and(|own| own.staleness.edits < limit.edits && own.staleness.age < limit.age)
        {
            return Ok(false);
        }
        self.upload(self.save().await?).await.map(|()| true)
    }

    async fn take_step(&self, schedule: &mut Schedule) -> anyhow::Result<()> {
        let is_active = match self.node.guarded.read().role {
            Role::Unsettled => return Ok(()),
            ref role => role.writer().is_some(),
        };
        let step = match self.survey()? {
            None => Step::Save,
            Some(own) if !schedule.needs_step(own) => Step::Wait,
            Some(own) => {
                schedule.step(own, self.journal.images().await?.first().copied(), is_active, clock::now())
            }
        };
        match step {
            Step::Wait => Ok(()),
            Step::Upload(txid) => self.upload(txid).await,
            Step::Fetch(txid) => self.images.fetch(&self.journal, txid).await,
            Step::Save => self.upload(self.save().await?).await,
        }
    }

    fn survey(&self) -> anyhow::Result<Option<Survey>> {
        let Some(&txid) = self.images.list()?.first() else { return Ok(None) };
        let file = self.images.file(txid).metadata()?;
        let edits = self.node.guarded.read().state.ledger.txid.0.saturating_sub(txid.0);
        let age = file.modified()?.elapsed().unwrap_or_default();
        let survey = Survey { txid, bytes: file.len(), staleness: Staleness { edits, age } };
        self.node.notes.found_image(survey);
        Ok(Some(survey))
    }

    async fn save(&self) -> anyhow::Result<TxId> {
        let started = clock::now();
        let frozen = self.node.guarded.read().freeze();
        let (frozen, writer) = frozen.context("this NameNode is starting, or changing its role")?;
        let txid = frozen.txid;
        if let Some(writer) = writer {
            writer.settled(txid).await?;
        }
        self.images.save(frozen).await?;
        info!(took = ?clock::now() - started, "saved fsimage_{txid}");
        Ok(txid)
    }

    /// The journal is purged on the strength of an upload, so the file is verified first.
    async fn upload(&self, txid: TxId) -> anyhow::Result<()> {
        let file = self.images.file(txid);
        if let Err(damage) = tokio::task::spawn_blocking(move || super::verify(&file)).await? {
            self.images.set_aside(txid)?;
            bail!("cannot upload fsimage_{txid}: {damage}");
        }
        self.journal
            .put_image(txid, &self.images.file(txid))
            .await
            .with_context(|| format!("cannot upload fsimage_{txid}"))
    }
}
