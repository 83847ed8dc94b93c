use std::collections::BTreeSet;

use staddle_proto::hadoop::DatanodeReportTypeProto;

use super::world::{World, request};
use crate::blocks::{NoTargets, TargetRequest, Wishes};

fn choose(world: &World, request: &TargetRequest) -> Result<Vec<usize>, NoTargets> {
    Ok(world.nodes_of(&world.namenodes[world.active].blocks.choose_targets(request, world.now)?))
}

#[test]
fn replicas_go_to_distinct_datanodes_with_the_writers_first() {
    let mut world = World::new(6);
    let mut used = BTreeSet::new();
    for _ in 0..30 {
        world.tick();
        let nodes = choose(
            &world,
            &TargetRequest {
                wishes: Wishes { writer: "::ffff:10.0.0.4".parse().ok(), ..Wishes::default() },
                ..request(3)
            },
        )
        .unwrap();
        assert_eq!((nodes[0], nodes.iter().collect::<BTreeSet<_>>().len()), (4, 3));
        used.extend(nodes);
    }
    assert_eq!(used.len(), 6);
}

#[test]
fn a_silent_datanode_is_used_only_when_there_is_no_other() {
    let mut world = World::new(2);
    world.datanodes[0].running = false;
    world.pass(31);
    assert_eq!(choose(&world, &request(3)), Ok(vec![1]));
    world.kill(1);
    assert_eq!(choose(&world, &request(3)), Ok(vec![0]));
}

#[test]
fn a_stopping_datanode_is_passed_over() {
    let mut world = World::new(2);
    world.blocks().registry.links_mut().next().unwrap().is_stopping = true;
    assert_eq!(choose(&world, &request(3)), Ok(vec![1]));
}

#[test]
fn an_exclusion_lapses_when_its_datanode_has_returned_and_is_needed() {
    let mut world = World::new(2);
    let mut excluded = world.blocks().datanode_report(DatanodeReportTypeProto::All)[..1].to_vec();
    world.blocks().registry.links_mut().for_each(|link| link.since_wall_millis = Some(100));
    for (last_update, count, expected) in [(99, 2, &[0, 1][..]), (99, 1, &[1]), (100, 2, &[1]), (0, 2, &[1])]
    {
        excluded[0].last_update = Some(last_update);
        let mut nodes = choose(&world, &TargetRequest { excluded: &excluded, ..request(count) }).unwrap();
        nodes.sort_unstable();
        assert_eq!(nodes, expected);
    }

    let mut world = World::new(3);
    let mut all = world.blocks().datanode_report(DatanodeReportTypeProto::All);
    world.blocks().registry.links_mut().for_each(|link| link.since_wall_millis = Some(100));
    all[0].last_update = Some(99);
    let new_block = TargetRequest { excluded: &all[..1], ..request(3) };
    assert_eq!(choose(&world, &new_block).unwrap().len(), 2);
    assert_eq!(choose(&world, &TargetRequest { count: 1, existing: &all[1..], ..new_block }), Ok(vec![0]));
}

#[test]
fn the_error_gives_the_reason_for_each_datanode() {
    let error = choose(&World::new(0), &request(3)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "0 DataNodes can take the block, and it needs 1: no DataNode has registered"
    );

    let mut world = World::new(5);
    world.kill(0);
    world.datanodes[1].free = 1000;
    world.pass(631);
    world.kill(2);
    let all = world.blocks().datanode_report(DatanodeReportTypeProto::All);
    let error = choose(&world, &TargetRequest { excluded: &all[3..4], existing: &all[4..], ..request(1) })
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "0 DataNodes can take the block, and it needs 1: 10.0.0.0:9866 is dead; \
         10.0.0.1:9866 has 1000 bytes free on its emptiest disk, and a block needs 134217728; \
         10.0.0.2:9866 is not connected to the NameNode; 10.0.0.3:9866 is excluded by the client; \
         10.0.0.4:9866 is already in the pipeline"
    );
}

#[test]
fn a_datanode_is_the_same_on_the_wire_and_as_a_struct() {
    let world = World::new(1);
    let (blocks, mut wire) = (&world.namenodes[world.active].blocks, staddle_proto::Wire::default());
    let disk = blocks.choose_targets(&request(1), world.now).unwrap()[0];
    blocks.write_owner(disk, &mut wire);
    assert_eq!(blocks.describe(disk).0, wire.finish().decode());
}
