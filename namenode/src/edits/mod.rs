//! The changes that the journal carries, and their encoding.
//!
//! An edit holds every id and time that it needs, so applying it gives the same state everywhere.
//! A record is a version byte and then its fields in postcard's encoding, where a variant is known by
//! its position: new variants go at the end, and any other change needs a new version.

mod scene;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use staddle_proto::{BlockId, GenStamp, InodeId};
use staddle_security::delegation::{Identifier, MasterKey};

pub use scene::Scene;

use crate::namespace::{AclEntry, Quota, XAttr};

pub(crate) const FORMAT_VERSION: u8 = 1;

/// A fingerprint of each DataNode that a block is being written to.
pub type Pipeline = SmallVec<[u32; 4]>;

/// Names one call of one client, however often it is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallKey {
    pub client: [u8; 16],
    pub id: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record<'a> {
    /// Milliseconds since 1970.
    pub time: i64,
    pub call: Option<CallKey>,
    #[serde(borrow)]
    pub edit: Edit<'a>,
    #[serde(borrow)]
    pub scene: Scene<'a>,
}

/// A new inode, with the missing directories that lead to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewPath<'a> {
    pub ancestor: InodeId,
    /// The names below the ancestor, joined by `/`. They take consecutive ids.
    pub names: &'a str,
    pub first_id: InodeId,
    pub owner: &'a str,
    pub mode: u16,
    pub parents_mode: u16,
    /// The storage policy of the last inode alone.
    pub policy: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edit<'a> {
    Mkdirs(NewPath<'a>),
    Create {
        path: NewPath<'a>,
        replaced: Option<InodeId>,
        replication: u16,
        block_size: u64,
        holder: &'a str,
    },
    Append {
        file: InodeId,
        holder: &'a str,
        /// Where the last block is written on, if it is.
        reopened_on: Option<Pipeline>,
    },
    /// Completes the last block at `previous_length`, if that is given, and starts another.
    AddBlock {
        file: InodeId,
        previous_length: Option<u64>,
        id: BlockId,
        stamp: GenStamp,
        pipeline: Pipeline,
    },
    AbandonBlock {
        file: InodeId,
    },
    IssueStamp(GenStamp),
    Flush {
        file: InodeId,
        length: u64,
    },
    /// Takes the file from its writer, and issues the stamp that the recovered block will have.
    BeginRecovery {
        file: InodeId,
        holder: &'a str,
        stamp: GenStamp,
    },
    /// Completes the last block with this stamp and length, if they are given.
    Close {
        file: InodeId,
        last_block: Option<(GenStamp, u64)>,
    },
    Rename {
        inode: InodeId,
        parent: InodeId,
        name: &'a str,
        replaced: Option<InodeId>,
    },
    Delete {
        inode: InodeId,
    },
    SetPermission {
        inode: InodeId,
        mode: u16,
    },
    SetOwner {
        inode: InodeId,
        owner: Option<&'a str>,
        group: Option<&'a str>,
    },
    SetTimes {
        inode: InodeId,
        modified: Option<i64>,
        accessed: Option<i64>,
    },
    SetReplication {
        file: InodeId,
        replication: u16,
    },
    /// The last block's writer has moved to other DataNodes, perhaps with a new stamp and length.
    SetPipeline {
        file: InodeId,
        stamp: GenStamp,
        length: u64,
        pipeline: Pipeline,
    },
    /// `cut` is how many bytes the last kept block loses, with the recovery that removes them and its holder.
    Truncate {
        file: InodeId,
        kept_blocks: usize,
        cut: Option<(u64, GenStamp, &'a str)>,
        /// The new block that takes the cut one's place, if a snapshot holds that.
        copy: Option<BlockId>,
    },
    Concat {
        file: InodeId,
        sources: Vec<InodeId>,
    },
    /// The whole ACL in order, with the entries that the mode stands for. Empty to remove it.
    SetAcl {
        inode: InodeId,
        entries: Vec<AclEntry>,
    },
    SetXAttr {
        inode: InodeId,
        xattr: XAttr,
    },
    RemoveXAttr {
        inode: InodeId,
        /// An `XAttrNamespaceProto`.
        namespace: i32,
        name: &'a str,
    },
    /// 0 unsets it.
    SetStoragePolicy {
        inode: InodeId,
        policy: u8,
    },
    /// All of the directory's quotas.
    SetQuota {
        directory: InodeId,
        quota: Box<Quota>,
    },
    SetSnapshottable {
        directory: InodeId,
        is_allowed: bool,
    },
    /// Ids rise, across all directories.
    CreateSnapshot {
        directory: InodeId,
        id: u32,
        name: &'a str,
    },
    RenameSnapshot {
        directory: InodeId,
        old: &'a str,
        new: &'a str,
    },
    DeleteSnapshot {
        directory: InodeId,
        name: &'a str,
    },
    /// A resend was answered without a change, so copies of the call that were sent before it must not run.
    NoEffect {
        call: CallKey,
        retry_count: u32,
    },
    /// This key signs delegation tokens from now on. Those that no token can need any more are dropped.
    RollTokenKey {
        id: i32,
        secret: MasterKey,
    },
    IssueToken {
        identifier: Box<Identifier>,
        expires: i64,
    },
    RenewToken {
        sequence: i32,
        expires: i64,
    },
    CancelToken {
        sequence: i32,
    },
    ExpireTokens {
        sequences: Vec<i32>,
    },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("an edit has format version {0}, and this release reads version {FORMAT_VERSION}")]
    UnknownVersion(u8),
    #[error("an edit cannot be read: {0}")]
    Malformed(#[from] postcard::Error),
}

impl<'a> Record<'a> {
    pub fn encode(&self, out: &mut Vec<u8>) {
        postcard::to_io(&(FORMAT_VERSION, self), out).expect("writing to memory cannot fail");
    }

    /// Takes one record off the front of `bytes`.
    pub fn decode(bytes: &mut &'a [u8]) -> Result<Self, DecodeError> {
        let (version, rest) = postcard::take_from_bytes::<u8>(bytes)?;
        if version != FORMAT_VERSION {
            return Err(DecodeError::UnknownVersion(version));
        }
        let (record, rest) = postcard::take_from_bytes(rest)?;
        *bytes = rest;
        Ok(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encoding_is_fixed_and_another_version_is_refused() {
        let edit = Edit::Rename { inode: InodeId(300), parent: InodeId(2), name: "é", replaced: None };
        let record = Record { time: 1, call: None, edit, scene: Scene { path: b"/a", ..Scene::default() } };
        let mut bytes = Vec::new();
        record.encode(&mut bytes);
        assert_eq!(bytes, [1, 2, 0, 9, 0xac, 2, 2, 2, 0xc3, 0xa9, 0, 2, b'/', b'a', 0, 0, 0]);
        assert_eq!(Record::decode(&mut bytes.as_slice()), Ok(record));
        bytes[0] = 2;
        assert_eq!(Record::decode(&mut bytes.as_slice()), Err(DecodeError::UnknownVersion(2)));
    }
}
