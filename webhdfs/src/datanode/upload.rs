//! CREATE and APPEND. Success is answered only once the whole body is in a closed file. After a failure
//! no half of a new file stays, and no file stays open. The NameNode does either only if the upload still
//! holds the lease, which it checks in the same step: no error tells whether another writer has taken over.

use staddle_client::{Client, ClientError, FileWriter};
use staddle_proto::hadoop::{CreateRequestProto, Empty, RecoverLeaseRequestProto};
use staddle_rpc::{RemoteError, exception, http::Upload};

use super::{places::Place, remote};
use crate::answer::Outcome;

/// Runs an upload as a task of its own, since a request's future is dropped when its client hangs up.
pub async fn run(upload: impl Future<Output = Outcome<()>> + Send + 'static, place: Place) -> Outcome<()> {
    let task = tokio::spawn(async move {
        let _place = place;
        upload.await
    });
    task.await.unwrap_or_else(|_| Err(RemoteError::new(exception::IO, "This DataNode is stopping")))
}

pub async fn create(client: Client, request: CreateRequestProto, body: Upload) -> Outcome<()> {
    let (path, client_name) = (request.src.clone(), client.name().into());
    let mut writer = client.create_as(CreateRequestProto { client_name, ..request }).await.map_err(remote)?;
    let inode = inode_path(&writer);
    let written = match copy(body, &mut writer).await {
        Ok(()) => writer.close().await.map_err(remote),
        broken => broken,
    };
    if written.is_err() && if_held(&client, "deleteHeldFile", &inode).await.is_err() {
        release(&client, &path, &inode).await;
    }
    written
}

/// What arrived before a failure stays, since readers may have seen it.
pub async fn append(client: Client, path: String, body: Upload) -> Outcome<()> {
    let mut writer = client.append(&path).await.map_err(remote)?;
    let inode = inode_path(&writer);
    let copied = copy(body, &mut writer).await;
    let closed = writer.close().await.map_err(remote);
    if closed.is_err() {
        release(&client, &path, &inode).await;
    }
    copied.and(closed)
}

async fn copy(mut body: Upload, writer: &mut FileWriter) -> Outcome<()> {
    while let Some(piece) = body.next().await? {
        writer.write(piece).await.map_err(remote)?;
    }
    Ok(())
}

/// By the time of a failure, the path may name someone else's file.
fn inode_path(writer: &FileWriter) -> String {
    format!("/.reserved/.inodes/{}", writer.id().unwrap_or_default())
}

/// A file that is no longer this upload's needs nothing.
async fn if_held(client: &Client, method: &str, inode: &str) -> Result<(), ClientError> {
    let request = RecoverLeaseRequestProto { src: inode.into(), client_name: client.name().into() };
    match client.call(method, &request).await {
        Err(error) if error.is(exception::LEASE_EXPIRED) || error.is(exception::FILE_NOT_FOUND) => Ok(()),
        outcome => outcome.map(|Empty {}| ()),
    }
}

/// Has the NameNode close the file at what its DataNodes hold.
async fn release(client: &Client, path: &str, inode: &str) {
    if let Err(error) = if_held(client, "releaseHeldFile", inode).await {
        tracing::warn!("{path:?} stays open until its lease expires: {:?}", error.to_string());
    }
}
