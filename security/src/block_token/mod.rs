//! Block tokens: a NameNode's word that a user may read or write one block for a while. Reads no clock.
//!
//! A token's password is the HMAC-SHA256 of its identifier, under a random key that the NameNode shares with its
//! DataNodes. A DataNode takes keys from its own block pool only, so the key stands for the pool. That keeps most
//! identifiers within one block of SHA-256.

mod issuer;
mod key;
mod keyring;
#[cfg(test)]
mod tests;

use std::{fmt, ops::BitOr};

pub use issuer::Issuer;
pub use keyring::Keyring;
use staddle_proto::{
    BlockId, Wire,
    fields::{Fields, Value},
};

pub const KIND: &str = "HDFS_BLOCK_TOKEN";

/// Some of the things that can be done with a block. Each is the bit of its number in Hadoop's `AccessModeProto`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes(u8);

impl Modes {
    pub const NONE: Self = Self(0);
    /// Also its checksum and its length.
    pub const READ: Self = Self(1 << 1);
    pub const WRITE: Self = Self(1 << 2);
    /// Have one DataNode send it to another.
    pub const COPY: Self = Self(1 << 3);

    fn numbers(self) -> impl Iterator<Item = u8> {
        (1..=3).filter(move |number| self.0 & (1 << number) != 0)
    }
}

impl BitOr for Modes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for Modes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.numbers().map(|number| ["READ", "WRITE", "COPY"][usize::from(number) - 1]);
        out.write_str(&Vec::from_iter(names).join("+"))
    }
}

/// Why a token is not good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("it came without a block token")]
    Missing,
    #[error("its block token is malformed")]
    Malformed,
    #[error("block key {0} has expired, or is not from a NameNode of this DataNode")]
    UnknownKey(u32),
    #[error("its block token has the wrong password")]
    Forged,
    #[error("its block token has expired")]
    Expired,
    #[error("its block token is for blk_{0}")]
    OtherBlock(BlockId),
    #[error("its block token does not allow {0}")]
    Lacks(Modes),
}

/// What a token says, in the layout of Hadoop's `BlockTokenSecretProto`, which some clients parse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identifier<'a> {
    /// Milliseconds since 1970, as every time here.
    pub expiry: u64,
    pub key_id: u32,
    /// Empty for a copy that a NameNode has ordered.
    pub user: &'a str,
    pub block: BlockId,
    pub modes: Modes,
}

impl<'a> Identifier<'a> {
    /// Nothing in it is to be believed until the token's password has been checked.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Denial> {
        if bytes.is_empty() {
            return Err(Denial::Missing);
        }
        let mut read = Self { expiry: 0, key_id: 0, user: "", block: BlockId(0), modes: Modes::NONE };
        let mut fields = Fields(bytes);
        while let Some(field) = fields.read().map_err(|_| Denial::Malformed)? {
            match field {
                (1, Value::Number(expiry)) => read.expiry = expiry,
                (2, Value::Number(id)) => read.key_id = id.try_into().map_err(|_| Denial::Malformed)?,
                (3, Value::Bytes(user)) => read.user = str::from_utf8(user).map_err(|_| Denial::Malformed)?,
                (5, Value::Number(block)) => read.block = BlockId(block),
                (6, Value::Number(mode @ 1..=3)) => read.modes.0 |= 1 << mode,
                _ => return Err(Denial::Malformed),
            }
        }
        Ok(read)
    }

    pub fn permits(&self, block: BlockId, modes: Modes, now: u64) -> Result<(), Denial> {
        if self.expiry < now {
            Err(Denial::Expired)
        } else if self.block != block {
            Err(Denial::OtherBlock(self.block))
        } else if self.modes.0 & modes.0 != modes.0 {
            Err(Denial::Lacks(modes))
        } else {
            Ok(())
        }
    }

    #[inline]
    fn write(&self, wire: &mut Wire) {
        wire.number(1, self.expiry);
        wire.number(2, self.key_id);
        wire.bytes(3, self.user);
        wire.number(5, self.block.0);
        self.modes.numbers().for_each(|mode| wire.number(6, mode));
    }
}
