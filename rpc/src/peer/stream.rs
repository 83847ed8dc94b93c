//! A connection whose other end has proved itself.

use std::{
    io::{self, IoSlice},
    os::fd::AsFd,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_rustls::TlsStream;
use tokio_util::{
    either::Either,
    sync::{CancellationToken, WaitForCancellationFutureOwned},
};
use tonic::transport::server::{Connected, TcpConnectInfo};

pub struct PeerStream {
    transport: Either<TcpStream, Box<TlsStream<TcpStream>>>,
    shutdown: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
}

impl PeerStream {
    pub(super) fn plain(stream: TcpStream) -> Self {
        Self { transport: Either::Left(stream), shutdown: None }
    }

    pub(super) fn encrypted(stream: impl Into<TlsStream<TcpStream>>) -> Self {
        Self { transport: Either::Right(Box::new(stream.into())), shutdown: None }
    }

    /// A socket wakes the runtime that registered it. This makes that the caller's.
    pub fn moved_here(mut self) -> io::Result<Self> {
        let socket = match &mut self.transport {
            Either::Left(socket) => socket,
            Either::Right(tls) => tls.get_mut().0,
        };
        // TLS does not give its socket up, so a duplicate takes its place.
        *socket = TcpStream::from_std(socket.as_fd().try_clone_to_owned()?.into())?;
        Ok(self)
    }

    /// Makes reads fail at `shutdown`.
    pub(super) fn until(self, shutdown: CancellationToken) -> Self {
        Self { shutdown: Some(Box::pin(shutdown.cancelled_owned())), ..self }
    }
}

impl Connected for PeerStream {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        match &self.transport {
            Either::Left(socket) => socket.connect_info(),
            Either::Right(tls) => tls.get_ref().0.connect_info(),
        }
    }
}

impl AsyncRead for PeerStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.shutdown.as_mut().is_some_and(|shutdown| shutdown.as_mut().poll(context).is_ready()) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        Pin::new(&mut self.transport).poll_read(context, buffer)
    }
}

impl AsyncWrite for PeerStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(context)
    }
}
