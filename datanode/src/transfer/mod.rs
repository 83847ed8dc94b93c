//! Data transfer, version 28. Each connection that is allowed in has a thread of its own, which blocks on sockets
//! and disks. Every request's block token is checked here, before the request is looked at.

mod access;
mod block_checksum;
mod connection;
mod copy;
mod downstream;
mod error;
mod idle;
mod inbox;
mod newcomer;
mod outlet;
mod pipeline;
mod read;
mod threads;
mod write;

use std::{net::SocketAddr, sync::Arc};

pub use copy::{Order, copy_finalized};
pub use idle::IdleConnections;
pub use outlet::Outlet;
use staddle_proto::packet::Request;
use staddle_rpc::{
    Throttle,
    admission::{Admission, Seat, descriptors},
};
pub use threads::Threads;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use self::{connection::Connection, error::TransferError, read::LastRead, threads::Client};
use crate::node::Node;

const MAX_NEWCOMERS: usize = 4096;
const NEWCOMERS_PERCENT_OF_DESCRIPTORS: usize = 10;
/// For all of them together.
const MAX_NEWCOMER_BYTES: usize = 64 << 20;

/// Accepts connections for ever.
pub async fn serve(listener: TcpListener, node: &Arc<Node>) {
    let seats = MAX_NEWCOMERS.min(descriptors(NEWCOMERS_PERCENT_OF_DESCRIPTORS));
    let admission = Admission::new("data transfer before the first request", seats, MAX_NEWCOMER_BYTES);
    let mut newcomers = JoinSet::new();
    loop {
        let (socket, peer) = staddle_rpc::accept(&listener).await;
        while newcomers.try_join_next().is_some() {}
        newcomers.spawn(admit(node.clone(), admission.admit(peer.ip()), socket, peer));
    }
}

async fn admit(node: Arc<Node>, seat: Seat, socket: TcpStream, peer: SocketAddr) {
    static REFUSALS: Throttle = Throttle::new();
    let greeted = seat.run(newcomer::greet(&node, &seat, socket, peer)).await;
    let Some((mut connection, user)) = greeted.flatten() else { return };
    let (client, shared) = ((Client { user, host: peer.ip() }, connection.socket().clone()), node.clone());
    let started = node.threads.spawn(Some(client), move || {
        if let Err(error) = serve_connection(&shared, &mut connection) {
            error.log(peer);
            error.answer().inspect(|news| connection.part_with(news));
        }
    });
    if let Err(error) = started {
        REFUSALS.warn(format_args!("refused a connection from {peer}: {error}"));
    }
}

/// Serves requests until one fails or the peer has no more.
fn serve_connection(node: &Node, connection: &mut Connection) -> Result<(), TransferError> {
    connection.socket().set_nonblocking(false)?;
    connection.set_timeout(node.settings.socket_timeout)?;
    let mut last_read = LastRead::default();
    loop {
        serve_request(node, connection, &mut last_read)?;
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
    let request = connection.receive(Request::parse)?;
    let _in_progress = node.drain.request();
    access::check_patiently(node, &request)?;
    if !matches!(request, Request::Read(_)) {
        // An open file keeps the space of a deleted replica.
        *last_read = LastRead::default();
    }
    match request {
        Request::Write(request) => write::serve(node, request, connection),
        Request::Read(request) => read::serve(node, &request, connection, last_read),
        Request::Checksum(request) => block_checksum::serve(node, &request, connection),
        Request::Transfer(request) => copy::serve(node, request, connection),
        Request::Unsupported(code) => Err(TransferError::unsupported_op(code)),
    }
}
