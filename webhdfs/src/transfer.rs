//! The four operations that a NameNode checks and redirects, and a DataNode carries out.

use staddle_config::ClientSettings;
use staddle_proto::hadoop::{CreateFlagProto, CreateRequestProto, FsPermissionProto};

use crate::{answer::Outcome, query::Query};

/// The parameters that a redirect passes on, apart from those that say who asks.
pub const PARAMETERS: [&str; 9] = [
    "blocksize",
    "createflag",
    "createparent",
    "length",
    "offset",
    "overwrite",
    "permission",
    "replication",
    "unmaskedpermission",
];

/// Those without a bit are hints, or ask for what is done anyway.
const CREATE_FLAGS: [(&str, u32); 10] = [
    ("CREATE", CreateFlagProto::Create as u32),
    ("OVERWRITE", CreateFlagProto::Overwrite as u32),
    ("APPEND", CreateFlagProto::Append as u32),
    ("LAZY_PERSIST", CreateFlagProto::LazyPersist as u32),
    ("NEW_BLOCK", CreateFlagProto::NewBlock as u32),
    ("SHOULD_REPLICATE", CreateFlagProto::ShouldReplicate as u32),
    ("SYNC_BLOCK", 0),
    ("NO_LOCAL_WRITE", 0),
    ("NO_LOCAL_RACK", 0),
    ("IGNORE_CLIENT_LOCALITY", 0),
];

pub enum Transfer {
    /// The request still lacks its client's name.
    Create(CreateRequestProto),
    Append,
    Open {
        offset: u64,
        length: u64,
    },
    Checksum,
}

impl Transfer {
    /// `None` for any other operation.
    pub fn parse(query: &Query, defaults: &ClientSettings) -> Outcome<Option<Self>> {
        Ok(Some(match (query.method.as_str(), query.op.as_str()) {
            ("PUT", "CREATE") => Self::Create(create_request(query, defaults)?),
            ("POST", "APPEND") => Self::Append,
            ("GET", "OPEN") => {
                let (offset, length) = range(query)?;
                Self::Open { offset, length }
            }
            ("GET", "GETFILECHECKSUM") => Self::Checksum,
            _ => return Ok(None),
        }))
    }
}

/// An offset and a length, whose sum cannot overflow.
pub fn range(query: &Query) -> Outcome<(u64, u64)> {
    let offset = query.number("offset", 0..=i64::MAX)?.unwrap_or(0);
    Ok((offset, query.number("length", 0..=i64::MAX)?.unwrap_or(i64::MAX.cast_unsigned())))
}

fn create_request(query: &Query, defaults: &ClientSettings) -> Outcome<CreateRequestProto> {
    let flags = query.flags("createflag", &CREATE_FLAGS)?.unwrap_or(CreateFlagProto::Create as u32);
    let overwrite = if query.boolean("overwrite", false)? { CreateFlagProto::Overwrite as u32 } else { 0 };
    Ok(CreateRequestProto {
        src: query.path.clone(),
        masked: query.mode("permission")?.unwrap_or(FsPermissionProto { perm: 0o644 }),
        unmasked: query.mode("unmaskedpermission")?,
        create_flag: flags | overwrite,
        create_parent: query.boolean("createparent", true)?,
        replication: query.replication(defaults.replication)?,
        block_size: query.number("blocksize", 1..=i64::MAX)?.unwrap_or(defaults.block_bytes),
        ..Default::default()
    })
}
