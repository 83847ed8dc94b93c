//! The one binary, `staddle`: its commands, and how each ends.

mod balancer;
mod bench;
mod certificates;
mod cluster;
mod completions;
mod daemon;
mod dfsadmin;
mod fs;
mod fsck;
mod getconf;
mod haadmin;
mod handover;
mod help;
mod hosts;
mod import;
mod log;
mod options;
mod output;
mod pages;
mod preflight;
mod tools;
mod viewers;
mod zkfc;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Result, bail};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use staddle_config::Config;
use staddle_namenode::Mode;

use options::{HadoopArgs, Options, Overrides};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A JournalNode computes little, and each further thread costs memory and wake-ups.
const JOURNALNODE_THREADS: usize = 2;

const EXAMPLES: &str = "\
Examples:
  staddle cluster start                         start a cluster in ./staddle-cluster
  staddle fs -put README.md /                   store a file in it
  staddle cluster stop                          stop it, and keep its data
  staddle configure --conf /etc/staddle a b c   write the site files for three hosts
  staddle serve --conf /etc/staddle             and run this on each

Each command has examples of its own: staddle COMMAND --help";

/// A highly available file system that HDFS clients use unchanged
#[derive(Parser)]
#[command(name = "staddle", version, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start, inspect or stop a whole cluster on this machine
    Cluster(cluster::ClusterArgs),
    /// Write the site files for a cluster on several hosts
    Configure(hosts::configure::ConfigureArgs),
    /// Run every daemon that the site files put on this host, in the foreground
    Serve(hosts::serve::ServeArgs),
    /// Ask every daemon in the site files, and exit with 0 if the cluster is whole
    Status(hosts::status::StatusArgs),
    /// Make the certificates with which daemons prove themselves
    Certificates(certificates::Args),
    /// Print the script that completes staddle's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Take over the directories that a stopped Apache HDFS has on this host
    Import(import::ImportArgs),
    /// Show or change which NameNode is active
    Haadmin(HadoopArgs),
    /// Run a NameNode in the foreground [-observer | -checkpoint | -backup | -importCheckpoint]
    Namenode(HadoopArgs),
    /// Run a JournalNode in the foreground
    Journalnode(Overrides),
    /// Run a DataNode in the foreground
    Datanode(Overrides),
    /// Run a NameNode's failover controller in the foreground [-formatZK [-force] [-nonInteractive]]
    Zkfc(HadoopArgs),
    /// Work with files, as with `hadoop fs`
    #[command(disable_help_flag = true, visible_alias = "dfs")]
    Fs(HadoopArgs),
    /// Check the blocks under a path, as with `hdfs fsck`
    #[command(disable_help_flag = true)]
    Fsck(HadoopArgs),
    /// Administer the cluster, as with `hdfs dfsadmin`
    #[command(disable_help_flag = true)]
    Dfsadmin(HadoopArgs),
    /// Show what changed between two snapshots
    #[command(disable_help_flag = true, name = "snapshotDiff")]
    SnapshotDiff(HadoopArgs),
    /// List the directories that allow snapshots
    #[command(disable_help_flag = true, name = "lsSnapshottableDir")]
    LsSnapshottableDir(HadoopArgs),
    /// List a directory's snapshots
    #[command(disable_help_flag = true, name = "lsSnapshot")]
    LsSnapshot(HadoopArgs),
    /// List, show or set storage policies
    #[command(disable_help_flag = true)]
    Storagepolicies(HadoopArgs),
    /// Show users' groups, as the NameNode sees them
    #[command(disable_help_flag = true)]
    Groups(HadoopArgs),
    /// Get, renew, cancel or print a delegation token, as with `hdfs fetchdt`
    #[command(disable_help_flag = true)]
    Fetchdt(HadoopArgs),
    /// Even out the DataNodes' use of their disks, as with `hdfs balancer`
    #[command(disable_help_flag = true)]
    Balancer(HadoopArgs),
    /// Print an image, as with `hdfs oiv`
    #[command(disable_help_flag = true)]
    Oiv(HadoopArgs),
    /// Print a file of edits, as with `hdfs oev`
    #[command(disable_help_flag = true)]
    Oev(HadoopArgs),
    /// Measure this or any other HDFS under load
    Bench(bench::BenchArgs),
    /// Show or check the configuration, as with `hdfs getconf`
    #[command(disable_help_flag = true)]
    Getconf(HadoopArgs),
    #[command(hide = true, disable_help_flag = true)]
    Ec(HadoopArgs),
    #[command(hide = true, disable_help_flag = true)]
    Crypto(HadoopArgs),
    #[command(hide = true, disable_help_flag = true)]
    Cacheadmin(HadoopArgs),
}

fn main() -> ExitCode {
    // A panic may leave an edit half applied: the process must stop, so that another takes over. The
    // profile's `panic = "abort"` would do that too, but has tests build every crate twice.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    parse_and_run().unwrap_or_else(|error| {
        eprintln!("staddle: {}", format!("{error:#}").replace(['\n', '\r'], " "));
        ExitCode::FAILURE
    })
}

fn parse_and_run() -> Result<ExitCode> {
    let mut command = help::with_examples(Cli::command(), "");
    let matches = command.get_matches_mut();
    let postscript = help::postscript(&command, &matches);
    let cli = Cli::from_arg_matches(&matches)?;
    drop((command, matches));
    let code = run(cli)?;
    // Even an empty write would try again what a closed pipe has refused, and its error would replace `code`.
    if let Some(postscript) = postscript {
        write!(io::stdout(), "{postscript}")?;
    }
    Ok(code)
}

fn run(Cli { options, command }: Cli) -> Result<ExitCode> {
    match command {
        Command::Cluster(args) => block_on(cluster::run(options, args)),
        Command::Configure(args) => hosts::configure::run(&options, &args),
        Command::Serve(args) => hosts::serve::run(options, args),
        Command::Status(args) => block_on(hosts::status::run(options, args)),
        Command::Certificates(args) => certificates::run(args),
        Command::Completions { shell } => completions::print(shell, Cli::command()),
        Command::Import(args) => import::run(args),
        Command::Haadmin(args) => hadoop_command(options, args, haadmin::run),
        Command::Journalnode(more) => daemon::run(
            "journalnode",
            &options.with(more),
            |_| Ok(JOURNALNODE_THREADS),
            staddle_journalnode::run,
        ),
        Command::Datanode(more) => {
            daemon::run("datanode", &options.with(more), |_| Ok(daemon::all_cores()), staddle_datanode::run)
        }
        Command::Namenode(args) => namenode(options, args),
        Command::Fs(args) => hadoop_command(options, args, fs::run),
        Command::Fsck(args) => hadoop_command(options, args, fsck::run),
        Command::Zkfc(args) => zkfc::run(options, args),
        Command::Dfsadmin(args) => hadoop_command(options, args, dfsadmin::run),
        Command::Balancer(args) => hadoop_command(options, args, balancer::run),
        Command::Bench(args) => bench::run(options, args),
        Command::SnapshotDiff(args) => hadoop_command(options, args, tools::snapshots::diff),
        Command::LsSnapshottableDir(args) => {
            hadoop_command(options, args, tools::snapshots::list_directories)
        }
        Command::LsSnapshot(args) => hadoop_command(options, args, tools::snapshots::list_snapshots),
        Command::Storagepolicies(args) => hadoop_command(options, args, tools::storage_policies::run),
        Command::Groups(args) => hadoop_command(options, args, tools::groups::run),
        Command::Fetchdt(args) => hadoop_command(options, args, tools::fetchdt::run),
        Command::Oiv(args) => view(options, args, &viewers::OIV),
        Command::Oev(args) => view(options, args, &viewers::OEV),
        Command::Ec(_) => bail!("unsupported: Staddle has no erasure coding"),
        Command::Crypto(_) => bail!("unsupported: Staddle has no encryption zones"),
        Command::Cacheadmin(_) => bail!("unsupported: Staddle has no cache directives"),
        Command::Getconf(args) => hadoop_command(options, args, getconf::run),
    }
}

fn namenode(mut options: Options, args: HadoopArgs) -> Result<ExitCode> {
    let mode = match options.take_generic_anywhere(args)?.join(" ").as_str() {
        "" => Mode::Member,
        "-observer" => Mode::Observer,
        "-checkpoint" => Mode::Checkpoint,
        "-backup" => Mode::Backup,
        "-importCheckpoint" => Mode::Rebuild,
        "-format" | "-bootstrapStandby" => {
            bail!("an empty NameNode creates or joins its cluster by itself: just start it")
        }
        other => bail!("namenode takes -observer, -checkpoint, -backup or -importCheckpoint, not {other:?}"),
    };
    daemon::run("namenode", &options, daemon::namenode_threads, async |config, shutdown| {
        handover::run_namenode(config, mode, shutdown).await
    })
}

/// Runs a command that parses its own Hadoop-style arguments.
fn hadoop_command(
    mut options: Options,
    args: HadoopArgs,
    command: impl AsyncFnOnce(Config, Vec<String>) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let args = options.take_generic(args)?;
    block_on(command(options.load()?, args))
}

/// A viewer takes the generic options, and reads no settings.
fn view(mut options: Options, args: HadoopArgs, viewer: &viewers::Viewer) -> Result<ExitCode> {
    Ok(viewer.run(options.take_generic(args)?))
}

fn block_on(command: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // Dropping the runtime would wait for a blocked read of standard input.
    runtime.shutdown_background();
    outcome
}
