//! Each user's connections to the NameNodes, which the user's requests share.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use staddle_client::Client;
use staddle_config::{ClientSettings, Nameservice};
use tokio::sync::watch;

use crate::query::Identity;

/// Further users get connections that last for one request.
const MAX_KEPT_USERS: usize = 256;
/// Short enough that idle DataNodes cost the NameNodes no connections.
const KEPT_FOR: Duration = Duration::from_secs(60);

pub struct Clients {
    nameservice: watch::Receiver<Nameservice>,
    settings: ClientSettings,
    kept: Mutex<HashMap<Identity, Client>>,
}

impl Clients {
    pub fn new(nameservice: watch::Receiver<Nameservice>, settings: ClientSettings) -> Self {
        Self { nameservice, settings, kept: Mutex::default() }
    }

    /// It has a lease of its own, so that no other upload keeps its file open.
    pub fn get(self: &Arc<Self>, identity: Identity) -> Client {
        let (mut kept, nameservice) = (self.kept.lock(), self.nameservice.borrow());
        if let Some(client) =
            kept.get(&identity).filter(|it| it.nameservice().namenodes == nameservice.namenodes)
        {
            return client.sibling();
        }
        let Identity { user, real_user } = identity.clone();
        let client =
            Client::new(nameservice.clone(), ClientSettings { user, real_user, ..self.settings.clone() });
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
}
