//! One JournalNode, as others call it.

use std::{error::Error, sync::Arc, time::Duration};

use staddle_proto::peer::{
    Empty, JournalJoin, JournalOrigin, JournalState, journal_import_client::JournalImportClient,
    journal_service_client::JournalServiceClient,
};
use staddle_rpc::peer::{self, Trust};
use tokio::time::timeout;
use tonic::{Response, Status, transport::Channel};

use crate::batch::MAX_MESSAGE_BYTES;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// Clones share one connection.
#[derive(Clone)]
pub(crate) struct Remote {
    pub address: Arc<str>,
    channel: Channel,
}

impl Remote {
    pub fn new(address: &str, trust: &Trust) -> Self {
        Self { address: address.into(), channel: peer::channel(address, trust) }
    }

    pub fn client(&self) -> JournalServiceClient<Channel> {
        JournalServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub async fn state(&self) -> Result<JournalState, String> {
        self.call(ANSWER_TIMEOUT, self.client().state(Empty {})).await
    }

    pub async fn join(&self, join: JournalJoin) -> Result<JournalState, String> {
        self.call(ANSWER_TIMEOUT, self.client().join(join)).await
    }

    pub async fn origin(&self) -> Result<JournalOrigin, String> {
        self.call(ANSWER_TIMEOUT, JournalImportClient::new(self.channel.clone()).origin(Empty {})).await
    }

    /// The error names this node and the cause.
    pub async fn call<T>(
        &self,
        patience: Duration,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T, String> {
        match timeout(patience, call).await {
            Ok(answer) => answer.map(Response::into_inner).map_err(|status| self.blame(cause(&status))),
            Err(_) => Err(self.blame("no answer")),
        }
    }

    pub fn blame(&self, cause: impl std::fmt::Display) -> String {
        format!("{}: {cause}", self.address)
    }
}

/// The innermost cause: the outer ones say only "transport error".
fn cause(status: &Status) -> String {
    let innermost = std::iter::successors(status.source(), |&error| error.source()).last();
    innermost.map_or_else(|| status.message().to_owned(), ToString::to_string)
}
