//! HAServiceProtocol, which ZKFC and `haadmin` speak, and the NameNodes' questions to each other. None of these
//! calls is ever held. All need the superuser but that for the role, which any client learns by calling.

use staddle_journalnode::Refusal;
use staddle_proto::hadoop::*;
use staddle_rpc::{CallError, RemoteError, exception};
use tokio::sync::oneshot;

use super::{Exchange, Reply, empty, reply};
use crate::ha::{COULD_LEAD, HOLDS_LEASE, Order, Phase, Target, VITALS};
use crate::monitor::Chooser;

impl Exchange<'_> {
    pub(super) async fn ha_protocol(&self, method: &str) -> Reply {
        if method == "getServiceStatus" {
            return reply(self.service_status());
        }
        self.request.user.check_superuser()?;
        match method {
            "monitorHealth" => self.monitor_health(),
            "transitionToActive" => self.transition(Target::Active).await,
            "transitionToStandby" => self.transition(Target::Standby).await,
            "transitionToObserver" => self.transition(Target::Observer).await,
            _ => Err(CallError::NoSuchMethod),
        }
    }

    pub(super) async fn probe_protocol(&self, method: &str) -> Reply {
        self.request.user.check_superuser()?;
        match method {
            HOLDS_LEASE => self.holds_lease(),
            COULD_LEAD => self.could_lead(),
            VITALS => self.vitals().await,
            _ => Err(CallError::NoSuchMethod),
        }
    }

    pub(super) fn ha_service_state(&self) -> Reply {
        reply(HaServiceStateResponseProto { state: self.service_status().state })
    }

    fn holds_lease(&self) -> Reply {
        match self.node.guarded.read().role.writer() {
            Some(writer) if writer.has_lease() => empty(()),
            _ => Err(RemoteError::new(exception::STANDBY, "This NameNode holds no lease").into()),
        }
    }

    async fn vitals(&self) -> Reply {
        reply(serde_json::to_vec(&self.edge.monitor.vitals().await).expect("every key is a string"))
    }

    fn could_lead(&self) -> Reply {
        match matches!(*self.node.phase.borrow(), Phase::Standby | Phase::Active)
            && self.node.disk.fault().is_none()
        {
            true => empty(()),
            false => {
                Err(RemoteError::new(exception::STANDBY, "This NameNode is not fit to be the active").into())
            }
        }
    }

    /// Takes the lock, so that a NameNode stuck under it fails the check.
    fn monitor_health(&self) -> Reply {
        self.node.notes.health_checked();
        let refusal = self.node.guarded.read().role.writer().and_then(|writer| writer.admit().err());
        let cut_off = refusal.filter(|it| matches!(it, Refusal::NoQuorum(_))).map(|it| it.to_string());
        match cut_off.or_else(|| self.node.disk.reason_to_yield()) {
            Some(reason) => Err(RemoteError::new(exception::HEALTH_CHECK_FAILED, reason).into()),
            None => empty(()),
        }
    }

    fn service_status(&self) -> GetServiceStatusResponseProto {
        let (state, not_ready_reason) = match &*self.node.phase.borrow() {
            Phase::Starting(activity) => (HaServiceStateProto::Initializing, Some(activity.clone())),
            Phase::Standby => (HaServiceStateProto::Standby, None),
            Phase::Observer => (HaServiceStateProto::Observer, Some("it is an observer".into())),
            Phase::Active => (HaServiceStateProto::Active, None),
        };
        let ready_to_become_active = Some(not_ready_reason.is_none());
        GetServiceStatusResponseProto { state: state.into(), ready_to_become_active, not_ready_reason }
    }

    async fn transition(&self, target: Target) -> Reply {
        // Every transition's request has this layout.
        let asked: TransitionToActiveRequestProto = self.call.decode()?;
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
        let is_by_zkfc = asked.req_info.req_source() == HaRequestSource::RequestByZkfc;
        match (&*self.node.phase.borrow(), target) {
            (Phase::Starting(_), Target::Standby) => return empty(()),
            (Phase::Starting(activity), _) => {
                return Err(failed(format!("This NameNode is starting: {activity}")));
            }
            // All that a ZKFC needs is that it is not the active.
            (Phase::Observer, Target::Standby) if is_by_zkfc => return empty(()),
            _ => {}
        }
        if target == Target::Active {
            self.node.notes.asked_to_lead(if is_by_zkfc { Chooser::Election } else { Chooser::Operator });
        }
        let (done, outcome) = oneshot::channel();
        // If the order is not taken, its sender is dropped, which the wait below reports.
        drop(self.edge.orders.send(Order { target, done }).await);
        empty(
            outcome
                .await
                .unwrap_or_else(|_| Err("This NameNode has to rebuild its state first".into()))
                .map_err(failed)?,
        )
    }
}
