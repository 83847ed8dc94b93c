//! The DataNode's settings.

use std::{path::PathBuf, time::Duration};

use staddle_proto::hadoop::StorageTypeProto;

use super::listening::listen_address;
use crate::{
    Config, ConfigError, TransferPolicy,
    keys::{self, Key},
    split_address,
};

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
    pub transfer: TransferPolicy,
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
    pub const TRANSFER_ADDRESS_KEY: &str = keys::DATANODE_ADDRESS.name();
    pub const IPC_ADDRESS_KEY: &str = keys::DATANODE_IPC_ADDRESS.name();
    pub const TOLERATED_FAILURES_KEY: &str = keys::DATANODE_FAILED_VOLUMES_TOLERATED.name();

    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let host_and_port =
            |address: &str| split_address(address).map(|(host, port)| (host.to_owned(), port));
        let data_directories = config.read(keys::DATANODE_DATA_DIR)?;
        let all_but_one = data_directories.len() - 1;
        let tolerated = config.setting(keys::DATANODE_FAILED_VOLUMES_TOLERATED)?;
        let tolerated_failures = usize::try_from(tolerated.read()?).unwrap_or(all_but_one);
        if tolerated_failures > all_but_one {
            return Err(tolerated.invalid(format!("a whole number from -1 up to {all_but_one}")));
        }
        let scan_rate = u64::try_from(config.read(keys::BLOCK_SCANNER_RATE)?).ok().filter(|&rate| rate > 0);
        let transfer_address = listen_address(config, keys::DATANODE_ADDRESS, None)?;
        let advertised_address =
            config.setting(keys::DATANODE_ADVERTISED_ADDRESS)?.parse_given(host_and_port)?;
        let reached_at = advertised_address.clone().or_else(|| host_and_port(&transfer_address));
        Ok(Self {
            data_directories,
            transfer: TransferPolicy::from_config(config, reached_at.map_or(0, |(_, port)| port))?,
            transfer_address,
            ipc_address: listen_address(config, keys::DATANODE_IPC_ADDRESS, None)?,
            http_address: listen_address(config, keys::DATANODE_HTTP_ADDRESS, None)?,
            host_name: config.given(keys::DATANODE_HOSTNAME)?,
            advertised_address,
            advertised_http_port: config.given(keys::DATANODE_ADVERTISED_HTTP_PORT)?,
            use_host_names: config.read(keys::DATANODE_USE_HOSTNAME)?,
            heartbeat_interval: config.read(keys::HEARTBEAT_INTERVAL)?,
            socket_timeout: config.read(keys::CLIENT_SOCKET_TIMEOUT)?,
            keepalive: config.read(keys::DATANODE_KEEPALIVE)?,
            drops_cache_behind_writes: config.read(keys::DATANODE_DROP_CACHE_BEHIND_WRITES)?,
            max_transfers: config.read(keys::DATANODE_MAX_TRANSFER_THREADS)?,
            reserved_bytes: config.read(keys::DATANODE_DU_RESERVED)?,
            tolerated_failures,
            disk_check_timeout: config.read(keys::DATANODE_DISK_CHECK_TIMEOUT)?,
            scanner: period(config, keys::DATANODE_SCAN_PERIOD)?
                .zip(scan_rate)
                .map(|(period, bytes_per_second)| ScannerSettings { period, bytes_per_second }),
            directory_scan_interval: period(config, keys::DATANODE_DIRECTORYSCAN_INTERVAL)?,
            repair_bandwidth: config.read(keys::DATANODE_TRANSFER_BANDWIDTH)?,
            balance_bandwidth: config.read(keys::DATANODE_BALANCE_BANDWIDTH)?,
        })
    }
}

/// Zero means the default.
fn period(config: &Config, key: Key<Option<Duration>>) -> Result<Option<Duration>, ConfigError> {
    match config.read(key)? {
        Some(Duration::ZERO) => Config::default().read(key),
        period => Ok(period),
    }
}
