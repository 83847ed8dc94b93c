use staddle_proto::peer::{RecoverBlock, RecoveredReplica, RecoveryResult, ReplicaStatus};
use staddle_proto::{Block, BlockId, GenStamp};

use super::world::World;
use crate::blocks::fingerprint;
use crate::namespace::{BlockInfo, Writer};

/// The order that some DataNode gets, if any. `pipeline` is the journal's.
fn start_recovery(
    world: &mut World,
    id: BlockId,
    stamp: u64,
    pipeline: &[&str],
) -> Option<(usize, RecoverBlock)> {
    let ((slot, info), now) = (world.catalog().get(id), world.now);
    let pipeline = pipeline.iter().map(|uuid| fingerprint(uuid)).collect();
    let writer = Writer { recovery: Some(GenStamp(stamp)), pipeline, ..Writer::default() };
    world.blocks().start_recovery(slot, &info, &writer, now);
    world.settle();
    world.recoveries.pop()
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
    start_recovery(&mut world, id, 50, &[]).unwrap();
    let (primary, order) = start_recovery(&mut world, id, 51, &[]).unwrap();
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
fn a_new_active_asks_the_pipeline_itself_and_says_when_too_few_of_it_are_left() {
    let mut world = World::new(3);
    let id = world.add_block(2, &[0, 1]);
    world.fail_over();
    let (_, order) = start_recovery(&mut world, id, 50, &["0", "1"]).unwrap();
    assert_eq!((order.others.len(), order.lacks_witnesses), (1, false));

    world.kill(0);
    world.pass(631);
    let (primary, order) = start_recovery(&mut world, id, 51, &["0", "1"]).unwrap();
    assert_eq!((primary, order.others.len(), order.lacks_witnesses), (1, 0, true));

    world.kill(1);
    world.pass(631);
    assert_eq!(start_recovery(&mut world, id, 52, &["0", "1"]), None, "a dead holder may come back");
}
