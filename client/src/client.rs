//! One user's session with one nameservice, and the lease on the files that it writes.

use std::{
    io,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use prost::Message;
use staddle_config::{ClientSettings, Config, NameNodeAddress, Nameservice};
use staddle_proto::hadoop::{Empty, RenewLeaseRequestProto};
use staddle_rpc::{Connection, Login, RpcError};
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{ClientError, failover::NameNodes, links::Links, login::login_for, path};

/// A third of the time after which another client may take a file over.
const LEASE_RENEWAL_INTERVAL: Duration = Duration::from_secs(20);

/// Clones share one connection to each NameNode. Paths are absolute; see [`crate::path`].
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    namenodes: Arc<NameNodes>,
    links: Arc<Links>,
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
    /// A command's client of the default file system. It connects at its first call.
    pub fn from_config(config: &Config) -> anyhow::Result<Self> {
        Self::of(config, Nameservice::from_config(config)?)
    }

    /// A command's client, which uses a delegation token if the process was given one for `nameservice`.
    pub fn of(config: &Config, nameservice: Nameservice) -> anyhow::Result<Self> {
        let login = login_for(config, &nameservice)?;
        Ok(Self::with_login(nameservice, ClientSettings::from_config(config)?, login))
    }

    /// The login's user replaces that of the settings.
    pub fn with_login(nameservice: Nameservice, settings: ClientSettings, login: Login) -> Self {
        let settings = ClientSettings { user: login.user().to_owned(), ..settings };
        Self::named_afresh(Arc::new(NameNodes::new(nameservice, settings, login)), Arc::default())
    }

    /// A client on the same connections, with a lease of its own.
    #[must_use]
    pub fn sibling(&self) -> Self {
        Self::named_afresh(self.0.namenodes.clone(), self.0.links.clone())
    }

    fn named_afresh(namenodes: Arc<NameNodes>, links: Arc<Links>) -> Self {
        Self(Arc::new(Shared {
            namenodes,
            links,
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
        let open = Connection::open_with(&self.last_active().rpc, protocol, self.login());
        let connection = timeout(settings.connect_timeout, open).await.map_err(io::Error::from)??;
        let limit = settings.rpc_timeout.unwrap_or(Duration::MAX);
        timeout(limit, connection.call(method, request)).await.map_err(io::Error::from)?
    }

    pub fn settings(&self) -> &ClientSettings {
        &self.0.namenodes.settings
    }

    pub fn login(&self) -> &Login {
        &self.0.namenodes.login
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

    pub(crate) fn links(&self) -> &Links {
        &self.0.links
    }

    /// Whether the NameNode that served the last call had no Kerberos, though this client has.
    pub(crate) fn fell_back_to_simple(&self) -> bool {
        self.0.namenodes.fell_back_to_simple()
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
