//! One stream to one NameNode. Whatever describes replicas leaves in the order in which the map held it.

use std::convert::Infallible;

use futures::future::OptionFuture;
use staddle_disk::StorageError;
use staddle_proto::{
    ClusterIdentity, Epoch,
    peer::{
        FromDataNode, Heartbeat, OfferDigests, Registered, Registration, Stopping, ToDataNode,
        block_service_client::BlockServiceClient, from_data_node::Message as Outgoing,
        to_data_node::Message as Incoming,
    },
};
use staddle_rpc::{peer, unblock, wall_millis};
use tokio::{
    sync::{broadcast, mpsc, oneshot},
    time::timeout,
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::{Code, Status, Streaming};

use super::{
    Reporter,
    commands::{Commands, Outbox, Overloaded, is_outranked},
};

/// Messages that wait for the network.
const MAX_QUEUED_MESSAGES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error("{}", describe(.0))]
    Stream(Status),
    /// One end has refused the other's proof.
    #[error("{0}")]
    Distrust(String),
    #[error("it ended the stream")]
    Ended,
    #[error("it answered a registration with something else")]
    NotRegistered,
    #[error(
        "it belongs to another cluster ({theirs}). This DataNode has cluster id {:?} and block pool {:?}, and keeps \
         its data: point it at its own NameNodes, or give it an empty dfs.datanode.data.dir to join this one",
        ours.cluster_id,
        ours.block_pool_id
    )]
    OtherCluster { ours: ClusterIdentity, theirs: String },
    #[error(
        "dfs.block.access.token.enable is {0} on this DataNode and not on the NameNode: give both the same"
    )]
    TokensDiffer(bool),
    #[error("it fell too far behind the changes to replicas")]
    Behind,
    #[error(transparent)]
    Overloaded(#[from] Overloaded),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("a data directory has failed, so this DataNode registers again")]
    DisksChanged,
}

fn describe(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}

/// Registers, and then serves the NameNode until the stream fails.
pub async fn run(
    address: &str,
    commands: &Commands,
    registered: impl FnOnce(),
) -> Result<Infallible, SessionError> {
    let (outbox, queued) = mpsc::channel(MAX_QUEUED_MESSAGES);
    let store = &commands.node.store;
    let volumes = store.map().working();
    let report_requests = commands.node.controls.report_requests.subscribe();
    let mut incoming = register(address, commands, &volumes, queued).await?;
    registered();
    let reporter = Reporter::new(store, &volumes);
    let mut session = Session { commands, outbox: outbox.clone(), reporter, digests_due: None };
    session.check_volumes()?;
    // The first heartbeat goes before anything that the NameNode asks for.
    send_heartbeat(commands, &volumes, &outbox).await?;
    tokio::select! {
        failed = session.serve(&mut incoming) => failed,
        failed = keep_beating(commands, &volumes, &outbox) => failed,
        failed = offer_reports(address, report_requests, commands, &volumes, &outbox) => failed,
        failed = announce_stop(commands, &outbox) => failed,
    }
}

async fn register(
    address: &str,
    commands: &Commands,
    volumes: &[u16],
    queued: mpsc::Receiver<Outgoing>,
) -> Result<Streaming<ToDataNode>, SessionError> {
    let node = commands.node.clone();
    let ours = node.store.identity.cluster().cloned().unwrap_or_default();
    let registration = Outgoing::Registration(Registration {
        cluster_id: ours.cluster_id.clone(),
        block_pool_id: ours.block_pool_id.clone(),
        address: Some(node.address.clone()),
        storage_ids: volumes.iter().map(|&volume| node.store.volume(volume).storage_id.clone()).collect(),
        storage_types: volumes.iter().map(|&volume| node.store.volume(volume).storage_type.into()).collect(),
    });
    let outgoing = tokio_stream::once(registration).chain(ReceiverStream::new(queued));
    let outgoing = outgoing.map(|message| FromDataNode { message: Some(message) });
    let refused = |status: Status| match status.code() {
        Code::FailedPrecondition => {
            SessionError::OtherCluster { ours: ours.clone(), theirs: status.message().into() }
        }
        _ => match peer::distrust(&status) {
            Some(cause) => SessionError::Distrust(cause.to_string()),
            None => SessionError::Stream(status),
        },
    };
    let mut client = BlockServiceClient::new(peer::channel(address, &node.trust));
    let mut incoming = client.attach(outgoing).await.map_err(refused)?.into_inner();
    let first = incoming.message().await.map_err(refused)?.ok_or(SessionError::Ended)?;
    let Some(Incoming::Registered(Registered { cluster_id, block_pool_id, keys })) = first.message else {
        return Err(SessionError::NotRegistered);
    };

    if keys.is_some() != node.settings.transfer.checks_tokens {
        return Err(SessionError::TokensDiffer(keys.is_none()));
    }

    let theirs = ClusterIdentity { cluster_id, block_pool_id };
    let offered = theirs.clone();
    let ours = unblock(move || node.store.identity.join(offered).cloned()).await?;
    if ours != theirs {
        let theirs = format!("cluster id {:?}, block pool {:?}", theirs.cluster_id, theirs.block_pool_id);
        return Err(SessionError::OtherCluster { ours, theirs });
    }
    commands.node.keys.add(&keys.unwrap_or_default(), wall_millis());
    commands.observe(Epoch(first.epoch)).await;
    Ok(incoming)
}

async fn announce_stop(commands: &Commands, outbox: &Outbox) -> Result<Infallible, SessionError> {
    commands.node.drain.begun().await;
    send(outbox, Outgoing::Stopping(Stopping {})).await?;
    std::future::pending().await
}

async fn keep_beating(
    commands: &Commands,
    volumes: &[u16],
    outbox: &Outbox,
) -> Result<Infallible, SessionError> {
    let mut interval = commands.node.controls.heartbeat_interval.subscribe();
    loop {
        let pause = *interval.borrow_and_update();
        _ = timeout(pause, interval.changed()).await;
        send_heartbeat(commands, volumes, outbox).await?;
    }
}

async fn offer_reports(
    address: &str,
    mut requests: broadcast::Receiver<String>,
    commands: &Commands,
    volumes: &[u16],
    outbox: &Outbox,
) -> Result<Infallible, SessionError> {
    loop {
        if requests.recv().await.ok().is_none_or(|named| named == address) {
            // The NameNode dates a report by the heartbeat before it.
            send_heartbeat(commands, volumes, outbox).await?;
            send(outbox, Outgoing::OfferDigests(OfferDigests {})).await?;
        }
    }
}

async fn send_heartbeat(commands: &Commands, volumes: &[u16], outbox: &Outbox) -> Result<(), SessionError> {
    let (node, volumes) = (commands.node.clone(), volumes.to_vec());
    let transfers = node.threads.busy() as u32;
    let disks = unblock(move || volumes.into_iter().map(|volume| node.store.usage(volume)).collect()).await;
    send(outbox, Outgoing::Heartbeat(Heartbeat { disks, transfers })).await
}

async fn send(outbox: &Outbox, message: Outgoing) -> Result<(), SessionError> {
    outbox.send(message).await.map_err(|_| SessionError::Ended)
}

async fn send_all(outbox: &Outbox, messages: Vec<Outgoing>) -> Result<(), SessionError> {
    for message in messages {
        send(outbox, message).await?;
    }
    Ok(())
}

struct Session<'a> {
    commands: &'a Commands,
    outbox: Outbox,
    reporter: Reporter<'a>,
    /// Digests that were asked for wait for the deletions ordered before them.
    digests_due: Option<oneshot::Receiver<()>>,
}

impl Session<'_> {
    async fn serve(&mut self, incoming: &mut Streaming<ToDataNode>) -> Result<Infallible, SessionError> {
        loop {
            tokio::select! {
                message = incoming.message() => {
                    self.obey(message.map_err(SessionError::Stream)?.ok_or(SessionError::Ended)?).await?;
                }
                changes = self.reporter.changes() => {
                    let Some(changes) = changes else { return self.check_volumes().and(Err(SessionError::Behind)) };
                    send_all(&self.outbox, changes).await?;
                }
                Some(_) = OptionFuture::from(self.digests_due.as_mut()) => self.send_digests().await?,
                () = tokio::task::yield_now(), if self.reporter.is_reporting() => {
                    send_all(&self.outbox, self.reporter.continue_report()).await?;
                }
            }
        }
    }

    fn check_volumes(&self) -> Result<(), SessionError> {
        if self.reporter.has_same_volumes() { Ok(()) } else { Err(SessionError::DisksChanged) }
    }

    async fn obey(&mut self, ToDataNode { epoch, message }: ToDataNode) -> Result<(), SessionError> {
        let (epoch, highest) = (Epoch(epoch), self.commands.observe(Epoch(epoch)).await);
        match message {
            Some(Incoming::SendDigests(_)) => self.digests_due = Some(self.commands.after_deletions()?),
            Some(Incoming::SendReport(request)) => self.reporter.start_report(request),
            Some(Incoming::Keys(keys)) => self.commands.node.keys.add(&keys, wall_millis()),
            _ if is_outranked(epoch, highest) => {}
            Some(Incoming::Delete(order)) => self.commands.delete(epoch, order)?,
            Some(Incoming::Copy(order)) => self.commands.copy(order, self.outbox.clone())?,
            Some(Incoming::Recover(order)) => self.commands.recover(order, self.outbox.clone())?,
            Some(Incoming::Verify(order)) => self.commands.verify(order, self.outbox.clone())?,
            Some(Incoming::SetBalancerBandwidth(order)) => {
                self.commands.node.balance_throttle.set_rate(order.bytes_per_second);
            }
            Some(Incoming::Registered(_)) | None => {}
        }
        Ok(())
    }

    async fn send_digests(&mut self) -> Result<(), SessionError> {
        self.digests_due = None;
        let highest = self.commands.observe(Epoch::default()).await;
        send_all(&self.outbox, self.reporter.digests(highest)).await
    }
}
