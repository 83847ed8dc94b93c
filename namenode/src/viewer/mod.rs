//! Prints images and edits for `oiv` and `oev`. It only reads, takes no lock, and writes as it goes.

mod delimited;
mod distribution;
mod edit_fields;
mod edits;
mod image;
mod image_xml;
mod value;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub use delimited::Delimited;
pub use distribution::Distribution;
pub use edits::{Edits, EditsFormat};
pub use image::{Image, ImageFormat};
use staddle_journalnode::{SegmentError, SegmentFile};
use staddle_proto::TxId;

use crate::backup;
use crate::edits::DecodeError;
use crate::image::{ImageError, verify_bytes};

/// Enough for any magic number and version.
const HEAD_BYTES: u64 = 12;

/// Why a file, or the rest of it, cannot be shown.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is empty")]
    Empty,
    #[error("it is not a file")]
    NotAFile,
    #[error("it is an image of Apache HDFS: `hdfs oiv` prints it, and `staddle import` converts it")]
    ApacheImage,
    #[error("it is an edit log of Apache HDFS, or an image from before 2.4: `hdfs oev` prints an edit log")]
    ApacheEdits,
    #[error("it is an image: `staddle oiv` prints it")]
    IsImage,
    #[error("it holds edits: `staddle oev` prints them")]
    IsEdits,
    #[error("it is cut short, or its end is damaged")]
    ImageEnd,
    #[error(transparent)]
    Image(ImageError),
    #[error(transparent)]
    Segment(#[from] SegmentError),
    #[error(transparent)]
    Backup(#[from] backup::UnknownVersion),
    #[error("at txid {0}, {1}")]
    Edit(TxId, DecodeError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(PartialEq, Eq)]
enum Kind {
    Image,
    Backup,
    /// Perhaps a segment, which has no magic number.
    Other,
}

fn kind_of(path: &Path) -> Result<Kind, Unreadable> {
    if !path.metadata()?.is_file() {
        return Err(Unreadable::NotAFile);
    }
    let mut head = Vec::new();
    File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    match &head[..] {
        [] => Err(Unreadable::Empty),
        // A small negative layout version.
        [0xff, 0xff, 0xff, 0x80..=0xfe, ..] => Err(Unreadable::ApacheEdits),
        _ if head.starts_with(b"HDFSIMG1") => Err(Unreadable::ApacheImage),
        _ if head.starts_with(backup::MAGIC) => Ok(Kind::Backup),
        _ if matches!(verify_bytes(&head), Err(ImageError::NotAnImage)) => Ok(Kind::Other),
        _ => Ok(Kind::Image),
    }
}

fn load_image(path: &Path) -> Result<crate::ledger::Ledger, Unreadable> {
    match kind_of(path)? {
        Kind::Image => crate::image::load(path).map_err(|error| match error {
            ImageError::Damaged("summary") => Unreadable::ImageEnd,
            other => Unreadable::Image(other),
        }),
        Kind::Other if SegmentFile::open(path).is_err() => Err(Unreadable::Image(ImageError::NotAnImage)),
        Kind::Other | Kind::Backup => Err(Unreadable::IsEdits),
    }
}
