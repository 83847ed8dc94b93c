//! Moves an image between a file and a stream of chunks. Both directions check its length and checksum.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use staddle_disk::DiskFile;
use staddle_proto::{
    TxId,
    peer::{JournalImage, JournalImageChunk},
};
use staddle_rpc::unblock;
use tokio::time::timeout;
use tonic::Streaming;

const CHUNK_BYTES: u64 = 256 << 10;
/// Syncing as the image arrives keeps one long flush from stalling the edits on the same disk.
const SYNC_EVERY_BYTES: u64 = 8 << 20;
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(20);

fn read(file: Arc<dyn DiskFile>, length: u64) -> impl Stream<Item = io::Result<Bytes>> + Send + 'static {
    stream::iter((0..length).step_by(CHUNK_BYTES as usize)).then(move |offset| {
        let file = file.clone();
        unblock(move || {
            let mut chunk = vec![0; CHUNK_BYTES.min(length - offset) as usize];
            file.read(offset, &mut chunk).map(|()| chunk.into())
        })
    })
}

/// Reads the whole file for its length and checksum.
pub(crate) async fn measure(file: Arc<dyn DiskFile>, txid: TxId) -> io::Result<JournalImage> {
    let length = file.size()?;
    let hasher = read(file, length).try_fold(crc32fast::Hasher::new(), async |mut hasher, chunk| {
        hasher.update(&chunk);
        Ok(hasher)
    });
    Ok(JournalImage { txid: txid.0, length, checksum: hasher.await?.finalize() })
}

/// `header`, then the file. A failed read ends the stream early, which the receiver refuses.
pub(crate) fn send(
    header: JournalImageChunk,
    file: Arc<dyn DiskFile>,
) -> impl Stream<Item = JournalImageChunk> + Send + 'static {
    let data = read(file, header.image.unwrap_or_default().length)
        .scan((), |(), chunk| std::future::ready(chunk.ok()))
        .map(|data| JournalImageChunk { data, ..Default::default() });
    stream::iter([header]).chain(data)
}

pub(crate) async fn next_chunk(
    chunks: &mut Streaming<JournalImageChunk>,
) -> io::Result<Option<JournalImageChunk>> {
    timeout(STALL_TIMEOUT, chunks.message()).await?.map_err(|status| io::Error::other(status.message()))
}

/// Writes the chunks that follow the header, and syncs the file.
pub(crate) async fn receive(
    image: JournalImage,
    mut chunks: Streaming<JournalImageChunk>,
    file: Arc<dyn DiskFile>,
) -> io::Result<()> {
    let (mut length, mut hasher) = (0, crc32fast::Hasher::new());
    while let Some(JournalImageChunk { data, .. }) = next_chunk(&mut chunks).await? {
        let (file, offset) = (file.clone(), length);
        length += data.len() as u64;
        if length > image.length {
            break;
        }
        hasher.update(&data);
        let sync_due = offset / SYNC_EVERY_BYTES != length / SYNC_EVERY_BYTES;
        unblock(move || file.write(offset, &data).and_then(|()| if sync_due { file.sync() } else { Ok(()) }))
            .await?;
    }
    if (length, hasher.finalize()) != (image.length, image.checksum) {
        let problem = format!("the image at txid {} does not match its length and checksum", image.txid);
        return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
    }
    unblock(move || file.sync()).await
}
