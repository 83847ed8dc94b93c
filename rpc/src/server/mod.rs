//! The Hadoop RPC server. Each connection is one task, and whatever goes wrong on it ends only it.

mod calls;
mod connection;
mod gate;
mod handshake;
mod headers;
mod reply;
mod session;

use std::sync::Arc;

pub use connection::{converse, open_connections};
pub use gate::Gate;
pub(crate) use reply::put_reply_header;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{Refusal, Service, audit::Refused, peer, socket};

/// Serves Hadoop RPC until `shutdown`, which also closes every connection. Daemons' connections go to `peers`.
pub async fn serve<S: Service>(
    listener: TcpListener,
    service: Arc<S>,
    gate: Gate,
    peers: Option<peer::Server>,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let (entrance, serving) = peers.map(|peers| peers.start(shutdown.clone())).unzip();
    let serve_peers = async {
        match serving {
            Some(serving) => serving.await,
            None => Ok(()),
        }
    };
    let port = Arc::new(connection::Port { service, gate, entrance });
    let accept = async {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                (stream, address) = socket::accept(&listener) => {
                    let seat = port.gate.admission.admit(address.ip());
                    connections.spawn(port.clone().serve(stream, address, seat));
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

fn report(service: &impl Service, refusal: &Refusal) {
    let Refusal { address, method, user, error, .. } = refusal;
    let (address, user) = (*address, user.as_deref());
    Refused { address, user, method, command: "authenticate", source: None, reason: error }.log();
    service.refused(refusal);
}
