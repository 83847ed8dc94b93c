//! Whose the data directories are: one DataNode's, in one cluster. Holds their locks, and
//! knows which have failed.

use std::{
    collections::HashMap,
    fmt::Display,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{bail, ensure};
use parking_lot::Mutex;
use staddle_config::DataNodeSettings;
use staddle_disk::{Staging, StorageDirectory, StorageError};
use staddle_proto::ClusterIdentity;
use uuid::Uuid;

const KIND: &str = "datanode";
const FORMAT_VERSION: u32 = 1;
const DATANODE_UUID: &str = "datanode_uuid";
const STORAGE_ID: &str = "storage_id";
const CLUSTER_ID: &str = "cluster_id";
const BLOCK_POOL_ID: &str = "block_pool_id";

pub struct Identity {
    pub uuid: String,
    /// The path and the storage id of each directory that could be opened, in order.
    pub disks: Vec<(PathBuf, String)>,
    pub failures: Failures,
    tolerated_failures: usize,
    cluster: OnceLock<ClusterIdentity>,
    directories: Mutex<Vec<StorageDirectory>>,
}

/// Why each failed directory failed. Clones share one list.
pub type Failures = Arc<Mutex<Vec<String>>>;

impl Identity {
    /// Locks the directories. A new one takes the ids of the others.
    pub fn open(settings: &DataNodeSettings) -> anyhow::Result<Self> {
        let (mut opened, mut failures) = (Vec::new(), Vec::new());
        for (path, _) in &settings.data_directories {
            match StorageDirectory::open(path, KIND, FORMAT_VERSION) {
                Ok(directory) => opened.push(directory),
                Err(error @ (StorageError::Io { .. } | StorageError::Damaged { .. })) => {
                    failures.push(error.to_string());
                }
                // A directory that is locked, or someone else's, is a mistake in the settings.
                Err(error) => return Err(error.into()),
            }
        }
        let cluster = shared(&opened, CLUSTER_ID)?.zip(shared(&opened, BLOCK_POOL_ID)?);
        let cluster =
            cluster.map(|(cluster_id, block_pool_id)| ClusterIdentity { cluster_id, block_pool_id });
        let uuid = shared(&opened, DATANODE_UUID)?.unwrap_or_else(|| Uuid::new_v4().to_string());
        let (mut disks, mut directories, mut owners) = (Vec::new(), Vec::new(), HashMap::new());
        for mut directory in opened {
            let path = directory.path().to_owned();
            let id =
                directory.get(STORAGE_ID).map_or_else(|| format!("DS-{}", Uuid::new_v4()), str::to_owned);
            if let Some(other) = owners.insert(id.clone(), path.clone()) {
                bail!("data directories {other:?} and {path:?} are copies of each other: use only one");
            }
            let mut ids = vec![(DATANODE_UUID, &*uuid), (STORAGE_ID, &*id)];
            ids.extend(cluster.iter().flat_map(cluster_ids));
            match set_missing(&mut directory, &ids) {
                Ok(()) => {
                    disks.push((path, id));
                    directories.push(directory);
                }
                Err(error) => failures.push(error.to_string()),
            }
        }
        let identity = Self {
            uuid,
            disks,
            failures: Arc::new(failures.into()),
            tolerated_failures: settings.tolerated_failures,
            cluster: cluster.map_or_else(OnceLock::new, OnceLock::from),
            directories: directories.into(),
        };
        identity.check_failures()?;
        identity.failures.lock().iter().for_each(|failure| tracing::error!("{failure}"));
        Ok(identity)
    }

    /// Starts a directory that has these ids.
    pub(crate) fn begin_import(
        target: &Path,
        source: &str,
        cluster: &ClusterIdentity,
        uuid: &str,
        storage_id: &str,
    ) -> Result<Staging, StorageError> {
        let mut staging = Staging::begin(target, KIND, FORMAT_VERSION, source)?;
        let ids = [[(DATANODE_UUID, uuid), (STORAGE_ID, storage_id)], cluster_ids(cluster)];
        staging.directory.set_all(ids.as_flattened())?;
        Ok(staging)
    }

    /// One that is stored nowhere, for a simulation.
    pub fn unstored(uuid: String, tolerated_failures: usize) -> Self {
        let (disks, failures, cluster, directories) = Default::default();
        Self { uuid, disks, failures, tolerated_failures, cluster, directories }
    }

    /// Records that a directory has failed, and unlocks it, so that its disk can be unmounted.
    pub fn give_up(&self, path: &Path, cause: impl Display) {
        let failure = format!("data directory {path:?} has failed: {cause}");
        tracing::error!("{failure}");
        self.failures.lock().push(failure);
        self.directories.lock().retain(|directory| directory.path() != path);
    }

    /// An error once more directories have failed than are tolerated.
    pub fn check_failures(&self) -> anyhow::Result<()> {
        let failures = self.failures.lock();
        ensure!(
            failures.len() <= self.tolerated_failures,
            "{}; at most {} may fail ({})",
            failures.join("; "),
            self.tolerated_failures,
            DataNodeSettings::TOLERATED_FAILURES_KEY
        );
        Ok(())
    }

    /// The cluster that this DataNode has joined.
    pub fn cluster(&self) -> Option<&ClusterIdentity> {
        self.cluster.get()
    }

    /// Durably joins `offered`, unless this DataNode has a cluster. Returns the one that it then has.
    pub fn join(&self, offered: ClusterIdentity) -> Result<&ClusterIdentity, StorageError> {
        let mut directories = self.directories.lock();
        if self.cluster().is_none() {
            let ids = cluster_ids(&offered);
            directories.iter_mut().try_for_each(|directory| set_missing(directory, &ids))?;
        }
        Ok(self.cluster.get_or_init(|| offered))
    }
}

fn cluster_ids(cluster: &ClusterIdentity) -> [(&str, &str); 2] {
    [(CLUSTER_ID, &cluster.cluster_id), (BLOCK_POOL_ID, &cluster.block_pool_id)]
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
