//! One user's session with one nameservice, and the lease on the files that it writes.

use std::{
    io,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use prost::Message;
use staddle_config::{ClientSettings, Config, ConfigError, NameNodeAddress, Nameservice};
use staddle_proto::hadoop::{Empty, RenewLeaseRequestProto};
use staddle_rpc::{Connection, RpcError};
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{ClientError, failover::NameNodes, idle::IdleSockets, path};

/// A third of the time after which another client may take a file over.
const LEASE_RENEWAL_INTERVAL: Duration = Duration::from_secs(20);

/// Clones share one connection to each NameNode. Paths are absolute; see [`crate::path`].
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    namenodes: Arc<NameNodes>,
    idle_sockets: Arc<IdleSockets>,
    name: String,
    lease: Mutex<Weak<Lease>>,
}

/// Renews the client's lease for as long as any writer holds it.
pub(crate) struct Lease(JoinHandle<()>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Client {
    /// A client of the default file system. It connects at its first call.
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self::new(Nameservice::from_config(config)?, ClientSettings::from_config(config)?))
    }

    pub fn new(nameservice: Nameservice, settings: ClientSettings) -> Self {
        Self::named_afresh(Arc::new(NameNodes::new(nameservice, settings)), Arc::default())
    }

    /// A client on the same connections, with a lease of its own.
    #[must_use]
    pub fn sibling(&self) -> Self {
        Self::named_afresh(self.0.namenodes.clone(), self.0.idle_sockets.clone())
    }

    fn named_afresh(namenodes: Arc<NameNodes>, idle_sockets: Arc<IdleSockets>) -> Self {
        Self(Arc::new(Shared {
            namenodes,
            idle_sockets,
            name: format!("DFSClient_staddle_{:016x}", rand::random::<u64>()),
            lease: Mutex::default(),
        }))
    }

    /// Makes any call of ClientProtocol, with failover and retries.
    pub async fn call<Request: Message, Response: Message + Default>(
        &self,
        method: &str,
        request: &Request,
    ) -> Result<Response, ClientError> {
        self.0.namenodes.call(method, request).await
    }

    /// Makes one call of any protocol, without failover, to the NameNode that served the last call.
    pub async fn call_other<Request: Message, Response: Message + Default>(
        &self,
        protocol: &str,
        method: &str,
        request: &Request,
    ) -> Result<Response, RpcError> {
        let settings = self.settings();
        let open = Connection::open_as(
            &self.last_active().rpc,
            protocol,
            &settings.user,
            settings.real_user.clone(),
        );
        let connection = timeout(settings.connect_timeout, open).await.map_err(io::Error::from)??;
        let limit = settings.rpc_timeout.unwrap_or(Duration::MAX);
        timeout(limit, connection.call(method, request)).await.map_err(io::Error::from)?
    }

    pub fn settings(&self) -> &ClientSettings {
        &self.0.namenodes.settings
    }

    pub fn nameservice(&self) -> &Nameservice {
        &self.0.namenodes.nameservice
    }

    /// The NameNode that served the last call.
    pub fn last_active(&self) -> &NameNodeAddress {
        self.0.namenodes.current()
    }

    /// The name that its lease is held under.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Where relative paths start.
    pub fn home(&self) -> String {
        path::resolve("/", &path::join(&self.settings().homes, &self.settings().user))
    }

    pub(crate) fn idle_sockets(&self) -> &IdleSockets {
        &self.0.idle_sockets
    }

    pub(crate) fn hold_lease(&self) -> Arc<Lease> {
        let mut held = self.0.lease.lock();
        held.upgrade().unwrap_or_else(|| {
            let lease = Arc::new(Lease(tokio::spawn(self.clone().renew_lease())));
            *held = Arc::downgrade(&lease);
            lease
        })
    }

    async fn renew_lease(self) {
        let request = RenewLeaseRequestProto { client_name: self.name().into() };
        loop {
            sleep(LEASE_RENEWAL_INTERVAL).await;
            // If the lease does run out, each writer hears of it at its next call.
            if let Err(error) = self.call::<_, Empty>("renewLease", &request).await {
                tracing::warn!("cannot renew the lease: {error}");
            }
        }
    }
}
