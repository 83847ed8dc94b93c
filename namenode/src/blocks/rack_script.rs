//! Runs the operator's topology script: hosts in as arguments, one rack out for each.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use staddle_config::{canonical_host, canonical_rack};
use staddle_proto::peer::DataNodeAddress;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::time::timeout;

const MAX_RUNS_AT_ONCE: usize = 4;
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const RUN_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct RackScript {
    path: PathBuf,
    hosts_per_run: usize,
    runs: Semaphore,
}

impl RackScript {
    pub fn new(path: PathBuf, hosts_per_run: usize) -> Self {
        Self { path, hosts_per_run, runs: Semaphore::new(MAX_RUNS_AT_ONCE) }
    }

    pub async fn racks_of(&self, addresses: &[DataNodeAddress]) -> Result<Vec<String>> {
        let mut racks = Vec::new();
        for batch in addresses.chunks(self.hosts_per_run) {
            let _run = self.runs.acquire().await?;
            let answer = timeout(RUN_TIMEOUT, self.run(batch)).await;
            let answer = answer.with_context(|| format!("it ran for over {RUN_TIMEOUT:?}")).flatten();
            racks.extend(answer.with_context(|| format!("the topology script {:?} failed", self.path))?);
        }
        Ok(racks)
    }

    async fn run(&self, addresses: &[DataNodeAddress]) -> Result<Vec<String>> {
        let mut command = Command::new(&self.path);
        for DataNodeAddress { ip, .. } in addresses {
            // A DataNode says what its address is, and scripts are careless with their arguments.
            command.arg(canonical_host(ip).with_context(|| format!("{ip:?} is not a host"))?);
        }
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut output = String::new();
        child.stdout.take().expect("it is piped").take(MAX_OUTPUT_BYTES).read_to_string(&mut output).await?;
        let status = child.wait().await?;
        ensure!(status.success(), "it ended with {status}");
        let racks: Vec<_> = output.split_whitespace().collect();
        ensure!(
            racks.len() == addresses.len(),
            "it named {} racks for {} hosts",
            racks.len(),
            addresses.len()
        );
        racks
            .into_iter()
            .map(|rack| canonical_rack(rack).with_context(|| format!("{rack:?} is not a rack")))
            .collect()
    }
}
