//! Sorts the connections to a JournalNode's port, so that the lock is never served by a thread that waits for
//! the disk. A ZKFC's connection opens with a byte of its own.

use std::{future::ready, time::Duration};

use futures::{StreamExt, stream};
use staddle_proto::peer::failover_lock_client::FailoverLockClient;
use staddle_rpc::peer;
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tonic::{service::Routes, transport::Channel};

/// HTTP/2's own preface starts with `P`.
const PREFACE: &[u8; 1] = b"L";
const MAX_SILENT_CONNECTIONS: usize = 1024;
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(10);

pub fn client(address: &str) -> FailoverLockClient<Channel> {
    FailoverLockClient::new(peer::channel_with_preface(address, PREFACE))
}

/// Serves the lock. Any other connection goes to `journal`, or is closed if that queue is full.
pub(crate) async fn serve(
    listener: TcpListener,
    journal: mpsc::Sender<std::net::TcpStream>,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let accepted = stream::repeat(()).then(|()| staddle_rpc::accept(&listener));
    let sorted =
        accepted.map(|(stream, _)| sort(stream, journal.clone())).buffer_unordered(MAX_SILENT_CONNECTIONS);
    peer::serve_streams(sorted.filter_map(ready).boxed(), Routes::new(super::service::service()), shutdown)
        .await
}

async fn sort(mut stream: TcpStream, journal: mpsc::Sender<std::net::TcpStream>) -> Option<TcpStream> {
    let mut first = [0];
    timeout(FIRST_BYTE_TIMEOUT, stream.peek(&mut first)).await.ok()?.ok()?;
    if first == *PREFACE {
        return stream.read_u8().await.ok().map(|_| stream);
    }
    drop(journal.try_send(stream.into_std().ok()?));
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
        let mut states = client(&address).contend(claims).await.unwrap().into_inner();
        assert_eq!(states.message().await.unwrap().unwrap().holder.unwrap().candidate, "nn1");
        let mut passed_on = TcpStream::from_std(stalled.recv().await.unwrap()).unwrap();
        assert_eq!(passed_on.read_u8().await.unwrap(), b'P');
    }
}
