//! The two ways in which a command reaches the cluster: through the active, or each NameNode in turn.

use std::{
    fmt::Display,
    io::{self, Write},
    net::SocketAddr,
};

use anyhow::{Result, ensure};
use staddle_client::{Client, path::Uri};
use staddle_config::{Config, NameNodeAddress, Nameservice, split_address};
use tokio::net::lookup_host;

use crate::fs::client_for;

pub struct Admin {
    pub config: Config,
    /// Finds the active.
    pub client: Client,
}

/// One NameNode, whatever its role.
pub struct Target {
    pub client: Client,
    /// As Java prints it. Hadoop names no address for a NameNode without a nameservice.
    address: Option<String>,
}

impl Admin {
    pub fn new(config: Config) -> Result<Self> {
        Ok(Self { client: client_for(&config, Uri::parse("/"))?, config })
    }

    /// Runs `work` on every NameNode, and prints the line that it returns. One that fails does not
    /// keep it from the others; Hadoop reports that one as "`action` failed for" its address.
    pub async fn on_each_namenode(
        &self,
        action: &str,
        work: impl AsyncFn(&Target) -> Result<String>,
    ) -> Result<()> {
        let mut causes = Vec::new();
        for namenode in &self.client.nameservice().namenodes {
            let target = self.target(namenode).await;
            match work(&target).await {
                Ok(line) => say(line)?,
                Err(cause) => {
                    if let Some(address) = &target.address {
                        eprintln!("{action} failed for {address}");
                    }
                    causes.push(format!("{cause:#}"));
                }
            }
        }
        ensure!(causes.is_empty(), causes.join("; "));
        Ok(())
    }

    async fn target(&self, namenode: &NameNodeAddress) -> Target {
        let all = self.client.nameservice();
        let alone = Nameservice { namenodes: vec![namenode.clone()], ..all.clone() };
        Target {
            client: Client::new(alone, self.client.settings().clone()),
            address: if all.id == namenode.rpc { None } else { Some(java_address(&namenode.rpc).await) },
        }
    }
}

impl Target {
    /// Its address, or without a nameservice its URI.
    pub fn name(&self) -> String {
        self.address.clone().unwrap_or_else(|| format!("hdfs://{}", self.client.nameservice().id))
    }

    /// `text`, followed by `preposition` and the address if Hadoop would print one.
    pub fn line(&self, text: &str, preposition: &str) -> String {
        self.address.as_ref().map_or(text.to_owned(), |address| format!("{text} {preposition} {address}"))
    }
}

/// `name/ip:port`, where an address that was given as a number has no name.
async fn java_address(address: &str) -> String {
    let (host, port) = split_address(address).expect("a NameNode's addresses are checked");
    let name = if address.parse::<SocketAddr>().is_ok() { "" } else { host };
    match lookup_host(address).await.ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6)) {
        Some(resolved) => format!("{name}/{resolved}"),
        None => format!("{name}/<unresolved>:{port}"),
    }
}

/// Unlike `println!`, it survives a closed pipe.
pub fn say(line: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}
