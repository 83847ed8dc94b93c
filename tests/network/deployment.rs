//! A cluster on a [`Network`], with each process on a host of its own, so that any two can be parted.
//!
//! Nodes are named as by `staddle cluster start`, and ZooKeeper's servers `zk1` and so on. The processes are children
//! of the test, and end with it. After a failure their directories and logs are kept.

use std::{
    env,
    fs::{self, File},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use staddle_config::Config;
use staddle_rpc::{
    peer::Trust,
    status::{self, Status},
};
use staddle_security::certificates::{Authority, DEFAULT_DAYS};
use tempfile::TempDir;
use tokio::{runtime::Runtime, time::timeout};

use super::{Endpoint, Host, Network};

/// Below the ports of outgoing connections, and clear of those that other tests listen on.
const RPC_PORT: u16 = 18_020;
const HTTP_PORT: u16 = 18_021;
const DATA_PORT: u16 = 18_022;
const QUORUM_PORT: u16 = 18_023;
const ELECTION_PORT: u16 = 18_024;
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);
const LOG_LINES_SHOWN: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    NameNode,
    Zkfc,
    JournalNode,
    DataNode,
    ZooKeeper,
}

impl Role {
    pub fn name(self, number: usize) -> String {
        let prefix = match self {
            Self::NameNode => "nn",
            Self::Zkfc => "zkfc",
            Self::JournalNode => "jn",
            Self::DataNode => "dn",
            Self::ZooKeeper => "zk",
        };
        format!("{prefix}{number}")
    }
}

pub struct Plan<'a> {
    pub namenodes: usize,
    pub journalnodes: usize,
    pub datanodes: usize,
    /// With none, the election is on the JournalNodes. Needs Java, and the jars that `scripts/test` fetches.
    pub zookeepers: usize,
    /// `key=value`, for every daemon.
    pub settings: &'a [&'a str],
}

pub struct Node {
    pub name: String,
    pub role: Role,
    pub number: usize,
    pub host: Host,
    pub rpc: Endpoint,
    pub http: Endpoint,
    process: Option<Child>,
}

pub struct Deployment {
    pub nodes: Vec<Node>,
    /// Its tasks are on the clients' host.
    pub runtime: Runtime,
    pub network: Network,
    /// `key=value`. A node reads them when it starts.
    pub settings: Vec<String>,
    /// The daemons speak TLS, as on any network. The test may too.
    pub trust: Trust,
    /// Each ZooKeeper server's ports for the quorum and for its election.
    ensemble: Vec<[Endpoint; 2]>,
    home: TempDir,
}

impl Deployment {
    /// Starts every node, and waits for none.
    pub fn start(plan: &Plan<'_>) -> Self {
        let mut network = Network::start();
        let counts = [
            (Role::ZooKeeper, plan.zookeepers),
            (Role::JournalNode, plan.journalnodes),
            (Role::NameNode, plan.namenodes),
            (Role::Zkfc, plan.namenodes),
            (Role::DataNode, plan.datanodes),
        ];
        let (mut nodes, mut ensemble) = (Vec::new(), Vec::new());
        for (role, number) in
            counts.into_iter().flat_map(|(role, count)| (1..=count).map(move |it| (role, it)))
        {
            let host = network.add_host();
            let [rpc, http] = [RPC_PORT, HTTP_PORT].map(|port| network.expose(host, port));
            nodes.push(Node { name: role.name(number), role, number, host, rpc, http, process: None });
            if role == Role::ZooKeeper {
                ensemble.push([QUORUM_PORT, ELECTION_PORT].map(|port| network.expose(host, port)));
            }
        }
        let (runtime, home) = (Runtime::new().unwrap(), TempDir::with_prefix("staddle-faults-").unwrap());
        let authority = Authority::open_or_create(&home.path().join("certificates")).unwrap();
        let tls = authority.issue(&["all"], DEFAULT_DAYS).unwrap().display().to_string();
        let trust = Trust::from_config(&Config::from_pairs([("staddle.tls.dir", &tls)])).unwrap();
        let settings = vec![format!("staddle.tls.dir={tls}")];
        let mut this = Self { nodes, runtime, network, settings, trust, ensemble, home };
        this.settings.extend(this.shared_settings());
        this.settings.extend(plan.settings.iter().map(|&setting| setting.to_owned()));
        this.start_all();
        this
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.role == role)
    }

    pub fn node(&self, name: &str) -> &Node {
        &self.nodes[self.index(name)]
    }

    pub fn hosts(&self, names: &[impl AsRef<str>]) -> Vec<Host> {
        names.iter().map(|name| self.node(name.as_ref()).host).collect()
    }

    pub fn dir(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.dir(name).with_extension("log")
    }

    /// `None` if the clients get no answer from it.
    pub fn status(&self, name: &str) -> Option<Status> {
        let address = self.node(name).http.public.to_string();
        self.runtime.block_on(async { timeout(STATUS_TIMEOUT, status::fetch(&address)).await.ok()?.ok() })
    }

    /// Starts the node if it is down.
    pub fn start_node(&mut self, name: &str) {
        let index = self.index(name);
        let node = &self.nodes[index];
        if node.process.is_none() {
            let log = File::options().create(true).append(true).open(self.log(name)).unwrap();
            let mut command = self.command(node);
            command.current_dir(&self.home).env_remove("HADOOP_CONF_DIR").env_remove("HADOOP_USER_NAME");
            command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
            self.nodes[index].process = Some(self.network.spawn(node.host, &mut command));
        }
    }

    /// Thaws the nodes that are frozen, and starts those that are down.
    pub fn start_all(&mut self) {
        for name in self.nodes.iter().map(|node| node.name.clone()).collect::<Vec<_>>() {
            self.signal(&name, Signal::CONT);
            self.start_node(&name);
        }
    }

    /// Does nothing to a node that is down.
    pub fn signal(&self, name: &str, signal: Signal) {
        if let Some(process) = &self.node(name).process {
            kill_process(Pid::from_child(process), signal).unwrap();
        }
    }

    /// Sends SIGKILL to them all, and then waits until they are gone.
    pub fn kill(&mut self, names: &[impl AsRef<str>]) {
        self.assert_none_exited();
        names.iter().for_each(|name| self.signal(name.as_ref(), Signal::KILL));
        for name in names {
            let index = self.index(name.as_ref());
            if let Some(mut process) = self.nodes[index].process.take() {
                process.wait().unwrap();
            }
        }
    }

    #[track_caller]
    pub fn assert_none_exited(&mut self) {
        for node in &mut self.nodes {
            if let Some(status) = node.process.as_mut().and_then(|process| process.try_wait().unwrap()) {
                panic!("{} ended by itself, with {status}", node.name);
            }
        }
    }

    fn index(&self, name: &str) -> usize {
        self.nodes.iter().position(|node| node.name == name).unwrap_or_else(|| panic!("no node is {name}"))
    }

    fn shared_settings(&self) -> Vec<String> {
        let joined = |role, field: fn(&Node) -> String, separator| {
            self.with_role(role).map(field).collect::<Vec<_>>().join(separator)
        };
        let rpc = |node: &Node| node.rpc.public.to_string();
        let mut settings = vec![
            "fs.defaultFS=hdfs://test".to_owned(),
            "hadoop.security.authentication=simple".to_owned(),
            "dfs.nameservices=test".to_owned(),
            "dfs.ha.automatic-failover.enabled=true".to_owned(),
            format!("dfs.ha.zkfc.port={RPC_PORT}"),
            format!("dfs.ha.namenodes.test={}", joined(Role::NameNode, |node| node.name.clone(), ",")),
            format!("dfs.namenode.shared.edits.dir=qjournal://{}/test", joined(Role::JournalNode, rpc, ";")),
        ];
        for node in self.with_role(Role::NameNode) {
            settings.extend(namenode_addresses(&node.name, node.rpc.public, node.http.public));
        }
        if !self.ensemble.is_empty() {
            settings.push(format!("ha.zookeeper.quorum={}", joined(Role::ZooKeeper, rpc, ",")));
        }
        settings
    }

    fn command(&self, node: &Node) -> Command {
        let (dir, rpc, http) = (self.dir(&node.name), node.rpc.bind, node.http.bind);
        let (dir, namenode) = (dir.display(), Role::NameNode.name(node.number));
        let mut own = Vec::new();
        let daemon = match node.role {
            Role::ZooKeeper => return self.zookeeper_command(node),
            Role::NameNode => {
                own.push(format!("dfs.ha.namenode.id={namenode}"));
                own.push(format!("dfs.namenode.name.dir={dir}"));
                own.extend(namenode_addresses(&namenode, rpc, http));
                "namenode"
            }
            Role::Zkfc => {
                own.push(format!("dfs.ha.namenode.id={namenode}"));
                own.push(format!("dfs.namenode.rpc-bind-host={}", rpc.ip()));
                own.push(format!("staddle.zkfc.http-address={http}"));
                // A ZKFC looks for its peers on their NameNodes' hosts, and here they have their own.
                for peer in self.with_role(Role::Zkfc).filter(|peer| peer.number != node.number) {
                    let name = Role::NameNode.name(peer.number);
                    own.extend(namenode_addresses(&name, peer.rpc.public, peer.http.public));
                }
                "zkfc"
            }
            Role::JournalNode => {
                own.push(format!("dfs.journalnode.edits.dir={dir}"));
                own.push(format!("dfs.journalnode.rpc-address={rpc}"));
                own.push(format!("dfs.journalnode.http-address={http}"));
                "journalnode"
            }
            Role::DataNode => {
                own.push(format!("dfs.datanode.data.dir={dir}"));
                own.push(format!("dfs.datanode.address={}:{DATA_PORT}", self.network.own_address(node.host)));
                own.push(format!("dfs.datanode.ipc.address={rpc}"));
                own.push(format!("dfs.datanode.http.address={http}"));
                "datanode"
            }
        };
        let program = env::var_os("STADDLE_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_staddle").into());
        let mut command = Command::new(std::path::absolute(program).unwrap());
        command.arg(daemon).args(self.settings.iter().chain(&own).flat_map(|setting| ["-D", setting]));
        command
    }

    fn zookeeper_command(&self, node: &Node) -> Command {
        let (dir, client) = (self.dir(&node.name), node.rpc.bind);
        let mut settings = format!(
            "tickTime=500\ninitLimit=20\nsyncLimit=4\nmaxSessionTimeout=60000\nadmin.enableServer=false\n\
             4lw.commands.whitelist=srvr\nmaxClientCnxns=0\ndataDir={}\nclientPortAddress={}\nclientPort={}\n",
            dir.display(),
            client.ip(),
            client.port()
        );
        for (number, ports) in (1..).zip(&self.ensemble) {
            let [quorum, election] =
                ports.map(|port| if number == node.number { port.bind } else { port.public });
            settings += &format!("server.{number}={quorum}:{}\n", election.port());
        }
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join("myid"), node.number.to_string()).unwrap();
        fs::write(dir.join("zoo.cfg"), settings).unwrap();
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let jars = root.join("target/tools/jars");
        assert!(jars.is_dir(), "{} is missing: scripts/test fetches ZooKeeper", jars.display());
        let mut command = Command::new("java");
        command.args(["-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]);
        command.args(["-Djava.net.preferIPv4Stack=true", "-Dzookeeper.jmx.log4j.disable=true"]);
        command.arg(format!("-Dlog4j.configuration=file:{}/tests/harness/log4j.properties", root.display()));
        command.arg("-cp").arg(jars.join("*"));
        command.arg("org.apache.zookeeper.server.quorum.QuorumPeerMain").arg(dir.join("zoo.cfg"));
        command
    }
}

fn namenode_addresses(name: &str, rpc: SocketAddr, http: SocketAddr) -> [String; 2] {
    [
        format!("dfs.namenode.rpc-address.test.{name}={rpc}"),
        format!("dfs.namenode.http-address.test.{name}={http}"),
    ]
}

impl Drop for Deployment {
    fn drop(&mut self) {
        for process in self.nodes.iter_mut().filter_map(|node| node.process.as_mut()) {
            drop(process.kill().and_then(|()| process.wait()));
        }
        if thread::panicking() {
            for node in &self.nodes {
                let log = fs::read_to_string(self.log(&node.name)).unwrap_or_default();
                let lines: Vec<_> = log.lines().collect();
                eprintln!(
                    "--- {}\n{}",
                    node.name,
                    lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
                );
            }
            self.home.disable_cleanup(true);
            eprintln!("The nodes' directories and logs are kept in {}", self.home.path().display());
        }
    }
}
