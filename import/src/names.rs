//! The name directories' newest image, and the proof that nothing has changed since it was saved.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use staddle_namenode::import::Provenance;
use staddle_namenode::ledger::{Frozen, Ledger};
use staddle_namenode::namespace::BlockCatalog;
use staddle_proto::{ClusterIdentity, GenStamp};

use crate::apache::{self, Directory, Kind};
use crate::edits;
use crate::image::{self, Converted};

const REMEDY: &str = "start Apache HDFS, run `hdfs dfsadmin -safemode enter` and `hdfs dfsadmin -saveNamespace`, \
                      and stop it; or if this was not the last active NameNode, import it with --standby";

pub struct Names {
    pub ledger: Frozen,
    pub provenance: Provenance,
    pub summary: String,
    pub blocks: usize,
    pub last_stamp: GenStamp,
    /// The image's MD5.
    pub digest: String,
}

/// The txids and paths of a directory's images.
pub fn images(directory: &Directory) -> Result<Vec<(u64, PathBuf)>> {
    let parse =
        |name: String| Some((name.strip_prefix("fsimage_")?.parse().ok()?, directory.current().join(&name)));
    Ok(apache::list(&directory.current())?.into_iter().filter_map(parse).collect())
}

/// Converts one file, such as `dfsadmin -fetchImage` makes, and returns the lines to print about it.
pub fn check_image(path: &Path) -> Result<Vec<String>> {
    let converted = convert(path, File::open(path).with_context(|| format!("cannot read {path:?}"))?)?;
    Ok([summary(path, &converted)].into_iter().chain(converted.notes).collect())
}

impl Names {
    /// The directories are name directories, of which there is at least one, and journals.
    pub fn read(
        directories: &[&Directory],
        identity: ClusterIdentity,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let named = || directories.iter().filter(|it| it.kind == Kind::Name);
        let mut copies = named().map(|it| images(it)).collect::<Result<Vec<_>>>()?.concat();
        let Some(txid) = copies.iter().map(|&(txid, _)| txid).max() else {
            bail!("there is no fsimage in {:?}", named().map(|it| it.current()).collect::<Vec<_>>());
        };
        copies.retain(|&(other, _)| other == txid);
        let is_last = check_edits(directories, txid)?;
        let mut failures = Vec::new();
        let intact = copies.iter().find_map(|(_, path)| {
            verified(path)
                .map(|found| (path, found))
                .map_err(|cause| failures.push(format!("{cause:#}")))
                .ok()
        });
        let Some((path, (file, digest))) = intact else { bail!("{}", failures.join("; ")) };
        notes.extend(failures.iter().map(|failure| format!("{failure}; another copy is used")));
        let converted = convert(path, file)?;
        let namespace_id = apache::shared(directories.iter().copied(), "namespaceID")?;
        ensure!(
            converted.txid == txid && namespace_id == Some(converted.namespace_id.to_string().as_str()),
            "{path:?} does not belong there: it is of namespace {} at txid {}",
            converted.namespace_id,
            converted.txid
        );
        let (summary, blocks) = (summary(path, &converted), converted.namespace.block_count());
        notes.extend(converted.notes);
        let last_stamp = converted.namespace.last_stamp();
        let ledger = Ledger::new(converted.namespace).freeze();
        Ok(Self {
            ledger,
            provenance: Provenance { identity, txid, is_last },
            summary,
            blocks,
            last_stamp,
            digest,
        })
    }
}

fn convert(path: &Path, file: File) -> Result<Converted> {
    image::convert(file).with_context(|| format!("cannot import {path:?}"))
}

fn summary(path: &Path, Converted { namespace, .. }: &Converted) -> String {
    let (usage, blocks) = (namespace.root().tally().current, namespace.block_count());
    let (files, directories, snapshots) = (usage.files, usage.directories, namespace.snapshot_count());
    format!(
        "{path:?} holds {files} files, {directories} directories, {blocks} blocks and {snapshots} snapshots"
    )
}

fn verified(path: &Path) -> Result<(File, String)> {
    let recorded = apache::small_text(&path.with_added_extension("md5"))?;
    let read = || {
        let (mut file, mut hasher) = (File::open(path)?, md5::Context::new());
        io::copy(&mut file, &mut hasher)?;
        file.rewind()?;
        io::Result::Ok((file, format!("{:x}", hasher.finalize())))
    };
    let (file, digest) = read().with_context(|| format!("cannot read {path:?}"))?;
    let recorded = recorded.split_whitespace().next().unwrap_or_default();
    ensure!(
        recorded.eq_ignore_ascii_case(&digest),
        "{path:?} is damaged: its MD5 is {digest}, and its .md5 file says {recorded:?}"
    );
    Ok((file, digest))
}

/// Fails unless only markers follow the image. Says whether any do: a standby's directory has no edits at all.
fn check_edits(directories: &[&Directory], image: u64) -> Result<bool> {
    let mut segments = Vec::new();
    for directory in directories {
        segments.extend(edits::segments(&directory.current())?);
    }
    segments.retain(|segment| segment.last.is_none_or(|last| last > image));
    segments.sort_by_key(|segment| segment.first);
    let mut next = image.saturating_add(1);
    for segment in &segments {
        let (path, contents) = (&segment.path, segment.read(image)?);
        if let Some(damage) = contents.damage {
            bail!("{path:?} is damaged, and may hold changes after the image: {damage}; {REMEDY}");
        }
        ensure!(
            contents.last_change.is_none(),
            "{path:?} holds changes after the image at txid {image}, such as to {:?}: {REMEDY}",
            contents.paths
        );
        ensure!(segment.first <= next, "the edits from txid {next} up to {path:?} are missing: {REMEDY}");
        next = next.max(contents.next);
    }
    let mut is_last = next > image.saturating_add(1);
    for path in directories.iter().map(|it| it.current().join("seen_txid")).filter(|path| path.exists()) {
        let seen = apache::small_text(&path)?.trim().parse::<u64>();
        let seen = seen.with_context(|| format!("{path:?} is damaged"))?;
        ensure!(
            seen <= next,
            "{path:?} tells of edits from txid {next} to {seen}, which are missing: name dfs.namenode.edits.dir too, \
             or {REMEDY}"
        );
        // Apache writes it once that segment is begun, and also after a standby's checkpoint.
        is_last &= seen < next;
    }
    Ok(is_last)
}
