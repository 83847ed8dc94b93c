//! `cluster status`, and the probe of one node that `cluster start` polls with.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::Result;
use futures::future::try_join_all;
use serde::Serialize;
use tokio::time::timeout;

use super::{
    layout::{Cluster, Node, Role},
    process,
};

const PROBE_TIMEOUT: Duration = Duration::from_millis(1200);

pub const DOWN: &str = "down";
pub const UNRESPONSIVE: &str = "unresponsive";
pub const STARTING: &str = "starting";

#[derive(Serialize)]
pub struct NodeStatus {
    pub name: String,
    role: Role,
    pid: Option<i32>,
    pub state: String,
    /// What the node is waiting for.
    pub detail: Option<String>,
    rpc: String,
    http: String,
    dir: String,
    log: String,
}

pub async fn probe(cluster: &Cluster, node: &Node) -> Result<NodeStatus> {
    let alive = || anyhow::Ok(process::pid(cluster, node)?.map(|pid| pid.as_raw_nonzero().get()));
    let answer = match alive()? {
        Some(_) => timeout(PROBE_TIMEOUT, cluster.web()?.status(&node.http())).await.ok(),
        None => None,
    };
    // It may have died while it was asked.
    let pid = alive()?;
    let (state, detail) = match (pid, answer) {
        (None, _) => (DOWN.to_owned(), None),
        (Some(pid), Some(Ok(status))) if status.pid == pid.cast_unsigned() => (status.state, status.detail),
        // Its port is not open yet.
        (Some(_), Some(_)) => (STARTING.to_owned(), None),
        (Some(_), None) => (UNRESPONSIVE.to_owned(), None),
    };
    Ok(NodeStatus {
        name: node.name(),
        role: node.role,
        pid,
        state,
        detail,
        rpc: node.rpc(),
        http: node.http(),
        dir: cluster.storage(node).display().to_string(),
        log: cluster.log(node).display().to_string(),
    })
}

pub async fn probe_all(cluster: &Cluster) -> Result<Vec<NodeStatus>> {
    try_join_all(cluster.nodes.iter().map(|node| probe(cluster, node))).await
}

pub async fn run(cluster: &Cluster, json: bool) -> Result<()> {
    let nodes = probe_all(cluster).await?;
    let mut out = io::stdout().lock();
    if json {
        return Ok(writeln!(out, "{:#}", serde_json::json!({ "nodes": nodes }))?);
    }
    let mut row = |[name, state, pid, rpc, http, detail]: [&str; 6]| {
        writeln!(out, "{}", format!("{name:<7}{state:<14}{pid:<9}{rpc:<17}{http:<17}{detail}").trim_end())
    };
    row(["NODE", "STATE", "PID", "RPC", "HTTP", ""])?;
    for node in &nodes {
        let pid = node.pid.map_or("-".to_owned(), |pid| pid.to_string());
        row([
            &node.name,
            &node.state,
            &pid,
            &node.rpc,
            &node.http,
            node.detail.as_deref().unwrap_or_default(),
        ])?;
    }
    Ok(())
}
