//! The audit log's file, which is rotated between lines. A disk that fails costs lines, not service.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use memchr::{memchr, memchr_iter, memrchr};
use staddle_config::AuditSettings;

pub struct LogFile {
    path: PathBuf,
    max_bytes: u64,
    backups: u32,
    /// With its length. `None` after a failure.
    open: Option<(File, u64)>,
    lost_lines: usize,
}

impl LogFile {
    pub fn open(path: PathBuf, settings: &AuditSettings) -> io::Result<Self> {
        fs::create_dir_all(&settings.directory)?;
        let (max_bytes, backups) = (settings.max_file_bytes, settings.backups);
        let mut log = Self { path, max_bytes, backups, open: None, lost_lines: 0 };
        log.open = Some(log.reopen()?);
        Ok(log)
    }

    pub fn write(&mut self, mut lines: &[u8]) {
        while !lines.is_empty() {
            match self.write_some(lines) {
                Ok(written) => lines = &lines[written..],
                Err(error) => {
                    if self.lost_lines == 0 {
                        tracing::error!("the audit log {:?} is losing lines: {error}", self.path);
                    }
                    self.lost_lines += memchr_iter(b'\n', lines).count();
                    return;
                }
            }
            if self.lost_lines > 0 {
                tracing::warn!("the audit log works again, and has lost up to {} lines", self.lost_lines);
                self.lost_lines = 0;
            }
        }
    }

    /// Writes the lines that fit, in a new file if none does.
    fn write_some(&mut self, lines: &[u8]) -> io::Result<usize> {
        let (mut file, mut length) = self.open.take().map_or_else(|| self.reopen(), Ok)?;
        let first_line = memchr(b'\n', lines).map_or(lines.len(), |end| end + 1);
        if length > 0 && length + first_line as u64 > self.max_bytes {
            self.rotate()?;
            (file, length) = self.reopen()?;
        }
        let room = self.max_bytes.saturating_sub(length).min(lines.len() as u64) as usize;
        let taken = memrchr(b'\n', &lines[..room]).map_or(first_line, |end| end + 1);
        file.write_all(&lines[..taken])?;
        self.open = Some((file, length + taken as u64));
        Ok(taken)
    }

    /// Ends a line that a crash or a full disk has cut short.
    fn reopen(&self) -> io::Result<(File, u64)> {
        let mut file =
            OpenOptions::new().read(true).append(true).create(true).mode(0o640).open(&self.path)?;
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        let length = file.metadata()?.len();
        Ok((file, length))
    }

    fn rotate(&self) -> io::Result<()> {
        let name = |age| match age {
            0 => self.path.clone(),
            _ => self.path.with_added_extension(format!("{age}")),
        };
        let present = (0..self.backups).take_while(|&age| name(age).exists()).count() as u32;
        (0..present).rev().try_for_each(|age| fs::rename(name(age), name(age + 1)))
    }
}

#[cfg(test)]
mod tests {
    use staddle_config::Config;

    use super::*;

    #[test]
    fn files_hold_whole_lines_and_only_the_newest_are_kept() {
        let directory = tempfile::tempdir().unwrap();
        let config = Config::from_pairs([
            ("staddle.namenode.audit.dir", directory.path().to_str().unwrap()),
            ("staddle.namenode.audit.max-file-size", "8"),
            ("staddle.namenode.audit.max-backups", "2"),
        ]);
        let settings = AuditSettings::from_config(&config).unwrap().unwrap();
        let read = |name| fs::read_to_string(directory.path().join(name)).ok();
        fs::write(directory.path().join("log"), "cut").unwrap();
        let mut log = LogFile::open(directory.path().join("log"), &settings).unwrap();

        log.write(b"one\ntwo\nlonger than a file\n");
        assert_eq!(read("log.2").as_deref(), Some("cut\none\n"));
        log.write(b"six\n");
        let kept = ["log.3", "log.2", "log.1", "log"].map(read);
        assert_eq!(
            kept.each_ref().map(Option::as_deref),
            [None, Some("two\n"), Some("longer than a file\n"), Some("six\n")]
        );
    }
}
