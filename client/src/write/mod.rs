//! Writes a file. A task of its own cuts the bytes into packets and blocks, so that the pipeline
//! keeps moving, and stays open, whatever the caller does between writes.

mod block;
mod pipeline;
mod replacement;
mod streamer;

use bytes::Bytes;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use staddle_proto::{checksum::Checksum, hadoop::*};
use staddle_rpc::{RemoteError, exception};
use tokio::sync::{mpsc, oneshot};

use self::streamer::{Command, LastBlock, Streamer};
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
    block_bytes: u64,
    replication: usize,
    /// Whether its unfinished block may hold bytes that a flush or an earlier close vouched for.
    has_promised_bytes: bool,
}

impl OpenFile {
    fn new(
        client: &Client,
        path: String,
        checksum: Checksum,
        status: Option<HdfsFileStatusProto>,
    ) -> Result<Self, ClientError> {
        let status = status.filter(|status| status.blocksize() > 0);
        let status = status.ok_or_else(|| ClientError::BadAnswer(format!("{path} has no block size")))?;
        Ok(Self {
            client: client.clone(),
            path,
            id: status.file_id,
            checksum,
            block_bytes: status.blocksize(),
            replication: status.block_replication() as usize,
            has_promised_bytes: false,
        })
    }

    fn failure(&self, cause: impl Into<String>) -> ClientError {
        ClientError::Write { path: self.path.clone(), cause: cause.into() }
    }
}

/// Dropped without [`close`](Self::close), it leaves the file open until its lease is recovered.
/// After one failure, every method returns that failure.
pub struct FileWriter {
    id: Option<u64>,
    commands: mpsc::Sender<Command>,
    outcome: Shared<BoxFuture<'static, Result<(), ClientError>>>,
}

impl Client {
    /// Creates a file, and its missing parents.
    pub async fn create(&self, path: &str, options: CreateOptions) -> Result<FileWriter, ClientError> {
        let settings = self.settings();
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
        self.create_as(request).await
    }

    /// Creates a file exactly as `request` says, which must carry this client's [`name`](Self::name).
    pub async fn create_as(&self, request: CreateRequestProto) -> Result<FileWriter, ClientError> {
        let checksum = self.write_checksum(&request.src)?;
        let chunk_bytes = checksum.chunk_bytes() as u64;
        if !request.block_size.is_multiple_of(chunk_bytes) {
            let message = format!(
                "Invalid values: dfs.bytes-per-checksum (={chunk_bytes}) must divide block size (={}).",
                request.block_size
            );
            return Err(RemoteError::new(exception::HADOOP_ILLEGAL_ARGUMENT, message).into());
        }
        let response: CreateResponseProto = self.call("create", &request).await?;
        Ok(FileWriter::start(OpenFile::new(self, request.src, checksum, response.fs)?, None))
    }

    /// Opens a closed file, to write on at its end.
    pub async fn append(&self, path: &str) -> Result<FileWriter, ClientError> {
        self.reopen(path, CreateFlagProto::Append as u32).await
    }

    /// Like [`append`](Self::append), and leaves the last block as it is.
    pub async fn append_in_new_block(&self, path: &str) -> Result<FileWriter, ClientError> {
        self.reopen(path, CreateFlagProto::Append as u32 | CreateFlagProto::NewBlock as u32).await
    }

    async fn reopen(&self, path: &str, flag: u32) -> Result<FileWriter, ClientError> {
        let checksum = self.write_checksum(path)?;
        let request =
            AppendRequestProto { src: path.into(), client_name: self.name().into(), flag: Some(flag) };
        let AppendResponseProto { block, stat } = self.call("append", &request).await?;
        let file = OpenFile { has_promised_bytes: true, ..OpenFile::new(self, request.src, checksum, stat)? };
        let is_new_block = flag & CreateFlagProto::NewBlock as u32 != 0;
        let last = block.map(|block| {
            if is_new_block { LastBlock::Kept(block.b) } else { LastBlock::Reopened(Box::new(block)) }
        });
        Ok(FileWriter::start(file, last))
    }

    fn write_checksum(&self, path: &str) -> Result<Checksum, ClientError> {
        Checksum::new(self.settings().checksum_type, self.settings().bytes_per_checksum)
            .map_err(|error| ClientError::Write { path: path.into(), cause: error.to_string() })
    }
}

impl FileWriter {
    fn start(file: OpenFile, last: Option<LastBlock>) -> Self {
        let (id, stopped) = (file.id, file.failure("the runtime is shutting down"));
        let (commands, queue) = mpsc::channel(MAX_QUEUED_WRITES);
        let streamer = tokio::spawn(Streamer::new(file, last).run(queue));
        Self { id, commands, outcome: streamer.map(|joined| joined.unwrap_or(Err(stopped))).boxed().shared() }
    }

    /// The file's inode id, which names it whatever happens to its path.
    pub fn id(&self) -> Option<u64> {
        self.id
    }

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
