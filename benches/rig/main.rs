//! What `scripts/bench` cannot do from Python: generate Staddle's images and edits, simulate its
//! DataNodes, fill its retry cache, and time the loopback interface.

#[path = "../../tests/scale/datanode.rs"]
mod datanode;
mod loopback;
mod retry_cache;
#[path = "../../tests/scale/seed.rs"]
mod seed;

use std::{io, path::PathBuf, sync::Arc};

use anyhow::Result;
use clap::{Parser, Subcommand};
use staddle_config::Config;
use staddle_journalnode::{Journal, JournalSettings};
use staddle_rpc::peer::Trust;
use tokio::runtime::Runtime;

use seed::workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Well within what the journal's writer may hold.
const MAX_UNCOMMITTED_EDITS: u64 = 50_000;

#[derive(Parser)]
struct Arguments {
    /// The cluster's site files, which say how to prove oneself to its daemons
    #[arg(long)]
    conf: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create the journal from an image of this many files, which is written at SCRATCH first
    Image { files: u64, scratch: PathBuf, journalnodes: Vec<String> },
    /// Log the writing of this many files to a journal that holds none
    Edits { files: u64, journalnodes: Vec<String> },
    /// Print a line, and then report three replicas of those files until the input ends
    Datanodes { files: u64, namenode: String },
    /// Print the figures of the loopback interface as JSON
    Loopback,
    /// Print the most bytes that the retry cache takes, when each client makes this many changes
    RetryCache { changes: u32 },
}

fn main() -> Result<()> {
    let Arguments { conf, command } = Arguments::parse();
    let trust = || Trust::from_config(&Config::load(conf.as_deref(), &[])?);
    match command {
        Command::Image { files, scratch, journalnodes } => {
            Runtime::new()?.block_on(seed::create_journal(journalnodes, trust()?, files, &scratch));
            std::fs::remove_file(scratch)?;
        }
        Command::Edits { files, journalnodes } => log_files(files, journalnodes, trust()?)?,
        Command::Datanodes { files, namenode } => {
            let runtime = Runtime::new()?;
            let _inside = runtime.enter();
            Arc::new(datanode::Fleet::in_a_ring(workload(files).blocks().collect()))
                .start(&namenode, &trust()?);
            println!("ready");
            io::copy(&mut io::stdin(), &mut io::sink())?;
        }
        Command::Loopback => println!("{}", loopback::measure()?),
        Command::RetryCache { changes } => println!("{}", retry_cache::peak_bytes(changes)?),
    }
    Ok(())
}

fn log_files(files: u64, journalnodes: Vec<String>, trust: Trust) -> Result<()> {
    let runtime = Runtime::new()?;
    let writer = runtime.block_on(async {
        Journal::new(journalnodes, JournalSettings::default(), trust).become_writer().await
    })?;
    workload(files).edits(|record| {
        let txid = writer.append(|batch| record.encode(batch));
        if txid.0.is_multiple_of(MAX_UNCOMMITTED_EDITS) {
            runtime.block_on(writer.settled(txid)).expect("the JournalNodes are up");
        }
    });
    runtime.block_on(writer.release());
    Ok(())
}
