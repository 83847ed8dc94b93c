//! The image's frame: `HDFSIMG1`, sections of length-prefixed records, a summary, and the summary's length.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use prost::Message;
use staddle_codec::{Codec, pump};

use super::{ImageError, Outcome, damaged, messages::Summary};

pub const MAGIC: &[u8; 8] = b"HDFSIMG1";
/// From Hadoop 3.5's down to the one that a rolling upgrade to 2.7 writes.
const LAYOUT_VERSIONS: std::ops::RangeInclusive<i32> = -67..=-60;
const SECTIONS: [&str; 12] = [
    "NS_INFO",
    "STRING_TABLE",
    "EXTENDED_ACL",
    "ERASURE_CODING",
    "INODE",
    "INODE_REFERENCE",
    "SNAPSHOT",
    "INODE_DIR",
    "FILES_UNDERCONSTRUCTION",
    "SNAPSHOT_DIFF",
    "SECRET_MANAGER",
    "CACHE_MANAGER",
];
/// Twice the list of the largest directory that Apache allows.
const MAX_RECORD_BYTES: usize = 128 << 20;
const MAX_SUMMARY_BYTES: u64 = 16 << 20;
/// Twice what deflate can reach.
const MAX_EXPANSION: u64 = 2_048;
const MAX_LENGTH_BYTES: usize = 10;

pub struct Sections<R> {
    image: R,
    summary: Summary,
    codec: Option<Codec>,
}

impl<R: Read + Seek> Sections<R> {
    pub fn open(mut image: R) -> Outcome<Self> {
        let size = image.seek(SeekFrom::End(0))?;
        if bytes_at(&mut image, 0, MAGIC.len() as u64)? != MAGIC {
            return Err(ImageError::Foreign("it does not start like an fsimage of Hadoop 2.7 to 3.5".into()));
        }
        let trailer = bytes_at(&mut image, size - 4, 4)?;
        let length = trailer.iter().fold(0, |length, &byte| length << 8 | u64::from(byte));
        let Some(end) = (size - 4).checked_sub(length).filter(|_| length <= MAX_SUMMARY_BYTES) else {
            return damaged("its summary is missing, as if it were cut short");
        };
        let summary = Summary::decode_length_delimited(&bytes_at(&mut image, end, length)?[..])?;
        let Summary { disk_version, layout_version, codec, sections } = &summary;
        if *disk_version != 1 || !LAYOUT_VERSIONS.contains(layout_version) {
            return Err(ImageError::Foreign(format!(
                "its versions are {disk_version} and {layout_version}, which no Hadoop from 2.7 to 3.5 writes"
            )));
        }
        for section in sections {
            // A sub-section is a range of the section that it is named after.
            let name = section.name.strip_suffix("_SUB").unwrap_or(&section.name);
            if !SECTIONS.contains(&name) {
                return Err(ImageError::Foreign(format!("it has the unknown section {name:?}")));
            }
            if section.offset.saturating_add(section.length) > end {
                return damaged(format!("section {name} reaches past its end"));
            }
        }
        let unknown = || {
            ImageError::Foreign(format!(
                "its codec is {codec:?}: save the namespace again with dfs.image.compress set to false"
            ))
        };
        let codec = (!codec.is_empty()).then(|| Codec::of_class(codec).ok_or_else(unknown)).transpose()?;
        Ok(Self { image, summary, codec })
    }

    /// Hands over each record of the section, if there is one.
    pub fn read(&mut self, name: &str, mut each: impl FnMut(&[u8]) -> Outcome<()>) -> Outcome<()> {
        let Some(section) = self.summary.sections.iter().find(|it| it.name == name) else { return Ok(()) };
        self.image.seek(SeekFrom::Start(section.offset))?;
        let input: &mut dyn BufRead = &mut BufReader::new((&mut self.image).take(section.length));
        let (mut held, mut room) = (Vec::new(), section.length.saturating_mul(MAX_EXPANSION));
        let mut sink = |piece: &[u8]| {
            let left = room.checked_sub(piece.len() as u64);
            room = left.ok_or_else(|| anyhow::anyhow!("it expands over {MAX_EXPANSION} times"))?;
            held.extend_from_slice(piece);
            let mut rest = &held[..];
            while let Some(record) = take_record(&mut rest)? {
                each(record)?;
            }
            held.drain(..held.len() - rest.len());
            Ok(())
        };
        let outcome = match self.codec {
            Some(codec) => codec.decode(input, &mut sink),
            None => pump(input, &mut sink),
        };
        let how = match outcome.map_err(anyhow::Error::downcast) {
            Ok(()) if held.is_empty() => return Ok(()),
            Ok(()) => "its last record is cut short".into(),
            Err(Ok(ImageError::Damaged(how))) => how,
            Err(Ok(other)) => return Err(other),
            Err(Err(undecodable)) => format!("{undecodable:#}"),
        };
        damaged(format!("in section {name}, {how}"))
    }

    /// The same for a section whose first record says how many follow. Returns that header.
    pub fn read_counted<H: Message + Default>(
        &mut self,
        name: &str,
        count: impl Fn(&H) -> u64,
        mut each: impl FnMut(&H, &[u8]) -> Outcome<()>,
    ) -> Outcome<H> {
        let (mut header, mut found) = (None, 0);
        self.read(name, |record| {
            let Some(header) = &header else {
                header = Some(H::decode(record)?);
                return Ok(());
            };
            found += 1;
            each(header, record)
        })?;
        match header {
            Some(header) if count(&header) == found => Ok(header),
            Some(header) => damaged(format!("section {name} has {found} records, not {}", count(&header))),
            None => damaged(format!("it has no {name} section")),
        }
    }
}

/// As many of them as there are.
fn bytes_at(image: &mut (impl Read + Seek), offset: u64, length: u64) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    image.seek(SeekFrom::Start(offset))?;
    image.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `None` until all of the first record has come.
fn take_record<'a>(bytes: &mut &'a [u8]) -> Outcome<Option<&'a [u8]>> {
    let mut rest = *bytes;
    if rest.len() < MAX_LENGTH_BYTES && rest.iter().all(|byte| byte & 0x80 != 0) {
        return Ok(None);
    }
    let length = prost::decode_length_delimiter(&mut rest)?;
    if length > MAX_RECORD_BYTES {
        return damaged(format!("a record claims {length} bytes"));
    }
    Ok(rest.split_off(..length).inspect(|_| *bytes = rest))
}
