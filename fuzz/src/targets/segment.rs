//! A journal segment, as a JournalNode recovers and serves it and as `oev` prints it. The first byte chooses one of
//! the fixture's segments, and the rest replaces its frames.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use prost::Message;
use staddle_disk::{Disk, SimulatedDisk};
use staddle_journalnode::cores::Acceptor;
use staddle_proto::{
    TxId,
    peer::{JournalManifest, JournalSegment},
};

use crate::inputs::{choose, chosen, fixtures};

/// A mark, the synced offset, the commit and a checksum come before a frame's batch.
const PREFIX_BYTES: usize = 17;
const BATCH_HEADER_BYTES: usize = 32;

static FILES: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| fixtures("jn1", ""));
static MANIFEST: LazyLock<JournalManifest> = LazyLock::new(|| {
    let (head, body) = file("manifest_a").split_first_chunk::<8>().unwrap();
    JournalManifest::decode(&body[..u32::from_le_bytes(*head.last_chunk().unwrap()) as usize]).unwrap()
});

pub fn run(input: &[u8]) -> bool {
    let (segment, input) = choose(&MANIFEST.segments, input);
    let mut bytes = file(&name(segment)).to_vec();
    let frames = &mut bytes[..segment.capacity as usize];
    frames.fill(0);
    frames.iter_mut().zip(input).for_each(|(place, byte)| *place = *byte);
    recover(segment, &bytes);
    repair_checksums(&mut bytes, MANIFEST.member_id ^ segment.serial);
    recover(segment, &bytes) & super::edits::print(&bytes)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let frames = |segment: &JournalSegment| {
        let frames = &file(&name(segment))[..segment.capacity as usize];
        &frames[..frames.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
    };
    MANIFEST.segments.iter().enumerate().map(|(choice, segment)| chosen(choice, frames(segment))).collect()
}

fn name(segment: &JournalSegment) -> String {
    format!("edits_{:019}-{}", segment.first, segment.serial)
}

fn file(wanted: &str) -> &'static [u8] {
    &FILES.iter().find(|(name, _)| name == wanted).unwrap().1
}

/// Whether a node that has these bytes for that segment finds its log whole.
fn recover(segment: &JournalSegment, bytes: &[u8]) -> bool {
    let (disk, replaced) = (SimulatedDisk::default(), name(segment));
    for (name, stored) in FILES.iter() {
        disk.create(name).unwrap().write(0, if *name == replaced { bytes } else { stored }).unwrap();
    }
    let mut acceptor = Acceptor::open(Arc::new(disk), segment.capacity, 0, Duration::ZERO).unwrap();
    let mut after = TxId(0);
    while let Ok(next) = acceptor.scrub(after)
        && next > after
    {
        after = next;
    }
    let state = acceptor.state(Duration::ZERO);
    state.lost_through.or(state.doubt_through).is_none()
}

/// Of each frame in turn, as far as their lengths lead.
fn repair_checksums(mut bytes: &mut [u8], salt: u64) -> Option<()> {
    let word = |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let mut offset = 0;
    while *bytes.first()? != 0 {
        let batch_bytes = BATCH_HEADER_BYTES + word(bytes, PREFIX_BYTES + 4)? as usize;
        let frame = bytes.split_off_mut(..PREFIX_BYTES + batch_bytes + 1)?;
        let (prefix, batch) = frame.split_at_mut(PREFIX_BYTES);
        let checksum = crc32fast::hash(&batch[4..batch_bytes]);
        batch[..4].copy_from_slice(&checksum.to_le_bytes());
        let place = [salt, offset, word(prefix, 1)?.into()].map(u64::to_le_bytes);
        let checksum =
            crc32fast::hash(&[place.as_flattened(), &prefix[5..13], &batch[..BATCH_HEADER_BYTES]].concat());
        prefix[13..].copy_from_slice(&checksum.to_le_bytes());
        offset += frame.len() as u64;
    }
    Some(())
}
