//! The settings of a ZKFC.

use std::time::Duration;

use super::listening::listen_address;
use crate::{
    Config, ConfigError, FencingSettings, NameNodeAddress, Nameservice,
    address::{on_host, with_port},
    journal_addresses, keys,
    kind::items,
};

const ZOOKEEPER_PORT: u16 = 2181;

#[derive(Clone, Debug)]
pub struct ZkfcSettings {
    pub nameservice: Nameservice,
    /// The NameNode that this ZKFC watches.
    pub namenode: NameNodeAddress,
    pub rpc_bind_address: String,
    pub http_address: String,
    /// Who may ask for a failover, beside the ZKFC's own user. `*` is everybody.
    pub administrators: Vec<String>,
    pub health_interval: Duration,
    pub health_timeout: Duration,
    pub to_active_timeout: Duration,
    pub to_standby_timeout: Duration,
    pub election: ElectionSettings,
    pub fencing: FencingSettings,
}

#[derive(Clone, Debug)]
pub enum ElectionSettings {
    Journal { addresses: Vec<String>, lease: Duration },
    ZooKeeper { quorum: String, parent_znode: String, session_timeout: Duration },
}

impl ZkfcSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let nameservice = Nameservice::from_config(config)?;
        if !nameservice.automatic_failover {
            return Err(config
                .setting_for(keys::HA_AUTOMATIC_FAILOVER, &[&nameservice.id])
                .invalid("true, for a ZKFC to run"));
        }
        let namenode = nameservice.local(config)?.clone();
        let own = |key| config.setting_for(key, &[&nameservice.id, &namenode.id]);
        let bind_host =
            own(keys::NAMENODE_SERVICERPC_BIND_HOST).given()?.or(own(keys::NAMENODE_RPC_BIND_HOST).given()?);
        // Hadoop's access lists are "users groups", so a space at the start counts.
        let administrators = config.raw(keys::CLUSTER_ADMINISTRATORS.name()).unwrap_or_default();
        Ok(Self {
            rpc_bind_address: bind_host.map_or(namenode.zkfc.clone(), |host| on_host(&namenode.zkfc, &host)),
            http_address: listen_address(config, keys::ZKFC_HTTP_ADDRESS, None)?,
            administrators: items(&config.expand(administrators.split(' ').next().unwrap_or_default()))
                .map(str::to_owned)
                .collect(),
            health_interval: config.read(keys::HEALTH_CHECK_INTERVAL)?,
            health_timeout: config.read(keys::HEALTH_RPC_TIMEOUT)?,
            to_active_timeout: config.read(keys::NEW_ACTIVE_TIMEOUT)?,
            to_standby_timeout: config.read(keys::GRACEFUL_FENCE_TIMEOUT)?,
            election: ElectionSettings::from_config(config, &nameservice.id)?,
            fencing: FencingSettings::from_config(config, &nameservice.id)?,
            nameservice,
            namenode,
        })
    }
}

impl ElectionSettings {
    pub fn from_config(config: &Config, nameservice: &str) -> Result<Self, ConfigError> {
        let Some(quorum) =
            config.setting_for(keys::ZOOKEEPER_QUORUM, &[nameservice]).parse_given(connect_string)?
        else {
            let lease = Duration::from_millis(config.read(keys::ZKFC_LEASE)?);
            return Ok(Self::Journal { addresses: journal_addresses(config)?, lease });
        };
        // `-formatZK` is no daemon, and must not make open nodes either.
        config.refuse_lacking_protection()?;
        let znode = |path: &str| {
            (path.starts_with('/') && !path.contains("//")).then(|| path.trim_end_matches('/').to_owned())
        };
        Ok(Self::ZooKeeper {
            quorum,
            parent_znode: config.setting_for(keys::ZOOKEEPER_PARENT_ZNODE, &[nameservice]).parse(znode)?,
            session_timeout: config.setting_for(keys::ZOOKEEPER_SESSION_TIMEOUT, &[nameservice]).read()?,
        })
    }
}

/// ZooKeeper's list of servers, which may end in a root path, with every port filled in.
fn connect_string(text: &str) -> Option<String> {
    let (servers, root) = text.split_at(text.find('/').unwrap_or(text.len()));
    let servers: Vec<_> =
        items(servers).map(|server| with_port(server, ZOOKEEPER_PORT)).collect::<Option<_>>()?;
    (!servers.is_empty()).then(|| servers.join(",") + root)
}
