//! What an image holds that Staddle cannot take over as it is, and where.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Trouble {
    ErasureCodingPolicy,
    ErasureCodedFile,
    EncryptionZone,
    EncryptedFile,
    Symlink,
    NestedSnapshots,
    UnknownPolicy,
    Name,
    Depth,
    Tangle,
    ProvidedStorage,
    ShortSnapshotFile,
}

impl Trouble {
    pub(super) fn stops_the_import(self) -> bool {
        !matches!(self, Self::ProvidedStorage | Self::ShortSnapshotFile)
    }

    /// What it is, and what to do about it.
    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::ErasureCodingPolicy => {
                ("erasure coding policies", "unset them with `hdfs ec -unsetPolicy`")
            }
            Self::ErasureCodedFile => {
                ("erasure-coded files", "copy them to replicated ones, and delete them")
            }
            Self::EncryptionZone => ("encryption zones", "copy their files out, and delete them"),
            Self::EncryptedFile => ("encrypted files", "copy them out of their zones, and delete them"),
            Self::Symlink => ("symbolic links", "delete them"),
            Self::NestedSnapshots => {
                ("nested snapshottable directories", "disallow snapshots of one of each pair")
            }
            Self::UnknownPolicy => ("unknown storage policies", "unset them"),
            Self::Name => ("names that are reserved, not UTF-8 or over 255 bytes", "rename them"),
            Self::Depth => ("trees over 4,096 directories deep", "move them up"),
            Self::Tangle => {
                ("inodes or blocks that are in two places at once", "delete them, or their snapshots")
            }
            Self::ProvidedStorage => {
                ("the PROVIDED policy", "only the replicas on DataNodes' disks come along")
            }
            Self::ShortSnapshotFile => (
                "files in snapshots that are longer than their blocks",
                "they get the length of their blocks",
            ),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Finding {
    pub trouble: Trouble,
    pub count: usize,
    /// Of the first ones.
    pub paths: Vec<String>,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, remedy) = self.trouble.wording();
        write!(formatter, "{what} ({remedy}):")?;
        self.paths.iter().try_for_each(|path| write!(formatter, "\n  {path:?}"))?;
        match self.count - self.paths.len() {
            0 => Ok(()),
            more => write!(formatter, "\n  and {more} more"),
        }
    }
}
