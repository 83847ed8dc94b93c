//! A NameNode's keys, and the tokens that it signs with them. Each key is made one interval before its first use,
//! so DataNodes have it by then, and is kept until the last token that it signed has expired.

use std::mem;

use bytes::Bytes;
use staddle_config::BlockTokenSettings;
use staddle_proto::{
    BlockId, Wire,
    hadoop::{DataEncryptionKeyProto, TokenProto},
    peer::BlockKeys,
};

use super::{Identifier, KIND, Modes, key::Key};

pub struct Issuer {
    lifetime: u64,
    interval: u64,
    retired: Vec<Key>,
    current: Key,
    next: Key,
    /// The time that it was last told, from which tokens are dated.
    now: u64,
    next_roll: u64,
}

impl Issuer {
    pub fn new(settings: &BlockTokenSettings, now: u64) -> Self {
        let mut issuer = Self {
            lifetime: settings.lifetime.as_millis() as u64,
            interval: settings.key_interval.as_millis() as u64,
            retired: Vec::new(),
            current: Key::generate(0),
            next: Key::generate(0),
            now,
            next_roll: 0,
        };
        issuer.schedule();
        issuer
    }

    /// Tells it the time, which is to be done often. Returns whether the keys have rolled.
    pub fn advance(&mut self, now: u64) -> bool {
        self.now = now;
        if now < self.next_roll {
            return false;
        }
        let promoted = mem::replace(&mut self.next, Key::generate(0));
        self.retired.push(mem::replace(&mut self.current, promoted));
        self.retired.retain(|key| now <= key.expiry);
        self.schedule();
        true
    }

    /// Starts the current key's turn.
    fn schedule(&mut self) {
        self.next_roll = self.now + self.interval;
        self.current.expiry = self.next_roll + self.lifetime;
        self.next.expiry = self.current.expiry + self.interval;
    }

    /// For DataNodes.
    pub fn keys(&self) -> BlockKeys {
        BlockKeys { keys: self.retired.iter().chain([&self.current, &self.next]).map(Key::export).collect() }
    }

    /// Writes the fields of a `TokenProto`.
    #[inline]
    pub fn write_token(&self, user: &str, block: BlockId, modes: Modes, wire: &mut Wire) {
        let password = wire.nested(1, |wire| self.sign(user, block, modes, wire));
        wire.bytes(2, password);
        wire.bytes(3, KIND);
        wire.bytes(4, "");
    }

    pub fn token(&self, user: &str, block: BlockId, modes: Modes) -> TokenProto {
        let mut wire = Wire::default();
        let password = Bytes::copy_from_slice(self.sign(user, block, modes, &mut wire).as_ref());
        TokenProto {
            identifier: wire.finish::<()>().into(),
            password,
            kind: KIND.into(),
            service: String::new(),
        }
    }

    /// The client is told to fetch another after a token's lifetime. One that does not has until the key expires.
    pub fn encryption_key(&self, pool: &str) -> DataEncryptionKeyProto {
        DataEncryptionKeyProto { expiry_date: self.now + self.lifetime, ..self.current.encryption_key(pool) }
    }

    /// Writes an identifier's fields, and returns its password.
    #[inline]
    fn sign(&self, user: &str, block: BlockId, modes: Modes, wire: &mut Wire) -> ring::hmac::Tag {
        let start = wire.position();
        Identifier { expiry: self.now + self.lifetime, key_id: self.current.id, user, block, modes }
            .write(wire);
        self.current.token_password(wire.since(start))
    }
}
