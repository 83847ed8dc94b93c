//! One key that a NameNode shares with its DataNodes, and the passwords that follow from it.

use bytes::Bytes;
use ring::hmac::{self, Tag};
use staddle_proto::{hadoop::DataEncryptionKeyProto, peer::BlockKey};

const SECRET_BYTES: usize = 32;
const NONCE_BYTES: usize = 8;

pub(super) struct Key {
    pub id: u32,
    pub expiry: u64,
    secret: Bytes,
    mac: hmac::Key,
}

impl Key {
    pub fn generate(expiry: u64) -> Self {
        // Clients disagree on whether an id has a sign.
        let id = rand::random::<u32>() >> 1;
        Self::import(&BlockKey { id, secret: rand::random::<[u8; SECRET_BYTES]>().to_vec().into(), expiry })
    }

    pub fn import(key: &BlockKey) -> Self {
        // A slice would keep the whole buffer that it arrived in.
        let secret = Bytes::copy_from_slice(&key.secret);
        Self { id: key.id, expiry: key.expiry, mac: hmac::Key::new(hmac::HMAC_SHA256, &secret), secret }
    }

    pub fn export(&self) -> BlockKey {
        BlockKey { id: self.id, secret: self.secret.clone(), expiry: self.expiry }
    }

    #[inline]
    pub fn token_password(&self, identifier: &[u8]) -> Tag {
        hmac::sign(&self.mac, identifier)
    }

    /// No identifier starts with a zero, so this is never a token's password.
    pub fn encryption_password(&self, nonce: &[u8]) -> Tag {
        hmac::sign(&self.mac, &[&[0][..], nonce].concat())
    }

    pub fn encryption_key(&self, pool: &str) -> DataEncryptionKeyProto {
        let nonce = rand::random::<[u8; NONCE_BYTES]>();
        DataEncryptionKeyProto {
            key_id: self.id,
            block_pool_id: pool.to_owned(),
            encryption_key: Bytes::copy_from_slice(self.encryption_password(&nonce).as_ref()),
            nonce: Bytes::copy_from_slice(&nonce),
            expiry_date: self.expiry,
            encryption_algorithm: None,
        }
    }
}
