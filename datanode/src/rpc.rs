//! The DataNode's Hadoop RPC port, and who may ask what on it.
//!
//! A reader logs in with a block token, which allows one call about that one block. Every other
//! call needs the superuser.

use std::{fmt::Display, sync::Arc};

use prost::Message;
use staddle_config::{Config, ConfigError, keys};
use staddle_proto::{
    BlockId,
    hadoop::{GetReplicaVisibleLengthRequestProto, GetReplicaVisibleLengthResponseProto},
};
use staddle_rpc::{
    Authentication, Call, CallError, Caller, RemoteError, Service, TokenHolder, audit::Refused, exception,
    protocol, unblock, wall_millis,
};
use staddle_security::{
    authorization::Authorizer,
    block_token::{Identifier, Modes},
};
use tokio::sync::Semaphore;

use crate::{
    admin::{Admin, Reply},
    keys::await_key,
    node::Node,
    replica::Refusal,
    store::StoreError,
};

/// A directory service or a disk that hangs must not take every thread that may block.
const MAX_BLOCKED_CALLS: usize = 4;

pub struct ClientService {
    node: Arc<Node>,
    admin: Admin,
    authorizer: Authorizer,
    checks_permissions: bool,
    checks_service_acls: bool,
    turns: Arc<Semaphore>,
}

impl Service for ClientService {
    async fn call(self: Arc<Self>, call: Call) -> Reply {
        if &*call.protocol != protocol::CLIENT_DATANODE {
            return Err(CallError::NoSuchProtocol);
        }
        if &*call.method == "getReplicaVisibleLength" {
            return self.visible_length(call).await;
        }
        let method = Admin::method(&call.method).ok_or(CallError::NoSuchMethod)?;
        self.in_turn(call, move |service, call| {
            service.check_superuser(call)?;
            method(&service.admin, call)
        })
        .await
    }

    fn takes_tokens(&self) -> bool {
        self.node.settings.transfer.checks_tokens
    }

    /// Each call is judged by itself.
    async fn admit(&self, _: &Caller, _: &str) -> Result<(), RemoteError> {
        Ok(())
    }

    async fn token(&self, identifier: &[u8]) -> Result<TokenHolder, RemoteError> {
        let invalid =
            |denial| RemoteError::new(exception::INVALID_TOKEN, format!("The login is refused: {denial}"));
        let keys = &self.node.keys;
        await_key(keys, Identifier::decode(identifier).map_err(invalid)?.key_id).await;
        let (identifier, password) = keys.token_password(identifier, wall_millis()).map_err(invalid)?;
        Ok(TokenHolder {
            user: identifier.user.to_owned(),
            real_user: None,
            password: password.as_ref().to_vec(),
        })
    }
}

impl ClientService {
    /// `superuser` is the DataNode's own.
    pub fn new(node: Arc<Node>, admin: Admin, config: &Config, superuser: &str) -> Result<Self, ConfigError> {
        Ok(Self {
            node,
            admin,
            authorizer: Authorizer::from_config(config, superuser)?,
            checks_permissions: config.read(keys::PERMISSIONS_ENABLED)?,
            checks_service_acls: config.read(keys::SERVICE_AUTHORIZATION)?,
            turns: Arc::new(Semaphore::new(MAX_BLOCKED_CALLS)),
        })
    }

    async fn visible_length(self: Arc<Self>, call: Call) -> Reply {
        let GetReplicaVisibleLengthRequestProto { block } = call.decode()?;
        let id = BlockId(block.block_id);
        match &call.caller.authentication {
            Authentication::Token { identifier } => Identifier::decode(identifier)
                .and_then(|token| token.permits(id, Modes::READ, wall_millis()))
                .map_err(|denial| {
                    let why = format_args!("getReplicaVisibleLength of blk_{id} is refused: {denial}");
                    refuse(&call, Some(id), exception::INVALID_TOKEN, &why)
                })?,
            Authentication::Kerberos { .. } => self.in_turn(call.clone(), Self::check_superuser).await?,
            // Anybody can claim to be the superuser.
            Authentication::Simple => {}
        }
        if self.checks_service_acls {
            self.in_turn(call, Self::is_superuser).await?;
        }
        let store = &self.node.store;
        match store.block(&block).and_then(|block| Ok(store.visible_length(block)?)) {
            Ok(length) => Ok(GetReplicaVisibleLengthResponseProto { length }.encode_to_vec().into()),
            Err(error) => {
                // Java takes "not found" from every DataNode to mean an empty block, so nothing else may say it.
                let absent = matches!(error, StoreError::Refused(Refusal::NotFound));
                let class = if absent { exception::REPLICA_NOT_FOUND } else { exception::IO };
                Err(RemoteError::new(class, format!("block {id}: {error}")).into())
            }
        }
    }

    /// Runs what may block.
    async fn in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        call: Call,
        work: impl FnOnce(&Self, &Call) -> T + Send + 'static,
    ) -> T {
        let (service, turn) = (self.clone(), self.turns.clone().acquire_owned().await);
        unblock(move || {
            let _turn = turn;
            work(&service, &call)
        })
        .await
    }

    /// Fails unless the rules for proxy users and the service's ACL let the caller in at all.
    fn is_superuser(&self, call: &Call) -> Result<bool, RemoteError> {
        let caller = &call.caller;
        let admitted = self.authorizer.admit(
            &call.protocol,
            &caller.user,
            caller.real_user.as_deref(),
            caller.address.ip(),
        );
        let standing = admitted.map_err(|denied| refuse(call, None, exception::AUTHORIZATION, &denied))?;
        Ok(standing.is_superuser || !self.checks_permissions)
    }

    /// The superuser's block token stands for one block, and not for the superuser.
    fn check_superuser(&self, call: &Call) -> Result<(), RemoteError> {
        let has_token = matches!(call.caller.authentication, Authentication::Token { .. });
        if self.is_superuser(call)? && !has_token {
            return Ok(());
        }
        let why =
            format_args!("Access denied for user {}. Superuser privilege is required", call.caller.user);
        Err(refuse(call, None, exception::ACCESS_CONTROL, &why))
    }
}

fn refuse(call: &Call, block: Option<BlockId>, class: &'static str, reason: &dyn Display) -> RemoteError {
    let (caller, command) = (&call.caller, &*call.method);
    let (user, method) = (Some(caller.user.as_str()), caller.authentication.name());
    let block = block.map(|id| format!("blk_{id}"));
    Refused { address: caller.address, user, method, command, source: block.as_deref(), reason }.log();
    RemoteError::new(class, reason.to_string())
}
