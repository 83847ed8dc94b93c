//! Programs that a test runs by hand, and a private view of the file system to run them in.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use crate::harness::Cluster;

pub const STADDLE: &str = env!("CARGO_BIN_EXE_staddle");

/// Killed when it is dropped.
pub struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

impl Cluster {
    /// Runs one more daemon on this cluster's settings and `settings`. Its log goes beside the others.
    pub fn daemon(&self, words: &str, settings: &[String]) -> Process {
        let role = words.split(' ').next().unwrap();
        let log = File::create(self.dir().join(format!("logs/extra-{role}.log"))).unwrap();
        let mut command = Command::new(STADDLE);
        command.args(words.split(' ')).arg("--conf").arg(self.dir().join("conf"));
        command.args(settings.iter().flat_map(|setting| ["-D", setting]));
        Process(command.stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }
}

/// A mount namespace. Its mounts are seen by nothing else, and end with its last process.
pub struct Sandbox(Process);

impl Sandbox {
    /// `None` without the right to make one.
    pub fn new() -> Option<Self> {
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", "echo ready && exec cat"]);
        let mut holder =
            Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?);
        BufReader::new(holder.0.stdout.take()?).lines().next().map(|_| Self(holder))
    }

    #[track_caller]
    pub fn run(&self, words: &[&str]) {
        let mut command = Command::new("nsenter");
        command.args(["--mount", "--target", &self.0.0.id().to_string()]).args(words);
        let output = command.env_remove("HADOOP_CONF_DIR").output().unwrap();
        assert!(output.status.success(), "{words:?}: {output:?}");
    }

    /// Runs `staddle cluster start` inside, with the words of `arguments`.
    #[track_caller]
    pub fn start(&self, cluster: &Cluster, arguments: &str) {
        let dir = cluster.dir();
        let words = [STADDLE, "cluster", "start", "--dir", dir.to_str().unwrap()];
        self.run(&words.into_iter().chain(arguments.split_whitespace()).collect::<Vec<_>>());
    }

    /// How `path` inside is reached from outside.
    pub fn reach(&self, path: &Path) -> PathBuf {
        format!("/proc/{}/root{}", self.0.0.id(), path.display()).into()
    }
}
