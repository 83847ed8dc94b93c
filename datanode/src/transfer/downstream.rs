//! The connection to the rest of a pipeline, to which the write's own block token is passed on.

use std::{
    io,
    time::{Duration, Instant},
};

use staddle_proto::{
    hadoop::{BlockOpResponseProto, DatanodeIdProto, OpWriteBlockProto, Status, TokenProto},
    packet::{Ack, Op, encode_request, parse_delimited},
};
use staddle_rpc::wall_millis;
use staddle_security::transfer::{ClientHandshake, HandshakeError};

use super::{Connection, TransferError, access::user_of, idle::Route};
use crate::node::Node;

/// Each DataNode waits this much longer than the one after it, so the one next to a fault names it first.
const TIMEOUT_STEP: Duration = Duration::from_secs(5);
/// The highest replication that HDFS allows.
const MAX_PIPELINE_NODES: usize = 512;

pub struct Downstream {
    pub connection: Connection,
    /// The `ip:port` of each DataNode in it, as clients name them.
    pub links: Vec<String>,
    timeout: Duration,
    route: Route,
    /// The request and its token, while it has gone only to a kept connection, which the other end may have closed.
    unconfirmed: Option<(Vec<u8>, TokenProto)>,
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
        let (bytes, token) = (encode_request(Op::WriteBlock, &request), request.header.base_header.token);
        let policy = &node.settings.transfer;
        let shakes_by_token = !policy.encrypts && !policy.sasl.protections_towards(port.into()).is_empty();
        let route = Route {
            host: node.host_of(&next.ip_addr, &next.host_name).to_owned(),
            port,
            user: shakes_by_token.then(|| user_of(token.as_ref()).unwrap_or_default().to_owned()),
        };
        let request = (bytes, token.unwrap_or_default());

        let kept = node.idle_connections.take(&route, node.settings.keepalive);
        let kept = kept.filter(|kept| kept.set_timeout(timeout).and_then(|()| kept.send(&request.0)).is_ok());
        let (connection, unconfirmed) = match kept {
            Some(kept) => (kept, Some(request)),
            None => (open(node, &route, &request, timeout).map_err(|error| failed(error.to_string()))?, None),
        };
        Ok(Some(Self { connection, links, timeout, route, unconfirmed }))
    }

    /// Waits until the rest of the pipeline is ready.
    pub fn confirm(&mut self, node: &Node) -> Result<(), TransferError> {
        let mut response = self.connection.receive(parse_delimited::<BlockOpResponseProto>);
        if let Some(request) = self.unconfirmed.take()
            && matches!(&response, Err(TransferError::Socket(error)) if error.kind() != io::ErrorKind::TimedOut)
        {
            self.connection =
                open(node, &self.route, &request, self.timeout).map_err(|error| self.blame(0, error))?;
            response = self.connection.receive(parse_delimited);
        }
        let response = response.map_err(|error| self.blame(0, error))?;
        if response.status == Status::Success as i32 {
            return Ok(());
        }
        let position = self.links.iter().position(|link| link == response.first_bad_link());
        Err(self.blame(position.unwrap_or(0), response.message().escape_debug()))
    }

    /// When the next DataNode is taken to have failed. Java's wait runs from its last ack even while it is idle,
    /// and ends by dropping the first DataNode, so this one must not start later.
    pub fn deadline(&self, answered: Instant, asked: Instant) -> Instant {
        (answered + self.timeout).max(asked + TIMEOUT_STEP * self.links.len() as u32)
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
        if self.connection.inbox.is_empty() {
            node.idle_connections.keep(self.route, self.connection);
        }
    }
}

fn open(
    node: &Node,
    route: &Route,
    (request, token): &(Vec<u8>, TokenProto),
    timeout: Duration,
) -> Result<Connection, TransferError> {
    let mut connection = Connection::connect(&route.host, route.port, timeout)?;
    let policy = &node.settings.transfer;
    if policy.encrypts {
        let key = node.keys.encryption_key(token, node.store.pool(), wall_millis());
        connection.shake_hands(ClientHandshake::with_key(&key.map_err(HandshakeError::Key)?))?;
    } else if route.user.is_some() {
        connection.shake_hands(ClientHandshake::with_token(token, policy.protections()))?;
    }
    connection.send(request)?;
    Ok(connection)
}
