//! Turns Apache's fsimage into a namespace. Touches no file, and believes no length or id in its input.

mod attributes;
mod diffs;
mod findings;
mod messages;
mod replay;
pub mod samples;
mod sections;
#[cfg(test)]
mod tests;
mod tree;

use std::io::{self, Read, Seek};

pub use findings::{Finding, Trouble};
use prost::Message;
use sections::Sections;
use staddle_namenode::namespace::Namespace;
use tree::Tree;

/// How many paths a message names of one kind.
pub(crate) const MAX_PATHS_NAMED: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("the image is damaged: {0}")]
    Damaged(String),
    #[error("the image cannot be read: {0}")]
    Foreign(String),
    #[error("the image holds what Staddle cannot take over")]
    Lacking(Vec<Finding>),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<prost::DecodeError> for ImageError {
    fn from(error: prost::DecodeError) -> Self {
        Self::Damaged(error.to_string())
    }
}

type Outcome<T> = Result<T, ImageError>;

fn damaged<T>(how: impl Into<String>) -> Outcome<T> {
    Err(ImageError::Damaged(how.into()))
}

pub struct Converted {
    pub namespace: Namespace,
    /// The last of Apache's edits that it covers.
    pub txid: u64,
    pub namespace_id: u32,
    /// What does not come along, and is no reason to stop.
    pub notes: Vec<String>,
}

/// For bytes in memory, pass an [`io::Cursor`].
pub fn convert(image: impl Read + Seek) -> Outcome<Converted> {
    let mut sections = Sections::open(image)?;
    let mut info = None;
    sections.read("NS_INFO", |record| {
        info = Some(messages::NameSystem::decode(record)?);
        Ok(())
    })?;
    let Some(info) = info else { return damaged("it has no NS_INFO section") };
    let tree = Tree::read(&mut sections, &info)?;
    let mut notes = transient_state(&mut sections)?;
    if info.rolling_upgrade_start.is_some() {
        notes.push(
            "a rolling upgrade is under way: the present state comes along, and its rollback does not".into(),
        );
    }
    let namespace = replay::replay(&tree, &mut notes)?;
    Ok(Converted { namespace, txid: info.txid, namespace_id: info.namespace_id, notes })
}

/// Cache directives and delegation tokens hold no user's data.
fn transient_state(sections: &mut Sections<impl Read + Seek>) -> Outcome<Vec<String>> {
    let (mut notes, mut tokens) = (Vec::new(), None);
    sections.read("SECRET_MANAGER", |record| {
        if tokens.is_none() {
            tokens = Some(messages::Secrets::decode(record)?.tokens);
        }
        Ok(())
    })?;
    if let Some(count @ 1..) = tokens {
        notes.push(format!("{count} delegation tokens are left out"));
    }
    let (mut caches, mut records, mut paths) = (messages::Caches::default(), 0u64, Vec::new());
    sections.read("CACHE_MANAGER", |record| {
        if records == 0 {
            caches = Message::decode(record)?;
        } else if records > caches.pools.into() && paths.len() < MAX_PATHS_NAMED {
            paths.push(messages::CacheDirective::decode(record)?.path);
        }
        records += 1;
        Ok(())
    })?;
    if let messages::Caches { pools: pools @ 1.., directives } = caches {
        notes.push(format!("{pools} cache pools and {directives} cache directives are left out: {paths:?}"));
    }
    Ok(notes)
}
