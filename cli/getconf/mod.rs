//! `staddle getconf`: Hadoop's questions about the configuration, with its output and exit codes, and two of its own.

mod addresses;
mod check;
mod spelling;
mod unread;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use staddle_config::{
    Config, Secrets, current_name,
    keys::{self, HadoopDefault},
    listed_default,
};

pub use check::log_oversights;
use spelling::Names;

use crate::output::say;

/// Java's -1.
const FAILED: u8 = 255;

const USAGE: &str = "\
Usage: staddle getconf FLAG
Answers from the site files alone, as `hdfs getconf` does.

  -namenodes             the NameNodes' hosts
  -secondaryNameNodes    the secondary NameNodes' hosts
  -backupNodes           the backup nodes' hosts
  -journalNodes          the JournalNodes' hosts
  -includeFile           the file of the DataNodes that may join
  -excludeFile           the file of the DataNodes to decommission
  -nnRpcAddresses        the NameNodes' RPC addresses, one on each line
  -confKey KEY           the value of a key
  -values                each key that is set and that Staddle reads, as it is understood
  -check                 what is wrong, misspelt or without effect; exits with 1 on a fault";

pub async fn run(config: Config, words: Vec<String>) -> Result<ExitCode> {
    let flag = words.first().map(|flag| flag.to_lowercase()).unwrap_or_default();
    let operands = words.get(1..).unwrap_or_default();
    let command: fn(&Config) -> Result<ExitCode> = match flag.as_str() {
        "-help" | "--help" | "-h" => |_| print(USAGE),
        "-namenodes" => |config| print(&addresses::hosts(addresses::namenodes(config)?)),
        "-secondarynamenodes" => |config| print(&addresses::hosts(addresses::secondaries(config)?)),
        "-backupnodes" => |config| print(&addresses::hosts(addresses::backups(config)?)),
        "-journalnodes" => |config| print(&addresses::hosts(addresses::journalnodes(config)?)),
        "-nnrpcaddresses" => |config| print(&addresses::lines(addresses::namenodes(config)?)),
        "-includefile" => |config| print_key(config, keys::HOSTS.name()),
        "-excludefile" => |config| print_key(config, keys::HOSTS_EXCLUDE.name()),
        "-values" => print_values,
        "-check" => check::run,
        "-confkey" => {
            return Ok(match operands {
                [key] => print_key(&config, key.trim()).unwrap_or_else(fail),
                _ => fail("usage: -confKey [key]"),
            });
        }
        _ => return Ok(fail(USAGE)),
    };
    Ok(match operands.first() {
        Some(operand) => fail(format!("Did not expect argument: {operand}")),
        None => command(&config).unwrap_or_else(fail),
    })
}

fn print(text: &str) -> Result<ExitCode> {
    say(text).map(|()| ExitCode::SUCCESS)
}

fn fail(cause: impl std::fmt::Display) -> ExitCode {
    eprintln!("{cause}");
    ExitCode::from(FAILED)
}

fn print_key(config: &Config, key: &str) -> Result<ExitCode> {
    let Some(written) = config.raw(key).or_else(|| listed_default(key)) else {
        bail!("Configuration {key} is missing.");
    };
    // Printing stars instead would let a script take them for the password.
    ensure!(!Secrets::new(config)?.hides(key), "Configuration {key} is secret, and is not shown.");
    let expansion = config.expansion(written);
    ensure!(
        !expansion.is_too_deep(),
        "Variable substitution depth too large: the variables of {key} never end"
    );
    if let Some(row) = keys::named(current_name(key)).filter(|_| config.raw(key).is_none())
        && let (HadoopDefault::Other(_), Some(own)) = (row.hadoop, row.default)
    {
        eprintln!("{key} is not set. This is Hadoop's default, and Staddle's is {own}.");
    }
    print(&expansion.text)
}

fn print_values(config: &Config) -> Result<ExitCode> {
    let (names, secrets) = (Names::new(config), Secrets::new(config)?);
    for (key, _) in config.raw_settings() {
        let Some(row) = names.row(key) else { continue };
        if secrets.hides(key) {
            say(format_args!("{key} is secret"))?;
        } else if let Some(value) = config.value(row, key)? {
            say(format_args!("{key}={}", value.to_string().replace('\n', "\\n")))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
