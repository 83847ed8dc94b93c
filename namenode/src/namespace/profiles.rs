//! The attributes that many inodes have in common, stored once for each combination in use.

use ahash::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use crate::store::Table;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Profile<Text> {
    pub owner: Text,
    pub group: Text,
    pub mode: u16,
    /// Zero for a directory, like the block size.
    pub replication: u16,
    pub block_size: u64,
    pub(super) modified_era: i32,
    pub(super) accessed_era: i32,
}

impl<Text> Profile<Text> {
    #[inline]
    fn map<'a, Other>(&'a self, convert: impl Fn(&'a Text) -> Other) -> Profile<Other> {
        Profile {
            owner: convert(&self.owner),
            group: convert(&self.group),
            mode: self.mode,
            replication: self.replication,
            block_size: self.block_size,
            modified_era: self.modified_era,
            accessed_era: self.accessed_era,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SharedProfile {
    profile: Profile<Box<str>>,
    users: u32,
}

impl SharedProfile {
    #[inline]
    pub fn get(&self) -> Profile<&str> {
        self.profile.map(|text| &**text)
    }
}

pub type Profiles = Table<SharedProfile>;

/// The outcome of a search, which borrows nothing, so that the table can change next.
pub enum Wanted {
    Known(u32),
    New(Profile<Box<str>>),
}

/// Finds a profile by its value. It is rebuilt from the table, and never stored.
#[derive(Default)]
pub struct ProfileIndex {
    slots: HashTable<u32>,
    hasher: RandomState,
}

impl ProfileIndex {
    pub fn of(profiles: &Profiles) -> Self {
        let mut index = Self::default();
        profiles.iter().for_each(|(slot, _)| index.add(profiles, slot));
        index
    }

    pub fn find(&self, profiles: &Profiles, profile: Profile<&str>) -> Wanted {
        match self.slots.find(self.hasher.hash_one(profile), |&slot| profiles[slot].get() == profile) {
            Some(&slot) => Wanted::Known(slot),
            None => Wanted::New(profile.map(|&text| text.into())),
        }
    }

    pub fn acquire(&mut self, profiles: &mut Profiles, wanted: Wanted) -> u32 {
        match wanted {
            Wanted::Known(slot) => {
                profiles[slot].users += 1;
                slot
            }
            Wanted::New(profile) => {
                let slot = profiles.insert(SharedProfile { profile, users: 1 });
                self.add(profiles, slot);
                slot
            }
        }
    }

    pub fn release(&mut self, profiles: &mut Profiles, slot: u32) {
        profiles[slot].users -= 1;
        if profiles[slot].users == 0 {
            let hash = self.hasher.hash_one(profiles.remove(slot).get());
            self.slots.find_entry(hash, |&held| held == slot).expect("every profile is indexed").remove();
        }
    }

    fn add(&mut self, profiles: &Profiles, slot: u32) {
        let hash = |&slot: &u32| self.hasher.hash_one(profiles[slot].get());
        self.slots.insert_unique(hash(&slot), slot, hash);
    }
}
