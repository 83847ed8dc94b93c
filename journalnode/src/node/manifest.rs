//! The manifest holds the member id, the promise and the lists of segments and images. It is stored twice and
//! overwritten in place, one copy after the other, so neither a crash, nor damage to one copy, nor a full disk
//! loses a promise.

use std::{fs, io, path::Path, sync::Arc};

use bytes::{Buf, BufMut};
use prost::Message;
use staddle_disk::{Disk, DiskFile};
use staddle_proto::peer::{JournalManifest, JournalSegment};

const COPIES: [&str; 2] = ["manifest_a", "manifest_b"];
const RESERVED_BYTES: u64 = 4 << 10;

pub(super) struct ManifestFiles {
    files: Vec<Arc<dyn DiskFile>>,
    /// What each of them starts with since the last save.
    saved: Vec<u8>,
}

impl ManifestFiles {
    /// Also returns the newest intact copy, if there is one.
    pub fn open(disk: &dyn Disk) -> io::Result<(Self, Option<JournalManifest>)> {
        let mut copies = Vec::new();
        for name in COPIES {
            let file = match disk.open(name) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    disk.create(name).and_then(|file| file.allocate(RESERVED_BYTES).map(|()| file))?
                }
                opened => opened?,
            };
            // An earlier process may have died before its sync.
            file.sync()?;
            let mut bytes = vec![0; file.size()? as usize];
            file.salvage(0, &mut bytes)?;
            copies.push((decode(&bytes), file));
        }
        disk.sync()?;
        // The better copy is overwritten last.
        copies.sort_by_key(|(manifest, _)| manifest.as_ref().map(|manifest| manifest.revision));
        let (mut manifests, files): (Vec<_>, _) = copies.into_iter().unzip();
        Ok((Self { files, saved: Vec::new() }, manifests.pop().flatten()))
    }

    pub fn save(&mut self, manifest: &mut JournalManifest) -> io::Result<()> {
        manifest.revision += 1;
        let body = manifest.encode_to_vec();
        let mut bytes = Vec::new();
        bytes.put_u32_le(crc32fast::hash(&body));
        bytes.put_u32_le(body.len() as u32);
        bytes.extend(body);
        self.saved = bytes;
        self.files.iter().try_for_each(|file| file.write(0, &self.saved).and_then(|()| file.sync()))
    }

    /// Whether a restart would find both copies as they were saved.
    pub fn are_intact(&self, disk: &dyn Disk) -> bool {
        let mut found = vec![0; self.saved.len()];
        COPIES.iter().all(|name| {
            disk.open(name).and_then(|file| file.read(0, &mut found)).is_ok() && found == self.saved
        })
    }
}

/// The newest intact copy, for a reader that must change nothing.
pub(super) fn read(directory: &Path) -> Option<JournalManifest> {
    let copies = COPIES.iter().filter_map(|name| decode(&fs::read(directory.join(name)).ok()?));
    copies.max_by_key(|manifest| manifest.revision)
}

fn decode(mut bytes: &[u8]) -> Option<JournalManifest> {
    let (checksum, length) = (bytes.try_get_u32_le().ok()?, bytes.try_get_u32_le().ok()?);
    let body = bytes.get(..length as usize)?;
    let manifest =
        (length > 0 && crc32fast::hash(body) == checksum).then(|| JournalManifest::decode(body).ok())??;
    // A frame holds an offset in 32 bits.
    let is_possible = |segment: &JournalSegment| {
        segment.capacity <= u32::MAX.into() && segment.sealed_length <= Some(segment.capacity)
    };
    manifest.segments.iter().all(is_possible).then_some(manifest)
}
