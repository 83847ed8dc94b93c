//! `staddle fs`: the everyday commands of Hadoop's FsShell, with its flags, output and exit codes.
//!
//! Commands run on the main thread, where local files and standard streams may block: the runtime's
//! workers keep pipelines and leases alive meanwhile.

mod copy;
mod destination;
mod du;
mod flags;
mod glob;
mod item;
mod local;
mod ls;
mod remove;
mod shell;
mod simple;
mod size;

use std::process::ExitCode;

use anyhow::Result;
use futures::{FutureExt, future::LocalBoxFuture};
use staddle_config::Config;

use flags::{Flags, UsageError};
use shell::Shell;
pub use shell::client_for;
pub use size::describe_bytes;

/// What Java's exit code of -1 becomes.
pub const USAGE_EXIT_CODE: u8 = 255;

struct Command {
    names: &'static [&'static str],
    usage: &'static str,
    summary: &'static str,
    switches: &'static [&'static str],
    options: &'static [&'static str],
    min_operands: usize,
    run: for<'a> fn(&'a Shell, Flags) -> LocalBoxFuture<'a, Result<()>>,
}

const COMMANDS: &[Command] = &[
    Command {
        names: &["-cat"],
        usage: "[-ignoreCrc] <src> ...",
        summary: "Write files to standard output.",
        switches: &["ignoreCrc"],
        options: &[],
        min_operands: 1,
        run: |shell, flags| simple::cat(shell, flags).boxed_local(),
    },
    Command {
        names: &["-du"],
        usage: "[-s] [-h] [-v] [-x] <path> ...",
        summary: "Show the size of each entry, and its size with all replicas. -s totals each path; \
                  -h uses K, M and G; -v adds a header.",
        switches: &["s", "h", "v", "x"],
        options: &[],
        min_operands: 0,
        run: |shell, flags| du::run(shell, flags).boxed_local(),
    },
    Command {
        names: &["-get", "-copyToLocal"],
        usage: "[-f] [-p] [-ignoreCrc] [-t <thread count>] [-q <thread pool queue size>] <src> ... <localdst>",
        summary: "Copy files and trees to the local disk. -f overwrites; -p keeps times, owners and modes; \
                  -t sets how many files are copied at once.",
        switches: &["f", "p", "crc", "ignoreCrc"],
        options: &["t", "q"],
        min_operands: 1,
        run: |shell, flags| copy::get(shell, flags).boxed_local(),
    },
    Command {
        names: &["-ls"],
        usage: "[-C] [-d] [-h] [-q] [-R] [-t] [-S] [-r] [-u] [<path> ...]",
        summary: "List directories. -C shows paths only; -d lists a directory itself; -h uses K, M and G; \
                  -q hides unprintable characters; -R descends; -t and -S sort by time and size; \
                  -r reverses; -u uses access times.",
        switches: &["C", "d", "h", "q", "R", "t", "S", "r", "u", "e"],
        options: &[],
        min_operands: 0,
        run: |shell, flags| ls::run(shell, flags).boxed_local(),
    },
    Command {
        names: &["-mkdir"],
        usage: "[-p] <path> ...",
        summary: "Make directories. -p makes parents too, and accepts a directory that exists.",
        switches: &["p"],
        options: &[],
        min_operands: 1,
        run: |shell, flags| simple::mkdir(shell, flags).boxed_local(),
    },
    Command {
        names: &["-mv"],
        usage: "<src> ... <dst>",
        summary: "Rename, or move into a directory. It never overwrites.",
        switches: &[],
        options: &[],
        min_operands: 2,
        run: |shell, flags| simple::mv(shell, flags).boxed_local(),
    },
    Command {
        names: &["-put", "-copyFromLocal"],
        usage: "[-f] [-p] [-l] [-d] [-t <thread count>] [-q <thread pool queue size>] <localsrc> ... <dst>",
        summary: "Store local files and trees, or standard input (-). -f overwrites; -p keeps times, owners \
                  and modes; -l keeps one replica; -d writes under the final name; -t sets how many files \
                  are copied at once.",
        switches: &["f", "p", "l", "d"],
        options: &["t", "q"],
        min_operands: 1,
        run: |shell, flags| copy::put(shell, flags).boxed_local(),
    },
    Command {
        names: &["-rm"],
        usage: "[-f] [-r|-R] [-skipTrash] [-safely] <src> ...",
        summary: "Delete, or move to the trash if fs.trash.interval is set. -f ignores missing paths; \
                  -r takes directories; -safely asks before deleting many files.",
        switches: &["f", "r", "R", "skipTrash", "safely"],
        options: &[],
        min_operands: 1,
        run: |shell, flags| remove::run(shell, flags).boxed_local(),
    },
];

/// The rest of FsShell's commands, to tell them from a misspelling.
const UNSUPPORTED_COMMANDS: &str = "-appendToFile -checksum -chgrp -chmod -chown -concat -count -cp \
    -createSnapshot -deleteSnapshot -df -dus -expunge -find -getfacl -getfattr -getmerge -head -lsr \
    -moveFromLocal -moveToLocal -renameSnapshot -rmdir -rmr -setfacl -setfattr -setrep -stat -tail -test \
    -text -touch -touchz -truncate";

pub async fn run(config: Config, arguments: Vec<String>) -> Result<ExitCode> {
    let Some((name, arguments)) = arguments.split_first() else {
        eprint!("{}", usage(&[], false));
        return Ok(USAGE_EXIT_CODE.into());
    };
    let is_help = matches!(name.as_str(), "-help" | "--help" | "-h" | "-usage");
    let wanted: Vec<_> = if is_help {
        arguments.iter().map(|name| format!("-{}", name.trim_start_matches('-'))).collect()
    } else {
        vec![name.clone()]
    };
    if let Some(unknown) = wanted.iter().find(|name| find(name).is_none()) {
        let is_hadoops = UNSUPPORTED_COMMANDS.split_whitespace().any(|name| name == unknown);
        eprintln!("{unknown}: {} command", if is_hadoops { "unsupported" } else { "Unknown" });
        if find(&format!("-{unknown}")).is_some() {
            eprintln!("Did you mean -{unknown}?");
        }
        eprint!("{}", usage(&[], false));
        return Ok(USAGE_EXIT_CODE.into());
    }
    let Some(command) = find(name) else {
        print!("{}", usage(&wanted, name != "-usage"));
        return Ok(ExitCode::SUCCESS);
    };
    let shell = Shell::new(&name[1..], config)?;
    let outcome = async { (command.run)(&shell, Flags::parse(command, arguments)?).await }.await;
    if let Some(error) = outcome.as_ref().err().and_then(|error| error.downcast_ref::<UsageError>()) {
        eprint!("{name}: {error}\n{}", usage(&wanted, false));
        return Ok(USAGE_EXIT_CODE.into());
    }
    Ok(shell.finish(outcome))
}

fn find(name: &str) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.names.contains(&name))
}

/// The usage of the commands in `wanted`, or of all.
fn usage(wanted: &[String], with_summaries: bool) -> String {
    let mut text = String::from("Usage: staddle fs [--conf DIR] [-fs URI] [-D key=value]... COMMAND\n");
    for command in COMMANDS {
        for name in
            command.names.iter().filter(|name| wanted.is_empty() || wanted.iter().any(|one| one == *name))
        {
            text += &format!("  {name} {}\n", command.usage);
            if with_summaries {
                text += &format!("      {}\n", command.summary);
            }
        }
    }
    text
}
