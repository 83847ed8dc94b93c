//! Connects the controller to its NameNode: health checks in, transitions out.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use staddle_config::ZkfcSettings;
use staddle_proto::hadoop::{HaRequestSource, HaServiceStateProto};
use staddle_rpc::{Login, RpcError};
use tokio::time::sleep;

use crate::{
    NameNodeClient, Role,
    controller::{Controller, Health},
    shared::Shared,
    silence,
};

/// An unfit NameNode is checked more often, because the cluster may be waiting for it.
const UNFIT_INTERVAL: Duration = Duration::from_millis(40);
/// A NameNode that was paused with its whole machine thinks itself cut off, until the JournalNodes answer.
const SECOND_OPINION_DELAY: Duration = Duration::from_millis(500);

pub async fn run(settings: &ZkfcSettings, login: &Login, controller: &Shared) -> Infallible {
    let namenode = NameNodeClient::new(&settings.namenode.rpc, login);
    tokio::select! {
        never = watch_health(settings, &namenode, controller) => never,
        never = make_transitions(settings, &namenode, controller) => never,
    }
}

async fn watch_health(settings: &ZkfcSettings, namenode: &NameNodeClient, controller: &Shared) -> Infallible {
    let mut was_fit = None;
    loop {
        let asked_at = Instant::now();
        let mut outcome = check(namenode, settings.health_timeout).await;
        if was_fit == Some(true) && matches!(outcome, Err(RpcError::Remote(_))) {
            silence::wait_out(SECOND_OPINION_DELAY).await;
            outcome = check(namenode, settings.health_timeout).await;
        }
        let outcome = outcome.map_err(|error| match error {
            RpcError::Remote(error) => format!("is unhealthy: {}", error.message),
            RpcError::Io(error) => format!("is unreachable: {error}"),
        });
        let problem = outcome.clone().flatten().err();
        controller.update(|controller| match outcome {
            Ok(health) => controller.handle_health(health, asked_at),
            Err(cause) => controller.handle_failed_check(cause),
        });
        let fit = problem.is_none();
        if was_fit.replace(fit) != Some(fit) {
            tracing::info!("{} {}", settings.namenode.id, problem.as_deref().unwrap_or("is healthy"));
        }
        tokio::select! {
            () = sleep(if fit { settings.health_interval } else { UNFIT_INTERVAL }) => {}
            () = namenode.disconnected(), if fit => {}
        }
    }
}

async fn check(namenode: &NameNodeClient, timeout: Duration) -> Result<Health, RpcError> {
    let status = namenode.status(timeout).await?;
    let health = match status.state() {
        HaServiceStateProto::Initializing => return Ok(Err("is starting".to_owned())),
        HaServiceStateProto::Active => Ok(Role::Active),
        HaServiceStateProto::Standby if status.ready_to_become_active() => Ok(Role::Standby),
        HaServiceStateProto::Standby => Err(format!("is not ready: {}", status.not_ready_reason())),
        HaServiceStateProto::Observer => Err("is an observer".to_owned()),
    };
    namenode.check_health(timeout).await?;
    Ok(health)
}

async fn make_transitions(
    settings: &ZkfcSettings,
    namenode: &NameNodeClient,
    controller: &Shared,
) -> Infallible {
    loop {
        let role = controller.wait_for(Controller::transition).await;
        let (name, timeout) = match role {
            Role::Active => ("active", settings.to_active_timeout),
            Role::Standby => ("standby", settings.to_standby_timeout),
        };
        let outcome = namenode.transition(role, HaRequestSource::RequestByZkfc, timeout).await;
        let outcome = outcome.map(drop).map_err(|error| format!("did not become {name}: {error}"));
        match &outcome {
            Ok(()) => tracing::info!("made {} {name}", settings.namenode.id),
            Err(cause) => tracing::warn!("{} {cause}", settings.namenode.id),
        }
        controller.update(|controller| controller.handle_transition_end(outcome, Instant::now()));
    }
}
