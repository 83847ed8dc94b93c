//! `staddle zkfc`: the daemon, or `-formatZK`.

use std::{io, process::ExitCode};

use anyhow::{Result, bail};

use crate::{
    block_on, daemon,
    options::{HadoopArgs, Options},
};

/// It computes little, and each further thread costs memory and wake-ups.
const THREADS: usize = 1;
const FORCE: &str = "-force";
const NON_INTERACTIVE: &str = "-nonInteractive";

pub fn run(mut options: Options, args: HadoopArgs) -> Result<ExitCode> {
    let words = options.take_generic_anywhere(args)?;
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => daemon::run("zkfc", &options, |_| Ok(THREADS), staddle_zkfc::run),
        ["-formatZK", flags @ ..] if flags.iter().all(|flag| [FORCE, NON_INTERACTIVE].contains(flag)) => {
            let may_clear =
                |path: &str| flags.contains(&FORCE) || (!flags.contains(&NON_INTERACTIVE) && confirm(path));
            block_on(staddle_zkfc::format_zookeeper(&options.load()?, may_clear))
        }
        other => bail!("zkfc takes -formatZK [{FORCE}] [{NON_INTERACTIVE}], not {:?}", other.join(" ")),
    }
}

fn confirm(path: &str) -> bool {
    eprint!(
        "{path} exists. Clearing it while ZKFCs run may cause a failover.\nProceed formatting {path}? (Y or N) "
    );
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
