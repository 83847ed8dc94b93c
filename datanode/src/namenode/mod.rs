//! Keeps a stream open to every NameNode, as `staddle/datanode.proto` lays down.

mod commands;
mod reporter;
mod session;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

pub use commands::{Commands, deletions, is_outranked};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
pub use reporter::Reporter;
use session::SessionError;
use staddle_rpc::status::Status;
use tokio_stream::StreamMap;

/// Retries start quick and stay frequent: a cluster is not writable until its DataNodes have found it.
const FIRST_RETRY: Duration = Duration::from_millis(10);
const SLOWEST_RETRY: Duration = Duration::from_millis(160);
/// A refusal lasts until an operator acts.
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(3);

/// How this DataNode stands with the NameNodes.
#[derive(Default)]
pub struct Membership(Mutex<Standing>);

#[derive(Default)]
struct Standing {
    /// The NameNodes that have ever registered it.
    registered_with: BTreeSet<String>,
    /// Why there is no stream, by NameNode address.
    problems: BTreeMap<String, String>,
}

impl Membership {
    pub fn status(&self, disk_failures: &[String]) -> Status {
        let standing = self.0.lock();
        let problems = standing.problems.iter().map(|(address, why)| format!("NameNode {address}: {why}"));
        let problems = disk_failures.iter().cloned().chain(problems);
        let detail = Some(problems.collect::<Vec<_>>().join("; ")).filter(|detail| !detail.is_empty());
        Status { detail, ..Status::new(if standing.registered_with.is_empty() { "starting" } else { "up" }) }
    }

    /// Whether a stream is open to each NameNode that has been tried.
    pub fn streams(&self) -> BTreeMap<String, bool> {
        let Standing { registered_with, problems } = &*self.0.lock();
        let tried = registered_with.iter().chain(problems.keys());
        tried.map(|address| (address.clone(), !problems.contains_key(address))).collect()
    }

    fn registered(&self, address: &str) {
        let mut standing = self.0.lock();
        standing.registered_with.insert(address.to_owned());
        standing.problems.remove(address);
    }

    fn forget(&self, address: &str) {
        let mut standing = self.0.lock();
        standing.registered_with.remove(address);
        standing.problems.remove(address);
    }

    /// Returns whether this is news.
    fn failed(&self, address: &str, why: &str) -> bool {
        self.0.lock().problems.insert(address.to_owned(), why.to_owned()).is_none_or(|before| before != why)
    }
}

/// Serves the nameservice's NameNodes for ever, as they come and go.
pub async fn attach_all(commands: &Commands, membership: &Membership) {
    let (mut nameservice, mut attached) = (commands.node.controls.nameservice.subscribe(), StreamMap::new());
    loop {
        let wanted: Vec<_> =
            nameservice.borrow_and_update().namenodes.iter().map(|it| it.rpc.clone()).collect();
        for address in Vec::from_iter(attached.keys().filter(|&it| !wanted.contains(it)).cloned()) {
            attached.remove(&address);
            membership.forget(&address);
        }
        for address in wanted {
            if !attached.contains_key(&address) {
                let key = address.clone();
                let serve = async move { attach(&address, commands, membership).await };
                attached.insert(key, Box::pin(stream::once(serve)));
            }
        }
        tokio::select! {
            _ = nameservice.changed() => {}
            Some(_) = attached.next() => {}
        }
    }
}

/// Serves one NameNode for ever, reconnecting as needed.
async fn attach(address: &str, commands: &Commands, membership: &Membership) {
    let mut retry = FIRST_RETRY;
    loop {
        let mut was_registered = false;
        let Err(error) = session::run(address, commands, || {
            membership.registered(address);
            tracing::info!("registered with NameNode {address}");
            was_registered = true;
        })
        .await;
        let is_news = membership.failed(address, &error.to_string());
        retry = if was_registered { FIRST_RETRY } else { SLOWEST_RETRY.min(2 * retry) };
        match error {
            SessionError::OtherCluster { .. }
            | SessionError::Distrust(_)
            | SessionError::TokensDiffer(_)
            | SessionError::Storage(_) => {
                if is_news {
                    tracing::error!("cannot serve NameNode {address}: {error}");
                }
                retry = RETRY_AFTER_REFUSAL;
            }
            _ if was_registered => tracing::info!("lost NameNode {address}: {error}"),
            _ => tracing::debug!("cannot reach NameNode {address}: {error}"),
        }
        tokio::time::sleep(retry).await;
    }
}
