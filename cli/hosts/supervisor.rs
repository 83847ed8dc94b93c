//! Keeps one daemon running in a process of its own, so that its failure stops no other on the host.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
    process::{self, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, getppid, kill_process, set_parent_process_death_signal};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, ChildStderr, Command},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{cluster::Role, options::Options};

/// Holds the supervisor's pid.
const SUPERVISOR: &str = "STADDLE_SUPERVISOR";
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A daemon that lives longer than this has got over whatever stopped it before.
const LONGEST_PAUSE: Duration = Duration::from_secs(16);
/// A daemon gives up by itself a little sooner.
const STOP_PATIENCE: Duration = Duration::from_secs(6);
/// A fencing command may outlive its ZKFC, and keep the log open.
const LAST_WORDS_PATIENCE: Duration = Duration::from_millis(200);

/// Has a supervised daemon stop when its supervisor is killed, so that it holds no port against the next one.
pub fn follow() -> Result<()> {
    let Ok(supervisor) = env::var(SUPERVISOR) else { return Ok(()) };
    set_parent_process_death_signal(Some(Signal::TERM))?;
    ensure!(Pid::as_raw(getppid()).to_string() == supervisor, "its `staddle serve` has gone");
    Ok(())
}

#[derive(Clone)]
pub struct Launcher {
    /// Found at the start: once an upgrade has replaced the file, the kernel calls it deleted.
    program: PathBuf,
    options: Vec<OsString>,
}

impl Launcher {
    pub fn new(options: &Options) -> Result<Self> {
        let conf = options.dir().into_iter().flat_map(|dir| ["--conf".into(), dir.into_os_string()]);
        let settings = options.overrides.settings.iter();
        let settings = settings.flat_map(|(key, value)| ["-D".into(), format!("{key}={value}").into()]);
        Ok(Self { program: env::current_exe()?, options: conf.chain(settings).collect() })
    }

    /// Starts the daemon again however it ends, until `stop`.
    pub async fn keep_running(self, role: Role, stop: CancellationToken) {
        let mut pause = FIRST_PAUSE;
        while !stop.is_cancelled() {
            let began = Instant::now();
            let how = self.run(role, &stop).await.map_or_else(|error| error.to_string(), |it| it.to_string());
            if stop.is_cancelled() {
                return tracing::info!("{} has stopped ({how})", role.command());
            }
            if began.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            tracing::warn!("{} has ended ({how}); starting it again in {pause:?}", role.command());
            stop.run_until_cancelled(sleep(pause)).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    async fn run(&self, role: Role, stop: &CancellationToken) -> io::Result<ExitStatus> {
        let mut command = Command::new(&self.program);
        command.arg(role.command()).args(&self.options).env(SUPERVISOR, process::id().to_string());
        // In a group of its own, it gets no Ctrl-C before its turn.
        let mut child = command.process_group(0).stdin(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let log = tokio::spawn(relay(role, child.stderr.take().expect("it is piped")));
        let ended = match stop.run_until_cancelled(child.wait()).await {
            Some(ended) => ended,
            None => terminate(&mut child).await,
        };
        _ = timeout(LAST_WORDS_PATIENCE, log).await;
        ended
    }
}

async fn terminate(child: &mut Child) -> io::Result<ExitStatus> {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        // A frozen process acts on SIGTERM only once it continues.
        kill_process(pid, Signal::TERM).and_then(|()| kill_process(pid, Signal::CONT))?;
    }
    if timeout(STOP_PATIENCE, child.wait()).await.is_err() {
        child.start_kill()?;
    }
    child.wait().await
}

/// Says whose each line is. A line of JSON says so itself.
async fn relay(role: Role, log: ChildStderr) {
    let mut lines = BufReader::new(log).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let name = if line.starts_with(b"{") { String::new() } else { format!("{:<12}", role.command()) };
        // With nowhere to log, the daemon must still go on.
        _ = io::stderr().write_all(&[name.as_bytes(), &line, b"\n"].concat());
    }
}
