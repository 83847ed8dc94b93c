//! Finds the replicas in Apache's data directories, and links or copies them.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ahash::HashSet;
use anyhow::{Context, Result, ensure};
use staddle_datanode::ImportedVolume;
use staddle_disk::{UNFINISHED_COPY, create_file};
use staddle_proto::{BlockId, GenStamp};

use crate::Progress;
use crate::apache::{self, Directory};

/// With 256 and with 32 subdirectories at each of two levels.
const LAYOUT_VERSIONS: [&str; 2] = ["-56", "-57"];
const SUBDIRECTORY_LEVELS: u32 = 2;
/// Each with whether its replicas are finalized. Apache's DataNode discards `tmp` when it starts.
const FOLDERS: [(&str, bool); 3] = [("finalized", true), ("lazypersist", true), ("rbw", false)];
/// A copy of this size is synced before it gets its name, and so need not be made again after an interruption.
const KEPT_COPY_BYTES: u64 = 1 << 20;
const OWNER_WRITES: u32 = 0o200;

#[derive(Clone)]
pub struct Replica {
    id: i64,
    stamp: u64,
    pub length: u64,
    is_finalized: bool,
    folder: Arc<Path>,
}

pub fn pools(directory: &Directory) -> Result<Vec<String>> {
    Ok(apache::list(&directory.current())?.into_iter().filter(|name| name.starts_with("BP-")).collect())
}

/// The pool's replicas, and the files that lack their other half.
pub fn find(directory: &Directory, pool: &str) -> Result<(Vec<Replica>, Vec<PathBuf>)> {
    let (layout, top) = (directory.property("layoutVersion")?, directory.current().join(pool));
    ensure!(
        LAYOUT_VERSIONS.contains(&layout),
        "its layout version is {layout:?}, which no Hadoop from 2.7 to 3.5 has"
    );
    apache::check_settled(&top)?;
    let (mut replicas, mut strays) = (Vec::new(), Vec::new());
    let mut folders: Vec<_> = FOLDERS.map(|(name, state)| (top.join("current").join(name), state, 0)).into();
    while let Some((folder, is_finalized, level)) = folders.pop() {
        if level == 0 && !folder.try_exists().with_context(|| format!("cannot read {folder:?}"))? {
            continue;
        }
        let (names, folder) = (apache::list(&folder)?, Arc::<Path>::from(folder));
        let data: HashSet<_> = names.iter().filter_map(|name| parse_data(name)).collect();
        let mut described = HashSet::default();
        for name in &names {
            match parse_meta(name) {
                Some((id, stamp)) if data.contains(&id) => {
                    let path = folder.join(format!("blk_{id}"));
                    let length = fs::metadata(&path).with_context(|| format!("cannot read {path:?}"))?.len();
                    described.insert(id);
                    replicas.push(Replica { id, stamp, length, is_finalized, folder: folder.clone() });
                }
                Some(_) => strays.push(folder.join(name)),
                None if name.starts_with("subdir") && level < SUBDIRECTORY_LEVELS => {
                    folders.push((folder.join(name), is_finalized, level + 1))
                }
                None => {}
            }
        }
        strays.extend(data.difference(&described).map(|id| folder.join(format!("blk_{id}"))));
    }
    Ok((replicas, strays))
}

fn parse_data(name: &str) -> Option<i64> {
    name.strip_prefix("blk_")?.parse().ok()
}

fn parse_meta(name: &str) -> Option<(i64, u64)> {
    let (data, stamp) = name.strip_suffix(".meta")?.rsplit_once('_')?;
    Some((parse_data(data)?, stamp.parse().ok()?))
}

/// The file of one that was written after this stamp was issued.
pub fn newer_than(replicas: &[Replica], stamp: GenStamp) -> Option<PathBuf> {
    replicas.iter().find(|it| it.stamp > stamp.0).map(|it| it.folder.join(format!("blk_{}", it.id)))
}

/// Leaves the most advanced replica of each block, in the order of their ids.
pub fn settle(replicas: &mut Vec<Replica>) {
    replicas.sort_by_key(|it| (it.id, Reverse((it.stamp, it.length, it.is_finalized))));
    replicas.dedup_by_key(|replica| replica.id);
}

/// Differs once Apache has written or deleted any of them.
pub fn fingerprint(replicas: &[Replica]) -> String {
    let mut sum = crc32fast::Hasher::new();
    for replica in replicas {
        let words = [replica.id as u64, replica.stamp, replica.length, replica.is_finalized.into()];
        sum.update(words.map(u64::to_be_bytes).as_flattened());
    }
    format!("{} replicas {:08x}", replicas.len(), sum.finalize())
}

pub fn transfer(replicas: &[Replica], volume: &mut ImportedVolume, progress: &Progress) -> Result<()> {
    for &Replica { id, stamp, length, is_finalized, ref folder } in replicas {
        let sources = [format!("blk_{id}"), format!("blk_{id}_{stamp}.meta")].map(|name| folder.join(name));
        let targets = volume.place(BlockId(id as u64), GenStamp(stamp), is_finalized);
        let targets = targets.with_context(|| format!("cannot make a folder for blk_{id}"))?;
        let mut is_linked = true;
        for (from, to) in sources.iter().zip(&targets) {
            is_linked &= link_or_copy(from, to).with_context(|| format!("cannot copy {from:?} to {to:?}"))?;
        }
        progress.copied.fetch_add((!is_linked).into(), Relaxed);
        progress.bytes.fetch_add(length, Relaxed);
        progress.replicas.fetch_add(1, Relaxed);
    }
    Ok(())
}

/// Says whether `to` is a link.
fn link_or_copy(from: &Path, to: &Path) -> io::Result<bool> {
    let source = fs::symlink_metadata(from)?;
    if let Ok(left) = fs::metadata(to) {
        let is_link = (left.dev(), left.ino()) == (source.dev(), source.ino());
        if is_link || left.len() >= KEPT_COPY_BYTES && left.len() == source.len() {
            return Ok(is_link);
        }
        fs::remove_file(to)?;
    }
    // A DataNode opens its files for writing, and would not notice that a symbolic link is shared.
    if source.is_file() && source.mode() & OWNER_WRITES != 0 && fs::hard_link(from, to).is_ok() {
        return Ok(true);
    }
    let temporary = to.with_added_extension(UNFINISHED_COPY.trim_start_matches('.'));
    let mut copy = create_file(&temporary)?;
    if io::copy(&mut File::open(from)?, &mut copy)? >= KEPT_COPY_BYTES {
        copy.sync_data()?;
    }
    fs::rename(temporary, to).map(|()| false)
}
