//! The bytes of an fsimage.
//!
//! | Part | Content |
//! |---|---|
//! | header | `STADDLEI`, and the format version as a little-endian u32 |
//! | sections | one for each container, in postcard's encoding, with arena chunks and leaves as raw bytes |
//! | tokens | one more section, once a delegation token has been issued. It holds the master keys |
//! | summary | the txid, and each section's length and CRC32 |
//! | trailer | the summary's length and CRC32, as little-endian u32s |

use std::io::{self, BufWriter, Write};
use std::thread::{Scope, ScopedJoinHandle};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use staddle_proto::TxId;

use crate::ledger::Frozen;
use crate::namespace::Stored;
use crate::tokens::StoredTokens;

const MAGIC: &[u8; 8] = b"STADDLEI";
const FORMAT_VERSION: u32 = 1;
/// A smaller section is read sooner than a thread starts.
const MIN_PARALLEL_BYTES: usize = 256 * 1024;
const WRITE_BUFFER_BYTES: usize = 256 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("it is not a Staddle image")]
    NotAnImage,
    #[error("it has format version {0}, and this release reads version {FORMAT_VERSION}")]
    UnknownVersion(u32),
    #[error("its {0} section is damaged")]
    Damaged(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Serialize, Deserialize)]
struct Summary {
    txid: TxId,
    sections: Vec<Extent>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Extent {
    length: u64,
    checksum: u32,
}

/// Names the namespace's sections once, in the order that both directions use.
macro_rules! sections {
    ($($section:ident),*) => {
        const SECTION_NAMES: &[&str] = &[$(stringify!($section),)* "retry_cache"];

        pub fn encode(ledger: &Frozen, out: &mut dyn Write) -> io::Result<()> {
            out.write_all(MAGIC)?;
            out.write_all(&FORMAT_VERSION.to_le_bytes())?;
            let mut sections = vec![
                $(write_section(&ledger.namespace.$section, out)?,)*
                write_section(&ledger.retry_cache, out)?,
            ];
            if !ledger.tokens.is_empty() {
                sections.push(write_section(&ledger.tokens, out)?);
            }
            let summary = write_section(&Summary { txid: ledger.txid, sections }, out)?;
            out.write_all(bytemuck::bytes_of(&[summary.length as u32, summary.checksum]))
        }

        /// Verifies and copies the sections, the large ones in parallel.
        pub fn decode(image: &[u8]) -> Result<Frozen, ImageError> {
            let (summary, body) = split(image)?;
            let mut reader = SectionReader { extents: summary.sections.into_iter(), body };
            std::thread::scope(|scope| {
                $(let $section = reader.next(stringify!($section))?.start(scope);)*
                let retry_cache = reader.next("retry_cache")?.start(scope);
                let tokens = reader.tokens()?.map(Section::read::<StoredTokens>).transpose();
                let namespace = Stored { $($section: finish($section)?,)* };
                let (retry_cache, tokens) = (finish(retry_cache)?, tokens?.unwrap_or_default());
                Ok(Frozen { namespace, retry_cache, tokens, txid: summary.txid })
            })
        }
    };
}

sections!(
    inodes,
    blocks,
    names,
    inodes_by_id,
    blocks_by_id,
    directories,
    block_lists,
    open_files,
    profiles,
    snapshots,
    totals
);

/// Checks every checksum, and copies nothing.
pub fn verify(image: &[u8]) -> Result<(), ImageError> {
    let (summary, body) = split(image)?;
    let mut reader = SectionReader { extents: summary.sections.into_iter(), body };
    SECTION_NAMES.iter().try_for_each(|name| reader.next(name)?.verified().map(drop))?;
    reader.tokens()?.map(Section::verified).transpose().map(drop)
}

fn write_section(value: &impl Serialize, out: &mut dyn Write) -> io::Result<Extent> {
    let mut measured = Measured { out, length: 0, hasher: crc32fast::Hasher::new(), failure: None };
    let mut buffered = BufWriter::with_capacity(WRITE_BUFFER_BYTES, &mut measured);
    let encoded = postcard::to_io(value, &mut buffered).map(drop).map_err(io::Error::other);
    let written = encoded.and_then(|()| buffered.flush());
    drop(buffered);
    match measured.failure {
        Some(cause) => Err(cause),
        None => written.map(|()| Extent { length: measured.length, checksum: measured.hasher.finalize() }),
    }
}

struct Measured<'a> {
    out: &'a mut dyn Write,
    length: u64,
    hasher: crc32fast::Hasher,
    /// postcard drops the cause of a failed write.
    failure: Option<io::Error>,
}

impl Write for Measured<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Err(cause) = self.out.write_all(bytes) {
            return Err(self.failure.get_or_insert(cause).kind().into());
        }
        self.length += bytes.len() as u64;
        self.hasher.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn split(image: &[u8]) -> Result<(Summary, &[u8]), ImageError> {
    let (version, rest) =
        image.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or(ImageError::NotAnImage)?;
    match u32::from_le_bytes(*version) {
        FORMAT_VERSION => {}
        other => return Err(ImageError::UnknownVersion(other)),
    }
    let damaged = || ImageError::Damaged("summary");
    let (rest, trailer) = rest.split_last_chunk::<8>().ok_or_else(damaged)?;
    let [length, checksum]: [u32; 2] = bytemuck::pod_read_unaligned(trailer);
    let (body, summary) = rest.split_at(rest.len().checked_sub(length as usize).ok_or_else(damaged)?);
    Ok((Section { name: "summary", bytes: summary, checksum }.read()?, body))
}

struct SectionReader<'a> {
    extents: std::vec::IntoIter<Extent>,
    body: &'a [u8],
}

impl<'a> SectionReader<'a> {
    fn next(&mut self, name: &'static str) -> Result<Section<'a>, ImageError> {
        let extent = self.extents.next().ok_or(ImageError::Damaged(name))?;
        let bytes = self.body.split_off(..extent.length as usize).ok_or(ImageError::Damaged(name))?;
        Ok(Section { name, bytes, checksum: extent.checksum })
    }

    fn tokens(&mut self) -> Result<Option<Section<'a>>, ImageError> {
        (!self.extents.as_slice().is_empty()).then(|| self.next("tokens")).transpose()
    }
}

#[derive(Clone, Copy)]
struct Section<'a> {
    name: &'static str,
    bytes: &'a [u8],
    checksum: u32,
}

enum Loading<'scope, T> {
    Done(Result<T, ImageError>),
    Running(ScopedJoinHandle<'scope, Result<T, ImageError>>),
}

impl<'a> Section<'a> {
    fn verified(self) -> Result<&'a [u8], ImageError> {
        (crc32fast::hash(self.bytes) == self.checksum)
            .then_some(self.bytes)
            .ok_or(ImageError::Damaged(self.name))
    }

    fn read<T: DeserializeOwned>(self) -> Result<T, ImageError> {
        postcard::from_bytes(self.verified()?).map_err(|_| ImageError::Damaged(self.name))
    }

    fn start<'scope, T: DeserializeOwned + Send + 'scope>(
        self,
        scope: &'scope Scope<'scope, 'a>,
    ) -> Loading<'scope, T> {
        match self.bytes.len() < MIN_PARALLEL_BYTES {
            true => Loading::Done(self.read()),
            false => Loading::Running(scope.spawn(move || self.read())),
        }
    }
}

fn finish<T>(loading: Loading<'_, T>) -> Result<T, ImageError> {
    match loading {
        Loading::Done(loaded) => loaded,
        Loading::Running(thread) => thread.join().expect("a panic stops the process"),
    }
}
