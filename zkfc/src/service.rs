//! ZKFCProtocol: the graceful failover.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::future::join_all;
use staddle_config::ZkfcSettings;
use staddle_proto::hadoop::CedeActiveRequestProto;
use staddle_rpc::{Call, CallError, Caller, Login, RemoteError, Service, exception, protocol, unblock};
use staddle_security::authorization::Authorizer;
use tokio::sync::Semaphore;

use crate::{ZkfcClient, controller::Controller, election::Standing, shared::Shared};

/// If the ZKFC that asked for a failover dies, the others rejoin after this long.
const CEDE_MILLIS: i32 = 10_000;
const REJOIN: i32 = -1;
/// Callers' groups are looked up on the threads that also resolve the NameNode's name, and must not take them all.
static GROUP_LOOKUPS: Semaphore = Semaphore::const_new(4);

pub struct FailoverService {
    settings: ZkfcSettings,
    controller: Shared,
    login: Login,
    authorizer: Authorizer,
}

impl Service for FailoverService {
    async fn call(self: Arc<Self>, call: Call) -> Result<Bytes, CallError> {
        if &*call.protocol != protocol::ZKFC {
            return Err(CallError::NoSuchProtocol);
        }
        match &*call.method {
            "cedeActive" => {
                self.cede(call.decode::<CedeActiveRequestProto>()?.millis_to_cede.cast_signed()).await
            }
            // A task of its own, so that the others rejoin even if the caller hangs up.
            "gracefulFailover" => tokio::spawn(async move { self.take_over().await })
                .await
                .map_err(|_| CallError::Disconnect)?
                .map_err(|cause| RemoteError::new(exception::SERVICE_FAILED, cause))?,
            _ => return Err(CallError::NoSuchMethod),
        }
        Ok(Bytes::new())
    }

    /// Every call here is an administrator's.
    async fn admit(&self, caller: &Caller, protocol: &str) -> Result<(), RemoteError> {
        let (authorizer, asking, protocol) = (self.authorizer.clone(), caller.clone(), protocol.to_owned());
        let turn = GROUP_LOOKUPS.acquire().await;
        let standing = unblock(move || {
            let _turn = turn;
            authorizer.admit(&protocol, &asking.user, asking.real_user.as_deref(), asking.address.ip())
        });
        let standing = standing
            .await
            .map_err(|denied| RemoteError::new(exception::AUTHORIZATION, denied.to_string()))?;
        if standing.is_superuser || standing.is_administrator {
            return Ok(());
        }
        let message = format!("{:?} is neither a superuser nor in dfs.cluster.administrators", caller.user);
        Err(RemoteError::new(exception::ACCESS_CONTROL, message))
    }
}

impl FailoverService {
    pub fn new(settings: ZkfcSettings, controller: Shared, login: Login, authorizer: Authorizer) -> Self {
        Self { settings, controller, login, authorizer }
    }

    async fn cede(&self, millis: i32) {
        if millis <= 0 {
            return self.controller.update(Controller::rejoin);
        }
        tracing::info!("asked to stay out of the election for {millis} ms");
        let until = Instant::now() + Duration::from_millis(millis.unsigned_abs().into());
        self.controller.update(|controller| controller.cede(until));
        self.controller.wait_for(|controller| (!controller.is_handing_over()).then_some(())).await;
    }

    async fn take_over(&self) -> Result<(), String> {
        let own = &self.settings.namenode.id;
        self.controller.update(Controller::rejoin);
        if let Some(outcome) = self.controller.read(|controller| self.outcome(controller)) {
            return outcome;
        }
        let standing = self.controller.read(|controller| controller.standing().clone());
        let (holder, bystanders): (Vec<_>, Vec<_>) = (self.settings.nameservice.namenodes.iter())
            .filter(|namenode| namenode.id != *own)
            .map(|namenode| (&namenode.id, ZkfcClient::new(&namenode.zkfc, &self.login)))
            .partition(|(id, _)| matches!(&standing, Standing::Rival(rival) if rival == *id));
        // The other side may itself wait this long for its NameNode.
        let timeout = 2 * self.settings.to_standby_timeout;
        let outcome = async {
            // One that does not answer is most likely down, and so in no election.
            join_all(
                bystanders
                    .iter()
                    .map(|(_, zkfc)| zkfc.cede_active(CEDE_MILLIS, self.settings.health_timeout)),
            )
            .await;
            for (id, zkfc) in &holder {
                let ceded = zkfc.cede_active(CEDE_MILLIS, timeout).await;
                ceded.map_err(|error| format!("the ZKFC of {id} did not give way: {error}"))?;
            }
            let limit = self.settings.to_active_timeout;
            let settled =
                tokio::time::timeout(limit, self.controller.wait_for(|controller| self.outcome(controller)));
            settled.await.unwrap_or_else(|_| Err(format!("{own} did not become active in {limit:?}")))
        }
        .await;
        let others = holder.iter().chain(&bystanders);
        join_all(others.map(|(_, zkfc)| zkfc.cede_active(REJOIN, self.settings.health_timeout))).await;
        outcome
    }

    /// How a failover to this NameNode ends, once that is known.
    fn outcome(&self, controller: &Controller) -> Option<Result<(), String>> {
        controller
            .obstacle(&self.settings.namenode.id)
            .map(Err)
            .or_else(|| controller.leads().then_some(Ok(())))
    }
}
