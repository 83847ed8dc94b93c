use std::time::Duration;

use staddle_proto::peer::ReplicaStatus;

use super::datanode::DataNode;
use super::world::World;

#[test]
fn a_datanode_is_dead_after_630_seconds_and_its_blocks_are_copied() {
    let mut world = World::new(4);
    let id = world.write(3, &[0, 1, 2]);
    world.settle();
    world.kill(0);
    world.pass(630);
    assert_eq!((world.blocks().live_datanodes(), world.copies.len()), (4, 0));
    assert_eq!(world.locate(id).0[2], 0, "a silent DataNode is named last");
    world.pass(1);
    assert_eq!(world.blocks().live_datanodes(), 3);
    assert_eq!(world.holders(id), [0, 1, 2, 3]);
    assert!(!world.locate(id).0.contains(&0));

    world.datanodes[0].running = true;
    world.pass(1);
    assert_eq!(world.holders(id).len(), 3, "the surplus goes once it is back");
}

#[test]
fn a_frozen_namenode_does_not_blame_the_datanodes() {
    let mut world = World::new(3);
    let thawed = world.now + Duration::from_secs(1000);
    world.blocks().tick(thawed);
    assert_eq!(world.blocks().live_datanodes(), 3);
}

#[test]
fn last_replicas_are_copied_first_and_copies_are_throttled() {
    let mut world = World::new(3);
    let pairs: Vec<_> = (0..20).map(|_| world.write(3, &[0, 1])).collect();
    let singles: Vec<_> = (0..20).map(|_| world.write(2, &[0])).collect();
    world.blocks().set_manual_safe_mode(true);
    world.pass(10);
    assert_eq!((world.blocks().stats().under_replicated, world.copies.len()), (40, 0));

    world.datanodes[0].commands_delayed = true;
    world.datanodes[1].commands_delayed = true;
    world.blocks().set_manual_safe_mode(false);
    world.pass(10);
    let ordered = |node: usize| world.datanodes[node].streams[world.active].as_ref().unwrap().down.len();
    assert_eq!((ordered(0), ordered(1)), (4, 2));
    while world.step_down(0, world.active) {}
    assert!(world.copies.iter().all(|copy| singles.iter().any(|id| id.0 == copy.block_id)));

    world.datanodes.iter_mut().for_each(|node| node.commands_delayed = false);
    world.settle();
    assert!(
        pairs.iter().all(|&id| world.holders(id).len() == 3),
        "each copy's end starts the next, with no timer"
    );
    assert_eq!((world.blocks().stats().under_replicated, world.copies.len()), (0, 40));
}

#[test]
fn a_block_with_nowhere_to_go_is_copied_when_a_datanode_joins() {
    let mut world = World::new(2);
    let id = world.write(3, &[0, 1]);
    world.pass(20);
    world.datanodes.push(DataNode::new(2));
    world.settle();
    assert_eq!(world.holders(id), [0, 1, 2]);
}

#[test]
fn a_slow_report_from_the_pipeline_starts_no_copy() {
    let mut world = World::new(4);
    world.datanodes[2].reports_delayed = true;
    world.write(3, &[0, 1, 2]);
    world.pass(3);
    world.datanodes[2].reports_delayed = false;
    world.pass(10);
    assert_eq!((world.copies.len(), world.deletions), (0, 0));
}

#[test]
fn a_finished_copy_is_made_again_only_if_its_report_takes_30_seconds() {
    for (delay, copies) in [(25, 1), (35, 2)] {
        let mut world = World::new(4);
        let id = world.write(2, &[0, 1]);
        world.pass(10);
        world.datanodes[2..].iter_mut().for_each(|node| node.reports_delayed = true);
        world.set_replication(id, 3);
        world.pass(delay);
        assert_eq!(world.copies.len(), copies);
        world.datanodes[2..].iter_mut().for_each(|node| node.reports_delayed = false);
        world.pass(40);
        assert_eq!(world.holders(id).len(), 3);
    }
}

#[test]
fn a_corrupt_replica_is_replaced_even_without_a_spare_datanode() {
    let mut world = World::new(3);
    let id = world.write(3, &[0, 1, 2]);
    world.settle();
    let (block, catalog) = (world.info(id).block, world.catalog().clone());
    world.blocks().report_bad(block, "1", &catalog);
    assert!(!world.locate(id).0.contains(&1));
    assert_eq!(world.blocks().stats().corrupt_blocks, 1);
    world.datanodes[1].set(block, ReplicaStatus::Corrupt);
    world.settle();
    assert_eq!((world.deletions, world.copies.len(), world.locate(id).0.len()), (1, 1, 3));
    assert_eq!(world.blocks().stats().corrupt_blocks, 0);
}

#[test]
fn a_false_complaint_deletes_nothing_and_is_withdrawn_even_if_its_order_is_lost() {
    for accused in [1, 3] {
        let mut world = World::new(3);
        let id = world.write(3, &[0, 1, 2]);
        world.pass(40);
        let (block, catalog) = (world.info(id).block, world.catalog().clone());
        for node in 0..accused {
            world.datanodes[node].commands_delayed = true;
            world.blocks().report_bad(block, &node.to_string(), &catalog);
        }
        world.pass(10);
        assert_eq!((world.blocks().stats().corrupt_blocks, world.is_surely_lost(id)), (1, false));
        assert_eq!(
            world.datanodes[0].streams[world.active].as_ref().unwrap().down.len(),
            1,
            "only the check"
        );
        for node in 0..accused {
            world.disconnect(node, world.active);
            world.datanodes[node].commands_delayed = false;
        }
        world.pass(10);
        assert_eq!(
            (world.deletions, world.locate(id).0.len(), world.blocks().stats().corrupt_blocks),
            (0, 3, 0)
        );
    }
}

#[test]
fn a_deposed_active_forgets_its_complaints() {
    let mut world = World::new(2);
    let id = world.write(2, &[0, 1]);
    world.settle();
    let (block, catalog) = (world.info(id).block, world.catalog().clone());
    world.blocks().report_bad(block, "1", &catalog);
    world.fail_over();
    world.settle();
    assert!(world.namenodes.iter().all(|it| it.blocks.stats().corrupt_blocks == 0));
}

#[test]
fn with_no_good_replica_left_nothing_is_deleted() {
    let mut world = World::new(4);
    let id = world.write(2, &[0, 1]);
    world.settle();
    let block = world.info(id).block;
    (0..2).for_each(|node| world.datanodes[node].set(block, ReplicaStatus::Corrupt));
    world.pass(60);
    let (nodes, corrupt) = world.locate(id);
    assert_eq!(
        (nodes.len(), corrupt, world.deletions, world.blocks().stats().missing_blocks),
        (2, true, 0, 1)
    );
}

#[test]
fn a_replica_that_missed_an_append_is_replaced_whether_or_not_the_stamp_rose() {
    for raise_stamp in [false, true] {
        let mut world = World::new(3);
        let id = world.write(3, &[0, 1, 2]);
        world.settle();
        world.append(id, &[0, 1], raise_stamp);
        assert!(!world.locate(id).0.contains(&2) || world.locate(id).1);
        world.settle();
        assert_eq!(world.holders(id), [0, 1, 2]);
    }
}

#[test]
fn appends_with_delayed_reports_and_a_failover_lose_no_replica() {
    let mut world = World::new(3);
    let id = world.write(3, &[0, 1, 2]);
    world.settle();
    world.datanodes[1].reports_delayed = true;
    world.datanodes[2].reports_delayed = true;
    for round in 0..10 {
        world.append(id, &[0, 1, 2], round % 3 == 0);
        world.pass(7);
    }
    world.fail_over();
    world.pass(20);
    world.datanodes.iter_mut().for_each(|node| node.reports_delayed = false);
    world.pass(10);
    assert_eq!((world.deletions, world.locate(id).0.len(), world.blocks().stats().corrupt_blocks), (0, 3, 0));
}

#[test]
fn a_new_active_deletes_no_surplus_until_it_knows_what_the_old_one_deleted() {
    for victim in 0..2 {
        let mut world = World::new(2);
        let id = world.write(2, &[0, 1]);
        world.datanodes[victim].free /= 2;
        world.pass(1);
        world.datanodes[victim].reports_delayed = true;
        world.set_replication(id, 1);
        world.settle();
        assert_eq!(world.holders(id), [1 - victim]);

        world.datanodes[1 - victim].free /= 4;
        world.fail_over();
        world.pass(20);
        assert_eq!(world.holders(id), [1 - victim]);
    }
}

#[test]
fn a_deletion_that_was_lost_with_its_stream_or_its_active_is_ordered_again() {
    for fail_over in [false, true] {
        let mut world = World::new(2);
        let (removed, reduced) = (world.write(2, &[0, 1]), world.write(2, &[0, 1]));
        world.settle();
        world.datanodes.iter_mut().for_each(|node| node.commands_delayed = true);
        world.edit(removed, None);
        world.set_replication(reduced, 1);
        world.settle();
        (0..2).for_each(|node| world.disconnect(node, world.active));
        if fail_over {
            world.fail_over();
        }
        world.datanodes.iter_mut().for_each(|node| node.commands_delayed = false);
        world.settle();
        assert_eq!((world.deletions, world.holders(reduced).len()), (3, 1));
    }
}
