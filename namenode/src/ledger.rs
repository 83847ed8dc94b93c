//! The state that the journal replicates: the same on every NameNode at the same txid.

use staddle_proto::TxId;

use crate::edits::{Edit, Record};
use crate::namespace::{Namespace, Stored};
use crate::retry_cache::RetryCache;
use crate::tokens::{StoredTokens, Tokens};

pub struct Ledger {
    pub namespace: Namespace,
    pub(crate) retry_cache: RetryCache,
    pub(crate) tokens: Tokens,
    /// The last record applied.
    pub txid: TxId,
}

/// The ledger at one txid, which later edits leave alone.
pub struct Frozen {
    pub(crate) namespace: Stored,
    pub(crate) retry_cache: RetryCache,
    pub(crate) tokens: StoredTokens,
    pub txid: TxId,
}

impl Ledger {
    pub fn new(namespace: Namespace) -> Self {
        Self { namespace, retry_cache: RetryCache::default(), tokens: Tokens::default(), txid: TxId(0) }
    }

    pub fn apply(&mut self, txid: TxId, record: &Record<'_>) {
        assert!(txid > self.txid, "edit {txid} is applied after edit {}", self.txid);
        self.txid = txid;
        self.namespace.apply(record);
        self.tokens.apply(record);
        if let Some(call) = record.call {
            self.retry_cache.remember(call, record.time);
        }
        if let Edit::NoEffect { call, retry_count } = record.edit {
            self.retry_cache.remember_no_effect(call, retry_count, record.time);
        }
    }

    /// Copies only pointers: about one for each thousand files.
    pub fn freeze(&self) -> Frozen {
        Frozen {
            namespace: self.namespace.stored().clone(),
            retry_cache: self.retry_cache.clone(),
            tokens: self.tokens.stored().clone(),
            txid: self.txid,
        }
    }
}

impl From<Frozen> for Ledger {
    fn from(frozen: Frozen) -> Self {
        Self {
            namespace: Namespace::from_stored(frozen.namespace),
            retry_cache: frozen.retry_cache,
            tokens: frozen.tokens.into(),
            txid: frozen.txid,
        }
    }
}
