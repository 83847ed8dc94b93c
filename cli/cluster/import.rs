//! `cluster start --import`: fills a new local cluster's directories from Apache HDFS's.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use staddle_import::{Request, Site};

use super::layout::{Cluster, Role};
use crate::import;

/// There from before the first directory is made until the cluster's nodes are stored.
const UNFINISHED: &str = "import.unfinished";

/// `None` if there is nothing to import. Writes nothing.
pub fn read(dir: &Path, directories: &[PathBuf]) -> Result<Option<Site>> {
    if directories.is_empty() {
        let shown = dir.display();
        ensure!(
            !dir.join(UNFINISHED).exists(),
            "the import into {shown} was interrupted: repeat it, with --import"
        );
        return Ok(None);
    }
    import::read(Request { directories, ..Request::default() }).map(Some)
}

/// The JournalNodes keep every NameNode but the first from creating the cluster.
pub fn write(site: &Site, cluster: &Cluster, journalnodes: u8, datanodes: u8) -> Result<()> {
    let dir = &cluster.dir;
    let storages = |role: Role, count| (1..=count).map(|number| dir.join(role.node_name(number))).collect();
    let (journals, data) = (storages(Role::JournalNode, journalnodes), storages(Role::DataNode, datanodes));
    let jobs = site.jobs_elsewhere(dir.join(Role::NameNode.node_name(1)), journals, data)?;
    ensure!(
        cluster.nodes.is_empty() || jobs.iter().all(|job| matches!(job.is_done(), Ok(true))),
        "{} holds another cluster: import into a new --dir",
        dir.display()
    );
    let jobs = import::unfinished(jobs)?;
    if cluster.nodes.is_empty() {
        staddle_disk::replace_file(&dir.join(UNFINISHED), b"")?;
    }
    import::write(&jobs)
}

pub fn finish(dir: &Path) -> Result<()> {
    let mark = dir.join(UNFINISHED);
    if mark.exists() {
        fs::remove_file(mark)?;
    }
    Ok(())
}
