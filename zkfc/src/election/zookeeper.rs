//! The election on ZooKeeper, in Hadoop's znodes.
//!
//! The lock is an ephemeral znode. The persistent breadcrumb beside it names the last winner until
//! that one resigns, so a free lock beside a breadcrumb means that a session ran out.
//!
//! ZooKeeper ends a session up to a whole tickTime late. So the holder also touches the lock, and a
//! rival that has seen no touch for a session timeout replaces it. That write names the version that
//! it saw, so it fails if a touch was only held up inside ZooKeeper.

use std::{convert::Infallible, future::pending, time::Duration};

use futures::{FutureExt, future::LocalBoxFuture};
use prost::Message;
use staddle_config::{ZkfcSettings, split_address};
use tokio::time::{Instant, sleep, sleep_until};
use zookeeper_client::{Client, CreateMode, Error, SessionState, Stat};

use super::{
    Standing,
    ensemble::{Ensemble, optional},
};
use crate::{shared::Shared, silence};

const RETRY_DELAY: Duration = Duration::from_millis(200);
/// How long a ZKFC that has just connected leaves a lapsed lock to its last holder. After an outage of
/// ZooKeeper that one is usually still serving, and about to connect too.
const HEAD_START: Duration = Duration::from_secs(2);
const TOUCHES_PER_SESSION: u32 = 8;

/// What both znodes hold.
#[derive(Clone, PartialEq, Message)]
struct ActiveNodeInfo {
    #[prost(string, required, tag = "1")]
    nameservice_id: String,
    #[prost(string, required, tag = "2")]
    namenode_id: String,
    #[prost(string, required, tag = "3")]
    hostname: String,
    #[prost(int32, required, tag = "4")]
    port: i32,
    #[prost(int32, required, tag = "5")]
    zkfc_port: i32,
}

pub struct ZooKeeperElection {
    ensemble: Ensemble,
    lock: String,
    breadcrumb: String,
    own_info: Vec<u8>,
}

impl ZooKeeperElection {
    pub fn new(settings: &ZkfcSettings, ensemble: Ensemble) -> Self {
        let split = |address| split_address(address).expect("a NameNode's addresses are checked");
        let (hostname, port) = split(&settings.namenode.rpc);
        let info = ActiveNodeInfo {
            nameservice_id: settings.nameservice.id.clone(),
            namenode_id: settings.namenode.id.clone(),
            hostname: hostname.to_owned(),
            port: port.into(),
            zkfc_port: split(&settings.namenode.zkfc).1.into(),
        };
        let directory = &ensemble.settings.directory;
        Self {
            lock: format!("{directory}/ActiveStandbyElectorLock"),
            breadcrumb: format!("{directory}/ActiveBreadCrumb"),
            ensemble,
            own_info: info.encode_to_vec(),
        }
    }

    /// Returns when the session has ended for good.
    async fn session(&self, client: &Client, controller: &Shared) {
        let mut states = client.state_watcher();
        loop {
            match states.state() {
                SessionState::SyncConnected => tokio::select! {
                    _ = states.changed() => {}
                    Err(error) = self.follow(client, controller) => self.pause(controller, error).await,
                },
                // The session may outlive this, but a rival may also lead before its end is reported.
                state => {
                    controller.report(self.unavailable(state));
                    if state.is_terminated() {
                        return;
                    }
                    states.changed().await;
                }
            }
        }
    }

    /// Runs for as long as one connection does, so no silence is counted across an outage.
    async fn follow(&self, client: &Client, controller: &Shared) -> Result<Infallible, Error> {
        let connected = Instant::now();
        for path in [&self.ensemble.settings.directory, &self.lock, &self.breadcrumb] {
            self.ensemble.protect(client, path).await?;
        }
        loop {
            match self.take_turn(client, controller, connected).await {
                // Another ZKFC's write came first.
                Ok(()) | Err(Error::NodeExists | Error::NoNode | Error::BadVersion) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Every turn starts by reading the lock, so a write with a doubtful outcome needs no memory.
    async fn take_turn(&self, client: &Client, controller: &Shared, connected: Instant) -> Result<(), Error> {
        let candidacy = controller.candidacy();
        let (_, watch) = client.check_and_watch_stat(&self.lock).await?;
        let lock = optional(client.get_data(&self.lock).await)?;
        // Whether `wait` ends before anything has changed.
        let undisturbed = async |wait: LocalBoxFuture<'_, ()>| {
            tokio::select! {
                biased;
                _ = watch.changed() => false,
                () = controller.candidacy_changed(candidacy) => false,
                () = wait => true,
            }
        };
        let session_timeout = client.session_timeout();
        match (&lock, candidacy) {
            (Some((info, stat)), _) if *info != self.own_info => {
                let rival = ActiveNodeInfo::decode(info.as_slice()).map(|info| info.namenode_id);
                controller.report(Standing::Rival(rival.unwrap_or_else(|_| "a stranger".to_owned())));
                if undisturbed(silence::wait_out(session_timeout).boxed_local()).await && candidacy.is_some()
                {
                    self.rewrite(client, Some(stat), true).await?;
                }
            }
            (Some((_, stat)), Some(candidacy)) if stat.ephemeral_owner == client.session_id().0 => {
                controller.report(Standing::Won(candidacy));
                if undisturbed(sleep(session_timeout / TOUCHES_PER_SESSION).boxed_local()).await {
                    client.set_data(&self.lock, &self.own_info, Some(stat.version)).await?;
                }
            }
            // It names this NameNode, but is unwanted or an old session's.
            (Some((_, stat)), _) => self.rewrite(client, Some(stat), candidacy.is_some()).await?,
            (None, None) => {
                controller.report(Standing::Vacant);
                undisturbed(pending().boxed_local()).await;
            }
            (None, Some(_)) => {
                controller.report(Standing::Vacant);
                let breadcrumb = optional(client.get_data(&self.breadcrumb).await)?;
                let has_lapsed = breadcrumb.is_some_and(|(info, _)| info != self.own_info);
                if !has_lapsed || undisturbed(sleep_until(connected + HEAD_START).boxed_local()).await {
                    self.rewrite(client, None, true).await?;
                }
            }
        }
        Ok(())
    }

    /// In one transaction, removes the breadcrumb and the lock that was `seen`, and takes both if `wanted`.
    async fn rewrite(&self, client: &Client, seen: Option<&Stat>, wanted: bool) -> Result<(), Error> {
        let mut writes = client.new_multi_writer();
        if client.check_stat(&self.breadcrumb).await?.is_some() {
            writes.add_delete(&self.breadcrumb, None)?;
        } else if client.check_stat(&self.ensemble.settings.directory).await?.is_none() {
            self.ensemble.create_directory(client).await.map_err(|error| match error {
                // Trying again would not help, as it does after a lost race.
                Error::NoNode => Error::BadArguments(&"the root path in ha.zookeeper.quorum does not exist"),
                error => error,
            })?;
        }
        if let Some(stat) = seen {
            writes.add_delete(&self.lock, Some(stat.version))?;
        }
        let znodes = [(&self.lock, CreateMode::Ephemeral), (&self.breadcrumb, CreateMode::Persistent)];
        for (path, mode) in znodes.into_iter().filter(|_| wanted) {
            writes.add_create(path, &self.own_info, &self.ensemble.options(mode))?;
        }
        writes.commit().await?;
        Ok(())
    }

    async fn pause(&self, controller: &Shared, error: Error) {
        controller.report(self.unavailable(error));
        sleep(RETRY_DELAY).await;
    }

    fn unavailable(&self, cause: impl std::fmt::Display) -> Standing {
        Standing::Unavailable(format!("ZooKeeper at {}: {cause}", self.ensemble.settings.quorum))
    }

    pub async fn run(self, controller: &Shared) -> Infallible {
        loop {
            match self.ensemble.connect().await {
                Ok(client) => {
                    self.session(&client, controller).await;
                    // Credentials that are refused end each new session at once.
                    if client.state() == SessionState::AuthFailed {
                        sleep(RETRY_DELAY).await;
                    }
                }
                Err(error) => self.pause(controller, error).await,
            }
        }
    }
}
