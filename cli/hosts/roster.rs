//! Which daemons the site files put on which hosts.

use std::{
    collections::BTreeMap,
    net::{IpAddr, ToSocketAddrs},
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use staddle_config::{
    Config, DataNodeSettings, HttpRole, JournalNodeSettings, Nameservice, ZkfcSettings, is_local,
    journal_addresses, keys, read_hosts, split_address, web_address,
};

use crate::{cluster::Role, options::Options};

/// Hadoop's list of the hosts that run a DataNode, beside the site files.
pub const WORKERS: &str = "workers";

#[derive(Clone, Serialize)]
pub struct Daemon {
    pub role: Role,
    /// An IPv6 address has its brackets.
    pub host: String,
    pub http: String,
}

pub fn read(options: &Options, config: &Config) -> Result<Vec<Daemon>> {
    let dir = options.dir().context("there are no site files: give --conf DIR, or set HADOOP_CONF_DIR")?;
    let nameservice = Nameservice::served(config)?;
    let mut daemons = Vec::new();
    // Daemons mostly listen on every interface, so only the port of a setting is of use to others.
    let mut add = |role, host: &str, listens_at: &str| {
        daemons.push(Daemon { role, host: host.to_owned(), http: format!("{host}:{}", parts(listens_at).1) });
    };
    for namenode in &nameservice.namenodes {
        add(Role::NameNode, parts(&namenode.rpc).0, &namenode.http);
        if nameservice.automatic_failover {
            let config = &config.with(keys::HA_NAMENODE_ID.name(), &namenode.id);
            let zkfc = web_address(config, HttpRole::Zkfc, &ZkfcSettings::from_config(config)?.http_address)?;
            add(Role::Zkfc, parts(&namenode.rpc).0, &zkfc);
        }
    }
    let journalnode =
        web_address(config, HttpRole::JournalNode, &JournalNodeSettings::from_config(config)?.http_address)?;
    for address in journal_addresses(config)? {
        add(Role::JournalNode, parts(&address).0, &journalnode);
    }
    let workers = dir.join(WORKERS);
    if workers.exists() {
        let datanode =
            web_address(config, HttpRole::DataNode, &DataNodeSettings::from_config(config)?.http_address)?;
        let mut hosts: Vec<_> = read_hosts(&workers)?.iter().map(|entry| bracketed(&entry.host)).collect();
        hosts.sort();
        hosts.dedup();
        // Hadoop ships such a file. Every host would take it for itself.
        ensure!(
            !hosts.iter().any(|host| host == "localhost")
                || nameservice.namenodes.iter().all(|it| resolve(&it.rpc).iter().any(IpAddr::is_loopback)),
            "{} lists localhost: list the DataNodes' hosts by their names, or remove the file",
            workers.display()
        );
        hosts.iter().for_each(|host| add(Role::DataNode, host, &datanode));
    }
    let mut journalnodes: Vec<_> = daemons.iter().filter(|it| it.role == Role::JournalNode).collect();
    journalnodes.sort_by_key(|daemon| &daemon.host);
    ensure!(
        journalnodes.windows(2).all(|pair| pair[0].host != pair[1].host),
        "{} puts several JournalNodes on one host; for a cluster on one machine, use `staddle cluster`",
        dir.display()
    );
    Ok(daemons)
}

/// The roles of the daemons whose host is this one. May wait for DNS.
pub fn own_roles(daemons: &[Daemon]) -> Result<Vec<Role>> {
    let mut addresses = BTreeMap::new();
    for daemon in daemons {
        addresses.entry(daemon.host.as_str()).or_insert_with(|| resolve(&daemon.http));
    }
    let own: Vec<_> =
        daemons.iter().filter(|it| !addresses[it.host.as_str()].is_empty() && is_local(&it.http)).collect();
    let unresolved: Vec<_> = addresses.iter().filter(|it| it.1.is_empty()).map(|it| *it.0).collect();
    ensure!(
        !own.is_empty(),
        "no NameNode, JournalNode or entry of {WORKERS} has an address of this host{}",
        match unresolved[..] {
            [] => String::new(),
            _ => format!(" (not resolved: {})", unresolved.join(", ")),
        }
    );
    let has_network = addresses.values().flatten().any(|ip| !ip.is_loopback());
    for daemon in own.iter().filter(|daemon| daemon.role == Role::NameNode) {
        let host = daemon.host.as_str();
        let first = addresses[host].iter().min_by_key(|ip| ip.is_ipv6()).expect("it is local");
        ensure!(
            !(has_network && first.is_loopback()),
            "{host} is {first} here, where no other host could reach its NameNode: give it this host's \
             network address in /etc/hosts"
        );
    }
    Ok(own.iter().map(|daemon| daemon.role).collect())
}

pub fn bracketed(host: &str) -> String {
    if host.contains(':') { format!("[{host}]") } else { host.to_owned() }
}

/// Another host's name may not exist yet, as among containers.
fn resolve(address: &str) -> Vec<IpAddr> {
    address.to_socket_addrs().into_iter().flatten().map(|address| address.ip()).collect()
}

fn parts(address: &str) -> (&str, u16) {
    split_address(address).expect("the settings' addresses are checked")
}
