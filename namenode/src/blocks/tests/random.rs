//! Random writes, faults and delays. No deletion may take a block's last good replica, and once
//! the faults stop every block must end with exactly its replicas.

use std::time::Duration;

use rand::rngs::SmallRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use staddle_proto::Block;
use staddle_proto::peer::{BalanceQuota, BalanceRequest, ReplicaStatus};

use super::world::{World, request};
use crate::blocks::census::Tally;
use crate::blocks::{Duty, Standing};

const DATANODES: usize = 5;

#[test]
fn blocks_survive_random_faults_and_converge() {
    let (mut copies, mut deletions) = (0, 0);
    for seed in 0..100 {
        println!("seed {seed}");
        let (mut world, mut random) = (World::new(DATANODES), SmallRng::seed_from_u64(seed));
        for _ in 0..400 {
            act(&mut world, &mut random);
            deliver_some(&mut world, &mut random);
        }
        world.datanodes.iter_mut().for_each(|node| node.running = true);
        (0..DATANODES).for_each(|node| world.set_standing(node, &Standing { rack: None, duty: Duty::Serve }));
        world.pass(60);
        check_converged(&world);
        copies += world.copies.len();
        deletions += world.deletions;
    }
    assert!(copies > 1000 && deletions > 1000, "only {copies} copies and {deletions} deletions were tried");
}

fn act(world: &mut World, random: &mut SmallRng) {
    let node = random.random_range(0..DATANODES);
    let block = world.catalog().blocks().choose(random).map(|info| info.block);
    let now = world.now;
    match (random.random_range(0..100), block) {
        (0..15, _) => {
            let replication = random.random_range(1..=5);
            if let Ok(disks) = world.blocks().choose_targets(&request(replication.into()), now) {
                let nodes = world.nodes_of(&disks);
                world.write(replication, &nodes);
            }
        }
        (15..30, Some(block)) => {
            let mut nodes = world.locate(block.id).0;
            nodes.retain(|&node| world.datanodes[node].holds(block) && random.random_bool(0.8));
            if !nodes.is_empty() {
                world.append(block.id, &nodes, random.random());
            }
        }
        (30..45, Some(block)) => world.set_replication(block.id, random.random_range(1..=5)),
        (45..52, Some(block)) => world.edit(block.id, None),
        (52..55, Some(block)) => damage(world, block, node),
        (55..62, _) => world.disconnect(node, random.random_range(0..2)),
        (62..64, _) => world.kill(node),
        (64..72, _) => world.datanodes[node].running = true,
        (72..76, _) => world.fail_over(),
        (76, _) if random.random_bool(0.3) => world.restart_standby(),
        (77, _) if random.random_bool(0.2) => (0..640).for_each(|_| world.tick()),
        (78..81, _) => {
            let until = now + Duration::from_secs(random.random_range(0..1000));
            let duties = [Duty::Serve, Duty::Serve, Duty::Decommission, Duty::Maintenance(until)];
            let rack = Some(format!("/r{}", random.random_range(0..3)));
            world.set_standing(node, &Standing { rack, duty: duties[random.random_range(0..duties.len())] });
        }
        (81..84, _) => {
            let quota = |node: usize| vec![BalanceQuota { datanode_uuid: node.to_string(), bytes: 1000 }];
            let (sources, targets) = (quota(node), quota(random.random_range(0..DATANODES)));
            let request = BalanceRequest { round: random.random(), sources, targets, ..Default::default() };
            world.blocks().serve_balancer(&request, now);
        }
        _ => world.tick(),
    }
}

/// Damage that nobody has heard of yet can defeat any policy, so it happens only at rest.
fn damage(world: &mut World, block: Block, node: usize) {
    world.settle();
    if world.holders(block.id).len() > 1 && world.datanodes[node].holds(block) {
        world.datanodes[node].set(block, ReplicaStatus::Corrupt);
        world.settle();
    }
}

fn deliver_some(world: &mut World, random: &mut SmallRng) {
    for _ in 0..random.random_range(0..120) {
        let (node, namenode) = (random.random_range(0..DATANODES), random.random_range(0..2));
        match random.random_range(0..20) {
            0 => _ = world.connect(node, namenode),
            1..3 => _ = world.work(namenode),
            3 => world.tail(1),
            4..9 => _ = world.step_down(node, namenode),
            _ => _ = world.step_up(node, namenode),
        }
    }
}

fn check_converged(world: &World) {
    let (mut blocks, mut replicas, mut single, mut double) = (0, 0, 0, 0);
    for info in world.catalog().blocks() {
        let (holders, (mut located, corrupt)) = (world.holders(info.block.id), world.locate(info.block.id));
        located.sort();
        assert_eq!(holders.len(), usize::from(info.replication), "{info:?}");
        assert_eq!((located, corrupt), (holders, false), "{info:?}");
        blocks += 1;
        single += u64::from(info.replication == 1);
        double += u64::from(info.replication == 2);
        replicas += usize::from(info.replication);
    }
    assert_eq!(world.datanodes.iter().map(|node| node.replicas.len()).sum::<usize>(), replicas);
    let healthy = Tally {
        complete: blocks,
        readable: blocks,
        safe: blocks,
        replicated: blocks,
        with_corrupt_replica: 0,
        single,
        double,
        last: 0,
    };
    for namenode in &world.namenodes {
        let registry = &namenode.blocks.registry;
        assert_eq!(namenode.blocks.tally, healthy);
        assert!(namenode.blocks.balance.moves.is_empty() && namenode.blocks.deadlines.is_empty());
        assert!(!namenode.blocks.has_work() && namenode.blocks.early.is_empty());
        for node in &world.datanodes {
            let known = &registry[registry.find(&node.address.uuid).unwrap()];
            let digests: Vec<_> = known.disks.iter().map(|&disk| (&registry[disk].digest).into()).collect();
            assert!(node.digests().disks == digests);
            assert_eq!(
                known.disks.iter().map(|&disk| registry[disk].replicas).sum::<u64>(),
                node.replicas.len() as u64
            );
            assert_eq!((known.copies, known.doomed.len()), (0, 0));
        }
    }
}
