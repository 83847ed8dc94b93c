//! Sorts the daemons that come to a JournalNode's port, so that the lock is never served by a thread that waits for
//! the disk. That thread sees no stranger.

use std::future::ready;

use futures::StreamExt;
use staddle_rpc::peer::{self, PeerStream, Purpose, Trust};
use tokio::{net::TcpListener, sync::mpsc};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::lock;

/// A connection for the thread that owns the disk.
pub type Visitor = (PeerStream, Purpose);

/// Serves the lock. Any other connection goes to `journal`, or is closed if that queue is full.
pub async fn serve(
    listener: TcpListener,
    trust: Trust,
    journal: mpsc::Sender<Visitor>,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let sort = move |(stream, purpose): Visitor| {
        if purpose == Purpose::Lock {
            return Some(stream);
        }
        drop(journal.try_send((stream, purpose)));
        None
    };
    let contenders = peer::accept_proven(listener, trust).map(sort).filter_map(ready);
    peer::serve_streams(contenders, Routes::new(lock::service()), shutdown).await
}

#[cfg(test)]
mod tests {
    use futures::stream;
    use staddle_proto::peer::LockClaim;
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn the_lock_is_granted_while_the_journals_thread_takes_nothing() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, trust) = (listener.local_addr().unwrap().to_string(), Trust::ephemeral());
        let (journal, mut stalled) = mpsc::channel(1);
        tokio::spawn(serve(listener, trust.clone(), journal, CancellationToken::new()));
        let _silent = TcpStream::connect(&address).await.unwrap();
        for _ in 0..3 {
            trust.connect(&address, Purpose::Edits).await.unwrap();
        }

        let claim =
            LockClaim { candidate: "nn1".into(), wanted: true, lease_ms: 60_000, ..Default::default() };
        let claims = stream::iter([claim]).chain(stream::pending());
        let mut states = lock::client(&address, &trust).contend(claims).await.unwrap().into_inner();
        assert_eq!(states.message().await.unwrap().unwrap().holder.unwrap().candidate, "nn1");
        assert_eq!(stalled.recv().await.unwrap().1, Purpose::Edits);
    }
}
