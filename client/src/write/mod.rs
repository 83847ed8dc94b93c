//! Writes a file. A task of its own cuts the bytes into packets and blocks, so that the pipeline
//! keeps moving, and stays open, whatever the caller does between writes.

mod block;
mod pipeline;
mod streamer;

use bytes::Bytes;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use staddle_proto::{
    checksum::Checksum,
    hadoop::{CreateFlagProto, CreateRequestProto, CreateResponseProto, FsPermissionProto},
};
use tokio::sync::{mpsc, oneshot};

use self::streamer::{Command, Streamer};
use crate::{Client, ClientError};

/// Writes that the streamer has yet to take. Further ones wait.
const MAX_QUEUED_WRITES: usize = 2;

#[derive(Clone, Copy, Debug, Default)]
pub struct CreateOptions {
    pub overwrite: bool,
    /// Instead of `dfs.replication`.
    pub replication: Option<u16>,
}

/// What every call about an open file names it by. The id keeps working after a rename.
struct OpenFile {
    client: Client,
    path: String,
    id: Option<u64>,
    checksum: Checksum,
}

impl OpenFile {
    fn failure(&self, cause: impl Into<String>) -> ClientError {
        ClientError::Write { path: self.path.clone(), cause: cause.into() }
    }
}

/// Dropped without [`close`](Self::close), it leaves the file open until its lease is recovered.
/// After one failure, every method returns that failure.
pub struct FileWriter {
    commands: mpsc::Sender<Command>,
    outcome: Shared<BoxFuture<'static, Result<(), ClientError>>>,
}

impl Client {
    /// Creates a file, and its missing parents.
    pub async fn create(&self, path: &str, options: CreateOptions) -> Result<FileWriter, ClientError> {
        let settings = self.settings();
        let checksum = Checksum::new(settings.checksum_type, settings.bytes_per_checksum)
            .map_err(|error| ClientError::Write { path: path.into(), cause: error.to_string() })?;
        let overwrite = if options.overwrite { CreateFlagProto::Overwrite as u32 } else { 0 };
        let request = CreateRequestProto {
            src: path.into(),
            masked: self.masked(0o666),
            client_name: self.name().into(),
            create_flag: CreateFlagProto::Create as u32 | overwrite,
            create_parent: true,
            replication: options.replication.unwrap_or(settings.replication).into(),
            block_size: settings.block_bytes,
            unmasked: Some(FsPermissionProto { perm: 0o666 }),
            ec_policy_name: None,
            storage_policy: None,
        };
        let response: CreateResponseProto = self.call("create", &request).await?;
        let id = response.fs.and_then(|status| status.file_id);
        let file = OpenFile { client: self.clone(), path: request.src, id, checksum };
        let stopped = file.failure("the runtime is shutting down");
        let (commands, queue) = mpsc::channel(MAX_QUEUED_WRITES);
        let streamer = tokio::spawn(Streamer::new(file).run(queue));
        Ok(FileWriter {
            commands,
            outcome: streamer.map(|joined| joined.unwrap_or(Err(stopped))).boxed().shared(),
        })
    }
}

impl FileWriter {
    /// Queues `bytes`. Large pieces are sent without a copy.
    pub async fn write(&mut self, bytes: Bytes) -> Result<(), ClientError> {
        match self.commands.send(Command::Write(bytes)).await {
            Ok(()) => Ok(()),
            Err(_) => self.outcome.clone().await,
        }
    }

    /// Returns once every DataNode of the pipeline has what was written, and new readers see it.
    pub async fn hflush(&mut self) -> Result<(), ClientError> {
        self.flush(false).await
    }

    /// Like [`hflush`](Self::hflush), and it is on their disks.
    pub async fn hsync(&mut self) -> Result<(), ClientError> {
        self.flush(true).await
    }

    async fn flush(&mut self, sync: bool) -> Result<(), ClientError> {
        let (done, flushed) = oneshot::channel();
        if self.commands.send(Command::Flush { sync, done }).await.is_ok() && flushed.await.is_ok() {
            return Ok(());
        }
        self.outcome.clone().await
    }

    pub async fn close(self) -> Result<(), ClientError> {
        // If the streamer has already stopped, its outcome says why.
        let _ = self.commands.send(Command::Close).await;
        self.outcome.await
    }
}
