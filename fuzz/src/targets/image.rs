//! Staddle's own image. The input's parts are its sections, which get a summary and checksums that hold.

use staddle_namenode::{image, ledger::Ledger};

use crate::inputs::{fixtures, join, parts};

const HEADER: &[u8] = b"STADDLEI\x01\0\0\0";

/// The txid, and each section's length and checksum.
type Summary = (u64, Vec<(u64, u32)>);

pub fn run(input: &[u8]) -> bool {
    // As it is too, for the summary and the trailer.
    drop(image::decode(&[HEADER, input].concat()));
    let sections = parts(input);
    let extents = sections.iter().map(|bytes| (bytes.len() as u64, crc32fast::hash(bytes))).collect();
    let summary = postcard::to_stdvec::<Summary>(&(1, extents)).unwrap();
    let trailer = [summary.len() as u32, crc32fast::hash(&summary)].map(u32::to_le_bytes);
    image::decode(&[HEADER, &sections.concat(), &summary, trailer.as_flattened()].concat())
        .map(Ledger::from)
        .is_ok()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let split = |image: Vec<u8>| {
        let (rest, trailer) = image[HEADER.len()..].split_last_chunk::<8>().unwrap();
        let length = u32::from_le_bytes(*trailer.first_chunk().unwrap()) as usize;
        let (mut body, summary) = rest.split_at(rest.len() - length);
        let (_, extents): Summary = postcard::from_bytes(summary).unwrap();
        join(&Vec::from_iter(extents.iter().map(|&(length, _)| body.split_off(..length as usize).unwrap())))
    };
    fixtures("nn1", "fsimage_").into_iter().map(|(_, image)| split(image)).collect()
}
