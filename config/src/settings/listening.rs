//! Where the daemons bind their ports, which need not be where others reach them.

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
        let service_host = given(keys::NAMENODE_SERVICERPC_BIND_HOST)?;
        let http = given(keys::NAMENODE_HTTP_ADDRESS)?.unwrap_or_else(|| own.http.clone());
        Ok(Self {
            rpc: bound(own.rpc.clone(), given(keys::NAMENODE_RPC_BIND_HOST)?),
            service_rpc: given(keys::NAMENODE_SERVICERPC_ADDRESS)?
                .filter(|address| *address != own.rpc)
                .map(|address| bound(address, service_host)),
            http: bound(http, given(keys::NAMENODE_HTTP_BIND_HOST)?),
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
    Ok(bound(address.read()?, bind_host.or_else(private_host)))
}

/// The host of a cluster that is on loopback. It need not be 127.0.0.1: Debian gives the machine's name another.
fn loopback_host(config: &Config) -> Option<String> {
    let namenodes = Nameservice::from_config(config).into_iter().flat_map(|all| all.namenodes);
    let all: Vec<_> =
        namenodes.map(|namenode| namenode.rpc).chain(journal_addresses(config).unwrap_or_default()).collect();
    let shared =
        all.first().map(|first| host(first)).filter(|first| all.iter().all(|other| host(other) == *first));
    all.iter().all(|address| is_loopback(address)).then(|| shared.unwrap_or("127.0.0.1").to_owned())
}

fn bound(address: String, bind_host: Option<String>) -> String {
    bind_host.map(|host| on_host(&address, &host)).unwrap_or(address)
}
