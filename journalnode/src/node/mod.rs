//! The JournalNode daemon.

pub(crate) mod acceptor;
mod appends;
mod frame;
mod images;
pub(crate) mod inspect;
mod intent;
mod log;
mod manifest;
mod monitor;
pub(crate) mod origin;
#[cfg(test)]
mod recovery_tests;
mod segment;
mod service;
mod session;
mod sharing;
mod space;
mod upkeep;

use std::{future::ready, sync::Arc};

use anyhow::{Context, anyhow};
use futures::StreamExt;
use staddle_config::{Config, HttpRole, JournalNodeSettings, Nameservice};
use staddle_disk::{RealDisk, StorageDirectory};
use staddle_proto::peer::journal_service_server::JournalServiceServer;
use staddle_rpc::{
    Messages,
    http::HttpServer,
    listen,
    peer::{self, Purpose, Trust},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use self::{acceptor::Acceptor, monitor::Monitor, service::Node, sharing::Sharing, upkeep::Upkeep};
use crate::{
    batch::MAX_MESSAGE_BYTES,
    door::{self, Visitor},
    lease,
};

const KIND: &str = "journalnode";
const FORMAT_VERSION: u32 = 1;
const MAX_WAITING_CONNECTIONS: usize = 1024;

/// Runs a JournalNode until `shutdown`, or until its disk fails.
pub async fn run(config: Config, shutdown: CancellationToken) -> anyhow::Result<()> {
    let settings = JournalNodeSettings::from_config(&config)?;
    let trust = Trust::from_config(&config)?;
    let directory = StorageDirectory::open(&settings.directory, KIND, FORMAT_VERSION)?;
    let listener = listen(&settings.rpc_address, JournalNodeSettings::RPC_ADDRESS).await?;
    let (sender, connections) = mpsc::channel(MAX_WAITING_CONNECTIONS);
    let journal = serve_journal(config, settings, directory, trust.clone(), connections, shutdown.clone());
    // One thread reads a request, syncs it and answers: waking another would cost as much as the sync.
    let journal = tokio::task::spawn_blocking(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(journal)
    });
    tokio::try_join!(door::serve(listener, trust, sender, shutdown), async { journal.await? }).map(drop)
}

async fn serve_journal(
    config: Config,
    settings: JournalNodeSettings,
    directory: StorageDirectory,
    trust: Trust,
    connections: mpsc::Receiver<Visitor>,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let http = HttpServer::bind(&config, HttpRole::JournalNode, &settings.http_address).await?;
    let disk = Arc::new(RealDisk::new(directory.path()));
    let acceptor = Acceptor::open(disk, settings.segment_bytes, rand::random(), lease::now())
        .with_context(|| format!("cannot open the journal in {:?}", directory.path()))?;
    let node = Node::new(acceptor);

    let journal = JournalServiceServer::new(node.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let routes = Routes::new(journal).add_service(origin::service(&directory));
    let sort = |(stream, purpose): Visitor| {
        let stream = stream.moved_here().ok()?;
        if purpose != Purpose::Edits {
            return Some(stream);
        }
        tokio::spawn(session::serve(node.clone(), Messages::accepted(stream)));
        None
    };
    let streams = ReceiverStream::new(connections).map(sort).filter_map(ready);
    let journal_id =
        Nameservice::from_config(&config).map_or_else(|_| "journal".to_owned(), |it| it.id.replace(':', "-"));
    let monitor =
        Arc::new(Monitor { node: node.clone(), rpc_address: settings.rpc_address.clone(), journal_id });
    let upkeep = Upkeep { node: &node, directory: &directory, config, settings };
    tokio::select! {
        served = peer::serve_streams(streams, routes, shutdown.clone()) => served,
        served = staddle_monitor::serve(http, Default::default(), monitor, shutdown) => served,
        cause = node.failure() => Err(anyhow!("the disk under {:?} failed: {cause}", directory.path())),
        never = upkeep.run() => match never {},
        never = Sharing::new(&node, trust).run() => match never {},
    }
}
