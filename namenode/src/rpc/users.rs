//! The protocols about users' groups and proxy users. Each NameNode has its own, so a standby answers too.

use staddle_config::UserSettings;
use staddle_proto::hadoop::{GetGroupsForUserRequestProto, GetGroupsForUserResponseProto};
use staddle_rpc::CallError;

use super::{Exchange, Reply, empty, reply};
use crate::clock;
use crate::ops::Failure;
use crate::users::Users;

impl Exchange<'_> {
    pub(super) async fn groups(&self) -> Reply {
        let asked: GetGroupsForUserRequestProto = self.call.decode()?;
        let groups = self.node.users.get(&asked.user, clock::now()).await.groups.clone();
        reply(GetGroupsForUserResponseProto { groups })
    }

    /// As in HDFS, anybody may ask: it only makes the NameNode read what its operator wrote.
    pub(super) async fn refresh_protocol(&self, method: &str) -> Reply {
        let refresh: fn(&Users, UserSettings) = match method {
            "refreshUserToGroupsMappings" => Users::refresh_groups,
            "refreshSuperUserGroupsConfiguration" => |users, settings| users.refresh_proxies(&settings),
            _ => return Err(CallError::NoSuchMethod),
        };
        // One at a time, so that an older reading cannot replace a newer one.
        let (node, config) = (self.edge.node.clone(), self.edge.config.clone().lock_owned().await);
        let refreshed = tokio::task::spawn_blocking(move || {
            UserSettings::from_config(&config.reload()?).map(|settings| refresh(&node.users, settings))
        });
        let kept = |error| Failure::Io.because(format!("The old settings stay in force: {error}"));
        empty(refreshed.await.map_err(|_| CallError::Disconnect)?.map_err(kept)?)
    }
}
