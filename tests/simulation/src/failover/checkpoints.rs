//! A NameNode's images: made on the shipping schedule and in the shipping format, and loaded again.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use staddle_config::CheckpointSettings;
use staddle_namenode::{
    guarded::Role,
    image::{self, Schedule, Staleness, Step, Survey},
    ledger::{Frozen, Ledger},
};
use staddle_proto::TxId;

use super::{
    cluster::DEFAULTS,
    journal::{Journal, insist},
    journalnode::Image,
    namenode::NameNode,
};
use crate::engine::millis;

const CHECK_INTERVAL: Duration = millis(250);
const IMAGES_KEPT: usize = 2;
/// The schedule's clock runs this much faster, so that a turn of seconds fits into a short run.
const SCHEDULE_SPEED: u32 = 6;

pub fn encode(frozen: &Frozen) -> Image {
    let mut bytes = Vec::new();
    image::encode(frozen, &mut bytes).expect("memory takes any write");
    Image::new(frozen.txid, bytes.into())
}

impl NameNode {
    pub async fn make_checkpoints(self: Rc<Self>, journal: Rc<Journal>) {
        let edits = Some(self.cluster.checkpoint_edits);
        let settings = CheckpointSettings { edits, ..DEFAULTS.0.checkpoints.clone() };
        let mut schedule =
            Schedule::new(settings, Some(self.index as u32), self.cluster.name_hosts.len() as u32);
        loop {
            self.process.sleep(CHECK_INTERVAL).await;
            if self.take_step(&mut schedule, &journal).await.is_none() {
                self.process.note("checkpoint: failed");
            }
        }
    }

    async fn take_step(&self, schedule: &mut Schedule, journal: &Journal) -> Option<()> {
        let is_active = match &self.guarded.borrow().role {
            Role::Unsettled => return Some(()),
            role => role.writer().is_some(),
        };
        let step = match self.survey() {
            Some(own) if schedule.needs_step(own) => {
                let shared = journal.images().await?.into_iter().max();
                schedule.step(own, shared, is_active, self.process.now() * SCHEDULE_SPEED)
            }
            Some(_) => Step::Wait,
            None => Step::Save,
        };
        match step {
            Step::Wait => Some(()),
            Step::Fetch(txid) => self.store(journal.fetch_image(txid).await?),
            Step::Upload(txid) => self.upload(journal, txid).await,
            Step::Save => self.upload(journal, self.save().await?).await,
        }
    }

    fn survey(&self) -> Option<Survey> {
        let images = self.host().images.borrow();
        let (&txid, (bytes, stored)) = images.last_key_value()?;
        let staleness =
            Staleness { edits: self.applied().0.saturating_sub(txid.0), age: self.process.now() - *stored };
        Some(Survey { txid, bytes: bytes.len() as u64, staleness })
    }

    async fn save(&self) -> Option<TxId> {
        let (frozen, writer) = self.guarded.borrow().freeze()?;
        if let Some(writer) = &writer {
            writer.settled_since(frozen.txid, self.process.now()).await.ok()?;
        }
        // Edits go on while the frozen state is written.
        self.process.sleep(self.process.sim().span(0..50)).await;
        self.store(encode(&frozen))?;
        self.process.note(if writer.is_some() {
            "checkpoint: by the active"
        } else {
            "checkpoint: by a follower"
        });
        Some(frozen.txid)
    }

    fn store(&self, Image { description, bytes }: Image) -> Option<()> {
        let (images, txid) = (&mut *self.host().images.borrow_mut(), TxId(description.txid));
        if self.process.sim().now() < self.host().full_until.get() {
            return None;
        }
        self.process.trace(format_args!("stores the image at txid {txid}"));
        images.insert(txid, (bytes, self.process.now()));
        while images.range(..=txid).count() > IMAGES_KEPT {
            images.pop_first();
        }
        Some(())
    }

    async fn upload(&self, journal: &Journal, txid: TxId) -> Option<()> {
        let image = self.read(txid, |bytes| image::verify_bytes(bytes).ok().map(|()| bytes.to_vec()))?;
        journal.put_image(Image::new(txid, image.into())).await
    }

    /// Sets the image aside if `check` finds it damaged.
    fn read<T>(&self, txid: TxId, check: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let images = &mut *self.host().images.borrow_mut();
        let checked = check(&images.get(&txid)?.0);
        if checked.is_none() {
            self.process.note("NameNode: set a damaged image aside");
            images.remove(&txid);
        }
        checked
    }

    /// The newest image after `after` that is intact here or on the JournalNodes.
    pub async fn load_image(&self, journal: &Journal, after: Option<TxId>) -> Ledger {
        let load = |txid| self.read(txid, |bytes| image::decode(bytes).ok());
        let attempt = async || {
            let mut known: BTreeSet<_> = journal.images().await?.into_iter().collect();
            known.extend(self.host().images.borrow().keys());
            for txid in known.into_iter().rev().filter(|&txid| Some(txid) > after) {
                if let Some(frozen) = load(txid) {
                    self.process.note("NameNode: loaded its own image");
                    return Some(frozen);
                }
                if let Some(frozen) =
                    journal.fetch_image(txid).await.and_then(|it| self.store(it)).and_then(|()| load(txid))
                {
                    self.process.note("NameNode: loaded a JournalNode's image");
                    return Some(frozen);
                }
            }
            None
        };
        insist(&self.process, attempt).await.into()
    }
}
