//! TCP sockets, set up the same way for every daemon and client.

use std::{io, net::SocketAddr, time::Duration};

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};

/// Room for every client to reconnect at once after a failover. The kernel caps it at `somaxconn`.
const LISTEN_BACKLOG: u32 = 8192;
/// Running out of descriptors fails every accept at once; retrying without a pause would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(200);

/// Listens on `address` ("host:port"), which came from the setting `key`.
pub async fn listen(address: &str, key: &str) -> anyhow::Result<TcpListener> {
    bind(address).await.with_context(|| format!("cannot listen on {address} ({key})"))
}

async fn bind(address: &str) -> io::Result<TcpListener> {
    let address = lookup_host(address)
        .await?
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| io::Error::other("the host has no address"))?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit both. Keepalive frees the connections of machines that vanished.
    socket.set_keepalive(true)?;
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// The next connection. A failed accept is logged and tried again. Cancel-safe.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

/// Connects to `address` ("host:port"), resolving it afresh. The error names the address.
pub async fn connect(address: &str) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)
        .await
        .map_err(|error| io::Error::new(error.kind(), format!("cannot connect to {address}: {error}")))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
