//! The reading half of an import: the directories of one host or of a whole cluster, checked against each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use staddle_disk::{IMPORTED_DIRECTORY, storage_path};
use staddle_proto::ClusterIdentity;
use staddle_proto::peer::JournalOrigin;

use crate::apache::{self, Directory, Kind};
use crate::edits;
use crate::job::{Job, Work};
use crate::names::{self, Names};
use crate::replicas::{self, Replica};

const UNPROVEN: &str = "no edits follow the image, so it creates the cluster only if imported JournalNodes show \
                        that it is the last; if there are none, name dfs.namenode.edits.dir too";

#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub directories: &'a [PathBuf],
    /// The block pool, where data directories have several.
    pub pool: Option<&'a str>,
    /// The name directories' images are not to be used.
    pub is_standby: bool,
}

/// A directory with its replicas.
type Stocked = (Directory, Vec<Replica>);

/// Holds Apache's locks, where it has left their files.
pub struct Site {
    directories: Vec<Stocked>,
    /// For a NameNode that Apache HDFS did not have.
    new_standbys: Vec<PathBuf>,
    identity: ClusterIdentity,
    names: Option<Names>,
    /// What does not come along, and is no reason to stop.
    pub notes: Vec<String>,
}

impl Site {
    /// Writes nothing.
    pub fn read(request: Request<'_>) -> Result<Self> {
        let (mut directories, mut new_standbys, mut notes) =
            (Vec::<Directory>::new(), Vec::new(), Vec::new());
        for given in request.directories {
            // Among others, it is more likely a mistake or another daemon's.
            if request.is_standby && request.directories.len() == 1 && is_new(given) {
                new_standbys.push(given.clone());
                continue;
            }
            let directory = Directory::open(given).with_context(|| format!("cannot import {given:?}"))?;
            if directories.iter().all(|other| other.path != directory.path) {
                directories.push(directory);
            }
        }
        for Directory { path, .. } in directories.iter().filter(|it| it.has_unfinalized_upgrade()) {
            notes.push(format!(
                "{path:?} has an upgrade that is not finalized: its `previous` state is left out"
            ));
        }
        let identity = ClusterIdentity {
            cluster_id: apache::shared(&directories, "clusterID")?.unwrap_or_default().into(),
            block_pool_id: choose_pool(&directories, request.pool, &mut notes)?,
        };
        let mut names = None;
        if !request.is_standby && directories.iter().any(|it| it.kind == Kind::Name) {
            let logs: Vec<_> = directories.iter().filter(|it| it.kind != Kind::Data).collect();
            if !names.insert(Names::read(&logs, identity.clone(), &mut notes)?).provenance.is_last {
                notes.push(UNPROVEN.into());
            }
        }
        let with_replicas = |directory: Directory| {
            let (replicas, strays) = match directory.kind {
                Kind::Data => replicas::find(&directory, &identity.block_pool_id)
                    .with_context(|| format!("cannot import {:?}", directory.path))?,
                Kind::Name | Kind::Journal => Default::default(),
            };
            if let Some(newer) = names.as_ref().and_then(|it| replicas::newer_than(&replicas, it.last_stamp))
            {
                bail!(
                    "{newer:?} is newer than the image: name the last active's directory, after saveNamespace"
                );
            }
            notes.extend(strays.first().map(|stray| {
                format!(
                    "{} files such as {stray:?} lack their data or their checksums, and are left out",
                    strays.len()
                )
            }));
            Ok((directory, replicas))
        };
        let directories = directories.into_iter().map(with_replicas).collect::<Result<_>>()?;
        Ok(Self { directories, new_standbys, identity, names, notes })
    }

    /// What the image holds, if there is one.
    pub fn summary(&self) -> Option<&str> {
        self.names.as_ref().map(|names| &*names.summary)
    }

    /// Puts Staddle's directory beside each `current/`.
    pub fn jobs_in_place(&self) -> Result<Vec<Job<'_>>> {
        let standby = |path: &PathBuf| Job::new(path.join(IMPORTED_DIRECTORY), Work::Name(None));
        let mut jobs: Vec<_> = self.new_standbys.iter().map(standby).collect();
        self.new_standbys.iter().filter(|path| path.exists()).try_for_each(|path| check_owner(path))?;
        let mut journals = BTreeSet::new();
        for entry @ (directory, _) in &self.directories {
            let (path, target) = (&directory.path, directory.path.join(IMPORTED_DIRECTORY));
            check_owner(&directory.current())?;
            let work = match directory.kind {
                Kind::Name if self.names.is_some() && names::images(directory)?.is_empty() => continue,
                Kind::Name => Work::Name(self.names.as_ref()),
                Kind::Journal => {
                    ensure!(
                        journals.insert(path.parent()),
                        "{path:?} is a second journal, and a JournalNode serves one"
                    );
                    check_only_journal(path, &target)?;
                    self.journal(edits::last_change(&directory.current())?)
                }
                Kind::Data => self.data(&[entry])?,
            };
            jobs.push(Job::new(target, work));
        }
        Ok(jobs)
    }

    pub fn datanode_count(&self) -> Result<usize> {
        Ok(self.datanodes()?.len())
    }

    /// Makes a whole cluster elsewhere. Each DataNode's directories become one, and further ones stay empty.
    pub fn jobs_elsewhere(
        &self,
        name: PathBuf,
        journals: Vec<PathBuf>,
        data: Vec<PathBuf>,
    ) -> Result<Vec<Job<'_>>> {
        let names = self.names.as_ref().context("none of the directories to import is a NameNode's")?;
        ensure!(
            names.provenance.is_last,
            "nothing shows that the image is the last: name the last active's directory, and dfs.namenode.edits.dir"
        );
        let datanodes = self.datanodes()?;
        ensure!(
            !datanodes.is_empty() || names.blocks == 0,
            "the image has blocks, and none of the directories to import is a DataNode's"
        );
        ensure!(datanodes.len() <= data.len(), "the import needs --datanodes {} or more", datanodes.len());
        let mut jobs = vec![Job::new(name, Work::Name(Some(names)))];
        jobs.extend(journals.into_iter().map(|target| Job::new(target, self.journal(names.provenance.txid))));
        for (disks, target) in datanodes.iter().zip(data) {
            jobs.push(Job::new(target, self.data(disks)?));
        }
        Ok(jobs)
    }

    /// In an order that the arguments' does not change.
    fn datanodes(&self) -> Result<Vec<Vec<&Stocked>>> {
        let mut by_uuid = BTreeMap::<_, Vec<_>>::new();
        for entry in self.directories.iter().filter(|(directory, _)| directory.kind == Kind::Data) {
            by_uuid.entry(entry.0.property("datanodeUuid")?).or_default().push(entry);
        }
        let mut datanodes: Vec<_> = by_uuid.into_values().collect();
        datanodes.iter_mut().for_each(|disks| disks.sort_by_key(|(directory, _)| &directory.path));
        datanodes.sort_by_key(|disks| &disks[0].0.path);
        Ok(datanodes)
    }

    fn journal(&self, last_change: u64) -> Work<'_> {
        Work::Journal(JournalOrigin { cluster_id: self.identity.cluster_id.clone(), last_change })
    }

    fn data<'a>(&self, disks: &[&'a Stocked]) -> Result<Work<'a>> {
        let mut replicas = disks.iter().flat_map(|(_, replicas)| replicas).cloned().collect();
        replicas::settle(&mut replicas);
        let (uuid, storage_id) = (disks[0].0.property("datanodeUuid")?, disks[0].0.property("storageID")?);
        Ok(Work::Data { cluster: self.identity.clone(), uuid, storage_id, replicas })
    }
}

/// Whether it is missing, or holds nothing but what an import makes.
fn is_new(path: &Path) -> bool {
    let is_ours = |name: &String| name.starts_with(IMPORTED_DIRECTORY) || name == "lost+found";
    !path.exists() || apache::list(path).is_ok_and(|names| names.iter().all(is_ours))
}

fn check_owner(path: &Path) -> Result<()> {
    let owner = fs::metadata(path)?.uid();
    ensure!(
        !rustix::process::geteuid().is_root() || owner == 0,
        "{path:?} belongs to user {owner}, who could not use what root makes there: import as that user"
    );
    Ok(())
}

/// A JournalNode finds its files by looking into each journal's folder.
fn check_only_journal(journal: &Path, target: &Path) -> Result<()> {
    let Some(top) = journal.parent() else { return Ok(()) };
    let used = storage_path(top);
    ensure!(
        used == top || used == target,
        "{used:?} has been imported, and a JournalNode serves one journal"
    );
    Ok(())
}

/// Empty if no directory needs one.
fn choose_pool(directories: &[Directory], asked: Option<&str>, notes: &mut Vec<String>) -> Result<String> {
    let of_kind = |kind| directories.iter().filter(move |it| it.kind == kind);
    let named = apache::shared(of_kind(Kind::Name), "blockpoolID")?;
    if let Some((asked, named)) = asked.zip(named) {
        ensure!(asked == named, "--pool is {asked:?}, but the name directory is of block pool {named:?}");
    }
    let mut found = BTreeSet::new();
    for directory in of_kind(Kind::Data) {
        found.extend(replicas::pools(directory)?);
    }
    let pool = match (asked.or(named), found.first()) {
        (Some(pool), _) => pool.to_owned(),
        (None, Some(only)) if found.len() == 1 => only.clone(),
        (None, None) if of_kind(Kind::Data).next().is_none() => String::new(),
        _ => bail!(
            "the data directories have the block pools {found:?}: give --pool the name directory's blockpoolID"
        ),
    };
    ensure!(
        found.is_empty() || found.remove(&pool),
        "the data directories have the block pools {found:?}, not {pool:?}"
    );
    notes.extend(found.iter().map(|other| format!("the replicas of block pool {other:?} are left out")));
    Ok(pool)
}
