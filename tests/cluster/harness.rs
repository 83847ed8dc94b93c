//! Runs the binary, and owns a cluster's processes: they are stopped when a test ends, however it ends.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use staddle_config::Config;
use tempfile::TempDir;
use tokio::{process::Command, runtime::Runtime, time::timeout};

/// Only there to turn a hang into a failure: nothing is asserted about time.
pub const PATIENCE: Duration = Duration::from_secs(120);
const LOG_LINES_SHOWN: usize = 15;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { timeout(PATIENCE, future).await }).expect("it hung")
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.out
    }

    /// Expects a failure that is told in one line, with all of `causes` in it.
    #[track_caller]
    pub fn refusal(self, causes: &[&str]) {
        assert_eq!((self.code, self.err.lines().count()), (Some(1), 1), "{self:#?}");
        assert!(causes.iter().all(|cause| self.err.contains(cause)), "{causes:?} are not all in {self:#?}");
    }
}

/// A node, as `cluster status --json` describes it.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Node {
    pub name: String,
    pub role: String,
    pub pid: Option<i32>,
    pub state: String,
    pub rpc: Option<String>,
    pub http: Option<String>,
    pub dir: PathBuf,
    pub log: PathBuf,
}

impl Node {
    pub fn rpc(&self) -> &str {
        self.rpc.as_deref().unwrap()
    }

    pub fn http(&self) -> &str {
        self.http.as_deref().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid.and_then(Pid::from_raw).unwrap(), signal).unwrap();
    }

    /// The first txids of its files whose names start with `prefix`, in order.
    pub fn txids(&self, prefix: &str) -> Vec<u64> {
        let txid = |name: &str| name.strip_prefix(prefix)?.split('-').next()?.parse().ok();
        let files = files_under(&self.dir);
        let mut txids: Vec<u64> = files.iter().filter_map(|file| txid(file.file_name()?.to_str()?)).collect();
        txids.sort_unstable();
        txids
    }
}

pub fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Commands run in `home`, and the cluster is in its default place there.
pub struct Cluster {
    pub home: TempDir,
}

impl Cluster {
    pub fn not_started() -> Self {
        Self { home: tempfile::tempdir().unwrap() }
    }

    pub fn start(options: &str) -> Self {
        let cluster = Self::not_started();
        cluster.command(&format!("start {options}")).success();
        cluster
    }

    pub fn dir(&self) -> PathBuf {
        self.home.path().join("staddle-cluster")
    }

    pub fn config(&self) -> Config {
        Config::load(Some(&self.dir().join("conf")), &[]).unwrap()
    }

    /// Runs `staddle` with the words of `arguments`.
    pub fn staddle(&self, arguments: &str) -> Output {
        self.run(arguments.split_whitespace())
    }

    /// Runs `staddle cluster` with the words of `arguments`, and `--dir`.
    pub fn command(&self, arguments: &str) -> Output {
        let dir = self.dir();
        self.run(
            ["cluster"]
                .into_iter()
                .chain(arguments.split_whitespace())
                .chain(["--dir", dir.to_str().unwrap()]),
        )
    }

    pub fn run<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_staddle"));
        command.args(arguments).current_dir(&self.home).stdin(Stdio::null()).kill_on_drop(true);
        command.env_remove("HADOOP_CONF_DIR").env_remove("HADOOP_USER_NAME");
        let done = block_on(async { command.output().await }).unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: done.status.code(), out: text(done.stdout), err: text(done.stderr) }
    }

    pub fn nodes(&self) -> Vec<Node> {
        #[derive(Deserialize)]
        struct Status {
            nodes: Vec<Node>,
        }
        serde_json::from_str::<Status>(&self.command("status --json").success()).unwrap().nodes
    }

    pub fn node(&self, name: &str) -> Node {
        self.nodes().into_iter().find(|node| node.name == name).unwrap()
    }

    pub fn pids(&self) -> Vec<Option<i32>> {
        self.nodes().iter().map(|node| node.pid).collect()
    }

    #[track_caller]
    pub fn in_state(&self, state: &str) -> Node {
        wait_for(&format!("a node that is {state}"), || {
            self.nodes().into_iter().find(|node| node.state == state)
        })
    }

    /// Sends SIGKILL to all the named nodes at once, and waits until they are gone.
    pub fn kill(&self, names: &[&str]) {
        self.kill_where(|node| names.contains(&node.name.as_str()));
    }

    pub fn kill_all(&self) {
        self.kill_where(|node| node.pid.is_some());
    }

    fn kill_where(&self, chosen: impl Fn(&Node) -> bool) {
        self.nodes().iter().filter(|node| chosen(node)).for_each(|node| node.signal(Signal::KILL));
        wait_until("the nodes to die", || {
            self.nodes().iter().all(|node| !chosen(node) || node.pid.is_none())
        });
    }

    /// Kills the active, waits for the standby to take over, and starts the old active again.
    pub fn fail_over(&self) {
        let (active, standby) = (self.in_state("active"), self.in_state("standby"));
        self.kill(&[&active.name]);
        assert_eq!(self.in_state("active").name, standby.name);
        self.command(&format!("start {}", active.name)).success();
        assert_eq!(self.in_state("standby").name, active.name);
    }

    fn show_logs(&self) {
        for path in
            fs::read_dir(self.dir().join("logs")).into_iter().flatten().flatten().map(|log| log.path())
        {
            let log = fs::read_to_string(&path).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- {}\n{}",
                path.display(),
                lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
            );
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            self.show_logs();
            self.command("stop");
        } else if self.dir().join("conf").exists() {
            self.command("stop").success();
        }
    }
}
