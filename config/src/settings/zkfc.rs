//! The settings of a ZKFC.

use std::time::Duration;

use super::listening::{listen_address, permitted};
use crate::{
    Config, ConfigError, FencingSettings, NameNodeAddress, Nameservice, ZooKeeperSettings, address::on_host,
    journal_addresses, keys,
};

#[derive(Clone, Debug)]
pub struct ZkfcSettings {
    pub nameservice: Nameservice,
    /// The NameNode that this ZKFC watches.
    pub namenode: NameNodeAddress,
    pub rpc_bind_address: String,
    pub http_address: String,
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
    ZooKeeper(ZooKeeperSettings),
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
        let rpc = bind_host.map_or(namenode.zkfc.clone(), |host| on_host(&namenode.zkfc, &host));
        Ok(Self {
            rpc_bind_address: permitted(config, keys::HA_ZKFC_PORT.name(), rpc)?,
            http_address: listen_address(config, keys::ZKFC_HTTP_ADDRESS, None)?,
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
    fn from_config(config: &Config, nameservice: &str) -> Result<Self, ConfigError> {
        Ok(match ZooKeeperSettings::from_config(config, nameservice)? {
            Some(zookeeper) => Self::ZooKeeper(zookeeper),
            None => Self::Journal {
                addresses: journal_addresses(config)?,
                lease: Duration::from_millis(config.read(keys::ZKFC_LEASE)?),
            },
        })
    }
}
