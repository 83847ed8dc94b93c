//! The block manager's edge: the DataNodes' streams, and the task that runs its timers and slices.

use std::future::poll_fn;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use staddle_proto::digest::Replica;
use staddle_proto::peer::block_service_server::{BlockService, BlockServiceServer};
use staddle_proto::peer::{
    DataNodeAddress, FromDataNode, Registered, Registration, ToDataNode, from_data_node, to_data_node,
};
use staddle_proto::{Block, ClusterIdentity, Epoch};
use staddle_security::block_token::Issuer;
use tokio::sync::{Mutex, Notify};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use super::inbound::named_replicas;
use super::manager::BlockManager;
use super::membership::Membership;
use super::registry::DiskId;
use super::sessions::{Session, SessionError, rests_on_edits};
use crate::clock;
use crate::namespace::BlockCatalog;

const TICK: Duration = Duration::from_millis(250);
/// Replicas taken in under one hold of the lock.
const SLICE_REPLICAS: usize = 256;

/// What the block manager's edge needs of the NameNode around it.
pub trait Host: Send + Sync + 'static {
    type Catalog: BlockCatalog;

    /// `None` while starting.
    fn identity(&self) -> Option<ClusterIdentity>;
    /// Runs `work` under the namespace's lock.
    fn with_blocks<T>(&self, work: impl FnOnce(&mut BlockManager, &Self::Catalog) -> T) -> T;
    /// Resolves once every edit applied so far is committed. `None` on a standby.
    fn settled(&self) -> impl Future<Output = Option<Epoch>> + Send;
    /// Wakes the calls that wait for replicas, for DataNodes or for the end of safe mode.
    fn replicas_changed(&self);
    /// A recovery has given the block this stamp and length. A length of 0 drops the block.
    fn block_recovered(&self, block: Block, disks: Vec<DiskId>);
    /// Notified when [`BlockManager::has_work`] becomes true.
    fn work_pending(&self) -> &Notify;
}

/// The gRPC service that DataNodes attach to.
pub fn routes<H: Host>(host: Arc<H>, membership: Arc<Membership>) -> Routes {
    Routes::new(BlockServiceServer::new(Service { host, membership, intake: Arc::default() }))
}

/// Runs the block manager's timers and background work until `shutdown`, then ends every stream.
pub async fn drive<H: Host>(host: Arc<H>, shutdown: CancellationToken) {
    let run = async {
        let mut next_tick = Instant::now();
        loop {
            let tick_is_due = next_tick <= Instant::now();
            if tick_is_due {
                next_tick = Instant::now() + TICK;
            }
            let (has_work, was_in_safe_mode) = host.with_blocks(|blocks, catalog| {
                let was_in_safe_mode = blocks.in_safe_mode();
                if tick_is_due {
                    blocks.tick(clock::now());
                    blocks.renew_keys(clock::wall_millis() as u64);
                }
                blocks.work(catalog, clock::now());
                (blocks.has_work(), was_in_safe_mode)
            });
            if was_in_safe_mode {
                host.replicas_changed();
            }
            if has_work {
                yield_now().await;
            } else {
                tokio::select! {
                    () = host.work_pending().notified() => {}
                    () = sleep_until(next_tick) => {}
                }
            }
        }
    };
    shutdown.run_until_cancelled(run).await;
    host.with_blocks(|blocks, _| blocks.registry.ids().for_each(|id| blocks.unlink(id)));
}

struct Service<H> {
    host: Arc<H>,
    membership: Arc<Membership>,
    /// One long report is taken in at a time, so that the other threads are free for clients.
    intake: Arc<Mutex<()>>,
}

#[tonic::async_trait]
impl<H: Host> BlockService for Service<H> {
    type AttachStream = BoxStream<'static, Result<ToDataNode, Status>>;

    async fn attach(
        &self,
        request: Request<Streaming<FromDataNode>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        static STREAMS: AtomicU64 = AtomicU64::new(0);
        let identity = self.host.identity().ok_or_else(|| Status::unavailable("the NameNode is starting"))?;
        let source = request.remote_addr().map(|address| address.ip());
        let mut inbound = request.into_inner();
        let Some(FromDataNode { message: Some(from_data_node::Message::Registration(registration)) }) =
            inbound.message().await?
        else {
            return Err(SessionError::Protocol("a stream does not begin with a registration").into());
        };
        check_cluster(&registration, &identity)?;
        let address = complete_address(registration.address.unwrap_or_default(), source)?;
        let stream = STREAMS.fetch_add(1, Ordering::Relaxed);
        let (standing, roster) = self.membership.admit(&address, source).await?;
        let (session, keys) = self.host.with_blocks(|blocks, _| {
            let uuid = address.uuid.clone();
            let session = blocks.register(stream, address, registration.storage_ids, clock::now())?;
            blocks.registry[session.node].source = source;
            blocks.set_storage_types(session, &registration.storage_types);
            blocks.set_standing(&uuid, &standing);
            Ok::<_, SessionError>((session, blocks.issuer().map(Issuer::keys)))
        })?;
        drop(roster);
        let attachment =
            Arc::new(Attachment { host: self.host.clone(), intake: self.intake.clone(), session });

        // Reading has its own task, so that a DataNode that is slow to take commands is still heard.
        let reader = tokio::spawn(attachment.clone().read(inbound));
        let ending = stream::once(async { Err(reader.await.unwrap_or_else(|_| SessionError::Ended.into())) });
        let messages =
            stream::repeat(attachment).then(|attachment| async move { attachment.next_message().await });
        let ClusterIdentity { cluster_id, block_pool_id } = identity;
        let registered = to_data_node::Message::Registered(Registered { cluster_id, block_pool_id, keys });
        let welcome = stream::iter([Ok(ToDataNode { epoch: 0, message: Some(registered) })]);
        Ok(Response::new(welcome.chain(stream::select(ending, messages)).boxed()))
    }
}

fn check_cluster(registration: &Registration, identity: &ClusterIdentity) -> Result<(), Status> {
    let theirs = (registration.cluster_id.as_str(), registration.block_pool_id.as_str());
    let ours = (identity.cluster_id.as_str(), identity.block_pool_id.as_str());
    if theirs == ours || theirs == ("", "") {
        return Ok(());
    }
    Err(Status::failed_precondition(format!(
        "the DataNode's data belongs to cluster {:?} (block pool {:?}), and this NameNode serves cluster {:?} \
         (block pool {:?}): point the DataNode at its own cluster, or give it an empty dfs.datanode.data.dir",
        theirs.0, theirs.1, ours.0, ours.1
    )))
}

fn complete_address(
    mut address: DataNodeAddress,
    source: Option<IpAddr>,
) -> Result<DataNodeAddress, SessionError> {
    if address.ip.is_empty() || address.ip.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
        let source = source.ok_or(SessionError::Protocol("a registration has no address"))?;
        address.ip = source.to_canonical().to_string();
    }
    if address.host_name.is_empty() {
        address.host_name.clone_from(&address.ip);
    }
    Ok(address)
}

impl From<SessionError> for Status {
    fn from(error: SessionError) -> Self {
        match error {
            SessionError::Ended => Self::unavailable(error.to_string()),
            SessionError::Protocol(_) | SessionError::Report(_) => Self::invalid_argument(error.to_string()),
        }
    }
}

/// A registered stream. The DataNode is disconnected when both directions have let go of it.
struct Attachment<H: Host> {
    host: Arc<H>,
    intake: Arc<Mutex<()>>,
    session: Session,
}

impl<H: Host> Drop for Attachment<H> {
    fn drop(&mut self) {
        self.update(|blocks, _| blocks.disconnect(self.session));
    }
}

impl<H: Host> Attachment<H> {
    async fn next_message(&self) -> Result<ToDataNode, Status> {
        let poll = |context: &mut std::task::Context| {
            self.host.with_blocks(|blocks, _| blocks.poll_message(self.session, context.waker()))
        };
        let message = poll_fn(poll).await?;
        if rests_on_edits(&message) && self.host.settled().await != Some(Epoch(message.epoch)) {
            // The edit behind the command may be lost. A new stream starts from what is true.
            return Err(SessionError::Ended.into());
        }
        Ok(message)
    }

    /// Returns why the stream ended.
    async fn read(self: Arc<Self>, mut inbound: Streaming<FromDataNode>) -> Status {
        loop {
            let message = match inbound.message().await {
                Ok(Some(message)) => message,
                Ok(None) => return SessionError::Ended.into(),
                Err(status) => return status,
            };
            if let Err(error) = self.receive(message).await {
                return error.into();
            }
            self.host.replicas_changed();
        }
    }

    async fn receive(&self, message: FromDataNode) -> Result<(), SessionError> {
        use from_data_node::Message;
        let message = message.message.ok_or(SessionError::Protocol("a message is of an unknown kind"))?;
        if matches!(message, Message::Changes(_) | Message::ReportChunk(_)) {
            return self.take_in(&named_replicas(message)?).await;
        }
        let clocks = (clock::now(), clock::wall_millis() as u64);
        let recovered =
            self.update(|blocks, catalog| blocks.receive(self.session, message, catalog, clocks))?;
        if let Some((block, disks)) = recovered {
            self.host.block_recovered(block, disks);
        }
        Ok(())
    }

    async fn take_in(&self, replicas: &[(u32, Replica)]) -> Result<(), SessionError> {
        let _intake = if replicas.len() >= SLICE_REPLICAS { Some(self.intake.lock().await) } else { None };
        for slice in replicas.chunks(SLICE_REPLICAS) {
            self.update(|blocks, catalog| blocks.replicas_reported(self.session, slice, catalog))?;
            if slice.len() == SLICE_REPLICAS {
                yield_now().await;
            }
        }
        Ok(())
    }

    fn update<T>(&self, work: impl FnOnce(&mut BlockManager, &H::Catalog) -> T) -> T {
        let (result, has_work) =
            self.host.with_blocks(|blocks, catalog| (work(blocks, catalog), blocks.has_work()));
        if has_work {
            self.host.work_pending().notify_one();
        }
        result
    }
}
