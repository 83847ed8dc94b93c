//! Starts DataNodes, and NameNodes that do only what a test tells them.

use std::{
    fs, io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use staddle_config::{BlockTokenSettings, Config};
use staddle_proto::{
    BlockId,
    hadoop::{GetReplicaVisibleLengthRequestProto, GetReplicaVisibleLengthResponseProto, TokenProto},
    peer::{
        DataNodeAddress, FromDataNode, Registered, Registration, ReplicaStatus, ToDataNode,
        block_service_server::{BlockService, BlockServiceServer},
        from_data_node::Message as From,
        to_data_node::Message as To,
    },
};
use staddle_rpc::{Connection, RpcError, peer::Trust, protocol, wall_millis};
use staddle_security::block_token::{Issuer, Modes};
use tempfile::TempDir;
use tokio::{net::TcpListener, sync::mpsc, task::JoinHandle, time::timeout};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Request, Response, Status, Streaming, service::Routes};

use crate::client::named;

pub const POOL: &str = "BP-test";
pub const NO_SCANNER: (&str, &str) = ("dfs.datanode.scan.period.hours", "-1");
/// Only a test that is going to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// One for all the daemons here, since DataNodes with different NameNodes call each other.
const SECRET: (&str, &str) =
    ("staddle.cluster.secret.file", concat!(env!("CARGO_TARGET_TMPDIR"), "/datanode-tests.secret"));

/// Every NameNode here gives out its keys.
pub static ISSUER: LazyLock<Issuer> = LazyLock::new(|| issuer_at(wall_millis()));

pub fn issuer_at(now: u64) -> Issuer {
    Issuer::new(&BlockTokenSettings::from_config(&Config::default()).unwrap().unwrap(), now)
}

/// Allows anything with block `id`.
pub fn token(id: u64) -> TokenProto {
    ISSUER.token("alice", BlockId(id), Modes::READ | Modes::WRITE | Modes::COPY)
}

pub async fn until(condition: impl Fn() -> bool) {
    let met = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, met).await.unwrap();
}

/// A step of the scanner can outlast a stopped daemon, and its locks last with it. A process's exit ends both.
pub async fn until_unlocked(root: &Path) {
    let is_free =
        |disk: io::Result<fs::DirEntry>| fs::File::open(disk.unwrap().path()).unwrap().try_lock().is_ok();
    until(|| fs::read_dir(root).unwrap().all(is_free)).await;
}

pub struct NameNode {
    pub address: String,
    streams: mpsc::Receiver<Link>,
    _running: DropGuard,
}

struct Acceptor(mpsc::Sender<Link>);

#[tonic::async_trait]
impl BlockService for Acceptor {
    type AttachStream = ReceiverStream<Result<ToDataNode, Status>>;

    async fn attach(
        &self,
        request: Request<Streaming<FromDataNode>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let (orders, ordered) = mpsc::channel(16);
        _ = self.0.send(Link { incoming: request.into_inner(), orders }).await;
        Ok(Response::new(ReceiverStream::new(ordered)))
    }
}

impl NameNode {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let ((acceptor, streams), shutdown) = (mpsc::channel(16), CancellationToken::new());
        let routes = Routes::new(BlockServiceServer::new(Acceptor(acceptor)));
        let trust = Trust::from_config(&Config::from_pairs([SECRET])).unwrap();
        tokio::spawn(staddle_rpc::peer::serve(listener, routes, trust, shutdown.clone()));
        Self { address, streams, _running: shutdown.drop_guard() }
    }

    /// Answers the next DataNode that attaches with these ids.
    pub async fn answer(&mut self, cluster_id: &str) -> (Registration, Link) {
        let mut link = timeout(PATIENCE, self.streams.recv()).await.unwrap().unwrap();
        let From::Registration(registration) = link.next().await else { panic!("no registration") };
        let (cluster_id, block_pool_id, keys) = (cluster_id.into(), POOL.into(), Some(ISSUER.keys()));
        link.order(0, To::Registered(Registered { cluster_id, block_pool_id, keys })).await;
        (registration, link)
    }

    /// Registers the next DataNode that attaches, and waits for its first heartbeat.
    pub async fn register(&mut self) -> (Registration, Link) {
        let (registration, mut link) = self.answer("CID-test").await;
        assert!(matches!(link.next().await, From::Heartbeat(_)));
        (registration, link)
    }
}

/// A NameNode's end of one DataNode's stream.
pub struct Link {
    incoming: Streaming<FromDataNode>,
    orders: mpsc::Sender<Result<ToDataNode, Status>>,
}

impl Link {
    pub async fn order(&self, epoch: u64, message: To) {
        self.orders.send(Ok(ToDataNode { epoch, message: Some(message) })).await.unwrap();
    }

    pub async fn next(&mut self) -> From {
        timeout(PATIENCE, self.incoming.message()).await.unwrap().unwrap().unwrap().message.unwrap()
    }

    /// Skips messages until `pick` takes one.
    pub async fn until<T>(&mut self, mut pick: impl FnMut(From) -> Option<T>) -> T {
        let picked = async {
            loop {
                if let Some(picked) = pick(self.next().await) {
                    return picked;
                }
            }
        };
        timeout(PATIENCE, picked).await.unwrap()
    }

    /// Waits for block `id` to be reported with `status`, and returns its stamp and length.
    pub async fn reported(&mut self, id: u64, status: ReplicaStatus) -> (u64, u64) {
        self.until(|message| {
            let From::Changes(changes) = message else { return None };
            let mut replicas = changes.changes.into_iter().filter_map(|change| change.replica);
            let replica = replicas.find(|replica| replica.block_id == id && replica.status() == status)?;
            Some((replica.stamp, replica.length))
        })
        .await
    }
}

/// A running `staddle_datanode::run`, with two data directories.
pub struct Daemon {
    running: DropGuard,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Daemon {
    pub fn start(root: &Path, namenode: &NameNode, extra: &[(&str, &str)]) -> Self {
        let directories = format!("{0}/a,{0}/b", root.display());
        let pairs = [
            ("dfs.namenode.rpc-address", &*namenode.address),
            ("dfs.datanode.data.dir", &directories),
            ("dfs.datanode.address", "127.0.0.1:0"),
            ("dfs.datanode.ipc.address", "127.0.0.1:0"),
            ("dfs.datanode.http.address", "127.0.0.1:0"),
            SECRET,
        ];
        let (config, shutdown) = (Config::from_pairs([&pairs, extra].concat()), CancellationToken::new());
        Self {
            task: tokio::spawn(staddle_datanode::run(config, shutdown.clone())),
            running: shutdown.drop_guard(),
        }
    }

    /// Waits for it to stop by itself, and returns why it did.
    pub async fn failure(self) -> String {
        timeout(PATIENCE, self.task).await.unwrap().unwrap().unwrap_err().to_string()
    }

    pub async fn stop(self) -> anyhow::Result<()> {
        drop(self.running);
        self.task.await.unwrap()
    }
}

/// A DataNode that has registered with a NameNode of its own.
pub struct DataNode {
    pub address: DataNodeAddress,
    pub link: Link,
    pub namenode: NameNode,
    pub daemon: Daemon,
    pub root: TempDir,
}

impl DataNode {
    pub async fn start(extra: &[(&str, &str)]) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), extra).await
    }

    pub async fn start_in(root: TempDir, extra: &[(&str, &str)]) -> Self {
        let mut namenode = NameNode::start().await;
        let daemon = Daemon::start(root.path(), &namenode, extra);
        let (registration, link) = namenode.register().await;
        Self { address: registration.address.unwrap(), link, namenode, daemon, root }
    }

    pub async fn several<const N: usize>() -> [Self; N] {
        let nodes = futures::future::join_all((0..N).map(|_| Self::start(&[]))).await;
        nodes.try_into().ok().unwrap()
    }

    pub async fn stop(self) -> TempDir {
        self.daemon.stop().await.unwrap();
        until_unlocked(self.root.path()).await;
        self.root
    }

    /// Where a file of a block below 256 is, if it exists.
    pub fn file(&self, name: &str) -> Option<PathBuf> {
        let paths =
            ["a", "b"].map(|disk| self.root.path().join(disk).join("blocks/subdir0/subdir0").join(name));
        paths.into_iter().find(|path| path.exists())
    }

    /// In place, so that a scanner never finds the file short instead.
    pub fn flip_byte(&self, name: &str, offset: usize) {
        let path = self.file(name).unwrap();
        let flipped = fs::read(&path).unwrap()[offset] ^ 1;
        fs::File::options().write(true).open(path).unwrap().write_all_at(&[flipped], offset as u64).unwrap();
    }

    pub async fn visible_length(&self, id: u64, stamp: u64) -> Result<u64, RpcError> {
        let address = format!("127.0.0.1:{}", self.address.ipc_port);
        let connection = Connection::open(&address, protocol::CLIENT_DATANODE, "alice").await?;
        let request = GetReplicaVisibleLengthRequestProto { block: named(id, stamp, 0) };
        let response: GetReplicaVisibleLengthResponseProto =
            connection.call("getReplicaVisibleLength", &request).await?;
        Ok(response.length)
    }
}
