//! The protocols about users' groups, proxy users and service ACLs. Each NameNode has its own, so a standby
//! answers too.

use staddle_config::{Config, ConfigError, UserSettings};
use staddle_proto::hadoop::{GetGroupsForUserRequestProto, GetGroupsForUserResponseProto};
use staddle_rpc::{CallError, RemoteError, exception};

use super::{Exchange, Reply, empty, reply};
use crate::ops::Failure;
use crate::users::Users;

impl Exchange<'_> {
    pub(super) async fn groups(&self) -> Reply {
        let asked: GetGroupsForUserRequestProto = self.call.decode()?;
        let groups = self.node.users.groups_of(&asked.user).await;
        reply(GetGroupsForUserResponseProto { groups })
    }

    pub(super) async fn refresh_mappings(&self, method: &str) -> Reply {
        let refresh: fn(&Users, UserSettings) = match method {
            "refreshUserToGroupsMappings" => Users::refresh_groups,
            "refreshSuperUserGroupsConfiguration" => |users, settings| users.refresh_proxies(&settings),
            _ => return Err(CallError::NoSuchMethod),
        };
        self.refresh(move |users, config| {
            UserSettings::from_config(&config.reload()?).map(|it| refresh(users, it))
        })
        .await
    }

    pub(super) async fn refresh_service_acls(&self) -> Reply {
        self.request.user.check_superuser()?;
        if !self.node.users.has_service_acls() {
            let message = "Service Level Authorization not enabled! (hadoop.security.authorization)";
            return Err(RemoteError::new(exception::AUTHORIZATION, message).into());
        }
        self.refresh(Users::refresh_service_acls).await
    }

    /// One at a time, so that an older reading cannot replace a newer one.
    async fn refresh(
        &self,
        read_again: impl FnOnce(&Users, &Config) -> Result<(), ConfigError> + Send + 'static,
    ) -> Reply {
        self.request.user.check_superuser()?;
        let (node, config) = (self.edge.node.clone(), self.edge.config.clone().lock_owned().await);
        let refreshed = tokio::task::spawn_blocking(move || read_again(&node.users, &config));
        let kept = |error| Failure::Io.because(format!("The old settings stay in force: {error}"));
        empty(refreshed.await.map_err(|_| CallError::Disconnect)?.map_err(kept)?)
    }
}
