//! An ordered set of slots whose keys stay in the records they name, at 2.5 to 5.8 bytes an entry.
//!
//! It is a B+ tree with shared nodes, and serves as every directory and as the indexes by id. Methods
//! take `key_of`, which gives the key of a slot in the set.

mod key;
mod leaf;

use std::cell::Cell;

use serde::{Deserialize, Deserializer, Serialize};
use smallvec::SmallVec;
use triomphe::Arc;

use super::scouting::{fetch, prefetch};
use key::tag;
pub use key::{id_key, order};
use leaf::{Leaf, LeafSlots};

const BRANCH_CAPACITY: usize = 64;
/// Far beyond what 32-bit slots can fill.
const MAX_DEPTH: u32 = 32;

type Separator = SmallVec<[u8; 16]>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SlotSet(Node);

#[derive(Clone, Serialize, Deserialize)]
enum Node {
    Leaf(Leaf),
    Branch(Arc<Branch>),
}

/// Keys in `nodes[i + 1]` are at least `separators[i]`, and those in `nodes[i]` are less.
#[derive(Clone, Serialize, Deserialize)]
struct Branch {
    len: usize,
    separators: Vec<Separator>,
    #[serde(deserialize_with = "shallow_nodes")]
    nodes: Vec<Node>,
}

/// Reading recurses, so an image that nests branches without end would overflow the stack.
fn shallow_nodes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Node>, D::Error> {
    thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth >= MAX_DEPTH {
        return Err(serde::de::Error::custom("a tree is too deep"));
    }
    DEPTH.set(depth + 1);
    let nodes = Vec::deserialize(deserializer);
    DEPTH.set(depth);
    nodes
}

impl SlotSet {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn find<K: AsRef<[u8]>>(&self, key: &[u8], key_of: impl Fn(u32) -> K) -> Option<u32> {
        let mut node = &self.0;
        loop {
            match node {
                Node::Branch(branch) => node = &branch.nodes[branch.child_for(key)],
                Node::Leaf(leaf) => {
                    return leaf.find(tag(key), |slot| key_of(slot).as_ref() == key).map(|(_, slot)| slot);
                }
            }
        }
    }

    /// Warms the way to the key, or if it is absent to where it would be inserted.
    #[inline(always)]
    pub async fn scout<'k>(&self, key: &[u8], key_of: impl AsyncFn(u32) -> &'k [u8]) -> Option<u32> {
        let mut node = &self.0;
        let leaf = loop {
            match node {
                Node::Branch(branch) => {
                    prefetch(&*fetch(&**branch).await.nodes);
                    fetch(&*branch.separators).await;
                    node = &branch.nodes[branch.child_for(key)];
                }
                Node::Leaf(leaf) => break leaf,
            }
        };
        fetch(leaf.bytes()).await;
        for (_, slot) in leaf.tagged(tag(key)) {
            if key_of(slot).await == key {
                return Some(slot);
            }
        }
        let mut search = Bisection::of(leaf, key);
        while let Some(index) = search.probe() {
            search.narrow(order(key_of(leaf.slots().get(index)).await, key).is_le());
        }
        None
    }

    /// No slot in the set may have this key already.
    pub fn insert<K: AsRef<[u8]>>(&mut self, key: &[u8], slot: u32, key_of: impl Fn(u32) -> K) {
        if let Some((separator, right)) = self.0.insert(key, slot, true, &key_of) {
            let left = std::mem::take(&mut self.0);
            self.0 = Node::branch(vec![separator], vec![left, right]);
        }
    }

    /// The slot must be in the set, under this key.
    pub fn remove(&mut self, key: &[u8], slot: u32) {
        self.0.remove(key, slot);
        while let Node::Branch(branch) = &self.0
            && let [only] = branch.nodes.as_slice()
        {
            self.0 = only.clone();
        }
    }

    /// The slots whose keys come after `key`, in order.
    pub fn after<K: AsRef<[u8]>>(&self, key: &[u8], key_of: impl Fn(u32) -> K) -> Slots<'_> {
        let mut later = SmallVec::new();
        let mut remaining = 0;
        let mut node = &self.0;
        loop {
            match node {
                Node::Branch(branch) => {
                    let (path, rest) = branch.nodes.split_at(branch.child_for(key) + 1);
                    remaining += rest.iter().map(Node::len).sum::<usize>();
                    later.push(rest.iter());
                    node = &path[path.len() - 1];
                }
                Node::Leaf(leaf) => {
                    let rank = rank(leaf, key, &key_of);
                    return Slots {
                        remaining: remaining + leaf.len() - rank,
                        current: leaf.slots().from(rank),
                        later,
                    };
                }
            }
        }
    }

    pub fn first(&self) -> Option<u32> {
        let later = smallvec::smallvec![std::slice::from_ref(&self.0).iter()];
        Slots { current: LeafSlots::default(), later, remaining: self.len() }.next()
    }
}

/// How many of the leaf's keys are at most `key`.
fn rank<K: AsRef<[u8]>>(leaf: &Leaf, key: &[u8], key_of: &impl Fn(u32) -> K) -> usize {
    let (slots, mut search) = (leaf.slots(), Bisection::of(leaf, key));
    while let Some(index) = search.probe() {
        search.narrow(order(key_of(slots.get(index)).as_ref(), key).is_le());
    }
    search.low
}

struct Bisection {
    low: usize,
    high: usize,
    next: usize,
}

impl Bisection {
    #[inline]
    fn of(leaf: &Leaf, key: &[u8]) -> Self {
        let high = if key.is_empty() { 0 } else { leaf.len() };
        // Ids always arrive in order, and names often do.
        Self { low: 0, high, next: high.saturating_sub(1) }
    }

    #[inline]
    fn probe(&self) -> Option<usize> {
        (self.low < self.high).then_some(self.next)
    }

    #[inline]
    fn narrow(&mut self, is_at_most: bool) {
        (self.low, self.high) = if is_at_most { (self.next + 1, self.high) } else { (self.low, self.next) };
        self.next = self.low.midpoint(self.high);
    }
}

impl Default for Node {
    fn default() -> Self {
        Self::Leaf(Leaf::default())
    }
}

impl Node {
    fn branch(separators: Vec<Separator>, nodes: Vec<Self>) -> Self {
        Self::Branch(Arc::new(Branch { len: nodes.iter().map(Self::len).sum(), separators, nodes }))
    }

    fn len(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.len(),
            Self::Branch(branch) => branch.len,
        }
    }

    /// Returns the new right neighbour, if this node had to split.
    fn insert<K: AsRef<[u8]>>(
        &mut self,
        key: &[u8],
        slot: u32,
        is_rightmost: bool,
        key_of: &impl Fn(u32) -> K,
    ) -> Option<(Separator, Self)> {
        match self {
            Self::Leaf(leaf) => {
                let index = rank(leaf, key, key_of);
                *leaf = leaf.with(index, (tag(key), slot));
                if leaf.len() <= leaf::CAPACITY {
                    return None;
                }
                // A set that grows at its end leaves full leaves behind.
                let at = if is_rightmost && index == leaf::CAPACITY { index } else { leaf.len() / 2 };
                let (left, right) = (Leaf::of(leaf.entries(0..at)), Leaf::of(leaf.entries(at..leaf.len())));
                *leaf = left;
                Some((Separator::from_slice(key_of(right.slots().get(0)).as_ref()), Self::Leaf(right)))
            }
            Self::Branch(branch) => {
                let branch = Arc::make_mut(branch);
                branch.len += 1;
                let index = branch.child_for(key);
                let is_rightmost = is_rightmost && index == branch.separators.len();
                let (separator, right) = branch.nodes[index].insert(key, slot, is_rightmost, key_of)?;
                branch.separators.insert(index, separator);
                branch.nodes.insert(index + 1, right);
                (branch.nodes.len() > BRANCH_CAPACITY).then(|| branch.split())
            }
        }
    }

    fn remove(&mut self, key: &[u8], slot: u32) {
        match self {
            Self::Leaf(leaf) => {
                let (index, _) = leaf.find(tag(key), |held| held == slot).expect("the slot is in the set");
                *leaf = leaf.without(index);
            }
            Self::Branch(branch) => {
                let branch = Arc::make_mut(branch);
                branch.len -= 1;
                let index = branch.child_for(key);
                branch.nodes[index].remove(key, slot);
                branch.tidy(index);
            }
        }
    }
}

impl Branch {
    #[inline]
    fn child_for(&self, key: &[u8]) -> usize {
        let is_at_most = |separator: &Separator| order(separator, key).is_le();
        match self.separators.as_slice() {
            [.., last] if is_at_most(last) => self.separators.len(),
            separators => separators.partition_point(is_at_most),
        }
    }

    fn split(&mut self) -> (Separator, Node) {
        let at = self.nodes.len() / 2;
        let right = Node::branch(self.separators.split_off(at), self.nodes.split_off(at));
        let separator = self.separators.pop().expect("a full branch has separators");
        self.len -= right.len();
        self.separators.shrink_to_fit();
        self.nodes.shrink_to_fit();
        (separator, right)
    }

    /// Drops or merges the child that just shrank, so that memory follows the size of the set.
    fn tidy(&mut self, index: usize) {
        if self.separators.is_empty() {
            return;
        }
        let left = index.saturating_sub(1);
        if self.nodes[index].len() == 0 {
            self.nodes.remove(index);
            self.separators.remove(left);
            return;
        }
        let merged = match (&self.nodes[left], &self.nodes[left + 1]) {
            (Node::Leaf(a), Node::Leaf(b)) if a.len() + b.len() <= leaf::CAPACITY * 3 / 4 => {
                Node::Leaf(Leaf::of(a.entries(0..a.len()).chain(b.entries(0..b.len()))))
            }
            (Node::Branch(a), Node::Branch(b))
                if a.nodes.len() + b.nodes.len() <= BRANCH_CAPACITY * 3 / 4 =>
            {
                let separators =
                    [&a.separators[..], &self.separators[left..=left], &b.separators[..]].concat();
                Node::branch(separators, [&a.nodes[..], &b.nodes[..]].concat())
            }
            _ => return,
        };
        self.nodes[left] = merged;
        self.nodes.remove(left + 1);
        self.separators.remove(left);
    }
}

#[derive(Clone, Default)]
pub struct Slots<'a> {
    current: LeafSlots<'a>,
    later: SmallVec<[std::slice::Iter<'a, Node>; 4]>,
    remaining: usize,
}

impl Iterator for Slots<'_> {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        loop {
            if let Some(slot) = self.current.next() {
                self.remaining -= 1;
                return Some(slot);
            }
            match self.later.last_mut()?.next() {
                Some(Node::Leaf(leaf)) => self.current = leaf.slots(),
                Some(Node::Branch(branch)) => self.later.push(branch.nodes.iter()),
                None => drop(self.later.pop()),
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Slots<'_> {}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::prelude::*;

    use super::*;

    fn signed(key: &[u8]) -> Vec<i8> {
        key.iter().map(|&byte| byte as i8).collect()
    }

    #[test]
    fn agrees_with_an_ordered_map_while_it_grows_and_empties() {
        let mut rng = StdRng::seed_from_u64(1);
        let mut keys: Vec<Vec<u8>> = (0..12_000_u64).map(|id| id_key(id).to_vec()).collect();
        keys.extend((0..12_000).map(|_| (0..rng.random_range(1..20)).map(|_| rng.random()).collect()));
        let key_of = |slot: u32| keys[slot as usize].as_slice();
        let (mut set, mut model) = (SlotSet::default(), BTreeMap::new());
        let check = |set: &SlotSet, model: &BTreeMap<Vec<i8>, u32>, from: &[u8]| {
            let expected: Vec<u32> =
                model.iter().filter(|(key, _)| **key > signed(from)).map(|(_, slot)| *slot).collect();
            assert_eq!(set.after(from, key_of).len(), expected.len());
            assert_eq!(set.after(from, key_of).collect::<Vec<_>>(), expected);
            assert_eq!(set.first(), model.values().next().copied());
        };

        for (slot, key) in (0..).zip(&keys) {
            assert_eq!(set.find(key, key_of), model.get(&signed(key)).copied());
            if *model.entry(signed(key)).or_insert(slot) == slot {
                set.insert(key, slot, key_of);
            }
        }
        let (earlier_set, earlier_model) = (set.clone(), model.clone());

        let mut slots: Vec<u32> = model.values().copied().collect();
        slots[6_000..].shuffle(&mut rng);
        for (count, slot) in slots.into_iter().enumerate() {
            assert_eq!(set.find(key_of(slot), key_of), Some(slot));
            set.remove(key_of(slot), slot);
            model.remove(&signed(key_of(slot)));
            if count % 3_000 == 0 {
                check(&set, &model, key_of(slot));
            }
        }
        assert!(matches!(&set.0, Node::Leaf(leaf) if leaf.len() == 0));
        check(&earlier_set, &earlier_model, b"");
    }

    #[test]
    fn ids_sort_by_value() {
        for pair in [0, 0x7f, 0x80, 0xff, 0x100, 1 << 63, u64::MAX].windows(2) {
            assert!(order(&id_key(pair[0]), &id_key(pair[1])).is_lt());
        }
    }
}
