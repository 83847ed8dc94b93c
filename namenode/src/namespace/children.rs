//! A directory's children, now or in a snapshot.
//!
//! A snapshot sees the current children that are older than it and have not moved in since, and the departed ones
//! that it holds.

use std::iter::Peekable;

use super::history::{Departure, departure_key, key_of_departure};
use super::{Inode, Namespace, name_of};
use crate::store::{Slots, order};

/// A child that a directory has, or had in some snapshot.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    namespace: &'a Namespace,
    slot: u32,
    departure: Option<&'a Departure>,
}

/// In listing order. Several may have one name, but no moment sees more than one of those.
pub struct Entries<'a> {
    namespace: &'a Namespace,
    current: Slots<'a>,
    /// The next of `current`, once it has been compared with a departed one.
    peeked: Option<u32>,
    departed: Option<Box<Peekable<Slots<'a>>>>,
}

pub struct Children<'a> {
    directory: Inode<'a>,
    entries: Entries<'a>,
}

impl<'a> Entry<'a> {
    pub fn name(self) -> &'a [u8] {
        self.departure.map_or_else(|| self.namespace.at(self.slot).name(), Departure::name)
    }

    /// The child, if the directory has it at its moment.
    #[inline]
    pub fn seen_from(self, directory: Inode<'a>) -> Option<Inode<'a>> {
        let Self { namespace, slot, departure } = self;
        let Some(snapshot) = directory.snapshot else {
            return departure.is_none().then(|| namespace.at(slot));
        };
        let is_seen = match departure {
            Some(departure) => departure.hold.contains(snapshot),
            None => namespace.at(slot).id() <= snapshot.last_inode && namespace.arrival(slot) <= snapshot.id,
        };
        is_seen.then(|| namespace.seen_in(slot, snapshot))
    }

    fn departed(namespace: &'a Namespace, departure: u32) -> Self {
        let departure = &namespace.stored.snapshots.departures[departure];
        Self { namespace, slot: departure.inode, departure: Some(departure) }
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        let namespace = self.namespace;
        let current = self.peeked.take().or_else(|| self.current.next());
        let entry = current.map(|slot| Entry { namespace, slot, departure: None });
        let is_first = |&departure: &u32| {
            entry
                .is_none_or(|entry| order(Entry::departed(namespace, departure).name(), entry.name()).is_le())
        };
        let Some(departure) = self.departed.as_mut().and_then(|departed| departed.next_if(is_first)) else {
            return entry;
        };
        self.peeked = current;
        Some(Entry::departed(namespace, departure))
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Inode<'a>;

    #[inline]
    fn next(&mut self) -> Option<Inode<'a>> {
        let directory = self.directory;
        self.entries.find_map(|entry| entry.seen_from(directory))
    }
}

impl Children<'_> {
    /// How many are left of a directory as it is now.
    pub fn remaining(&self) -> usize {
        self.entries.current.len()
    }
}

impl<'a> Inode<'a> {
    /// Zero for a file.
    #[inline]
    pub fn child_count(self) -> usize {
        let Some(directory) = self.directory() else { return 0 };
        self.version().map_or_else(|| directory.children.len(), |version| version.count as usize)
    }

    #[inline]
    pub fn child(self, name: &[u8]) -> Option<Self> {
        let (namespace, stored) = (self.namespace, &self.namespace.stored);
        let current = self.directory()?.children.find(name, name_of(&stored.inodes, &stored.names));
        let Some(snapshot) = self.snapshot else { return current.map(|slot| namespace.at(slot)) };
        let departed = || {
            let departure = self.departed_after(name, snapshot.id)?.next()?;
            Some(Entry::departed(namespace, departure)).filter(|entry| entry.name() == name)?.seen_from(self)
        };
        current.and_then(|slot| Entry { namespace, slot, departure: None }.seen_from(self)).or_else(departed)
    }

    /// A directory's children whose names come after this one, in listing order. In a snapshot, one step may pass
    /// over any number of entries.
    pub fn children_after(self, name: &[u8]) -> Children<'a> {
        Children { directory: self, entries: self.entries_after(name) }
    }

    /// The same for work in slices, which must count what it passes over. Seen through a snapshot, these are
    /// the entries of every moment.
    pub fn entries_after(self, name: &[u8]) -> Entries<'a> {
        let (namespace, stored) = (self.namespace, &self.namespace.stored);
        let children = &self.directory().expect("only a directory is listed").children;
        let departed = self.snapshot.and_then(|_| self.departed_after(name, u32::MAX));
        Entries {
            namespace,
            current: children.after(name, name_of(&stored.inodes, &stored.names)),
            peeked: None,
            departed: departed.map(|slots| Box::new(slots.peekable())),
        }
    }

    fn departed_after(self, name: &[u8], until: u32) -> Option<Slots<'a>> {
        let key_of = key_of_departure(&self.namespace.stored.snapshots.departures);
        Some(self.namespace.history(self.slot)?.departed.after(&departure_key(name, until), key_of))
    }
}
