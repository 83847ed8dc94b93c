//! The attributes that many inodes have in common, stored once for each combination in use.

use std::sync::Arc;

use ahash::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::{AclEntry, XAttr};
use crate::store::Table;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Profile<'a> {
    pub owner: &'a str,
    pub group: &'a str,
    pub mode: u16,
    /// Zero for a directory, like the block size.
    pub replication: u16,
    pub block_size: u64,
    /// The id of the storage policy that is set on this very inode, or 0.
    pub policy: u8,
    /// The entries that the mode does not stand for.
    pub acl: &'a [AclEntry],
    pub xattrs: &'a [XAttr],
    pub(super) modified_era: i32,
    pub(super) accessed_era: i32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SharedProfile {
    owner: Box<str>,
    group: Box<str>,
    mode: u16,
    replication: u16,
    block_size: u64,
    policy: u8,
    acl: Option<Arc<[AclEntry]>>,
    xattrs: Option<Arc<[XAttr]>>,
    modified_era: i32,
    accessed_era: i32,
    users: u32,
}

impl SharedProfile {
    fn new(profile: Profile<'_>) -> Self {
        Self {
            owner: profile.owner.into(),
            group: profile.group.into(),
            mode: profile.mode,
            replication: profile.replication,
            block_size: profile.block_size,
            policy: profile.policy,
            acl: (!profile.acl.is_empty()).then(|| profile.acl.into()),
            xattrs: (!profile.xattrs.is_empty()).then(|| profile.xattrs.into()),
            modified_era: profile.modified_era,
            accessed_era: profile.accessed_era,
            users: 1,
        }
    }

    #[inline]
    pub fn get(&self) -> Profile<'_> {
        Profile {
            owner: &self.owner,
            group: &self.group,
            mode: self.mode,
            replication: self.replication,
            block_size: self.block_size,
            policy: self.policy,
            acl: self.acl.as_deref().unwrap_or_default(),
            xattrs: self.xattrs.as_deref().unwrap_or_default(),
            modified_era: self.modified_era,
            accessed_era: self.accessed_era,
        }
    }
}

pub type Profiles = Table<SharedProfile>;

/// The outcome of a search, which borrows nothing, so that the table can change next.
pub enum Wanted {
    Known(u32),
    New(SharedProfile),
}

/// Finds a profile by its value. It is rebuilt from the table, and never stored.
#[derive(Default)]
pub struct ProfileIndex {
    /// Each slot with its hash, so that growing reads no profile.
    slots: HashTable<(u32, u32)>,
    hasher: RandomState,
    with_policy: usize,
}

impl ProfileIndex {
    pub fn of(profiles: &Profiles) -> Self {
        let mut index = Self::default();
        profiles.iter().for_each(|(slot, _)| index.add(profiles, slot));
        index
    }

    pub fn find(&self, profiles: &Profiles, profile: Profile<'_>) -> Wanted {
        match self.slots.find(spread(self.hash(profile)), |&(slot, _)| profiles[slot].get() == profile) {
            Some(&(slot, _)) => Wanted::Known(slot),
            None => Wanted::New(SharedProfile::new(profile)),
        }
    }

    pub fn acquire(&mut self, profiles: &mut Profiles, wanted: Wanted) -> u32 {
        match wanted {
            Wanted::Known(slot) => {
                profiles[slot].users += 1;
                slot
            }
            Wanted::New(profile) => {
                let slot = profiles.insert(profile);
                self.add(profiles, slot);
                slot
            }
        }
    }

    pub fn release(&mut self, profiles: &mut Profiles, slot: u32) {
        profiles[slot].users -= 1;
        if profiles[slot].users == 0 {
            let removed = profiles.remove(slot);
            self.with_policy -= usize::from(removed.policy != 0);
            let hash = spread(self.hash(removed.get()));
            self.slots
                .find_entry(hash, |&(held, _)| held == slot)
                .expect("every profile is indexed")
                .remove();
        }
    }

    /// Whether any inode has a storage policy. Until one does, nobody looks for it among ancestors.
    pub fn has_policies(&self) -> bool {
        self.with_policy > 0
    }

    fn add(&mut self, profiles: &Profiles, slot: u32) {
        let profile = profiles[slot].get();
        let hash = self.hash(profile);
        self.with_policy += usize::from(profile.policy != 0);
        self.slots.insert_unique(spread(hash), (slot, hash), |&(_, hash)| spread(hash));
    }

    fn hash(&self, profile: Profile<'_>) -> u32 {
        self.hasher.hash_one(profile) as u32
    }
}

/// The table uses both ends of a 64-bit hash.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
