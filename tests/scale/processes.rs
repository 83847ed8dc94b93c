//! One JournalNode and one NameNode, as real processes on free ports.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

use staddle_config::Config;
use staddle_rpc::peer::Trust;

/// Only there to turn a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(600);

pub async fn wait_for(what: &str, holds: impl AsyncFn() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// They are on a loopback host of their own, so that nothing takes the ports before the daemons listen.
fn free_addresses<const N: usize>() -> [String; N] {
    static HOSTS: AtomicU8 = AtomicU8::new(1);
    let [low, high, ..] = std::process::id().to_le_bytes();
    let host = Ipv4Addr::new(127, high | 2, low, HOSTS.fetch_add(1, Relaxed));
    let listeners = [(); N].map(|()| TcpListener::bind((host, 0)).unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().to_string())
}

pub struct Daemons {
    settings: Vec<(&'static str, String)>,
    pub journal: String,
    pub rpc: String,
    pub http: String,
}

impl Daemons {
    pub fn new(root: &Path) -> Self {
        let [journal, rpc, http] = free_addresses();
        let directory = |name: &str| root.join(name).display().to_string();
        let settings = vec![
            ("fs.defaultFS", format!("hdfs://{rpc}")),
            ("dfs.namenode.http-address", http.clone()),
            ("dfs.namenode.name.dir", directory("namenode")),
            ("dfs.namenode.shared.edits.dir", format!("qjournal://{journal}/scale")),
            ("staddle.cluster.secret.file", directory("cluster.secret")),
            ("net.topology.table.file.name", directory("racks")),
            // Dead after 20 s.
            ("dfs.heartbeat.interval", "1".into()),
            ("dfs.namenode.heartbeat.recheck-interval", "5000".into()),
            ("dfs.journalnode.edits.dir", directory("journalnode")),
            ("dfs.journalnode.rpc-address", journal.clone()),
            ("dfs.journalnode.http-address", "127.0.0.1:0".into()),
        ];
        Self { settings, journal, rpc, http }
    }

    /// A second NameNode on the same journal.
    pub fn observer(&self, directory: &Path) -> Self {
        let [rpc, http] = free_addresses();
        let own = [
            ("fs.defaultFS", "hdfs://scale".into()),
            ("dfs.nameservices", "scale".into()),
            ("dfs.ha.namenodes.scale", "nn1,nn2".into()),
            ("dfs.ha.namenode.id", "nn2".into()),
            ("dfs.namenode.rpc-address.scale.nn1", self.rpc.clone()),
            ("dfs.namenode.rpc-address.scale.nn2", rpc.clone()),
            ("dfs.namenode.http-address.scale.nn2", http.clone()),
            ("dfs.namenode.name.dir", directory.display().to_string()),
            ("dfs.namenode.observer.enabled", "true".into()),
        ];
        Self { settings: [&self.settings[..], &own].concat(), journal: self.journal.clone(), rpc, http }
    }

    pub fn trust(&self) -> Trust {
        Trust::from_config(&self.config()).unwrap()
    }

    pub fn config(&self) -> Config {
        Config::from_pairs(self.settings.clone())
    }

    pub fn start(&self, role: &str) -> Process {
        let settings = self.settings.iter().flat_map(|(key, value)| ["-D".into(), format!("{key}={value}")]);
        let mut command = Command::new(env!("CARGO_BIN_EXE_staddle"));
        // Away from any local cluster's configuration.
        command.env_remove("HADOOP_CONF_DIR").current_dir(env!("CARGO_TARGET_TMPDIR"));
        Process(command.arg(role).args(settings).spawn().unwrap())
    }
}

pub struct Process(Child);

impl Process {
    /// All of it: the program and its runtime too.
    pub fn resident_bytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line =
            status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("the process has exited");
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}
