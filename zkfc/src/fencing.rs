//! Runs `dfs.ha.fencing.methods` against a NameNode that was replaced and has not stepped down.
//!
//! This is a courtesy: the journal's epoch has fenced that NameNode before anything here starts, and
//! nothing waits for the result. Names and settings reach a command as arguments and variables only.

use std::{
    convert::Infallible,
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use staddle_config::{FencingMethod, FencingSettings, NameNodeAddress, ZkfcSettings, split_address};
use staddle_proto::hadoop::HaServiceStateProto;
use staddle_rpc::Login;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
    time::{sleep, timeout},
};

use crate::{NameNodeClient, controller::Controller, election::Standing, shared::Shared};

const POLL_PERIOD: Duration = Duration::from_millis(100);
/// What `fuser` exits with when it has killed nothing.
const NOTHING_KILLED: i32 = 1;

/// Fences each predecessor of this ZKFC's NameNode, for as long as that NameNode leads.
pub(crate) async fn run(settings: &ZkfcSettings, login: &Login, controller: &Shared) -> Infallible {
    let holder = |controller: &Controller| match controller.standing() {
        Standing::Rival(rival) => settings.nameservice.namenodes.iter().find(|it| it.id == *rival),
        _ => None,
    };
    let mut predecessor = None;
    loop {
        let change = controller.wait_for(|controller| match holder(controller) {
            Some(rival) if Some(rival) != predecessor => Some(Some(rival)),
            _ => (predecessor.is_some() && controller.leads()).then_some(None),
        });
        let rival = change.await;
        let Some(target) = std::mem::replace(&mut predecessor, rival).filter(|_| rival.is_none()) else {
            continue;
        };
        tokio::select! {
            () = fence_unless_it_steps_down(settings, login, target) => {}
            // The target may be the rightful active again.
            () = controller.wait_for(|controller| (!controller.leads()).then_some(())) => {}
        }
    }
}

async fn fence_unless_it_steps_down(settings: &ZkfcSettings, login: &Login, target: &NameNodeAddress) {
    // It is only asked, never told: a late order could reach it in a later term.
    let (namenode, limit) = (NameNodeClient::new(&target.rpc, login), settings.to_standby_timeout);
    let steps_down = async {
        while namenode.status(limit).await.ok()?.state() == HaServiceStateProto::Active {
            sleep(POLL_PERIOD).await;
        }
        Some(())
    };
    if settings.fencing.methods.is_empty() || timeout(limit, steps_down).await == Ok(Some(())) {
        return;
    }
    match fence(&settings.fencing, &settings.nameservice.id, target).await {
        Ok(()) => tracing::info!("fenced {}", target.id),
        Err(cause) => tracing::warn!("{cause:#}"),
    }
}

/// Tries the methods in turn until one succeeds. Dropping the future kills the one that runs.
pub async fn fence(settings: &FencingSettings, nameservice: &str, target: &NameNodeAddress) -> Result<()> {
    let mut causes = Vec::new();
    for (number, method) in (1..).zip(&settings.methods) {
        let attempt = async {
            match method {
                FencingMethod::Shell { command } => shell(settings, command, nameservice, target).await,
                FencingMethod::Ssh { user, port } => ssh(settings, user.as_deref(), *port, target).await,
            }
        };
        let outcome = timeout(settings.timeout, attempt).await;
        match outcome.with_context(|| format!("killed after {:?}", settings.timeout)).flatten() {
            Ok(()) => return Ok(()),
            Err(cause) => causes.push(format!("method {number}: {cause:#}")),
        }
    }
    bail!("no fencing method worked on {}, which cannot write anyway: {}", target.id, causes.join("; "))
}

async fn shell(
    settings: &FencingSettings,
    script: &str,
    nameservice: &str,
    target: &NameNodeAddress,
) -> Result<()> {
    let (host, port) = split_address(&target.rpc).expect("a NameNode's addresses are checked");
    let port = port.to_string();
    let mut command = Command::new("bash");
    command.args(["-e", "-c", script]).envs(settings.environment.0.iter().cloned());
    let facts = [
        ("address", &*target.rpc),
        ("host", host),
        ("port", &port),
        ("nameserviceid", nameservice),
        ("namenodeid", &target.id),
    ];
    // Hadoop's ZKFC calls the old active the target, and its haadmin calls it the source.
    for prefix in ["target", "source"] {
        command.envs(facts.map(|(name, value)| (format!("{prefix}_{name}"), value)));
    }
    let status = execute(command).await.context("cannot run bash")?;
    ensure!(status.success(), "the command ended with {status}");
    Ok(())
}

/// Kills whatever listens on the NameNode's RPC port.
async fn ssh(
    settings: &FencingSettings,
    user: Option<&str>,
    ssh_port: Option<u16>,
    target: &NameNodeAddress,
) -> Result<()> {
    let (host, port) = split_address(&target.rpc).expect("a NameNode's addresses are checked");
    let mut command = Command::new("ssh");
    let seconds = settings.ssh_connect_timeout.as_millis().div_ceil(1000);
    for option in ["BatchMode=yes", "StrictHostKeyChecking=accept-new", &format!("ConnectTimeout={seconds}")]
    {
        command.args(["-o", option]);
    }
    command.args(settings.ssh_key_files.iter().flat_map(|file| ["-i", file]));
    command.args(user.iter().flat_map(|user| ["-l", user]));
    command.args(ssh_port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
    command.args(["--", host.trim_matches(['[', ']'])]);
    command.arg(format!("PATH=$PATH:/sbin:/usr/sbin fuser -k -n tcp {port}"));
    let status = execute(command).await.context("cannot run ssh")?;
    let is_down = async || {
        TcpStream::connect(&target.rpc).await.is_err_and(|it| it.kind() == io::ErrorKind::ConnectionRefused)
    };
    let is_fenced = status.success() || (status.code() == Some(NOTHING_KILLED) && is_down().await);
    ensure!(is_fenced, "ssh ended with {status}");
    Ok(())
}

/// The command's output goes where this process's errors go.
async fn execute(mut command: Command) -> io::Result<ExitStatus> {
    command.stdin(Stdio::null()).stdout(io::stderr()).process_group(0);
    Group(command.spawn()?).0.wait().await
}

/// A command, which is killed with its children unless it has ended.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            // They may all have ended just now.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
