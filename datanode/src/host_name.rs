//! The name that a DataNode has in block locations. Spark and YARN place a task beside its data by
//! comparing this text with their workers' names, so it is found the way Java finds theirs.

use std::{io, net::IpAddr};

use staddle_config::{DataNodeSettings, split_address};

/// `None` leaves the DataNode known by its IP address. May wait for DNS.
pub fn host_name(settings: &DataNodeSettings) -> Option<String> {
    if settings.host_name.is_some() {
        return settings.host_name.clone();
    }
    let host = own_host(settings);
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Err(_) => Some(host.to_owned()),
        Ok(ip) if ip.is_unspecified() => machine_name()
            .inspect_err(|error| {
                tracing::warn!("this machine has no name; set dfs.datanode.hostname: {error}")
            })
            .ok()
            // To every other machine, that would mean itself.
            .filter(|name| name != "localhost"),
        Ok(_) => None,
    }
}

/// The host in the address that others reach it at.
pub fn own_host(settings: &DataNodeSettings) -> &str {
    match &settings.advertised_address {
        Some((host, _)) => host,
        None => split_address(&settings.transfer_address).map_or("", |(host, _)| host),
    }
}

fn machine_name() -> io::Result<String> {
    let addresses = dns_lookup::lookup_host(&dns_lookup::get_hostname()?)?;
    let address = addresses.min_by_key(IpAddr::is_ipv6).ok_or(io::ErrorKind::NotFound)?;
    Ok(dns_lookup::lookup_addr(&address)?)
}
