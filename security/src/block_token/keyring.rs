//! A DataNode's copy of every NameNode's keys. A key outlives the NameNode that made it, so its tokens do too.

use std::collections::BTreeMap;

use parking_lot::RwLock;
use ring::hmac::Tag;
use staddle_proto::{
    BlockId,
    hadoop::{DataEncryptionKeyProto, TokenProto},
    peer::BlockKeys,
};
use subtle::ConstantTimeEq;

use super::{Denial, Identifier, Modes, key::Key};

/// Each start of a NameNode brings two more, so one that keeps restarting would add them without end.
const MAX_KEYS: usize = 4096;

#[derive(Default)]
pub struct Keyring(RwLock<BTreeMap<u32, Key>>);

impl Keyring {
    pub fn add(&self, added: &BlockKeys, now: u64) {
        let mut keys = self.0.write();
        keys.retain(|id, key| now <= key.expiry && added.keys.iter().all(|new| new.id != *id));
        while keys.len() + added.keys.len() > MAX_KEYS
            && let Some(oldest) = keys.values().min_by_key(|key| key.expiry).map(|key| key.id)
        {
            keys.remove(&oldest);
        }
        keys.extend(added.keys.iter().map(|key| (key.id, Key::import(key))));
    }

    pub fn has(&self, id: u32, now: u64) -> bool {
        self.with_key(id, now, |_| ()).is_ok()
    }

    /// What the token says, if it lets its bearer do that to the block.
    pub fn check<'a>(
        &self,
        token: Option<&'a TokenProto>,
        block: BlockId,
        modes: Modes,
        now: u64,
    ) -> Result<Identifier<'a>, Denial> {
        let token = token.ok_or(Denial::Missing)?;
        let (identifier, password) = self.token_password(&token.identifier, now)?;
        if !bool::from(password.as_ref().ct_eq(&token.password[..])) {
            return Err(Denial::Forged);
        }
        identifier.permits(block, modes, now).map(|()| identifier)
    }

    /// The password that the bearer of this identifier must prove to know.
    pub fn token_password<'a>(&self, bytes: &'a [u8], now: u64) -> Result<(Identifier<'a>, Tag), Denial> {
        let identifier = Identifier::decode(bytes)?;
        if identifier.expiry < now {
            return Err(Denial::Expired);
        }
        self.with_key(identifier.key_id, now, |key| (identifier, key.token_password(bytes)))
    }

    /// The same for an encryption key.
    pub fn encryption_password(&self, key_id: u32, nonce: &[u8], now: u64) -> Result<Tag, Denial> {
        self.with_key(key_id, now, |key| key.encryption_password(nonce))
    }

    /// For passing `token` on to another DataNode, which must have the token's key anyway.
    pub fn encryption_key(
        &self,
        token: &TokenProto,
        pool: &str,
        now: u64,
    ) -> Result<DataEncryptionKeyProto, Denial> {
        self.with_key(Identifier::decode(&token.identifier)?.key_id, now, |key| key.encryption_key(pool))
    }

    fn with_key<T>(&self, id: u32, now: u64, work: impl FnOnce(&Key) -> T) -> Result<T, Denial> {
        self.0.read().get(&id).filter(|key| now <= key.expiry).map(work).ok_or(Denial::UnknownKey(id))
    }
}
