//! Decompresses what Hadoop's codecs write. Streams may follow one another, and one that is cut short
//! is an error. No length in the input is believed before its bytes have come.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, ensure};
use ruzstd::decoding::StreamingDecoder;

/// The most that a compressed block, or a record, may hold.
pub const MAX_BLOCK_BYTES: usize = 1 << 30;
const PUMP_BYTES: usize = 16 << 10;
/// No byte of LZ4 or Snappy stands for more.
const MAX_EXPANSION: usize = 255;

pub type Sink<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

#[derive(Clone, Copy)]
pub enum Codec {
    Gzip,
    Zlib,
    Bzip2,
    Snappy,
    Lz4,
    Zstd,
}

/// With the ending of a file's name, and the Java class.
const CODECS: [(Codec, &str, &str); 7] = [
    (Codec::Gzip, ".gz", "GzipCodec"),
    (Codec::Zlib, ".deflate", "DefaultCodec"),
    (Codec::Zlib, ".deflate", "DeflateCodec"),
    (Codec::Bzip2, ".bz2", "BZip2Codec"),
    (Codec::Snappy, ".snappy", "SnappyCodec"),
    (Codec::Lz4, ".lz4", "Lz4Codec"),
    (Codec::Zstd, ".zst", "ZStandardCodec"),
];

impl Codec {
    pub fn of_name(name: &str) -> Option<Self> {
        CODECS.iter().find(|(_, ending, _)| name.ends_with(ending)).map(|entry| entry.0)
    }

    pub fn of_class(class: &str) -> Option<Self> {
        let class = class.strip_prefix("org.apache.hadoop.io.compress.")?;
        CODECS.iter().find(|entry| entry.2 == class).map(|entry| entry.0)
    }

    pub fn decode(self, input: &mut dyn BufRead, sink: &mut Sink) -> Result<()> {
        let mut is_first = true;
        while let Some(&next) = input.fill_buf()?.first() {
            match self {
                // Padding may follow, as on a tape.
                Self::Gzip if next == 0 && !is_first => input.consume(1),
                Self::Gzip => pump(&mut flate2::bufread::GzDecoder::new(&mut *input), sink)?,
                Self::Zlib => pump(&mut flate2::bufread::ZlibDecoder::new(&mut *input), sink)?,
                Self::Bzip2 => pump(&mut bzip2::bufread::BzDecoder::new(&mut *input), sink)?,
                Self::Snappy => {
                    block(input, sink, |chunk, room| Ok(snap::raw::Decoder::new().decompress(chunk, room)?))?
                }
                Self::Lz4 => {
                    block(input, sink, |chunk, room| Ok(lz4_flex::block::decompress_into(chunk, room)?))?
                }
                Self::Zstd => zstd_frame(input, sink)?,
            }
            is_first = false;
        }
        Ok(())
    }
}

pub fn pump(input: &mut dyn Read, sink: &mut Sink) -> Result<()> {
    let mut piece = [0; PUMP_BYTES];
    loop {
        match input.read(&mut piece)? {
            0 => return Ok(()),
            length => sink(&piece[..length])?,
        }
    }
}

pub fn read_array<const LENGTH: usize>(input: &mut dyn Read) -> Result<[u8; LENGTH]> {
    Ok(read_bytes(input, LENGTH as i64)?.try_into().expect("it has the length asked for"))
}

pub fn read_int(input: &mut dyn Read) -> Result<i64> {
    Ok(i32::from_be_bytes(read_array(input)?).into())
}

pub fn read_bytes(input: &mut dyn Read, length: i64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = checked_length(length)?;
    ensure!(input.take(length as u64).read_to_end(&mut bytes)? == length, "the data is cut short");
    Ok(bytes)
}

fn checked_length(length: i64) -> Result<usize> {
    let checked = usize::try_from(length).ok().filter(|length| *length <= MAX_BLOCK_BYTES);
    checked
        .with_context(|| format!("a length of {length} is damaged, or above the limit of {MAX_BLOCK_BYTES}"))
}

/// Hadoop's framing: the block's plain length, then chunks, each after its compressed length.
fn block(input: &mut dyn Read, sink: &mut Sink, expand: fn(&[u8], &mut [u8]) -> Result<usize>) -> Result<()> {
    let mut left = checked_length(read_int(input)?)?;
    while left > 0 {
        let length = read_int(input)?;
        let chunk = read_bytes(input, length)?;
        let mut room = vec![0; left.min(chunk.len().saturating_mul(MAX_EXPANSION))];
        let plain = expand(&chunk, &mut room)?;
        sink(&room[..plain])?;
        left -= plain;
    }
    Ok(())
}

fn zstd_frame(input: &mut dyn Read, sink: &mut Sink) -> Result<()> {
    const SKIPPABLE: u32 = 0x184D_2A50;
    let magic: [u8; 4] = read_array(input)?;
    if u32::from_le_bytes(magic) & !0xF == SKIPPABLE {
        let length = u32::from_le_bytes(read_array(input)?).into();
        ensure!(io::copy(&mut input.take(length), &mut io::sink())? == length, "the data is cut short");
        return Ok(());
    }
    let mut decoder = StreamingDecoder::new(magic.chain(input))?;
    pump(&mut decoder, sink)?;
    let frame = decoder.into_frame_decoder();
    let is_intact =
        frame.get_checksum_from_data().is_none_or(|sum| Some(sum) == frame.get_calculated_checksum());
    ensure!(is_intact, "a Zstandard frame fails its checksum");
    Ok(())
}
