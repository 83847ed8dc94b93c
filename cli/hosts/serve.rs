//! `staddle serve`: runs the daemons that belong on this host, and stops them in an order that fails no call.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::Args;
use staddle_config::ZkfcSettings;
use tokio_util::sync::CancellationToken;

use super::{roster, supervisor::Launcher};
use crate::{
    cluster::Role,
    daemon,
    options::{Options, Overrides},
    preflight,
};

#[derive(Args)]
pub struct ServeArgs {
    /// Run these, whatever the site files put on this host
    #[arg(value_name = "DAEMON")]
    roles: Vec<Role>,
    /// Check the settings, name the daemons, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    overrides: Overrides,
}

pub fn run(options: Options, args: ServeArgs) -> Result<ExitCode> {
    let options = options.with(args.overrides);
    let config = options.load()?;
    let wanted = match args.roles.is_empty() {
        true => roster::own_roles(&roster::read(&options, &config)?)?,
        false => args.roles,
    };
    let roles: Vec<_> = Role::STOP_ORDER.into_iter().filter(|role| wanted.contains(role)).collect();
    // The checks below pass over a ZKFC where failover is manual, since none runs there unless it is named.
    if roles.contains(&Role::Zkfc) {
        ZkfcSettings::from_config(&config)?;
    }
    roles.iter().try_for_each(|&role| {
        preflight::check(role, &config).and_then(|()| preflight::check_files(role, &config))
    })?;
    let names: Vec<_> = roles.iter().map(|role| role.command()).collect();
    if args.dry_run {
        writeln!(io::stdout(), "{}", names.join("\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    crate::log::Settings::from_config(&config)?.start("serve");
    let launcher = Launcher::new(&options)?;
    // One thread, since a daemon is stopped when the thread that started it ends.
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let signalled = daemon::stop_signal()?;
        tracing::info!("running {}", names.join(", "));
        let keep = |&role| {
            let stop = CancellationToken::new();
            (tokio::spawn(launcher.clone().keep_running(role, stop.clone())), stop)
        };
        let kept: Vec<_> = roles.iter().map(keep).collect();
        signalled.await;
        for (keeper, stop) in kept {
            stop.cancel();
            keeper.await?;
        }
        Ok(ExitCode::SUCCESS)
    })
}
