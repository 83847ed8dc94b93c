//! Gets each call to the active NameNode. A call keeps its id wherever it is sent, so the retry
//! cache runs it once.

use std::{
    future::pending,
    io,
    pin::pin,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use prost::Message;
use staddle_config::{ClientSettings, NameNodeAddress, Nameservice};
use staddle_proto::hadoop::{Empty, HaServiceStateProto, HaServiceStateResponseProto};
use staddle_rpc::{CallTag, Connection, Link, Login, RpcError, exception, protocol};
use tokio::time::{sleep, timeout};

use crate::{ClientError, backoff::Backoff};

/// A frozen NameNode closes no socket. Once a call has taken this long, the others are asked whether one
/// of them has taken over.
const TAKEOVER_PROBE_DELAY: Duration = Duration::from_millis(500);
const TAKEOVER_PROBE_INTERVAL: Duration = Duration::from_millis(50);
/// While no NameNode has ever been reached, the cluster is more likely stopped than failing over.
const FIRST_CONTACT_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct NameNodes {
    pub nameservice: Nameservice,
    pub settings: ClientSettings,
    pub login: Login,
    links: Vec<Link>,
    /// The one that answered last, and is asked first.
    current: AtomicUsize,
    ever_connected: AtomicBool,
}

impl NameNodes {
    pub fn new(nameservice: Nameservice, settings: ClientSettings, login: Login) -> Self {
        let link = |namenode: &NameNodeAddress| {
            Link::new(&namenode.rpc, protocol::CLIENT, login.clone()).connect_within(settings.connect_timeout)
        };
        let links = nameservice.namenodes.iter().map(link).collect();
        Self { nameservice, settings, login, links, current: 0.into(), ever_connected: false.into() }
    }

    pub fn current(&self) -> &NameNodeAddress {
        &self.nameservice.namenodes[self.current.load(Relaxed)]
    }

    pub fn fell_back_to_simple(&self) -> bool {
        self.links[self.current.load(Relaxed)].last_connection().is_some_and(|it| it.fell_back_to_simple())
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
            index = (index + 1) % self.links.len();
            if causes.len() == self.links.len() {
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
        let connection = self.links[index].connection().await;
        if !self.ever_connected.load(Relaxed) && !matches!(connection, Err(RpcError::Io(_))) {
            self.ever_connected.store(true, Relaxed);
        }
        connection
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
        self.links[index].close();
        Err(io::Error::new(io::ErrorKind::TimedOut, cause).into())
    }

    async fn takeover_from(&self, index: usize) {
        let others = (0..self.links.len()).filter(|other| *other != index);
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
