//! A backup node's own copy of the journal, beside its images, and rebuilding a ledger from both.
//!
//! A file `edits_<first txid>` is `STADDLEB`, a little-endian u32 version, and batches. A batch is
//! its CRC32, its first and last txid and its length, all little-endian u64, and then its edits.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use staddle_journalnode::Batch;
use staddle_proto::{ClusterIdentity, TxId};
use tokio::sync::mpsc;
use tracing::{error, warn};

use crate::ha::Replay;
use crate::image::{self, ImageStore, numbered_file, numbered_files};
use crate::ledger::Ledger;
use crate::node::NameNode;
use crate::state::State;

const PREFIX: &str = "edits_";
pub const MAGIC: &[u8; 8] = b"STADDLEB";
const FORMAT_VERSION: u32 = 1;
const BATCH_HEADER_BYTES: usize = 32;
const SEGMENT_BYTES: usize = 64 << 20;
const MAX_QUEUED_BATCHES: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("it has format version {0}, and this release reads version {FORMAT_VERSION}")]
pub struct UnknownVersion(u32);

pub struct Backup {
    images: Arc<ImageStore>,
    queue: Option<mpsc::Sender<Batch>>,
}

impl Backup {
    pub fn new(images: Arc<ImageStore>) -> Self {
        Self { images, queue: None }
    }

    /// Applies what the disk holds beyond the state, and goes on in a new file from there. The
    /// journal supplies again whatever is damaged or missing.
    pub fn resume(&mut self, state: &mut State) -> anyhow::Result<()> {
        replay(self.images.path(), state)?;
        let (queue, batches) = mpsc::channel(MAX_QUEUED_BATCHES);
        let images = self.images.clone();
        let write = move || {
            write_batches(&images, batches).inspect_err(|cause| error!("cannot write the backup: {cause}"))
        };
        std::thread::Builder::new().name("backup".into()).spawn(write)?;
        self.queue = Some(queue);
        Ok(())
    }

    pub async fn store(&self, batch: Batch) -> anyhow::Result<()> {
        let queue = self.queue.as_ref().expect("a backup resumes before it stores");
        queue
            .send(batch)
            .await
            .map_err(|_| anyhow!("the backup in {:?} can no longer be written", self.images.path()))
    }
}

/// The newest state that a stopped backup node's directory holds. Any NameNode's holds an image, at least.
pub async fn restore(directory: &Path, node: &NameNode) -> anyhow::Result<(Ledger, ClusterIdentity)> {
    ensure!(directory.is_dir(), "dfs.namenode.checkpoint.dir is {directory:?}, which is not a directory");
    let images = ImageStore::open(directory)?;
    let (identity, _) = images.cluster().with_context(|| format!("{directory:?} holds no backup"))?;
    for txid in images.list()? {
        match images.load(txid).await {
            Ok(ledger) => {
                let mut state = node.new_state(ledger, identity.clone());
                if let Some(next) = tokio::task::block_in_place(|| replay(images.path(), &mut state))? {
                    let last = state.ledger.txid;
                    bail!(
                        "{directory:?} has lost the edits between txids {last} and {next}: remove the later files to rebuild as of {last}"
                    );
                }
                return Ok((state.ledger, identity));
            }
            Err(cause) => warn!("cannot load fsimage_{txid}: {cause}"),
        }
    }
    bail!("{directory:?} holds no usable image")
}

/// Returns the first txid of a file that could not be used, because edits before it are missing.
fn replay(directory: &Path, state: &mut State) -> anyhow::Result<Option<TxId>> {
    for first in numbered_files(directory, PREFIX)? {
        if first > state.ledger.txid.next() {
            return Ok(Some(first));
        }
        let path = numbered_file(directory, PREFIX, first);
        let file = Bytes::from_owner(image::map(&path)?);
        let mut rest = batches_of(&file).with_context(|| format!("cannot read {path:?}"))?;
        while let Some(batch) = take_batch(&mut rest) {
            let mut replay = Replay::new(&batch);
            while batch.last > state.ledger.txid && !replay.advance(state)? {}
        }
        if !rest.is_empty() {
            warn!("the last {} bytes of {path:?} are torn or damaged", rest.len());
        }
    }
    Ok(None)
}

/// What follows a file's header, which a crash may have left short or blank.
pub fn batches_of(file: &Bytes) -> Result<Bytes, UnknownVersion> {
    match file.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes) {
        None | Some(FORMAT_VERSION) => Ok(file.slice(file.len().min(MAGIC.len() + size_of::<u32>())..)),
        Some(other) => Err(UnknownVersion(other)),
    }
}

/// Whether the batch at the front says that it is longer than `bytes`.
pub fn ends_within_batch(bytes: &[u8]) -> bool {
    bytes.split_first_chunk::<BATCH_HEADER_BYTES>().is_none_or(|(header, body)| {
        let [.., length]: [u64; 4] = bytemuck::pod_read_unaligned(header);
        length > body.len() as u64
    })
}

pub fn take_batch(bytes: &mut Bytes) -> Option<Batch> {
    let (header, body) = bytes.split_first_chunk::<BATCH_HEADER_BYTES>()?;
    let [checksum, first, last, length]: [u64; 4] = bytemuck::pod_read_unaligned(header);
    let edits = body.get(..length as usize).filter(|edits| checksum_of(&header[8..], edits) == checksum)?;
    // Every txid in a log has a next.
    last.checked_add(1).filter(|_| first <= last)?;
    let edits = bytes.split_to(BATCH_HEADER_BYTES + edits.len()).slice(BATCH_HEADER_BYTES..);
    Some(Batch { first: TxId(first), last: TxId(last), edits })
}

fn checksum_of(fields: &[u8], edits: &[u8]) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(fields);
    hasher.update(edits);
    hasher.finalize().into()
}

/// Syncs whenever it has caught up with the queue.
fn write_batches(images: &ImageStore, mut batches: mpsc::Receiver<Batch>) -> io::Result<()> {
    let mut group = Vec::new();
    let mut segment: Option<(BufWriter<File>, usize)> = None;
    while batches.blocking_recv_many(&mut group, MAX_QUEUED_BATCHES) > 0 {
        let (file, bytes) = match &mut segment {
            Some(open) if open.1 < SEGMENT_BYTES => open,
            full => full.insert((start_segment(images, group[0].first)?, 0)),
        };
        for Batch { first, last, edits } in group.drain(..) {
            let fields = [first.0, last.0, edits.len() as u64];
            let fields = bytemuck::bytes_of(&fields);
            for part in [&checksum_of(fields, &edits).to_le_bytes(), fields, &edits] {
                file.write_all(part)?;
                *bytes += part.len();
            }
        }
        file.flush()?;
        file.get_ref().sync_data()?;
    }
    Ok(())
}

/// Also removes the files that the oldest image here covers.
fn start_segment(images: &ImageStore, first: TxId) -> io::Result<BufWriter<File>> {
    let directory = images.path();
    let mut file = BufWriter::new(staddle_disk::create_file(&numbered_file(directory, PREFIX, first))?);
    file.write_all(MAGIC)?;
    file.write_all(&FORMAT_VERSION.to_le_bytes())?;
    staddle_disk::sync_directory(directory)?;
    let covered = images.list()?.last().copied().unwrap_or_default();
    for pair in numbered_files(directory, PREFIX)?.windows(2).filter(|pair| pair[1] <= covered.next()) {
        fs::remove_file(numbered_file(directory, PREFIX, pair[0]))?;
    }
    Ok(file)
}
