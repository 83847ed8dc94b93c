//! The DataNode's settings.

use std::{path::PathBuf, time::Duration};

use staddle_proto::hadoop::StorageTypeProto;

use crate::{Config, ConfigError, split_address};

#[derive(Clone, Debug)]
pub struct DataNodeSettings {
    pub data_directories: Vec<(PathBuf, StorageTypeProto)>,
    pub transfer_address: String,
    pub ipc_address: String,
    pub http_address: String,
    /// The name that clients use when they connect by host name.
    pub host_name: Option<String>,
    /// Where others reach the data transfer port, if not where it listens.
    pub advertised_address: Option<(String, u16)>,
    /// The port that WebHDFS clients are sent to, if not the one that it listens on.
    pub advertised_http_port: Option<u16>,
    /// Whether to reach other DataNodes by host name instead of IP address.
    pub use_host_names: bool,
    pub heartbeat_interval: Duration,
    /// How long a peer may stay silent, or refuse bytes, during a transfer.
    pub socket_timeout: Duration,
    /// How long a connection may stay idle between two requests.
    pub keepalive: Duration,
    /// Whether what is written leaves the page cache once it is on the disk.
    pub drops_cache_behind_writes: bool,
    pub max_transfers: usize,
    /// Space to leave free on each disk.
    pub reserved_bytes: u64,
    /// How many data directories may fail before the DataNode stops. Always fewer than there are.
    pub tolerated_failures: usize,
    /// A disk that takes longer over a check has failed.
    pub disk_check_timeout: Duration,
    /// `None` turns the scanner off.
    pub scanner: Option<ScannerSettings>,
    /// Between searches for replicas whose files have vanished. `None` turns them off.
    pub directory_scan_interval: Option<Duration>,
    /// Bytes a second for all outgoing copies that repair blocks. 0 means no limit.
    pub repair_bandwidth: u64,
    /// The same for those that balance disks.
    pub balance_bandwidth: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScannerSettings {
    /// From the start of one pass over a disk to the start of the next.
    pub period: Duration,
    /// For each disk.
    pub bytes_per_second: u64,
}

impl DataNodeSettings {
    pub const TRANSFER_ADDRESS_KEY: &str = "dfs.datanode.address";
    pub const IPC_ADDRESS_KEY: &str = "dfs.datanode.ipc.address";
    pub const HTTP_ADDRESS_KEY: &str = "dfs.datanode.http.address";
    pub const TOLERATED_FAILURES_KEY: &str = "dfs.datanode.failed.volumes.tolerated";

    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let (second, millisecond) = (Duration::from_secs(1), Duration::from_millis(1));
        let host_and_port =
            |address: &str| split_address(address).map(|(host, port)| (host.to_owned(), port));
        let data_directories =
            config.typed_directories("dfs.datanode.data.dir", "${hadoop.tmp.dir}/dfs/data")?;
        let all_but_one = data_directories.len() - 1;
        let tolerated = config.number(Self::TOLERATED_FAILURES_KEY, -1, -1..=all_but_one as i64)?;
        let hour = 3600 * second;
        let period = optional_period(config, "dfs.datanode.scan.period.hours", 504 * hour, hour)?;
        let scan_rate: i64 = config.size("dfs.block.scanner.volume.bytes.per.second", 1 << 20, ..)?;
        let scan_rate = u64::try_from(scan_rate).ok().filter(|&rate| rate > 0);
        Ok(Self {
            data_directories,
            transfer_address: config.address(Self::TRANSFER_ADDRESS_KEY, "127.0.0.1:9866")?,
            ipc_address: config.address(Self::IPC_ADDRESS_KEY, "127.0.0.1:9867")?,
            http_address: config.address(Self::HTTP_ADDRESS_KEY, "127.0.0.1:9864")?,
            host_name: config.get("dfs.datanode.hostname"),
            advertised_address: config.parsed(
                "staddle.datanode.advertised-address",
                "host:port",
                host_and_port,
            )?,
            advertised_http_port: config.parsed(
                "staddle.datanode.advertised-http-port",
                "a port",
                |text| text.parse().ok().filter(|&port| port != 0),
            )?,
            use_host_names: config.boolean("dfs.datanode.use.datanode.hostname", false)?,
            heartbeat_interval: config.interval("dfs.heartbeat.interval", 3 * second, second)?,
            socket_timeout: config.interval("dfs.client.socket-timeout", 60 * second, millisecond)?,
            keepalive: config.interval("dfs.datanode.socket.reuse.keepalive", 4 * second, millisecond)?,
            drops_cache_behind_writes: config.boolean("dfs.datanode.drop.cache.behind.writes", false)?,
            max_transfers: config.number("dfs.datanode.max.transfer.threads", 4096, 1..=1 << 20)?,
            reserved_bytes: config.size("dfs.datanode.du.reserved", 0, ..)?,
            tolerated_failures: usize::try_from(tolerated).unwrap_or(all_but_one),
            disk_check_timeout: config.interval(
                "dfs.datanode.disk.check.timeout",
                600 * second,
                millisecond,
            )?,
            scanner: period
                .zip(scan_rate)
                .map(|(period, bytes_per_second)| ScannerSettings { period, bytes_per_second }),
            directory_scan_interval: optional_period(
                config,
                "dfs.datanode.directoryscan.interval",
                6 * hour,
                second,
            )?,
            repair_bandwidth: config.size("dfs.datanode.data.transfer.bandwidthPerSec", 0, ..)?,
            balance_bandwidth: config.size("dfs.datanode.balance.bandwidthPerSec", 100 << 20, ..)?,
        })
    }
}

/// A negative time means never, and zero means the default.
fn optional_period(
    config: &Config,
    key: &str,
    default: Duration,
    unit: Duration,
) -> Result<Option<Duration>, ConfigError> {
    if config.number(key, 0, ..0_i64).is_ok_and(|number| number < 0) {
        return Ok(None);
    }
    let period = config.duration(key, default, unit)?;
    Ok(Some(if period.is_zero() { default } else { period }))
}
