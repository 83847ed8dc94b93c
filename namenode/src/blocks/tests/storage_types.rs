use staddle_proto::hadoop::StorageTypeProto::{self, Archive, Disk, RamDisk, Ssd};
use staddle_proto::peer::ReplicaStatus;
use staddle_proto::{BlockId, StoragePolicy};

use super::racks::balance;
use super::world::{World, request};
use crate::blocks::{TargetRequest, Wishes};

/// Each DataNode has disks of one type, and every block has this policy.
fn world_of(types: &[StorageTypeProto], policy: &str) -> World {
    let mut world = World::new(types.len());
    for (node, &kind) in types.iter().enumerate() {
        world.datanodes[node].storage_type = kind;
        (0..2).for_each(|namenode| world.disconnect(node, namenode));
    }
    world.namenodes.iter_mut().for_each(|it| it.catalog.policy = StoragePolicy::named(policy).unwrap().id);
    world.settle();
    world
}

fn types_of(world: &World, nodes: Vec<usize>) -> Vec<StorageTypeProto> {
    let mut types: Vec<_> = nodes.into_iter().map(|node| world.datanodes[node].storage_type).collect();
    types.sort();
    types
}

fn place(world: &mut World, policy: &str) -> Result<Vec<StorageTypeProto>, String> {
    world.tick();
    let wishes = Wishes { writer: "10.0.0.0".parse().ok(), ..Wishes::default() };
    let (wanted, now) =
        (TargetRequest { policy: StoragePolicy::named(policy).unwrap(), wishes, ..request(3) }, world.now);
    let disks = world.blocks().choose_targets(&wanted, now).map_err(|error| error.to_string())?;
    Ok(types_of(world, world.nodes_of(&disks)))
}

#[test]
fn a_new_block_follows_its_policy_and_then_its_fallbacks() {
    let mut world = world_of(&[Disk, Disk, Disk, Ssd, Ssd, Archive, RamDisk], "HOT");
    for (policy, expected) in [
        ("HOT", &[Disk, Disk, Disk][..]),
        ("ONE_SSD", &[Disk, Disk, Ssd]),
        ("ALL_SSD", &[Disk, Ssd, Ssd]),
        ("WARM", &[Disk, Disk, Archive]),
        ("COLD", &[Archive]),
        ("LAZY_PERSIST", &[Disk, Disk, Disk]),
        ("ALL_NVDIMM", &[Disk, Disk, Disk]),
        ("PROVIDED", &[Disk, Disk, Disk]),
    ] {
        (0..10).for_each(|_| assert_eq!(place(&mut world, policy).unwrap(), expected, "{policy}"));
    }
}

#[test]
fn a_policy_without_disks_or_fallbacks_is_named_in_the_error() {
    assert_eq!(
        place(&mut world_of(&[Disk], "HOT"), "COLD").unwrap_err(),
        "0 DataNodes can take the block, and it needs 1: \
         10.0.0.0:9866 has no room on a disk of a type that storage policy COLD allows"
    );
}

#[test]
fn a_rare_type_is_found_among_many_datanodes() {
    let mut types = vec![Disk; 250];
    types[200..203].fill(Archive);
    let mut world = world_of(&types, "HOT");
    (0..20).for_each(|_| assert_eq!(place(&mut world, "COLD").unwrap(), [Archive; 3]));
}

#[test]
fn a_copy_goes_to_the_type_that_is_lacking_or_to_a_fallback() {
    for (policy, types, expected) in [
        ("ONE_SSD", [Disk, Disk, Disk, Disk, Ssd], &[Disk, Disk, Ssd][..]),
        ("HOT", [Disk, Disk, Ssd, Ssd, Archive], &[Disk, Disk, Archive]),
        ("COLD", [Archive, Archive, Disk, Disk, Ssd], &[Archive, Archive]),
    ] {
        let mut world = world_of(&types, policy);
        let ids: Vec<_> = (0..10).map(|_| world.write(3, &[0, 1])).collect();
        world.pass(40);
        for id in ids {
            assert_eq!(types_of(&world, world.holders(id)), expected, "{policy}");
        }
    }
}

#[test]
fn a_damaged_replica_makes_way_only_where_a_copy_can_follow() {
    for (policy, deletions, good) in [("COLD", 0, 1), ("HOT", 2, 3)] {
        let mut world = world_of(&[Disk; 3], policy);
        let id = world.write(3, &[0, 1, 2]);
        world.settle();
        let block = world.info(id).block;
        (0..2).for_each(|node| world.datanodes[node].set(block, ReplicaStatus::Corrupt));
        world.pass(60);
        assert_eq!((world.deletions, world.holders(id).len()), (deletions, good), "{policy}");
    }
}

#[test]
fn surplus_of_the_wrong_type_goes_first() {
    let mut world = world_of(&[Disk, Disk, Ssd, Archive, Archive], "WARM");
    let ids: Vec<_> = (0..10).map(|_| world.write(3, &[0, 1, 2, 3, 4])).collect();
    world.pass(40);
    for id in ids {
        assert_eq!(types_of(&world, world.holders(id)), [Disk, Archive, Archive]);
    }
}

#[test]
fn the_balancer_keeps_a_replicas_type() {
    let mut world = world_of(&[Ssd, Disk, Ssd], "HOT");
    let ids: Vec<BlockId> = (0..10).map(|_| world.write(1, &[0])).collect();
    world.settle();
    balance(&mut world, 7, 1, &[0], &[1, 2]);
    world.settle();
    assert!(ids.into_iter().all(|id| world.holders(id) == [2]));
    assert!(world.copies.iter().all(|copy| copy.targets[0].storage_type == Ssd as i32));
}
