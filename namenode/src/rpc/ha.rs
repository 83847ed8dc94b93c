//! HAServiceProtocol, which ZKFC and `haadmin` speak. None of these calls is ever held.

use staddle_journalnode::Refusal;
use staddle_proto::hadoop::*;
use staddle_rpc::{CallError, RemoteError, exception};
use tokio::sync::oneshot;

use super::{Exchange, Reply, empty, reply};
use crate::ha::{Order, Phase};

impl Exchange<'_> {
    pub(super) async fn ha_protocol(&self, method: &str) -> Reply {
        match method {
            "monitorHealth" => self.monitor_health(),
            "getServiceStatus" => reply(self.service_status()),
            "transitionToActive" => self.transition(true).await,
            "transitionToStandby" => self.transition(false).await,
            _ => Err(CallError::NoSuchMethod),
        }
    }

    pub(super) fn ha_service_state(&self) -> Reply {
        reply(HaServiceStateResponseProto { state: self.service_status().state })
    }

    pub(super) fn holds_lease(&self) -> Reply {
        match &self.node.guarded.read().writer {
            Some(writer) if writer.has_lease() => empty(()),
            _ => Err(RemoteError::new(exception::STANDBY, "This NameNode holds no lease").into()),
        }
    }

    /// Takes the lock, so that a NameNode stuck under it fails the check.
    fn monitor_health(&self) -> Reply {
        match self.node.guarded.read().writer.as_ref().map(|writer| writer.admit()) {
            Some(Err(refusal @ Refusal::NoQuorum(_))) => {
                Err(RemoteError::new(exception::HEALTH_CHECK_FAILED, refusal.to_string()).into())
            }
            _ => empty(()),
        }
    }

    fn service_status(&self) -> GetServiceStatusResponseProto {
        let (state, not_ready_reason) = match &*self.node.phase.borrow() {
            Phase::Starting(activity) => (HaServiceStateProto::Initializing, Some(activity.clone())),
            Phase::Standby => (HaServiceStateProto::Standby, None),
            Phase::Active => (HaServiceStateProto::Active, None),
        };
        let ready_to_become_active = Some(not_ready_reason.is_none());
        GetServiceStatusResponseProto { state: state.into(), ready_to_become_active, not_ready_reason }
    }

    async fn transition(&self, become_active: bool) -> Reply {
        // Both transitions' requests have this layout.
        let asked: TransitionToActiveRequestProto = self.call.decode()?;
        self.request.user.check_superuser()?;
        let denied = |message| Err(RemoteError::new(exception::ACCESS_CONTROL, message).into());
        match (asked.req_info.req_source(), self.edge.automatic_failover) {
            (HaRequestSource::RequestByUser, true) => {
                return denied(
                    "Manual HA control for this NameNode is disallowed, because automatic HA is enabled.",
                );
            }
            (HaRequestSource::RequestByZkfc, false) => {
                return denied(
                    "A ZKFC's request is denied, because dfs.ha.automatic-failover.enabled is false.",
                );
            }
            _ => {}
        }
        let failed = |reason| CallError::from(RemoteError::new(exception::SERVICE_FAILED, reason));
        if let Some(activity) = self.service_status().not_ready_reason {
            return if become_active {
                Err(failed(format!("This NameNode is starting: {activity}")))
            } else {
                empty(())
            };
        }
        let (done, outcome) = oneshot::channel();
        // If the order is not taken, its sender is dropped, which the wait below reports.
        drop(self.edge.orders.send(Order { become_active, done }).await);
        empty(
            outcome
                .await
                .unwrap_or_else(|_| Err("This NameNode has to rebuild its state first".into()))
                .map_err(failed)?,
        )
    }
}
