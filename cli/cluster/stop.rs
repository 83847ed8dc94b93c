//! `cluster stop`.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use rustix::{
    io::Errno,
    process::{Signal, kill_process},
};
use tokio::time::{Instant, sleep};

use super::{
    layout::{self, Cluster, Node, Role},
    process,
};

/// ZKFCs go first, so that stopping sets off no failover, and NameNodes before their journal.
const ORDER: [&[Role]; 3] = [&[Role::Zkfc], &[Role::NameNode], &[Role::JournalNode, Role::DataNode]];
/// Signals, and how long to wait after them. A frozen process acts on SIGTERM only once it continues, and a killed
/// one lasts until a busy disk has finished its sync.
const ESCALATION: [(&[Signal], Duration); 2] =
    [(&[Signal::TERM, Signal::CONT], Duration::from_secs(6)), (&[Signal::KILL], Duration::from_secs(60))];
const POLL_PERIOD: Duration = Duration::from_millis(5);

pub async fn run(cluster: &Cluster, names: &[String]) -> Result<()> {
    let nodes = cluster.select(names)?;
    let _lock = layout::lock(&cluster.dir)?;
    let mut stopped = Vec::new();
    for roles in ORDER {
        let group = nodes.iter().filter(|node| roles.contains(&node.role));
        stopped.extend(try_join_all(group.map(|node| stop(cluster, node))).await?.into_iter().flatten());
    }
    match stopped.is_empty() {
        true => writeln!(io::stdout(), "Nothing was running.")?,
        false => writeln!(io::stdout(), "Stopped {}.", stopped.join(", "))?,
    }
    Ok(())
}

/// The node's name, if it was running.
pub async fn stop(cluster: &Cluster, node: &Node) -> Result<Option<String>> {
    let Some(pid) = process::pid(cluster, node)? else { return Ok(None) };
    for (signals, patience) in ESCALATION {
        for &signal in signals {
            match kill_process(pid, signal) {
                Err(Errno::SRCH) => {}
                sent => sent.with_context(|| format!("cannot signal {}", node.name()))?,
            }
        }
        let deadline = Instant::now() + patience;
        while Instant::now() < deadline {
            sleep(POLL_PERIOD).await;
            if process::pid(cluster, node)?.is_none() {
                return Ok(Some(node.name()));
            }
        }
    }
    bail!("{} (pid {}) is still there after SIGKILL", node.name(), pid.as_raw_nonzero())
}
