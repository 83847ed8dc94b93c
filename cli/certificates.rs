//! `staddle certificates`: a cluster's own authority, and a key and certificate for each host.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, ensure};
use clap::value_parser;
use staddle_config::{TlsFiles, keys};
use staddle_security::certificates::{AUTHORITY_DIRECTORY, Authority, DEFAULT_DAYS, MAX_DAYS, check_names};

#[derive(clap::Args)]
pub struct Args {
    /// Where the authority is, or is to be made. Each host gets a directory in it
    dir: PathBuf,
    /// A host's name or address, then any others that HTTPS clients use for it
    #[arg(value_name = "HOST[,ALIAS...]", required = true)]
    hosts: Vec<String>,
    /// How long the hosts' certificates last
    #[arg(long, default_value_t = DEFAULT_DAYS, value_parser = value_parser!(u32).range(1..=i64::from(MAX_DAYS)))]
    days: u32,
    /// Replace the key and certificate of a host that has them
    #[arg(long)]
    renew: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let hosts: Vec<Vec<_>> = args
        .hosts
        .iter()
        .map(|host| host.split(',').map(|name| name.trim_matches(['[', ']'])).collect())
        .collect();
    for (index, names) in hosts.iter().enumerate() {
        check_names(names)?;
        ensure!(hosts[..index].iter().all(|other| other[0] != names[0]), "{} is named twice", names[0]);
    }
    let authority = Authority::open_or_create(&args.dir)?;
    let mut out = io::stdout().lock();
    for names in &hosts {
        let directory = authority.host_directory(names[0]);
        if TlsFiles::in_directory(&directory).certificate.exists() && !args.renew {
            writeln!(out, "Kept {}; --renew replaces it.", directory.display())?;
        } else {
            writeln!(out, "Wrote {}.", authority.issue(names, args.days)?.display())?;
        }
    }
    writeln!(
        out,
        "Copy each directory to its host, as the one that {} names. Keep {} private: only this command needs it.",
        keys::TLS_DIR.name(),
        args.dir.join(AUTHORITY_DIRECTORY).display()
    )?;
    Ok(ExitCode::SUCCESS)
}
