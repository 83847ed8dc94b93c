//! What a cluster must return to once the faults have stopped.

use staddle_disk::Disk;
use staddle_namenode::ha::Phase;
use staddle_proto::peer::JournalState;

use super::{cluster::Cluster, rule};

const IMAGES_KEPT: usize = 2;
/// What was set aside is the operator's to remove.
const OTHER_FILES: [&str; 3] = ["manifest_", "spare", "unused_"];

impl Cluster {
    /// The error names a rule, and what it still waits for.
    pub fn check_mended(&self) -> Result<(), (&'static str, &'static str)> {
        let committed = self.oracle.borrow().committed();
        // An active does not apply the journal's own records.
        let last_edit = self.oracle.borrow().last_edit();
        let is_level = self.namenodes().all(|node| node.process.is_alive() && node.applied() >= last_edit);
        let checks = [
            (
                self.namenodes().filter(|node| node.is_active()).count() == 1,
                "there is not exactly one active",
            ),
            (
                self.namenodes().all(|node| !matches!(*node.phase.borrow(), Phase::Starting(_))),
                "a NameNode is starting",
            ),
            (is_level, "a NameNode is behind"),
        ];
        first_failure(checks).and_then(|()| self.check_whole()).map_err(|lack| (rule::RECOVERY, lack))?;
        if self.states().iter().any(|state| state.committed < committed.0) {
            return Err((rule::RECOVERY, "a JournalNode is behind"));
        }
        self.check_bounded().map_err(|lack| (rule::BOUNDED, lack))
    }

    /// Whether any one JournalNode could be lost.
    pub fn check_whole(&self) -> Result<(), &'static str> {
        let states = self.states();
        let knows_all = |state: &JournalState| {
            let lists =
                |other: &JournalState| state.members.iter().any(|member| member.id == other.member_id);
            state.members.len() == states.len() && states.iter().all(lists)
        };
        let has_image =
            |state: &JournalState| state.images.last() >= Some(&state.base.unwrap_or_default().txid);
        first_failure([
            (states.len() == self.journal_size.get(), "a JournalNode is down"),
            (
                self.name_hosts.iter().all(|host| host.listed.get() == states.len()),
                "the lists of nodes differ",
            ),
            (states.iter().all(knows_all), "the members are not the nodes"),
            (
                states.iter().all(|state| state.lost_through.or(state.doubt_through).is_none()),
                "a log has not been refilled",
            ),
            (self.journal_hosts().iter().all(|host| !host.unchecked.get()), "damage has not been noticed"),
            (states.iter().all(has_image), "a JournalNode has no image for its log"),
            (self.journalnodes().all(|node| node.images_are_intact()), "an image is damaged"),
        ])
    }

    /// Each node holds a recent image, one before it, and the segments since.
    fn check_bounded(&self) -> Result<(), &'static str> {
        for (host, JournalState { images, committed, .. }) in self.journal_hosts().iter().zip(self.states()) {
            let files = host.disk.borrow().list().expect("listing cannot fail");
            let first_txid =
                |name: &String| name.strip_prefix("edits_")?.split('-').next()?.parse::<u64>().ok();
            let segments: Vec<_> = files.iter().filter_map(first_txid).collect();
            let others =
                files.iter().filter(|name| OTHER_FILES.iter().any(|it| name.starts_with(it))).count();
            first_failure([
                (committed < images[images.len() - 1] + self.checkpoint_edits, "a checkpoint is overdue"),
                (images.len() <= IMAGES_KEPT, "old images are kept"),
                (segments.iter().filter(|&&first| first <= images[0]).count() <= 1, "old segments are kept"),
                (files.len() == others + images.len() + segments.len(), "a stray file is kept"),
            ])?;
        }
        Ok(())
    }

    fn states(&self) -> Vec<JournalState> {
        self.journalnodes().filter_map(|node| node.state()).collect()
    }

    pub fn describe(&self) -> String {
        let journalnodes =
            self.journalnodes().map(|node| format!("\n{}: {}", node.process.name(), node.describe()));
        let namenodes = self.name_hosts.iter().map(|host| {
            let (node, zkfc) = (host.namenode.get(), host.zkfc.get());
            let images: Vec<_> = host.images.borrow().keys().map(|txid| txid.0).collect();
            format!(
                "\n{}: {:?} at {}, images {images:?}; {}",
                host.name,
                node.phase.borrow(),
                node.applied(),
                zkfc.describe()
            )
        });
        journalnodes.chain(namenodes).collect()
    }
}

fn first_failure<const COUNT: usize>(checks: [(bool, &'static str); COUNT]) -> Result<(), &'static str> {
    checks.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, lack)| Err(lack))
}
