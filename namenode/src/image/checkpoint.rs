//! Decides when to write an image, and hands images round through the JournalNodes.
//!
//! Every NameNode sees a checkpoint fall due at about the same time. The standby writes it at once. The
//! others wait their turn, and fetch the result instead if it arrives meanwhile.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use staddle_journalnode::Journal;
use staddle_proto::TxId;
use tracing::{info, warn};

use super::ImageStore;
use crate::clock;
use crate::ha::Phase;
use crate::node::NameNode;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(60);
/// By default, a checkpoint is due when the journal has about half the image's size.
const IMAGE_BYTES_PER_EDIT: u64 = 128;
const MIN_EDITS: u64 = 2_000_000;
/// One NameNode's turn is long enough to write and upload an image at this rate.
const TURN_BYTES_PER_SECOND: u64 = 20 << 20;
const MIN_TURN: Duration = Duration::from_secs(3);

pub struct Checkpointer {
    pub node: Arc<NameNode>,
    pub journal: Journal,
    pub images: Arc<ImageStore>,
    /// This NameNode's place in the configuration, and how many there are.
    pub rank: u32,
    pub namenodes: u32,
}

impl Checkpointer {
    pub async fn run(self) -> Infallible {
        let (mut due_since, mut pause) = (None, CHECK_INTERVAL);
        // An upload may have been cut short before this process started.
        let mut uploaded = None;
        loop {
            tokio::time::sleep(pause).await;
            pause = match self.check(&mut due_since, &mut uploaded).await {
                Ok(()) => CHECK_INTERVAL,
                Err(error) => {
                    warn!("checkpoint failed: {error:#}");
                    (pause * 2).min(MAX_RETRY_PAUSE)
                }
            };
        }
    }

    async fn check(
        &self,
        due_since: &mut Option<Duration>,
        uploaded: &mut Option<TxId>,
    ) -> anyhow::Result<()> {
        let turns = match *self.node.phase.borrow() {
            Phase::Starting(_) => return Ok(()),
            Phase::Standby if self.namenodes > 2 => self.rank,
            Phase::Standby => 0,
            Phase::Active if self.namenodes > 1 => self.namenodes,
            Phase::Active => 0,
        };
        let Some(&newest) = self.images.list()?.first() else {
            return self.checkpoint().await;
        };
        if *uploaded != Some(newest) {
            if self.newest_shared().await? < Some(newest) {
                self.journal
                    .put_image(newest, &self.images.file(newest))
                    .await
                    .context("cannot upload the image")?;
            }
            *uploaded = Some(newest);
        }

        let file = self.images.file(newest).metadata()?;
        let settings = &self.node.settings.checkpoints;
        let edits = self.node.guarded.read().state.ledger.txid.0.saturating_sub(newest.0);
        let is_old = file.modified()?.elapsed().is_ok_and(|age| age >= settings.period);
        if edits < settings.edits.unwrap_or(MIN_EDITS.max(file.len() / IMAGE_BYTES_PER_EDIT))
            && !(is_old && edits > 0)
        {
            *due_since = None;
            return Ok(());
        }
        let turn = MIN_TURN + Duration::from_secs(file.len() / TURN_BYTES_PER_SECOND);
        let waited = clock::now().saturating_sub(*due_since.get_or_insert_with(clock::now));
        match self.newest_shared().await?.filter(|&shared| shared > newest) {
            Some(shared) => self.images.fetch(&self.journal, shared).await?,
            None if waited >= turn * turns => self.checkpoint().await?,
            None => return Ok(()),
        }
        *due_since = None;
        Ok(())
    }

    async fn checkpoint(&self) -> anyhow::Result<()> {
        let started = clock::now();
        let (frozen, writer) = {
            let guarded = self.node.guarded.read();
            // Between roles the state may hold edits that will never be committed.
            if guarded.writer.is_none() && !guarded.is_committed {
                return Ok(());
            }
            (guarded.state.ledger.freeze(), guarded.writer.clone())
        };
        let txid = frozen.txid;
        if let Some(writer) = writer {
            writer.settled(txid).await?;
        }
        self.images.save(frozen).await?;
        info!(took = ?clock::now() - started, "saved fsimage_{txid}");
        Ok(())
    }

    async fn newest_shared(&self) -> anyhow::Result<Option<TxId>> {
        Ok(self.journal.images().await?.first().copied())
    }
}
