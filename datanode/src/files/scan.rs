//! Finds the replicas in one directory at start. Removes only files that hold nothing anyone was promised.

use std::{
    collections::{BTreeSet, HashSet},
    io,
};

use staddle_disk::{Disk, UNFINISHED_COPY};
use staddle_proto::{
    BlockId,
    checksum::{Checksum, SUM_BYTES, VerifyError},
};

use super::{
    FileError, MetaName, ReplicaReader, is_shortage, names, reader::HEADER_BYTES, sync_log::Entry,
    sync_record::SyncRecord,
};
use crate::replica::{Extent, Replica, State};

const VERIFY_WINDOW_BYTES: usize = 1 << 20;

pub fn scan(disk: &dyn Disk, volume: u16) -> io::Result<Vec<(BlockId, Replica)>> {
    let files = disk.list()?;
    let data: HashSet<_> = files.iter().filter_map(|name| names::parse_data(name)).collect();
    let marked: BTreeSet<_> = files.iter().filter_map(|name| names::parse_corrupt_mark(name)).collect();
    let mut replicas = Vec::new();
    let mut unfinished = BTreeSet::new();
    for name in files.iter().filter_map(|name| MetaName::parse(name)) {
        let replica = match name.state {
            _ if !data.contains(&name.id) => None,
            State::Copying => None,
            _ => load(disk, name, volume).or_else(|error| unreadable(name, volume, error).map(Some))?,
        };
        match replica {
            Some(mut replica) => {
                replica.corrupt |= marked.contains(&name.id);
                replicas.push((name.id, replica));
            }
            None => _ = unfinished.insert(name.to_string()),
        }
    }
    let found: HashSet<_> = replicas.iter().map(|(id, _)| *id).collect();
    let mut unclaimed = &data - &found;
    for name in unfinished {
        if let Some(name) = MetaName::parse(&name).filter(|name| unclaimed.remove(&name.id)) {
            disk.remove(&names::data(name.id))?;
        }
        disk.remove(&name)?;
    }
    let is_open =
        |id| replicas.iter().any(|(other, replica)| *other == id && replica.state != State::Finalized);
    for name in files.iter().filter(|name| names::parse_sync_record(name).is_some_and(|id| !is_open(id))) {
        disk.remove(name)?;
    }
    for name in files.iter().filter(|name| name.ends_with(UNFINISHED_COPY)) {
        disk.remove(name)?;
    }
    for id in marked.iter().filter(|id| !found.contains(id)) {
        disk.remove(&names::corrupt_mark(*id))?;
    }
    for id in unclaimed {
        tracing::warn!("{} has no checksum file: it is left where it is, and not served", names::data(id));
    }
    Ok(replicas)
}

/// The blocks that have both a data file and a checksum file.
pub fn list(disk: &dyn Disk) -> io::Result<Vec<BlockId>> {
    let files = disk.list()?;
    let described: HashSet<_> = files.iter().filter_map(|name| Some(MetaName::parse(name)?.id)).collect();
    Ok(files.iter().filter_map(|name| names::parse_data(name)).filter(|id| described.contains(id)).collect())
}

fn load(disk: &dyn Disk, name: MetaName, volume: u16) -> io::Result<Option<Replica>> {
    if name.state != State::Finalized {
        return restart(disk, name, volume);
    }
    Ok(Some(Replica::finalized(volume, name.stamp, disk.open(&names::data(name.id))?.size()?)))
}

/// One bad file costs one replica, until the next start. Whether the disk has failed is for its check to say.
fn unreadable(name: MetaName, volume: u16, error: io::Error) -> io::Result<Replica> {
    if is_shortage(&error) {
        return Err(error);
    }
    tracing::warn!("block {} cannot be read: {error}", name.id);
    // What it had synced is unknown, and a recovery must not take it for empty.
    Ok(Replica {
        corrupt: true,
        synced: 1,
        ..Replica::at_rest(volume, name.stamp, name.state, Extent::default())
    })
}

/// What is left of a replica that was open, or `None` if not even its header reached the disk.
fn restart(disk: &dyn Disk, name: MetaName, volume: u16) -> io::Result<Option<Replica>> {
    let mut synced = Extent::default();
    let mut files = None;
    let record = SyncRecord::open(disk, name.id, |entry| {
        synced = entry.extent;
        let files = match &files {
            Some(files) => files,
            None => files.insert(ReplicaReader::open(disk, name, Extent::default())?),
        };
        replay(files, entry).map_err(|error| match error.kind() {
            // That costs this replica until the next start, and not the whole disk.
            io::ErrorKind::StorageFull => FileError::Damaged(format!("its log cannot be replayed: {error}")),
            _ => error.into(),
        })
    });
    let stored = record.and_then(|record| {
        synced = record.map_or(synced, |record| record.extent());
        intact_extent(&ReplicaReader::open(disk, name, synced)?)
    });
    let replica = |stored| Replica {
        synced: synced.length,
        ..Replica::at_rest(volume, name.stamp, name.state, stored)
    };
    match stored {
        Ok(stored) => Ok(Some(replica(stored))),
        Err(FileError::Io(error)) => Err(error),
        Err(_) if synced.length == 0 && is_blank(disk, name)? => Ok(None),
        Err(error) => {
            tracing::warn!("block {}: {error}", name.id);
            Ok(Some(Replica { corrupt: true, ..replica(Extent::default()) }))
        }
    }
}

/// Puts back what the loss of power may have taken from the files. The log stays, so nothing is synced.
fn replay(files: &ReplicaReader, entry: &Entry) -> io::Result<()> {
    files.data.write(entry.start(), entry.data)?;
    files.meta.write(files.sums_end(files.checksum.chunk_start(entry.start())), entry.sums)?;
    // A checksum that is there for the short last chunk may cover later, flushed bytes.
    let sums_end = files.sums_end(entry.extent.length);
    if files.meta.size()? < sums_end {
        files.meta.write(sums_end - SUM_BYTES as u64, &entry.extent.last_sum.to_be_bytes())?;
    }
    Ok(())
}

fn is_blank(disk: &dyn Disk, name: MetaName) -> io::Result<bool> {
    let (meta, mut header) = (disk.open(&name.to_string())?, [0; HEADER_BYTES]);
    if meta.size()? >= HEADER_BYTES as u64 {
        meta.read(0, &mut header)?;
    }
    Ok(header == [0; HEADER_BYTES])
}

/// The synced bytes, which `synced` reads, and as many after them as match their checksums.
fn intact_extent(synced: &ReplicaReader) -> Result<Extent, FileError> {
    let checksum = synced.checksum;
    let mut start = checksum.chunk_start(synced.length());
    let (mut sums, mut data) = (Vec::new(), Vec::new());
    synced.read_verified(start..synced.length(), &mut data)?;

    let (data_size, meta_size) = (synced.data.size()?, synced.meta.size()?);
    let covered = (meta_size - HEADER_BYTES as u64).checked_div(checksum.sums_bytes(1));
    let end = covered.map_or(data_size, |chunks| data_size.min(chunks * checksum.chunk_bytes() as u64));
    let mut intact = Extent { length: start, last_sum: 0 };
    while start < end {
        let window = synced.window(start, VERIFY_WINDOW_BYTES, end);
        sums.resize(checksum.sums_bytes(window.end - start) as usize, 0);
        data.resize((window.end - start) as usize, 0);
        synced.meta.read(synced.sums_end(start), &mut sums)?;
        synced.data.read(start, &mut data)?;
        let sum_of = |offset: usize| {
            sums.as_chunks().0.get(offset / checksum.chunk_bytes()).map_or(0, |sum| u32::from_be_bytes(*sum))
        };
        if let Err(VerifyError::Mismatch { offset }) = checksum.verify(&data, &sums) {
            let chunk = &data[offset..data.len().min(offset + checksum.chunk_bytes())];
            let length = start + (offset + matching_prefix(checksum, chunk, sum_of(offset))) as u64;
            intact = Extent { length, last_sum: sum_of(offset) };
            break;
        }
        intact = Extent { length: window.end, last_sum: sum_of(data.len() - 1) };
        start = window.end;
    }
    Ok(if intact.length > synced.length() { intact } else { synced.extent })
}

/// How much of `chunk` has the checksum `sum`. Data is written before checksums, so a chunk can have grown
/// past the flushed bytes that its checksum still describes.
fn matching_prefix(checksum: Checksum, chunk: &[u8], sum: u32) -> usize {
    let (joiner, mut prefix_sum) = (checksum.joiner(1), 0);
    let matches = |byte: &u8| {
        prefix_sum = joiner.join(prefix_sum, checksum.crc(&[*byte]));
        prefix_sum == sum
    };
    chunk.iter().position(matches).map_or(0, |index| index + 1)
}
