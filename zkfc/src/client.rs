//! Calls to a NameNode's HAServiceProtocol and to a ZKFC's ZKFCProtocol, each with a timeout.

use std::{io, time::Duration};

use prost::Message;
use staddle_config::login_name;
use staddle_proto::hadoop::{
    CedeActiveRequestProto, Empty, GetServiceStatusResponseProto, HaRequestSource,
    HaStateChangeRequestInfoProto, TransitionToActiveRequestProto,
};
use staddle_rpc::{Connection, RpcError, protocol};
use tokio::sync::Mutex;

use crate::{Role, silence};

pub struct NameNodeClient(Link);

impl NameNodeClient {
    pub fn new(address: &str, user: &str) -> Self {
        Self(Link::new(address, protocol::HA_SERVICE, user))
    }

    pub async fn status(&self, timeout: Duration) -> Result<GetServiceStatusResponseProto, RpcError> {
        self.0.call("getServiceStatus", &Empty {}, timeout).await
    }

    pub async fn check_health(&self, timeout: Duration) -> Result<Empty, RpcError> {
        self.0.call("monitorHealth", &Empty {}, timeout).await
    }

    pub async fn transition(
        &self,
        role: Role,
        source: HaRequestSource,
        timeout: Duration,
    ) -> Result<Empty, RpcError> {
        let method = match role {
            Role::Active => "transitionToActive",
            Role::Standby => "transitionToStandby",
        };
        self.request_role(method, source, timeout).await
    }

    /// Only an operator makes an observer, so that is no [`Role`] of the controller's.
    pub async fn become_observer(
        &self,
        source: HaRequestSource,
        timeout: Duration,
    ) -> Result<Empty, RpcError> {
        self.request_role("transitionToObserver", source, timeout).await
    }

    async fn request_role(
        &self,
        method: &str,
        source: HaRequestSource,
        timeout: Duration,
    ) -> Result<Empty, RpcError> {
        // Every transition's request has this layout.
        let req_info = HaStateChangeRequestInfoProto { req_source: source.into() };
        self.0.call(method, &TransitionToActiveRequestProto { req_info }, timeout).await
    }

    /// Returns when the open connection closes, which is at once if the NameNode's process dies.
    /// With none open it never returns.
    pub(crate) async fn disconnected(&self) {
        let connection = self.0.connection.lock().await.clone();
        match connection.filter(|connection| !connection.is_closed()) {
            Some(connection) => connection.closed().await,
            None => std::future::pending().await,
        }
    }
}

pub struct ZkfcClient(Link);

impl ZkfcClient {
    pub fn new(address: &str, user: &str) -> Self {
        Self(Link::new(address, protocol::ZKFC, user))
    }

    pub(crate) fn for_peer(address: &str) -> Self {
        Self::new(address, &login_name())
    }

    /// Makes that ZKFC's NameNode the active one.
    pub async fn graceful_failover(&self, timeout: Duration) -> Result<Empty, RpcError> {
        self.0.call("gracefulFailover", &Empty {}, timeout).await
    }

    /// Keeps that ZKFC out of the election for `millis`. Zero or less lets it back in.
    pub(crate) async fn cede_active(&self, millis: i32, timeout: Duration) -> Result<Empty, RpcError> {
        self.0
            .call("cedeActive", &CedeActiveRequestProto { millis_to_cede: millis.cast_unsigned() }, timeout)
            .await
    }
}

/// One long-lived connection, opened again after it fails.
struct Link {
    address: String,
    protocol: &'static str,
    user: String,
    connection: Mutex<Option<Connection>>,
}

impl Link {
    fn new(address: &str, protocol: &'static str, user: &str) -> Self {
        Self { address: address.to_owned(), protocol, user: user.to_owned(), connection: Mutex::new(None) }
    }

    async fn call<Response: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
        timeout: Duration,
    ) -> Result<Response, RpcError> {
        tokio::select! {
            biased;
            response = async { self.open().await?.call(method, request).await } => return response,
            () = silence::wait_out(timeout) => {}
        }
        // The other machine may be gone, in which case this connection would never fail.
        if let Some(connection) = self.connection.try_lock().ok().and_then(|mut held| held.take()) {
            connection.close();
        }
        let message = format!("{} did not answer {method} in {timeout:?}", self.address);
        Err(io::Error::new(io::ErrorKind::TimedOut, message).into())
    }

    async fn open(&self) -> Result<Connection, RpcError> {
        let mut held = self.connection.lock().await;
        match held.as_ref().filter(|connection| !connection.is_closed()) {
            Some(connection) => Ok(connection.clone()),
            None => {
                Ok(held.insert(Connection::open(&self.address, self.protocol, &self.user).await?).clone())
            }
        }
    }
}
