//! Lists of hosts and tables of racks, read the same however an editor saved them.
//!
//! A file that is not wholly understood is refused: a line that was skipped could admit a DataNode
//! or cancel its decommission.

use std::{net::IpAddr, path::Path};

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use serde::Deserialize;

use crate::{
    ConfigError,
    site_file::{malformed, read_bounded},
    split_address,
};

/// One DataNode, or without a port all those of a machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostEntry {
    /// As [`canonical_host`] spells it.
    pub host: String,
    pub port: Option<u16>,
    pub order: AdminOrder,
}

/// What the operator wants of a DataNode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AdminOrder {
    Serve,
    /// Until this many milliseconds since 1970.
    Maintenance(i64),
    Decommission,
}

/// The one spelling of a host name or an IP address. `None` if it is neither.
pub fn canonical_host(text: &str) -> Option<String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    if let Ok(ip) = bare.parse::<IpAddr>() {
        return Some(ip.to_canonical().to_string());
    }
    let name = text.strip_suffix('.').unwrap_or(text);
    let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    is_name.then(|| name.to_ascii_lowercase())
}

impl HostEntry {
    /// From `host` or `host:port`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let with_port = || split_address(text).and_then(|(host, port)| Some((canonical_host(host)?, port)));
        let (host, port) = (canonical_host(text).map(|host| (host, 0)).or_else(with_port))
            .ok_or_else(|| format!("{text:?} is not a host, nor a host:port"))?;
        Ok(Self { host, port: (port != 0).then_some(port), order: AdminOrder::Serve })
    }
}

/// Reads hosts that are separated by white space, or the JSON of Hadoop's CombinedHostFileManager.
pub fn read_hosts(path: &Path) -> Result<Vec<HostEntry>, ConfigError> {
    let is_comment = |line: &str| ["#", "//"].iter().any(|mark| line.trim_start().starts_with(mark));
    let text = read_text(path)?;
    let text = Vec::from_iter(text.lines().map(|line| if is_comment(line) { "" } else { line })).join("\n");
    // An IPv6 address may begin with a bracket too.
    if text.trim_start().trim_start_matches('[').trim_start().starts_with(['{', ']']) {
        return parse_json(&text).map_err(|error| malformed(path, error.line() as u32, error.to_string()));
    }
    let entries = lines(&text).flat_map(|(line, words)| {
        words.into_iter().map(move |word| HostEntry::parse(word).map_err(|why| malformed(path, line, why)))
    });
    entries.collect()
}

/// Reads lines of a host and its rack.
pub fn read_rack_table(path: &Path) -> Result<Vec<(String, String)>, ConfigError> {
    let row = |words: &[&str]| match words {
        [host, rack] => Some((canonical_host(host)?, canonical_rack(rack)?)),
        _ => None,
    };
    let problem = |words: &[&str]| format!("{:?} is not a host and then a rack", words.join(" "));
    lines(&read_text(path)?)
        .map(|(line, words)| row(&words).ok_or_else(|| malformed(path, line, problem(&words))))
        .collect()
}

/// A rack as a path such as `/east/r12`. `None` if it is empty or not printable.
pub fn canonical_rack(text: &str) -> Option<String> {
    let levels = text.split('/').filter(|level| !level.is_empty());
    let rack = levels.fold(String::new(), |rack, level| rack + "/" + level);
    (!rack.is_empty() && !rack.contains(char::is_control)).then_some(rack)
}

fn read_text(path: &Path) -> Result<String, ConfigError> {
    let bytes = read_bounded(path).map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
    let encoding = match bytes[..] {
        [1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, ..] => UTF_16BE,
        _ => UTF_8,
    };
    // A byte-order mark overrules that. Bytes of another encoding are harmless in a comment, and
    // make no host. Joining files leaves marks in the middle.
    let text = encoding.decode(&bytes).0;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\u{200b}', '\u{1a}'], ""))
}

/// The words of each line that has any, with the line's number.
fn lines(text: &str) -> impl Iterator<Item = (u32, Vec<&str>)> {
    let uncommented = text.lines().map(|line| line.split_once('#').map_or(line, |(before, _)| before));
    (1..)
        .zip(uncommented.map(|line| Vec::from_iter(line.split_whitespace())))
        .filter(|line| !line.1.is_empty())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct JsonHost {
    host_name: String,
    port: Option<u16>,
    admin_state: Option<String>,
    #[serde(rename = "maintenanceExpireTimeInMS")]
    expiry: Option<i64>,
    #[serde(rename = "upgradeDomain")]
    _upgrade_domain: Option<String>,
}

#[derive(Deserialize)]
#[serde(try_from = "JsonHost")]
struct JsonEntry(HostEntry);

impl TryFrom<JsonHost> for JsonEntry {
    type Error = String;

    fn try_from(json: JsonHost) -> Result<Self, String> {
        let order = match json.admin_state.map(|state| state.trim().to_ascii_uppercase()).as_deref() {
            None | Some("NORMAL") => AdminOrder::Serve,
            Some("DECOMMISSIONED" | "DECOMMISSION_INPROGRESS") => AdminOrder::Decommission,
            Some("IN_MAINTENANCE" | "ENTERING_MAINTENANCE") => {
                AdminOrder::Maintenance(json.expiry.unwrap_or(i64::MAX))
            }
            Some(other) => {
                return Err(format!("adminState {other:?} is not NORMAL, DECOMMISSIONED or IN_MAINTENANCE"));
            }
        };
        let HostEntry { host, port, .. } = HostEntry::parse(json.host_name.trim())?;
        Ok(Self(HostEntry { host, port: json.port.filter(|&port| port != 0).or(port), order }))
    }
}

/// An array, or in the older form one object after another.
fn parse_json(text: &str) -> Result<Vec<HostEntry>, serde_json::Error> {
    let entries: Vec<JsonEntry> = if text.trim_start().starts_with('[') {
        serde_json::from_str(text)?
    } else {
        serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>()?
    };
    Ok(entries.into_iter().map(|entry| entry.0).collect())
}
