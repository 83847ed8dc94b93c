//! ReconfigurationProtocol, and the refresh protocols that have nothing to refresh here. Each NameNode has its own
//! settings, so a standby answers too.

use staddle_config::{BlockSettings, Config, Reconfiguration, keys};
use staddle_proto::Wire;
use staddle_proto::hadoop::Empty;
use staddle_rpc::CallError;

use super::absent::unsupported;
use super::{Exchange, Reply, empty, reply};
use crate::ops::Failure;

/// The block manager reads each of these whenever it needs it, and keeps nothing that rests on one.
const KEYS: &[&str] = &[
    keys::BLOCKREPORT_INTERVAL.name(),
    keys::HEARTBEAT_INTERVAL.name(),
    keys::NAMENODE_HEARTBEAT_RECHECK.name(),
    keys::NAMENODE_RECONSTRUCTION_TIMEOUT.name(),
    keys::NAMENODE_CONSIDER_LOAD.name(),
    keys::NAMENODE_CONSIDER_LOAD_FACTOR.name(),
    keys::NAMENODE_MAX_STREAMS.name(),
    keys::NAMENODE_MAX_STREAMS_HARD_LIMIT.name(),
    keys::NAMENODE_SAFEMODE_MIN_DATANODES.name(),
    keys::NAMENODE_SAFEMODE_THRESHOLD.name(),
    keys::NAMENODE_STALE_INTERVAL.name(),
];
/// Java's -1.
const FAILED_EXIT_STATUS: u64 = u64::MAX;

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

    pub(super) fn refresh_call_queue(&self) -> Reply {
        self.request.user.check_superuser()?;
        Err(unsupported("Call queues are unsupported: Staddle runs each call as it arrives"))
    }

    /// Fails in a GenericRefreshResponseCollectionProto, since Hadoop's tool would hide an exception's message.
    pub(super) fn generic_refresh(&self) -> Reply {
        self.request.user.check_superuser()?;
        let mut collection = Wire::with_capacity(0);
        collection.nested(1, |response| {
            response.number(1, FAILED_EXIT_STATUS);
            response.bytes(2, "Refresh handlers are unsupported: use dfsadmin -reconfig");
            response.bytes(3, "Staddle");
        });
        Ok(collection.finish::<Empty>().into())
    }
}
