//! The DataNode's settings.

use std::{path::PathBuf, time::Duration};

use crate::{Config, ConfigError, split_address};

#[derive(Clone, Debug)]
pub struct DataNodeSettings {
    pub data_directories: Vec<PathBuf>,
    pub transfer_address: String,
    pub ipc_address: String,
    pub http_address: String,
    /// The name that clients use when they connect by host name.
    pub host_name: Option<String>,
    /// Where others reach the data transfer port, if not where it listens.
    pub advertised_address: Option<(String, u16)>,
    /// Whether to reach other DataNodes by host name instead of IP address.
    pub use_host_names: bool,
    pub heartbeat_interval: Duration,
    /// How long a peer may stay silent, or refuse bytes, during a transfer.
    pub socket_timeout: Duration,
    /// How long a connection may stay idle between two requests.
    pub keepalive: Duration,
    pub max_transfers: usize,
    /// Space to leave free on each disk.
    pub reserved_bytes: u64,
}

impl DataNodeSettings {
    pub const TRANSFER_ADDRESS_KEY: &str = "dfs.datanode.address";
    pub const IPC_ADDRESS_KEY: &str = "dfs.datanode.ipc.address";
    pub const HTTP_ADDRESS_KEY: &str = "dfs.datanode.http.address";

    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let (second, millisecond) = (Duration::from_secs(1), Duration::from_millis(1));
        let host_and_port =
            |address: &str| split_address(address).map(|(host, port)| (host.to_owned(), port));
        Ok(Self {
            data_directories: config.directories("dfs.datanode.data.dir", "${hadoop.tmp.dir}/dfs/data")?,
            transfer_address: config.address(Self::TRANSFER_ADDRESS_KEY, "127.0.0.1:9866")?,
            ipc_address: config.address(Self::IPC_ADDRESS_KEY, "127.0.0.1:9867")?,
            http_address: config.address(Self::HTTP_ADDRESS_KEY, "127.0.0.1:9864")?,
            host_name: config.get("dfs.datanode.hostname"),
            advertised_address: config.parsed(
                "staddle.datanode.advertised-address",
                "host:port",
                host_and_port,
            )?,
            use_host_names: config.boolean("dfs.datanode.use.datanode.hostname", false)?,
            heartbeat_interval: config.interval("dfs.heartbeat.interval", 3 * second, second)?,
            socket_timeout: config.interval("dfs.client.socket-timeout", 60 * second, millisecond)?,
            keepalive: config.interval("dfs.datanode.socket.reuse.keepalive", 4 * second, millisecond)?,
            max_transfers: config.number("dfs.datanode.max.transfer.threads", 4096, 1..=1 << 20)?,
            reserved_bytes: config.size("dfs.datanode.du.reserved", 0, ..)?,
        })
    }
}
