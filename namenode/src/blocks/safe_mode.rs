//! Safe mode: no change to the namespace, and no replica copied or deleted.
//!
//! A NameNode starts in it, and leaves as soon as DataNodes have reported its blocks. It does not
//! return by itself, so that losing a DataNode never stops writes.

use std::time::Duration;

use super::manager::BlockManager;
use super::registry::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct SafeMode {
    /// An operator turned it on, so it will not end by itself.
    pub manual: bool,
    pub reason: String,
}

impl BlockManager {
    pub fn safe_mode(&self) -> Option<SafeMode> {
        let reason = if self.manual_safe_mode {
            "an operator turned it on; `hdfs dfsadmin -safemode leave` turns it off".into()
        } else if self.starting {
            self.awaited_at_start()?
        } else {
            return None;
        };
        Some(SafeMode { manual: self.manual_safe_mode, reason })
    }

    /// What the start still waits for, whether or not an operator has turned safe mode on as well.
    pub fn start_obstacle(&self) -> Option<String> {
        self.starting.then(|| self.awaited_at_start()).flatten()
    }

    /// Turning it off also ends start-up safe mode, whatever that was waiting for.
    pub fn set_manual_safe_mode(&mut self, on: bool) {
        self.manual_safe_mode = on;
        if !on {
            self.finish_starting();
        }
    }

    pub(super) fn in_safe_mode(&self) -> bool {
        self.starting || self.manual_safe_mode
    }

    /// Whether DataNodes that were up before this NameNode may still be about to register.
    pub(super) fn is_newly_started(&self, now: Duration) -> bool {
        self.starting || now < self.started_at + self.settings.safe_mode_extension
    }

    /// Whether a DataNode that is being heard from has yet to finish its first report.
    fn awaits_reports(&self, now: Duration) -> bool {
        let is_heard = |&id: &NodeId| self.is_responsive(&self.registry[id], now);
        self.registry.topology.totals.reporting.iter().any(is_heard)
    }

    pub(super) fn review_safe_mode(&mut self) {
        let is_near = self.registry.topology.totals.reported > 0
            && (self.threshold().floor()..self.threshold()).contains(&(self.tally.safe as f64));
        self.nearly_safe_since = is_near.then(|| self.nearly_safe_since.unwrap_or(self.now));
        // A standby's catalog may be small only because it has not replayed the journal yet.
        let caught_up = || self.early.is_empty() && self.registry.topology.totals.reported > 0;
        if self.starting && (self.epoch.is_some() || caught_up()) && self.awaited_at_start().is_none() {
            self.finish_starting();
        }
        if self.tally.replicated == self.tally.complete && !self.starting || !self.is_newly_started(self.now)
        {
            self.awaits_latecomers = false;
        }
    }

    fn finish_starting(&mut self) {
        if self.starting {
            (self.starting, self.started_at) = (false, self.now);
            self.rescan();
        }
        // Their deletions were held back.
        self.registry.links_mut().for_each(|link| link.wake());
    }

    fn threshold(&self) -> f64 {
        self.tally.complete as f64 * self.settings.safe_mode_threshold
    }

    /// What start-up safe mode still waits for.
    fn awaited_at_start(&self) -> Option<String> {
        let (safe, complete) = (self.tally.safe, self.tally.complete);
        // Hadoop rounds down, so one lost block never keeps a small cluster read-only. But that block
        // may be much of such a cluster, so its DataNode first gets the extension to come.
        let has_waited =
            self.nearly_safe_since.is_some_and(|since| self.now >= since + self.settings.safe_mode_extension);
        let needed = if has_waited { self.threshold().floor() } else { self.threshold().ceil() } as u64;
        let (live, needed_nodes) = (self.live_datanodes(), self.settings.safe_mode_min_datanodes);
        if safe < needed {
            Some(format!(
                "waiting for DataNodes to report blocks: {safe} of {complete} are reported and {needed} are needed, \
                 with {live} DataNodes live; if the rest are lost, `hdfs dfsadmin -safemode leave` ends the wait"
            ))
        } else if live < needed_nodes {
            Some(format!(
                "waiting for {needed_nodes} DataNodes (dfs.namenode.safemode.min.datanodes): {live} are live"
            ))
        } else if safe < complete && needed > 0 && self.awaits_reports(self.now) {
            let reporting = self.registry.topology.totals.reporting.len();
            Some(format!("waiting for {reporting} DataNodes to finish their reports"))
        } else {
            None
        }
    }
}
