//! The commands that write files to standard output: `-cat`, `-text`, `-head` and `-tail`.

use std::{
    io::{self, BufReader, Read},
    ops::Range,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use bytes::{Buf, Bytes};
use staddle_codec::{Codec, pump};
use tokio::{runtime::Handle, task::block_in_place, time::sleep};

use super::{
    flags::{Flags, MANY, number},
    item::Item,
    sequence_file,
    shell::Shell,
    streams::{Reader, WHOLE},
    walk::Walk,
};

const EXCERPT_BYTES: u64 = 1024;
const DEFAULT_FOLLOW_MS: i64 = 5000;
const DECODE_BUFFER_BYTES: usize = 64 << 10;

/// Returns how many bytes it wrote.
async fn write_range(shell: &Shell, item: &Item, range: Range<u64>, ignore_checksums: bool) -> Result<u64> {
    item.file()?;
    let (mut reader, mut written) = (Reader::open(&item.place, range, ignore_checksums).await?, 0);
    while let Some(bytes) = reader.read().await? {
        shell.write(&bytes)?;
        written += bytes.len() as u64;
    }
    Ok(written)
}

pub async fn cat(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "ignoreCrc", 1..=MANY)?;
    Walk::one_by_one(shell)
        .operands(&flags.operands, async |item, _| {
            write_range(shell, item, WHOLE, flags.has("ignoreCrc")).await.map(drop)
        })
        .await
}

pub async fn head(shell: &Shell, words: Vec<String>) -> Result<()> {
    let item = Item::literal(shell, &Flags::parse(words, "", 1..=1)?.operands[0]).await?;
    write_range(shell, &item, 0..EXCERPT_BYTES, false).await.map(drop)
}

pub async fn tail(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "f s=", 1..=1)?;
    let pause_ms =
        flags.value("s").filter(|text| flags.has("f") && !text.is_empty()).map(number::<i64>).transpose()?;
    let pause =
        Duration::from_millis(pause_ms.filter(|ms| *ms > 0).unwrap_or(DEFAULT_FOLLOW_MS).cast_unsigned());
    let item = Item::literal(shell, &flags.operands[0]).await?;
    // A status leaves out the block that is being written, so only a reader knows the length.
    let length = async || match &item.place.client {
        Some(client) => anyhow::Ok(client.open(&item.place.path).await?.length()),
        None => Ok(item.refreshed().await?.length),
    };
    item.file()?;
    let mut offset = length().await?.saturating_sub(EXCERPT_BYTES);
    loop {
        offset += write_range(shell, &item, offset..u64::MAX, false).await?;
        if !flags.has("f") {
            return Ok(());
        }
        shell.flush()?;
        sleep(pause).await;
        offset = offset.min(length().await?);
    }
}

pub async fn text(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "ignoreCrc", 1..=MANY)?;
    Walk::one_by_one(shell)
        .operands(&flags.operands, async |item, _| {
            item.file()?;
            let reader = Reader::open(&item.place, WHOLE, flags.has("ignoreCrc")).await?;
            let input = Blocking { reader, piece: Bytes::new() };
            block_in_place(|| decode(input, item.place.name(), shell))
                .with_context(|| format!("`{}'", item.shown))
        })
        .await
}

/// The first bytes decide the format, and otherwise the name does.
fn decode(mut input: impl Read, name: &str, shell: &Shell) -> Result<()> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    let input = &mut BufReader::with_capacity(DECODE_BUFFER_BYTES, Read::chain(&start[..], input));
    let sink = &mut |bytes: &[u8]| shell.write(bytes);
    match (&start[..], Codec::of_name(name)) {
        ([0x1f, 0x8b, ..], _) => Codec::Gzip.decode(input, sink),
        ([b'S', b'E', b'Q', ..], _) => sequence_file::decode(input, sink),
        ([b'O', b'b', b'j', 0 | 1], _) => bail!("Avro files are unsupported"),
        ([_, _, ..], Some(codec)) => codec.decode(input, sink),
        _ => pump(input, sink),
    }
}

/// For the decoders, which cannot wait.
struct Blocking {
    reader: Reader,
    piece: Bytes,
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() {
            self.piece =
                Handle::current().block_on(self.reader.read()).map_err(io::Error::other)?.unwrap_or_default();
        }
        let length = self.piece.len().min(buffer.len());
        self.piece.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
