//! Where the daemons bind their ports, which need not be where others reach them, and whether they may.

use crate::{
    Config, ConfigError, NameNodeAddress, Nameservice,
    address::{host, is_loopback, on_host},
    journal_addresses,
    keys::{self, Key},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NameNodeListeners {
    pub rpc: String,
    /// A second RPC port, where Hadoop's administrative commands call.
    pub service_rpc: Option<String>,
    pub http: String,
}

impl NameNodeListeners {
    pub fn from_config(
        config: &Config,
        nameservice: &Nameservice,
        own: &NameNodeAddress,
    ) -> Result<Self, ConfigError> {
        let given = |key| config.setting_for(key, &[&nameservice.id, &own.id]).given();
        let bind = |key: Key<String>, address: &str, host_key: Key<String>| {
            let (name, address) = match given(host_key)? {
                Some(host) => (host_key.name(), on_host(address, &host)),
                None => (key.name(), address.to_owned()),
            };
            permitted(config, name, address)
        };
        let service = given(keys::NAMENODE_SERVICERPC_ADDRESS)?.filter(|address| *address != own.rpc);
        let http = given(keys::NAMENODE_HTTP_ADDRESS)?.unwrap_or_else(|| own.http.clone());
        Ok(Self {
            rpc: bind(keys::NAMENODE_RPC_ADDRESS, &own.rpc, keys::NAMENODE_RPC_BIND_HOST)?,
            service_rpc: (service.as_deref())
                .map(|address| {
                    bind(keys::NAMENODE_SERVICERPC_ADDRESS, address, keys::NAMENODE_SERVICERPC_BIND_HOST)
                })
                .transpose()?,
            http: bind(keys::NAMENODE_HTTP_ADDRESS, &http, keys::NAMENODE_HTTP_BIND_HOST)?,
        })
    }
}

/// Sites leave these keys unset and rely on Hadoop's 0.0.0.0. That holds only once the site has put a NameNode or a
/// JournalNode beyond loopback, so that nothing is opened which nobody else needs to reach.
pub(super) fn listen_address(
    config: &Config,
    key: Key<String>,
    bind_host: Option<String>,
) -> Result<String, ConfigError> {
    let address = config.setting(key)?;
    let private_host = || if address.is_set() { None } else { loopback_host(config) };
    let bound = match bind_host.or_else(private_host) {
        Some(host) => on_host(&address.read()?, &host),
        None => address.read()?,
    };
    permitted(config, address.name(), bound)
}

/// `address`, which comes from the setting `key`, if a daemon may listen there. Under simple authentication anybody
/// who reaches a port can be the superuser, so beyond loopback that must be the site's own choice.
pub(super) fn permitted(config: &Config, key: &str, address: String) -> Result<String, ConfigError> {
    let name = keys::AUTHENTICATION.name();
    if config.get(name).is_some() || is_loopback(&address) {
        return Ok(address);
    }
    let expected = format!(
        "kerberos or simple, to listen beyond loopback on {address} ({key}). To let anybody who reaches it act as \
         any user, add <property><name>{name}</name><value>simple</value></property> to core-site.xml"
    );
    Err(ConfigError::missing(name, expected))
}

/// The RPC addresses of the NameNodes and the JournalNodes, as far as they can be read.
pub(super) fn cluster_addresses(config: &Config) -> Vec<String> {
    let namenodes = Nameservice::from_config(config).into_iter().flat_map(|all| all.namenodes);
    namenodes.map(|namenode| namenode.rpc).chain(journal_addresses(config).unwrap_or_default()).collect()
}

/// The host of a cluster that is on loopback. It need not be 127.0.0.1: Debian gives the machine's name another.
fn loopback_host(config: &Config) -> Option<String> {
    let all = cluster_addresses(config);
    let shared =
        all.first().map(|first| host(first)).filter(|first| all.iter().all(|other| host(other) == *first));
    all.iter().all(|address| is_loopback(address)).then(|| shared.unwrap_or("127.0.0.1").to_owned())
}
