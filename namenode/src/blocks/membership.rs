//! Which DataNodes are admitted, with what duty and on which rack: the operator's files and script.
//!
//! Files, name look-ups and the script are all dealt with here, outside the namespace's lock. New
//! lists take effect together, and only once every one of them has been read.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use staddle_config::{
    AdminOrder, Config, HostEntry, MembershipSettings, canonical_host, read_hosts, read_rack_table,
};
use staddle_proto::peer::DataNodeAddress;
use tokio::sync::{RwLock, RwLockReadGuard};
use tokio::task::{spawn_blocking, yield_now};
use tonic::Status;

use super::duty::{Duty, Standing};
use super::rack_script::RackScript;
use super::service::Host;
use super::topology::DEFAULT_RACK;
use crate::clock;

const LOOKUPS_AT_ONCE: usize = 32;
/// DataNodes given their new standing under one hold of the lock.
const SLICE_DATANODES: usize = 64;

pub struct Membership {
    config: Config,
    /// A registration holds it from its look-up until it is done, so that no refresh misses it.
    lists: RwLock<HostLists>,
    has_racks: AtomicBool,
}

/// A host is in each map under its name, and under each address that the name had.
pub(super) struct HostLists {
    /// Empty admits all.
    admitted: BTreeMap<String, Vec<HostEntry>>,
    excluded: BTreeMap<String, Vec<HostEntry>>,
    table: BTreeMap<String, Vec<String>>,
    script: Option<RackScript>,
    needs_rack: bool,
}

impl Membership {
    pub async fn load(config: Config) -> Result<Self> {
        let lists = HostLists::read(config.clone()).await?;
        Ok(Self { config, has_racks: lists.has_racks().into(), lists: lists.into() })
    }

    /// Reads the site files and the lists again. On an error nothing changes.
    pub async fn refresh(&self, host: &impl Host) -> Result<()> {
        let mut lists = self.lists.write().await;
        let config = self.config.clone();
        let new = HostLists::read(spawn_blocking(move || config.reload()).await??).await?;
        let (addresses, sources): (Vec<_>, Vec<_>) =
            host.with_blocks(|blocks, _| blocks.addresses()).into_iter().unzip();
        let racks = new.racks_of(&addresses).await?;
        *lists = new;
        self.has_racks.store(lists.has_racks(), Ordering::Relaxed);
        let standings: Vec<_> = (addresses.iter().zip(sources).zip(racks))
            .map(|((address, source), rack)| {
                (&address.uuid, Standing { rack: Some(rack), duty: lists.duty_of(address, source) })
            })
            .collect();
        for slice in standings.chunks(SLICE_DATANODES) {
            host.with_blocks(|blocks, _| slice.iter().for_each(|(uuid, it)| blocks.set_standing(uuid, it)));
            yield_now().await;
        }
        host.with_blocks(|blocks, _| blocks.forget_clients());
        host.work_pending().notify_one();
        Ok(())
    }

    pub fn has_racks(&self) -> bool {
        self.has_racks.load(Ordering::Relaxed)
    }

    /// `None` during a refresh, which a client does not wait for.
    pub async fn rack_of_client(&self, client: IpAddr) -> Option<String> {
        let address = DataNodeAddress { ip: client.to_string(), ..Default::default() };
        Some(self.lists.try_read().ok()?.rack_of(&address).await.unwrap_or_else(|error| {
            tracing::warn!("cannot find the rack of client {client}: {error:#}");
            DEFAULT_RACK.into()
        }))
    }

    /// The standing of a DataNode that is registering, which holds while the guard does.
    pub(super) async fn admit(
        &self,
        address: &DataNodeAddress,
        source: Option<IpAddr>,
    ) -> Result<(Standing, RwLockReadGuard<'_, HostLists>), Status> {
        let lists = self.lists.read().await;
        let host = source.map_or_else(|| address.ip.clone(), |source| source.to_canonical().to_string());
        let (name, duty) = (format!("{host}:{}", address.transfer_port), lists.duty_of(address, source));
        if duty == Duty::Barred {
            return Err(Status::permission_denied(format!(
                "DataNode {name:?} is not listed in dfs.hosts: add it, and run `staddle dfsadmin -refreshNodes`"
            )));
        }
        let rack = match lists.rack_of(address).await {
            Ok(rack) => Some(rack),
            Err(error) => {
                let message = format!("cannot find the rack of DataNode {name:?}: {error:#}");
                tracing::warn!("{message}");
                if lists.needs_rack {
                    return Err(Status::permission_denied(message));
                }
                None
            }
        };
        Ok((Standing { rack, duty }, lists))
    }
}

impl HostLists {
    async fn read(config: Config) -> Result<Self> {
        let settings = MembershipSettings::from_config(&config)?;
        let files = settings.clone();
        let (admitted, excluded, table) = spawn_blocking(move || {
            let hosts = |path: Option<&Path>, key| path.map(read_hosts).transpose().context(key);
            let table = files.rack_table.as_deref().map(read_rack_table).transpose();
            anyhow::Ok((
                hosts(files.hosts.as_deref(), "dfs.hosts")?,
                hosts(files.excluded_hosts.as_deref(), "dfs.hosts.exclude")?,
                table.context("net.topology.table.file.name")?,
            ))
        })
        .await??;
        let named = |entries: Option<Vec<HostEntry>>| {
            Vec::from_iter(entries.into_iter().flatten().map(|entry| (entry.host.clone(), entry)))
        };
        Ok(Self {
            admitted: by_alias(named(admitted)).await,
            excluded: by_alias(named(excluded)).await,
            table: by_alias(table.unwrap_or_default()).await,
            script: settings.rack_script.map(|path| RackScript::new(path, settings.hosts_per_script_run)),
            needs_rack: settings.needs_rack,
        })
    }

    fn has_racks(&self) -> bool {
        self.script.is_some() || !self.table.is_empty()
    }

    /// Only `source`, the address that its stream comes from, admits a DataNode: the rest is its own claim.
    fn duty_of(&self, address: &DataNodeAddress, source: Option<IpAddr>) -> Duty {
        let ip = source.map(|source| source.to_canonical().to_string()).unwrap_or_default();
        let seen = DataNodeAddress { ip, ..Default::default() };
        let is_meant =
            |entry: &&HostEntry| entry.port.is_none_or(|port| u32::from(port) == address.transfer_port);
        if !self.admitted.is_empty() && !rows_for(&self.admitted, &seen).any(|entry| is_meant(&entry)) {
            return Duty::Barred;
        }
        let order_in = |list| {
            rows_for(list, address)
                .chain(rows_for(list, &seen))
                .filter(is_meant)
                .map(|entry| entry.order)
                .max()
        };
        match (order_in(&self.admitted), order_in(&self.excluded)) {
            (Some(AdminOrder::Decommission), _) | (_, Some(AdminOrder::Serve | AdminOrder::Decommission)) => {
                Duty::Decommission
            }
            (Some(AdminOrder::Maintenance(until)), _) | (_, Some(AdminOrder::Maintenance(until))) => {
                match u64::try_from(until.saturating_sub(clock::wall_millis())) {
                    Ok(left) => Duty::Maintenance(clock::now() + Duration::from_millis(left)),
                    Err(_) => Duty::Serve,
                }
            }
            (None | Some(AdminOrder::Serve), None) => Duty::Serve,
        }
    }

    async fn rack_of(&self, address: &DataNodeAddress) -> Result<String> {
        Ok(self.racks_of(std::slice::from_ref(address)).await?.remove(0))
    }

    async fn racks_of(&self, addresses: &[DataNodeAddress]) -> Result<Vec<String>> {
        if let Some(script) = &self.script {
            return script.racks_of(addresses).await;
        }
        let rack =
            |address| rows_for(&self.table, address).last().map_or(DEFAULT_RACK, String::as_str).into();
        Ok(addresses.iter().map(rack).collect())
    }
}

/// Those for its host name come last.
fn rows_for<'a, T>(
    map: &'a BTreeMap<String, Vec<T>>,
    address: &'a DataNodeAddress,
) -> impl Iterator<Item = &'a T> {
    [&address.ip, &address.host_name].into_iter().filter_map(|host| map.get(&canonical_host(host)?)).flatten()
}

async fn by_alias<T: Clone>(rows: Vec<(String, T)>) -> BTreeMap<String, Vec<T>> {
    let mut map = BTreeMap::<_, Vec<T>>::new();
    let mut rows = stream::iter(rows).map(with_aliases).buffered(LOOKUPS_AT_ONCE);
    while let Some((aliases, row)) = rows.next().await {
        aliases.into_iter().for_each(|alias| map.entry(alias).or_default().push(row.clone()));
    }
    map
}

/// A name that does not resolve stays listed, so a list of such names does not admit everybody.
async fn with_aliases<T>((host, row): (String, T)) -> (Vec<String>, T) {
    let mut aliases = vec![host.clone()];
    match tokio::net::lookup_host((host.as_str(), 0)).await {
        Ok(addresses) => aliases.extend(addresses.map(|address| address.ip().to_canonical().to_string())),
        Err(error) => {
            tracing::warn!(
                "{host:?} does not resolve, so it admits no DataNode and matches only by name: {error}"
            )
        }
    }
    aliases.dedup();
    (aliases, row)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_datanode_is_judged_by_where_it_connects_from() {
        let listed = |host: &str| {
            (host.to_owned(), vec![HostEntry { host: host.into(), port: None, order: AdminOrder::Serve }])
        };
        let lists = HostLists {
            admitted: [listed("10.0.0.1"), listed("10.0.0.2"), listed("dn1")].into(),
            excluded: [listed("10.0.0.2")].into(),
            table: BTreeMap::new(),
            script: None,
            needs_rack: false,
        };
        let claim = DataNodeAddress { ip: "10.0.0.1".into(), host_name: "dn1".into(), ..Default::default() };
        let duties =
            ["::ffff:10.0.0.1", "10.0.0.2", "10.0.0.3"].map(|from| lists.duty_of(&claim, from.parse().ok()));
        assert_eq!(duties, [Duty::Serve, Duty::Decommission, Duty::Barred]);
    }
}
