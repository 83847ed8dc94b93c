//! An active NameNode that is told to stop first has a standby take over, as `haadmin -failover` would.
//!
//! So its clients are sent on, and none has a change in doubt. Where that cannot be had in time, the NameNode
//! just releases the journal.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use staddle_config::{Config, NameNodeAddress, Nameservice};
use staddle_namenode::Mode;
use staddle_proto::hadoop::HaServiceStateProto as State;
use staddle_rpc::{Login, unblock};
use staddle_zkfc::{NameNodeClient, ZkfcClient, namenode_gate};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// Leaves time to release the journal before a daemon must be gone.
const PATIENCE: Duration = Duration::from_secs(3);
const QUESTION_TIMEOUT: Duration = Duration::from_secs(1);
/// For the calls that waited during the takeover to be sent on.
const LINGER: Duration = Duration::from_millis(100);

pub async fn run_namenode(config: Config, mode: Mode, stop: CancellationToken) -> Result<()> {
    let shutdown = CancellationToken::new();
    let prepare = async {
        stop.cancelled().await;
        // These share a host's settings with its NameNode, and must not depose that.
        if !matches!(mode, Mode::Checkpoint | Mode::Backup)
            && let Err(error) =
                timeout(PATIENCE, hand_over(&config)).await.context("it took too long").flatten()
        {
            tracing::warn!("stopping without a handover: {error:#}");
        }
        shutdown.cancel();
        std::future::pending().await
    };
    tokio::select! {
        outcome = staddle_namenode::run(config.clone(), mode, shutdown.clone()) => outcome,
        never = prepare => never,
    }
}

async fn hand_over(config: &Config) -> Result<()> {
    let nameservice = Nameservice::served(config)?;
    let own = nameservice.local(config)?;
    if !nameservice.automatic_failover {
        return Ok(());
    }
    let (config, namenode) = (config.clone(), own.clone());
    let login = &unblock(move || namenode_gate(&config, &namenode)).await?.login();
    if state(own, login).await != Some(State::Active) {
        return Ok(());
    }
    let others: Vec<_> = nameservice.namenodes.iter().filter(|other| *other != own).collect();
    let states = join_all(others.iter().map(|other| state(other, login))).await;
    // One that was frozen may have been replaced already.
    if states.contains(&Some(State::Active)) {
        return Ok(());
    }
    for (other, _) in others.iter().zip(states).filter(|(_, state)| *state == Some(State::Standby)) {
        match ZkfcClient::new(&other.zkfc, login).graceful_failover(PATIENCE).await {
            Ok(_) => {
                tracing::info!("handed over to {}", other.id);
                sleep(LINGER).await;
                break;
            }
            Err(error) => tracing::info!("{} cannot take over: {error}", other.id),
        }
    }
    Ok(())
}

async fn state(namenode: &NameNodeAddress, login: &Login) -> Option<State> {
    let status = NameNodeClient::new(&namenode.rpc, login).status(QUESTION_TIMEOUT).await;
    status.ok().map(|status| status.state())
}
