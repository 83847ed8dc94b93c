//! How many files there are of each size, as Hadoop's FileDistribution processor prints it.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::num::NonZero;

use super::Image;

const PROGRESS_INODES: u64 = 1 << 20;

pub struct Distribution {
    /// Larger files count in the last range.
    pub max_bytes: u64,
    pub step_bytes: NonZero<u64>,
    /// Prints a size for people. Without it, each range is given by its upper end.
    pub describe: Option<fn(u64) -> String>,
}

impl Distribution {
    pub(super) fn print(&self, image: &Image, out: &mut dyn Write) -> io::Result<()> {
        let (step, last) = (self.step_bytes.get(), self.max_bytes / self.step_bytes);
        let (mut files, mut directories, mut blocks, mut space, mut largest) = (0, 0, 0, 0, 0);
        let mut ranges = BTreeMap::<u64, u64>::new();
        image.walk(|_, inode| {
            let seen: u64 = files + directories;
            if seen.is_multiple_of(PROGRESS_INODES) {
                writeln!(out, "Processed {seen} inodes.")?;
            }
            if inode.is_directory() {
                directories += 1;
                return Ok(());
            }
            let length = inode.length();
            files += 1;
            blocks += inode.blocks().len();
            space += u128::from(length) * u128::from(inode.profile().replication);
            largest = length.max(largest);
            *ranges.entry(length.div_ceil(step).min(last)).or_default() += 1;
            Ok(())
        })?;
        writeln!(out, "{}\tNumFiles", if self.describe.is_some() { "Size Range" } else { "Size" })?;
        for (range, count) in ranges {
            match self.describe {
                None => writeln!(out, "{}\t{count}", range * step)?,
                Some(describe) => {
                    let (low, high) =
                        (range.saturating_sub(1) * step, if range == last { largest } else { range * step });
                    let bracket = if range == 0 { '[' } else { '(' };
                    writeln!(out, "{bracket}{}, {}]\t{count}", describe(low), describe(high))?;
                }
            }
        }
        writeln!(
            out,
            "totalFiles = {files}\ntotalDirectories = {directories}\ntotalBlocks = {blocks}\n\
             totalSpace = {space}\nmaxFileSize = {largest}"
        )
    }
}
