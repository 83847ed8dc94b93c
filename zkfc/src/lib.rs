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

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use staddle_config::{
    Account, Config, ElectionSettings, HttpRole, NameNodeAddress, ZkfcSettings, keys, split_address,
};
use staddle_rpc::{Gate, http::HttpServer, peer::Trust};
use staddle_security::authorization::Authorizer;
use tokio_util::sync::CancellationToken;

pub use client::{NameNodeClient, ZkfcClient};
pub use controller::Role;
use election::{JournalElection, Standing, ZooKeeperElection, ensemble::Ensemble};
pub use fencing::fence;
pub use format::format_zookeeper;
use metrics::Monitor;
use service::FailoverService;
use shared::Shared;

/// How long a stopping ZKFC tries to free the lock, which otherwise runs out by itself.
const RESIGN_TIMEOUT: Duration = Duration::from_millis(500);

pub async fn run(config: Config, shutdown: CancellationToken) -> anyhow::Result<()> {
    let settings = ZkfcSettings::from_config(&config)?;
    let gate = namenode_gate(&config, &settings.namenode)?;
    let login = gate.login();
    let authorizer = Authorizer::from_config(&config, login.user())?;
    let controller = Shared::new();
    let election = match &settings.election {
        ElectionSettings::Journal { addresses, lease } => {
            let trust = Trust::from_config(&config)?;
            let election =
                JournalElection::new(&settings.namenode.id, addresses, *lease, config.clone(), trust);
            election.run(&controller).left_future()
        }
        ElectionSettings::ZooKeeper(zookeeper) => {
            let ensemble = Ensemble::new(&config, &settings.nameservice.id, zookeeper.clone())?;
            ZooKeeperElection::new(&settings, ensemble).run(&controller).right_future()
        }
    };
    let listener = staddle_rpc::listen(&settings.rpc_bind_address, keys::HA_ZKFC_PORT.name()).await?;
    let http = HttpServer::bind(&config, HttpRole::Zkfc, &settings.http_address).await?;
    tracing::info!("watching {} at {}", settings.namenode.id, settings.namenode.rpc);

    let service =
        Arc::new(FailoverService::new(settings.clone(), controller.clone(), login.clone(), authorizer));
    let monitor =
        Arc::new(Monitor { controller: controller.clone(), namenode: settings.namenode.id.clone() });
    let serve = async {
        tokio::select! {
            never = monitor::run(&settings, &login, &controller) => match never {},
            never = fencing::run(&settings, &login, &controller) => match never {},
            served = staddle_rpc::serve(listener, service, gate, None, shutdown.clone()) => served?,
            served = staddle_monitor::serve(http, axum::Router::new(), monitor, shutdown.clone()) => served?,
        }
        resign(&controller).await;
        Ok(())
    };
    tokio::select! {
        never = election => match never {},
        outcome = serve => outcome,
    }
}

/// The identity of a NameNode, which its ZKFC shares. Under Kerberos it reads the keytab, and may ask DNS.
pub fn namenode_gate(config: &Config, namenode: &NameNodeAddress) -> anyhow::Result<Gate> {
    let (host, _) = split_address(&namenode.rpc).expect("a NameNode's addresses are checked");
    Gate::from_config(&config.with(keys::HA_NAMENODE_ID.name(), &namenode.id), Account::NameNode, host)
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
