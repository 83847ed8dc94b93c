//! `staddle cluster`: a whole cluster on this machine, with a background process for each node.

mod import;
mod layout;
mod ports;
mod process;
pub mod site;
mod start;
mod status;
mod stop;

use std::{
    path::{self, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};

use crate::options::{DEFAULT_CLUSTER_DIR, Options};
use layout::Cluster;
pub use layout::Role;

#[derive(Args)]
pub struct ClusterArgs {
    /// The cluster's directory [default: the one above --conf, then ./staddle-cluster]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Create the cluster or start its nodes that are down, and wait until it accepts writes
    Start(start::StartArgs),
    /// Show the state of each node
    Status {
        /// Print {"nodes": [...]}
        #[arg(long)]
        json: bool,
    },
    /// Stop the nodes, and keep their data
    Stop {
        /// Only these, such as nn1, jn2, dn3 or zkfc1
        #[arg(value_name = "NODE")]
        nodes: Vec<String>,
    },
}

pub async fn run(options: Options, args: ClusterArgs) -> Result<ExitCode> {
    let dir = match (args.dir, &options.conf) {
        (Some(dir), _) => path::absolute(dir)?,
        (None, Some(conf)) => match path::absolute(conf)?.parent() {
            Some(dir) if conf.ends_with("conf") && Cluster::find(dir)?.is_some() => dir.to_owned(),
            _ => bail!("{} is not a local cluster's conf directory; use --dir and -D", conf.display()),
        },
        (None, None) => path::absolute(DEFAULT_CLUSTER_DIR)?,
    };
    ensure!(
        options.overrides.settings.is_empty() || matches!(args.action, Action::Start(_)),
        "only `cluster start` stores -D settings"
    );
    match args.action {
        Action::Start(args) => start::run(&dir, args, options.overrides.settings).await?,
        Action::Status { json } => status::run(&Cluster::open(&dir)?, json).await?,
        Action::Stop { nodes } => stop::run(&Cluster::open(&dir)?, &nodes).await?,
    }
    Ok(ExitCode::SUCCESS)
}
