//! Which log a new writer adopts.

use staddle_proto::peer::JournalState;

use crate::{
    history::{History, Position},
    members,
};

/// The most advanced log that a majority of its own members vouches for. A node vouches for any log that is at
/// least as advanced as its own is, or was before damage shortened it. Such a log holds every committed record.
///
/// A write in doubt counts as held, since an absent node may be the other one that acknowledged it. When all
/// `configured` nodes are among the voters, a write that none of them holds is shown to be uncommitted.
pub(super) fn choose<'a>(voters: &[&'a JournalState], configured: usize) -> Option<&'a JournalState> {
    let last = |state: &JournalState| History::of(state).last();
    let reach = |voter: &JournalState| {
        let doubt = voter.doubt_through.filter(|_| voters.len() < configured);
        last(voter).max(Position::from(voter.lost_through)).max(doubt.into())
    };
    let vouched_for = |candidate: &&JournalState| {
        let supporters = voters.iter().filter(|voter| reach(voter) <= last(candidate));
        members::is_majority(&candidate.members, supporters.map(|voter| voter.member_id))
    };
    voters.iter().copied().filter(vouched_for).max_by_key(|state| last(state))
}
