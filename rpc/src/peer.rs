//! gRPC between daemons. Every such connection is made or served here.

use std::{
    convert::Infallible,
    future::ready,
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{Stream, StreamExt, future::BoxFuture, stream};
use hyper::Uri;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use tonic::{
    service::Routes,
    transport::{
        Channel, Endpoint, Server,
        server::{Connected, TcpConnectInfo},
    },
};

use crate::socket;

const STREAM_WINDOW_BYTES: u32 = 8 << 20;
/// Several streams' worth, so that a stalled image transfer leaves room for edits.
const WINDOWS_PER_CONNECTION: u32 = 4;
/// What each of a NameNode's DataNodes may have waiting in its memory.
const CROWD_WINDOW_BYTES: u32 = 64 << 10;
const FRAME_BYTES: u32 = 256 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(15);

/// A channel that connects on first use, and again after a failure, resolving `address` each time.
pub fn channel(address: &str) -> Channel {
    channel_with_preface(address, &[])
}

/// A [`channel`] whose connections open with `preface`, by which a server can sort them.
pub fn channel_with_preface(address: &str, preface: &'static [u8]) -> Channel {
    // The URI only fills the request's authority; the connector knows where to go.
    Endpoint::from_static("http://peer")
        .connect_timeout(CONNECT_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(WINDOWS_PER_CONNECTION * STREAM_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
        .keep_alive_timeout(KEEPALIVE_TIMEOUT)
        .connect_with_connector_lazy(Connector { address: address.into(), preface })
}

/// Serves `routes` until `shutdown`, which also closes every open connection.
pub async fn serve(listener: TcpListener, routes: Routes, shutdown: CancellationToken) -> anyhow::Result<()> {
    let incoming = stream::repeat(()).then(|()| async { socket::accept(&listener).await.0 });
    serve_streams(incoming, routes, shutdown).await
}

/// Like [`serve`], for connections that have been accepted already.
pub async fn serve_streams(
    incoming: impl Stream<Item = TcpStream>,
    routes: Routes,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    serve_with_window(incoming, routes, STREAM_WINDOW_BYTES, shutdown).await
}

/// Serves thousands of peers on threads of their own, so that no client's call queues behind their messages.
pub(crate) async fn serve_crowd(
    incoming: impl Stream<Item = TcpStream> + Send + 'static,
    routes: Routes,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let threads = std::thread::available_parallelism()?.get().div_ceil(2);
    let runtime =
        Builder::new_multi_thread().worker_threads(threads).thread_name("peers").enable_all().build()?;
    // A socket wakes the runtime that registered it.
    let moved = incoming.filter_map(|stream| ready(stream.into_std().and_then(TcpStream::from_std).ok()));
    let served = runtime.spawn(serve_with_window(moved, routes, CROWD_WINDOW_BYTES, shutdown));
    let _runtime = Background(Some(runtime));
    served.await?
}

/// A runtime that a task may drop.
struct Background(Option<Runtime>);

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn serve_with_window(
    incoming: impl Stream<Item = TcpStream>,
    routes: Routes,
    window_bytes: u32,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let incoming = incoming.map(|stream| {
        Ok::<_, Infallible>(UntilShutdown { stream, shutdown: Box::pin(shutdown.clone().cancelled_owned()) })
    });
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
    preface: &'static [u8],
}

impl tonic::codegen::Service<Uri> for Connector {
    type Response = TokioIo<TcpStream>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let Self { address, preface } = self.clone();
        Box::pin(async move {
            let mut stream = socket::connect(&address).await?;
            stream.write_all(preface).await?;
            Ok(TokioIo::new(stream))
        })
    }
}

/// A socket whose reads fail at shutdown. Tonic's graceful shutdown waits for open streams to end,
/// and those between daemons never do.
struct UntilShutdown {
    stream: TcpStream,
    shutdown: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl Connected for UntilShutdown {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.stream.connect_info()
    }
}

impl AsyncRead for UntilShutdown {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.shutdown.as_mut().poll(context).is_ready() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for UntilShutdown {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
