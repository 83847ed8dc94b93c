//! gRPC on proven connections.

use std::{
    convert::Infallible,
    error::Error,
    io,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{Stream, StreamExt, future::BoxFuture};
use hyper::Uri;
use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;
use tonic::{
    Status,
    service::Routes,
    transport::{Channel, Endpoint, Server},
};

use super::{PeerStream, Purpose, Trust};

const STREAM_WINDOW_BYTES: u32 = 8 << 20;
/// Several streams' worth, so that a stalled image transfer leaves room for edits.
const WINDOWS_PER_CONNECTION: u32 = 4;
const FRAME_BYTES: u32 = 256 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(15);

/// A channel that connects on first use, and again after a failure, resolving `address` each time.
pub fn channel(address: &str, trust: &Trust) -> Channel {
    channel_for(Purpose::Calls, address, trust)
}

pub fn channel_for(purpose: Purpose, address: &str, trust: &Trust) -> Channel {
    // The URI only fills the request's authority; the connector knows where to go.
    Endpoint::from_static("http://peer")
        .connect_timeout(CONNECT_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(WINDOWS_PER_CONNECTION * STREAM_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
        .keep_alive_timeout(KEEPALIVE_TIMEOUT)
        .connect_with_connector_lazy(Connector { address: address.into(), trust: trust.clone(), purpose })
}

/// The cause, if a call failed because one end refused the other's proof.
pub fn distrust(status: &Status) -> Option<&io::Error> {
    let causes = std::iter::successors(status.source(), |&error| error.source());
    causes
        .filter_map(|error| error.downcast_ref::<io::Error>())
        .find(|it| it.kind() == io::ErrorKind::PermissionDenied)
}

/// Serves `routes` until `shutdown`, which also closes every open connection.
pub async fn serve_streams(
    incoming: impl Stream<Item = PeerStream>,
    routes: Routes,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    serve_with_window(incoming, routes, STREAM_WINDOW_BYTES, shutdown).await
}

pub(super) async fn serve_with_window(
    incoming: impl Stream<Item = PeerStream>,
    routes: Routes,
    window_bytes: u32,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    // Tonic's graceful shutdown waits for open streams to end, and those between daemons never do.
    let incoming = incoming.map(|stream| Ok::<_, Infallible>(stream.until(shutdown.clone())));
    let server = Server::builder()
        .initial_stream_window_size(window_bytes)
        .initial_connection_window_size(WINDOWS_PER_CONNECTION * window_bytes)
        .max_frame_size(FRAME_BYTES)
        .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
        .http2_keepalive_timeout(Some(KEEPALIVE_TIMEOUT))
        .add_routes(routes)
        .serve_with_incoming(incoming);
    Ok(shutdown.run_until_cancelled(server).await.unwrap_or(Ok(()))?)
}

#[derive(Clone)]
struct Connector {
    address: Arc<str>,
    trust: Trust,
    purpose: Purpose,
}

impl tonic::codegen::Service<Uri> for Connector {
    type Response = TokioIo<PeerStream>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let Self { address, trust, purpose } = self.clone();
        Box::pin(async move { trust.connect(&address, purpose).await.map(TokioIo::new) })
    }
}
