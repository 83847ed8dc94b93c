//! Rules of the writer that a random schedule seldom decides, played against scripted nodes.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use staddle_proto::{
    TxId,
    peer::{
        JournalAck, JournalMember, JournalPosition, JournalState, from_journal::Response, to_journal::Request,
    },
};

use super::{
    backlog::Backlog,
    core::{Work, WriterCore},
};
use crate::{
    batch::Kind,
    lease::{LEASE, LEASE_WITH_MARGIN, Time},
};

const TOKEN: u64 = 9;

/// A writer of epoch 2, elected at time zero by two of three nodes whose logs end at txid 5.
fn elected(template: JournalState) -> WriterCore {
    elected_by(2, template, Arc::default())
}

fn elected_by(voters: u64, template: JournalState, backlog: Arc<Mutex<Backlog>>) -> WriterCore {
    let members: Vec<_> = (0..3).map(|id| JournalMember { name: id.to_string(), id }).collect();
    let addresses: Vec<_> = members.iter().map(|member| member.name.clone()).collect();
    let (cluster, settings) = Default::default();
    let mut core = WriterCore::new(&addresses, cluster, TOKEN, settings, backlog, Time::ZERO);
    let template =
        JournalState { members, epoch_ends: vec![JournalPosition { epoch: 1, txid: 5 }], ..template };
    for (promised, promised_to) in [(1, 0), (2, TOKEN)] {
        core.poll(Time::ZERO, &mut Vec::new());
        for member_id in 0..voters {
            let state = JournalState { member_id, promised, promised_to, ..template.clone() };
            core.receive(member_id as usize, Response::State(state), Time::ZERO);
        }
    }
    core
}

/// Both nodes acknowledge the round that is sent at `now`.
fn round(core: &mut WriterCore, now: Time, matched: u64) {
    core.poll(now, &mut Vec::new());
    (0..2).for_each(|link| {
        core.receive(link, Response::Ack(JournalAck { matched, ..Default::default() }), now)
    });
    core.poll(now, &mut Vec::new());
}

#[test]
fn older_records_on_a_majority_commit_only_behind_the_writers_own() {
    let mut core = elected(JournalState::default());
    round(&mut core, Time::ZERO, 5);
    assert_eq!(core.standing(Time::ZERO).committed, TxId(0));
    round(&mut core, LEASE, 6);
    assert_eq!(core.standing(LEASE).committed, TxId(6));
}

#[test]
fn the_lease_begins_when_the_predecessors_has_passed() {
    let mut core =
        elected(JournalState { lease_nanos: LEASE_WITH_MARGIN.as_nanos() as u64, ..Default::default() });
    let just_before = LEASE_WITH_MARGIN - Duration::from_nanos(1);
    round(&mut core, just_before, 6);
    let waiting = core.standing(just_before);
    assert_eq!((waiting.start, waiting.lease_until), (Some(TxId(6)), Time::ZERO));
    core.poll(LEASE_WITH_MARGIN, &mut Vec::new());
    assert_eq!(core.standing(LEASE_WITH_MARGIN).lease_until, just_before + LEASE);
}

#[test]
fn there_is_no_wait_after_a_release_or_when_no_lease_is_running() {
    for state in
        [JournalState { lease_nanos: 1 << 28, released: true, ..Default::default() }, Default::default()]
    {
        let mut core = elected(state);
        round(&mut core, Time::ZERO, 6);
        assert_eq!(core.standing(Time::ZERO).lease_until, LEASE);
    }
}

#[test]
fn the_fastest_majority_gets_each_batch_at_once_and_the_spare_steps_in_for_a_stalled_node() {
    let backlog = Arc::<Mutex<Backlog>>::default();
    let mut core = elected_by(3, JournalState::default(), backlog.clone());
    let at = Time::from_micros;
    let sent_batches = |core: &mut WriterCore, micros| {
        let mut work = Vec::new();
        core.poll(at(micros), &mut work);
        let links = work.into_iter().filter_map(|work| match work {
            Work::Send(link, Request::Append(append)) if !append.batches.is_empty() => Some(link),
            _ => None,
        });
        links.collect::<Vec<_>>()
    };
    let ack = |core: &mut WriterCore, link, matched, micros| {
        core.receive(link, Response::Ack(JournalAck { matched, ..Default::default() }), at(micros));
    };
    assert_eq!(sent_batches(&mut core, 0), [0, 1, 2]);
    [(2, 100), (1, 200), (0, 300)].into_iter().for_each(|(link, micros)| ack(&mut core, link, 6, micros));

    backlog.lock().push(Kind::Edits, |bytes| bytes.push(1));
    assert_eq!(sent_batches(&mut core, 300), [1, 2]);
    ack(&mut core, 2, 7, 400);
    assert!(sent_batches(&mut core, 400).is_empty());
    assert_eq!(sent_batches(&mut core, 700), [0]);
    ack(&mut core, 0, 7, 1_000);
    assert_eq!(core.standing(at(1_000)).committed, TxId(7));

    backlog.lock().push(Kind::Edits, |bytes| bytes.push(2));
    assert_eq!(sent_batches(&mut core, 1_000), [0, 2]);
}

#[test]
fn a_write_in_doubt_is_dropped_only_when_no_node_can_hold_it() {
    let members: Vec<_> = (0..3).map(|id| JournalMember { name: id.to_string(), id }).collect();
    let at = |txid| JournalPosition { epoch: 1, txid };
    let node = |member_id, txid, doubt: Option<u64>| JournalState {
        member_id,
        members: members.clone(),
        epoch_ends: vec![at(txid)],
        doubt_through: doubt.map(at),
        ..Default::default()
    };
    let adopted =
        |voters: &[&JournalState]| super::election::choose(voters, 3).map(|log| log.epoch_ends[0].txid);
    let (zeroed, lagging) = (node(0, 4, Some(5)), node(1, 4, None));
    assert_eq!(adopted(&[&zeroed, &lagging]), None);
    assert_eq!(adopted(&[&zeroed, &node(2, 5, None)]), Some(5));
    assert_eq!(adopted(&[&zeroed, &lagging, &node(2, 5, None)]), Some(5));
    assert_eq!(adopted(&[&zeroed, &node(1, 4, Some(5)), &node(2, 4, Some(5))]), Some(4));
}
