//! This NameNode's keys for block tokens: rolling them, and seeing that its DataNodes hear of it.

use staddle_proto::hadoop::DataEncryptionKeyProto;
use staddle_security::block_token::Issuer;

use super::manager::BlockManager;

impl BlockManager {
    /// `None` if block tokens are off, and in a manager that has never been told the date.
    pub fn issuer(&self) -> Option<&Issuer> {
        self.issuer.as_ref()
    }

    /// Dates the tokens from now on, and makes or rolls the keys if that is due. Call it with every tick.
    pub fn renew_keys(&mut self, wall_millis: u64) {
        let Some(settings) = &self.settings.tokens else { return };
        if self.issuer.get_or_insert_with(|| Issuer::new(settings, wall_millis)).advance(wall_millis) {
            for link in self.registry.links_mut() {
                link.wants_keys = true;
                link.wake();
            }
        }
    }

    /// For a manager that replaces `old`, so that a DataNode which restarts still learns the keys of its tokens.
    pub fn inherit_keys(&mut self, old: &mut Self, wall_millis: u64) {
        self.issuer = old.issuer.take();
        self.renew_keys(wall_millis);
    }

    pub fn encrypts_transfers(&self) -> bool {
        self.settings.tokens.as_ref().is_some_and(|settings| settings.encrypts)
    }

    /// `None` unless transfers are encrypted: the Go client logs in with any key that it is given.
    pub fn encryption_key(&self, pool: &str) -> Option<DataEncryptionKeyProto> {
        let settings = self.settings.tokens.as_ref().filter(|settings| settings.encrypts)?;
        let encryption_algorithm = settings.algorithm.clone();
        Some(DataEncryptionKeyProto { encryption_algorithm, ..self.issuer()?.encryption_key(pool) })
    }
}
