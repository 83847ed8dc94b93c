//! Data transfer, version 28. Each connection has a thread of its own, which blocks on sockets and disks.

mod block_checksum;
mod connection;
mod copy;
mod downstream;
mod error;
mod pipeline;
mod read;
mod threads;
mod write;

use std::{net::TcpStream, sync::Arc};

pub use copy::copy_finalized;
pub use downstream::IdleSockets;
use staddle_proto::packet::{Op, parse_delimited, parse_op};
pub use threads::Threads;
use tokio::net::TcpListener;

use self::{connection::Connection, error::TransferError, read::LastRead};
use crate::node::Node;

/// Accepts connections for ever.
pub async fn serve(listener: TcpListener, node: &Arc<Node>) {
    loop {
        let (socket, peer) = staddle_rpc::accept(&listener).await;
        let started = socket.into_std().and_then(|socket| {
            let (socket, shared) = (Arc::new(socket), node.clone());
            node.threads.spawn(Some(socket.clone()), move || match serve_connection(&shared, socket) {
                Ok(()) => {}
                Err(error) if error.is_routine() => tracing::debug!("transfer with {peer} ended: {error}"),
                Err(error) => tracing::warn!("transfer with {peer} failed: {error}"),
            })
        });
        if let Err(error) = started {
            tracing::warn!("refused a connection from {peer}: {error}");
        }
    }
}

/// Serves requests until one fails or the peer has no more.
fn serve_connection(node: &Node, socket: Arc<TcpStream>) -> Result<(), TransferError> {
    socket.set_nonblocking(false)?;
    let mut connection = Connection::new(socket, node.settings.socket_timeout)?;
    let mut last_read = LastRead::default();
    loop {
        let served = serve_request(node, &mut connection, &mut last_read);
        if let Err(error) = &served
            && error.is_answerable()
            && connection.send_failure(error).is_ok()
        {
            connection.linger();
        }
        served?;
        if !connection.has_more_within(node.settings.keepalive)? {
            return Ok(());
        }
    }
}

fn serve_request(
    node: &Node,
    connection: &mut Connection,
    last_read: &mut LastRead,
) -> Result<(), TransferError> {
    let code = connection.receive(parse_op)?;
    let _request = node.drain.request();
    if code != Op::ReadBlock as u8 {
        // An open file keeps the space of a deleted replica.
        *last_read = LastRead::default();
    }
    match Op::from_code(code).ok_or_else(|| TransferError::Unsupported(format!("op {code}")))? {
        Op::WriteBlock => write::serve(node, connection.receive(parse_delimited)?, connection),
        Op::ReadBlock => read::serve(node, &connection.receive(parse_delimited)?, connection, last_read),
        Op::BlockChecksum => block_checksum::serve(node, &connection.receive(parse_delimited)?, connection),
        Op::TransferBlock => copy::serve(node, &connection.receive(parse_delimited)?, connection),
    }
}
