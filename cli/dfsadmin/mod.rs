//! `staddle dfsadmin`, with the commands and output of Hadoop's DFSAdmin.

mod admin;
mod commands;
mod datanodes;
mod directories;
mod images;
mod namenodes;
mod one_datanode;
mod reconfig;
mod report;
mod safe_mode;
mod upgrades;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use staddle_config::Config;

use crate::fs::{BROKEN_PIPE_EXIT_CODE, USAGE_EXIT_CODE, flags::UsageError};
use crate::output::{is_closed_pipe, say};
use admin::Admin;
pub use admin::java_date;
use commands::{COMMANDS, Command, UNSUPPORTED};
pub use datanodes::datanodes;

const JSON: &str = "--json";

/// What a command returns to have its usage printed.
#[derive(Debug, thiserror::Error)]
#[error("incorrect arguments")]
struct BadArguments;

/// What a command returns when it has already printed its errors.
#[derive(Debug, thiserror::Error)]
#[error("some paths failed")]
struct Reported;

pub async fn run(config: Config, args: Vec<String>) -> Result<ExitCode> {
    let (json, args): (Vec<_>, Vec<_>) = args.iter().map(String::as_str).partition(|&arg| arg == JSON);
    let Err(error) = execute(config, &args, !json.is_empty()).await else { return Ok(ExitCode::SUCCESS) };
    if is_closed_pipe(&error) {
        return Ok(BROKEN_PIPE_EXIT_CODE.into());
    }
    if !error.is::<Reported>() {
        eprintln!("{error:#}");
    }
    Ok(USAGE_EXIT_CODE.into())
}

async fn execute(config: Config, args: &[&str], json: bool) -> Result<()> {
    let (command, args) = match args {
        [] => bail!(summary()),
        ["-help" | "--help" | "-h"] => return say(help()),
        ["-help" | "--help" | "-h", name, ..] | [name, "-help" | "--help"] => {
            return say(find(&format!("-{}", name.trim_start_matches('-')))?.help());
        }
        [name, args @ ..] => (find(name)?, args),
    };
    let (prefix, usage) = (&command.name[1..], format!("Usage: staddle dfsadmin {}", command.form()));
    ensure!(command.has_json || !json, "{prefix}: it prints no report, so it takes no {JSON}\n{usage}");
    match async { (command.run)(&Admin::new(config, json)?, args).await }.await {
        Err(error) if error.is::<BadArguments>() => bail!(usage),
        Err(error) if error.is::<UsageError>() => bail!("{prefix}: {error}\n{usage}"),
        outcome => outcome.map_err(|error| error.context(prefix)),
    }
}

fn find(name: &str) -> Result<&'static Command> {
    let prefix = name.trim_start_matches('-');
    if let Some((_, why)) = UNSUPPORTED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        bail!("{prefix}: unsupported: {why}");
    }
    match COMMANDS.iter().find(|command| command.name.eq_ignore_ascii_case(name)) {
        Some(command) => Ok(command),
        None => bail!("{prefix}: Unknown command\n{}", summary()),
    }
}

pub fn summary() -> String {
    let forms: String = COMMANDS.iter().map(|command| format!("\n\t{}", command.form())).collect();
    format!("Usage: staddle dfsadmin{forms}\n\t[-help [cmd]]")
}

fn help() -> String {
    let built = COMMANDS.iter().map(Command::help);
    let others = UNSUPPORTED.iter().map(|(name, why)| format!("{name}\n\tUnsupported: {why}."));
    let usage = "Usage: staddle dfsadmin [--conf DIR] [-fs URI] [-D key=value]... COMMAND\n".to_owned();
    [usage].into_iter().chain(built).chain(others).collect::<Vec<_>>().join("\n")
}

impl Command {
    fn call(&self) -> String {
        let json = if self.has_json { "[--json]" } else { "" };
        [self.name, self.operands, json].into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" ")
    }

    fn form(&self) -> String {
        format!("[{}]", self.call())
    }

    fn help(&self) -> String {
        format!("{}\n\t{}", self.call(), self.purpose)
    }
}
