//! CREATE and APPEND. Success is answered only once the whole body is in a closed file. After a failure
//! no half of a new file stays, and no file stays open.

use staddle_client::{Client, ClientError, FileWriter};
use staddle_proto::hadoop::{CreateRequestProto, RecoverLeaseRequestProto, RecoverLeaseResponseProto};
use staddle_rpc::{RemoteError, exception};
use tokio::sync::OwnedSemaphorePermit;

use super::remote;
use crate::{answer::Outcome, server::Upload};

/// Runs an upload as a task of its own, since a request's future is dropped when its client hangs up.
pub async fn run(
    upload: impl Future<Output = Outcome<()>> + Send + 'static,
    place: OwnedSemaphorePermit,
) -> Outcome<()> {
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
    if let Err(error) = &written
        && is_still_ours(error)
        && client.delete(&inode, false).await.is_err()
    {
        release(&client, &path, inode).await;
    }
    written
}

/// What arrived before a failure stays, since readers may have seen it.
pub async fn append(client: Client, path: String, body: Upload) -> Outcome<()> {
    let mut writer = client.append(&path).await.map_err(remote)?;
    let inode = inode_path(&writer);
    let copied = copy(body, &mut writer).await;
    let closed = writer.close().await.map_err(remote);
    if closed.as_ref().is_err_and(is_still_ours) {
        release(&client, &path, inode).await;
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

fn is_still_ours(error: &RemoteError) -> bool {
    ![exception::LEASE_EXPIRED, exception::FILE_NOT_FOUND].contains(&&*error.class)
}

/// Has the NameNode close the file at what its DataNodes hold.
async fn release(client: &Client, path: &str, inode: String) {
    let request = RecoverLeaseRequestProto { src: inode, client_name: client.name().into() };
    let released: Result<RecoverLeaseResponseProto, ClientError> =
        client.call("recoverLease", &request).await;
    if let Err(error) = released {
        tracing::warn!("{path:?} stays open until its lease expires: {:?}", error.to_string());
    }
}
