//! `staddle configure`: the site files for some hosts. The same arguments give the same bytes on every host.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    net::IpAddr,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use staddle_config::{Config, EMPTY_SITE_FILE, canonical_host, keys, set_property};

use super::roster::{WORKERS, bracketed};
use crate::{
    cluster::{
        Role,
        site::{self, CORE_SITE, HDFS_SITE, Settings},
    },
    options::{Options, Overrides},
};

#[derive(Args)]
pub struct ConfigureArgs {
    /// The hosts' names or addresses. Each gets a DataNode, and the first ones the other daemons
    #[arg(value_name = "HOST", required = true, value_parser = host)]
    hosts: Vec<String>,
    /// Where each host keeps its data, in name/, journal/ and data/, and its certificate, in tls/
    #[arg(long, value_name = "DIR", default_value = "/var/lib/staddle")]
    data: PathBuf,
    /// What follows hdfs://
    #[arg(long, default_value = "staddle", value_parser = nameservice)]
    name: String,
    /// NameNodes, each with a ZKFC [default: 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=9))]
    namenodes: Option<u8>,
    /// JournalNodes [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=9))]
    journalnodes: Option<u8>,
    /// Replace files that are there with other contents
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    overrides: Overrides,
}

fn host(text: &str) -> Result<String> {
    Ok(bracketed(&canonical_host(text).context("expected a host's name or address, without a port")?))
}

fn nameservice(text: &str) -> Result<String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let starts_well = text.starts_with(|first: char| first.is_ascii_alphabetic());
    ensure!(
        is_plain && starts_well && !text.ends_with('-'),
        "expected a word of letters, digits and hyphens"
    );
    Ok(text.to_owned())
}

pub fn run(options: &Options, args: &ConfigureArgs) -> Result<ExitCode> {
    let dir =
        options.named_dir().context("say where the files go: give --conf DIR, or set HADOOP_CONF_DIR")?;
    let hosts = &args.hosts;
    for (index, host) in hosts.iter().enumerate() {
        ensure!(!hosts[..index].contains(host), "{host} is named twice");
    }
    let first = |asked: Option<u8>, default: usize, flag: &str| {
        let count = asked.map_or(default, usize::from);
        hosts.get(..count).with_context(|| format!("--{flag} {count} needs that many hosts"))
    };
    let namenodes = first(args.namenodes, hosts.len().min(2), "namenodes")?;
    // A second JournalNode without a third only adds a way to fail.
    let journalnodes = first(args.journalnodes, if hosts.len() < 3 { 1 } else { 3 }, "journalnodes")?;

    let mut settings = settings(args, namenodes, journalnodes)?;
    settings.extend(options.overrides.settings.iter().chain(&args.overrides.settings).cloned());
    let as_nn1 = ("dfs.ha.namenode.id".to_owned(), "nn1".to_owned());
    let config = Config::from_pairs(settings.iter().cloned().chain([as_nn1]));
    site::refuse_passwords(&config)?;
    let authentication = keys::AUTHENTICATION.name();
    ensure!(
        is_on_loopback(hosts) || config.get(authentication).is_some(),
        "say how users prove who they are: add -D {authentication}=kerberos, or -D {authentication}=simple to let \
         anybody who reaches these hosts act as any user"
    );
    Role::STOP_ORDER.into_iter().try_for_each(|role| crate::preflight::check(role, &config))?;

    let mut files = vec![(WORKERS, hosts.join("\n") + "\n")];
    for name in [CORE_SITE, HDFS_SITE] {
        let mut own = settings.iter().filter(|(key, _)| site::file_of(key) == name);
        let xml =
            own.try_fold(EMPTY_SITE_FILE.to_owned(), |xml, (key, value)| set_property(&xml, key, value));
        files.push((name, xml?));
    }
    write_all(&dir, &files, args.force)?;

    let mut out = io::stdout().lock();
    writeln!(out, "Wrote {CORE_SITE}, {HDFS_SITE} and {WORKERS} in {}.", dir.display())?;
    writeln!(out, "NameNodes: {}\nJournalNodes: {}", namenodes.join(" "), journalnodes.join(" "))?;
    if namenodes.len() < 2 || journalnodes.len() < 3 {
        writeln!(
            out,
            "To survive the loss of any host, a cluster needs two NameNodes and three JournalNodes."
        )?;
    }
    if let Some(tls) = config.given(keys::TLS_DIR)? {
        writeln!(out, "Each host needs its directory from `staddle certificates` as {}.", tls.display())?;
    }
    writeln!(out, "With these files on every host, run `staddle serve` on each, in any order.")?;
    Ok(ExitCode::SUCCESS)
}

fn settings(args: &ConfigureArgs, namenodes: &[String], journalnodes: &[String]) -> Result<Settings> {
    let (name, data) = (&args.name, path::absolute(&args.data)?);
    let mut settings = site::for_nameservice(name);
    let mut set = |key: &str, value: String| settings.push((key.to_owned(), value));
    let ids: Vec<_> = (1..).zip(namenodes).map(|(number, _)| Role::NameNode.node_name(number)).collect();
    set(&format!("dfs.ha.namenodes.{name}"), ids.join(","));
    for (id, host) in ids.iter().zip(namenodes) {
        set(&format!("dfs.namenode.rpc-address.{name}.{id}"), format!("{host}:8020"));
        set(&format!("dfs.namenode.http-address.{name}.{id}"), format!("{host}:9870"));
    }
    let journal: Vec<_> = journalnodes.iter().map(|host| format!("{host}:8485")).collect();
    set("dfs.namenode.shared.edits.dir", format!("qjournal://{}/{name}", journal.join(";")));
    set("dfs.namenode.name.dir", site::file_uri(&data.join("name")));
    set("dfs.journalnode.edits.dir", site::file_uri(&data.join("journal")));
    set("dfs.datanode.data.dir", site::file_uri(&data.join("data")));
    if !is_on_loopback(&args.hosts) {
        set(keys::TLS_DIR.name(), site::file_uri(&data.join("tls")));
    }
    set("dfs.replication", args.hosts.len().min(3).to_string());
    // A new client may try a lost host first, and would wait 20 s for it.
    set("ipc.client.connect.timeout", "5000".to_owned());
    Ok(settings)
}

/// It resolves no name, so that every host comes to the same answer.
fn is_on_loopback(hosts: &[String]) -> bool {
    let is_loopback = |host: &str| host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    hosts.iter().all(|host| host == "localhost" || is_loopback(host.trim_matches(['[', ']'])))
}

/// Writes nothing if any file would lose what it holds.
fn write_all(dir: &Path, files: &[(&str, String)], force: bool) -> Result<()> {
    for (name, text) in files.iter().filter(|_| !force) {
        let path = dir.join(name);
        ensure!(
            !path.exists() || fs::read(&path).is_ok_and(|old| old == text.as_bytes()),
            "{} is there with other contents: edit it, or replace it with --force",
            path.display()
        );
    }
    for (name, text) in files {
        let path = dir.join(name);
        let write = || {
            if !dir.exists() {
                fs::create_dir_all(dir)?;
                fs::set_permissions(dir, Permissions::from_mode(0o755))?;
            }
            staddle_disk::replace_file(&path, text.as_bytes())?;
            // The daemons' user, and any user's client, must read it.
            fs::set_permissions(&path, Permissions::from_mode(0o644))
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
