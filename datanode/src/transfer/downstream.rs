//! The connection to the rest of a pipeline. After a clean write it is kept for the next, which spares a small
//! block a handshake at every hop.

use std::{
    collections::VecDeque,
    io,
    net::TcpStream,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use staddle_proto::{
    hadoop::{BlockOpResponseProto, DatanodeIdProto, OpWriteBlockProto, Status},
    packet::{Ack, Op, encode_request, parse_delimited},
};

use super::{Connection, TransferError};
use crate::node::Node;

/// Each DataNode waits this much longer than the one after it, so the one next to a fault names it first.
const TIMEOUT_STEP: Duration = Duration::from_secs(5);
/// The highest replication that HDFS allows.
const MAX_PIPELINE_NODES: usize = 512;
const MAX_IDLE_SOCKETS: usize = 128;

type Address = (String, u16);

/// Sockets to other DataNodes that are between writes, oldest first.
#[derive(Default)]
pub struct IdleSockets(Mutex<VecDeque<(Address, Instant, Arc<TcpStream>)>>);

impl IdleSockets {
    fn take(&self, address: &Address, max_age: Duration) -> Option<Arc<TcpStream>> {
        let mut idle = self.0.lock();
        while idle.pop_front_if(|(_, since, _)| since.elapsed() > max_age).is_some() {}
        let newest = idle.iter().rposition(|(other, ..)| other == address)?;
        idle.remove(newest).map(|(.., socket)| socket)
    }

    fn keep(&self, address: Address, socket: Arc<TcpStream>) {
        let mut idle = self.0.lock();
        if idle.len() == MAX_IDLE_SOCKETS {
            idle.pop_front();
        }
        idle.push_back((address, Instant::now(), socket));
    }
}

pub struct Downstream {
    pub connection: Connection,
    /// The `ip:port` of each DataNode in it, as clients name them.
    pub links: Vec<String>,
    pub timeout: Duration,
    address: Address,
    /// The request, while it has gone only to a kept socket, which the other end may have closed.
    unconfirmed: Option<Vec<u8>>,
}

impl Downstream {
    /// Passes `request` to the first of its targets, without waiting for the reply. `None` if it has none.
    pub fn connect(node: &Node, mut request: OpWriteBlockProto) -> Result<Option<Self>, TransferError> {
        if request.targets.is_empty() {
            return Ok(None);
        }
        if request.targets.len() > MAX_PIPELINE_NODES {
            return Err(TransferError::Invalid(format!(
                "a pipeline has at most {MAX_PIPELINE_NODES} DataNodes"
            )));
        }
        let link =
            |id: &DatanodeIdProto| format!("{}:{}", id.ip_addr, id.xfer_port).escape_debug().to_string();
        let links: Vec<_> = request.targets.iter().map(|target| link(&target.id)).collect();
        let timeout = node.settings.socket_timeout + TIMEOUT_STEP * links.len() as u32;
        let next = request.targets.remove(0).id;
        let types = &mut request.target_storage_types;
        request.storage_type = (!types.is_empty()).then(|| types.remove(0));
        let failed = |cause: String| TransferError::Downstream { link: links[0].clone(), cause };
        let port = u16::try_from(next.xfer_port).map_err(|_| failed("no such port".into()))?;
        let address = (node.host_of(&next.ip_addr, &next.host_name).to_owned(), port);
        let request = encode_request(Op::WriteBlock, &request);

        let kept = node.idle_sockets.take(&address, node.settings.keepalive);
        let kept = kept.and_then(|socket| Connection::new(socket, timeout).ok());
        let (connection, unconfirmed) = match kept.filter(|kept| kept.send(&request).is_ok()) {
            Some(kept) => (kept, Some(request)),
            None => (open(&address, &request, timeout).map_err(|error| failed(error.to_string()))?, None),
        };
        Ok(Some(Self { connection, links, timeout, address, unconfirmed }))
    }

    /// Waits until the rest of the pipeline is ready.
    pub fn confirm(&mut self) -> Result<(), TransferError> {
        let mut response = self.connection.receive(parse_delimited::<BlockOpResponseProto>);
        if let Some(request) = self.unconfirmed.take()
            && matches!(&response, Err(TransferError::Socket(error)) if error.kind() != io::ErrorKind::TimedOut)
        {
            self.connection =
                open(&self.address, &request, self.timeout).map_err(|error| self.blame(0, error))?;
            response = self.connection.receive(parse_delimited);
        }
        let response = response.map_err(|error| self.blame(0, error))?;
        if response.status == Status::Success as i32 {
            return Ok(());
        }
        let position = self.links.iter().position(|link| link == response.first_bad_link());
        Err(self.blame(position.unwrap_or(0), response.message().escape_debug()))
    }

    /// The failure that `ack` reports, if any.
    pub fn check(&self, ack: &Ack) -> Result<(), TransferError> {
        let Some((position, status)) = ack.first_failure() else { return Ok(()) };
        Err(self.blame(position, format_args!("its ack says {}", status.as_str_name())))
    }

    /// The failure of the DataNode at `position`, the next one being 0.
    pub fn blame(&self, position: usize, cause: impl ToString) -> TransferError {
        let link = self.links.get(position).unwrap_or(&self.links[0]).clone();
        TransferError::Downstream { link, cause: cause.to_string() }
    }

    /// Keeps the connection of a write whose last packet has been acknowledged.
    pub fn release(self, node: &Node) {
        node.idle_sockets.keep(self.address, self.connection.into_socket());
    }
}

fn open((host, port): &Address, request: &[u8], timeout: Duration) -> io::Result<Connection> {
    let connection = Connection::connect(host, *port, timeout)?;
    connection.send(request)?;
    Ok(connection)
}
