//! Apache HDFS's images and edit logs, as an import reads them. The first byte says which.

use std::{io::Cursor, path::PathBuf};

use staddle_import::{
    edits::Segment,
    image::{convert, samples::random_image},
};

use crate::inputs::{choose, chosen, join, parts};

pub fn run(input: &[u8]) -> bool {
    let (read, input) = choose(&[read_image as fn(&[u8]) -> bool, read_edits], input);
    read(input)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let codecs = ["", "", "", "org.apache.hadoop.io.compress.DefaultCodec"];
    let images = (0..).zip(codecs).map(|(seed, codec)| chosen(0, &random_image(seed, codec)));
    let edits = join(&[b"\x18", b"\x02\0\x02/a....", b"\x03inode id\0\x02/b", b"\x17"]);
    images.chain([chosen(1, &edits)]).collect()
}

fn read_image(input: &[u8]) -> bool {
    convert(Cursor::new(input)).is_ok()
}

/// Once as it is, and once with each part as an edit's code and fields, in a frame that holds.
fn read_edits(input: &[u8]) -> bool {
    let mut framed = [(-67i32).to_be_bytes(), [0; 4]].concat();
    for (txid, (code, fields)) in (1u64..).zip(parts(input).into_iter().filter_map(<[u8]>::split_first)) {
        let length = (12 + fields.len() as u32).to_be_bytes();
        let edit = [&[*code][..], &length, &txid.to_be_bytes(), fields].concat();
        framed.extend([&edit[..], &crc32fast::hash(&edit).to_be_bytes()].concat());
    }
    let segment = Segment { path: PathBuf::new(), first: 1, last: None };
    segment.scan(&mut &*input, 0);
    let contents = segment.scan(&mut &framed[..], 0);
    contents.damage.is_none() && !contents.paths.is_empty()
}
