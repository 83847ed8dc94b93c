//! Which log a new writer adopts.

use staddle_proto::peer::JournalState;

use crate::{
    history::{History, Position},
    members,
};

/// The most advanced log that a majority of its own members vouches for. A node vouches for any log that is at
/// least as advanced as its own is, or was before damage shortened it. Such a log holds every committed record.
pub(super) fn choose<'a>(voters: &[&'a JournalState]) -> Option<&'a JournalState> {
    let last = |state: &JournalState| History::of(state).last();
    let vouched_for = |candidate: &&JournalState| {
        let supporters = voters
            .iter()
            .filter(|voter| last(voter).max(Position::from(voter.lost_through)) <= last(candidate));
        members::is_majority(&candidate.members, supporters.map(|voter| voter.member_id))
    };
    voters.iter().copied().filter(vouched_for).max_by_key(|state| last(state))
}
