//! Answers "is my data safe?" from what the NameNodes say. What cannot be known is never called safe.

use serde::Serialize;
use staddle_journalnode::JournalReport;
use staddle_proto::hadoop::datanode_info_proto::AdminState;

use super::cluster::Member;
use super::datanodes::needed;
use super::vitals::Vitals;

/// A standby applies this many in well under a second.
const MAX_EDITS_BEHIND: u64 = 500_000;
const MIN_FREE_PERCENT: u64 = 5;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Safe,
    Attention,
    ReadOnly,
    AtRisk,
    Unknown,
    Outage,
    Missing,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    answer: Answer,
    topic: &'static str,
    text: String,
    /// Commands are between backquotes.
    advice: &'static str,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    answer: Answer,
    /// Worst first.
    findings: Vec<Finding>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

/// Of those that call themselves the active, the one with the highest epoch.
pub fn active(members: &[Member]) -> Option<(&Member, &Vitals)> {
    answering(members).filter(|(_, vitals)| vitals.epoch.is_some()).max_by_key(|(_, vitals)| vitals.epoch)
}

fn answering(members: &[Member]) -> impl Iterator<Item = (&Member, &Vitals)> {
    members.iter().filter_map(|member| Some((member, member.sighting.vitals.as_ref()?)))
}

pub fn judge(members: &[Member]) -> Verdict {
    let (mut found, active) = (Findings::default(), active(members));
    // One that does not answer may be serving.
    let is_anyone_silent = members.iter().any(|member| member.sighting.vitals.is_none());
    let no_service = if is_anyone_silent { Answer::Unknown } else { Answer::Outage };
    match active {
        Some((member, vitals)) => {
            found.review_service(&member.id, vitals, no_service);
            found.review_data(vitals);
        }
        None => {
            let text = if is_anyone_silent {
                "No NameNode that answers is active."
            } else {
                "No NameNode is active."
            };
            let is_starting = answering(members).all(|(_, vitals)| vitals.is_starting());
            let advice = "Only an active knows the state of the blocks. `staddle haadmin -getAllServiceState` shows the roles.";
            found.add(if is_starting { Answer::Unknown } else { no_service }, "service", text.into(), advice);
        }
    }
    let source = active.or_else(|| answering(members).find(|(member, _)| member.is_own));
    if let Some((_, vitals)) = source {
        found.review_journal(
            vitals.journal.as_ref(),
            if vitals.has_lease { Answer::Attention } else { no_service },
        );
    }
    members.iter().for_each(|member| found.review_namenode(member));
    if members.len() == 1 {
        let advice = "Nothing is lost if it fails, but nothing is served until it is back.";
        found.add(Answer::Safe, "namenodes", "There is only one NameNode.".into(), advice);
    }
    let Findings(mut findings) = found;
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.answer));
    Verdict { answer: findings.first().map_or(Answer::Safe, |finding| finding.answer), findings }
}

impl Findings {
    fn add(&mut self, answer: Answer, topic: &'static str, text: String, advice: &'static str) {
        self.0.push(Finding { answer, topic, text, advice });
    }

    fn review_service(&mut self, id: &str, active: &Vitals, no_service: Answer) {
        if !active.has_lease {
            let text = format!("{id} cannot confirm with the JournalNodes that it is still the active.");
            let advice =
                "It answers nothing until it can. Every change that it acknowledged is on their disks.";
            self.add(no_service, "service", text, advice);
        } else if let Some(refusal) = &active.refusal {
            self.add(Answer::ReadOnly, "service", format!("{id} refuses changes: {refusal}."), "");
        }
        if active.safe_mode.as_ref().is_some_and(|mode| mode.manual) {
            let advice =
                "No block is copied or deleted meanwhile. `staddle dfsadmin -safemode leave` ends it.";
            self.add(Answer::ReadOnly, "safe_mode", "An operator has turned safe mode on.".into(), advice);
        }
        if let Some(reason) = &active.start_obstacle {
            self.add(Answer::Unknown, "safe_mode", format!("{id} is in safe mode, {reason}."), "");
        }
    }

    fn review_data(&mut self, active: &Vitals) {
        self.review_datanodes(active);
        // Until the DataNodes have reported, every block looks lost.
        if active.start_obstacle.is_some() {
            return;
        }
        let stats = &active.stats;
        let find = "`staddle fsck /` names the files.";
        let lost = "Bring back the DataNodes that held them. `staddle fsck / -list-corruptfileblocks` names the files.";
        let copied = "They are copied as soon as a DataNode can take them. `staddle fsck /` names the files.";
        let short = active.short_blocks.saturating_sub(stats.endangered_blocks);
        for (answer, topic, count, what, advice) in [
            (Answer::Missing, "missing", stats.missing_blocks, "no good replica", lost),
            (Answer::AtRisk, "endangered", stats.endangered_blocks, "at most one replica in service", copied),
            (Answer::Attention, "short", short, "fewer replicas than asked for", copied),
            (Answer::Attention, "corrupt", stats.corrupt_blocks, "a damaged replica", find),
            (Answer::Attention, "misplaced", stats.misplaced_blocks, "all replicas on one rack", copied),
        ] {
            if count > 0 {
                self.add(
                    answer,
                    topic,
                    format!("{} {what}.", counted(count, "block has", "blocks have")),
                    advice,
                );
            }
        }
        if stats.blocks_in_future > 0 {
            let count = counted(stats.blocks_in_future, "replica is", "replicas are");
            let advice = "If it was restored from a backup, later files are gone. The replicas are kept.";
            self.add(Answer::Unknown, "future", format!("{count} newer than the namespace."), advice);
        }
        if stats.remaining < stats.capacity / 100 * MIN_FREE_PERCENT {
            let text = format!("Less than {MIN_FREE_PERCENT}% of the DataNodes' space is free.");
            self.add(Answer::Attention, "space", text, "Writes and repairs need room.");
        }
        if active.default_replication == 1 {
            let advice = "The loss of one disk loses data. `dfs.replication` sets the number.";
            self.add(Answer::Safe, "replication", "New files get only one replica.".into(), advice);
        }
    }

    fn review_datanodes(&mut self, active: &Vitals) {
        let counts = &active.datanodes;
        let (heard, silent, dead) = (needed(counts.heard), needed(counts.silent), needed(counts.dead));
        let resting = [counts.silent, counts.dead].map(|it| it[AdminState::InMaintenance as usize]);
        let resting: u64 = resting.iter().sum();
        if resting > 0 {
            let text = format!("{} off for maintenance.", counted(resting, "DataNode is", "DataNodes are"));
            self.add(Answer::Attention, "maintenance", text, "Some blocks have fewer replicas within reach.");
        }
        if silent > 0 {
            // The counts of blocks do not show it until they are declared dead.
            let replicas = (heard + silent).min(active.fewest_replicas.saturating_sub(resting).max(1));
            let (answer, advice) = match replicas.saturating_sub(silent) {
                0 if active.blocks > 0 => (Answer::Unknown, "Some blocks may have no replica within reach."),
                1 if active.blocks > 0 => {
                    (Answer::AtRisk, "Some blocks may have only one replica within reach.")
                }
                _ => (
                    Answer::Attention,
                    "A silent DataNode's replicas still count, until it is declared dead.",
                ),
            };
            self.add(
                answer,
                "silent",
                format!("{} silent.", counted(silent, "DataNode is", "DataNodes are")),
                advice,
            );
        }
        if dead > 0 {
            let advice =
                "Start what is down, or list it in the `dfs.hosts.exclude` file if it is gone for good.";
            self.add(
                Answer::Attention,
                "dead",
                format!("{} dead.", counted(dead, "DataNode is", "DataNodes are")),
                advice,
            );
        }
        if heard == 0 {
            self.add(Answer::ReadOnly, "datanodes", "No DataNode can take a block.".into(), "");
        }
    }

    fn review_journal(&mut self, journal: Option<&JournalReport>, without_majority: Answer) {
        let Some(JournalReport { members, sound, has_majority, .. }) = journal else {
            return self.add(
                Answer::Unknown,
                "journal",
                "The JournalNodes have not been heard from yet.".into(),
                "",
            );
        };
        let text = format!(
            "Only {sound} of {members} JournalNodes {} healthy.",
            if *sound == 1 { "is" } else { "are" }
        );
        if !has_majority {
            self.add(
                without_majority,
                "journal",
                text,
                "Nothing is served without a majority. Start the others.",
            );
        } else if sound < members {
            let advice =
                if *sound <= members / 2 + 1 { "The loss of one more stops the cluster." } else { "" };
            self.add(Answer::Attention, "journal", text, advice);
        } else if *members == 1 {
            let advice = "The loss of its disk loses the latest changes.";
            self.add(Answer::Safe, "journal", "There is only one JournalNode.".into(), advice);
        }
    }

    fn review_namenode(&mut self, Member { id, sighting, .. }: &Member) {
        let mut add = |text, advice| self.add(Answer::Attention, "namenodes", text, advice);
        let Some(vitals) = &sighting.vitals else {
            return add(format!("{id} does not answer."), "It cannot take over until it is back.");
        };
        if vitals.is_starting() {
            return add(format!("{id} is starting: {}.", vitals.detail.as_deref().unwrap_or_default()), "");
        }
        if vitals.is_unwatched && vitals.state != "observer" {
            add(
                format!("No ZKFC is watching {id}."),
                "It takes no part in automatic failover. Start its ZKFC.",
            );
        }
        if vitals.epoch.is_none() && vitals.start_obstacle.is_some() {
            add(
                format!("{id} is waiting for DataNodes to report."),
                "If it took over now, it would be in safe mode.",
            );
        }
        if vitals.epoch.is_none() && vitals.journal.as_ref().is_some_and(|journal| !journal.has_majority) {
            add(format!("{id} reaches no majority of the JournalNodes."), "");
        }
        if vitals.behind > MAX_EDITS_BEHIND {
            add(
                format!("{id} is {} behind.", counted(vitals.behind, "edit", "edits")),
                "A failover would wait for them.",
            );
        }
        if let Some(fault) = &vitals.disk_fault {
            add(format!("On {id}, {fault}."), "");
        }
        if let Some(failure) = &vitals.checkpoint_failure {
            add(format!("A checkpoint failed on {id}: {failure}."), "The journal grows until one succeeds.");
        }
    }
}

fn counted(count: u64, one: &str, many: &str) -> String {
    let mut digits = count.to_string();
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    format!("{digits} {}", if count == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use super::super::cluster::Sighting;
    use super::*;
    use crate::blocks::SafeMode;

    /// The answer and its first topic, after `change` to a sound active and its standby.
    fn after(change: impl FnOnce(&mut Vitals, &mut Option<Vitals>)) -> (Answer, &'static str) {
        let journal = JournalReport { members: 3, sound: 3, has_majority: true, ..Default::default() };
        let mut standby =
            Vitals { journal: Some(journal), fewest_replicas: 3, blocks: 9, ..Default::default() };
        standby.datanodes.heard[0] = 3;
        let (mut active, mut standby) =
            (Vitals { epoch: Some(2), has_lease: true, ..standby.clone() }, Some(standby));
        change(&mut active, &mut standby);
        let members = [(Some(active), true), (standby, false)].map(|(vitals, is_own)| {
            let (id, rpc, http) = Default::default();
            Member { id, rpc, http, is_own, sighting: Sighting { vitals, ..Default::default() } }
        });
        let verdict = judge(&members);
        (verdict.answer, verdict.findings.first().map_or("", |finding| finding.topic))
    }

    #[test]
    fn the_worst_finding_is_the_answer() {
        assert_eq!(after(|_, _| {}), (Answer::Safe, ""));
        assert_eq!(after(|_, standby| *standby = None), (Answer::Attention, "namenodes"));
        assert_eq!(after(|active, _| active.short_blocks = 1), (Answer::Attention, "short"));
        assert_eq!(after(|active, _| active.stats.endangered_blocks = 1), (Answer::AtRisk, "endangered"));
        assert_eq!(after(|active, _| active.refusal = Some("full".into())), (Answer::ReadOnly, "service"));
        let all_wrong = |active: &mut Vitals, standby: &mut Option<Vitals>| {
            (active.stats.missing_blocks, active.has_lease, *standby) = (1, false, None);
        };
        assert_eq!(after(all_wrong), (Answer::Missing, "missing"));
    }

    #[test]
    fn what_cannot_be_known_is_neither_safe_nor_lost() {
        for (silent, answer) in [(1, Answer::Attention), (2, Answer::AtRisk), (3, Answer::Unknown)] {
            let found = after(|it, _| (it.datanodes.heard[0], it.datanodes.silent[0]) = (3 - silent, silent));
            assert_eq!(found, (answer, "silent"));
        }
        let one_silent =
            |it: &mut Vitals, _: &mut Option<Vitals>| (it.fewest_replicas, it.datanodes.silent[0]) = (1, 1);
        assert_eq!(after(one_silent), (Answer::Unknown, "silent"));
        assert_eq!(after(|it, _| it.datanodes.dead[4] = 2), (Answer::Attention, "maintenance"));
        assert_eq!(after(|it, _| it.stats.blocks_in_future = 1), (Answer::Unknown, "future"));
        for (obstacle, expected) in
            [(Some(String::new()), (Answer::Unknown, "safe_mode")), (None, (Answer::Missing, "missing"))]
        {
            let mode = Some(SafeMode { manual: true, reason: String::new() });
            let found = after(|it, _| {
                (it.safe_mode, it.start_obstacle, it.stats.missing_blocks) = (mode, obstacle, 9)
            });
            assert_eq!(found, expected);
        }
        assert_eq!(after(|active, _| active.epoch = None), (Answer::Outage, "service"));
        assert_eq!(
            after(|active, standby| (active.epoch, *standby) = (None, None)),
            (Answer::Unknown, "service")
        );
    }

    #[test]
    fn a_deposed_active_gives_way_to_the_higher_epoch() {
        let deposed = |active: &mut Vitals, standby: &mut Option<Vitals>| {
            *standby = Some(Vitals { epoch: Some(3), ..active.clone() });
            (active.has_lease, active.stats.missing_blocks) = (false, 9);
        };
        assert_eq!(after(deposed), (Answer::Safe, ""));
    }

    #[test]
    fn counts_are_grouped() {
        let texts = [1, 999, 1_000, 1_234_567].map(|count| counted(count, "is", "are"));
        assert_eq!(texts, ["1 is", "999 are", "1,000 are", "1,234,567 are"]);
    }
}
