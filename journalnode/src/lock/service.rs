//! Connects ZKFCs' streams and the clock to the acceptor.

use std::sync::atomic::{AtomicU64, Ordering};

use staddle_proto::peer::{
    LockClaim, LockState,
    failover_lock_server::{FailoverLock, FailoverLockServer},
};
use tokio::sync::watch;
use tokio_stream::{StreamExt, wrappers::WatchStream};
use tonic::{Request, Response, Status, Streaming, codegen::BoxStream};

use super::{Acceptor, SessionId, TICK};

const MAX_CLAIM_BYTES: usize = 4096;

/// The lock's gRPC service.
pub fn service() -> FailoverLockServer<impl FailoverLock> {
    let service = Service { acceptor: watch::Sender::default(), sessions: AtomicU64::new(0) };
    FailoverLockServer::new(service).max_decoding_message_size(MAX_CLAIM_BYTES)
}

struct Service {
    /// Wakes every session when the holder changes.
    acceptor: watch::Sender<Acceptor>,
    sessions: AtomicU64,
}

#[tonic::async_trait]
impl FailoverLock for Service {
    type ContendStream = BoxStream<LockState>;

    async fn contend(
        &self,
        claims: Request<Streaming<LockClaim>>,
    ) -> Result<Response<Self::ContendStream>, Status> {
        let id = SessionId(self.sessions.fetch_add(1, Ordering::Relaxed));
        // Only the newest state matters, so a ZKFC that does not read queues nothing.
        let (states, unsent) = watch::channel(LockState::default());
        let session = Session { id, acceptor: self.acceptor.clone() };
        tokio::spawn(session.run(claims.into_inner(), states));
        Ok(Response::new(Box::pin(WatchStream::from_changes(unsent).map(Ok))))
    }
}

struct Session {
    id: SessionId,
    acceptor: watch::Sender<Acceptor>,
}

impl Session {
    async fn run(self, mut claims: Streaming<LockClaim>, states: watch::Sender<LockState>) {
        let mut changes = self.acceptor.subscribe();
        let mut claim_sent_at = 0;
        loop {
            tokio::select! {
                claim = claims.message() => {
                    let Ok(Some(claim)) = claim else { break };
                    claim_sent_at = claim.sent_at;
                    self.update(|acceptor| acceptor.handle_claim(self.id, claim));
                }
                _ = changes.changed() => {}
                () = tokio::time::sleep(TICK) => {
                    self.update(|acceptor| acceptor.handle_tick(self.id));
                    continue;
                }
            }
            let holder = changes.borrow_and_update().holder().cloned();
            states.send_replace(LockState { claim_sent_at, holder });
        }
        self.update(|acceptor| acceptor.handle_close(self.id));
    }

    fn update(&self, change: impl FnOnce(&mut Acceptor)) {
        self.acceptor.send_if_modified(|acceptor| {
            let before = acceptor.holder().cloned();
            change(acceptor);
            acceptor.holder() != before.as_ref()
        });
    }
}
