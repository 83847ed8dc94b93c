//! Remembers which calls took effect, so that a resend does not take effect again.
//!
//! It is fed by edits and saved in images, so it survives failover and restart. A client numbers its
//! calls in order, which lets one bit stand for a call. Memory is bounded, and where that forces a
//! call to be forgotten, the cache says so instead of calling it new.

use std::collections::{BTreeMap, VecDeque};

use ahash::HashMap;
use serde::{Deserialize, Serialize};
use triomphe::Arc;

use crate::edits::CallKey;

/// Sharding keeps each sweep, and each copy during a checkpoint, short.
const SHARDS: usize = 256;
/// In words of 16 bytes: 64 MiB over all shards.
const SHARD_WEIGHT: usize = 16_384;
const CLIENT_WEIGHT: usize = 8;
/// In each shard. They are rare: a failover leaves at most one for each call that was under way.
const MAX_NO_EFFECTS: usize = 1_024;
const CALL_LIFE_SECONDS: u32 = 600;
const CLIENT_LIFE_SECONDS: u32 = 86_400;
const SWEEP_SECONDS: u32 = 60;
/// Java's call ids wrap around here.
const ID_RANGE: u64 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recall {
    New,
    Applied,
    /// It may have been applied and evicted.
    Unknown,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RetryCache {
    shards: Vec<Arc<Shard>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Shard {
    clients: HashMap<[u8; 16], Client>,
    weight: usize,
    next_sweep: u32,
    /// Until then, a client that is not here may have been evicted with calls still in doubt.
    blind_until: u32,
    no_effects: BTreeMap<CallKey, NoEffect>,
}

/// A resend that was answered, and changed nothing.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct NoEffect {
    retry_count: u32,
    answered: u32,
}

/// Calls are known by serial number: the call id, extended so that it never wraps.
#[derive(Clone, Serialize, Deserialize)]
struct Client {
    newest: u64,
    /// Calls below this may have been forgotten.
    floor: u64,
    /// Until then, any call may have been forgotten with an earlier entry of this client.
    blind_until: u32,
    last_seen: u32,
    words: VecDeque<Word>,
}

/// 64 consecutive calls.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Word {
    index: u32,
    last_set: u32,
    bits: u64,
}

impl Default for RetryCache {
    fn default() -> Self {
        Self { shards: vec![Arc::default(); SHARDS] }
    }
}

impl RetryCache {
    /// `time` is in milliseconds since 1970, as in edits.
    pub fn recall(&self, call: CallKey, time: i64) -> Recall {
        let shard = &self.shards[shard_of(call)];
        let Some(client) = shard.clients.get(&call.client) else {
            return if seconds(time) < shard.blind_until { Recall::Unknown } else { Recall::New };
        };
        let serial = client.serial(call.id);
        match client.position(serial) {
            Ok(at) if client.words[at].bits & bit(serial) != 0 => Recall::Applied,
            _ if serial < client.floor || seconds(time) < client.blind_until => Recall::Unknown,
            _ => Recall::New,
        }
    }

    /// Whether a copy of the call that was sent after this one has been answered.
    pub fn is_superseded(&self, call: CallKey, retry_count: u32, time: i64) -> bool {
        let later = self.shards[shard_of(call)].no_effects.get(&call);
        later.is_some_and(|it| {
            retry_count < it.retry_count && seconds(time) <= it.answered + CALL_LIFE_SECONDS
        })
    }

    pub fn remember_no_effect(&mut self, call: CallKey, retry_count: u32, time: i64) {
        let no_effects = &mut Arc::make_mut(&mut self.shards[shard_of(call)]).no_effects;
        if no_effects.len() >= MAX_NO_EFFECTS {
            let median = median(no_effects.values().map(|it| it.answered).collect());
            no_effects.retain(|_, it| it.answered > median);
        }
        no_effects.insert(call, NoEffect { retry_count, answered: seconds(time) });
    }

    pub fn remember(&mut self, call: CallKey, time: i64) {
        let now = seconds(time);
        let shard = Arc::make_mut(&mut self.shards[shard_of(call)]);
        let client = shard.clients.entry(call.client).or_insert_with(|| {
            shard.weight += CLIENT_WEIGHT;
            let newest = ID_RANGE + u64::from(call.id);
            Client {
                newest,
                floor: 0,
                blind_until: shard.blind_until,
                last_seen: now,
                words: VecDeque::with_capacity(1),
            }
        });
        let serial = client.serial(call.id);
        (client.newest, client.last_seen) = (client.newest.max(serial), now);
        let at = client.position(serial).unwrap_or_else(|at| {
            shard.weight += 1;
            client.words.insert(at, Word { index: word_index(serial), last_set: now, bits: 0 });
            at
        });
        client.words[at].bits |= bit(serial);
        client.words[at].last_set = now;
        if now >= shard.next_sweep || shard.weight > SHARD_WEIGHT {
            shard.sweep(now);
        }
    }
}

impl Shard {
    fn sweep(&mut self, now: u32) {
        self.next_sweep = now + SWEEP_SECONDS;
        self.no_effects.retain(|_, it| it.answered + CALL_LIFE_SECONDS >= now);
        self.retain(|client| {
            client.forget(
                client.words.iter().take_while(|word| word.last_set + CALL_LIFE_SECONDS < now).count(),
            );
            client.last_seen + CLIENT_LIFE_SECONDS >= now
        });
        if self.weight <= SHARD_WEIGHT {
            return;
        }
        // A resend is of a recent call, so each client's oldest go first.
        self.retain(|client| {
            client.forget(client.words.len() / 2);
            true
        });
        if self.weight > SHARD_WEIGHT * 3 / 4 {
            let median = median(self.clients.values().map(|client| client.last_seen).collect());
            self.retain(|client| client.last_seen > median);
            self.blind_until = self.blind_until.max(median + CALL_LIFE_SECONDS);
        }
    }

    fn retain(&mut self, mut keep: impl FnMut(&mut Client) -> bool) {
        self.clients.retain(|_, client| keep(client));
        self.weight = self.clients.values().map(|client| CLIENT_WEIGHT + client.words.len()).sum();
    }
}

impl Client {
    /// The serial number nearest to the newest one that has this id.
    fn serial(&self, id: u32) -> u64 {
        let ahead = u64::from(id).wrapping_sub(self.newest) % ID_RANGE;
        self.newest + ahead - if ahead < ID_RANGE / 2 { 0 } else { ID_RANGE }
    }

    fn position(&self, serial: u64) -> Result<usize, usize> {
        let index = word_index(serial);
        match self.words.back() {
            Some(last) if last.index == index => Ok(self.words.len() - 1),
            Some(last) if last.index < index => Err(self.words.len()),
            _ => self.words.binary_search_by_key(&index, |word| word.index),
        }
    }

    fn forget(&mut self, words: usize) {
        if let Some(word) = self.words.drain(..words).next_back() {
            let after_highest = u64::from(word.index) * 64 + u64::from(word.bits.ilog2()) + 1;
            self.floor = self.floor.max(after_highest);
        }
        self.words.shrink_to(self.words.len() * 2);
    }
}

fn shard_of(call: CallKey) -> usize {
    usize::from(call.client.iter().fold(0, |hash, byte| hash ^ byte)) % SHARDS
}

fn median(mut times: Vec<u32>) -> u32 {
    let middle = times.len() / 2;
    *times.select_nth_unstable(middle).1
}

fn seconds(millis: i64) -> u32 {
    (millis / 1_000) as u32
}

fn word_index(serial: u64) -> u32 {
    (serial / 64) as u32
}

fn bit(serial: u64) -> u64 {
    1 << (serial % 64)
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000_000;

    /// Every client made here lands in one shard.
    fn call(client: u32, id: u32) -> CallKey {
        CallKey { client: bytemuck::cast([client, client, 0, 0]), id }
    }

    #[test]
    fn knows_applied_calls_in_any_order_and_across_the_wrap_of_ids() {
        let mut cache = RetryCache::default();
        let last_id = i32::MAX as u32;
        let applied = [last_id - 1, last_id - 700, last_id, 0, 130, 2];
        applied.iter().for_each(|&id| cache.remember(call(1, id), START));
        for id in applied {
            assert_eq!(cache.recall(call(1, id), START), Recall::Applied);
        }
        for id in [last_id - 2, 1, 131] {
            assert_eq!(cache.recall(call(1, id), START), Recall::New);
        }
        assert_eq!(cache.recall(call(2, 0), START), Recall::New);
    }

    #[test]
    fn an_expired_call_is_unknown_and_a_later_one_is_new() {
        let mut cache = RetryCache::default();
        cache.remember(call(1, 5), START);
        let later = START + 700_000;
        cache.remember(call(2, 0), later);
        assert_eq!(cache.recall(call(1, 5), later), Recall::Unknown);
        assert_eq!(cache.recall(call(1, 6), later), Recall::New);
    }

    #[test]
    fn only_earlier_copies_are_superseded_and_the_oldest_answers_are_forgotten_first() {
        let (mut cache, last) = (RetryCache::default(), 3 * MAX_NO_EFFECTS as u32);
        let time = |id: u32| START + 10 * i64::from(id);
        (0..=last).for_each(|id| cache.remember_no_effect(call(1, id), 2, time(id)));
        assert!(cache.shards[0].no_effects.len() <= MAX_NO_EFFECTS);
        let superseded = |id, now| [0, 1, 2, 3].map(|count| cache.is_superseded(call(1, id), count, now));
        assert_eq!(superseded(last - 100, time(last)), [true, true, false, false]);
        assert_eq!(superseded(0, time(last)), [false; 4]);
        assert_eq!(superseded(last, time(last) + 700_000), [false; 4]);
    }

    #[test]
    fn under_pressure_it_stays_bounded_and_never_calls_an_applied_call_new() {
        let mut cache = RetryCache::default();
        let busy = (0..40_000).map(|count| call(0, count * 64));
        let calls: Vec<_> = busy.chain((1..5_000).map(|client| call(client, 7))).collect();
        for (millis, &call) in (START..).zip(&calls) {
            cache.remember(call, millis);
            assert!(cache.shards[0].weight <= SHARD_WEIGHT);
        }
        let now = START + calls.len() as i64;
        assert!(calls.iter().all(|&call| cache.recall(call, now) != Recall::New));
        assert_eq!(cache.recall(calls[0], now), Recall::Unknown);
        // A late, older call brings an evicted client back.
        cache.remember(call(1, 6), now);
        assert_eq!(cache.recall(call(1, 7), now), Recall::Unknown);
        assert_eq!(cache.recall(calls[calls.len() - 1], now), Recall::Applied);
    }
}
