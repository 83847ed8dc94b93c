//! A local cluster's nodes, their ports and their files. `cluster.json` keeps what was chosen at
//! creation.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use staddle_config::{Config, HttpRole};
use staddle_rpc::http::HttpClient;

const FILE_NAME: &str = "cluster.json";
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum Role {
    NameNode,
    JournalNode,
    DataNode,
    Zkfc,
}

impl Role {
    /// For one host of a cluster that goes on: an active needs its ZKFC and the journal to hand over.
    pub const STOP_ORDER: [Self; 4] = [Self::NameNode, Self::Zkfc, Self::DataNode, Self::JournalNode];

    /// The command that runs such a node.
    pub fn command(self) -> &'static str {
        match self {
            Self::NameNode => "namenode",
            Self::JournalNode => "journalnode",
            Self::DataNode => "datanode",
            Self::Zkfc => "zkfc",
        }
    }

    pub fn http(self) -> HttpRole {
        match self {
            Self::NameNode => HttpRole::NameNode,
            Self::JournalNode => HttpRole::JournalNode,
            Self::DataNode => HttpRole::DataNode,
            Self::Zkfc => HttpRole::Zkfc,
        }
    }

    pub fn node_name(self, number: u8) -> String {
        let prefix = match self {
            Self::NameNode => "nn",
            Self::JournalNode => "jn",
            Self::DataNode => "dn",
            Self::Zkfc => "zkfc",
        };
        format!("{prefix}{number}")
    }
}

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub role: Role,
    pub number: u8,
    pub rpc_port: u16,
    pub http_port: u16,
    /// Only a DataNode has one.
    pub data_port: Option<u16>,
}

impl Node {
    pub fn name(&self) -> String {
        self.role.node_name(self.number)
    }

    pub fn rpc(&self) -> String {
        loopback(self.rpc_port)
    }

    pub fn http(&self) -> String {
        loopback(self.http_port)
    }

    pub fn ports(&self) -> impl Iterator<Item = u16> {
        [self.rpc_port, self.http_port].into_iter().chain(self.data_port)
    }
}

pub fn loopback(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

#[derive(Serialize, Deserialize)]
pub struct Cluster {
    version: u32,
    #[serde(skip)]
    pub dir: PathBuf,
    pub nodes: Vec<Node>,
    #[serde(skip)]
    web: OnceLock<HttpClient>,
}

impl Cluster {
    pub fn new(dir: &Path, nodes: Vec<Node>) -> Self {
        Self { version: FORMAT_VERSION, dir: dir.to_owned(), nodes, web: OnceLock::new() }
    }

    pub fn find(dir: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = dir.join(FILE_NAME);
        let read = || {
            let json = match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                json => json?,
            };
            let Versioned { version } = serde_json::from_slice(&json)?;
            ensure!(
                version == FORMAT_VERSION,
                "its version is {version}, and only {FORMAT_VERSION} is known"
            );
            Ok(Some(Self { dir: dir.to_owned(), ..serde_json::from_slice(&json)? }))
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn open(dir: &Path) -> Result<Self> {
        Self::find(dir)?
            .with_context(|| format!("there is no cluster in {}; `cluster start` creates one", dir.display()))
    }

    pub fn save(&self) -> Result<()> {
        let path = self.dir.join(FILE_NAME);
        staddle_disk::replace_file(&path, &serde_json::to_vec_pretty(self)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// The named nodes, or all if none is named.
    pub fn select(&self, names: &[String]) -> Result<Vec<&Node>> {
        let known: Vec<_> = self.nodes.iter().map(Node::name).collect();
        for name in names {
            ensure!(known.contains(name), "there is no node {name:?}; the nodes are {}", known.join(", "));
        }
        Ok(self.nodes.iter().filter(|node| names.is_empty() || names.contains(&node.name())).collect())
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.role == role)
    }

    pub fn conf(&self) -> PathBuf {
        self.dir.join("conf")
    }

    pub fn config(&self) -> Result<Config> {
        Ok(Config::load(Some(&self.conf()), &[])?)
    }

    /// For the nodes' HTTP ports. A mistake in the site files must not hide the nodes, so then it speaks plain HTTP.
    pub fn web(&self) -> Result<&HttpClient> {
        if let Some(client) = self.web.get() {
            return Ok(client);
        }
        let configured = self.config().and_then(|config| HttpClient::from_config(&config));
        let client = configured.or_else(|_| HttpClient::from_config(&Config::default()))?;
        Ok(self.web.get_or_init(|| client))
    }

    pub fn secret_file(&self) -> PathBuf {
        self.dir.join("cluster.secret")
    }

    pub fn storage(&self, node: &Node) -> PathBuf {
        self.dir.join(node.name())
    }

    pub fn log(&self, node: &Node) -> PathBuf {
        self.dir.join("logs").join(node.name() + ".log")
    }

    pub fn pid_file(&self, node: &Node) -> PathBuf {
        self.dir.join("run").join(node.name() + ".pid")
    }
}

/// Keeps other commands from starting or stopping nodes in `dir` until the result is dropped.
pub fn lock(dir: &Path) -> Result<File> {
    File::open(dir)
        .and_then(|handle| handle.lock().map(|()| handle))
        .with_context(|| format!("cannot lock {}", dir.display()))
}
