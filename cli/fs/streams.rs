//! Reads and writes the bytes of a file, in HDFS or on the local disk.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
};

use anyhow::Result;
use bytes::Bytes;
use staddle_client::{CreateOptions, FileReader, FileWriter};

use super::{local, place::Place};

const MAX_READ_BYTES: u64 = 1 << 20;
/// For a source that does not know its length, such as a pipe.
const MIN_READ_BYTES: u64 = 64 << 10;

pub const WHOLE: Range<u64> = 0..u64::MAX;

pub enum Reader {
    Hdfs(Box<FileReader>),
    Local { input: Box<dyn Read>, path: String, piece_bytes: u64 },
}

impl Reader {
    pub async fn open(place: &Place, range: Range<u64>, ignore_checksums: bool) -> Result<Self> {
        let Place { client, path } = place;
        if let Some(client) = client {
            let mut reader = client.open(path).await?;
            reader.set_range(range);
            if ignore_checksums {
                reader.ignore_checksums();
            }
            return Ok(Self::Hdfs(Box::new(reader)));
        }
        let mut file = local::at(path, File::open(path))?;
        // A pipe refuses even a seek to its start.
        if range.start > 0 {
            local::at(path, file.seek(SeekFrom::Start(range.start)))?;
        }
        let piece_bytes = local::at(path, file.metadata())?.len().clamp(MIN_READ_BYTES, MAX_READ_BYTES);
        Ok(Self::Local {
            input: Box::new(file.take(range.end - range.start)),
            path: path.clone(),
            piece_bytes,
        })
    }

    pub fn standard_input() -> Self {
        Self::Local { input: Box::new(io::stdin()), path: "-".into(), piece_bytes: MIN_READ_BYTES }
    }

    /// The next bytes, or `None` at the end.
    pub async fn read(&mut self) -> Result<Option<Bytes>> {
        match self {
            Self::Hdfs(reader) => Ok(reader.read().await?),
            Self::Local { input, path, piece_bytes } => {
                let mut piece = vec![0; *piece_bytes as usize];
                let length = local::at(path, input.read(&mut piece))?;
                Ok((length > 0).then(|| Bytes::from(piece).slice(..length)))
            }
        }
    }
}

pub enum Writer {
    Hdfs(FileWriter),
    Local { file: File, path: String },
}

impl Writer {
    /// Makes missing parents too.
    pub async fn create(place: &Place, options: CreateOptions) -> Result<Self> {
        let Place { client, path } = place;
        if let Some(client) = client {
            return Ok(Self::Hdfs(client.create(path, options).await?));
        }
        if let Some(parent) = place.parent() {
            parent.make_directory(0o777).await?;
        }
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .create_new(!options.overwrite)
            .open(path);
        Ok(Self::Local { file: local::at(path, file)?, path: path.clone() })
    }

    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        match self {
            Self::Hdfs(writer) => Ok(writer.write(bytes).await?),
            Self::Local { file, path } => local::at(path, file.write_all(&bytes)),
        }
    }

    /// Writes all that `reader` has, and tells `count` the size of each piece.
    pub async fn write_from(&mut self, mut reader: Reader, mut count: impl FnMut(u64)) -> Result<()> {
        while let Some(bytes) = reader.read().await? {
            count(bytes.len() as u64);
            self.write(bytes).await?;
        }
        Ok(())
    }

    /// Puts a local file on the disk, which also brings out a write that failed late. HDFS does so at a close.
    pub fn sync(&self) -> Result<()> {
        match self {
            Self::Hdfs(_) => Ok(()),
            Self::Local { file, path } => local::at(path, file.sync_all()),
        }
    }

    pub async fn close(self) -> Result<()> {
        match self {
            Self::Hdfs(writer) => Ok(writer.close().await?),
            Self::Local { .. } => Ok(()),
        }
    }
}

pub async fn create_empty(place: &Place, overwrite: bool) -> Result<()> {
    Writer::create(place, CreateOptions { overwrite, ..CreateOptions::default() }).await?.close().await
}
