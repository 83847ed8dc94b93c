//! A disk in memory that loses power on demand. It then keeps any subset of the unsynced sectors, and any
//! prefix of the unsynced directory changes.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    net::TcpStream,
    ops::Range,
    sync::Arc,
};

use parking_lot::Mutex;
use rand::{Rng, RngExt};

use crate::{Disk, DiskFile, SECTOR_BYTES};

/// Clones share one disk.
#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

type Names = BTreeMap<String, usize>;

#[derive(Default)]
struct State {
    files: Vec<Contents>,
    names: Names,
    /// The directory as it was before each change since its last sync.
    earlier_names: Vec<Names>,
    changes_until_failure: Option<u32>,
    /// `None` is no limit.
    available_bytes: Option<u64>,
    unsyncable_prefix: Option<&'static str>,
}

#[derive(Default)]
struct Contents {
    visible: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
}

struct SimulatedFile {
    disk: SimulatedDisk,
    index: usize,
}

impl SimulatedDisk {
    /// Lets `changes` more writes, syncs and directory changes succeed; all later ones fail until `recover`
    /// or `lose_power`.
    pub fn fail_after(&self, changes: u32) {
        self.0.lock().changes_until_failure = Some(changes);
    }

    /// Whether the next change will fail.
    pub fn has_failed(&self) -> bool {
        self.0.lock().changes_until_failure == Some(0)
    }

    /// Works again with everything that was written, as after the death of a process.
    pub fn recover(&self) {
        self.0.lock().changes_until_failure = None;
    }

    /// A write that would make its file longer by more than this fails. Writing does not use the space up.
    pub fn set_available_bytes(&self, bytes: u64) {
        self.0.lock().available_bytes = Some(bytes);
    }

    /// Makes the disk lie: for files with such a name, every sync but the first succeeds and does nothing.
    pub fn ignore_later_syncs_of(&self, prefix: &'static str) {
        self.0.lock().unsyncable_prefix = Some(prefix);
    }

    pub fn lose_power(&self, random: &mut impl Rng) {
        let state = &mut *self.0.lock();
        state.changes_until_failure = None;
        let kept = random.random_range(0..=state.earlier_names.len());
        if let Some(names) = state.earlier_names.drain(..).nth(kept) {
            state.names = names;
        }
        for file in &mut state.files {
            let survival = [0.0, 0.5, 0.9, 1.0][random.random_range(0..4)];
            // A sector is stored as it was after one of its writes, so it holds the earlier ones too.
            let mut cached = file.durable.clone();
            for (offset, bytes) in file.unsynced.drain(..) {
                overwrite(&mut cached, offset, &bytes);
                let sector = SECTOR_BYTES as usize;
                for start in (offset / sector * sector..offset + bytes.len()).step_by(sector) {
                    if random.random_bool(survival) {
                        overwrite(&mut file.durable, start, &cached[start..cached.len().min(start + sector)]);
                    }
                }
            }
            file.visible.clone_from(&file.durable);
        }
    }

    /// Flips one stored byte, as a decaying medium would.
    pub fn damage(&self, name: &str, offset: usize) {
        let state = &mut *self.0.lock();
        let file = &mut state.files[state.names[name]];
        // Also in the writes that a sync has yet to store, or that sync would undo it.
        let unsynced = file.unsynced.iter_mut().map(|(start, bytes)| (*start, bytes));
        for (start, contents) in unsynced.chain([(0, &mut file.visible), (0, &mut file.durable)]) {
            if let Some(byte) = offset.checked_sub(start).and_then(|at| contents.get_mut(at)) {
                *byte ^= 0x55;
            }
        }
    }

    fn file(&self, index: usize) -> Arc<dyn DiskFile> {
        Arc::new(SimulatedFile { disk: self.clone(), index })
    }
}

impl State {
    fn spend_change(&mut self) -> io::Result<()> {
        if let Some(left) = &mut self.changes_until_failure {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the simulated disk failed"))?;
        }
        Ok(())
    }

    fn change_names(&mut self) -> io::Result<&mut Names> {
        self.spend_change()?;
        self.earlier_names.push(self.names.clone());
        Ok(&mut self.names)
    }
}

fn overwrite(contents: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    let end = offset + bytes.len();
    if let Some(missing) = end.checked_sub(contents.len()) {
        contents.extend_from_slice(&vec![0; missing]);
    }
    contents[offset..end].copy_from_slice(bytes);
}

impl Disk for SimulatedDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(self.file(*self.0.lock().names.get(name).ok_or(io::ErrorKind::NotFound)?))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut state = self.0.lock();
        let index = state.files.len();
        state.change_names()?.insert(name.into(), index);
        state.files.push(Contents::default());
        Ok(self.file(index))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.0.lock();
        let names = state.change_names()?;
        let index = names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        names.insert(to.into(), index);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.lock().change_names()?.remove(name).ok_or(io::ErrorKind::NotFound)?;
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.lock();
        state.spend_change()?;
        state.earlier_names.clear();
        Ok(())
    }

    fn available_bytes(&self) -> io::Result<u64> {
        Ok(self.0.lock().available_bytes.unwrap_or(u64::MAX))
    }
}

impl DiskFile for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.0.lock().files[self.index].visible.len() as u64)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let state = self.disk.0.lock();
        let range = offset as usize..offset as usize + buffer.len();
        buffer
            .copy_from_slice(state.files[self.index].visible.get(range).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.spend_change()?;
        let growth =
            (offset + bytes.len() as u64).saturating_sub(state.files[self.index].visible.len() as u64);
        if state.available_bytes.is_some_and(|available| growth > available) {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "the simulated disk is full"));
        }
        let file = &mut state.files[self.index];
        overwrite(&mut file.visible, offset as usize, bytes);
        file.unsynced.push((offset as usize, bytes.to_vec()));
        Ok(())
    }

    /// Durable at once, which is the worst case for the bytes that it cuts.
    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.spend_change()?;
        let (file, size) = (&mut state.files[self.index], size as usize);
        file.visible.truncate(size);
        file.durable.truncate(size);
        file.unsynced.retain_mut(|(offset, bytes)| {
            bytes.truncate(size.saturating_sub(*offset));
            !bytes.is_empty()
        });
        Ok(())
    }

    fn start_writeback(&self, _: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    fn send(&self, range: Range<u64>, mut socket: &TcpStream) -> io::Result<()> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read(range.start, &mut bytes)?;
        socket.write_all(&bytes)
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        self.write(0, &vec![0; length as usize])
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.spend_change()?;
        let is_named =
            |prefix| state.names.iter().any(|(name, &index)| index == self.index && name.starts_with(prefix));
        if state.unsyncable_prefix.is_some_and(is_named) && !state.files[self.index].durable.is_empty() {
            return Ok(());
        }
        let file = &mut state.files[self.index];
        for (offset, bytes) in file.unsynced.drain(..) {
            overwrite(&mut file.durable, offset, &bytes);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn losing_power_keeps_synced_bytes_and_drops_tears_or_keeps_the_rest() {
        let mut outcomes = BTreeSet::new();
        for seed in 0..50 {
            let disk = SimulatedDisk::default();
            let file = disk.create("file").unwrap();
            file.write(0, &[1; 4096]).unwrap();
            file.sync().unwrap();
            disk.sync().unwrap();
            file.write(2048, &[2; 2048]).unwrap();
            disk.lose_power(&mut StdRng::seed_from_u64(seed));
            let mut bytes = [0; 4096];
            disk.open("file").unwrap().read(0, &mut bytes).unwrap();
            assert_eq!(bytes[..2048], [1; 2048]);
            outcomes.insert((bytes[2048..].contains(&1), bytes[2048..].contains(&2)));
        }
        assert_eq!(outcomes, [(true, false), (true, true), (false, true)].into());
    }
}
