//! What a majority is. Every count is by member id, so a node that answers at two addresses counts once,
//! and an emptied one not at all.

use smallvec::SmallVec;
use staddle_proto::peer::JournalMember;

pub(crate) fn majority(count: usize) -> usize {
    count / 2 + 1
}

pub(crate) fn includes(members: &[JournalMember], id: u64) -> bool {
    members.iter().any(|member| member.id == id)
}

/// The highest value that a majority of `members` has reached, given the nodes' ids and values.
pub(crate) fn reached_by_majority<T: Ord + Copy>(
    members: &[JournalMember],
    nodes: impl Iterator<Item = (u64, T)> + Clone,
) -> Option<T> {
    let value_of = |member: &JournalMember| {
        nodes.clone().filter(|(id, _)| *id == member.id).map(|(_, value)| value).max()
    };
    let mut values: SmallVec<[T; 8]> = members.iter().filter_map(value_of).collect();
    values.sort_unstable();
    values.iter().rev().nth(majority(members.len()) - 1).copied()
}

pub(crate) fn is_majority(members: &[JournalMember], ids: impl Iterator<Item = u64> + Clone) -> bool {
    reached_by_majority(members, ids.map(|id| (id, ()))).is_some()
}
