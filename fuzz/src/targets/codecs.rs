//! What Hadoop's codecs write, in files and in Apache's images. The first byte chooses the codec.

use std::io::Read;

use anyhow::ensure;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use staddle_codec::Codec;

use crate::inputs::{choose, chosen};

const CODECS: [Codec; 6] = [Codec::Gzip, Codec::Zlib, Codec::Bzip2, Codec::Snappy, Codec::Lz4, Codec::Zstd];
/// A valid input can stand for gigabytes.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

pub fn run(input: &[u8]) -> bool {
    let ((codec, mut input), mut bytes) = (choose(&CODECS, input), 0);
    let mut sink = |piece: &[u8]| {
        bytes += piece.len();
        ensure!(bytes <= MAX_OUTPUT_BYTES, "enough");
        Ok(())
    };
    codec.decode(&mut input, &mut sink).is_ok()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let text = "A staddle stone keeps the granary off the ground. ".repeat(8);
    let (plain, level) = (text.as_bytes(), flate2::Compression::default());
    let block = |chunk: Vec<u8>| {
        [&(plain.len() as u32).to_be_bytes()[..], &(chunk.len() as u32).to_be_bytes(), &chunk].concat()
    };
    let compressed = CODECS.map(|codec| match codec {
        Codec::Gzip => read_all(flate2::read::GzEncoder::new(plain, level)),
        Codec::Zlib => read_all(flate2::read::ZlibEncoder::new(plain, level)),
        Codec::Bzip2 => read_all(bzip2::read::BzEncoder::new(plain, bzip2::Compression::fast())),
        Codec::Snappy => block(snap::raw::Encoder::new().compress_vec(plain).unwrap()),
        Codec::Lz4 => block(lz4_flex::block::compress(plain)),
        Codec::Zstd => compress_to_vec(plain, CompressionLevel::Fastest),
    });
    compressed.iter().enumerate().map(|(codec, bytes)| chosen(codec, bytes)).collect()
}

fn read_all(mut encoder: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}
