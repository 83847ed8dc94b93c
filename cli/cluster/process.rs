//! A node's process.
//!
//! Its pid file is locked before it starts and becomes its standard input, so the kernel holds the
//! lock for exactly as long as the process lives. A pid in an unlocked file is never used.

use std::{
    env,
    fs::{File, TryLockError},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::process::CommandExt,
    process::{Child, Command},
};

use anyhow::{Context, Result};
use rustix::process::Pid;
use staddle_disk::create_private_directory;

use super::{
    layout::{Cluster, Node},
    site,
};

const LOG_TAIL_BYTES: u64 = 4096;

/// The node's process, if it is alive.
pub fn pid(cluster: &Cluster, node: &Node) -> Result<Option<Pid>> {
    let path = cluster.pid_file(node);
    let read = || {
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(None),
            // The file is empty for a moment while the node is being started.
            Err(TryLockError::WouldBlock) => {
                Ok(io::read_to_string(file)?.trim().parse().ok().and_then(Pid::from_raw))
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Starts a node that is down. The caller holds the cluster's lock.
pub fn spawn(cluster: &Cluster, node: &Node) -> Result<Child> {
    let (pid_path, log_path) = (cluster.pid_file(node), cluster.log(node));
    let start = || {
        for dir in [&pid_path, &log_path].into_iter().filter_map(|path| path.parent()) {
            create_private_directory(dir)?;
        }
        create_private_directory(&cluster.storage(node))?;
        // Emptied first, so that nobody sees the old pid under the new lock.
        let mut pid_file = File::create(&pid_path)?;
        pid_file.lock()?;
        let log = File::options().create(true).append(true).open(&log_path)?;
        let mut command = Command::new(env::current_exe()?);
        command.arg(node.role.command()).arg("--conf").arg(cluster.conf());
        for (key, value) in site::node_settings(cluster, node) {
            command.arg("-D").arg(format!("{key}={value}"));
        }
        // Its own process group keeps the terminal's Ctrl-C and hang-up away.
        command.current_dir(&cluster.dir).process_group(0);
        let child = command.stdin(pid_file.try_clone()?).stdout(log.try_clone()?).stderr(log).spawn()?;
        pid_file.write_all(format!("{}\n", child.id()).as_bytes())?;
        io::Result::Ok(child)
    };
    start().with_context(|| format!("cannot start {} in {}", node.name(), cluster.dir.display()))
}

/// The last line of the node's log, where a daemon that fails puts the cause.
pub fn last_words(cluster: &Cluster, node: &Node) -> Result<String> {
    let mut log = File::open(cluster.log(node))?;
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
    let mut tail = Vec::new();
    log.read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    // A panic ends with a note about backtraces.
    let line = tail.lines().rfind(|line| !line.trim().is_empty() && !line.starts_with("note: "));
    Ok(line.unwrap_or("its log is empty").trim_start_matches("staddle: ").to_owned())
}
