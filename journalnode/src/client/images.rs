//! Storing images on the JournalNodes, and fetching them.

use std::{cmp::Reverse, fs::File, io, path::Path, sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use staddle_disk::{DiskFile, commit_file, create_file};
use staddle_proto::{
    TxId,
    peer::{JournalImage, JournalImageChunk, JournalImageRequest},
};

use super::{Journal, JournalError, Remote, ask};
use crate::transfer::{self, STALL_TIMEOUT};

/// A transfer slower than this is given up.
const MIN_BYTES_PER_SECOND: u64 = 1 << 20;

impl Journal {
    /// Stores the image of a committed txid. It returns once a majority holds it; the rest go on receiving it.
    pub async fn put_image(&self, txid: TxId, path: &Path) -> Result<(), JournalError> {
        let cluster = self.cluster().await?.token;
        let (file, image) = open(path, txid).await?;
        let header = JournalImageChunk { cluster, image: Some(image), ..Default::default() };
        let start = |node: &Remote| tokio::spawn(upload(node.clone(), header.clone(), file.clone()));
        let mut uploads: FuturesUnordered<_> = self.nodes().iter().map(start).collect();
        let (mut stored, mut failures) = (0, Vec::new());
        while stored < self.majority() {
            match uploads.next().await {
                Some(Ok(Ok(()))) => stored += 1,
                Some(Ok(Err(failure))) => failures.push(failure),
                Some(Err(_)) | None => return Err(JournalError::NoQuorum(failures.join("; "))),
            }
        }
        Ok(())
    }

    /// The txids of the images that any node of a majority holds, newest first.
    pub async fn images(&self) -> Result<Vec<TxId>, JournalError> {
        let states = self.majority_states().await?;
        let mut txids: Vec<_> = states.into_iter().flat_map(|state| state.images).map(TxId).collect();
        txids.sort_by_key(|&txid| Reverse(txid));
        txids.dedup();
        Ok(txids)
    }

    /// Copies an image from the first node that has it intact. `to` appears only once it is verified and durable.
    pub async fn fetch_image(&self, txid: TxId, to: &Path) -> Result<(), JournalError> {
        let request = JournalImageRequest { cluster: self.cluster().await?.token, txid: txid.0 };
        let (temporary, mut failures) = (to.with_added_extension("tmp"), Vec::new());
        // Asking first keeps a frozen node from being tried first.
        let mut answers: FuturesUnordered<_> =
            self.nodes().iter().cloned().map(ask).map(tokio::spawn).collect();
        while let Some(Ok(answer)) = answers.next().await {
            let file = Arc::new(create_file(&temporary).map_err(file_error(to))?);
            match async { download(&answer?.0, request, file.clone()).await }.await {
                Ok(()) => {
                    let path = to.to_owned();
                    let committed = staddle_rpc::unblock(move || commit_file(&file, &temporary, &path));
                    return committed.await.map_err(file_error(to));
                }
                Err(failure) => failures.push(failure),
            }
            std::fs::remove_file(&temporary).map_err(file_error(to))?;
        }
        Err(JournalError::NoImage { txid, causes: failures.join("; ") })
    }
}

fn file_error(path: &Path) -> impl FnOnce(io::Error) -> JournalError {
    move |cause| JournalError::ImageFile { path: path.to_owned(), cause }
}

pub(super) async fn open(path: &Path, txid: TxId) -> Result<(Arc<dyn DiskFile>, JournalImage), JournalError> {
    let file: Arc<dyn DiskFile> = Arc::new(File::open(path).map_err(file_error(path))?);
    Ok((file.clone(), transfer::measure(file, txid).await.map_err(file_error(path))?))
}

pub(super) async fn upload(
    node: Remote,
    header: JournalImageChunk,
    file: Arc<dyn DiskFile>,
) -> Result<(), String> {
    let patience =
        STALL_TIMEOUT + Duration::from_secs(header.image.unwrap_or_default().length / MIN_BYTES_PER_SECOND);
    node.call(patience, node.client().put_image(transfer::send(header, file))).await.map(drop)
}

async fn download(
    node: &Remote,
    request: JournalImageRequest,
    file: Arc<dyn DiskFile>,
) -> Result<(), String> {
    let mut chunks = node.call(STALL_TIMEOUT, node.client().get_image(request)).await?;
    let received = async {
        let image = transfer::next_chunk(&mut chunks).await?.and_then(|header| header.image);
        transfer::receive(image.ok_or(io::ErrorKind::UnexpectedEof)?, chunks, file).await
    };
    received.await.map_err(|error| node.blame(error))
}
