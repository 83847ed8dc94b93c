//! Words fsck's findings as Hadoop does, since scripts read them.

use super::fsck_check::Flags;
use super::fsck_findings::{BlockFinding, FileFinding, GoodReplicas, Health, ReplicaFinding, ReplicaState};

pub fn file(file: &FileFinding, flags: &Flags, pool: &str) -> String {
    let FileFinding { path, length, replication, block_count, blocks, .. } = file;
    if file.is_directory {
        return format!("{path} <dir>\n");
    }
    if flags.list_corrupt {
        return blocks.iter().map(|block| format!("blk_{}\t{path}\n", block.id)).collect();
    }
    let mut faults: Vec<_> = blocks.iter().flat_map(|block| faults(block, pool)).collect();
    for (word, health) in [("MISSING", Health::Missing), ("CORRUPT", Health::Corrupt)] {
        let lengths: Vec<_> = blocks.iter().filter(|it| it.health == health).map(|it| it.length).collect();
        let (count, bytes) = (lengths.len(), lengths.iter().sum::<u64>());
        faults.extend((count > 0).then(|| format!(" {word} {count} blocks of total size {bytes} B.\n")));
    }
    if !file.is_open && !flags.files {
        return faults.iter().map(|fault| format!("{path}:{fault}")).collect();
    }
    let open = if file.is_open { ", OPENFORWRITE" } else { "" };
    let mut text = format!(
        "{path} {length} bytes, replicated: replication={replication}, {block_count} block(s){open}: "
    );
    text += &if faults.is_empty() { " OK\n".into() } else { faults.concat() };
    if flags.lists_blocks() {
        text.extend(blocks.iter().map(|block| listing(block, flags, pool)));
        text += "\n";
    }
    text
}

fn name(block: &BlockFinding, pool: &str) -> String {
    format!("{pool}:blk_{}_{}", block.id, block.stamp)
}

fn faults(block: &BlockFinding, pool: &str) -> impl Iterator<Item = String> {
    let GoodReplicas { live, decommissioned, decommissioning, .. } = block.good_replicas;
    let shortage = match block.health {
        Health::Corrupt => Some(format!(" CORRUPT blockpool {pool} block blk_{}\n", block.id)),
        Health::UnderReplicated => Some(format!(
            "  Under replicated {}. Target Replicas is {} but found {live} live replica(s), \
             {decommissioned} decommissioned replica(s), {decommissioning} decommissioning replica(s).\n",
            name(block, pool),
            block.expected_replicas
        )),
        _ => None,
    };
    shortage.into_iter().chain((block.racks_lacking > 0).then(|| {
        format!(
            "  Replica placement policy is violated for {}. Block should be additionally replicated on {} more rack(s).\n",
            name(block, pool),
            block.racks_lacking
        )
    }))
}

fn listing(block: &BlockFinding, flags: &Flags, pool: &str) -> String {
    let line = format!("{}. {} len={}", block.index, name(block, pool), block.length);
    let line = match block.health {
        Health::Missing => format!("{line} MISSING!"),
        Health::UnderConstruction => {
            format!("\nUnder Construction Block:\n{line} Expected_repl={}", block.expected_replicas)
        }
        _ => format!("{line} Live_repl={}", block.good_replicas.live),
    };
    let place = |ReplicaFinding { address, rack, storage_id, storage_type, state, .. }: &ReplicaFinding| {
        let detail = if flags.replica_details { format!("({})", label(*state)) } else { String::new() };
        match flags.racks {
            true => format!("{rack}/{address}{detail}"),
            false => format!("DatanodeInfoWithStorage[{address},{storage_id},{storage_type}]{detail}"),
        }
    };
    let places: Vec<_> = block.replicas.iter().map(place).collect();
    if places.is_empty() { line + "\n" } else { format!("{line}  [{}]\n", places.join(", ")) }
}

fn label(state: ReplicaState) -> &'static str {
    match state {
        ReplicaState::Live => "LIVE",
        ReplicaState::Corrupt => "CORRUPT",
        ReplicaState::Excess => "EXCESS",
        ReplicaState::Decommissioned => "DECOMMISSIONED",
        ReplicaState::Decommissioning => "DECOMMISSIONING",
        ReplicaState::EnteringMaintenance => "ENTERING MAINTENANCE",
        ReplicaState::InMaintenance => "IN MAINTENANCE",
        ReplicaState::Stale => "STALE",
    }
}

/// For `-blockId`. Hadoop's exit code follows the last replica's line, so the good ones come first.
pub fn one_block(asked: &str, path: &str, block: &BlockFinding, flags: &Flags) -> String {
    let good = block.good_replicas;
    let count = |state| block.replicas.iter().filter(|replica| replica.state == state).count() as u64;
    let mut text = format!("\nBlock Id: {asked}\nBlock belongs to: {path}\n");
    for (kind, count, is_shown) in [
        ("Expected", block.expected_replicas, true),
        ("live", good.live, true),
        ("excess", count(ReplicaState::Excess), true),
        ("stale", count(ReplicaState::Stale), true),
        ("decommissioned", good.decommissioned, true),
        ("decommissioning", good.decommissioning, true),
        ("entering maintenance", good.entering_maintenance, flags.maintenance),
        ("in maintenance", good.in_maintenance, flags.maintenance),
        ("corrupted", count(ReplicaState::Corrupt), true),
    ] {
        text.extend(is_shown.then(|| format!("No. of {kind} Replica: {count}\n")));
    }
    let mut replicas: Vec<_> = block.replicas.iter().collect();
    replicas
        .sort_by_key(|replica| (replica.state == ReplicaState::Corrupt, replica.state != ReplicaState::Live));
    for ReplicaFinding { host_name, rack, state, .. } in replicas {
        let state = if *state == ReplicaState::Live { "HEALTHY" } else { label(*state) };
        text += &format!("Block replica on datanode/rack: {host_name}{rack} is {state}\n");
    }
    if block.health == Health::Missing {
        text += &format!("Block {asked} has no replica, and is CORRUPT\n");
    }
    text
}
