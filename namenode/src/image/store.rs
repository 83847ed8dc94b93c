//! The NameNode's directory: its cluster's ids, and copies of the newest images.
//!
//! A file gets the name `fsimage_<txid>` only once it is synced and its checksums are verified.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use parking_lot::Mutex;
use staddle_disk::{DiskFile, Staging, StorageDirectory, StorageError};
use staddle_journalnode::Journal;
use staddle_proto::{ClusterIdentity, TxId};
use tokio::task::spawn_blocking;

use super::ImageError;
use crate::ledger::{Frozen, Ledger};

const KIND: &str = "namenode";
const FORMAT_VERSION: u32 = 1;
const IMAGES_KEPT: usize = 2;
const READ_BUFFER_BYTES: usize = 256 << 10;
const PREFIX: &str = "fsimage_";
const STAGED: &str = "image.tmp";

pub struct ImageStore {
    directory: Mutex<StorageDirectory>,
    path: PathBuf,
    /// Held while the staging file is in use.
    staging: tokio::sync::Mutex<()>,
}

impl ImageStore {
    pub fn open(path: &Path) -> Result<Self, StorageError> {
        let directory = StorageDirectory::open(path, KIND, FORMAT_VERSION)?;
        Ok(Self {
            path: directory.path().into(),
            directory: Mutex::new(directory),
            staging: Default::default(),
        })
    }

    pub fn begin_import(target: &Path, source: &str) -> Result<Staging, StorageError> {
        Staging::begin(target, KIND, FORMAT_VERSION, source)
    }

    pub fn property(&self, key: &str) -> Option<String> {
        self.directory.lock().get(key).map(str::to_owned)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The cluster that this directory serves, and its journal's token, which a rebuild changes.
    pub fn cluster(&self) -> Option<(ClusterIdentity, u64)> {
        let directory = self.directory.lock();
        let (cluster_id, block_pool_id) =
            (directory.get("clusterID")?.into(), directory.get("blockpoolID")?.into());
        Some((ClusterIdentity { cluster_id, block_pool_id }, directory.get("journal")?.parse().ok()?))
    }

    /// Images that were here before may be any cluster's, so they are set aside.
    pub fn adopt(&self, identity: &ClusterIdentity, token: u64) -> anyhow::Result<()> {
        self.list()?.into_iter().try_for_each(|txid| self.set_aside(txid))?;
        let ClusterIdentity { cluster_id, block_pool_id } = identity;
        let properties =
            [("clusterID", &**cluster_id), ("blockpoolID", block_pool_id), ("journal", &token.to_string())];
        Ok(self.directory.lock().set_all(&properties)?)
    }

    /// Keeps an image that must not be used, for the operator.
    pub fn set_aside(&self, txid: TxId) -> io::Result<()> {
        match fs::rename(self.file(txid), self.file(txid).with_extension("unused")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            renamed => renamed,
        }
    }

    /// Reads every file back from the medium, and replaces the damaged and the missing.
    pub async fn scrub(&self, journal: &Journal) -> anyhow::Result<()> {
        tokio::task::block_in_place(|| self.directory.lock().mend());
        let staging = self.staging.lock().await;
        for txid in self.list()? {
            let file = self.file(txid);
            if let Err(damage) = spawn_blocking(move || reread(&file)).await? {
                tracing::warn!("fsimage_{txid} is set aside: {damage}");
                self.set_aside(txid)?;
            }
        }
        drop(staging);
        let (shared, held) = (journal.images().await?, self.list()?);
        let known: BTreeSet<_> = shared.into_iter().chain(held.clone()).collect();
        for txid in known.into_iter().rev().take(IMAGES_KEPT).filter(|txid| !held.contains(txid)) {
            self.fetch(journal, txid).await?;
        }
        Ok(())
    }

    /// Newest first.
    pub fn list(&self) -> io::Result<Vec<TxId>> {
        Ok(numbered_files(&self.path, PREFIX)?.into_iter().rev().collect())
    }

    pub fn file(&self, txid: TxId) -> PathBuf {
        file_in(&self.path, txid)
    }

    pub async fn load(&self, txid: TxId) -> Result<Ledger, ImageError> {
        let path = self.file(txid);
        spawn_blocking(move || super::load(&path)).await.map_err(io::Error::from)?
    }

    /// Writes an image that is only a proposal, and returns where it is.
    pub async fn stage(&self, ledger: Frozen) -> anyhow::Result<PathBuf> {
        let path = self.path.join(STAGED);
        spawn_blocking(move || {
            super::save(&ledger, &path).with_context(|| format!("cannot write {path:?}")).map(|()| path)
        })
        .await?
    }

    pub async fn save(&self, ledger: Frozen) -> anyhow::Result<()> {
        self.add(ledger.txid, async { self.stage(ledger).await.map(drop) }).await
    }

    pub async fn fetch(&self, journal: &Journal, txid: TxId) -> anyhow::Result<()> {
        self.add(txid, async { Ok(journal.fetch_image(txid, &self.path.join(STAGED)).await?) }).await
    }

    async fn add(
        &self,
        txid: TxId,
        write_staged: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        let _staging = self.staging.lock().await;
        let (staged, file) = (self.path.join(STAGED), self.file(txid));
        let written = write_staged.await;
        let others = self.list()?.into_iter().filter(|&other| other != txid);
        let surplus: Vec<_> = others.skip(IMAGES_KEPT - 1).map(|old| self.file(old)).collect();
        spawn_blocking(move || {
            // What is left of a failed write may be what fills the disk.
            written
                .and_then(|()| Ok(super::verify(&staged)?))
                .inspect_err(|_| drop(fs::remove_file(&staged)))?;
            staddle_disk::commit_file(&fs::File::open(&staged)?, &staged, &file)?;
            Ok(surplus.iter().try_for_each(fs::remove_file)?)
        })
        .await?
    }
}

fn reread(path: &Path) -> Result<(), ImageError> {
    let mut file = fs::File::open(path)?;
    file.drop_cache()?;
    // A bad sector fails a read, but would kill the process through a mapping.
    io::copy(&mut io::BufReader::with_capacity(READ_BUFFER_BYTES, &mut file), &mut io::sink())?;
    super::verify(path)
}

/// The path of the image at `txid` in any directory.
pub fn file_in(directory: &Path, txid: TxId) -> PathBuf {
    numbered_file(directory, PREFIX, txid)
}

pub(crate) fn numbered_file(directory: &Path, prefix: &str, txid: TxId) -> PathBuf {
    directory.join(format!("{prefix}{:019}", txid.0))
}

/// Oldest first.
pub(crate) fn numbered_files(directory: &Path, prefix: &str) -> io::Result<Vec<TxId>> {
    let mut txids = Vec::new();
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        txids.extend(name.to_str().and_then(|name| name.strip_prefix(prefix)?.parse().ok()).map(TxId));
    }
    txids.sort();
    Ok(txids)
}
