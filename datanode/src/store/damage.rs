//! Finds damage in replicas and marks them. A mark lasts as long as its replica, through restarts too.

use std::{io, ops::Range};

use rustix::io::Errno;
use staddle_proto::{BlockId, digest::BUCKETS};

use super::{Store, name};
use crate::{
    files::{self, FileError, ReplicaReader},
    replica::{Replica, State},
};

const VERIFY_STEP_BYTES: usize = 1 << 20;

impl Store {
    /// Marks the replica corrupt if `result`, which came from the files of `seen`, shows damage. A replica
    /// that has been recovered or reopened since is left alone.
    pub fn note_damage<T>(
        &self,
        id: BlockId,
        seen: &Replica,
        result: Result<T, FileError>,
    ) -> Result<T, FileError> {
        let _claim = result.is_err().then(|| self.claims.claim(id));
        self.note_claimed(id, seen, result)
    }

    /// The same, for a caller that holds the claim. An I/O error casts doubt on the volume instead.
    pub(super) fn note_claimed<T>(
        &self,
        id: BlockId,
        seen: &Replica,
        result: Result<T, FileError>,
    ) -> Result<T, FileError> {
        match &result {
            Err(error @ FileError::Damaged(_)) => self.mark_corrupt(id, seen, error),
            Err(FileError::Io(_)) => self.volume(seen.volume).doubted.notify_one(),
            _ => {}
        }
        result
    }

    fn mark_corrupt(&self, id: BlockId, seen: &Replica, cause: &FileError) {
        let is_seen = |now: &Replica| (now.volume, name(id, now)) == (seen.volume, name(id, seen));
        if self.map().get(id).is_none_or(|now| now.corrupt || !is_seen(&now)) {
            return;
        }
        tracing::warn!("block {id}: {cause}");
        self.activity.replicas_damaged.add(1);
        if let Err(error) = files::mark_corrupt(&*self.directory(id, seen), id) {
            tracing::warn!("block {id} is marked corrupt only until the next restart: {error}");
            self.volume(seen.volume).doubted.notify_one();
        }
        self.map().update(id, |replica| replica.corrupt = true);
    }

    /// Verifies about `bytes` of the block's replica from `start`, and returns the range that it covered:
    /// `None` at the replica's end, or if it is gone, corrupt or unreadable.
    ///
    /// The files are opened anew for each call, so damage is never blamed on the replica that replaced them.
    pub fn verify(&self, id: BlockId, start: u64, bytes: usize) -> Option<Range<u64>> {
        let _claim = self.claims.claim(id);
        let replica =
            self.map().get(id).filter(|replica| !replica.corrupt && replica.state != State::Copying)?;
        let verify = |mut reader: ReplicaReader| {
            if start >= reader.length() {
                return Ok(None);
            }
            let window = reader.window(reader.checksum().chunk_start(start), bytes, reader.length());
            reader.spare_cache();
            reader.read_verified(window.clone(), &mut Vec::new()).map(|()| Some(window))
        };
        let verified = self.open_files(id, &replica).and_then(verify).map_err(|error| match error {
            FileError::Io(error) if Errno::from_io_error(&error) == Some(Errno::IO) => {
                self.volume(replica.volume).doubted.notify_one();
                FileError::Damaged(format!("it cannot be read: {error}"))
            }
            other => other,
        });
        self.note_claimed(id, &replica, verified).ok().flatten()
    }

    /// Verifies all of the block's replica, and returns whether it is now marked corrupt.
    pub fn proves_corrupt(&self, id: BlockId) -> bool {
        let mut start = 0;
        while let Some(verified) = self.verify(id, start, VERIFY_STEP_BYTES) {
            start = verified.end;
        }
        self.map().get(id).is_some_and(|replica| replica.corrupt)
    }

    /// Marks the volume's replicas that have lost a file.
    pub fn find_vanished(&self, volume: u16) -> io::Result<()> {
        let present = self.volume(volume).tree.list()?;
        for bucket in 0..BUCKETS {
            let ids: Vec<_> = self.map().in_bucket(volume, bucket).map(|(id, _)| id).collect();
            for id in ids.into_iter().filter(|id| present.binary_search(id).is_err()) {
                // It may only be newer than the listing. Opening it tells.
                self.verify(id, u64::MAX, 0);
            }
        }
        Ok(())
    }
}
