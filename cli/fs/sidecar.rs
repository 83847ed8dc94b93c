//! The file `.NAME.crc`, in which Hadoop keeps the checksums of the local file `NAME`. Hadoop refuses
//! to read a file whose sidecar is stale, so one never outlives the bytes that it describes.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    path::Path,
};

use anyhow::Result;
use staddle_client::path;
use staddle_proto::checksum::{Algorithm, Checksum};

use super::local::at;

const MAGIC: [u8; 4] = *b"crc\0";
const CHUNK_BYTES: u32 = 512;
const READ_BYTES: u64 = 1 << 20;

fn beside(file: &str) -> String {
    let (directory, name) = path::split(file).unwrap_or(("/", ""));
    path::join(directory, &format!(".{name}.crc"))
}

/// A user's own file may have such a name too.
fn has_magic(sidecar: &str) -> bool {
    let mut start = [0; MAGIC.len()];
    Path::new(sidecar).is_file()
        && File::open(sidecar).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == MAGIC
}

pub fn is_one(directory: &str, name: &str) -> bool {
    let described = name.strip_prefix('.').and_then(|name| name.strip_suffix(".crc"));
    described.is_some_and(|file| Path::new(&path::join(directory, file)).is_file())
        && has_magic(&path::join(directory, name))
}

pub fn remove(file: &str) -> Result<()> {
    let sidecar = beside(file);
    if has_magic(&sidecar) { at(&sidecar, fs::remove_file(&sidecar)) } else { Ok(()) }
}

/// After the rename of a file.
pub fn follow(from: &str, to: &str) -> Result<()> {
    let (old, new) = (beside(from), beside(to));
    if has_magic(&old) { at(&new, fs::rename(&old, &new)) } else { remove(to) }
}

pub fn write(file: &str) -> Result<()> {
    let checksum = Checksum::new(Algorithm::Crc32 as i32, CHUNK_BYTES)?;
    let sidecar = beside(file);
    let write = || -> io::Result<()> {
        let (input, mut output) = (File::open(file)?, BufWriter::new(File::create(&sidecar)?));
        output.write_all(&[MAGIC, CHUNK_BYTES.to_be_bytes()].concat())?;
        let mut piece = Vec::new();
        while (&input).take(READ_BYTES).read_to_end(&mut piece)? > 0 {
            let mut sums = vec![0; checksum.sums_bytes(piece.len() as u64) as usize];
            checksum.compute(&piece, &mut sums);
            output.write_all(&sums)?;
            piece.clear();
        }
        output.flush()
    };
    at(&sidecar, write())
}
