//! Gets each call to the active NameNode. A call keeps its id wherever it is sent, so the retry
//! cache runs it once.

use std::{
    future::pending,
    io,
    pin::pin,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream::FuturesUnordered,
};
use parking_lot::Mutex;
use prost::Message;
use staddle_config::{ClientSettings, NameNodeAddress, Nameservice};
use staddle_proto::hadoop::{Empty, HaServiceStateProto, HaServiceStateResponseProto};
use staddle_rpc::{CallTag, Connection, RpcError, exception, protocol};
use tokio::time::{sleep, timeout};

use crate::{ClientError, backoff::Backoff};

/// A frozen NameNode closes no socket. Once a call has taken this long, the others are asked whether one
/// of them has taken over.
const TAKEOVER_PROBE_DELAY: Duration = Duration::from_millis(500);
const TAKEOVER_PROBE_INTERVAL: Duration = Duration::from_millis(50);
/// While no NameNode has ever been reached, the cluster is more likely stopped than failing over.
const FIRST_CONTACT_PATIENCE: Duration = Duration::from_secs(3);

/// One attempt to connect, which all waiting calls share.
type Opening = Shared<BoxFuture<'static, Result<Connection, String>>>;

pub(crate) struct NameNodes {
    pub nameservice: Nameservice,
    pub settings: ClientSettings,
    openings: Vec<Mutex<Option<Opening>>>,
    /// The one that answered last, and is asked first.
    current: AtomicUsize,
    ever_connected: AtomicBool,
}

impl NameNodes {
    pub fn new(nameservice: Nameservice, settings: ClientSettings) -> Self {
        let openings = nameservice.namenodes.iter().map(|_| Mutex::default()).collect();
        Self { nameservice, settings, openings, current: 0.into(), ever_connected: false.into() }
    }

    pub fn current(&self) -> &NameNodeAddress {
        &self.nameservice.namenodes[self.current.load(Relaxed)]
    }

    pub async fn call<Request: Message, Response: Message + Default>(
        &self,
        method: &str,
        request: &Request,
    ) -> Result<Response, ClientError> {
        let mut tag = CallTag::fresh();
        let mut index = self.current.load(Relaxed);
        let mut backoff = Backoff::default();
        let mut causes = Vec::new();
        loop {
            let mut sent = false;
            let attempt = async {
                let connection = self.connection(index).await?;
                sent = true;
                connection.call_tagged(tag, method, request).await
            };
            let error = match self.supervise(index, attempt).await {
                Ok(response) => {
                    self.current.store(index, Relaxed);
                    return Ok(response);
                }
                Err(RpcError::Remote(error)) if error.class == exception::RETRIABLE => {
                    if backoff.pause(self.settings.retry_timeout).await {
                        continue;
                    }
                    return Err(error.into());
                }
                Err(RpcError::Remote(error)) if error.class != exception::STANDBY => {
                    self.current.store(index, Relaxed);
                    return Err(error.into());
                }
                Err(error) => error,
            };
            // A refused call has not run. Only one that may have run needs the retry cache.
            if sent && matches!(error, RpcError::Io(_)) {
                tag = tag.resent();
            }
            causes.push(format!("{}: {error}", self.nameservice.namenodes[index].id));
            index = (index + 1) % self.openings.len();
            if causes.len() == self.openings.len() {
                if !backoff.pause(self.patience()).await {
                    let nameservice = self.nameservice.id.clone();
                    return Err(ClientError::Unavailable { nameservice, causes: causes.join("; ") });
                }
                causes.clear();
            }
        }
    }

    fn patience(&self) -> Duration {
        let limit = if self.ever_connected.load(Relaxed) { Duration::MAX } else { FIRST_CONTACT_PATIENCE };
        self.settings.retry_timeout.min(limit)
    }

    async fn connection(&self, index: usize) -> Result<Connection, RpcError> {
        let opening = {
            let mut opening = self.openings[index].lock();
            match opening.as_ref().and_then(Shared::peek) {
                Some(Ok(connection)) if !connection.is_closed() => return Ok(connection.clone()),
                Some(_) => opening.insert(self.open(index)).clone(),
                None => opening.get_or_insert_with(|| self.open(index)).clone(),
            }
        };
        let connection = opening.await.map_err(io::Error::other)?;
        self.ever_connected.store(true, Relaxed);
        Ok(connection)
    }

    fn open(&self, index: usize) -> Opening {
        let address = self.nameservice.namenodes[index].rpc.clone();
        let (user, limit) = (self.settings.user.clone(), self.settings.connect_timeout);
        let real_user = self.settings.real_user.clone();
        let open = async move {
            match timeout(limit, Connection::open_as(&address, protocol::CLIENT, &user, real_user)).await {
                Ok(outcome) => outcome.map_err(|error| error.to_string()),
                Err(_) => Err(format!("cannot connect to {address} within {limit:?}")),
            }
        };
        open.boxed().shared()
    }

    /// Runs `attempt` until it ends, times out, or another NameNode turns out to be the active.
    async fn supervise<T>(
        &self,
        index: usize,
        attempt: impl Future<Output = Result<T, RpcError>>,
    ) -> Result<T, RpcError> {
        let mut attempt = pin!(attempt);
        let limit = self.settings.rpc_timeout.unwrap_or(Duration::MAX);
        let quick = limit.min(TAKEOVER_PROBE_DELAY);
        if let Ok(outcome) = timeout(quick, &mut attempt).await {
            return outcome;
        }
        let cause = tokio::select! {
            biased;
            outcome = attempt => return outcome,
            () = Box::pin(self.takeover_from(index)) => "no answer, and another NameNode is active".to_owned(),
            () = Box::pin(sleep(limit - quick)) => format!("no answer within {limit:?}"),
        };
        // The connection may be dead without its socket knowing.
        if let Some(Ok(connection)) = self.openings[index].lock().as_ref().and_then(Shared::peek) {
            connection.close();
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, cause).into())
    }

    async fn takeover_from(&self, index: usize) {
        let others = (0..self.openings.len()).filter(|other| *other != index);
        let mut watches: FuturesUnordered<_> = others.map(|other| self.until_active(other)).collect();
        if watches.next().await.is_none() {
            pending().await
        }
    }

    async fn until_active(&self, index: usize) {
        let state = || async {
            self.connection(index)
                .await?
                .call::<_, HaServiceStateResponseProto>("getHAServiceState", &Empty {})
                .await
        };
        while !state().await.is_ok_and(|answer| answer.state() == HaServiceStateProto::Active) {
            sleep(TAKEOVER_PROBE_INTERVAL).await;
        }
    }
}
