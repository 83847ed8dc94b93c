//! Warms the cache for the paths of the calls that are about to run.

use super::records::{InodeRecord, kind};
use super::{Inode, Namespace};
use crate::store::interleave;

/// Bounds the time under the lock. Paths seldom go on for longer after they have parted.
const MAX_SCOUTED_NAMES: usize = 16;

/// Some paths, from the directory where they part.
pub struct Scouts<'a> {
    fork: Inode<'a>,
    paths: &'a [&'a [u8]],
    shared_bytes: usize,
}

impl<'a> Scouts<'a> {
    /// `None` if the paths lead nowhere.
    pub fn new(namespace: &'a Namespace, paths: &'a [&'a [u8]]) -> Option<Self> {
        let shared = paths.iter().copied().reduce(|shared, path| {
            &shared[..shared.iter().zip(path).take_while(|(ours, theirs)| ours == theirs).count()]
        })?;
        let shared_bytes = memchr::memrchr(b'/', shared)?;
        let fork = names(&shared[..shared_bytes]).try_fold(namespace.root(), Inode::child)?;
        Some(Self { fork, paths, shared_bytes })
    }

    /// Follows the first path with no scout, which shows how cold such paths are.
    pub fn sample(&self) {
        std::hint::black_box(self.rest_of(self.paths[0]).try_fold(self.fork, Inode::child).map(Inode::id));
    }

    pub fn run(&self) {
        interleave(self.paths.iter().map(|path| self.scout(path)));
    }

    fn rest_of(&self, path: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        names(&path[self.shared_bytes..]).take(MAX_SCOUTED_NAMES)
    }

    async fn scout(&self, path: &'a [u8]) {
        let (stored, mut record) = (&self.fork.namespace.stored, self.fork.record);
        let name_of = async |slot| {
            stored.inodes.scout(slot).await;
            let &InodeRecord { name_length, name_slot, .. } = stored.inodes.get(slot);
            stored.names.scout(name_length, name_slot).await;
            stored.names.get(name_length, name_slot)
        };
        for name in self.rest_of(path) {
            if record.kind() != kind::DIRECTORY {
                return;
            }
            stored.directories.scout(record.content).await;
            let Some(slot) = stored.directories[record.content].children.scout(name, &name_of).await else {
                return;
            };
            record = stored.inodes.get(slot);
        }
        if record.kind() == kind::ONE_BLOCK {
            stored.blocks.scout(record.content).await;
        }
    }
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::synthetic::Workload;

    #[test]
    fn scouts_end_on_every_kind_of_path() {
        let ledger = Workload::start();
        let namespace = &ledger.namespace;
        for paths in [&[&b"/"[..]][..], &[b"/a/b", b"/a"], &[b"//", b"//\xff/."], &[b"/a", b"/b/c", b"/"]] {
            Scouts::new(namespace, paths).expect("they part at the root").run();
        }
        for paths in [&[][..], &[&b"/a"[..], b"b"], &[b"/absent/a", b"/absent/b"]] {
            assert!(Scouts::new(namespace, paths).is_none());
        }
    }
}
