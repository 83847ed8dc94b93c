//! The images that a node stores as opaque files, and the rule for purging them and the log.

use std::{collections::BTreeSet, io};

use staddle_proto::{
    TxId,
    peer::{JournalImage, JournalState},
};

use super::acceptor::{Acceptor, AcceptorError};
use crate::members;

pub(super) const PREFIX: &str = "fsimage_";
const STAGED_PREFIX: &str = "staged_";
const INCOMING_PREFIX: &str = "incoming_";
/// If the newest proves unusable, the one before it and the edits since are still there.
const IMAGES_KEPT: usize = 2;

pub(super) fn name(txid: u64) -> String {
    format!("{PREFIX}{txid:019}")
}

pub(super) fn staged_name(cluster: u64) -> String {
    format!("{STAGED_PREFIX}{cluster:016x}")
}

pub(super) fn incoming_name(unique: u64) -> String {
    format!("{INCOMING_PREFIX}{unique:016x}")
}

impl Acceptor {
    /// The intact images, oldest first.
    pub fn images(&self) -> impl Iterator<Item = JournalImage> {
        let manifest = &self.log.manifest;
        manifest.images.iter().copied().filter(|image| !manifest.damaged_images.contains(&image.txid))
    }

    pub fn image(&self, txid: u64) -> Option<JournalImage> {
        self.images().find(|image| image.txid == txid)
    }

    /// The images to copy from the nodes whose states these are, newest first.
    pub fn missing_images(&self, states: &[JournalState]) -> Vec<u64> {
        let known: BTreeSet<u64> = states.iter().flat_map(|state| state.images.clone()).collect();
        known.into_iter().rev().take(IMAGES_KEPT).filter(|&txid| self.image(txid).is_none()).collect()
    }

    /// The first phase of creation. `incoming` is a verified, synced file.
    pub fn stage_image(&mut self, cluster: u64, incoming: &str) -> Result<(), AcceptorError> {
        if self.log.manifest.cluster.is_some() {
            return Err(AcceptorError::Contended);
        }
        self.disk.rename(incoming, &staged_name(cluster))?;
        self.disk.sync()?;
        self.staged = Some(cluster);
        Ok(())
    }

    /// `incoming` is a verified, synced file. Of two images at one txid, the first stays.
    pub fn add_image(&mut self, image: JournalImage, incoming: &str) -> io::Result<()> {
        if self.image(image.txid).is_some() {
            return self.disk.remove(incoming);
        }
        self.disk.rename(incoming, &name(image.txid))?;
        self.disk.sync()?;
        let manifest = &mut self.log.manifest;
        manifest.damaged_images.retain(|&txid| txid != image.txid);
        manifest.images.retain(|other| other.txid != image.txid);
        manifest.images.insert(manifest.images.partition_point(|other| other.txid < image.txid), image);
        // However few edits the segment has, later checkpoints can now purge it.
        self.log.seal()?;
        self.log.save()
    }

    pub fn note_damaged_image(&mut self, image: JournalImage) -> io::Result<()> {
        if self.image(image.txid) != Some(image) {
            return Ok(());
        }
        tracing::warn!("{} is damaged; it will be copied from a peer", name(image.txid));
        self.log.manifest.damaged_images.push(image.txid);
        self.log.save()
    }

    /// Keeps the two newest images that a majority holds, and the edits since the older. `states` are those of
    /// this cluster's nodes, this one's included.
    pub fn purge(&mut self, states: &[JournalState]) -> io::Result<()> {
        let on_majority = |txid: &u64| {
            let holders = states.iter().filter(|state| state.images.contains(txid));
            members::is_majority(self.log.members(), holders.map(|state| state.member_id))
        };
        // This node need not be among them: a full disk must be able to make room for the images that it lacks.
        let safe: BTreeSet<u64> =
            states.iter().flat_map(|state| state.images.clone()).filter(on_majority).collect();
        let Some(&oldest_kept) = safe.iter().rev().nth(IMAGES_KEPT - 1) else { return Ok(()) };
        self.log.purge(TxId(oldest_kept))?;
        let manifest = &mut self.log.manifest;
        if manifest.images.iter().any(|image| image.txid < oldest_kept) {
            manifest.images.retain(|image| image.txid >= oldest_kept);
            manifest.damaged_images.retain(|&txid| txid >= oldest_kept);
            self.log.save()?;
            self.sweep_images()?;
        }
        Ok(())
    }

    /// Brings the files into line with the manifest, once the node has a cluster.
    pub(super) fn sweep_images(&self) -> io::Result<()> {
        let manifest = &self.log.manifest;
        let Some(cluster) = &manifest.cluster else { return Ok(()) };
        let listed = |file: &String| manifest.images.iter().any(|image| name(image.txid) == *file);
        for file in self.disk.list()? {
            if file == staged_name(cluster.token) && listed(&name(0)) {
                self.disk.rename(&file, &name(0))?;
            } else if file.starts_with(STAGED_PREFIX) || (file.starts_with(PREFIX) && !listed(&file)) {
                self.disk.remove(&file)?;
            }
        }
        Ok(())
    }

    /// Removes what failed transfers have left. A transfer is counted before it makes its file, so if none
    /// is under way after the listing, no listed file is in use.
    pub fn remove_incoming_images(&self, is_receiving: impl FnOnce() -> bool) -> io::Result<()> {
        let files = self.disk.list()?;
        if is_receiving() {
            return Ok(());
        }
        files
            .iter()
            .filter(|file| file.starts_with(INCOMING_PREFIX))
            .try_for_each(|file| self.disk.remove(file))
    }
}
