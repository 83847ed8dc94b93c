//! The settings of a ZKFC.

use std::time::Duration;

use crate::{
    Config, ConfigError, FencingSettings, NameNodeAddress, Nameservice, address::with_port,
    journal_addresses, split_address, typed::items,
};

const MILLISECOND: Duration = Duration::from_millis(1);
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
            let key = config.scoped_key("dfs.ha.automatic-failover.enabled", &[&nameservice.id]);
            return Err(ConfigError::invalid(&key, "false", "true, for a ZKFC to run"));
        }
        let namenode = nameservice.local(config)?.clone();
        let scoped = |key| config.scoped_key(key, &[&nameservice.id, &namenode.id]);
        let time = |key, millis| config.interval(key, Duration::from_millis(millis), MILLISECOND);
        let (host, port) = split_address(&namenode.zkfc).expect("a NameNode's addresses are checked");
        let bind_host = config.get(&scoped("dfs.namenode.rpc-bind-host"));
        // Hadoop's access lists are "users groups".
        let administrators = config.raw("dfs.cluster.administrators").unwrap_or_default();
        Ok(Self {
            rpc_bind_address: format!("{}:{port}", bind_host.as_deref().unwrap_or(host)),
            http_address: config.address(&scoped("staddle.zkfc.http-address"), "127.0.0.1:8018")?,
            administrators: items(&config.expand(administrators.split(' ').next().unwrap_or_default()))
                .map(str::to_owned)
                .collect(),
            health_interval: time("ha.health-monitor.check-interval.ms", 100)?,
            health_timeout: time("ha.health-monitor.rpc-timeout.ms", 1500)?,
            to_active_timeout: time("ha.failover-controller.new-active.rpc-timeout.ms", 60_000)?,
            to_standby_timeout: time("ha.failover-controller.graceful-fence.rpc-timeout.ms", 5000)?,
            election: ElectionSettings::from_config(config, &nameservice.id)?,
            fencing: FencingSettings::from_config(config, &nameservice.id)?,
            nameservice,
            namenode,
        })
    }
}

impl ElectionSettings {
    pub fn from_config(config: &Config, nameservice: &str) -> Result<Self, ConfigError> {
        let scoped = |key| config.scoped_key(key, &[nameservice]);
        let servers = "HOST:PORT,HOST:PORT,...";
        let Some(quorum) = config.parsed(&scoped("ha.zookeeper.quorum"), servers, connect_string)? else {
            let lease = config.number("staddle.zkfc.lease.ms", 1500, 200..=600_000)?;
            return Ok(Self::Journal {
                addresses: journal_addresses(config)?,
                lease: Duration::from_millis(lease),
            });
        };
        for key in ["ha.zookeeper.auth", "ha.zookeeper.acl"].map(scoped) {
            // Ignoring them would leave open what the operator meant to close.
            if config.get(&key).is_some_and(|value| value != "world:anyone:rwcda") {
                let expected = "no value: ZooKeeper authentication and ACLs are unsupported";
                return Err(ConfigError::invalid(&key, "(hidden)", expected));
            }
        }
        let znode = |path: &str| {
            (path.starts_with('/') && !path.contains("//")).then(|| path.trim_end_matches('/').to_owned())
        };
        let parent =
            config.parsed(&scoped("ha.zookeeper.parent-znode"), "a path such as /hadoop-ha", znode)?;
        let timeout_key = scoped("ha.zookeeper.session-timeout.ms");
        Ok(Self::ZooKeeper {
            quorum,
            parent_znode: parent.unwrap_or_else(|| "/hadoop-ha".to_owned()),
            session_timeout: config.interval(&timeout_key, Duration::from_secs(10), MILLISECOND)?,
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
