//! A NameNode's `/metrics`. No label grows with the cluster's files or DataNodes.

use staddle_monitor::Metrics;

use super::calls::{Calls, METHODS};
use super::datanodes::DUTIES;
use super::vitals::Vitals;

const STATES: [&str; 4] = ["starting", "standby", "observer", "active"];

/// A checkpoint or backup node is not a member: it serves no calls, and hears from no DataNode.
pub fn write(vitals: &Vitals, is_member: bool, out: &mut Metrics) {
    gauges(
        out,
        [
            ("txid", "The last edit applied.", vitals.txid),
            ("lag_edits", "Committed edits that a follower has yet to apply.", vitals.behind),
            ("files_and_directories", "With deleted ones that snapshots hold.", vitals.inodes as u64),
            ("blocks", "Blocks of all files.", vitals.blocks as u64),
            ("open_files", "Files being written.", vitals.open_files as u64),
            ("snapshots", "Snapshots of all directories.", vitals.snapshots as u64),
            (
                "disk_failed",
                "Whether its directory is full or has failed.",
                vitals.disk_fault.is_some().into(),
            ),
            (
                "checkpoint_failing",
                "Whether its last try at a checkpoint failed.",
                vitals.checkpoint_failure.is_some().into(),
            ),
        ],
    );
    if let Some(checkpoint) = vitals.checkpoint {
        gauges(
            out,
            [
                (
                    "checkpoint_timestamp_seconds",
                    "When it wrote or fetched its newest image.",
                    checkpoint.at_millis / 1_000,
                ),
                ("checkpoint_size_bytes", "The size of that image.", checkpoint.bytes),
                (
                    "edits_since_checkpoint",
                    "Edits that are not in that image.",
                    vitals.edits_since_checkpoint(),
                ),
            ],
        );
    }
    write_journal(vitals, out);
    if is_member {
        write_role(vitals, out);
        write_blocks(vitals, out);
        write_calls(out);
    }
}

fn gauges<const N: usize>(out: &mut Metrics, gauges: [(&str, &str, u64); N]) {
    for (name, help, value) in gauges {
        out.gauge(&format!("staddle_namenode_{name}"), help, value);
    }
}

fn write_role(vitals: &Vitals, out: &mut Metrics) {
    out.gauges(
        "staddle_namenode_state",
        "1 for its present role.",
        "state",
        STATES.map(|it| (it, it == vitals.state)),
    );
    let is_manual = vitals.safe_mode.as_ref().is_some_and(|mode| mode.manual);
    let reasons = [("manual", is_manual), ("starting", vitals.start_obstacle.is_some())];
    out.gauges(
        "staddle_namenode_safe_mode",
        "Whether it is in safe mode for this reason.",
        "reason",
        reasons,
    );
    let is_writable = vitals.has_lease && vitals.refusal.is_none() && vitals.safe_mode.is_none();
    let epoch = vitals.terms.last().map_or(0, |term| term.accession.epoch);
    gauges(
        out,
        [
            ("serving", "Whether it is the active, and holds its lease.", vitals.has_lease.into()),
            ("writable", "Whether it accepts changes.", is_writable.into()),
            ("epoch", "The epoch of the last active that it knows of.", epoch),
            (
                "unwatched",
                "Whether failover is automatic, and no ZKFC checks it.",
                vitals.is_unwatched.into(),
            ),
        ],
    );
    out.counter(
        "staddle_namenode_activations_total",
        "How often it has become the active.",
        vitals.accessions,
    );
}

fn write_journal(vitals: &Vitals, out: &mut Metrics) {
    let Some(journal) = &vitals.journal else { return };
    gauges(
        out,
        [
            ("journal_members", "JournalNodes that are members.", journal.members as u64),
            ("journal_sound_members", "Members that answer, with an intact log.", journal.sound as u64),
            ("journal_majority", "Whether a majority of the members answers.", journal.has_majority.into()),
        ],
    );
    let sound = journal.nodes.iter().map(|node| (&node.address, node.trouble.is_none()));
    out.gauges(
        "staddle_namenode_journalnode_sound",
        "Whether it answers as an intact member.",
        "journalnode",
        sound,
    );
    let lags = journal.nodes.iter().filter_map(|node| Some((&node.address, node.lag?)));
    out.gauges(
        "staddle_namenode_journalnode_lag_records",
        "Committed records that it lacks.",
        "journalnode",
        lags,
    );
}

fn write_blocks(Vitals { stats, datanodes, short_blocks, .. }: &Vitals, out: &mut Metrics) {
    gauges(
        out,
        [
            ("capacity_bytes", "The size of the live DataNodes' disks.", stats.capacity),
            ("used_bytes", "The length of all replicas on them.", stats.used),
            ("remaining_bytes", "Their room for new replicas.", stats.remaining),
            ("missing_blocks", "Blocks with no good replica.", stats.missing_blocks),
            (
                "endangered_blocks",
                "Blocks that are down to one replica, or none in service.",
                stats.endangered_blocks,
            ),
            ("under_replicated_blocks", "Blocks with fewer good replicas than asked for.", *short_blocks),
            ("corrupt_blocks", "Blocks with a damaged replica.", stats.corrupt_blocks),
            ("misplaced_blocks", "Blocks waiting for a copy on a second rack.", stats.misplaced_blocks),
            ("copying_blocks", "Blocks being copied for repair.", datanodes.copies),
            ("pending_deletions", "Replicas waiting to be deleted.", stats.pending_deletion_blocks),
            ("future_replicas", "Replicas whose id or stamp it has not issued.", stats.blocks_in_future),
        ],
    );
    let name = "staddle_namenode_datanodes";
    out.family(name, "gauge", "DataNodes, by whether they are heard from and by their duty.");
    for (contact, by_duty) in
        [("heard", datanodes.heard), ("silent", datanodes.silent), ("dead", datanodes.dead)]
    {
        for (duty, count) in DUTIES.into_iter().zip(by_duty) {
            out.sample(name, &[("contact", contact), ("duty", duty)], count);
        }
    }
}

fn write_calls(out: &mut Metrics) {
    let (calls, name) = (Calls::read(), "staddle_namenode_calls_total");
    out.family(name, "counter", "Clients' calls, over RPC and WebHDFS.");
    for (method, tally) in METHODS.iter().zip(&calls.by_method) {
        out.sample(name, &[("method", *method)], tally.count);
    }
    out.counter("staddle_namenode_call_exceptions_total", "Calls that ended in an exception.", calls.failed);
    gauges(
        out,
        [
            ("calls_in_progress", "Calls that are waiting, mostly for the journal.", calls.in_progress),
            ("connections", "Open Hadoop RPC connections.", staddle_rpc::open_connections() as u64),
        ],
    );
    let name = "staddle_namenode_call_duration_seconds";
    out.family(name, "histogram", "From a call's start until its answer is ready, estimated from a sample.");
    out.buckets(name, &[("kind", "read")], &calls.reads().latency);
    out.buckets(name, &[("kind", "change")], &calls.changes().latency);
}
