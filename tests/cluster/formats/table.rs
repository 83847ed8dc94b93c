//! Every stored format that carries a version: which files have it, and where the version is in them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use staddle_disk::StorageDirectory;
use staddle_proto::checksum::{Algorithm, Checksum};

use crate::harness::files_under;

/// What a cluster's directory is made of, apart from settings and logs.
pub const PARTS: [&str; 5] = ["cluster.json", "nn1", "jn1", "dn1", "backup"];
/// Where a batch's edits start in a backup's file, and where the first batch does.
const BATCH_HEADER_BYTES: usize = 32;
const BACKUP_HEADER_BYTES: usize = 12;

pub struct Format {
    /// As docs/formats.md calls it.
    pub name: &'static str,
    /// Paths in the cluster's directory, with one `*` at most.
    files: &'static [&'static str],
    place: Place,
}

enum Place {
    /// In the VERSION file of a directory of this kind.
    Directory(&'static str),
    /// The version's low byte.
    Byte(usize),
    /// The same, with a CRC32C after so many bytes.
    SealedByte(usize, usize),
    /// The first byte of an edit, in a backup's file.
    Edit,
    Json,
}

pub const FORMATS: &[Format] = &[
    Format {
        name: "NameNode directory",
        files: &["nn1/VERSION", "backup/VERSION"],
        place: Place::Directory("namenode"),
    },
    Format { name: "JournalNode directory", files: &["jn1/VERSION"], place: Place::Directory("journalnode") },
    Format { name: "DataNode directory", files: &["dn1/VERSION"], place: Place::Directory("datanode") },
    Format {
        name: "Image",
        files: &["nn1/fsimage_*", "jn1/fsimage_*", "backup/fsimage_*"],
        place: Place::Byte(8),
    },
    Format { name: "Edit", files: &["backup/edits_*"], place: Place::Edit },
    Format { name: "Backup's edits", files: &["backup/edits_*"], place: Place::Byte(8) },
    Format { name: "Checksum file", files: &["dn1/*.meta", "dn1/*.open"], place: Place::Byte(1) },
    Format { name: "Sync record", files: &["dn1/*.synced"], place: Place::SealedByte(3, 24) },
    Format { name: "Scanner cursor", files: &["dn1/scanner.cursor"], place: Place::SealedByte(3, 32) },
    Format { name: "Local cluster", files: &["cluster.json"], place: Place::Json },
];

/// Files that their directory's version covers.
const COVERED: &[&str] = &["*/VERSION.copy", "jn1/manifest_*", "jn1/edits_*"];
/// Files that hold nothing, and that a daemon makes again.
const DISPOSABLE: &[&str] = &["*/in_use.lock", "jn1/spare", "dn1/blocks/probe", "*.tmp"];

fn matches(patterns: &[&str], path: &Path) -> bool {
    let path = path.to_str().unwrap();
    patterns.iter().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => path.starts_with(start) && path.ends_with(end),
        None => path == *pattern,
    })
}

/// The files that a fixture is made of, relative to `dir`.
pub fn stored_files(dir: &Path) -> Vec<PathBuf> {
    let parts = PARTS.iter().map(|part| dir.join(part));
    let files = parts.flat_map(|part| if part.is_dir() { files_under(&part) } else { vec![part] });
    let relative = files.map(|file| file.strip_prefix(dir).unwrap().to_owned());
    relative.filter(|file| !matches(DISPOSABLE, file)).collect()
}

pub fn is_listed(file: &Path) -> bool {
    let is_replica_data =
        file.file_name().unwrap().to_str().unwrap().starts_with("blk_") && file.extension().is_none();
    is_replica_data || matches(COVERED, file) || FORMATS.iter().any(|format| matches(format.files, file))
}

impl Format {
    pub fn named(name: &str) -> &'static Self {
        FORMATS.iter().find(|format| format.name == name).unwrap()
    }

    pub fn files(&self, dir: &Path) -> Vec<PathBuf> {
        let files = stored_files(dir).into_iter().filter(|file| matches(self.files, file));
        files.map(|file| dir.join(file)).collect()
    }

    /// The one version that its files in `dir` have.
    pub fn version(&self, dir: &Path) -> u8 {
        let read = |file: &PathBuf| {
            let bytes = fs::read(file).unwrap();
            bytes[self.place.offset(&bytes)] - if self.place.is_text() { b'0' } else { 0 }
        };
        let versions: BTreeSet<_> = self.files(dir).iter().map(read).collect();
        assert_eq!(versions.len(), 1, "{}: {versions:?}", self.name);
        *versions.first().unwrap()
    }

    /// Gives its files in `dir` this version, with good checksums.
    pub fn set_version(&self, dir: &Path, version: u8) {
        let old = self.version(dir);
        for file in self.files(dir) {
            if let Place::Directory(kind) = self.place {
                let mut directory = StorageDirectory::open(file.parent().unwrap(), kind, old.into()).unwrap();
                directory.set("format_version", &version.to_string()).unwrap();
                continue;
            }
            let mut bytes = fs::read(&file).unwrap();
            let offset = self.place.offset(&bytes);
            bytes[offset] = version + if self.place.is_text() { b'0' } else { 0 };
            self.place.reseal(&mut bytes, offset);
            fs::write(file, bytes).unwrap();
        }
    }
}

impl Place {
    fn is_text(&self) -> bool {
        matches!(self, Self::Directory(_) | Self::Json)
    }

    fn offset(&self, bytes: &[u8]) -> usize {
        let after = |label: &str| str::from_utf8(bytes).unwrap().find(label).unwrap() + label.len();
        match *self {
            Self::Directory(_) => after("format_version="),
            Self::Json => after("\"version\": "),
            Self::Byte(offset) | Self::SealedByte(offset, _) => offset,
            Self::Edit => {
                let mut starts = (BACKUP_HEADER_BYTES + BATCH_HEADER_BYTES..).step_by(BATCH_HEADER_BYTES);
                starts.find(|&start| batch_length(bytes, start) > 0).unwrap()
            }
        }
    }

    fn reseal(&self, bytes: &mut [u8], offset: usize) {
        match *self {
            Self::SealedByte(_, sealed) => {
                let sum = Checksum::DEFAULT.crc(&bytes[..sealed]);
                bytes[sealed..][..4].copy_from_slice(&sum.to_be_bytes());
            }
            Self::Edit => {
                let (start, crc32) =
                    (offset - BATCH_HEADER_BYTES, Checksum::new(Algorithm::Crc32 as i32, 512));
                let sum = crc32.unwrap().crc(&bytes[start + 8..offset + batch_length(bytes, offset)]);
                bytes[start..][..4].copy_from_slice(&sum.to_le_bytes());
            }
            Self::Directory(_) | Self::Byte(_) | Self::Json => {}
        }
    }
}

/// Of the batch whose edits start here.
fn batch_length(bytes: &[u8], start: usize) -> usize {
    u64::from_le_bytes(*bytes[..start].last_chunk().unwrap()) as usize
}
