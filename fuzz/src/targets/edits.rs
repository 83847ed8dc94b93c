//! A run of the NameNode's edits, as replay decodes them and `oev` prints them from a backup's file.

use std::io;

use staddle_namenode::{
    edits::Record,
    viewer::{Edits, EditsFormat},
};

use crate::inputs::{file_with, fixtures};

const FILE_HEADER: &[u8] = b"STADDLEB\x01\0\0\0";
const BATCH_HEADER_BYTES: usize = 32;

pub fn run(input: &[u8]) -> bool {
    let mut rest = input;
    while let Ok(record) = Record::decode(&mut rest) {
        let mut again = Vec::new();
        record.encode(&mut again);
        assert_eq!(Record::decode(&mut &again[..]), Ok(record));
    }
    let fields = [1, 1, input.len() as u64].map(u64::to_le_bytes);
    let checked = [fields.as_flattened(), input].concat();
    let checksum = u64::from(crc32fast::hash(&checked)).to_le_bytes();
    // A batch that holds, and then the input as it is, for the search that follows damage.
    print(&[FILE_HEADER, &checksum, &checked, input].concat())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (_, file) = fixtures("backup", "edits_").remove(0);
    let (mut rest, mut batches) = (&file[FILE_HEADER.len()..], Vec::new());
    while let Some((header, body)) = rest.split_first_chunk::<BATCH_HEADER_BYTES>() {
        let edits;
        (edits, rest) = body.split_at(u64::from_le_bytes(*header.last_chunk().unwrap()) as usize);
        batches.push(edits);
    }
    batches.chunks(4).map(<[_]>::concat).filter(|edits| !edits.is_empty()).collect()
}

/// Whether `oev` gets to the end of the file in each format, passing over damage.
pub(super) fn print(bytes: &[u8]) -> bool {
    let file = file_with(bytes);
    [EditsFormat::Json, EditsFormat::Xml].into_iter().all(|format| {
        Edits::open(file.path()).is_ok_and(|edits| edits.print(format, true, &mut io::sink(), drop).is_ok())
    })
}
