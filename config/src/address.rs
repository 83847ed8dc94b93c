//! `host:port` strings. A name is kept as it is written, to be resolved at each use.

use std::net::{IpAddr, Ipv6Addr, ToSocketAddrs, UdpSocket};

/// The host (an IPv6 one keeps its brackets) and the port.
pub fn split_address(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let valid = match host.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']')?.parse::<Ipv6Addr>().is_ok(),
        None => {
            !host.is_empty()
                && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        }
    };
    Some((host, port.parse().ok()?)).filter(|_| valid)
}

/// `host:port`, from that or from a bare host.
pub(crate) fn with_port(text: &str, default_port: u16) -> Option<String> {
    let bare = format!("{text}:{default_port}");
    split_address(text).or_else(|| split_address(&bare)).map(|(host, port)| format!("{host}:{port}"))
}

pub(crate) fn host(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host)
}

pub(crate) fn is_wildcard(address: &str) -> bool {
    host(address).trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified())
}

/// Whether the address is one of this machine's: only those can be bound.
pub fn is_local(address: &str) -> bool {
    address.to_socket_addrs().is_ok_and(|mut all| all.any(|one| UdpSocket::bind((one.ip(), 0)).is_ok()))
}

/// Whether only this machine can reach the address. A name that does not resolve is another machine's.
pub(crate) fn is_loopback(address: &str) -> bool {
    address.to_socket_addrs().is_ok_and(|mut all| all.all(|one| one.ip().is_loopback()))
}

/// The address's port on another host.
pub(crate) fn on_host(address: &str, host: &str) -> String {
    format!("{host}{}", &address[self::host(address).len()..])
}
