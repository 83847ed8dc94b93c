//! The small commands of Hadoop's `hdfs` script, with their output and exit codes.

pub mod fetchdt;
pub mod groups;
pub mod snapshots;
pub mod storage_policies;

use std::process::ExitCode;

use anyhow::Result;
use staddle_config::Config;

use crate::fs::Shell;

/// Runs a command that ends with 1 on any error, after its name and the cause.
async fn run(
    name: &str,
    config: Config,
    command: impl AsyncFnOnce(&Shell) -> Result<()>,
) -> Result<ExitCode> {
    let shell = Shell::new(name, config)?;
    let outcome = command(&shell).await;
    Ok(if shell.finish(outcome) == ExitCode::SUCCESS { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn is_help(word: &str) -> bool {
    matches!(word, "-help" | "--help" | "-h")
}

/// Prints the usage, which is an error unless it was asked for.
fn usage(text: &str, words: &[String]) -> Result<ExitCode> {
    if words.first().is_some_and(|word| is_help(word)) {
        return crate::output::say(format_args!("Usage: staddle {text}")).map(|()| ExitCode::SUCCESS);
    }
    eprintln!("Usage: staddle {text}");
    Ok(ExitCode::FAILURE)
}
