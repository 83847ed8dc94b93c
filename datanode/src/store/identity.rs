//! Whose the data directories are: one DataNode's, in one cluster. Holds their locks.

use std::{collections::HashMap, path::PathBuf, sync::OnceLock};

use anyhow::{bail, ensure};
use parking_lot::Mutex;
use staddle_disk::{StorageDirectory, StorageError};
use staddle_proto::ClusterIdentity;
use uuid::Uuid;

const FORMAT_VERSION: u32 = 1;
const DATANODE_UUID: &str = "datanode_uuid";
const STORAGE_ID: &str = "storage_id";
const CLUSTER_ID: &str = "cluster_id";
const BLOCK_POOL_ID: &str = "block_pool_id";

pub struct Identity {
    pub uuid: String,
    /// One for each directory, in order.
    pub storage_ids: Vec<String>,
    cluster: OnceLock<ClusterIdentity>,
    directories: Mutex<Vec<StorageDirectory>>,
}

impl Identity {
    /// Locks the directories. A new one takes the ids of the others.
    pub fn open(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let open = |path| StorageDirectory::open(path, "datanode", FORMAT_VERSION);
        let mut directories = paths.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        let cluster = shared(&directories, CLUSTER_ID)?.zip(shared(&directories, BLOCK_POOL_ID)?);
        let uuid = shared(&directories, DATANODE_UUID)?.unwrap_or_else(|| Uuid::new_v4().to_string());
        let (mut storage_ids, mut owners) = (Vec::new(), HashMap::new());
        for (directory, path) in directories.iter_mut().zip(paths) {
            let id =
                directory.get(STORAGE_ID).map_or_else(|| format!("DS-{}", Uuid::new_v4()), str::to_owned);
            set_missing(directory, &[(DATANODE_UUID, &uuid), (STORAGE_ID, &id)])?;
            if let Some(other) = owners.insert(id.clone(), path) {
                bail!("data directories {other:?} and {path:?} are copies of each other: use only one");
            }
            storage_ids.push(id);
        }
        let identity = Self { uuid, storage_ids, cluster: OnceLock::new(), directories: directories.into() };
        if let Some((cluster_id, block_pool_id)) = cluster {
            identity.join(ClusterIdentity { cluster_id, block_pool_id })?;
        }
        Ok(identity)
    }

    /// The cluster that this DataNode has joined.
    pub fn cluster(&self) -> Option<&ClusterIdentity> {
        self.cluster.get()
    }

    /// Durably joins `offered`, unless this DataNode has a cluster. Returns the one that it then has.
    pub fn join(&self, offered: ClusterIdentity) -> Result<&ClusterIdentity, StorageError> {
        let mut directories = self.directories.lock();
        if self.cluster().is_none() {
            let ids = [(CLUSTER_ID, &*offered.cluster_id), (BLOCK_POOL_ID, &*offered.block_pool_id)];
            directories.iter_mut().try_for_each(|directory| set_missing(directory, &ids))?;
        }
        Ok(self.cluster.get_or_init(|| offered))
    }
}

fn set_missing(directory: &mut StorageDirectory, pairs: &[(&str, &str)]) -> Result<(), StorageError> {
    if pairs.iter().all(|(key, value)| directory.get(key) == Some(value)) {
        return Ok(());
    }
    directory.set_all(pairs)
}

/// The value that every directory with this property has.
fn shared(directories: &[StorageDirectory], key: &str) -> anyhow::Result<Option<String>> {
    let mut values = directories.iter().filter_map(|directory| Some((directory.path(), directory.get(key)?)));
    let Some((first_path, first)) = values.next() else { return Ok(None) };
    for (path, value) in values {
        ensure!(
            value == first,
            "data directory {first_path:?} has {key} {first:?}, but {path:?} has {value:?}: \
             take the one that does not belong out of dfs.datanode.data.dir"
        );
    }
    Ok(Some(first.to_owned()))
}
