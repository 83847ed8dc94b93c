//! The right to write one replica. A later writer, a recovery or a deletion takes it away without waiting for
//! the old writer's connection to end: that writer's next step fails and changes nothing.

use std::sync::atomic::Ordering;

use staddle_proto::{BlockId, GenStamp};

use super::{Store, StoreError, name, volume::Reservation};
use crate::{
    files::{self, FileError, Piece, ReplicaWriter},
    replica::{
        Extent, Refusal, Replica, State, WriterId,
        admission::{Admission, Stage, WriteRequest, admit},
    },
};

/// The free space that a new replica needs when its writer gives no size.
const MIN_ROOM_BYTES: u64 = 1 << 20;

/// What must be true of some packets before they are acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Written,
    Synced,
    /// Synced, and the last of the write, which ends at this length.
    Closed(u64),
}

pub struct Writer<'a> {
    store: &'a Store,
    id: BlockId,
    stamp: GenStamp,
    writer: Option<WriterId>,
    /// The state that closing leaves the replica in.
    closed: State,
    files: ReplicaWriter,
    /// An append that finds too little room goes on without, since it has no other volume to choose.
    room: Option<Reservation<'a>>,
}

impl Store {
    /// Starts a write. An existing replica is durable under its new stamp when this returns.
    pub fn write(&self, request: &WriteRequest) -> Result<Writer<'_>, StoreError> {
        let (id, stamp) = (request.block.id, request.new_stamp);
        // The write outdates the replicas that are left out of it, so damage here must be known before.
        let may_become_the_only_copy = match request.stage {
            Stage::Resume | Stage::ResumeClose => true,
            Stage::Append => request.is_alone,
            Stage::Create | Stage::CopyFinalized | Stage::CopyOpen => false,
        };
        if may_become_the_only_copy && self.proves_corrupt(id) {
            return Err(Refusal::Corrupt.into());
        }
        let _claim = self.claims.claim(id);
        let existing = self.map().get(id);
        let writer = Some(WriterId(self.next_writer.fetch_add(1, Ordering::Relaxed)));
        let (files, room) = match admit(existing, request)? {
            Admission::Create => {
                let (volume, room) =
                    self.choose_volume(request.storage_type, request.block.length.max(MIN_ROOM_BYTES))?;
                if let Some(old) = existing {
                    self.remove(id, &old)?;
                }
                let is_copy = matches!(request.stage, Stage::CopyFinalized | Stage::CopyOpen);
                self.copies_begun.fetch_add(is_copy.into(), Ordering::SeqCst);
                let state = if is_copy { State::Copying } else { State::Writing };
                let replica = Replica { writer, ..Replica::at_rest(volume, stamp, state, Extent::default()) };
                let files = self.note_claimed(id, &replica, self.create_files(&replica, request))?;
                self.map().set(id, Some(replica));
                (files, Some(room))
            }
            Admission::Continue(replica) => {
                let visible = replica.visible.max(*request.expected.start());
                self.map().set(id, Some(Replica { writer, visible, ..replica }));
                let mut files = self.reopen(id, &replica, replica.stored.length)?;
                let state =
                    if request.stage == Stage::ResumeClose { State::Finalized } else { State::Writing };
                self.commit(&replica, &mut files, stamp, state)?;
                (
                    files,
                    self.volume(replica.volume)
                        .reserve(request.block.length.saturating_sub(replica.stored.length)),
                )
            }
        };
        let closed = if request.stage == Stage::CopyOpen { State::Writing } else { State::Finalized };
        Ok(Writer { store: self, id, stamp, writer, closed, files, room })
    }

    /// Leaves no file behind if it fails, as on a full disk.
    fn create_files(&self, replica: &Replica, request: &WriteRequest) -> Result<ReplicaWriter, FileError> {
        let name = name(request.block.id, replica);
        self.unlink(replica.volume, name.id)?;
        let directory = self.volume(replica.volume).tree.prepare_directory(name.id)?;
        ReplicaWriter::create(directory.clone(), name, request.checksum)
            .inspect_err(|_| _ = files::remove(&*directory, name))
    }
}

impl Writer<'_> {
    pub fn append(&mut self, pieces: &[Piece], durability: Durability) -> Result<(), StoreError> {
        let _claim = self.store.claims.claim(self.id);
        let before = self.replica().ok_or(Refusal::Superseded)?;
        self.store.note_claimed(self.id, &before, self.files.append(pieces))?;
        let stored = self.files.extent();
        self.store.activity.bytes_written.add(stored.length - before.stored.length);
        if let Some(room) = &mut self.room {
            let is_last = matches!(durability, Durability::Closed(_));
            room.release(if is_last { u64::MAX } else { stored.length - before.stored.length });
        }
        self.store.map().update(self.id, |replica| replica.stored = stored);
        let state = match durability {
            Durability::Written => return Ok(()),
            Durability::Synced => State::Writing,
            Durability::Closed(length) if length == stored.length => self.closed,
            Durability::Closed(end) => {
                return Err(Refusal::Length { length: stored.length, least: end, most: end }.into());
            }
        };
        self.store.commit(&before, &mut self.files, self.stamp, state)?;
        self.store.activity.replicas_written.add((state == State::Finalized).into());
        // The volume may have failed meanwhile, and then nobody will be told of this replica.
        Ok(self.store.find(self.id, self.stamp).map(drop)?)
    }

    pub fn drop_cache_behind(&mut self) {
        self.files.drop_cache_behind();
    }

    /// Shows readers the first `length` bytes, which the whole pipeline now holds.
    pub fn acknowledge(&self, length: u64) {
        self.store.map().update(self.id, |replica| {
            if replica.writer == self.writer {
                replica.visible = replica.visible.max(length);
            }
        });
    }

    /// The replica, while it is this writer's.
    fn replica(&self) -> Option<Replica> {
        self.store.map().get(self.id).filter(|replica| replica.writer == self.writer)
    }
}

impl Drop for Writer<'_> {
    /// An unfinished copy is of no use. An unfinished write stays, for its recovery.
    fn drop(&mut self) {
        let _claim = self.store.claims.claim(self.id);
        if let Some(replica) = self.replica().filter(|replica| replica.state == State::Copying)
            && let Err(error) = self.store.remove(self.id, &replica)
        {
            tracing::warn!("cannot remove the unfinished copy of block {}: {error}", self.id);
        }
    }
}
