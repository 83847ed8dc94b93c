use staddle_proto::peer::{RecoveredReplica, RecoveryResult, ReplicaStatus};
use staddle_proto::{Block, BlockId, GenStamp};

use super::world::World;
use crate::namespace::BlockInfo;

fn start_recovery(world: &mut World, id: BlockId, stamp: u64) -> bool {
    let ((slot, info), now) = (world.catalog().get(id), world.now);
    let started = world.blocks().start_recovery(slot, &info, GenStamp(stamp), false, now);
    world.settle();
    started
}

#[test]
fn a_replica_finalized_before_its_block_is_committed_counts_at_that_length() {
    let mut world = World::new(2);
    let id = world.add_block(2, &[1, 0]);
    assert_eq!(world.locate(id), (vec![1, 0], false));
    let (slot, info) = world.catalog().get(id);
    let at = |length| BlockInfo { block: Block { length, ..info.block }, ..info };
    world.datanodes[0].set(at(70).block, ReplicaStatus::Finalized);
    world.settle();
    assert!(world.blocks().has_minimum_replicas(slot, &at(70)));
    assert!(!world.blocks().has_minimum_replicas(slot, &at(71)));
}

#[test]
fn a_new_active_recovers_on_the_reported_holders_and_takes_only_the_latest_result() {
    let mut world = World::new(4);
    let id = world.add_block(3, &[0, 1, 2]);
    let block = world.info(id).block;
    (0..3).for_each(|node| world.datanodes[node].set(block, ReplicaStatus::Receiving));
    world.settle();
    world.fail_over();
    (0..2).for_each(|node| world.kill(node));
    assert!(start_recovery(&mut world, id, 50) && start_recovery(&mut world, id, 51));
    let (primary, order) = world.recoveries.pop().unwrap();
    let others: Vec<_> = order.others.iter().map(|other| other.uuid.as_str()).collect();
    assert_eq!((primary, order.recovery_stamp, others), (2, 51, vec!["0", "1"]));

    let (session, catalog) =
        (world.datanodes[2].streams[world.active].as_ref().unwrap().session, world.catalog().clone());
    let holders = vec![RecoveredReplica { datanode_uuid: "2".into(), storage_id: "DS-2-1".into() }];
    let latest =
        RecoveryResult { block_id: id.0, recovery_stamp: 51, length: 9, holders, error: String::new() };
    for ignored in [
        RecoveryResult { recovery_stamp: 50, ..latest.clone() },
        RecoveryResult { error: "unreachable".into(), ..latest.clone() },
    ] {
        assert_eq!(world.blocks().recovery_ended(session, &ignored, &catalog), Ok(None));
    }
    let (recovered, disks) = world.blocks().recovery_ended(session, &latest, &catalog).unwrap().unwrap();
    assert_eq!((recovered, world.nodes_of(&disks)), (Block { id, stamp: GenStamp(51), length: 9 }, vec![2]));
}

#[test]
fn a_block_is_given_up_only_when_no_datanode_can_have_it() {
    let mut world = World::new(2);
    let (unwritten, written) = (world.add_block(1, &[1]), world.add_block(1, &[0]));
    let block = world.info(written).block;
    world.pass(31);
    world.datanodes[0].reports_delayed = true;
    world.datanodes[0].set(block, ReplicaStatus::Receiving);
    world.fail_over();
    assert!(start_recovery(&mut world, written, 50), "its holder has not been heard yet");

    world.datanodes[0].reports_delayed = false;
    world.settle();
    assert!(!start_recovery(&mut world, unwritten, 51));

    world.kill(0);
    world.pass(631);
    assert!(start_recovery(&mut world, written, 52), "a dead holder may come back");
    assert!(world.recoveries.is_empty());
}
