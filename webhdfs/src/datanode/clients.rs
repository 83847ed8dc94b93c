//! A request's connections to the NameNodes, on which the DataNode acts as the request's user, never as itself.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use staddle_client::{Client, token_login};
use staddle_config::{ClientSettings, Nameservice, WebSettings};
use staddle_proto::hadoop::Empty;
use staddle_rpc::{Caller, Login, RemoteError, exception};
use staddle_security::delegation::Token;
use tokio::sync::{Semaphore, watch};

use super::remote;
use crate::answer::Outcome;

/// Further users get connections that last for one request.
const MAX_KEPT_USERS: usize = 256;
/// Short enough that idle DataNodes cost the NameNodes no connections.
const KEPT_FOR: Duration = Duration::from_secs(60);

/// Further tokens wait to be checked. Anybody can send one, and each costs a connection to a NameNode.
const MAX_TOKEN_CHECKS: usize = 32;

/// A user, and the proxy user who acts for that user, if any.
type Identity = (String, Option<String>);

pub struct Clients {
    nameservice: watch::Receiver<Nameservice>,
    settings: ClientSettings,
    bare_login: Login,
    token_checks: Semaphore,
    kept: Mutex<HashMap<Identity, Client>>,
}

impl Clients {
    pub fn new(nameservice: watch::Receiver<Nameservice>, settings: &WebSettings) -> Self {
        let bare_login = Login::without_credentials(&settings.kerberos);
        Self {
            nameservice,
            settings: settings.client.clone(),
            bare_login,
            token_checks: Semaphore::new(MAX_TOKEN_CHECKS),
            kept: Mutex::default(),
        }
    }

    /// It has a lease of its own, so that no other upload keeps its file open.
    pub fn of_user(self: &Arc<Self>, caller: &Caller) -> Client {
        let identity = (caller.user.clone(), caller.real_user.clone());
        let (mut kept, nameservice) = (self.kept.lock(), self.nameservice.borrow());
        if let Some(client) =
            kept.get(&identity).filter(|it| it.nameservice().namenodes == nameservice.namenodes)
        {
            return client.sibling();
        }
        let login = match &caller.real_user {
            Some(proxy) => Login::simple(proxy).acting_for(&caller.user),
            None => Login::simple(&caller.user),
        };
        let client = Client::with_login(nameservice.clone(), self.settings.clone(), login);
        if kept.len() < MAX_KEPT_USERS {
            kept.insert(identity.clone(), client.clone());
            let clients = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(KEPT_FOR).await;
                clients.kept.lock().remove(&identity);
            });
        }
        client
    }

    /// Fails unless a NameNode takes the token. That is checked when a connection opens, so none is kept: a
    /// cancelled token would go on working.
    pub async fn of_token(&self, token: &Token) -> Outcome<Client> {
        let login = token_login(&self.bare_login, token)
            .map_err(|error| RemoteError::new(exception::INVALID_TOKEN, error.to_string()))?;
        let _turn = self.token_checks.acquire().await;
        let nameservice = self.nameservice.borrow().clone();
        let client = Client::with_login(nameservice, self.settings.clone(), login);
        let Empty {} = client.call("getServerDefaults", &Empty {}).await.map_err(remote)?;
        Ok(client)
    }
}
