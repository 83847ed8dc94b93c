//! Finding a page of a directory in a snapshot, in slices.
//!
//! The snapshot's names may lie among any number of others, and a client can be told to go on only after a name that
//! it was given. So the call itself goes on, and keeps here what it has found. A snapshot does not change meanwhile.

use parking_lot::Mutex;

use super::{Fault, Outcome};
use crate::namespace::{Handle, Inode};

/// The entries passed in one hold of the lock, for all of a call's directories together.
const SLICE_ENTRIES: usize = 8_192;
/// How far it counts beyond the page.
const MAX_COUNTED: usize = 4_096;

/// What one call has found so far.
#[derive(Default)]
pub struct Scans(Mutex<Progress>);

#[derive(Default)]
struct Progress {
    scans: Vec<Scan>,
    /// In this slice.
    passed: usize,
}

struct Scan {
    directory: Handle,
    start: Vec<u8>,
    /// The name to go on after, until it is finished.
    next: Option<Vec<u8>>,
    page: Vec<Box<[u8]>>,
    /// With those beyond the page.
    found: usize,
}

impl Scans {
    /// Up to `limit` children after a name, and how many there are from there on, counted up to some thousands more.
    pub(super) fn page<'a>(
        &self,
        directory: Inode<'a>,
        after: &[u8],
        limit: usize,
    ) -> Outcome<(Vec<Inode<'a>>, usize)> {
        let Progress { scans, passed } = &mut *self.0.lock();
        let handle = directory.handle();
        let scan = match scans.iter().position(|scan| scan.directory == handle && scan.start == after) {
            Some(place) => &mut scans[place],
            None => {
                let (start, next) = (after.into(), Some(after.into()));
                scans.push_mut(Scan { directory: handle, start, next, page: Vec::new(), found: 0 })
            }
        };
        scan.advance(directory, limit, passed);
        if scan.next.is_some() {
            *passed = 0;
            return Err(Fault::Unfinished);
        }
        Ok((scan.page.iter().filter_map(|name| directory.child(name)).collect(), scan.found))
    }
}

impl Scan {
    fn advance(&mut self, directory: Inode<'_>, limit: usize, passed: &mut usize) {
        let Some(after) = self.next.take() else { return };
        let most = directory.child_count().min(limit.saturating_add(MAX_COUNTED));
        let mut entries = directory.entries_after(&after).peekable();
        while self.found < most
            && let Some(entry) = entries.next()
        {
            if entry.seen_from(directory).is_some() {
                self.page.extend((self.found < limit).then(|| entry.name().into()));
                self.found += 1;
            }
            *passed += 1;
            // It goes on after a name, so it cannot stop between two entries of one.
            if *passed >= SLICE_ENTRIES && entries.peek().is_some_and(|next| next.name() != entry.name()) {
                self.next = Some(entry.name().into());
                return;
            }
        }
    }
}
