//! The Hadoop RPC server. Each connection is one task, and whatever goes wrong on it ends only it.

mod connection;
mod headers;
mod reply;
mod session;

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
    time::timeout,
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::{Service, peer, socket};

/// How long a new connection may stay silent.
const PREAMBLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Peers' connections that the gRPC server has yet to pick up.
const MAX_QUEUED_PEERS: usize = 64;
/// The first byte of HTTP/2's preface, "PRI * HTTP/2.0".
const HTTP2_FIRST_BYTE: u8 = b'P';

static OPEN_CONNECTIONS: AtomicUsize = AtomicUsize::new(0);

/// The Hadoop RPC connections that this process's server has open.
pub fn open_connections() -> usize {
    OPEN_CONNECTIONS.load(Ordering::Relaxed)
}

/// Serves Hadoop RPC until `shutdown`, which also closes every connection. Connections that open
/// with HTTP/2's preface go to `peers`.
pub async fn serve<S: Service>(
    listener: TcpListener,
    service: Arc<S>,
    peers: Option<Routes>,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let (to_peers, peer_streams) = mpsc::channel(MAX_QUEUED_PEERS);
    let to_peers = peers.is_some().then_some(to_peers);
    let serve_peers = async {
        match peers {
            Some(routes) => {
                peer::serve_crowd(ReceiverStream::new(peer_streams), routes, shutdown.clone()).await
            }
            None => Ok(()),
        }
    };
    let accept = async {
        let mut connections = JoinSet::new();
        loop {
            OPEN_CONNECTIONS.store(connections.len(), Ordering::Relaxed);
            tokio::select! {
                (stream, address) = socket::accept(&listener) => {
                    connections.spawn(serve_connection(stream, address, service.clone(), to_peers.clone()));
                }
                Some(_) = connections.join_next() => {}
                () = shutdown.cancelled() => break,
            }
        }
        connections.shutdown().await;
        Ok(())
    };
    tokio::try_join!(serve_peers, accept).map(drop)
}

async fn serve_connection<S: Service>(
    mut stream: TcpStream,
    address: SocketAddr,
    service: Arc<S>,
    to_peers: Option<mpsc::Sender<TcpStream>>,
) -> io::Result<()> {
    let mut preamble = [0; 7];
    timeout(PREAMBLE_TIMEOUT, stream.peek(&mut preamble[..1])).await??;
    if let Some(to_peers) = to_peers.filter(|_| preamble[0] == HTTP2_FIRST_BYTE) {
        return to_peers.send(stream).await.map_err(io::Error::other);
    }
    timeout(PREAMBLE_TIMEOUT, stream.read_exact(&mut preamble)).await??;
    connection::run(stream, address, preamble, &service).await
}
