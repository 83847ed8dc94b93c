//! The writing half of an import. Each job makes one directory, whole or not at all, and can be run again.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::thread;

use anyhow::{Result, ensure};
use staddle_datanode::ImportedVolume;
use staddle_proto::ClusterIdentity;
use staddle_proto::peer::JournalOrigin;

use crate::names::Names;
use crate::replicas::{self, Replica};

pub struct Job<'a> {
    pub target: PathBuf,
    /// Tells what it is made from.
    source: String,
    work: Work<'a>,
}

pub(crate) enum Work<'a> {
    /// `None` for a standby.
    Name(Option<&'a Names>),
    Journal(JournalOrigin),
    Data {
        cluster: ClusterIdentity,
        uuid: &'a str,
        storage_id: &'a str,
        replicas: Vec<Replica>,
    },
}

/// Of the replicas that are in place.
#[derive(Default)]
pub struct Progress {
    pub replicas: AtomicU64,
    pub bytes: AtomicU64,
    /// How many could not be linked.
    pub copied: AtomicU64,
}

/// Runs them all at once, since each may have a disk of its own.
pub fn run(jobs: &[Job<'_>], progress: &Progress) -> Result<()> {
    thread::scope(|scope| {
        let threads: Vec<_> = jobs.iter().map(|job| scope.spawn(move || job.run(progress))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a panic stops the process"))
    })
}

impl<'a> Job<'a> {
    pub(crate) fn new(target: PathBuf, work: Work<'a>) -> Self {
        let source = match &work {
            Work::Name(None) => "standby".into(),
            Work::Name(Some(Names { digest, provenance, .. })) => {
                format!("image {digest}{}", if provenance.is_last { "" } else { " without edits" })
            }
            Work::Journal(origin) => format!("journal {:?} {}", origin.cluster_id, origin.last_change),
            Work::Data { cluster, storage_id, replicas, .. } => {
                format!("{:?} {storage_id:?} {}", cluster.block_pool_id, replicas::fingerprint(replicas))
            }
        };
        Self { target, source, work }
    }

    /// Fails if something else is in its place, which may hold data and is never overwritten.
    pub fn is_done(&self) -> Result<bool> {
        let (target, is_done) = (&self.target, staddle_disk::is_imported_from(&self.target, &self.source));
        ensure!(
            is_done || !target.exists(),
            "{target:?} exists, and was not imported from what is there now: remove it, unless Staddle has data in it"
        );
        Ok(is_done)
    }

    /// How many replicas it has to put in place, and their bytes.
    pub fn size(&self) -> (u64, u64) {
        let Work::Data { replicas, .. } = &self.work else { return (0, 0) };
        (replicas.len() as u64, replicas.iter().map(|replica| replica.length).sum())
    }

    /// What the directory will be.
    pub fn describe(&self) -> String {
        match &self.work {
            Work::Name(None) => "a NameNode that joins the cluster".into(),
            Work::Name(Some(names)) => format!("a NameNode with the image at txid {}", names.provenance.txid),
            Work::Journal(_) => "a JournalNode that waits for the image".into(),
            Work::Data { replicas, .. } => format!("a data directory with {} replicas", replicas.len()),
        }
    }

    fn run(&self, progress: &Progress) -> Result<()> {
        let Self { target, source, work } = self;
        match work {
            Work::Name(names) => {
                let image = names.map(|names| (&names.ledger, &names.provenance));
                staddle_namenode::import::import_directory(target, source, image)
            }
            Work::Journal(origin) => Ok(staddle_journalnode::import_directory(target, source, origin)?),
            Work::Data { cluster, uuid, storage_id, replicas } => {
                let mut volume = ImportedVolume::begin(target, source, cluster, uuid, storage_id)?;
                replicas::transfer(replicas, &mut volume, progress)?;
                Ok(volume.finish()?)
            }
        }
    }
}
