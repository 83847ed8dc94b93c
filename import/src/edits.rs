//! Apache's edit segments, read only to learn whether they change anything.
//!
//! A segment is a layout version, a word of flags, and edits. An edit is its code, its length, its txid, its fields
//! and a CRC32. The byte 0xff ends an unfinished segment.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use staddle_codec::{read_array, read_bytes};

use crate::apache;
use crate::image::MAX_PATHS_NAMED;

const END_SEGMENT: u8 = 23;
const START_SEGMENT: u8 = 24;
const PADDING: u8 = 0xff;
/// The edits that make or close an inode, and have its id before its path.
const WITH_INODE_ID: [u8; 4] = [0, 3, 9, 17];
/// The length counts itself and the txid.
const COUNTED_HEAD_BYTES: i64 = 12;

pub struct Segment {
    pub path: PathBuf,
    pub first: u64,
    /// `None` while it is being written.
    pub last: Option<u64>,
}

/// What a segment has after some txid.
#[derive(Default)]
pub struct Contents {
    /// The txid after its last intact edit.
    pub next: u64,
    /// Of an edit that is no marker, or that may be behind damage.
    pub last_change: Option<u64>,
    /// Of the first changes that begin with one.
    pub paths: Vec<String>,
    pub damage: Option<String>,
}

/// In the order of their txids.
pub fn segments(current: &Path) -> Result<Vec<Segment>> {
    let parse = |name: String| {
        let (first, last) = name.strip_prefix("edits_")?.split_once(['_', '-'])?;
        let txid = |text: &str| text.parse::<i64>().ok().and_then(|txid| u64::try_from(txid).ok());
        let (first, last) =
            if first == "inprogress" { (txid(last)?, None) } else { (txid(first)?, Some(txid(last)?)) };
        Some(Segment { path: current.join(&name), first, last })
    };
    let mut segments: Vec<_> = apache::list(current)?.into_iter().filter_map(parse).collect();
    segments.sort_by_key(|segment| segment.first);
    Ok(segments)
}

/// The txid of the last edit that is no marker, or 0.
pub fn last_change(current: &Path) -> Result<u64> {
    for segment in segments(current)?.iter().rev() {
        if let Some(txid) = segment.read(0)?.last_change {
            return Ok(txid);
        }
    }
    Ok(0)
}

impl Segment {
    pub fn read(&self, after: u64) -> Result<Contents> {
        let file = File::open(&self.path).with_context(|| format!("cannot read {:?}", self.path))?;
        Ok(self.scan(&mut BufReader::new(file), after))
    }

    /// The same for bytes from anywhere.
    pub fn scan(&self, input: &mut dyn BufRead, after: u64) -> Contents {
        let mut contents = Contents { next: self.first, ..Contents::default() };
        let outcome = contents.take_all(input, after).and_then(|()| {
            ensure!(self.last.is_none_or(|last| contents.next > last), "it ends early");
            Ok(())
        });
        if let Err(cause) = outcome {
            let doubtful = self.last.unwrap_or(contents.next);
            if doubtful > after {
                contents.last_change = Some(doubtful);
                contents.damage = Some(format!("at txid {}, {cause:#}", contents.next));
            }
        }
        contents
    }
}

impl Contents {
    fn take_all(&mut self, input: &mut dyn BufRead, after: u64) -> Result<()> {
        io::copy(&mut input.take(8), &mut io::sink())?;
        while input.fill_buf()?.first().is_some_and(|&code| code != PADDING) {
            let head: [u8; 13] = read_array(input)?;
            let [code, a, b, c, d, txid @ ..] = head;
            let fields = read_bytes(input, i64::from(i32::from_be_bytes([a, b, c, d])) - COUNTED_HEAD_BYTES)?;
            let mut sum = crc32fast::Hasher::new();
            sum.update(&head);
            sum.update(&fields);
            ensure!(sum.finalize() == u32::from_be_bytes(read_array(input)?), "an edit fails its checksum");
            ensure!(u64::from_be_bytes(txid) == self.next, "an edit is out of order");
            if self.next > after && !matches!(code, START_SEGMENT | END_SEGMENT) {
                self.last_change = Some(self.next);
                let is_new = |path: &String| self.paths.len() < MAX_PATHS_NAMED && !self.paths.contains(path);
                self.paths.extend(path_of(code, &fields).filter(is_new));
            }
            self.next += 1;
        }
        for byte in input.bytes() {
            ensure!(byte? == PADDING, "there are bytes after its end");
        }
        Ok(())
    }
}

fn path_of(code: u8, fields: &[u8]) -> Option<String> {
    let (length, rest) =
        fields.get(if WITH_INODE_ID.contains(&code) { 8 } else { 0 }..)?.split_first_chunk()?;
    let path = rest.get(..u16::from_be_bytes(*length).into()).filter(|path| path.starts_with(b"/"))?;
    Some(String::from_utf8_lossy(path).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scanned(edits: &[(u8, &[u8])], last: Option<u64>, harm: impl FnOnce(&mut Vec<u8>)) -> Contents {
        let mut bytes = [(-67i32).to_be_bytes(), [0; 4]].concat();
        for (txid, &(code, fields)) in (10u64..).zip(edits) {
            let length = (12 + fields.len() as u32).to_be_bytes();
            let edit = [&[code][..], &length, &txid.to_be_bytes(), fields].concat();
            bytes.extend([&edit[..], &crc32fast::hash(&edit).to_be_bytes()].concat());
        }
        bytes.extend([PADDING; 20]);
        harm(&mut bytes);
        Segment { path: PathBuf::new(), first: 10, last }.scan(&mut &bytes[..], 9)
    }

    const MARKERS: [(u8, &[u8]); 2] = [(START_SEGMENT, b""), (END_SEGMENT, b"")];

    #[test]
    fn markers_change_nothing_and_other_edits_name_their_paths() {
        let contents = scanned(&MARKERS, Some(11), |_| {});
        assert_eq!((contents.next, contents.last_change), (12, None));
        let contents =
            scanned(&[MARKERS[0], (2, b"\0\x02/a...."), (3, b"inode id\0\x02/b"), (31, b"")], None, |_| {});
        assert_eq!((contents.last_change, contents.paths), (Some(13), vec!["/a".into(), "/b".into()]));
    }

    #[test]
    fn damage_may_hide_a_change() {
        type Harm = fn(&mut Vec<u8>);
        let harms: [(Harm, &str); 4] = [
            (|bytes| bytes[30] ^= 1, "at txid 11, an edit fails its checksum"),
            (|bytes| bytes[25] = PADDING, "at txid 11, there are bytes after its end"),
            (|bytes| bytes.truncate(25), "at txid 11, it ends early"),
            (|bytes| bytes[27] = 1, "at txid 11, the data is cut short"),
        ];
        for (harm, expected) in harms {
            let contents = scanned(&MARKERS, Some(11), harm);
            assert_eq!((contents.last_change, contents.damage.as_deref()), (Some(11), Some(expected)));
        }
    }
}
