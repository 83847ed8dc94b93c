//! Calls to a NameNode's HAServiceProtocol and to a ZKFC's ZKFCProtocol, each with a timeout.

use std::{io, time::Duration};

use prost::Message;
use staddle_proto::hadoop::{
    CedeActiveRequestProto, Empty, GetServiceStatusResponseProto, HaRequestSource,
    HaStateChangeRequestInfoProto, TransitionToActiveRequestProto,
};
use staddle_rpc::{Link, Login, RpcError, protocol};

use crate::{Role, silence};

pub struct NameNodeClient(Link);

impl NameNodeClient {
    pub fn new(address: &str, login: &Login) -> Self {
        Self(Link::new(address, protocol::HA_SERVICE, login.clone()))
    }

    pub async fn status(&self, timeout: Duration) -> Result<GetServiceStatusResponseProto, RpcError> {
        call(&self.0, "getServiceStatus", &Empty {}, timeout).await
    }

    pub async fn check_health(&self, timeout: Duration) -> Result<Empty, RpcError> {
        call(&self.0, "monitorHealth", &Empty {}, timeout).await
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
        call(&self.0, method, &TransitionToActiveRequestProto { req_info }, timeout).await
    }

    /// Returns when the open connection closes, which is at once if the NameNode's process dies.
    /// With none open it never returns.
    pub(crate) async fn disconnected(&self) {
        self.0.disconnected().await;
    }
}

pub struct ZkfcClient(Link);

impl ZkfcClient {
    pub fn new(address: &str, login: &Login) -> Self {
        Self(Link::new(address, protocol::ZKFC, login.clone()))
    }

    /// Makes that ZKFC's NameNode the active one.
    pub async fn graceful_failover(&self, timeout: Duration) -> Result<Empty, RpcError> {
        call(&self.0, "gracefulFailover", &Empty {}, timeout).await
    }

    /// Keeps that ZKFC out of the election for `millis`. Zero or less lets it back in.
    pub(crate) async fn cede_active(&self, millis: i32, timeout: Duration) -> Result<Empty, RpcError> {
        call(
            &self.0,
            "cedeActive",
            &CedeActiveRequestProto { millis_to_cede: millis.cast_unsigned() },
            timeout,
        )
        .await
    }
}

async fn call<Response: Message + Default>(
    link: &Link,
    method: &str,
    request: &impl Message,
    timeout: Duration,
) -> Result<Response, RpcError> {
    tokio::select! {
        biased;
        response = link.call(method, request) => return response,
        () = silence::wait_out(timeout) => {}
    }
    // The other machine may be gone, in which case this connection would never fail.
    link.close();
    let message = format!("{} did not answer {method} in {timeout:?}", link.address());
    Err(io::Error::new(io::ErrorKind::TimedOut, message).into())
}
