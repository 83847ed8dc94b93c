//! How a command reaches the cluster: through the active, each NameNode in turn, or one node.

use std::{fmt::Display, net::SocketAddr};

use anyhow::{Context, Result, ensure};
use prost::Message;
use serde_json::{Value, json};
use staddle_client::{Client, command_login, path::Uri};
use staddle_config::{Config, NameNodeAddress, Nameservice, split_address};
use staddle_rpc::RpcError;
use tokio::net::lookup_host;

use crate::{
    fs::{client_for, flags::misuse, format_time},
    output::say,
};

pub struct Admin {
    pub config: Config,
    /// Finds the active.
    pub client: Client,
    pub wants_json: bool,
}

/// One NameNode, whatever its role.
pub struct Target {
    pub client: Client,
    /// As Java prints it. Hadoop names no address for a NameNode without a nameservice.
    address: Option<String>,
}

impl Admin {
    pub fn new(config: Config, wants_json: bool) -> Result<Self> {
        Ok(Self { client: client_for(&config, Uri::parse("/"))?, config, wants_json })
    }

    /// Prints a report in the form that was asked for.
    pub fn show(&self, text: impl Display, json: Value) -> Result<()> {
        if self.wants_json { say_json(json) } else { say(text) }
    }

    /// Makes one call to the node at `address`, of any kind.
    pub async fn call_node<Response: Message + Default>(
        &self,
        address: &str,
        (protocol, method): (&str, &str),
        request: &impl Message,
    ) -> Result<Response> {
        ensure!(split_address(address).is_some(), misuse(format!("{address:?} is not host:port")));
        // A delegation token is good at a NameNode alone.
        let (node, login) = (Nameservice::named(&self.config, address)?, command_login(&self.config)?);
        let client = Client::with_login(node, self.client.settings().clone(), login);
        match client.call_other(protocol, method, request).await {
            Err(RpcError::Io(cause)) => Err(RpcError::Io(cause)).context(format!("{address} is unreachable")),
            outcome => Ok(outcome?),
        }
    }

    /// Runs `work` on every NameNode, and prints the line that it returns. One that fails does not
    /// keep it from the others; Hadoop reports that one as "`action` failed for" its address.
    pub async fn on_each_namenode(
        &self,
        action: &str,
        work: impl AsyncFn(&Target) -> Result<String>,
    ) -> Result<()> {
        self.ask_each_namenode(action, async |target| Ok((work(target).await?, json!({})))).await
    }

    /// The same for a report, which `work` also returns as a JSON object.
    pub async fn ask_each_namenode(
        &self,
        action: &str,
        work: impl AsyncFn(&Target) -> Result<(String, Value)>,
    ) -> Result<()> {
        let (mut causes, mut answers) = (Vec::new(), Vec::new());
        for namenode in &self.client.nameservice().namenodes {
            let target = self.target(namenode).await;
            let mut answer = match work(&target).await {
                Ok((_, answer)) if self.wants_json => answer,
                Ok((line, answer)) => say(line).map(|()| answer)?,
                Err(cause) => {
                    if let Some(address) = &target.address {
                        eprintln!("{action} failed for {address}");
                    }
                    causes.push(format!("{cause:#}"));
                    json!({ "error": causes.last() })
                }
            };
            (answer["id"], answer["address"]) = (json!(namenode.id), json!(namenode.rpc));
            answers.push(answer);
        }
        if self.wants_json {
            say_json(json!({ "namenodes": answers }))?;
        }
        ensure!(causes.is_empty(), causes.join("; "));
        Ok(())
    }

    async fn target(&self, namenode: &NameNodeAddress) -> Target {
        let all = self.client.nameservice();
        let alone = Nameservice { namenodes: vec![namenode.clone()], ..all.clone() };
        Target {
            client: Client::with_login(alone, self.client.settings().clone(), self.client.login().clone()),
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

/// As Java prints a `Date`, but always in UTC.
pub fn java_date(milliseconds: u64) -> String {
    format_time(milliseconds, &jiff::tz::TimeZone::UTC, "%a %b %d %H:%M:%S UTC %Y")
}

pub fn say_json(document: Value) -> Result<()> {
    say(format_args!("{document:#}"))
}
