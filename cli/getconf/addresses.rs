//! The daemons' addresses by the rules of Hadoop's `getconf`, which cover every nameservice and fall back on no
//! less specific key.

use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use staddle_config::{
    Config, Nameservice, journal_uri,
    keys::{self, Key},
    split_address,
};

use super::spelling::namenode_ids;

pub fn namenodes(config: &Config) -> Result<Vec<String>> {
    let all = nameservices(config)?;
    let served = config.given(keys::INTERNAL_NAMESERVICES)?.unwrap_or_else(|| all.clone());
    if let Some(unknown) = served.iter().find(|id| !all.contains(id)) {
        bail!("Unknown nameservice: {unknown}");
    }
    let default_fs = config.get(keys::DEFAULT_FS.name()).unwrap_or_default();
    let authority = default_fs.strip_prefix("hdfs://").and_then(|rest| rest.split('/').next());
    let lone = authority.and_then(|authority| Nameservice::named(&Config::default(), authority).ok());
    let (service, rpc) = (keys::NAMENODE_SERVICERPC_ADDRESS, keys::NAMENODE_RPC_ADDRESS);
    let mut found = Vec::new();
    for suffix in suffixes(config, &served) {
        let own = exactly(config, service, &suffix)?.or(exactly(config, rpc, &suffix)?);
        found.extend(own.or_else(|| Some(lone.as_ref()?.id.clone())));
    }
    let (service, rpc, served) = (service.name(), rpc.name(), served.join(", "));
    ensure!(
        !found.is_empty(),
        "Incorrect configuration: namenode address {service}.[{served}] or {rpc}.[{served}] is not configured."
    );
    Ok(found)
}

pub fn secondaries(config: &Config) -> Result<Vec<String>> {
    helpers(config, keys::NAMENODE_SECONDARY_HTTP_ADDRESS, "secondary namenode")
}

pub fn backups(config: &Config) -> Result<Vec<String>> {
    helpers(config, keys::NAMENODE_BACKUP_ADDRESS, "backup node")
}

fn helpers(config: &Config, key: Key<String>, role: &str) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for suffix in suffixes(config, &nameservices(config)?) {
        found.extend(exactly(config, key, &suffix)?);
    }
    ensure!(!found.is_empty(), "Incorrect configuration: {role} address {} is not configured.", key.name());
    Ok(found)
}

/// One address on each host.
pub fn journalnodes(config: &Config) -> Result<Vec<String>> {
    let key = keys::NAMENODE_SHARED_EDITS_DIR;
    let setting = |suffix: &str| config.setting_named(key, format!("{}{suffix}", key.name()));
    let mut settings = vec![setting("")];
    if !settings[0].is_set() {
        for id in nameservices(config)? {
            match setting(&format!(".{id}")) {
                shared if shared.is_set() => settings.push(shared),
                _ => settings.extend(suffixes(config, &[id]).iter().map(|suffix| setting(suffix))),
            }
        }
    }
    let mut found: Vec<String> = Vec::new();
    for setting in settings {
        // A shared directory has no JournalNodes.
        if setting.given()?.is_some_and(|uri| uri.starts_with("qjournal://")) {
            for address in setting.parse(journal_uri)? {
                if !found.iter().any(|other| named(other).0 == named(&address).0) {
                    found.push(address);
                }
            }
        }
    }
    Ok(found)
}

pub fn hosts(addresses: Vec<String>) -> String {
    Vec::from_iter(addresses.iter().map(|address| named(address).0)).join(" ")
}

pub fn lines(addresses: Vec<String>) -> String {
    let each = addresses.iter().map(|address| named(address)).map(|(host, port)| format!("{host}:{port}"));
    Vec::from_iter(each).join("\n")
}

/// Java prints an IP address's name, if it has one.
fn named(address: &str) -> (String, u16) {
    let (host, port) = split_address(address).expect("a setting's address is checked");
    let ip = host.parse::<IpAddr>().ok().filter(|ip| !ip.is_unspecified());
    (ip.and_then(|ip| dns_lookup::lookup_addr(&ip).ok()).unwrap_or_else(|| host.to_owned()), port)
}

fn nameservices(config: &Config) -> Result<Vec<String>> {
    Ok(config.given(keys::NAMESERVICES)?.unwrap_or_default())
}

/// For each NameNode: `.NS.NN`, or `.NS` without HA, or nothing without a nameservice.
fn suffixes(config: &Config, nameservices: &[String]) -> Vec<String> {
    let of = |id: &String| match &namenode_ids(config, id)[..] {
        [] => vec![format!(".{id}")],
        namenodes => namenodes.iter().map(|namenode| format!(".{id}.{namenode}")).collect(),
    };
    if nameservices.is_empty() { vec![String::new()] } else { nameservices.iter().flat_map(of).collect() }
}

/// Only the bare key has a default.
fn exactly(config: &Config, key: Key<String>, suffix: &str) -> Result<Option<String>> {
    let setting = config.setting_named(key, format!("{}{suffix}", key.name()));
    let has_default = suffix.is_empty() && key.row.default.is_some();
    Ok(if has_default { Some(setting.read()?) } else { setting.given()? })
}
