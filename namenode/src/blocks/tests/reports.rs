use std::task::{Poll, Waker};

use staddle_proto::digest::Replica;
use staddle_proto::peer::{Digests, Heartbeat, ReplicaStatus};
use staddle_proto::{Block, BlockId, GenStamp};

use super::datanode::DataNode;
use super::world::World;
use crate::blocks::reports::{MAX_EARLY_REPLICAS, MAX_QUEUED_DELETIONS};
use crate::blocks::sessions::SessionError;

/// Both NameNodes start again from an image, while the DataNodes are down.
fn restart_everything(world: &mut World) {
    (0..world.datanodes.len()).for_each(|node| world.kill(node));
    for _ in 0..2 {
        world.restart_standby();
        world.fail_over();
    }
}

#[test]
fn only_the_buckets_that_differ_are_reported() {
    let mut world = World::new(1);
    let ids: Vec<_> = (0..1024).map(|_| world.write(1, &[0])).collect();
    world.settle();
    world.kill(0);
    world.datanodes[0].running = true;
    world.settle();
    assert_eq!(world.reported, 0);

    world.kill(0);
    world.datanodes[0].replicas.remove(&ids[500]);
    world.datanodes[0].running = true;
    world.settle();
    assert_eq!(world.reported, 2 * 3, "the rest of one bucket, to each NameNode");
    assert_eq!((world.locate(ids[500]).0.len(), world.blocks().stats().missing_blocks), (0, 1));
}

#[test]
fn a_report_cut_midway_converges_and_ends_safe_mode() {
    let mut world = World::new(1);
    (0..1000).for_each(|_| _ = world.write(1, &[0]));
    restart_everything(&mut world);
    world.datanodes[0].running = true;
    let active = world.active;
    world.connect(0, active);
    for _ in 0..6 {
        world.work(active);
        world.step_down(0, active);
        world.step_up(0, active);
    }
    let reason = world.blocks().safe_mode().unwrap().reason;
    assert!(reason.contains("320 of 1000 are reported and 999 are needed"), "{reason}");
    world.disconnect(0, active);
    world.settle();
    assert_eq!((world.blocks().safe_mode(), world.blocks().stats().missing_blocks), (None, 0));
}

#[test]
fn safe_mode_waits_for_lost_blocks_until_an_operator_ends_it() {
    let mut world = World::new(2);
    assert_eq!(world.blocks().safe_mode(), None, "an empty namespace has none");
    world.write(1, &[0]);
    world.write(1, &[1]);
    world.write(1, &[1]);
    restart_everything(&mut world);
    world.datanodes[0].running = true;
    world.pass(100);
    let mode = world.blocks().safe_mode().unwrap();
    assert!(!mode.manual && mode.reason.contains("1 of 3 are reported"), "{mode:?}");
    world.blocks().set_manual_safe_mode(false);
    assert_eq!(world.blocks().safe_mode(), None);
    world.blocks().set_manual_safe_mode(true);
    assert!(world.blocks().safe_mode().unwrap().manual);
}

#[test]
fn one_lost_block_ends_safe_mode_late_and_is_surely_lost_only_when_all_have_reported() {
    let mut world = World::new(3);
    world.write(1, &[0]);
    let id = world.write(1, &[1]);
    restart_everything(&mut world);
    world.datanodes[0].running = true;
    world.settle();
    world.pass(29);
    assert!(world.blocks().safe_mode().unwrap().reason.contains("1 of 2 are reported"));
    world.pass(1);
    assert_eq!((world.blocks().safe_mode(), world.is_surely_lost(id)), (None, false));
    world.pass(30);
    assert!(world.is_surely_lost(id));

    world.datanodes[2].running = true;
    world.connect(2, world.active);
    assert!(!world.is_surely_lost(id));
    world.kill(2);
    world.pass(60);
    assert!(!world.is_surely_lost(id), "it left without a report");
    world.pass(600);
    assert!(world.is_surely_lost(id));
}

#[test]
fn replaying_a_journal_onto_an_empty_image_does_not_skip_safe_mode() {
    let mut world = World::new(1);
    world.kill(0);
    world.restart_standby();
    world.pass(1);
    world.write(1, &[0]);
    world.fail_over();
    assert!(world.blocks().safe_mode().is_some());
}

#[test]
fn after_a_start_copies_wait_for_late_datanodes() {
    let mut world = World::new(3);
    let id = world.write(2, &[0, 1]);
    restart_everything(&mut world);
    world.datanodes[0].running = true;
    world.datanodes[2].running = true;
    world.settle();
    assert_eq!(world.blocks().safe_mode(), None);
    world.pass(29);
    assert_eq!(world.holders(id), [0, 1]);
    world.pass(1);
    assert_eq!(world.holders(id), [0, 1, 2]);
}

#[test]
fn a_standby_keeps_reports_that_run_ahead_of_its_edits() {
    let mut world = World::new(3);
    world.standby_lags = true;
    let id = world.write(3, &[0, 1, 2]);
    world.append(id, &[0, 1, 2], true);
    world.settle();
    world.fail_over();
    assert_eq!((world.locate(id).0.len(), world.locate(id).1), (3, false));
    world.settle();
    assert_eq!(world.reported, 0);
}

#[test]
fn a_replica_whose_id_or_stamp_was_never_issued_is_kept() {
    let mut world = World::new(2);
    let (live, removed) = (world.write(1, &[0]), world.write(1, &[0]));
    world.edit(removed, None);
    for (id, stamp) in [(BlockId(900), 1), (live, 900), (removed, 900)] {
        world.datanodes[1].set(Block { id, stamp: GenStamp(stamp), length: 5 }, ReplicaStatus::Finalized);
    }
    world.pass(20);
    world.fail_over();
    world.pass(20);
    assert_eq!((world.datanodes[1].replicas.len(), world.blocks().stats().blocks_in_future), (3, 2));
    assert_eq!(world.locate(live), (vec![0], false));
}

#[test]
fn early_replicas_and_queued_deletions_are_bounded_and_asked_for_again() {
    let mut world = World::new(1);
    let (session, mut catalog) =
        (world.datanodes[0].streams[0].as_ref().unwrap().session, world.catalog().clone());
    let replica =
        |id| (0, Replica::new(Block { id: BlockId(id), ..Block::default() }, ReplicaStatus::Finalized));
    let flood: Vec<_> = (1..MAX_EARLY_REPLICAS as u64 + 100).map(replica).collect();
    world.blocks().replicas_reported(session, &flood, &catalog).unwrap();
    assert_eq!(world.blocks().stats().blocks_in_future, MAX_EARLY_REPLICAS as u64);
    world.pass(9);
    assert_eq!(world.blocks().stats().blocks_in_future, 0, "the DataNode has none of them now");

    let id = world.write(1, &[0]);
    let (mut info, last) = (world.info(id), BlockId(1 << 30));
    info.block.id = last;
    catalog.apply((last, Some(info)));
    world.blocks().replicas_reported(session, &flood, &catalog).unwrap();
    world.tick();
    assert_eq!(world.blocks().stats().pending_deletion_blocks, MAX_QUEUED_DELETIONS as u64);
    assert!(world.blocks().link(session).unwrap().wants_digests);
}

#[test]
fn the_replicas_of_a_failed_disk_or_an_emptied_datanode_are_forgotten_at_once() {
    let mut world = World::new(2);
    let ids = [world.write(1, &[0]), world.write(1, &[0]), world.write(1, &[1])];
    world.settle();
    (0..2).for_each(|node| world.kill(node));
    world.datanodes[0].storage_ids[1] = "replacement".into();
    world.datanodes[0].replicas.remove(&ids[0]);
    world.datanodes[0].running = true;
    world.datanodes[1] = DataNode::new(1);
    world.datanodes[1].address.uuid = "7".into();
    world.settle();
    assert_eq!(ids.map(|id| world.locate(id).0), [vec![], vec![0], vec![]]);
    assert_eq!((world.blocks().live_datanodes(), world.blocks().stats().missing_blocks), (2, 2));
}

#[test]
fn messages_that_break_the_protocol_are_refused() {
    let mut world = World::new(1);
    let session = world.datanodes[0].streams[0].as_ref().unwrap().session;
    let (catalog, now) = (world.catalog().clone(), world.now);
    let blocks = world.blocks();
    let stray = [(9, Replica::new(Block::default(), ReplicaStatus::Finalized))];
    for (result, problem) in [
        (
            blocks.heartbeat(session, &Heartbeat::default(), now, 0),
            "a heartbeat's disks are not the registration's",
        ),
        (
            blocks.replicas_reported(session, &stray, &catalog),
            "a message names a disk that is not registered",
        ),
        (
            blocks.digests_received(session, Digests::default(), &catalog, now),
            "digests came that were not asked for",
        ),
        (blocks.report_ended(session, now), "a report came that was not asked for"),
    ] {
        assert_eq!(result, Err(SessionError::Protocol(problem)));
    }

    world.fail_over();
    world.restart_standby();
    let rebuilt = &mut world.namenodes[0].blocks;
    assert_eq!(rebuilt.poll_message(session, Waker::noop()), Poll::Ready(Err(SessionError::Ended)));
}

#[test]
fn a_datanode_whose_heartbeats_wait_behind_its_report_is_not_dead() {
    let mut world = World::new(1);
    let session = world.datanodes[0].streams[world.active].as_ref().unwrap().session;
    let catalog = world.catalog().clone();
    world.datanodes[0].running = false;
    for _ in 0..640 {
        world.tick();
        world.blocks().replicas_reported(session, &[], &catalog).unwrap();
    }
    assert_eq!(world.blocks().live_datanodes(), 1);
}
