//! `staddle dfsadmin`, with the commands, output and exit codes of Hadoop's DFSAdmin.

mod admin;
mod datanodes;
mod directories;
mod images;
mod namenodes;
mod report;
mod safe_mode;

use std::process::ExitCode;

use anyhow::{Result, bail};
use futures::{FutureExt, future::LocalBoxFuture};
use staddle_config::Config;

use crate::fs::{USAGE_EXIT_CODE, flags::UsageError};
use admin::Admin;
pub use admin::say;
pub use datanodes::datanodes;

struct Command {
    name: &'static str,
    operands: &'static str,
    run: for<'a> fn(&'a Admin, &'a [&'a str]) -> LocalBoxFuture<'a, Result<()>>,
}

const COMMANDS: &[Command] = &[
    Command {
        name: "-report",
        operands: "[-live] [-dead] [-decommissioning] [-enteringmaintenance] [-inmaintenance]",
        run: |admin, args| report::run(admin, args).boxed_local(),
    },
    Command {
        name: "-refreshNodes",
        operands: "",
        run: |admin, args| datanodes::refresh_nodes(admin, args).boxed_local(),
    },
    Command {
        name: "-printTopology",
        operands: "",
        run: |admin, args| datanodes::print_topology(admin, args).boxed_local(),
    },
    Command {
        name: "-listOpenFiles",
        operands: "[-blockingDecommission] [-path <path>]",
        run: |admin, args| datanodes::list_open_files(admin, args).boxed_local(),
    },
    Command {
        name: "-setBalancerBandwidth",
        operands: "<bandwidth in bytes per second>",
        run: |admin, args| datanodes::set_balancer_bandwidth(admin, args).boxed_local(),
    },
    Command {
        name: "-safemode",
        operands: "enter | leave | get | wait | forceExit",
        run: |admin, args| safe_mode::run(admin, args).boxed_local(),
    },
    Command {
        name: "-saveNamespace",
        operands: "[-beforeShutdown]",
        run: |admin, args| images::save_namespace(admin, args).boxed_local(),
    },
    Command {
        name: "-rollEdits",
        operands: "",
        run: |admin, args| images::roll_edits(admin, args).boxed_local(),
    },
    Command {
        name: "-fetchImage",
        operands: "<local directory>",
        run: |admin, args| images::fetch_image(admin, args).boxed_local(),
    },
    Command {
        name: "-setQuota",
        operands: "<quota> <dirname>...<dirname>",
        run: |admin, args| directories::set_quota(admin, args).boxed_local(),
    },
    Command {
        name: "-clrQuota",
        operands: "<dirname>...<dirname>",
        run: |admin, args| directories::clear_quota(admin, args).boxed_local(),
    },
    Command {
        name: "-setSpaceQuota",
        operands: "<quota> [-storageType <storagetype>] <dirname>...<dirname>",
        run: |admin, args| directories::set_space_quota(admin, args).boxed_local(),
    },
    Command {
        name: "-clrSpaceQuota",
        operands: "[-storageType <storagetype>] <dirname>...<dirname>",
        run: |admin, args| directories::clear_space_quota(admin, args).boxed_local(),
    },
    Command {
        name: "-allowSnapshot",
        operands: "<snapshotDir>",
        run: |admin, args| directories::allow_snapshots(admin, args, true).boxed_local(),
    },
    Command {
        name: "-disallowSnapshot",
        operands: "<snapshotDir>",
        run: |admin, args| directories::allow_snapshots(admin, args, false).boxed_local(),
    },
    Command {
        name: "-refreshUserToGroupsMappings",
        operands: "",
        run: |admin, args| {
            namenodes::refresh(admin, args, "refreshUserToGroupsMappings", "Refresh user to groups mapping")
                .boxed_local()
        },
    },
    Command {
        name: "-refreshSuperUserGroupsConfiguration",
        operands: "",
        run: |admin, args| {
            let action = "Refresh super user groups configuration";
            namenodes::refresh(admin, args, "refreshSuperUserGroupsConfiguration", action).boxed_local()
        },
    },
    Command {
        name: "-metasave",
        operands: "<filename>",
        run: |admin, args| namenodes::meta_save(admin, args).boxed_local(),
    },
];

/// What a command returns to have its usage printed.
#[derive(Debug, thiserror::Error)]
#[error("incorrect arguments")]
struct BadArguments;

/// What a command returns when it has already printed its errors.
#[derive(Debug, thiserror::Error)]
#[error("some paths failed")]
struct Reported;

pub async fn run(config: Config, args: Vec<String>) -> Result<ExitCode> {
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    let Err(error) = execute(config, &args).await else { return Ok(ExitCode::SUCCESS) };
    if !error.is::<Reported>() {
        eprintln!("{error:#}");
    }
    Ok(USAGE_EXIT_CODE.into())
}

async fn execute(config: Config, args: &[&str]) -> Result<()> {
    let (name, args) = match args {
        [] => bail!(usage(COMMANDS)),
        ["-help" | "--help" | "-h", ..] => return admin::say(usage(COMMANDS)),
        [name, args @ ..] => (*name, args),
    };
    let prefix = name.trim_start_matches('-').to_owned();
    let Some(command) = COMMANDS.iter().find(|command| command.name == name) else {
        bail!("{prefix}: unsupported command\n{}", usage(COMMANDS));
    };
    match async { (command.run)(&Admin::new(config)?, args).await }.await {
        Err(error) if error.is::<BadArguments>() => bail!(usage(std::slice::from_ref(command))),
        Err(error) if error.is::<UsageError>() => {
            bail!("{prefix}: {error}\n{}", usage(std::slice::from_ref(command)))
        }
        outcome => outcome.map_err(|error| error.context(prefix)),
    }
}

fn usage(commands: &[Command]) -> String {
    let form =
        |Command { name, operands, .. }: &Command| format!("[{}]", [*name, operands].join(" ").trim_end());
    match commands {
        [one] => format!("Usage: staddle dfsadmin {}", form(one)),
        all => all.iter().fold("Usage: staddle dfsadmin".to_owned(), |text, it| text + "\n\t" + &form(it)),
    }
}
