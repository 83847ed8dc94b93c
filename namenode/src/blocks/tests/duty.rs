use std::time::Duration;

use staddle_proto::hadoop::DatanodeReportTypeProto;
use staddle_proto::hadoop::datanode_info_proto::AdminState::{self, *};
use staddle_proto::peer::ReplicaStatus;

use super::world::World;
use crate::blocks::{Duty, Standing};

fn assign(world: &mut World, node: usize, duty: Duty) {
    world.set_standing(node, &Standing { rack: None, duty });
    world.pass(3);
}

fn state(world: &mut World, node: usize) -> AdminState {
    world.blocks().datanode_report(DatanodeReportTypeProto::All)[node].admin_state()
}

#[test]
fn a_decommission_ends_once_the_blocks_are_elsewhere_and_can_be_undone() {
    let mut world = World::new(4);
    let (id, single) = (world.write(3, &[0, 1, 2]), world.write(1, &[0]));
    world.kill(3);
    assign(&mut world, 0, Duty::Decommission);
    world.fail_over();
    world.pass(3);
    assert_eq!((state(&mut world, 0), world.holders(single).len()), (DecommissionInprogress, 2));
    world.datanodes[3].running = true;
    world.pass(3);
    assert_eq!((state(&mut world, 0), world.holders(id)), (Decommissioned, vec![0, 1, 2, 3]));
    assert!(!world.locate(id).0.contains(&0));

    world.fail_over();
    world.pass(3);
    assert_eq!(state(&mut world, 0), Decommissioned);
    assign(&mut world, 0, Duty::Serve);
    assert_eq!((state(&mut world, 0), world.holders(id).len(), world.holders(single).len()), (Normal, 3, 1));
}

#[test]
fn an_open_block_holds_a_decommission_back_even_before_its_first_byte() {
    let mut world = World::new(2);
    let id = world.add_block(1, &[0]);
    assign(&mut world, 0, Duty::Decommission);
    assert_eq!(state(&mut world, 0), DecommissionInprogress);
    let block = world.info(id).block;
    world.datanodes[0].set(block, ReplicaStatus::Receiving);
    world.fail_over();
    world.pass(3);
    assert_eq!(state(&mut world, 0), DecommissionInprogress);
    world.finish(id, &[0], false);
    world.pass(3);
    assert_eq!((state(&mut world, 0), world.holders(id)), (Decommissioned, vec![0, 1]));
}

#[test]
fn a_datanode_that_dies_with_the_only_replica_is_not_called_decommissioned() {
    let mut world = World::new(2);
    world.write(1, &[0]);
    world.settle();
    world.kill(0);
    assign(&mut world, 0, Duty::Decommission);
    world.pass(640);
    assert_eq!(state(&mut world, 0), DecommissionInprogress);
    assert_eq!(world.blocks().stats().missing_single_blocks, 1);
}

#[test]
fn maintenance_copies_only_last_replicas_until_it_expires() {
    let mut world = World::new(4);
    let (id, single) = (world.write(3, &[0, 1, 2]), world.write(1, &[0]));
    assign(&mut world, 0, Duty::Maintenance(Duration::from_secs(700)));
    assert_eq!((state(&mut world, 0), world.holders(single).len()), (InMaintenance, 2));
    world.kill(0);
    world.pass(680);
    world.fail_over();
    world.pass(3);
    assert_eq!((state(&mut world, 0), world.holders(id)), (InMaintenance, vec![0, 1, 2]));
    world.pass(20);
    assert_eq!((state(&mut world, 0), world.holders(id)), (Normal, vec![0, 1, 2, 3]));
}
