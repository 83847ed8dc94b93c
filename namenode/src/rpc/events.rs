//! ClientProtocol's calls for the inotify stream.

use std::time::Duration;

use staddle_proto::TxId;
use staddle_proto::hadoop::*;
use staddle_rpc::CallError;

use super::{Exchange, Reply, reply};
use crate::ops::Failure;

/// Well within a client's timeout, and ample for JournalNodes that work.
const JOURNAL_PATIENCE: Duration = Duration::from_secs(15);

impl Exchange<'_> {
    pub(super) async fn current_txid(&self) -> Reply {
        reply(GetCurrentEditLogTxidResponseProto { txid: self.committed_txid().await?.0 as i64 })
    }

    pub(super) async fn edits_from_txid(&self) -> Reply {
        let asked: GetEditsFromTxidRequestProto = self.call.decode()?;
        let (first, committed) = (TxId(asked.txid.max(1) as u64), self.committed_txid().await?);
        let read = self.edge.events.read(first, committed, self.node.settings.events_per_call);
        let events_list = (tokio::time::timeout(JOURNAL_PATIENCE, read).await)
            .map_err(|_| {
                Failure::Retriable.because(format!("No JournalNode has sent the edits from txid {first}"))
            })?
            .map_err(|error| Failure::Io.because(format!("The journal cannot be read: {error:#}")))?;
        reply(GetEditsFromTxidResponseProto { events_list })
    }

    /// A read returns only once all that it saw is committed.
    async fn committed_txid(&self) -> Result<TxId, CallError> {
        self.node
            .read(self.request, |view| view.user().check_superuser().map(|()| view.state.ledger.txid))
            .await
    }
}
