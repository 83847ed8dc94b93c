//! The election on ZooKeeper, in Hadoop's znodes.
//!
//! The lock is an ephemeral znode. The persistent breadcrumb beside it names the last winner until
//! that one resigns, so a free lock beside a breadcrumb means that a session ran out.

use std::{convert::Infallible, time::Duration};

use prost::Message;
use staddle_config::{ZkfcSettings, split_address};
use tokio::time::sleep;
use zookeeper_client::{Acls, Client, CreateMode, Error, SessionState};

use super::{Candidacy, Election, Standing};
use crate::shared::Shared;

const RETRY_DELAY: Duration = Duration::from_millis(200);
/// How long a holder whose session ran out has to itself. After an outage of ZooKeeper it is
/// usually still serving.
const HEAD_START: Duration = Duration::from_secs(1);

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
    quorum: String,
    session_timeout: Duration,
    directory: String,
    lock: String,
    breadcrumb: String,
    own_info: Vec<u8>,
}

impl ZooKeeperElection {
    pub fn new(settings: &ZkfcSettings, quorum: &str, parent_znode: &str, session_timeout: Duration) -> Self {
        let split = |address| split_address(address).expect("a NameNode's addresses are checked");
        let (hostname, port) = split(&settings.namenode.rpc);
        let info = ActiveNodeInfo {
            nameservice_id: settings.nameservice.id.clone(),
            namenode_id: settings.namenode.id.clone(),
            hostname: hostname.to_owned(),
            port: port.into(),
            zkfc_port: split(&settings.namenode.zkfc).1.into(),
        };
        let directory = format!("{parent_znode}/{}", settings.nameservice.id);
        Self {
            quorum: quorum.to_owned(),
            session_timeout,
            lock: format!("{directory}/ActiveStandbyElectorLock"),
            breadcrumb: format!("{directory}/ActiveBreadCrumb"),
            directory,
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

    /// Every turn starts by reading the lock, so a write with a doubtful outcome needs no memory.
    async fn follow(&self, client: &Client, controller: &Shared) -> Result<Infallible, Error> {
        loop {
            let candidacy = controller.candidacy();
            let (_, change) = client.check_and_watch_stat(&self.lock).await?;
            match self.settle(client, candidacy).await {
                Ok(Some(standing)) => controller.report(standing),
                Ok(None) | Err(Error::NodeExists) => continue,
                Err(error) => return Err(error),
            }
            tokio::select! {
                _ = change.changed() => {}
                () = controller.candidacy_changed(candidacy) => {}
            }
        }
    }

    /// The standing, or `None` after a write.
    async fn settle(&self, client: &Client, candidacy: Option<Candidacy>) -> Result<Option<Standing>, Error> {
        let lock = optional(client.get_data(&self.lock).await)?;
        match (&lock, candidacy) {
            (Some((info, _)), _) if *info != self.own_info => {
                let rival = ActiveNodeInfo::decode(info.as_slice()).map(|info| info.namenode_id);
                return Ok(Some(Standing::Rival(rival.unwrap_or_else(|_| "a stranger".to_owned()))));
            }
            (Some((_, stat)), Some(candidacy)) if stat.ephemeral_owner == client.session_id().0 => {
                return Ok(Some(Standing::Won(candidacy)));
            }
            (None, None) => return Ok(Some(Standing::Vacant)),
            _ => {}
        }
        // The lock is free and wanted, or it names this NameNode but is unwanted or an old session's.
        let persistent = CreateMode::Persistent.with_acls(Acls::anyone_all());
        let mut writes = client.new_multi_writer();
        if let Some((info, _)) = optional(client.get_data(&self.breadcrumb).await)? {
            if lock.is_none() && info != self.own_info {
                sleep(HEAD_START).await;
            }
            writes.add_delete(&self.breadcrumb, None)?;
        } else if client.check_stat(&self.directory).await?.is_none() {
            client.mkdir(&self.directory, &persistent).await?;
        }
        if lock.is_some() {
            writes.add_delete(&self.lock, None)?;
        }
        if candidacy.is_some() {
            writes.add_create(
                &self.lock,
                &self.own_info,
                &CreateMode::Ephemeral.with_acls(Acls::anyone_all()),
            )?;
            writes.add_create(&self.breadcrumb, &self.own_info, &persistent)?;
        }
        writes.commit().await?;
        Ok(None)
    }

    async fn pause(&self, controller: &Shared, error: Error) {
        controller.report(self.unavailable(error));
        sleep(RETRY_DELAY).await;
    }

    fn unavailable(&self, cause: impl std::fmt::Display) -> Standing {
        Standing::Unavailable(format!("ZooKeeper at {}: {cause}", self.quorum))
    }
}

impl Election for ZooKeeperElection {
    async fn run(&self, controller: &Shared) -> Infallible {
        loop {
            let connector =
                Client::connector().with_session_timeout(self.session_timeout).with_fail_eagerly();
            match connector.connect(&self.quorum).await {
                Ok(client) => self.session(&client, controller).await,
                Err(error) => self.pause(controller, error).await,
            }
        }
    }
}

fn optional<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NoNode) => Ok(None),
        result => result.map(Some),
    }
}
