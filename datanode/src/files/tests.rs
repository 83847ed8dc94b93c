//! Random lives of one replica on a disk that fails, and loses power, at any step.

use std::{path::Path, sync::Arc};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use staddle_disk::{Disk, SimulatedDisk};
use staddle_proto::{BlockId, GenStamp, checksum::Checksum};

use super::*;
use crate::{
    replica::{Replica, State},
    store::{Identity, Space, Store, StoreError, Tree, Volume},
};

const ID: BlockId = BlockId(7);
const STREAM_BYTES: usize = 1 << 16;

struct Life {
    random: StdRng,
    disk: SimulatedDisk,
    checksum: Checksum,
    stream: Vec<u8>,
    /// What a writer has been told: how much is written, how much is synced, and under which stamp.
    written: u64,
    synced: u64,
    stamp: GenStamp,
    closed: bool,
}

impl Life {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let checksum = Checksum::new(random.random_range(1..=2), [16, 100, 512][seed as usize % 3]).unwrap();
        let stream = (0..STREAM_BYTES).map(|_| random.random()).collect();
        let disk = SimulatedDisk::default();
        Self { random, disk, checksum, stream, written: 0, synced: 0, stamp: GenStamp(0), closed: false }
    }

    /// Writes until the disk fails or the replica is closed.
    fn write(&mut self, found: Option<Replica>) -> Result<(), FileError> {
        let disk = Arc::new(self.disk.clone());
        let stamp = found.map_or(self.stamp, |replica| replica.stamp).next();
        let mut writer = match found {
            None => {
                ReplicaWriter::create(disk, MetaName { id: ID, stamp, state: State::Writing }, self.checksum)?
            }
            Some(replica) => {
                // A block recovery may cut an open replica anywhere above what it has synced.
                let length = self.random.random_range(replica.synced..=replica.stored.length);
                (self.written, self.closed) = (self.synced, false);
                let mut writer = ReplicaWriter::open(disk, name(&replica), replica.stored, length)?;
                writer.sync(stamp)?;
                (self.written, self.synced, self.stamp) = (length, length, stamp);
                writer
            }
        };
        loop {
            self.append(&mut writer)?;
            match self.random.random_range(0..8) {
                0 | 1 => writer.sync(stamp)?,
                2 => writer.finalize(stamp).map(|()| self.closed = true)?,
                _ => continue,
            }
            (self.synced, self.stamp) = (self.written, stamp);
            if self.closed {
                return Ok(());
            }
        }
    }

    /// Sends a few packets, each of which starts mid-chunk, or resends its chunk, or resends more.
    fn append(&mut self, writer: &mut ReplicaWriter) -> Result<(), FileError> {
        let mut packets = Vec::new();
        let mut end = writer.extent().length;
        for _ in 0..self.random.random_range(1..4) {
            let starts = [end, self.checksum.chunk_start(end), self.random.random_range(end / 2..=end)];
            let offset = starts[self.random.random_range(0..3)];
            end += self.random.random_range(0..200);
            let data = &self.stream[offset as usize..end as usize];
            let checksum = if self.random.random_bool(0.8) { self.checksum } else { Checksum::DEFAULT };
            let mut sums = vec![0; checksum.sums_bytes(data.len() as u64) as usize];
            checksum.compute(data, &mut sums);
            packets.push((offset, data, sums, checksum));
        }
        let pieces = packets.iter().map(|(offset, data, sums, checksum)| Piece {
            offset: *offset,
            data,
            sums,
            checksum: *checksum,
        });
        writer.append(&pieces.collect::<Vec<_>>())?;
        self.written = end;
        Ok(())
    }

    /// Restarts, and checks that the replica is an intact prefix of the stream with at least `least` bytes.
    fn restart(&mut self, least: u64) -> Option<Replica> {
        let found = scan(&self.disk, 0).unwrap().pop().map(|(_, replica)| replica);
        let Some(replica) = found else {
            assert_eq!(least, 0);
            return None;
        };
        assert!(!replica.corrupt && replica.stamp >= self.stamp, "{replica:?}");
        assert!(replica.stored.length >= least && replica.synced >= self.synced, "{replica:?} lacks {least}");
        assert!(!self.closed || replica.state == State::Finalized);
        let reader = ReplicaReader::open(&self.disk, name(&replica), replica.stored).unwrap();
        let mut bytes = Vec::new();
        reader.read_verified(0..reader.length(), &mut bytes).unwrap();
        assert!(bytes.ends_with(&self.stream[..reader.length() as usize]));
        found
    }
}

fn name(replica: &Replica) -> MetaName {
    MetaName { id: ID, stamp: replica.stamp, state: replica.state }
}

#[test]
fn synced_bytes_survive_power_loss_and_written_bytes_survive_a_kill() {
    for seed in 0..200 {
        println!("seed {seed}");
        let mut life = Life::new(seed);
        let mut found = None;
        for _ in 0..8 {
            life.disk.fail_after(life.random.random_range(0..40));
            if let Err(error) = life.write(found) {
                assert!(error.to_string().contains("the simulated disk failed"), "{error}");
            }
            found = if life.random.random_bool(0.7) {
                life.disk.lose_power(&mut life.random);
                life.written = life.synced;
                life.restart(life.synced)
            } else {
                life.disk.recover();
                life.restart(life.written)
            };
        }
    }
}

#[test]
fn damage_to_synced_bytes_is_reported_and_nothing_is_removed() {
    let life = Life::new(2);
    let name = MetaName { id: ID, stamp: GenStamp(1), state: State::Writing };
    let mut writer = ReplicaWriter::create(Arc::new(life.disk.clone()), name, Checksum::DEFAULT).unwrap();
    let (data, checksum) = (&life.stream[..100], Checksum::DEFAULT);
    writer.append(&[Piece { offset: 0, data, sums: &checksum.crc(data).to_be_bytes(), checksum }]).unwrap();
    writer.sync(name.stamp).unwrap();
    life.disk.damage("blk_7", 50);
    let (_, replica) = scan(&life.disk, 0).unwrap()[0];
    assert!(replica.corrupt);
    assert_eq!(replica.synced, 100);
    assert_eq!(Disk::list(&life.disk).unwrap(), ["blk_7", "blk_7.synced", "blk_7_1.open"]);
}

/// Syncs `steps` pieces of `bytes` each, one by one, and returns them all.
fn synced_in_steps(life: &Life, steps: usize, bytes: usize) -> Vec<u8> {
    let name = MetaName { id: ID, stamp: GenStamp(1), state: State::Writing };
    let mut writer = ReplicaWriter::create(Arc::new(life.disk.clone()), name, life.checksum).unwrap();
    let stream: Vec<u8> = life.stream.iter().copied().cycle().take(steps * bytes).collect();
    for data in stream.chunks(bytes) {
        let (offset, checksum) = (writer.extent().length, life.checksum);
        let mut sums = vec![0; checksum.sums_bytes(bytes as u64) as usize];
        checksum.compute(data, &mut sums);
        writer.append(&[Piece { offset, data, sums: &sums, checksum }]).unwrap();
        writer.sync(name.stamp).unwrap();
    }
    stream
}

#[test]
fn small_syncs_survive_power_loss_wherever_the_log_has_come_to() {
    // The log takes seven such entries, and then overwrites itself.
    for steps in 1..22 {
        let mut life = Life::new(steps as u64 * 3 + 2);
        life.stream = synced_in_steps(&life, steps, 30_001);
        life.synced = life.stream.len() as u64;
        life.disk.lose_power(&mut life.random);
        assert_eq!(life.restart(life.synced).unwrap().synced, life.synced);
    }
}

#[test]
fn no_decayed_byte_of_a_slot_withdraws_its_promise() {
    let mut life = Life::new(0);
    life.synced = synced_in_steps(&life, 1, 21).len() as u64;
    for offset in (0..28).chain(512..540) {
        life.disk.damage("blk_7.synced", offset);
        assert_eq!(scan(&life.disk, 0).unwrap()[0].1.synced, life.synced);
        life.disk.damage("blk_7.synced", offset);
    }
}

#[test]
fn no_decayed_page_of_the_sync_record_costs_logged_bytes() {
    let mut life = Life::new(0);
    life.synced = synced_in_steps(&life, 3, 21).len() as u64;
    let record = life.disk.open("blk_7.synced").unwrap().size().unwrap() as usize;
    assert!(record > 8192, "nothing was logged");
    for page in [0].into_iter().chain((8192..record).step_by(4096)) {
        let flip =
            |life: &Life| (page..page + 4096).for_each(|offset| life.disk.damage("blk_7.synced", offset));
        // All that the first sync did not cover is lost.
        life.disk.open("blk_7").unwrap().truncate(21).unwrap();
        life.disk.open("blk_7_1.open").unwrap().truncate(7 + 2 * 4).unwrap();
        flip(&life);
        life.restart(life.synced);
        flip(&life);
    }
}

#[test]
fn a_scan_clears_unfinished_copies_and_keeps_data_that_it_cannot_explain() {
    let disk = SimulatedDisk::default();
    for name in ["blk_1", "blk_1_5.copy", "blk_2_5.meta", "blk_3", "blk_4.synced", "notes.txt"] {
        disk.create(name).unwrap();
    }
    assert_eq!(scan(&disk, 0).unwrap(), []);
    assert_eq!(Disk::list(&disk).unwrap(), ["blk_3", "notes.txt"]);
}

impl Life {
    /// Writes the first `length` bytes, and closes the replica if asked to.
    fn write_whole(&mut self, length: usize, close: bool) {
        let name = MetaName { id: ID, stamp: GenStamp(1), state: State::Writing };
        let mut writer = ReplicaWriter::create(Arc::new(self.disk.clone()), name, self.checksum).unwrap();
        let (data, checksum) = (&self.stream[..length], self.checksum);
        let mut sums = vec![0; checksum.sums_bytes(length as u64) as usize];
        checksum.compute(data, &mut sums);
        writer.append(&[Piece { offset: 0, data, sums: &sums, checksum }]).unwrap();
        if close { writer.finalize(name.stamp) } else { writer.sync(name.stamp) }.unwrap();
    }

    /// Starts a store on the disk, and has it truncate the replica.
    fn truncate(&self, found: Replica, length: u64, stamp: GenStamp) -> Result<(), StoreError> {
        let volume = Volume::on(Box::new(self.disk.clone()), Path::new(""), String::new());
        let store = Store::unscanned(Identity::unstored(String::new(), 0), vec![volume]);
        store.map().set(ID, Some(found));
        store.freeze(ID, GenStamp(1), stamp)?;
        store.finish_recovery(ID, stamp, length, true).map(drop)
    }
}

/// Every block shares the one directory.
impl Tree for SimulatedDisk {
    fn directory(&self, _: BlockId) -> Arc<dyn Disk> {
        Arc::new(self.clone())
    }

    fn prepare_directory(&self, id: BlockId) -> io::Result<Arc<dyn Disk>> {
        Ok(self.directory(id))
    }

    fn measure(&self) -> io::Result<Space> {
        Ok(Space::default())
    }

    fn check(&self) -> io::Result<()> {
        Ok(())
    }

    fn scan(&self, index: u16, found: &mut dyn FnMut(Vec<(BlockId, Replica)>)) -> io::Result<()> {
        scan(self, index).map(found)
    }

    fn list(&self) -> io::Result<Vec<BlockId>> {
        list(self)
    }
}

#[test]
fn a_closed_replica_is_whole_after_every_unsynced_write_is_discarded() {
    for seed in 0..50 {
        let mut life = Life::new(seed);
        let length = life.random.random_range(1..5000);
        life.write_whole(length, true);
        life.disk.lose_power(&mut life.random);
        assert_eq!(life.restart(length as u64), Some(Replica::finalized(0, GenStamp(1), length as u64)));
    }
}

#[test]
fn a_truncation_survives_power_loss_at_any_step_and_a_repeat_finishes_it() {
    for seed in 0..300 {
        println!("seed {seed}");
        let mut life = Life::new(seed);
        life.write_whole(2000, seed % 4 > 0);
        let length = [1600, life.random.random_range(1..2000)][seed as usize % 2];
        for stamp in (2..).map(GenStamp) {
            let replica = life.restart(length).unwrap();
            life.disk.fail_after(life.random.random_range(0..24));
            let truncated = life.truncate(replica, length, stamp);
            if truncated.is_ok() || life.random.random_bool(0.7) {
                life.disk.lose_power(&mut life.random);
            }
            life.disk.recover();
            match truncated {
                Ok(()) => {
                    assert_eq!(life.restart(length), Some(Replica::finalized(0, stamp, length)));
                    break;
                }
                Err(error) => assert!(error.to_string().contains("the simulated disk failed"), "{error}"),
            }
        }
    }
}
