//! The failover controller: watches one NameNode, contends for the lock while that NameNode is fit,
//! and makes it active on a win. Knows nothing of the namespace.

mod client;
mod controller;
mod election;
mod fencing;
mod format;
mod metrics;
mod monitor;
mod service;
mod shared;
mod silence;

/// The parts that own no socket or clock, for a simulation to drive.
pub mod cores {
    pub use crate::{controller::Controller, election::candidate::Candidate};
}

use std::{convert::Infallible, sync::Arc, time::Duration};

use staddle_config::{Config, ElectionSettings, ZkfcSettings};
use tokio_util::sync::CancellationToken;

pub use client::{NameNodeClient, ZkfcClient};
pub use controller::Role;
use election::{Election, JournalElection, Standing, ZooKeeperElection};
pub use fencing::fence;
pub use format::format_zookeeper;
use metrics::Monitor;
use service::FailoverService;
use shared::Shared;

/// How long a stopping ZKFC tries to free the lock, which otherwise runs out by itself.
const RESIGN_TIMEOUT: Duration = Duration::from_millis(500);

pub async fn run(config: Config, shutdown: CancellationToken) -> anyhow::Result<()> {
    let settings = ZkfcSettings::from_config(&config)?;
    let rpc_listener = staddle_rpc::listen(&settings.rpc_bind_address, "dfs.ha.zkfc.port").await?;
    let http_listener = staddle_rpc::listen(&settings.http_address, "staddle.zkfc.http-address").await?;
    tracing::info!("watching {} at {}", settings.namenode.id, settings.namenode.rpc);

    let controller = Shared::new();
    let service = Arc::new(FailoverService::new(settings.clone(), controller.clone()));
    let monitor =
        Arc::new(Monitor { controller: controller.clone(), namenode: settings.namenode.id.clone() });
    let serve = async {
        tokio::select! {
            never = monitor::run(&settings, &controller) => match never {},
            never = fencing::run(&settings, &controller) => match never {},
            served = staddle_rpc::serve(rpc_listener, service, None, shutdown.clone()) => served?,
            served = staddle_monitor::serve(http_listener, axum::Router::new(), monitor, shutdown.clone()) => served?,
        }
        resign(&controller).await;
        Ok(())
    };
    tokio::select! {
        never = elect(&config, &settings, &controller) => match never {},
        outcome = serve => outcome,
    }
}

async fn elect(config: &Config, settings: &ZkfcSettings, controller: &Shared) -> Infallible {
    match &settings.election {
        ElectionSettings::Journal { addresses, lease } => {
            JournalElection::new(&settings.namenode.id, addresses, *lease, config.clone())
                .run(controller)
                .await
        }
        ElectionSettings::ZooKeeper { quorum, parent_znode, session_timeout } => {
            ZooKeeperElection::new(settings, quorum, parent_znode, *session_timeout).run(controller).await
        }
    }
}

/// Frees the lock, and leaves the NameNode as it is: there may be no other to take over.
async fn resign(controller: &Shared) {
    controller.update(|controller| controller.handle_failed_check("is no longer watched".to_owned()));
    let freed =
        controller.wait_for(|controller| (!matches!(controller.standing(), Standing::Won(_))).then_some(()));
    if tokio::time::timeout(RESIGN_TIMEOUT, freed).await.is_err() {
        tracing::warn!("stopping with the lock still held");
    }
}
