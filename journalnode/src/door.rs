//! Sorts the connections to a JournalNode's port, so that the lock is never served by a thread that waits for
//! the disk. A ZKFC's connection opens with a byte of its own, and so does a writer's.

use std::{future::ready, time::Duration};

use futures::{StreamExt, stream};
use staddle_rpc::peer;
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::lock;

/// HTTP/2's own preface starts with `P`.
pub const LOCK_PREFACE: &[u8; 1] = b"L";
pub const WRITER_PREFACE: &[u8; 1] = b"W";
const MAX_SILENT_CONNECTIONS: usize = 1024;
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection for the thread that owns the disk.
pub struct Visitor {
    pub stream: std::net::TcpStream,
    /// Otherwise it speaks gRPC.
    pub is_writer: bool,
}

/// Serves the lock. Any other connection goes to `journal`, or is closed if that queue is full.
pub async fn serve(
    listener: TcpListener,
    journal: mpsc::Sender<Visitor>,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let accepted = stream::repeat(()).then(|()| staddle_rpc::accept(&listener));
    let sorted =
        accepted.map(|(stream, _)| sort(stream, journal.clone())).buffer_unordered(MAX_SILENT_CONNECTIONS);
    peer::serve_streams(sorted.filter_map(ready).boxed(), Routes::new(lock::service()), shutdown).await
}

async fn sort(mut stream: TcpStream, journal: mpsc::Sender<Visitor>) -> Option<TcpStream> {
    let mut first = [0];
    timeout(FIRST_BYTE_TIMEOUT, stream.peek(&mut first)).await.ok()?.ok()?;
    if first == *LOCK_PREFACE {
        return stream.read_u8().await.ok().map(|_| stream);
    }
    let is_writer = first == *WRITER_PREFACE;
    if is_writer {
        stream.read_u8().await.ok()?;
    }
    drop(journal.try_send(Visitor { stream: stream.into_std().ok()?, is_writer }));
    None
}

#[cfg(test)]
mod tests {
    use staddle_proto::peer::LockClaim;
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn the_lock_is_granted_while_the_journals_thread_takes_nothing() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (journal, mut stalled) = mpsc::channel(1);
        tokio::spawn(serve(listener, journal, CancellationToken::new()));
        let _silent = TcpStream::connect(&address).await.unwrap();
        for _ in 0..3 {
            TcpStream::connect(&address).await.unwrap().write_all(b"PRI").await.unwrap();
        }

        let claim =
            LockClaim { candidate: "nn1".into(), wanted: true, lease_ms: 60_000, ..Default::default() };
        let claims = stream::iter([claim]).chain(stream::pending());
        let mut states = lock::client(&address).contend(claims).await.unwrap().into_inner();
        assert_eq!(states.message().await.unwrap().unwrap().holder.unwrap().candidate, "nn1");
        let mut passed_on = TcpStream::from_std(stalled.recv().await.unwrap().stream).unwrap();
        assert_eq!(passed_on.read_u8().await.unwrap(), b'P');
    }
}
