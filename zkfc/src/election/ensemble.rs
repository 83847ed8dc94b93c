//! The way into ZooKeeper: sessions with the site's credentials, and znodes with its ACL.

use staddle_config::{Config, ConfigError, ZooKeeperAccess, ZooKeeperGrant, ZooKeeperSettings};
use zookeeper_client::{Acl, Acls, AuthId, Client, CreateMode, CreateOptions, Error, Permission};

/// In the order of [`ZooKeeperGrant::permissions`].
const PERMISSIONS: [Permission; 5] =
    [Permission::READ, Permission::WRITE, Permission::CREATE, Permission::DELETE, Permission::ADMIN];

pub struct Ensemble {
    pub settings: ZooKeeperSettings,
    access: ZooKeeperAccess,
    acl: Vec<Acl>,
}

impl Ensemble {
    pub fn new(config: &Config, nameservice: &str, settings: ZooKeeperSettings) -> Result<Self, ConfigError> {
        let access = ZooKeeperAccess::from_config(config, nameservice)?;
        let acl = match access.acl.is_empty() {
            true => vec![Acl::new(Permission::ALL, AuthId::authed())],
            false => access.acl.iter().map(acl_entry).collect(),
        };
        Ok(Self { settings, access, acl })
    }

    pub async fn connect(&self) -> Result<Client, Error> {
        let mut connector =
            Client::connector().with_session_timeout(self.settings.session_timeout).with_fail_eagerly();
        for (scheme, proof) in &self.access.credentials {
            connector = connector.with_auth(scheme, proof.as_bytes());
        }
        connector.connect(&self.settings.quorum).await
    }

    pub fn options(&self, mode: CreateMode) -> CreateOptions<'_> {
        mode.with_acls(Acls::new(&self.acl))
    }

    /// Makes the nameservice's znode, and those above it.
    pub async fn create_directory(&self, client: &Client) -> Result<(), Error> {
        client.mkdir(&self.settings.directory, &self.options(CreateMode::Persistent)).await
    }

    /// Gives the site's ACL to a znode that was made before the site had one.
    pub async fn protect(&self, client: &Client, path: &str) -> Result<(), Error> {
        if !self.access.is_acl_given {
            return Ok(());
        }
        if let Err(error) = optional(client.set_acl(path, &self.acl, None).await) {
            // The site's own ACL may let nobody change it. So may that of a stranger who made the znode first.
            let is_open = |acl: &[Acl]| acl.iter().any(lets_anybody_write);
            match (error, client.get_acl(path).await) {
                (Error::NoAuth, Ok((found, _))) if is_open(&found) && !is_open(&self.acl) => {
                    tracing::warn!(
                        "anybody can change {path} in ZooKeeper, and its ACL cannot be replaced: remove it"
                    );
                }
                (Error::NoAuth, _) => {}
                (error, _) => return Err(error),
            }
        }
        Ok(())
    }
}

fn acl_entry(grant: &ZooKeeperGrant) -> Acl {
    let granted = PERMISSIONS.into_iter().zip(grant.permissions).filter(|(_, is_granted)| *is_granted);
    let permission = granted.fold(Permission::NONE, |all, (one, _)| all | one);
    Acl::new(permission, AuthId::new(&grant.scheme, &grant.id))
}

fn lets_anybody_write(entry: &Acl) -> bool {
    entry.scheme() == "world" && ![Permission::NONE, Permission::READ].contains(&entry.permission())
}

pub fn optional<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NoNode) => Ok(None),
        result => result.map(Some),
    }
}
