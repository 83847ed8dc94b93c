//! The fields of Hadoop's `fsimage.proto` that are read. Where Java holds a signed number, so do these.

use prost::Message;

/// The kinds of an [`Inode`] and of [`Diffs`].
pub const FILE: i32 = 1;
pub const DIRECTORY: i32 = 2;
pub const SYMLINK: i32 = 3;

#[derive(Clone, Message)]
pub struct Summary {
    #[prost(uint32, tag = "1")]
    pub disk_version: u32,
    #[prost(int32, tag = "2")]
    pub layout_version: i32,
    #[prost(string, tag = "3")]
    pub codec: String,
    #[prost(message, repeated, tag = "4")]
    pub sections: Vec<Section>,
}

#[derive(Clone, Message)]
pub struct Section {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint64, tag = "2")]
    pub length: u64,
    #[prost(uint64, tag = "3")]
    pub offset: u64,
}

#[derive(Clone, Message)]
pub struct NameSystem {
    #[prost(uint32, tag = "1")]
    pub namespace_id: u32,
    #[prost(uint64, tag = "2")]
    pub last_legacy_stamp: u64,
    #[prost(uint64, tag = "3")]
    pub last_stamp: u64,
    #[prost(uint64, tag = "5")]
    pub last_block_id: u64,
    #[prost(uint64, tag = "6")]
    pub txid: u64,
    #[prost(uint64, optional, tag = "7")]
    pub rolling_upgrade_start: Option<u64>,
}

#[derive(Clone, Message)]
pub struct Strings {
    #[prost(uint32, tag = "1")]
    pub count: u32,
    #[prost(uint32, tag = "2")]
    pub mask_bits: u32,
}

#[derive(Clone, Message)]
pub struct StringEntry {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(string, tag = "2")]
    pub text: String,
}

#[derive(Clone, Message)]
pub struct Inodes {
    #[prost(uint64, tag = "1")]
    pub last_id: u64,
    #[prost(uint64, tag = "2")]
    pub count: u64,
}

#[derive(Clone, Message)]
pub struct Inode {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint64, tag = "2")]
    pub id: u64,
    #[prost(bytes = "vec", tag = "3")]
    pub name: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub file: Option<File>,
    #[prost(message, optional, tag = "5")]
    pub directory: Option<Directory>,
}

#[derive(Clone, Message)]
pub struct File {
    #[prost(uint32, tag = "1")]
    pub replication: u32,
    #[prost(int64, tag = "2")]
    pub modified: i64,
    #[prost(int64, tag = "3")]
    pub accessed: i64,
    #[prost(uint64, tag = "4")]
    pub block_size: u64,
    #[prost(fixed64, tag = "5")]
    pub permission: u64,
    #[prost(message, repeated, tag = "6")]
    pub blocks: Vec<Block>,
    #[prost(message, optional, tag = "7")]
    pub writer: Option<Writer>,
    #[prost(message, optional, tag = "8")]
    pub acl: Option<Acl>,
    #[prost(message, optional, tag = "9")]
    pub xattrs: Option<XAttrs>,
    #[prost(uint32, tag = "10")]
    pub policy: u32,
    #[prost(int32, tag = "11")]
    pub block_type: i32,
    #[prost(uint32, optional, tag = "12")]
    pub erasure_coding_policy: Option<u32>,
}

#[derive(Clone, Message)]
pub struct Block {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub stamp: u64,
    #[prost(uint64, tag = "3")]
    pub length: u64,
}

#[derive(Clone, Message)]
pub struct Writer {
    #[prost(string, tag = "1")]
    pub client: String,
}

#[derive(Clone, Message)]
pub struct Directory {
    #[prost(int64, tag = "1")]
    pub modified: i64,
    #[prost(int64, tag = "2")]
    pub name_quota: i64,
    #[prost(int64, tag = "3")]
    pub space_quota: i64,
    #[prost(fixed64, tag = "4")]
    pub permission: u64,
    #[prost(message, optional, tag = "5")]
    pub acl: Option<Acl>,
    #[prost(message, optional, tag = "6")]
    pub xattrs: Option<XAttrs>,
    #[prost(message, optional, tag = "7")]
    pub type_quotas: Option<TypeQuotas>,
}

#[derive(Clone, Message)]
pub struct Acl {
    #[prost(fixed32, repeated, tag = "2")]
    pub entries: Vec<u32>,
}

#[derive(Clone, Message)]
pub struct XAttrs {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<XAttr>,
}

#[derive(Clone, Message)]
pub struct XAttr {
    #[prost(fixed32, tag = "1")]
    pub name: u32,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct TypeQuotas {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<TypeQuota>,
}

#[derive(Clone, Message)]
pub struct TypeQuota {
    #[prost(int32, tag = "1")]
    pub storage_type: i32,
    #[prost(int64, tag = "2")]
    pub quota: i64,
}

#[derive(Clone, Message)]
pub struct Children {
    #[prost(uint64, tag = "1")]
    pub parent: u64,
    #[prost(uint64, repeated, tag = "2")]
    pub inodes: Vec<u64>,
    #[prost(uint32, repeated, tag = "3")]
    pub references: Vec<u32>,
}

#[derive(Clone, Message)]
pub struct Reference {
    #[prost(uint64, tag = "1")]
    pub inode: u64,
    #[prost(bytes = "vec", tag = "2")]
    pub name: Vec<u8>,
    #[prost(int32, optional, tag = "3")]
    pub destination_snapshot: Option<i32>,
}

#[derive(Clone, Message)]
pub struct Snapshots {
    #[prost(uint32, tag = "1")]
    pub next_id: u32,
    #[prost(uint64, repeated, tag = "2")]
    pub directories: Vec<u64>,
    #[prost(uint32, tag = "3")]
    pub count: u32,
}

#[derive(Clone, Message)]
pub struct Snapshot {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(message, optional, tag = "2")]
    pub top: Option<Inode>,
}

#[derive(Clone, Message)]
pub struct Diffs {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint64, tag = "2")]
    pub inode: u64,
    #[prost(uint32, tag = "3")]
    pub count: u32,
}

#[derive(Clone, Message)]
pub struct DirectoryDiff {
    #[prost(int32, tag = "1")]
    pub snapshot: i32,
    #[prost(bool, tag = "3")]
    pub is_top: bool,
    #[prost(message, optional, tag = "5")]
    pub copy: Option<Directory>,
    #[prost(uint32, tag = "6")]
    pub created_count: u32,
    #[prost(uint64, repeated, tag = "7")]
    pub deleted_inodes: Vec<u64>,
    #[prost(uint32, repeated, tag = "8")]
    pub deleted_references: Vec<u32>,
}

#[derive(Clone, Message)]
pub struct Created {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct FileDiff {
    #[prost(int32, tag = "1")]
    pub snapshot: i32,
    #[prost(uint64, tag = "2")]
    pub length: u64,
    #[prost(message, optional, tag = "4")]
    pub copy: Option<File>,
    #[prost(message, repeated, tag = "5")]
    pub blocks: Vec<Block>,
}

#[derive(Clone, Message)]
pub struct Secrets {
    #[prost(uint32, tag = "4")]
    pub tokens: u32,
}

#[derive(Clone, Message)]
pub struct Caches {
    #[prost(uint32, tag = "2")]
    pub pools: u32,
    #[prost(uint32, tag = "3")]
    pub directives: u32,
}

#[derive(Clone, Message)]
pub struct CacheDirective {
    #[prost(string, tag = "2")]
    pub path: String,
}
