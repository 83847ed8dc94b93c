//! The names of a replica's files. A finalized replica's are HDFS's.

use std::fmt;

use staddle_proto::{BlockId, GenStamp};

use crate::replica::State;

/// The name of a checksum file: `blk_<id>_<stamp>.<meta, open or copy>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetaName {
    pub id: BlockId,
    pub stamp: GenStamp,
    pub state: State,
}

impl MetaName {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let (stem, extension) = name.split_once('.')?;
        let (data, stamp) = stem.rsplit_once('_')?;
        let states = [State::Finalized, State::Restarted, State::Copying];
        let state = states.into_iter().find(|state| extension_of(*state) == extension)?;
        Some(Self { id: parse_data(data)?, stamp: GenStamp(stamp.parse().ok()?), state })
    }
}

impl fmt::Display for MetaName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}_{}.{}", data(self.id), self.stamp, extension_of(self.state))
    }
}

fn extension_of(state: State) -> &'static str {
    match state {
        State::Finalized => "meta",
        State::Writing | State::Restarted => "open",
        State::Copying => "copy",
    }
}

/// HDFS prints ids as signed numbers.
pub fn data(id: BlockId) -> String {
    format!("blk_{}", id.0 as i64)
}

pub fn parse_data(name: &str) -> Option<BlockId> {
    Some(BlockId(name.strip_prefix("blk_")?.parse::<i64>().ok()? as u64))
}

pub fn sync_record(id: BlockId) -> String {
    data(id) + ".synced"
}

pub fn parse_sync_record(name: &str) -> Option<BlockId> {
    parse_data(name.strip_suffix(".synced")?)
}

pub fn corrupt_mark(id: BlockId) -> String {
    data(id) + ".corrupt"
}

pub fn parse_corrupt_mark(name: &str) -> Option<BlockId> {
    parse_data(name.strip_suffix(".corrupt")?)
}
