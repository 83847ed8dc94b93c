//! Moves the membership, one member at a time, toward the nodes that answer at the configured addresses.

use staddle_proto::{TxId, peer::JournalMember};

use super::link::Link;
use crate::members::{includes, is_majority};

/// The members after the next change, if one is due. A node is ready once it holds an image and the log through
/// `caught_up`.
pub(super) fn next_members(
    members: &[JournalMember],
    links: &[Link],
    caught_up: TxId,
) -> Option<Vec<JournalMember>> {
    let live = links.iter().filter_map(|link| Some((&link.address, link.replica()?)));
    let answers = |member: &JournalMember| live.clone().any(|(_, replica)| replica.id == member.id);
    let without =
        |gone: &JournalMember| members.iter().filter(|member| *member != gone).cloned().collect::<Vec<_>>();
    let with = |mut members: Vec<JournalMember>, name: &String, id| {
        members.push(JournalMember { name: name.clone(), id });
        members
    };

    let newcomer = live.clone().find(|(_, replica)| {
        !includes(members, replica.id) && replica.has_image && replica.matched >= caught_up
    });
    let next = if let Some((address, replica)) = newcomer {
        // The member that it replaces goes first: with both in, a majority would need one node more.
        match members.iter().find(|member| member.name == *address && !answers(member)) {
            Some(replaced) => without(replaced),
            None => with(members.to_vec(), address, replica.id),
        }
    } else if links.iter().all(|link| link.replica().is_some_and(|replica| includes(members, replica.id))) {
        let in_place = |member: &JournalMember| {
            live.clone().any(|(address, replica)| (address, replica.id) == (&member.name, member.id))
        };
        let misplaced = members.iter().find(|member| !in_place(member))?;
        match live.clone().find(|(_, replica)| replica.id == misplaced.id) {
            Some((address, _)) => with(without(misplaced), address, misplaced.id),
            None => without(misplaced),
        }
    } else {
        return None;
    };
    is_majority(&next, live.map(|(_, replica)| replica.id)).then_some(next)
}
