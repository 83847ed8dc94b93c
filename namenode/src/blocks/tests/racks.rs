use std::collections::BTreeSet;

use staddle_proto::peer::{BalanceQuota, BalanceRequest, BalanceResponse};

use super::world::{World, request};
use crate::blocks::{Duty, Standing, TargetRequest, Wishes};

/// DataNode n is on rack n / 3.
fn on_racks(racks: usize) -> World {
    let mut world = World::new(3 * racks);
    for node in 0..3 * racks {
        world.set_standing(node, &Standing { rack: Some(format!("/r{}", node / 3)), duty: Duty::Serve });
    }
    world
}

fn racks_of(nodes: &[usize]) -> usize {
    nodes.iter().map(|node| node / 3).collect::<BTreeSet<_>>().len()
}

fn choose(world: &mut World, count: usize, wishes: Wishes) -> Vec<usize> {
    world.tick();
    let now = world.now;
    let disks = world.blocks().choose_targets(&TargetRequest { wishes, ..request(count) }, now).unwrap();
    world.nodes_of(&disks)
}

#[test]
fn replicas_go_to_the_writer_then_another_rack_then_that_rack_again() {
    let (mut world, writer) = (on_racks(4), "10.0.0.4".parse().ok());
    for _ in 0..50 {
        let nodes = choose(&mut world, 3, Wishes { writer, ..Wishes::default() });
        assert!(nodes[0] == 4 && nodes[1] / 3 != 1 && nodes[1] / 3 == nodes[2] / 3, "{nodes:?}");
        assert!(racks_of(&choose(&mut world, 2, Wishes::default())) == 2);
        let nodes = choose(&mut world, 4, Wishes::default());
        assert!((0..4).all(|rack| nodes.iter().filter(|node| *node / 3 == rack).count() <= 2), "{nodes:?}");
        assert!(!choose(&mut world, 3, Wishes { writer, avoids_writer: true, favored: &[] }).contains(&4));
        let favored = ["10.0.0.7:9866", "unknown:1", "10.0.0.0:16020"].map(String::from);
        assert_eq!(
            choose(&mut world, 3, Wishes { writer, avoids_writer: false, favored: &favored })[..2],
            [7, 0]
        );
    }
    assert_eq!(choose(&mut world, 20, Wishes::default()).len(), 12);
}

#[test]
fn a_busy_datanode_is_used_only_when_needed() {
    let mut world = World::new(4);
    world.datanodes[0].transfers = 100;
    let wishes = Wishes { writer: "10.0.0.0".parse().ok(), ..Wishes::default() };
    assert!((0..30).all(|_| !choose(&mut world, 3, wishes).contains(&0)));
    assert_eq!(choose(&mut world, 4, wishes).len(), 4);
}

#[test]
fn readers_get_the_nearest_first_and_equals_in_any_order() {
    let mut world = on_racks(3);
    let id = world.write(4, &[0, 1, 3, 6]);
    world.settle();
    world.blocks().place_client("10.1.0.0".parse().unwrap(), "/r2");
    let mut thirds = BTreeSet::new();
    for _ in 0..30 {
        world.tick();
        let ((slot, info), blocks) = (world.catalog().get(id), &world.namenodes[world.active].blocks);
        let order = |reader: &str| {
            world.nodes_of(&blocks.locate_for(reader.parse().ok(), slot, &info, world.now).disks)
        };
        assert_eq!(
            (&order("10.0.0.1")[..2], order("10.0.0.5")[0], order("10.1.0.0")[0]),
            (&[1, 0][..], 3, 6)
        );
        thirds.insert(order("10.0.0.1")[2]);
    }
    assert_eq!(thirds, [3, 6].into());
}

#[test]
fn a_block_on_one_rack_is_spread_and_surplus_never_costs_a_rack() {
    let mut world = on_racks(3);
    // The fullest DataNode would be the first to lose a replica.
    world.datanodes[3].free = 1 << 30;
    world.pass(1);
    let (huddled, spread) = (world.write(3, &[0, 1, 2]), world.write(5, &[0, 1, 2, 3, 6]));
    world.pass(6);
    assert_eq!((world.holders(huddled).len(), racks_of(&world.holders(huddled))), (3, 2));
    world.set_replication(spread, 3);
    world.settle();
    assert_eq!(world.holders(spread)[1..], [3, 6]);
}

#[test]
fn the_default_timers_make_a_datanode_stale_after_30_seconds() {
    let mut world = World::new(2);
    world.datanodes[0].running = false;
    world.pass(29);
    assert_eq!(choose(&mut world, 2, Wishes::default()).len(), 2);
    assert_eq!(choose(&mut world, 2, Wishes::default()), [1]);
}

pub fn balance(
    world: &mut World,
    balancer: u64,
    round: u64,
    sources: &[usize],
    targets: &[usize],
) -> BalanceResponse {
    let quotas = |nodes: &[usize]| {
        nodes.iter().map(|node| BalanceQuota { datanode_uuid: node.to_string(), bytes: 1000 }).collect()
    };
    let request = BalanceRequest {
        balancer,
        round,
        sources: quotas(sources),
        targets: quotas(targets),
        is_leaving: false,
    };
    let now = world.now;
    world.blocks().serve_balancer(&request, now)
}

#[test]
fn the_balancer_moves_its_quota_and_never_costs_a_replica_or_a_rack() {
    let mut world = on_racks(3);
    let ids: Vec<_> = (0..30).map(|_| world.write(3, &[0, 3, 4])).collect();
    world.settle();
    for (round, source, target, moved_blocks) in [(1, 0, 5, 0), (2, 0, 6, 10), (3, 3, 1, 10)] {
        assert!(!balance(&mut world, 7, round, &[source], &[target]).is_round_over);
        world.settle();
        let done = BalanceResponse {
            is_round_over: true,
            moved_blocks,
            moved_bytes: 100 * moved_blocks,
            is_taken: false,
        };
        assert_eq!(balance(&mut world, 7, round, &[], &[]), done);
        assert_eq!(world.datanodes[source].replicas.len() as u64, 30 - moved_blocks);
        assert!(
            ids.iter().map(|&id| world.holders(id)).all(|nodes| nodes.len() == 3 && racks_of(&nodes) >= 2)
        );
    }
    assert!(world.copies.iter().all(|copy| copy.balancing));
    assert!(balance(&mut world, 8, 1, &[], &[]).is_taken);
    world.pass(6);
    assert!(!balance(&mut world, 8, 1, &[], &[]).is_taken);
}
