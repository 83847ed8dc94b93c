//! The delegation tokens in force, and the master keys that their passwords come from. Only edits change them.
//!
//! Times are in milliseconds since 1970. A key stays until the last token that it signed must have ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::HashMap;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use staddle_security::delegation::{Identifier, MasterKey};

use crate::edits::{Edit, Record};

/// Tokens whose numbers differ only in these bits are copied together, when an image shares them.
const PAGE_BITS: u32 = 10;

#[derive(Default)]
pub struct Tokens {
    stored: StoredTokens,
    counts_by_owner: HashMap<String, usize>,
    count: usize,
}

/// What an image holds. A clone copies a pointer for each page.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StoredTokens {
    /// The last one signs new tokens.
    keys: BTreeMap<i32, Key>,
    last_sequence: i32,
    pages: BTreeMap<i32, Arc<BTreeMap<i32, Issued>>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Key {
    secret: MasterKey,
    pub made: i64,
    pub needed_until: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Issued {
    pub identifier: Arc<Identifier>,
    pub expires: i64,
}

impl StoredTokens {
    /// True of a cluster that has never issued a token.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }
}

impl Tokens {
    pub fn stored(&self) -> &StoredTokens {
        &self.stored
    }

    #[inline]
    pub fn apply(&mut self, record: &Record<'_>) {
        match record.edit {
            Edit::RollTokenKey { id, secret } => self.roll_key(id, secret, record.time),
            Edit::IssueToken { ref identifier, expires } => self.insert(identifier, expires),
            Edit::RenewToken { sequence, expires } => self.renew(sequence, expires),
            Edit::CancelToken { sequence } => self.remove(sequence),
            Edit::ExpireTokens { ref sequences } => sequences.iter().for_each(|&it| self.remove(it)),
            _ => {}
        }
    }

    /// Oldest first, with their ids.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = (i32, &Key)> {
        self.stored.keys.iter().map(|(&id, key)| (id, key))
    }

    /// In the order of their numbers, from `first` on.
    pub fn starting_at(&self, first: i32) -> impl Iterator<Item = &Issued> {
        let pages = self.stored.pages.range(first >> PAGE_BITS..);
        pages.flat_map(move |(_, page)| page.range(first..).map(|(_, issued)| issued))
    }

    /// When the token expires and its password, if exactly this identifier was issued and is still kept.
    pub fn look_up(&self, identifier: &Identifier) -> Option<(i64, Bytes)> {
        let issued = self.get(identifier.sequence).filter(|issued| *issued.identifier == *identifier)?;
        Some((issued.expires, self.stored.keys.get(&identifier.key_id)?.secret.password(identifier)))
    }

    pub fn last_sequence(&self) -> i32 {
        self.stored.last_sequence
    }

    /// Java reads the number as an `int`, so it starts again from 1, past those in use.
    pub fn next_sequence(&self) -> i32 {
        let successors = std::iter::successors(Some(self.stored.last_sequence), |it| Some(it % i32::MAX + 1));
        successors.skip(1).find(|&it| self.get(it).is_none()).expect("the successors never end")
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn count_of(&self, owner: &str) -> usize {
        self.counts_by_owner.get(owner).copied().unwrap_or(0)
    }

    fn get(&self, sequence: i32) -> Option<&Issued> {
        self.stored.pages.get(&(sequence >> PAGE_BITS))?.get(&sequence)
    }

    fn page_mut(&mut self, sequence: i32) -> &mut BTreeMap<i32, Issued> {
        Arc::make_mut(self.stored.pages.entry(sequence >> PAGE_BITS).or_default())
    }

    fn roll_key(&mut self, id: i32, secret: MasterKey, time: i64) {
        self.stored.keys.retain(|_, key| key.needed_until >= time);
        self.stored.keys.insert(id, Key { secret, made: time, needed_until: time });
    }

    fn insert(&mut self, identifier: &Identifier, expires: i64) {
        let key = self.stored.keys.get_mut(&identifier.key_id).expect("a token's key is made before it");
        key.needed_until = key.needed_until.max(identifier.max_date);
        self.stored.last_sequence = identifier.sequence;
        let issued = Issued { identifier: Arc::new(identifier.clone()), expires };
        self.page_mut(identifier.sequence).insert(identifier.sequence, issued);
        self.count_in(&identifier.owner);
    }

    fn renew(&mut self, sequence: i32, expires: i64) {
        self.page_mut(sequence).get_mut(&sequence).expect("a renewed token exists").expires = expires;
    }

    fn remove(&mut self, sequence: i32) {
        let page = self.page_mut(sequence);
        let Issued { identifier, .. } = page.remove(&sequence).expect("a removed token exists");
        if page.is_empty() {
            self.stored.pages.remove(&(sequence >> PAGE_BITS));
        }
        self.count -= 1;
        match self.counts_by_owner.get_mut(&identifier.owner) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.counts_by_owner.remove(&identifier.owner)),
        }
    }

    fn count_in(&mut self, owner: &str) {
        self.count += 1;
        *self.counts_by_owner.entry(owner.to_owned()).or_default() += 1;
    }
}

impl From<StoredTokens> for Tokens {
    fn from(stored: StoredTokens) -> Self {
        let mut tokens = Self::default();
        let issued = stored.pages.values().flat_map(|page| page.values());
        issued.for_each(|issued| tokens.count_in(&issued.identifier.owner));
        Self { stored, ..tokens }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::edits::Scene;

    #[test]
    fn numbers_start_again_past_those_in_use() {
        let mut tokens = Tokens::default();
        let issue = |sequence| {
            let identifier = Box::new(Identifier { sequence, ..Identifier::default() });
            Edit::IssueToken { identifier, expires: 0 }
        };
        for edit in [Edit::RollTokenKey { id: 0, secret: MasterKey::random() }, issue(1), issue(i32::MAX)] {
            tokens.apply(&Record { time: 0, call: None, edit, scene: Scene::default() });
        }
        assert_eq!(tokens.next_sequence(), 2);
    }
}
