//! `staddle fs`: the commands of Hadoop's FsShell, with its flags, output and exit codes.
//!
//! Commands run on the main thread, where local files and standard streams may block: the runtime's
//! workers keep pipelines and leases alive meanwhile.

mod acls;
mod commands;
mod contents;
mod copy;
mod count;
mod destination;
mod display;
mod find;
pub mod flags;
pub mod glob;
mod inspect;
mod item;
mod local;
mod ls;
mod names;
mod ordered;
mod pattern;
mod permissions;
mod place;
mod preserve;
mod remove;
mod sequence_file;
mod shell;
mod sidecar;
mod size;
mod snapshots;
mod space;
mod staging;
mod streams;
mod trash;
mod walk;
mod writable;
mod xattrs;

use std::process::ExitCode;

use anyhow::Result;
use staddle_config::Config;

use commands::{COMMANDS, Command};
pub use count::{QUOTA_TYPES, storage_type};
use flags::UsageError;
pub use ls::{MINUTES, format_time};
pub use shell::{BROKEN_PIPE_EXIT_CODE, Shell, client_for};
pub use size::describe_bytes;

/// What Java's exit code of -1 becomes.
pub const USAGE_EXIT_CODE: u8 = 255;

const USAGE: &str = "Usage: staddle fs [generic options]";
const GENERIC_OPTIONS: &str = "
Generic options go before the command:
  --conf DIR      the directory with core-site.xml and hdfs-site.xml
  -conf FILE      a further file of settings
  -D KEY=VALUE    a setting, which wins over the files
  -fs URI         the file system of paths that name none
  -tokenCacheFile FILE
                  a file of delegation tokens
";

pub async fn run(config: Config, mut arguments: Vec<String>) -> Result<ExitCode> {
    if arguments.is_empty() {
        eprint!("{}", overview());
        return Ok(USAGE_EXIT_CODE.into());
    }
    let name = arguments.remove(0);
    let Some(command) = find_command(if name == "--help" || name == "-h" { "-help" } else { &name }) else {
        eprintln!("{name}: Unknown command");
        if find_command(&format!("-{name}")).is_some() {
            eprintln!("Did you mean -{name}?");
        }
        eprint!("{}", overview());
        return Ok(USAGE_EXIT_CODE.into());
    };
    let shell = Shell::new(command.name, config)?;
    let outcome = (command.run)(&shell, arguments).await;
    if let Some(error) = outcome.as_ref().err().and_then(|error| error.downcast_ref::<UsageError>()) {
        eprintln!("{name}: {error}\n{USAGE} {}", command.form());
        shell.finish(Ok(()));
        return Ok(USAGE_EXIT_CODE.into());
    }
    Ok(shell.finish(outcome))
}

fn find_command(word: &str) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| word.strip_prefix('-') == Some(command.name))
}

pub fn command_words() -> Vec<String> {
    COMMANDS.iter().map(|command| format!("-{}", command.name)).collect()
}

fn overview() -> String {
    let forms: String = COMMANDS.iter().map(|command| format!("\t[{}]\n", command.form())).collect();
    format!("{USAGE}\n{forms}{GENERIC_OPTIONS}")
}

/// `-usage`, and with `explains`, `-help`.
async fn help(shell: &Shell, names: Vec<String>, explains: bool) -> Result<()> {
    let explain = |command: &Command| {
        shell.print(format_args!("{} :\n  {}", command.form(), command.help.replace('\n', "\n  ")))
    };
    if names.is_empty() {
        shell.write(overview().as_bytes())?;
        for command in COMMANDS.iter().filter(|_| explains) {
            shell.print("")?;
            explain(command)?;
        }
    }
    for name in names {
        let command = find_command(&format!("-{}", name.trim_start_matches('-')))
            .ok_or_else(|| UsageError(format!("`{name}': Unknown command")))?;
        if explains { explain(command)? } else { shell.print(format_args!("{USAGE} {}", command.form()))? }
    }
    Ok(())
}
