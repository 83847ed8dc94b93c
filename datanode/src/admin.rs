//! The calls of ClientDatanodeProtocol that `dfsadmin` makes.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use prost::Message;
use staddle_config::{Config, ConfigError, DataNodeSettings, Nameservice, Reconfiguration, keys};
use staddle_proto::hadoop::*;
use staddle_rpc::{Call, CallError, RemoteError, exception};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::node::Node;

const RECONFIGURABLE: &[&str] = &[
    keys::DATANODE_BALANCE_BANDWIDTH.name(),
    keys::DATANODE_TRANSFER_BANDWIDTH.name(),
    keys::DATANODE_MAX_TRANSFER_THREADS.name(),
    keys::HEARTBEAT_INTERVAL.name(),
];
/// Stopping closes every connection, and the answer must get out before.
const SHUTDOWN_DELAY: Duration = Duration::from_secs(1);

pub type Reply = Result<Bytes, CallError>;
/// Answers one call. It may block.
pub type Method = fn(&Admin, &Call) -> Reply;

pub struct Admin {
    node: Arc<Node>,
    config: Config,
    reconfiguration: Reconfiguration<DataNodeSettings>,
    shutdown: CancellationToken,
    started: Instant,
}

impl Admin {
    pub fn new(node: Arc<Node>, config: Config, shutdown: CancellationToken) -> Self {
        let reconfiguration = Reconfiguration::new(&config, RECONFIGURABLE, DataNodeSettings::from_config);
        Self { node, config, reconfiguration, shutdown, started: Instant::now() }
    }

    pub fn method(name: &str) -> Option<Method> {
        let method: Method = match name {
            "getDatanodeInfo" => |admin, _| admin.info(),
            "getBalancerBandwidth" => |admin, _| {
                reply(GetBalancerBandwidthResponseProto { bandwidth: admin.node.balance_throttle.rate() })
            },
            "listReconfigurableProperties" => |admin, _| reply(admin.reconfiguration.keys()),
            "getReconfigurationStatus" => |admin, _| reply(admin.reconfiguration.status()),
            "startReconfiguration" => |admin, _| admin.reconfigure(),
            "getVolumeReport" => |admin, _| admin.volumes(),
            "refreshNamenodes" => |admin, _| admin.refresh_namenodes(),
            "triggerBlockReport" => Self::trigger_report,
            "evictWriters" => Self::evict_writers,
            "shutdownDatanode" => Self::shut_down,
            "deleteBlockPool" => |_, _| {
                let why = "Deleting a block pool is unsupported: a Staddle DataNode has only one. \
                           Stop it, and remove its data directories";
                Err(RemoteError::new(exception::UNSUPPORTED_OPERATION, why).into())
            },
            _ => return None,
        };
        Some(method)
    }

    fn info(&self) -> Reply {
        let local_info = DatanodeLocalInfoProto {
            software_version: env!("CARGO_PKG_VERSION").into(),
            // Hadoop takes these from the defaults in its jars.
            config_version: "core-UNSPECIFIED,hdfs-UNSPECIFIED".into(),
            uptime: self.started.elapsed().as_secs(),
        };
        reply(GetDatanodeInfoResponseProto { local_info })
    }

    fn volumes(&self) -> Reply {
        let store = &self.node.store;
        let describe = |index| {
            let (volume, usage) = (store.volume(index), store.usage(index));
            DatanodeVolumeInfoProto {
                path: volume.path.display().to_string(),
                storage_type: volume.storage_type.into(),
                used_space: usage.used,
                free_space: usage.remaining,
                reserved_space: self.node.settings.reserved_bytes,
                reserved_space_for_replicas: volume.promised_bytes(),
                num_blocks: store.map().totals(index).replicas,
            }
        };
        let working = store.map().working();
        reply(GetVolumeReportResponseProto { volume_info: working.into_iter().map(describe).collect() })
    }

    fn reconfigure(&self) -> Reply {
        let node = &self.node;
        let apply = |before: DataNodeSettings, after: DataNodeSettings| {
            // Otherwise it would undo `-setBalancerBandwidth`.
            if after.balance_bandwidth != before.balance_bandwidth {
                node.balance_throttle.set_rate(after.balance_bandwidth);
            }
            node.repair_throttle.set_rate(after.repair_bandwidth);
            node.threads.set_limit(after.max_transfers);
            node.controls.heartbeat_interval.send_replace(after.heartbeat_interval);
        };
        self.reconfiguration.run(apply).map_err(old_settings_stay)?;
        reply(Empty {})
    }

    fn refresh_namenodes(&self) -> Reply {
        let nameservice = self.config.reload().and_then(|config| Nameservice::served(&config));
        self.node.controls.nameservice.send_replace(nameservice.map_err(old_settings_stay)?);
        reply(Empty {})
    }

    /// Changes are never held back, so an incremental report has nothing to add.
    fn trigger_report(&self, call: &Call) -> Reply {
        let asked: TriggerBlockReportRequestProto = call.decode()?;
        let controls = &self.node.controls;
        let mut addresses: Vec<_> =
            controls.nameservice.borrow().namenodes.iter().map(|namenode| namenode.rpc.clone()).collect();
        if let Some(named) = &asked.nn_address {
            let (known, meant) = (addresses.join(", "), resolve(named));
            addresses.retain(|it| it == named || resolve(it).iter().any(|one| meant.contains(one)));
            if addresses.is_empty() {
                let why = format!("{named:?} is not one of this DataNode's NameNodes, which are {known}");
                return Err(RemoteError::new(exception::IO, why).into());
            }
        }
        for address in addresses.into_iter().filter(|_| !asked.incremental) {
            // Without a stream nobody listens, and the next stream starts with a report.
            _ = controls.report_requests.send(address);
        }
        reply(Empty {})
    }

    fn evict_writers(&self, call: &Call) -> Reply {
        let evicted = self.node.controls.evict_writers();
        info!("evicted {evicted} writers, as {:?} asked", call.caller.user);
        reply(Empty {})
    }

    fn shut_down(&self, call: &Call) -> Reply {
        info!("stopping, as {:?} asked", call.caller.user);
        let shutdown = self.shutdown.clone();
        tokio::spawn(async move {
            sleep(SHUTDOWN_DELAY).await;
            shutdown.cancel();
        });
        reply(Empty {})
    }
}

fn resolve(address: &str) -> Vec<SocketAddr> {
    address.to_socket_addrs().into_iter().flatten().collect()
}

fn old_settings_stay(error: ConfigError) -> RemoteError {
    RemoteError::new(exception::IO, format!("The old settings stay in force: {error}"))
}

fn reply(message: impl Message) -> Reply {
    Ok(message.encode_to_vec().into())
}
