//! The trash emptier. At each multiple of the checkpoint interval, the active deletes the expired
//! checkpoints in every home's trash, and makes a new one of `Current`.
//!
//! A checkpoint's name is all the state there is, and a second pass does no harm. So a NameNode owes a
//! pass until it has finished one itself, and a failover skips none. It works through the RPC edge, as
//! the superuser, which puts its changes into the audit log.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use prost::Message;
use staddle_config::{TRASH_CURRENT, TRASH_DIRECTORY, trash_checkpoint_names};
use staddle_proto::hadoop::*;
use staddle_rpc::{Call, CallError, Caller, exception, protocol};

use crate::audit::Via;
use crate::clock;
use crate::ha::Phase;
use crate::rpc::Edge;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// After these, the whole pass is tried again. Any other failure concerns one entry.
const PASSING_REFUSALS: [&str; 3] = [exception::STANDBY, exception::RETRIABLE, exception::SAFE_MODE];

struct Emptier {
    edge: Arc<Edge>,
    caller: Arc<Caller>,
}

pub async fn empty_periodically(edge: Arc<Edge>) -> Infallible {
    let node = edge.node.clone();
    let period = node.settings.trash.checkpoint_interval.as_millis() as i64;
    if period == 0 {
        return std::future::pending().await;
    }
    let user = node.settings.permissions.superuser.clone();
    let caller = Arc::new(Caller::simple(user, (Ipv4Addr::LOCALHOST, 0).into()));
    let (emptier, mut phase) = (Emptier { edge, caller }, node.phase.subscribe());
    loop {
        tokio::time::sleep(Duration::from_millis((period - clock::wall_millis() % period) as u64)).await;
        loop {
            drop(phase.wait_for(|phase| *phase == Phase::Active).await);
            if node.guarded.read().state.blocks.safe_mode().is_none() && emptier.pass().await.is_ok() {
                break;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

impl Emptier {
    async fn pass(&self) -> Result<(), CallError> {
        let homes = &self.edge.node.settings.trash.homes;
        let mut listing = Listing::of(format!("{homes}/"));
        while let Some(home) = listing.next(self).await? {
            let trash = format!("{homes}/{home}/{TRASH_DIRECTORY}");
            skip_failure(&trash, self.empty(&trash).await)?;
        }
        Ok(())
    }

    async fn empty(&self, trash: &str) -> Result<(), CallError> {
        let (mut listing, mut has_current) = (Listing::of(trash.into()), false);
        while let Some(name) = listing.next(self).await? {
            has_current |= name == TRASH_CURRENT;
            if self.edge.node.settings.trash.has_expired(&name, Timestamp::now()) {
                let request = DeleteRequestProto { src: format!("{trash}/{name}"), recursive: true };
                skip_failure(&request.src, self.ask("delete", &request).await.map(drop))?;
            }
        }
        for name in trash_checkpoint_names(Timestamp::now()).filter(|_| has_current) {
            let (src, dst) = (format!("{trash}/{TRASH_CURRENT}"), format!("{trash}/{name}"));
            match self.ask("rename2", &Rename2RequestProto { src, dst, ..Default::default() }).await {
                Err(CallError::Remote(error)) if error.class == exception::FILE_ALREADY_EXISTS => {}
                renamed => return renamed.map(drop),
            }
        }
        Ok(())
    }

    async fn ask(&self, method: &'static str, request: &impl Message) -> Result<Bytes, CallError> {
        tokio::task::yield_now().await;
        let call = Call::local(self.caller.clone(), protocol::CLIENT, method, request);
        self.edge.answer(&call, Via::Internal).await
    }
}

/// The names in a directory, a page at a time. Anything else has none.
struct Listing {
    request: GetListingRequestProto,
    page: std::vec::IntoIter<HdfsFileStatusProto>,
    has_more: bool,
}

impl Listing {
    fn of(src: String) -> Self {
        Self {
            request: GetListingRequestProto { src, ..Default::default() },
            page: Default::default(),
            has_more: true,
        }
    }

    async fn next(&mut self, emptier: &Emptier) -> Result<Option<String>, CallError> {
        if self.page.len() == 0 && self.has_more {
            let answer = match emptier.ask("getListing", &self.request).await {
                // The path leads through a file.
                Err(CallError::Remote(error)) if error.class == exception::ACCESS_CONTROL => Bytes::new(),
                answer => answer?,
            };
            let listed = GetListingResponseProto::decode(answer).expect("this NameNode encoded it");
            let listed = listed.dir_list.unwrap_or_default();
            (self.page, self.has_more) = (listed.partial_listing.into_iter(), listed.remaining_entries > 0);
        }
        let Some(entry) = self.page.find(|entry| !entry.path.is_empty()) else { return Ok(None) };
        self.request.start_after = entry.path;
        Ok(Some(String::from_utf8_lossy(&self.request.start_after).into_owned()))
    }
}

fn skip_failure(path: &str, outcome: Result<(), CallError>) -> Result<(), CallError> {
    match outcome {
        Err(CallError::Remote(error)) if !PASSING_REFUSALS.contains(&&*error.class) => {
            tracing::warn!("the trash emptier skips {path:?}: {:?}", error.message);
            Ok(())
        }
        outcome => outcome,
    }
}
