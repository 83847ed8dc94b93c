//! The acceptor's gRPC edge.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use rustix::io::Errno;
use staddle_disk::Disk;
use staddle_proto::{
    TxId,
    peer::{
        Empty, JournalBatches, JournalFollow, JournalImage, JournalImageChunk, JournalImageRequest,
        JournalJoin, JournalState, journal_service_server::JournalService,
    },
};
use tokio::sync::{Notify, watch};
use tonic::{Request, Response, Status, Streaming};

use super::{
    acceptor::{Acceptor, AcceptorError},
    images,
};
use crate::{lease, transfer};

/// Clones share one node.
#[derive(Clone)]
pub(super) struct Node(Arc<Shared>);

struct Shared {
    /// Becomes the error when the disk fails.
    acceptor: Mutex<Result<Acceptor, String>>,
    disk: Arc<dyn Disk>,
    committed: watch::Sender<TxId>,
    failed: Notify,
    incoming_images: AtomicUsize,
}

impl Node {
    pub fn new(acceptor: Acceptor) -> Self {
        Self(Arc::new(Shared {
            disk: acceptor.disk.clone(),
            committed: watch::Sender::new(acceptor.committed()),
            acceptor: Mutex::new(Ok(acceptor)),
            failed: Notify::new(),
            incoming_images: AtomicUsize::new(0),
        }))
    }

    /// Runs `work`, disk writes included, on the calling thread.
    pub fn with<T>(&self, work: impl FnOnce(&mut Acceptor) -> Result<T, AcceptorError>) -> Result<T, Status> {
        let mut slot = self.0.acceptor.lock();
        let acceptor = slot.as_mut().map_err(|failure| Status::unavailable(failure.clone()))?;
        let result = work(acceptor);
        match &result {
            Err(error) if error.is_fatal() => {
                *slot = Err(error.to_string());
                self.0.failed.notify_one();
            }
            _ => {
                let committed = acceptor.committed();
                self.0.committed.send_if_modified(|known| std::mem::replace(known, committed) != committed);
            }
        }
        result.map_err(|error| Status::failed_precondition(error.to_string()))
    }

    /// Resolves, with the cause, when the disk has failed.
    pub async fn failure(&self) -> String {
        self.0.failed.notified().await;
        self.0.acceptor.lock().as_ref().err().cloned().unwrap_or_default()
    }

    pub fn is_receiving_image(&self) -> bool {
        self.0.incoming_images.load(Ordering::SeqCst) > 0
    }

    /// Stores the image that a stream carries.
    pub async fn receive_image(&self, mut chunks: Streaming<JournalImageChunk>) -> Result<(), Status> {
        let header = transfer::next_chunk(&mut chunks).await?.unwrap_or_default();
        let image = header.image.ok_or_else(|| Status::invalid_argument("the stream describes no image"))?;
        if !header.stage {
            self.with(|acceptor| acceptor.check_cluster(header.cluster))?;
        }
        let incoming = IncomingImage::new(self);
        transfer::receive(image, chunks, self.0.disk.create(&incoming.name)?).await?;
        self.with(|acceptor| match header.stage {
            true => acceptor.stage_image(header.cluster, &incoming.name),
            false => Ok(acceptor.add_image(image, &incoming.name)?),
        })
    }

    /// Reads the image's file through, and stops offering it if it is damaged.
    pub async fn verify_image(&self, image: JournalImage) -> Result<(), Status> {
        let measured =
            async { transfer::measure(self.0.disk.open(&images::name(image.txid))?, TxId(image.txid)).await };
        match measured.await {
            Ok(measured) if measured == image => Ok(()),
            Err(error) if !matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::IO)) => {
                Err(error.into())
            }
            _ => self.with(|acceptor| Ok(acceptor.note_damaged_image(image)?)),
        }
    }
}

/// A file being received, removed if the transfer fails or is cancelled.
struct IncomingImage<'a> {
    node: &'a Shared,
    name: String,
}

impl<'a> IncomingImage<'a> {
    fn new(node: &'a Node) -> Self {
        node.0.incoming_images.fetch_add(1, Ordering::SeqCst);
        Self { node: &node.0, name: images::incoming_name(rand::random()) }
    }
}

impl Drop for IncomingImage<'_> {
    fn drop(&mut self) {
        // After a success it has another name. After a failure here, the upkeep removes it.
        let _ = self.node.disk.remove(&self.name);
        self.node.incoming_images.fetch_sub(1, Ordering::SeqCst);
    }
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl JournalService for Node {
    type GetImageStream = BoxStream<'static, Result<JournalImageChunk, Status>>;

    async fn state(&self, _: Request<Empty>) -> Answer<JournalState> {
        self.with(|acceptor| Ok(acceptor.state(lease::now()))).map(Response::new)
    }

    async fn join(&self, request: Request<JournalJoin>) -> Answer<JournalState> {
        self.with(|acceptor| acceptor.join(request.into_inner()).map(|()| acceptor.state(lease::now())))
            .map(Response::new)
    }

    async fn follow(&self, request: Request<JournalFollow>) -> Answer<JournalBatches> {
        let JournalFollow { cluster, after } = request.into_inner();
        self.with(|acceptor| acceptor.check_cluster(cluster))?;
        // The sender lives as long as the node.
        let _ = self.0.committed.subscribe().wait_for(|committed| committed.0 > after).await;
        self.with(|acceptor| acceptor.follow(TxId(after))).map(Response::new)
    }

    async fn put_image(&self, request: Request<Streaming<JournalImageChunk>>) -> Answer<Empty> {
        self.receive_image(request.into_inner()).await.map(|()| Response::new(Empty {}))
    }

    async fn get_image(&self, request: Request<JournalImageRequest>) -> Answer<Self::GetImageStream> {
        let JournalImageRequest { cluster, txid } = request.into_inner();
        let image = self.with(|acceptor| acceptor.check_cluster(cluster).map(|()| acceptor.image(txid)))?;
        let image = image.ok_or_else(|| Status::not_found(format!("it holds no image at txid {txid}")))?;
        // The receiver would notice damage too, but only this node can have it repaired.
        let node = self.clone();
        tokio::spawn(async move { node.verify_image(image).await });
        let header = JournalImageChunk { cluster, image: Some(image), ..Default::default() };
        Ok(Response::new(transfer::send(header, self.0.disk.open(&images::name(txid))?).map(Ok).boxed()))
    }
}
