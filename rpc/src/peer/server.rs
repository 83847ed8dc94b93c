//! Lets proven daemons in: on a port of their own, or on one that they share with Hadoop's RPC.

use std::future::ready;

use futures::{Stream, StreamExt, stream};
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
    sync::mpsc,
    task::JoinSet,
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use super::{
    PeerStream, Purpose, Trust, Unproven,
    grpc::{serve_streams, serve_with_window},
};
use crate::{
    admission::{self, Admission},
    audit::Refused,
    socket,
};

/// On a port for daemons alone. Beyond it a newcomer takes another's place, so strangers cannot keep a daemon out.
const MAX_UNPROVEN: usize = 1024;
const UNPROVEN_DESCRIPTORS_PERCENT: usize = 5;
/// Proven connections that the gRPC server has yet to pick up.
const MAX_QUEUED: usize = 64;
/// What each of a NameNode's DataNodes may have waiting in its memory.
const CROWD_WINDOW_BYTES: u32 = 64 << 10;

/// Serves `routes` until `shutdown`, which also closes every open connection.
pub async fn serve(
    listener: TcpListener,
    routes: Routes,
    trust: Trust,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    serve_streams(accept_proven(listener, trust).map(|(stream, _)| stream), routes, shutdown).await
}

/// The callers that prove themselves. The others are logged.
pub fn accept_proven(
    listener: TcpListener,
    trust: Trust,
) -> impl Stream<Item = (PeerStream, Purpose)> + Send {
    let limit = admission::descriptors(UNPROVEN_DESCRIPTORS_PERCENT).min(MAX_UNPROVEN);
    let admission = Admission::new("unproven daemons", limit, usize::MAX);
    let door = Door { listener, trust, admission, hearings: JoinSet::new() };
    stream::unfold(door, |mut door| async move { Some((door.next().await, door)) }).boxed()
}

struct Door {
    listener: TcpListener,
    trust: Trust,
    admission: Admission,
    hearings: JoinSet<Option<(PeerStream, Purpose)>>,
}

impl Door {
    async fn next(&mut self) -> (PeerStream, Purpose) {
        loop {
            let (stream, address) = tokio::select! {
                biased;
                Some(heard) = self.hearings.join_next() => match heard {
                    Ok(Some(proven)) => return proven,
                    _ => continue,
                },
                accepted = socket::accept(&self.listener) => accepted,
            };
            let (seat, trust) = (self.admission.admit(address.ip()), self.trust.clone());
            self.hearings.spawn(async move {
                let heard = seat.run(trust.accept(stream)).await?;
                if let Some(refusal) = heard.as_ref().err().filter(|refusal| !refusal.hung_up) {
                    let method = refusal.method();
                    Refused {
                        address,
                        user: None,
                        method,
                        command: "authenticate",
                        source: None,
                        reason: refusal,
                    }
                    .log();
                }
                heard.ok()
            });
        }
    }
}

/// The gRPC services on an RPC port.
pub struct Server {
    routes: Routes,
    trust: Trust,
}

/// Where the RPC server sends a connection that starts with [`FIRST_BYTE`](super::FIRST_BYTE).
#[derive(Clone)]
pub struct Entrance {
    trust: Trust,
    proven: mpsc::Sender<PeerStream>,
}

impl Server {
    pub fn new(routes: Routes, trust: Trust) -> Self {
        Self { routes, trust }
    }

    /// The future serves until `shutdown`. It does so on threads of its own, so that no client's call queues behind
    /// the messages of thousands of peers.
    pub fn start(
        self,
        shutdown: CancellationToken,
    ) -> (Entrance, impl Future<Output = anyhow::Result<()>> + Send) {
        let Self { routes, trust } = self;
        let (proven, incoming) = mpsc::channel::<PeerStream>(MAX_QUEUED);
        let serving = async move {
            let threads = std::thread::available_parallelism()?.get().div_ceil(2);
            let runtime = Builder::new_multi_thread()
                .worker_threads(threads)
                .thread_name("peers")
                .enable_all()
                .build()?;
            let moved = ReceiverStream::new(incoming).filter_map(|stream| ready(stream.moved_here().ok()));
            let served = runtime.spawn(serve_with_window(moved, routes, CROWD_WINDOW_BYTES, shutdown));
            let _runtime = Background(Some(runtime));
            served.await?
        };
        (Entrance { trust, proven }, serving)
    }
}

impl Entrance {
    /// Takes a connection of which nothing has been read. The caller bounds how many wait here.
    pub async fn admit(&self, stream: TcpStream) -> Result<(), Unproven> {
        let (stream, _) = self.trust.accept(stream).await?;
        // It fails only at shutdown.
        drop(self.proven.send(stream).await);
        Ok(())
    }
}

/// A runtime that a task may drop.
struct Background(Option<Runtime>);

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
