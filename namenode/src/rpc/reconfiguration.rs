//! ReconfigurationProtocol, and the refresh protocols that have nothing to refresh here. Each NameNode has its own
//! settings, so a standby answers too.

use staddle_config::{BlockSettings, Config, Reconfiguration};
use staddle_rpc::{CallError, protocol};

use super::absent::unsupported;
use super::{Exchange, Reply, empty, reply};
use crate::ops::Failure;

/// The block manager reads each of these whenever it needs it, and keeps nothing that rests on one.
const KEYS: &[&str] = &[
    "dfs.blockreport.intervalMsec",
    "dfs.heartbeat.interval",
    "dfs.namenode.heartbeat.recheck-interval",
    "dfs.namenode.reconstruction.pending.timeout-sec",
    "dfs.namenode.redundancy.considerLoad",
    "dfs.namenode.redundancy.considerLoad.factor",
    "dfs.namenode.replication.max-streams",
    "dfs.namenode.replication.max-streams-hard-limit",
    "dfs.namenode.safemode.min.datanodes",
    "dfs.namenode.safemode.threshold-pct",
    "dfs.namenode.stale.datanode.interval",
];

pub fn reconfiguration(config: &Config) -> Reconfiguration<BlockSettings> {
    Reconfiguration::new(config, KEYS, BlockSettings::from_config)
}

impl Exchange<'_> {
    pub(super) async fn reconfiguration_protocol(&self, method: &str) -> Reply {
        self.request.user.check_superuser()?;
        let (node, reconfiguration) = (self.edge.node.clone(), self.edge.reconfiguration.clone());
        match method {
            "listReconfigurableProperties" => reply(reconfiguration.keys()),
            "getReconfigurationStatus" => reply(reconfiguration.status()),
            "startReconfiguration" => {
                let run = move || reconfiguration.run(|_, settings| node.reconfigure(settings));
                let outcome = tokio::task::spawn_blocking(run).await.map_err(|_| CallError::Disconnect)?;
                let kept = |error| Failure::Io.because(format!("The old settings stay in force: {error}"));
                empty(outcome.map_err(kept)?)
            }
            _ => Err(CallError::NoSuchMethod),
        }
    }
}

/// The answer to a protocol that the NameNode does not serve.
pub(super) fn refusal(name: &str) -> CallError {
    unsupported(match name {
        protocol::REFRESH_AUTHORIZATION => {
            "Service ACLs are unsupported: Staddle does not read hadoop-policy.xml"
        }
        protocol::REFRESH_CALL_QUEUE => "Call queues are unsupported: Staddle runs each call as it arrives",
        protocol::GENERIC_REFRESH => "Refresh handlers are unsupported: use dfsadmin -reconfig",
        _ => return CallError::NoSuchProtocol,
    })
}
