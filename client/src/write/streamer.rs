//! Cuts a file's bytes into packets and blocks, and tells the NameNode as they are written.

use std::future::pending;

use bytes::{Buf, Bytes, BytesMut};
use staddle_proto::hadoop::{
    CompleteRequestProto, CompleteResponseProto, Empty, ExtendedBlockProto, FsyncRequestProto,
    LocatedBlockProto,
};
use tokio::sync::{mpsc, oneshot};

use super::{
    OpenFile,
    block::{BlockWriter, Exclusions},
    pipeline::Failure,
};
use crate::{ClientError, backoff::Backoff};

/// Keeps a packet and its checksums under data transfer's limit, even with one-byte chunks.
const MAX_CHUNKS_PER_PACKET: usize = 1 << 20;

pub(super) enum Command {
    Write(Bytes),
    Flush { sync: bool, done: oneshot::Sender<()> },
    Close,
}

/// The last block of a file that is appended to, if it has room.
pub(super) enum LastBlock {
    Reopened(Box<LocatedBlockProto>),
    Kept(ExtendedBlockProto),
}

pub(super) struct Streamer {
    file: OpenFile,
    /// A whole number of chunks.
    packet_bytes: usize,
    block: Option<BlockWriter>,
    /// The block that the first packet of an append goes to.
    reopened: Option<LocatedBlockProto>,
    /// The last block that was finished.
    previous: Option<ExtendedBlockProto>,
    /// Whether a flush has told the NameNode to keep the current block.
    block_persisted: bool,
    excluded: Exclusions,
    /// Where the next packet starts in its block: at a chunk boundary, or where an append began.
    offset: u64,
    /// The bytes from `offset` on. A flushed part of a chunk stays here, to be sent again with the rest.
    partial: BytesMut,
}

impl Streamer {
    pub fn new(file: OpenFile, last: Option<LastBlock>) -> Self {
        let (previous, reopened) = match last {
            Some(LastBlock::Reopened(located)) => (Some(located.b.clone()), Some(*located)),
            Some(LastBlock::Kept(block)) => (Some(block), None),
            None => (None, None),
        };
        let chunk_bytes = file.checksum.chunk_bytes();
        let chunks = file.client.settings().packet_bytes as usize / chunk_bytes;
        Self {
            file,
            packet_bytes: chunks.clamp(1, MAX_CHUNKS_PER_PACKET) * chunk_bytes,
            block: None,
            offset: reopened.as_ref().map_or(0, |located| located.b.num_bytes()),
            reopened,
            previous,
            block_persisted: false,
            excluded: Exclusions::default(),
            partial: BytesMut::new(),
        }
    }

    pub async fn run(mut self, mut commands: mpsc::Receiver<Command>) -> Result<(), ClientError> {
        let _lease = self.file.client.hold_lease();
        loop {
            tokio::select! {
                biased;
                failure = tend(&mut self.block) => {
                    let block = self.block.as_mut().expect("only a block's pipeline fails");
                    block.recover(&self.file, failure, &mut self.excluded).await?;
                }
                command = commands.recv() => match command {
                    Some(Command::Write(bytes)) => self.write(bytes).await?,
                    Some(Command::Flush { sync, done }) => {
                        self.flush(sync).await?;
                        // The caller may have stopped waiting.
                        let _ = done.send(());
                    }
                    Some(Command::Close) => return self.close().await,
                    None => return Ok(()),
                },
            }
        }
    }

    async fn write(&mut self, mut bytes: Bytes) -> Result<(), ClientError> {
        let (block_bytes, chunk_bytes) = (self.file.block_bytes, self.file.checksum.chunk_bytes());
        while !bytes.is_empty() {
            // An append first fills up the chunk that it starts in.
            let room = match (self.offset % chunk_bytes as u64) as usize {
                0 => self.packet_bytes,
                taken => chunk_bytes - taken,
            };
            let packet_bytes = (block_bytes - self.offset).min(room as u64) as usize;
            let mut data = bytes.split_to(bytes.len().min(packet_bytes - self.partial.len()));
            if data.len() < packet_bytes {
                self.partial.extend_from_slice(&data);
                if self.partial.len() < packet_bytes {
                    break;
                }
                data = self.partial.split().freeze();
            }
            self.send(data, false).await?;
            self.offset += packet_bytes as u64;
            if self.offset == block_bytes {
                self.finish_block().await?;
            }
        }
        Ok(())
    }

    /// Queues `data` as the packet at `offset`, in a new block if none is open.
    async fn send(&mut self, data: Bytes, sync: bool) -> Result<(), ClientError> {
        let block = match &mut self.block {
            Some(block) => block,
            none => none.insert(match self.reopened.take() {
                Some(located) => BlockWriter::reopen(&self.file, located, &mut self.excluded).await?,
                None => BlockWriter::add(&self.file, self.previous.as_ref(), &mut self.excluded).await?,
            }),
        };
        block.send(&self.file, self.offset, data, sync, &mut self.excluded).await
    }

    /// Sends what falls short of a full packet, unless the DataNodes have it and need not sync.
    async fn send_partial(&mut self, sync: bool) -> Result<(), ClientError> {
        let sent = self.block.as_ref().map(BlockWriter::sent_bytes);
        if self.offset + self.partial.len() as u64 > sent.unwrap_or(self.offset) || (sync && sent.is_some()) {
            self.send(Bytes::copy_from_slice(&self.partial), sync).await?;
            let whole_chunks = self.file.checksum.chunk_start(self.partial.len() as u64);
            self.partial.advance(whole_chunks as usize);
            self.offset += whole_chunks;
        }
        Ok(())
    }

    async fn flush(&mut self, sync: bool) -> Result<(), ClientError> {
        self.file.has_promised_bytes = true;
        self.send_partial(sync).await?;
        let Some(block) = &mut self.block else { return Ok(()) };
        block.drain(&self.file, 0, &mut self.excluded).await?;
        if !self.block_persisted {
            let request = FsyncRequestProto {
                src: self.file.path.clone(),
                client: self.file.client.name().into(),
                last_block_length: Some(block.sent_bytes().cast_signed()),
                file_id: self.file.id,
            };
            let Empty {} = self.file.client.call("fsync", &request).await?;
            self.block_persisted = true;
        }
        Ok(())
    }

    async fn finish_block(&mut self) -> Result<(), ClientError> {
        if let Some(block) = self.block.take() {
            self.previous = Some(block.finish(&self.file, &mut self.excluded).await?);
        }
        self.offset = 0;
        self.block_persisted = false;
        Ok(())
    }

    async fn close(mut self) -> Result<(), ClientError> {
        self.send_partial(false).await?;
        self.finish_block().await?;
        let client = &self.file.client;
        let request = CompleteRequestProto {
            src: self.file.path.clone(),
            client_name: client.name().into(),
            last: self.previous,
            file_id: self.file.id,
        };
        let mut backoff = Backoff::default();
        while !client.call::<_, CompleteResponseProto>("complete", &request).await?.result {
            if !backoff.pause(client.settings().retry_timeout).await {
                return Err(self.file.failure("too few DataNodes have reported its blocks to close it"));
            }
        }
        Ok(())
    }
}

async fn tend(block: &mut Option<BlockWriter>) -> Failure {
    match block {
        Some(block) => block.tend().await,
        None => pending().await,
    }
}
