//! A data directory that is being filled with Apache HDFS's replicas.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use staddle_disk::{Staging, StorageError};
use staddle_proto::{BlockId, ClusterIdentity, GenStamp};

use crate::{
    files::{self, MetaName},
    replica::State,
    store::{Identity, subdirectory},
};

pub struct ImportedVolume {
    staging: Staging,
    made: HashSet<PathBuf>,
}

impl ImportedVolume {
    /// It belongs to the cluster from the start, so no other cluster's NameNode can have its replicas deleted.
    pub fn begin(
        target: &Path,
        source: &str,
        cluster: &ClusterIdentity,
        uuid: &str,
        storage_id: &str,
    ) -> Result<Self, StorageError> {
        Ok(Self {
            staging: Identity::begin_import(target, source, cluster, uuid, storage_id)?,
            made: HashSet::new(),
        })
    }

    /// Where a replica's data file and checksum file go. Their directory exists.
    pub fn place(&mut self, id: BlockId, stamp: GenStamp, is_finalized: bool) -> io::Result<[PathBuf; 2]> {
        let directory = subdirectory(self.staging.directory.path(), id);
        if !self.made.contains(&directory) {
            fs::create_dir_all(&directory)?;
            self.made.insert(directory.clone());
        }
        let state = if is_finalized { State::Finalized } else { State::Restarted };
        Ok(files::pair(MetaName { id, stamp, state }).map(|name| directory.join(name)))
    }

    pub fn finish(self) -> Result<(), StorageError> {
        self.staging.finish()
    }
}
